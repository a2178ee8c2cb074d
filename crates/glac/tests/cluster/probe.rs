//! Requests that keep coming while something is done to a cluster.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use glac_testkit::{Reply, SendRequest, eventually, slowness};
use reqwest::blocking::RequestBuilder;

/// A slow machine must be able to keep up, and still be asked twice while a request can be held.
fn interval() -> Duration {
    Duration::from_millis(200) * slowness().min(7)
}

#[derive(Debug)]
pub struct Answer {
    pub sent: Instant,
    pub took: Duration,
    pub reply: Reply,
}

/// None waits for the one before, so at any instant some are being held if any would be.
pub struct Probe(Mutex<Vec<Answer>>);

impl Probe {
    /// Gives every answer, in the order of their requests.
    pub fn during(
        request: impl Fn() -> RequestBuilder + Sync,
        work: impl FnOnce(&Self),
    ) -> Vec<Answer> {
        let (probe, is_over) = (Self(Mutex::default()), AtomicBool::new(false));
        let ask = || {
            let sent = Instant::now();
            let reply = request().reply();
            probe.0.lock().unwrap().push(Answer { sent, took: sent.elapsed(), reply });
        };
        thread::scope(|scope| {
            scope.spawn(|| {
                while !is_over.load(Ordering::Relaxed) {
                    scope.spawn(ask);
                    thread::sleep(interval());
                }
            });
            let _ending = Ending(&is_over);
            work(&probe);
        });
        let mut answers = probe.0.into_inner().unwrap();
        answers.sort_by_key(|answer| answer.sent);
        answers
    }

    /// Waits until a request from now on has got this status.
    #[track_caller]
    pub fn until(&self, status: u16) {
        let now = Instant::now();
        eventually(&format!("a request gets {status}"), || {
            self.0.lock().unwrap().iter().any(|it| it.sent > now && it.reply.status == status)
        });
    }
}

/// Tells other threads to stop, even if this one panics.
pub struct Ending<'a>(pub &'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
