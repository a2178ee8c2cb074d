//! The server that these tests share, and steady load on a cube.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};
use std::thread;
use std::time::Duration;

use glac_testkit::{
    Cube, Method, Reply, Sandbox, SendRequest, Server, TestImage, Value, eventually, json,
};

/// It has the image `service`.
pub fn shared() -> &'static Server {
    static IMPORTED: OnceLock<Value> = OnceLock::new();
    IMPORTED.get_or_init(|| TestImage::service().import(Server::shared(), "service"));
    Server::shared()
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}

/// A sandbox on the project network.
pub fn member(server: &Server) -> Sandbox<'_> {
    let limits = json!({"memory_bytes": 128 << 20, "vcpus": 1});
    server.sandbox(json!({"image": "service", "limits": limits, "project_network": true, "sleep_after_seconds": null}))
}

/// Requests that do not stop until the work beside them does.
pub struct Load(Mutex<Vec<Reply>>);

impl Load {
    /// Gives every answer. They are to POSTs, which nothing may send twice.
    pub fn on(cube: &Cube, clients: usize, work: impl FnOnce(&Self)) -> Vec<Reply> {
        struct Stop<'a>(&'a AtomicBool);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::Relaxed);
            }
        }
        let (load, is_over) = (Self(Mutex::default()), AtomicBool::new(false));
        thread::scope(|scope| {
            for _ in 0..clients {
                scope.spawn(|| {
                    while !is_over.load(Ordering::Relaxed) {
                        let reply = cube.request(Method::POST, "/slow").reply();
                        let has_failed = reply.status != 200;
                        load.0.lock().unwrap().push(reply);
                        thread::sleep(Duration::from_millis(if has_failed { 100 } else { 0 }));
                    }
                });
            }
            let _stop = Stop(&is_over);
            work(&load);
        });
        load.0.into_inner().unwrap()
    }

    /// Waits for an answer from now on that has these words.
    #[track_caller]
    pub fn until(&self, words: &str) {
        let before = self.0.lock().unwrap().len();
        eventually(words, || {
            self.0.lock().unwrap()[before..].iter().any(|it| it.text().contains(words))
        });
    }
}
