//! The task that owns an instance. It waits for the next thing to happen, asks the
//! [`Lifecycle`] what follows, and does that.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use glac_types::{Cause, Error, ErrorCode, SandboxStatus, SleepTier};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::Status;
use super::jobs::{CaptureOrder, Growth, Jobs, Life, Outcome};
use super::lifecycle::{Effect, Event, Job, Lifecycle, Phase, Refusal, Request, Why};
use crate::error::deleted;
use crate::replica::{Order, Still};
use crate::room::{Booking, Turn};
use crate::session::Agent;
use crate::sponsor::{Arrival, News, State};

/// How long after a failed wake a timer, a key or a packet brings another attempt.
const RETRY_AFTER: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub enum Waiter {
    /// It is given the agent, if the guest is running.
    Caller(oneshot::Sender<Result<Option<Agent>, Error>>),
    /// It is told how the instance was when it had fallen asleep, since it may wake at once.
    Sleeper(oneshot::Sender<Result<Status, Error>>, Cause),
    Capture(CaptureOrder),
    Checkpoint(Box<Order>, oneshot::Sender<anyhow::Result<Still>>),
    /// Like a capture, it needs the running guest to itself.
    Growth(Growth, oneshot::Sender<Result<(), Error>>),
}

impl Waiter {
    fn refuse(self, error: Error) {
        match self {
            Self::Caller(answer) => drop(answer.send(Err(error))),
            Self::Sleeper(answer, _) => drop(answer.send(Err(error))),
            Self::Capture(order) => drop(order.answer.send(Err(error.into()))),
            Self::Checkpoint(_, answer) => drop(answer.send(Err(error.into()))),
            Self::Growth(_, answer) => drop(answer.send(Err(error))),
        }
    }
}

enum Happening {
    Asked(Request, Waiter),
    JobEnded(Outcome),
    GuestDied(anyhow::Error),
    Idle,
    Ripe(Turn),
    Wanted(Cause),
}

struct Owner {
    jobs: Arc<Jobs>,
    lifecycle: Lifecycle<Waiter>,
    /// A job takes this while it works on it, so nothing else can.
    life: Life,
    job: Option<(BoxFuture<'static, Outcome>, CancellationToken)>,
    turn: Option<Turn>,
    /// The phase that the last job left it in.
    rested: Phase,
    /// Why the last job was postponed, or why the instance failed.
    setback: Error,
    retry_at: Option<Instant>,
    /// Why the job under way was begun, and when.
    begun: (Cause, Instant),
    /// Why it has been told to sleep, if no call has asked for that.
    forced_by: Option<Cause>,
}

pub async fn own(jobs: Arc<Jobs>, mut inbox: mpsc::UnboundedReceiver<(Request, Waiter)>) {
    let (lifecycle, effects) = Lifecycle::new();
    let mut owner = Owner {
        rested: lifecycle.phase(),
        life: Life::None,
        job: None,
        turn: None,
        setback: deleted(),
        retry_at: None,
        begun: (Cause::Recovery, Instant::now()),
        forced_by: None,
        jobs,
        lifecycle,
    };
    owner.carry_out(effects);
    while owner.lifecycle.phase() != Phase::Gone {
        // What has befallen the guest comes first, so that no caller is given a dead one.
        let happening = tokio::select! {
            biased;
            happening = owner.next() => happening,
            asked = inbox.recv() => match asked {
                Some((request, waiter)) => Happening::Asked(request, waiter),
                None => return,
            },
        };
        let effects = owner.decide(happening).await;
        owner.publish();
        owner.vacate_if_at_rest();
        owner.carry_out(effects);
    }
}

impl Owner {
    async fn next(&mut self) -> Happening {
        if let Some((job, _)) = &mut self.job {
            return Happening::JobEnded(job.await);
        }
        let (jobs, agent, retry_at) = (&self.jobs, self.life.agent(), self.retry_at);
        let wanted = async {
            jobs.host.recovered.cancelled().await;
            if let Some(at) = retry_at {
                sleep_until(at).await;
            }
            Happening::Wanted(match &agent {
                Some(agent) => jobs.until_wanted(agent).await,
                None => jobs.place.porter().mail().map(|()| Cause::Packet).await,
            })
        };
        match (self.lifecycle.phase(), &mut self.life, &agent) {
            (Phase::Running, Life::Guest(guest), Some(agent)) => tokio::select! {
                biased;
                reason = guest.ended() => Happening::GuestDied(reason),
                () = jobs.until_idle(agent) => Happening::Idle,
            },
            (Phase::Paused, Life::Guest(guest), _) => {
                let bytes = guest.vm.probe().private_bytes().unwrap_or_default();
                let ripe = jobs.until_ripe(bytes, retry_at.is_some());
                tokio::select! {
                    biased;
                    reason = guest.ended() => Happening::GuestDied(reason),
                    wanted = wanted => wanted,
                    turn = ripe => Happening::Ripe(turn),
                }
            }
            (Phase::Saved | Phase::OnDisk, ..) if !self.lifecycle.is_doomed() => wanted.await,
            _ => pending().await,
        }
    }

    async fn decide(&mut self, happening: Happening) -> Vec<Effect<Waiter>> {
        let event = match happening {
            Happening::Asked(request, waiter) => match self.vet(request, &waiter).await {
                Ok(()) => return self.lifecycle.request(request, waiter),
                Err(refusal) => {
                    waiter.refuse(refusal);
                    return Vec::new();
                }
            },
            Happening::GuestDied(reason) => {
                tracing::info!(sandbox = %self.jobs.id, "{reason:#}");
                Event::GuestDied
            }
            Happening::Idle => Event::Idle,
            Happening::Ripe(turn) => {
                self.turn = Some(turn);
                Event::Ripe
            }
            Happening::Wanted(cause) => {
                *self.jobs.wanted_by.lock() = Some(cause);
                Event::Wanted
            }
            Happening::JobEnded(Outcome::Postponed(outcome, error)) => {
                if self.lifecycle.phase() == Phase::Busy(Job::Save) {
                    self.begun.0 = Cause::FailedSave;
                }
                let phase = self.take_in(*outcome);
                self.jobs.place.porter().drop_mail();
                self.setback = error;
                self.retry_at = (phase != Phase::Running).then(|| Instant::now() + RETRY_AFTER);
                Event::Postponed(phase)
            }
            Happening::JobEnded(outcome) => Event::Finished(self.take_in(outcome)),
        };
        self.lifecycle.event(event)
    }

    /// Refuses a request for the reasons that its lifecycle knows nothing of.
    async fn vet(&mut self, request: Request, waiter: &Waiter) -> Result<(), Error> {
        // A guest that cannot write could not be stopped without losing what it holds.
        let would_stop = matches!(request, Request::Restart | Request::Sleep(_));
        if would_stop && let Some(agent) = self.life.agent() {
            agent.check_room()?;
        }
        if let Waiter::Sleeper(_, cause) = waiter
            && *cause != Cause::Call
        {
            self.forced_by = Some(*cause);
            self.jobs.set_forced(true);
            // So that whoever wants it from now on has to find room for it anew.
            *self.jobs.booking.lock() = None;
        }
        if self.lifecycle.needs_leave(request) { self.jobs.admit().await } else { Ok(()) }
    }

    fn take_in(&mut self, outcome: Outcome) -> Phase {
        (self.job, self.turn, self.retry_at) = (None, None, None);
        (self.rested, self.life) = match outcome {
            Outcome::Running(guest) => (Phase::Running, Life::Guest(guest)),
            Outcome::Paused(guest) => (Phase::Paused, Life::Guest(guest)),
            Outcome::Saved(session) => (Phase::Saved, Life::Saved(session)),
            Outcome::OnDisk => (Phase::OnDisk, Life::None),
            Outcome::Gone => (Phase::Gone, Life::None),
            Outcome::Failed(failure) => {
                let message = format!(
                    "the sandbox failed to start, so restart it or delete it: {}",
                    failure.message
                );
                self.setback = Error::new(ErrorCode::SandboxFailed, message);
                self.jobs.status.send_modify(|status| status.failure = Some(failure));
                (Phase::Failed, Life::None)
            }
            Outcome::Postponed(outcome, _) => return self.take_in(*outcome),
        };
        if !self.lifecycle.is_doomed() && self.lifecycle.phase() != Phase::Capturing {
            self.report();
        }
        self.rested
    }

    /// Tells its sponsor how the last job has left it.
    fn report(&mut self) {
        let jobs = &self.jobs;
        match &self.life {
            Life::Guest(guest) => jobs.gauge.attach(guest),
            _ => jobs.gauge.weigh(&jobs.dir),
        }
        let state = match self.rested {
            Phase::Running => State::Running,
            Phase::Paused => State::Paused,
            Phase::Saved => State::Saved,
            Phase::Failed => State::Failed,
            _ => State::Disk,
        };
        if state == State::Running {
            jobs.occupy();
            jobs.booking.lock().iter_mut().for_each(Booking::has_started);
            if !self.lifecycle.is_to_sleep() {
                self.forced_by = None;
                jobs.set_forced(false);
            }
        }
        let cause = jobs.wanted_by.lock().take().unwrap_or(self.begun.0);
        let failure = jobs.status.borrow().failure.as_ref().map(|failure| failure.code);
        let arrival = Arrival { state, cause, took: self.begun.1.elapsed(), failure };
        jobs.sponsor.hear(News::Reached(arrival));
    }

    fn cause_of(&self, job: Job) -> Cause {
        match job {
            Job::Recover => Cause::Recovery,
            Job::Pause { asked: false } => Cause::Idle,
            Job::Pause { .. } | Job::Stop(Why::Sleep) => self.forced_by.unwrap_or(Cause::Call),
            Job::Stop(Why::Died) => Cause::Guest,
            Job::Stop(Why::Restart) => Cause::Restart,
            Job::Start if self.begun.0 == Cause::Restart => Cause::Restart,
            _ => Cause::Call,
        }
    }

    /// After its status says that it sleeps, and before whoever asked for that is told.
    fn vacate_if_at_rest(&self) {
        // A save that is being cut short ends with the guest running.
        let is_turning = self.job.as_ref().is_some_and(|(_, interrupt)| interrupt.is_cancelled());
        if self.lifecycle.is_at_rest() && !is_turning {
            self.jobs.vacate();
        }
    }

    fn carry_out(&mut self, effects: Vec<Effect<Waiter>>) {
        for effect in effects {
            match effect {
                Effect::Begin(job) => {
                    self.begun = (self.cause_of(job), Instant::now());
                    let (life, interrupt) = (self.life.take(), CancellationToken::new());
                    let job = self.jobs.clone().run(job, life, interrupt.clone());
                    self.job = Some((job.boxed(), interrupt));
                }
                Effect::Interrupt => self.job.iter().for_each(|(_, interrupt)| interrupt.cancel()),
                Effect::Grant(Waiter::Caller(answer)) => drop(answer.send(Ok(self.life.agent()))),
                Effect::Grant(Waiter::Sleeper(answer, _)) => {
                    let mut status = self.jobs.status.borrow().clone();
                    // If a caller has cut its save short, it was paused until then.
                    let reached = Some(self.rested).filter(|phase| *phase != Phase::Running);
                    self.describe(reached.unwrap_or(Phase::Paused), &mut status);
                    drop(answer.send(Ok(status)));
                }
                Effect::Capture(Waiter::Capture(order)) => {
                    let job = self.jobs.clone().capture(self.life.take().into_guest(), order);
                    self.job = Some((job.boxed(), CancellationToken::new()));
                }
                Effect::Capture(Waiter::Checkpoint(order, answer)) => {
                    let guest = self.life.take().into_guest();
                    let job = self.jobs.clone().checkpoint(guest, *order, answer);
                    self.job = Some((job.boxed(), CancellationToken::new()));
                }
                Effect::Capture(Waiter::Growth(growth, answer)) => {
                    let job = self.jobs.clone().grow(self.life.take().into_guest(), growth, answer);
                    self.job = Some((job.boxed(), CancellationToken::new()));
                }
                Effect::Grant(_) | Effect::Capture(_) => {
                    unreachable!("each request has its own kind of waiter")
                }
                Effect::Refuse(waiter, Refusal::Deleted) => waiter.refuse(deleted()),
                Effect::Refuse(waiter, Refusal::Inopportune) => {
                    waiter.refuse(Error::new(
                        ErrorCode::InUse,
                        "it is starting, stopping or falling asleep",
                    ));
                }
                Effect::Refuse(waiter, Refusal::Failed | Refusal::Postponed) => {
                    waiter.refuse(self.setback.clone());
                }
            }
        }
    }

    fn publish(&self) {
        self.jobs.status.send_if_modified(|status| self.describe(self.lifecycle.phase(), status));
    }

    /// Says whether it has changed anything.
    fn describe(&self, phase: Phase, now: &mut Status) -> bool {
        let asleep = |tier| (SandboxStatus::Sleeping, Some(tier));
        let (status, tier) = match phase {
            // Recovery speaks for itself, and nobody asks after an instance that is being removed.
            Phase::Busy(Job::Recover | Job::Remove | Job::Stop(Why::Remove)) | Phase::Gone => {
                return false;
            }
            Phase::Busy(Job::Start | Job::Stop(Why::Restart)) => (SandboxStatus::Starting, None),
            Phase::Capturing if self.rested == Phase::Paused => asleep(SleepTier::Paused),
            Phase::Running | Phase::Capturing => (SandboxStatus::Running, None),
            Phase::Busy(Job::Pause { .. } | Job::Stop(Why::Sleep)) => {
                (SandboxStatus::Running, None)
            }
            Phase::Paused | Phase::Busy(Job::Save) => asleep(SleepTier::Paused),
            Phase::Busy(Job::Wake { .. }) if self.rested == Phase::Paused => {
                asleep(SleepTier::Paused)
            }
            Phase::Saved | Phase::Busy(Job::Wake { .. }) => asleep(SleepTier::Saved),
            Phase::OnDisk | Phase::Busy(Job::Stop(Why::Died)) => asleep(SleepTier::Disk),
            Phase::Failed => (SandboxStatus::Failed, None),
        };
        let is_resting = tier.is_some() && !matches!(phase, Phase::Busy(Job::Wake { .. }));
        let since = self.jobs.nap.lock().as_ref().map(|nap| nap.since).filter(|_| is_resting);
        let new = (status, tier, since, true);
        let changed = (now.status, now.sleep_tier, now.sleeping_since, now.recovered) != new;
        (now.status, now.sleep_tier, now.sleeping_since, now.recovered) = new;
        now.progress.take_if(|_| status != SandboxStatus::Starting);
        now.failure.take_if(|_| status != SandboxStatus::Failed);
        changed
    }
}
