//! What an instance does next: a table, with no I/O and no clock.
//!
//! A request is granted, refused or kept waiting, and may begin a job. At most one job runs, and
//! when it ends the waiting requests are decided again, in order. So a request that takes several
//! steps needs no procedure: a restart of a running instance begins a stop, and then, finding the
//! instance on its disk, a start.

use std::collections::VecDeque;

use glac_types::SleepTier;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Busy(Job),
    Running,
    /// It runs or is paused, but for the moment in which it is being captured.
    Capturing,
    /// It is frozen in the host's memory.
    Paused,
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
    /// Freeze it. Unless that was asked for, do so only if it is still idle.
    Pause {
        asked: bool,
    },
    /// Write a paused guest's memory to the disk. If that is cut short, let the guest run.
    Save,
    /// Thaw it, or restore its saved memory. If that fails and `or_boot` is set, give the memory up.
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
    Sleep,
    /// The guest has stopped by itself, and only its remains are left to clear away.
    Died,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Request {
    /// Granted only while it runs.
    Use,
    /// Carried out only while it runs.
    Capture,
    /// A capture that is refused unless it runs or is paused. It neither waits for a job nor begins one.
    Checkpoint,
    /// Granted once it sleeps at least this deeply.
    Sleep(SleepTier),
    /// What a sleep becomes when its save has begun. It yields to a caller who cuts that short.
    Saving,
    Restart,
    Remove,
}

impl Request {
    fn is_to_run(self) -> bool {
        matches!(self, Self::Use | Self::Capture | Self::Restart)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Event {
    /// The job has done what it could, and left the instance in this phase.
    Finished(Phase),
    /// The job could not be done now, and left the instance in this phase. It may be tried again.
    Postponed(Phase),
    GuestDied,
    Idle,
    /// It has been paused for long enough, or the host needs its memory.
    Ripe,
    /// By a timer, a packet or a key.
    Wanted,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    Failed,
    Deleted,
    /// For the reason that its job was postponed.
    Postponed,
    Inopportune,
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
        (Remove, Gone) => Grant,
        (_, Gone) => Refuse(Refusal::Deleted),
        (Checkpoint, Running | Paused) => Pause,
        (Checkpoint, Busy(_) | Saved | OnDisk | Failed) => Refuse(Refusal::Inopportune),
        (Use | Capture | Restart, Busy(Job::Pause { .. } | Job::Save)) => Interrupt,
        (Remove, Busy(Job::Stop(Why::Remove | Why::Died) | Job::Remove)) => Wait,
        (Remove, Busy(_)) => Interrupt,
        (_, Busy(_) | Capturing) => Wait,

        (Use, Running) => Grant,
        (Capture, Running) => Pause,
        (Use | Capture, Paused | Saved) => Begin(Job::Wake { or_boot: false }, request),
        (Use | Capture, OnDisk) => Begin(Job::Start, request),
        (Use | Capture | Sleep(_), Failed) => Refuse(Refusal::Failed),

        // Its memory holds writes that have not reached the disk, and services to stop.
        (Restart | Sleep(SleepTier::Disk), Paused | Saved) => {
            Begin(Job::Wake { or_boot: true }, request)
        }
        (Restart, Running) => Begin(Job::Stop(Why::Restart), Restart),
        (Restart, OnDisk | Failed) => Begin(Job::Start, Use),

        (Sleep(SleepTier::Disk), Running) => Begin(Job::Stop(Why::Sleep), request),
        (Sleep(_), Running) => Begin(Job::Pause { asked: true }, request),
        (Sleep(SleepTier::Saved), Paused) => Begin(Job::Save, Saving),
        (Sleep(_), Paused | Saved | OnDisk) | (Saving, _) => Grant,

        (Remove, Running | Paused | Saved) => Begin(Job::Stop(Why::Remove), Remove),
        (Remove, OnDisk | Failed) => Begin(Job::Remove, Remove),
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

    pub fn is_doomed(&self) -> bool {
        self.doomed
    }

    /// Whether a request is one to ask leave to run for, since it will not be refused anyway.
    pub fn needs_leave(&self, request: Request) -> bool {
        let is_refused = self.doomed || matches!(decide(self.phase, request), Verdict::Refuse(_));
        request.is_to_run() && !is_refused
    }

    /// Whether a request to sleep is waiting to be begun.
    pub fn is_to_sleep(&self) -> bool {
        let is_beginning = self.phase == Phase::Busy(Job::Pause { asked: true });
        !is_beginning && self.waiting.iter().any(|(it, _)| matches!(it, Request::Sleep(_)))
    }

    /// Whether its guest does not run, and nothing under way or waiting is to make it.
    pub fn is_at_rest(&self) -> bool {
        use Phase::*;
        let is_still = matches!(
            self.phase,
            Paused | Saved | OnDisk | Failed | Gone | Busy(Job::Save | Job::Remove)
        );
        is_still && !self.waiting.iter().any(|(request, _)| request.is_to_run())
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
            (Phase::Running | Phase::Paused, Event::GuestDied) => self.begin(Job::Stop(Why::Died)),
            _ if self.doomed => Vec::new(),
            (Phase::Running, Event::Idle) => self.begin(Job::Pause { asked: false }),
            (Phase::Paused, Event::Ripe) => self.begin(Job::Save),
            (Phase::Paused | Phase::Saved, Event::Wanted) => {
                self.begin(Job::Wake { or_boot: false })
            }
            (Phase::OnDisk, Event::Wanted) => self.begin(Job::Start),
            _ => Vec::new(),
        }
    }

    fn begin(&mut self, job: Job) -> Vec<Effect<W>> {
        self.phase = Phase::Busy(job);
        vec![Effect::Begin(job)]
    }

    /// Decides the last `count` waiting requests. Those that need `postponed` again are refused.
    fn settle(&mut self, count: usize, postponed: Option<Job>) -> Vec<Effect<W>> {
        let mut effects = Vec::new();
        for (request, waiter) in self.waiting.split_off(self.waiting.len() - count) {
            let verdict = match decide(self.phase, request) {
                _ if self.doomed && request != Request::Remove => Verdict::Refuse(Refusal::Deleted),
                _ if request == Request::Saving && postponed.is_some() => {
                    Verdict::Refuse(Refusal::Postponed)
                }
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
