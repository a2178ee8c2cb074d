//! A cube of [`TestImage::service`](crate::TestImage::service), which must be imported as `service`.

use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU32, Ordering};

use reqwest::Method;
use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use crate::{Reply, Sandbox, SendRequest, Server, eventually};

/// Dropping it deletes the cube.
#[derive(Debug)]
pub struct Cube<'a> {
    pub server: &'a Server,
    pub name: String,
}

/// What the service says.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Greeting {
    pub version: String,
    pub instance: String,
    pub drawn: u32,
    pub count: u32,
}

impl Reply {
    #[track_caller]
    pub fn greeting(&self) -> Greeting {
        assert_eq!(self.status, 200, "{}", self.text());
        let text = self.text();
        let [version, instance, drawn, count] = Vec::from_iter(text.split(' '))[..] else {
            panic!("{text}")
        };
        let [drawn, count] = [drawn, count].map(|it| it.parse().unwrap());
        Greeting { version: version.into(), instance: instance.into(), drawn, count }
    }
}

impl<'a> Cube<'a> {
    /// A name that no other has. No cube is made.
    pub fn unmade(server: &'a Server) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        Self { server, name: format!("cube-{}", COUNT.fetch_add(1, Ordering::Relaxed)) }
    }

    /// Creates one, without waiting for its deploy.
    #[track_caller]
    pub fn create(server: &'a Server, fields: Value) -> Self {
        let cube = Self::unmade(server);
        server.post("/v1/apps", cube.settings(fields)).expect(201);
        cube
    }

    #[track_caller]
    pub fn ready(server: &'a Server, fields: Value) -> Self {
        let cube = Self::create(server, fields);
        assert_eq!(cube.get("?wait=true")["status"], "ready", "{}", cube.get(""));
        cube
    }

    /// These fields, on top of its name and those of a small service of version 1.
    pub fn settings(&self, fields: Value) -> Value {
        let mut all = json!({
            "name": self.name, "image": "service", "port": 80, "env": {"VERSION": "1"},
            "limits": {"memory_bytes": 128 << 20},
        });
        all.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        all
    }

    /// The same one, called at another entry point. Dropping that does not delete it.
    pub fn through<'b>(&self, server: &'b Server) -> ManuallyDrop<Cube<'b>> {
        ManuallyDrop::new(Cube { server, name: self.name.clone() })
    }

    /// `/v1/apps/NAME` and then `rest`.
    pub fn path(&self, rest: &str) -> String {
        format!("/v1/apps/{}{rest}", self.name)
    }

    #[track_caller]
    pub fn get(&self, rest: &str) -> Value {
        self.server.get(&self.path(rest)).expect(200)
    }

    /// Gives the version, once its deploy is over.
    #[track_caller]
    pub fn deploy(&self, changes: Value) -> Value {
        let made = self.server.post(&self.path("/versions"), changes).expect(201);
        self.get(&format!("/versions/{}?wait=true", made["number"]))
    }

    pub fn host(&self) -> String {
        format!("{}--default.localhost", self.name)
    }

    /// A request to its own address.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.server.anonymous(method, path).header("Host", self.host())
    }

    #[track_caller]
    pub fn ask(&self, path: &str) -> Reply {
        self.request(Method::GET, path).reply()
    }

    #[track_caller]
    pub fn instances(&self) -> Vec<Value> {
        let mut page =
            self.server.get(&format!("/v1/sandboxes?label=app={}", self.name)).expect(200);
        serde_json::from_value(page["sandboxes"].take()).unwrap()
    }

    /// One of its instances, which is not deleted when this is dropped.
    pub fn instance(&self, id: &str) -> ManuallyDrop<Sandbox<'a>> {
        ManuallyDrop::new(Sandbox { server: self.server, id: id.into() })
    }

    #[track_caller]
    pub fn until_instances(&self, running: u32, sleeping: u32) {
        let wanted = json!({"starting": 0, "running": running, "sleeping": sleeping});
        eventually(&format!("its instances are {wanted}"), || self.get("")["instances"] == wanted);
    }

    #[track_caller]
    fn logs(&self) -> Vec<Value> {
        serde_json::from_value(self.get("/logs?tail=1000")["logs"].take()).unwrap()
    }

    /// Waits until this many lines of its log have these words, and gives them.
    #[track_caller]
    pub fn until_logged(&self, words: &str, count: usize) -> Vec<Value> {
        let mut lines = Vec::new();
        eventually(&format!("{count} lines say {words:?}"), || {
            lines = self.logs();
            lines.retain(|line| line["text"].as_str().unwrap().contains(words));
            lines.len() >= count
        });
        lines
    }
}

impl Drop for Cube<'_> {
    fn drop(&mut self) {
        if std::thread::panicking()
            && let Ok(logs) = self.server.request(Method::GET, &self.path("/logs?tail=30")).send()
        {
            eprintln!("The log of {}: {}", self.name, logs.text().unwrap_or_default());
        }
        let _ = self.server.request(Method::DELETE, &self.path("")).send();
    }
}
