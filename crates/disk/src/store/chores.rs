//! What the store does by itself: sending, collecting, and trimming its cache.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::remote::side_by_side;
use super::{CHUNK, Store};
use crate::error::{Error, Result};
use crate::log;

/// Collecting takes at most one part in this many of the time. In an object store, it costs money.
const DUTY: u32 = 20;
const LEAST_REST: Duration = Duration::from_secs(1);

/// What is stored mostly takes the place of something. So it is time to collect once this much has
/// been, and an eighth of what was kept.
const CHURN_BYTES: u64 = 128 << 20;

#[derive(Default)]
pub struct Bell {
    is_rung: Mutex<bool>,
    rung: Condvar,
}

impl Bell {
    pub fn ring(&self) {
        *self.is_rung.lock() = true;
        self.rung.notify_one();
    }

    fn wait(&self) {
        let mut is_rung = self.is_rung.lock();
        self.rung.wait_while(&mut is_rung, |is_rung| !std::mem::take(is_rung));
    }
}

#[derive(Default)]
pub struct Chores {
    /// Rung when there may be enough garbage to collect.
    pub garbage: Bell,
    kept_bytes: AtomicU64,
    stored_bytes: AtomicU64,
}

impl Chores {
    pub fn note_stored(&self, bytes: u64) {
        let due = CHURN_BYTES.max(self.kept_bytes.load(Ordering::Relaxed) / 8);
        if self.stored_bytes.fetch_add(bytes, Ordering::Relaxed) + bytes > due {
            self.stored_bytes.store(0, Ordering::Relaxed);
            self.garbage.ring();
        }
    }

    pub fn note_collected(&self, kept_objects: usize) {
        self.kept_bytes.store(kept_objects as u64 * CHUNK, Ordering::Relaxed);
    }
}

impl Store {
    /// Starts the threads, which never end.
    pub fn do_chores<'s>(&'s self, scope: &'s Scope<'s, '_>) {
        scope.spawn(move || {
            loop {
                let name = self.commons.backlog.next();
                let served = name.clone();
                let serve = move || self.note_served(&served, self.catch_up(&served));
                if let Err(error) = thread::Builder::new().spawn_scoped(scope, serve) {
                    self.note_served(&name, Err(error.into()));
                }
            }
        });
        scope.spawn(|| {
            loop {
                self.commons.chores.garbage.wait();
                let began = Instant::now();
                let outcome = self.collect_everywhere();
                let took = began.elapsed();
                if outcome.as_ref().is_err_and(Error::is_unavailable) {
                    self.commons.chores.garbage.ring();
                } else if let Err(error) = outcome {
                    log::line(error);
                }
                thread::sleep((took * DUTY).clamp(LEAST_REST, Duration::from_mins(10)));
            }
        });
        scope.spawn(|| {
            loop {
                self.commons.objects.remote.crowded.wait();
                self.trim_cache().unwrap_or_else(log::line);
            }
        });
    }

    /// Has the object store swept and the cache trimmed before long, if there are any.
    pub fn sweep_soon(&self) {
        self.commons.objects.remote.crowded.ring();
        self.bucket().inspect(|_| self.commons.chores.garbage.ring());
    }

    /// Makes one attempt to send all that has not been.
    pub fn catch_up_with_all(&self) -> Result<()> {
        side_by_side(&self.commons.backlog.names(), |name| self.catch_up(name))
    }

    fn note_served(&self, name: &str, outcome: Result<()>) {
        if self.commons.backlog.served(name, &outcome)
            && let Err(error) = outcome
        {
            log::line(format_args!("{name} is behind: {error}"));
        }
    }
}
