//! Requests that wait for the object store.
//!
//! An error would cost a guest its file system, and QEMU takes even EINTR from a flush for one. So
//! the request is held. Its caller cannot die meanwhile, so it is failed once that has been killed.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use crate::error::Result;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// What becomes of them when the worker is to end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stranded {
    /// And so does the worker.
    Stay,
    Fail,
}

#[derive(Default)]
pub struct Outage {
    waiting: AtomicUsize,
    is_given_up: AtomicBool,
}

impl Outage {
    /// Makes `attempt` again and again for as long as it fails for want of the object store.
    pub fn outlast<T>(&self, thread: u32, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let is_put_off =
            |outcome: &Result<T>| outcome.as_ref().is_err_and(|it| it.is_unavailable());
        let (mut outcome, mut pause) = (attempt(), FIRST_PAUSE);
        if !is_put_off(&outcome) {
            return outcome;
        }
        self.waiting.fetch_add(1, Ordering::Relaxed);
        while is_put_off(&outcome)
            && !self.is_given_up.load(Ordering::Relaxed)
            && !is_killed(thread)
        {
            std::thread::sleep(pause);
            (outcome, pause) = (attempt(), LONGEST_PAUSE.min(2 * pause));
        }
        self.waiting.fetch_sub(1, Ordering::Relaxed);
        outcome
    }

    /// Whether the requests under way can be expected to end.
    pub fn can_drain(&self, stranded: Stranded) -> bool {
        self.is_given_up.store(stranded == Stranded::Fail, Ordering::Relaxed);
        stranded == Stranded::Fail || self.waiting.load(Ordering::Relaxed) == 0
    }
}

/// A signal that ends a process is pending as SIGKILL in each of its threads.
fn is_killed(thread: u32) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{thread}/status")).unwrap_or_default();
    let pending = status.lines().find_map(|line| line.strip_prefix("SigPnd:"));
    let pending = pending.and_then(|it| u64::from_str_radix(it.trim(), 16).ok());
    pending.is_some_and(|signals| signals >> (libc::SIGKILL - 1) & 1 == 1)
}
