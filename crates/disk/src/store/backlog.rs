//! What has yet to reach the object store, since when, and whose turn it is.
//!
//! A change is written, then taken in an instant, then queued as a head, then sent. Each name keeps
//! the time of its oldest change in each of those stages. None of this is stored: a new worker takes
//! every replicated disk for changed, and finds the queued heads in their folder.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::error::Result;

/// Writes that come this close together share an upload.
const GATHER_FOR: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(2);
const MOST_SERVED: usize = 64;

#[derive(Default)]
pub struct Backlog {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    entries: HashMap<String, Entry>,
    /// The names whose newest head is urgent, and has not been sent.
    urgent: BTreeSet<String>,
}

#[derive(Default)]
struct Entry {
    written: Option<Instant>,
    taken: Option<Instant>,
    queued: Option<Instant>,
    sending: Option<Instant>,
    is_served: bool,
    setback: Option<Setback>,
}

struct Setback {
    message: String,
    pause: Duration,
    until: Instant,
}

impl Entry {
    fn oldest(&self) -> Option<Instant> {
        [self.written, self.taken, self.queued, self.sending].into_iter().flatten().min()
    }

    fn due(&self) -> Option<Instant> {
        let times = [self.written.map(|at| at + GATHER_FOR), self.queued, self.sending];
        let due = times.into_iter().flatten().min().filter(|_| !self.is_served)?;
        Some(self.setback.as_ref().map_or(due, |setback| due.max(setback.until)))
    }
}

impl Backlog {
    pub fn note_write(&self, name: &str) {
        self.change(name, |entry| merge(&mut entry.written, Some(Instant::now())));
    }

    pub fn note_instant(&self, name: &str) {
        self.change(name, |entry| entry.taken = entry.written.take());
    }

    pub fn end_instant(&self, name: &str, is_stored: bool) {
        self.change(name, |it| merge(&mut it.written, it.taken.take().filter(|_| !is_stored)));
    }

    pub fn note_head(&self, name: &str, is_urgent: bool) {
        self.change(name, |it| merge(&mut it.queued, it.taken.take().or(Some(Instant::now()))));
        let urgent = &mut self.state.lock().urgent;
        _ = if is_urgent { urgent.insert(name.into()) } else { urgent.remove(name) };
    }

    pub fn note_sending(&self, name: &str) {
        self.change(name, |entry| merge(&mut entry.sending, entry.queued.take()));
    }

    pub fn note_sent(&self, name: &str) {
        self.change(name, |entry| entry.sending = None);
        let State { entries, urgent } = &mut *self.state.lock();
        if entries.get(name).is_none_or(|entry| entry.queued.is_none()) {
            urgent.remove(name);
        }
    }

    /// Nothing of this name is to be sent any more.
    pub fn clear(&self, name: &str) {
        self.change(name, |it| *it = Entry { is_served: it.is_served, ..Entry::default() });
        self.state.lock().urgent.remove(name);
    }

    /// Whether the disk has changes that are in no head yet.
    pub fn is_changed(&self, name: &str) -> bool {
        self.state.lock().entries.get(name).is_some_and(|it| it.written.or(it.taken).is_some())
    }

    pub fn is_urgent(&self, name: &str) -> bool {
        self.state.lock().urgent.contains(name)
    }

    pub fn urgent(&self) -> BTreeSet<String> {
        self.state.lock().urgent.clone()
    }

    pub fn names(&self) -> Vec<String> {
        self.state.lock().entries.keys().cloned().collect()
    }

    /// The age of its oldest change that has not been sent, and why the last attempt failed.
    pub fn lag(&self, name: &str) -> (Option<Duration>, Option<String>) {
        let state = self.state.lock();
        let Some(entry) = state.entries.get(name) else { return (None, None) };
        let error = entry.setback.as_ref().map(|setback| setback.message.clone());
        (entry.oldest().map(|at| at.elapsed()), error)
    }

    /// Waits for a name that is due. It is not given again until it has been [served](Self::served).
    pub fn next(&self) -> String {
        let mut state = self.state.lock();
        loop {
            let has_room = state.entries.values().filter(|it| it.is_served).count() < MOST_SERVED;
            let due = state.entries.iter_mut().filter_map(|(name, it)| Some((it.due()?, name, it)));
            match due.min_by_key(|(at, ..)| *at).filter(|_| has_room) {
                Some((at, name, entry)) if at <= Instant::now() => {
                    entry.is_served = true;
                    return name.clone();
                }
                Some((at, ..)) => drop(self.changed.wait_until(&mut state, at)),
                None => self.changed.wait(&mut state),
            }
        }
    }

    /// Says whether this is a failure that follows none.
    pub fn served(&self, name: &str, outcome: &Result<()>) -> bool {
        self.change(name, |entry| {
            entry.is_served = false;
            let before = entry.setback.take();
            let pause = before.as_ref().map_or(FIRST_RETRY, |it| LONGEST_RETRY.min(2 * it.pause));
            entry.setback = outcome.as_ref().err().map(|error| Setback {
                message: error.for_users(),
                pause,
                until: Instant::now() + pause,
            });
            before.is_none() && outcome.is_err()
        })
    }

    fn change<T>(&self, name: &str, change: impl FnOnce(&mut Entry) -> T) -> T {
        let entries = &mut self.state.lock().entries;
        let entry = entries.entry(name.into()).or_default();
        let (was_due, was_served) = (entry.due(), entry.is_served);
        let outcome = change(entry);
        if (was_due, was_served) != (entry.due(), entry.is_served) {
            self.changed.notify_one();
        }
        if entry.oldest().is_none() && !entry.is_served {
            entries.remove(name);
        }
        outcome
    }
}

/// Keeps the earlier.
fn merge(into: &mut Option<Instant>, other: Option<Instant>) {
    *into = [*into, other].into_iter().flatten().min();
}
