//! A program in a guest with Python, which sets timers and says how late each one fires.

use std::time::Duration;

use serde_json::json;

use crate::{Exec, Sandbox, eventually};

const PROGRAM: &str = "\
import sys, time
for wait in map(float, sys.stdin):
    due = time.time() + wait
    print('set', flush=True)
    time.sleep(max(0, due - time.time()))
    print(time.time() - due, flush=True)";

#[derive(Debug)]
pub struct Stopwatch<'a>(Exec<'a>);

impl<'a> Stopwatch<'a> {
    pub fn start(sandbox: &'a Sandbox) -> Self {
        Self(sandbox.exec(json!({"command": ["python3", "-S", "-c", PROGRAM], "open_stdin": true})))
    }

    /// Sets a timer, does something `meanwhile`, and waits for it without waking the guest. It panics
    /// if the timer is early.
    pub fn lateness(&self, wait: Duration, meanwhile: impl FnOnce()) -> Duration {
        let before = self.said().len();
        self.0.feed(format!("{}\n", wait.as_secs_f64()), false).expect(200);
        eventually("the timer is set", || self.said().len() > before);
        meanwhile();
        eventually("the timer fires", || self.said().len() == before + 2);
        Duration::from_secs_f64(self.said()[before + 1].parse().unwrap())
    }

    /// Its whole lines.
    fn said(&self) -> Vec<String> {
        let bytes = self.0.lines(0, false).flat_map(|line| Exec::data(&line)).collect();
        let text = String::from_utf8(bytes).unwrap();
        text.split_inclusive('\n').filter_map(|it| Some(it.strip_suffix('\n')?.into())).collect()
    }
}
