//! What an instance does next: a table, with no I/O and no clock.
//!
//! A request is granted, refused or kept waiting, and may begin a job. At most one job runs, and
//! when it ends the waiting requests are decided again, in order. So a request that takes several
//! steps needs no procedure: a restart of a running instance begins a stop, and then, finding the
//! instance on its disk, a start.

use std::collections::VecDeque;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Busy(Job),
    Running,
    /// It runs, but for the moment in which it is being captured.
    Capturing,
    /// Its memory is on the host's disk.
    Saved,
    /// Only its disk is left.
    OnDisk,
    Failed,
    Gone,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Job {
    /// Pick it up from whatever the last server left, starting it if that server had meant to.
    Recover,
    /// Boot it from its disk or, if it has none yet, copy it from its origin.
    Start,
    /// Restore its saved memory. If that fails and `or_boot` is set, give the memory up.
    Wake {
        or_boot: bool,
    },
    Stop(Why),
    Remove,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Why {
    Restart,
    Remove,
    /// The guest has stopped by itself, and only its remains are left to clear away.
    Died,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Request {
    /// Granted only while it runs.
    Use,
    /// Carried out only while it runs.
    Capture,
    Restart,
    Remove,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Event {
    /// The job has done what it could, and left the instance in this phase.
    Finished(Phase),
    /// The job could not be done now, and left the instance in this phase. It may be tried again.
    Postponed(Phase),
    GuestDied,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    Failed,
    Deleted,
    /// For the reason that its job was postponed.
    Postponed,
}

/// `W` stands for whoever made a request.
#[derive(Debug, PartialEq, Eq)]
pub enum Effect<W> {
    Begin(Job),
    /// Ask the running job to end early.
    Interrupt,
    Grant(W),
    /// Capture the guest for this waiter, and report [`Event::Finished`] as a job would.
    Capture(W),
    Refuse(W, Refusal),
}

enum Verdict {
    Grant,
    Pause,
    Refuse(Refusal),
    Wait,
    Interrupt,
    /// Begin a job, and go on waiting as this request.
    Begin(Job, Request),
}

fn decide(phase: Phase, request: Request) -> Verdict {
    use {Phase::*, Request::*, Verdict::*};
    match (request, phase) {
        (Use | Capture | Restart, Gone) => Refuse(Refusal::Deleted),
        (Use | Capture | Restart, Busy(_)) | (_, Capturing) => Wait,

        (Use, Running) => Grant,
        (Capture, Running) => Pause,
        (Use | Capture, Saved) => Begin(Job::Wake { or_boot: false }, request),
        (Use | Capture, OnDisk) => Begin(Job::Start, request),
        (Use | Capture, Failed) => Refuse(Refusal::Failed),

        (Restart, Running) => Begin(Job::Stop(Why::Restart), Restart),
        // Saved memory holds writes that have not reached the disk, and services to stop.
        (Restart, Saved) => Begin(Job::Wake { or_boot: true }, Restart),
        (Restart, OnDisk | Failed) => Begin(Job::Start, Use),

        (Remove, Busy(Job::Recover | Job::Start | Job::Wake { .. })) => Interrupt,
        (Remove, Busy(Job::Stop(Why::Restart))) => Interrupt,
        (Remove, Busy(Job::Stop(_) | Job::Remove)) => Wait,
        (Remove, Running) => Begin(Job::Stop(Why::Remove), Remove),
        (Remove, Saved | OnDisk | Failed) => Begin(Job::Remove, Remove),
        (Remove, Gone) => Grant,
    }
}

#[derive(Debug)]
pub struct Lifecycle<W> {
    phase: Phase,
    /// Removal has been asked for, which cannot be taken back.
    doomed: bool,
    waiting: VecDeque<(Request, W)>,
}

impl<W> Lifecycle<W> {
    pub fn new() -> (Self, Vec<Effect<W>>) {
        let lifecycle =
            Self { phase: Phase::Busy(Job::Recover), doomed: false, waiting: VecDeque::new() };
        (lifecycle, vec![Effect::Begin(Job::Recover)])
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub fn request(&mut self, request: Request, waiter: W) -> Vec<Effect<W>> {
        self.waiting.push_back((request, waiter));
        // Those already waiting have been decided, unless this request dooms them.
        let undecided = if request == Request::Remove { self.waiting.len() } else { 1 };
        self.doomed |= request == Request::Remove;
        self.settle(undecided, None)
    }

    pub fn event(&mut self, event: Event) -> Vec<Effect<W>> {
        match (self.phase, event) {
            (Phase::Busy(_) | Phase::Capturing, Event::Finished(phase)) => {
                self.phase = phase;
                self.settle(self.waiting.len(), None)
            }
            (Phase::Busy(job), Event::Postponed(phase)) => {
                self.phase = phase;
                self.settle(self.waiting.len(), Some(job))
            }
            (Phase::Running, Event::GuestDied) => {
                self.phase = Phase::Busy(Job::Stop(Why::Died));
                vec![Effect::Begin(Job::Stop(Why::Died))]
            }
            _ => Vec::new(),
        }
    }

    /// Decides the last `count` waiting requests. Those that need `postponed` again are refused.
    fn settle(&mut self, count: usize, postponed: Option<Job>) -> Vec<Effect<W>> {
        let mut effects = Vec::new();
        for (request, waiter) in self.waiting.split_off(self.waiting.len() - count) {
            let verdict = match decide(self.phase, request) {
                _ if self.doomed && request != Request::Remove => Verdict::Refuse(Refusal::Deleted),
                Verdict::Begin(job, _) if Some(job) == postponed => {
                    Verdict::Refuse(Refusal::Postponed)
                }
                verdict => verdict,
            };
            match verdict {
                Verdict::Grant => effects.push(Effect::Grant(waiter)),
                Verdict::Pause => {
                    self.phase = Phase::Capturing;
                    effects.push(Effect::Capture(waiter));
                }
                Verdict::Refuse(refusal) => effects.push(Effect::Refuse(waiter, refusal)),
                Verdict::Wait => self.waiting.push_back((request, waiter)),
                Verdict::Interrupt => {
                    effects.push(Effect::Interrupt);
                    self.waiting.push_back((request, waiter));
                }
                Verdict::Begin(job, request) => {
                    self.phase = Phase::Busy(job);
                    effects.push(Effect::Begin(job));
                    self.waiting.push_back((request, waiter));
                }
            }
        }
        effects
    }
}

#[cfg(test)]
#[path = "lifecycle_tests.rs"]
mod tests;
