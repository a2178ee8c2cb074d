//! The task that owns an instance. It waits for the next thing to happen, asks the
//! [`Lifecycle`] what follows, and does that.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use glac_types::{Error, ErrorCode, SandboxStatus, SleepTier};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::Status;
use super::jobs::{CaptureOrder, Jobs, Life, Outcome};
use super::lifecycle::{Effect, Event, Job, Lifecycle, Phase, Refusal, Request, Why};
use crate::error::deleted;
use crate::session::Agent;
use crate::sleep::Turn;

/// How long after a failed wake a timer, a key or a packet brings another attempt.
const RETRY_AFTER: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub enum Waiter {
    /// It is given the agent, if the guest is running.
    Caller(oneshot::Sender<Result<Option<Agent>, Error>>),
    /// It is told how the instance was when it had fallen asleep, since it may wake at once.
    Sleeper(oneshot::Sender<Result<Status, Error>>),
    Capture(CaptureOrder),
}

impl Waiter {
    fn refuse(self, error: Error) {
        match self {
            Self::Caller(answer) => drop(answer.send(Err(error))),
            Self::Sleeper(answer) => drop(answer.send(Err(error))),
            Self::Capture(order) => drop(order.answer.send(Err(error.into()))),
        }
    }
}

enum Happening {
    Asked(Request, Waiter),
    JobEnded(Outcome),
    GuestDied(anyhow::Error),
    Idle,
    Ripe(Turn),
    Wanted,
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
        let effects = owner.decide(happening);
        owner.publish();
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
            if let Some(at) = retry_at {
                sleep_until(at).await;
            }
            match &agent {
                Some(agent) => jobs.until_wanted(agent).await,
                None => jobs.place.porter().mail().await,
            }
            Happening::Wanted
        };
        match (self.lifecycle.phase(), &mut self.life, &agent) {
            (Phase::Running, Life::Guest(guest), Some(agent)) => tokio::select! {
                biased;
                reason = guest.ended() => Happening::GuestDied(reason),
                () = jobs.until_idle(agent) => Happening::Idle,
            },
            (Phase::Paused, Life::Guest(guest), _) => {
                let ripe = jobs.until_ripe(guest.vm.private_bytes().unwrap_or_default());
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

    fn decide(&mut self, happening: Happening) -> Vec<Effect<Waiter>> {
        let event = match happening {
            Happening::Asked(request, waiter) => {
                // A guest that cannot write could not be stopped without losing what it holds.
                let would_stop = matches!(request, Request::Restart | Request::Sleep(_));
                let agent = would_stop.then(|| self.life.agent()).flatten();
                if let Some(Err(full)) = agent.map(|agent| agent.check_room()) {
                    waiter.refuse(full.into());
                    return Vec::new();
                }
                return self.lifecycle.request(request, waiter);
            }
            Happening::GuestDied(reason) => {
                tracing::info!(sandbox = %self.jobs.id, "{reason:#}");
                Event::GuestDied
            }
            Happening::Idle => Event::Idle,
            Happening::Ripe(turn) => {
                self.turn = Some(turn);
                Event::Ripe
            }
            Happening::Wanted => Event::Wanted,
            Happening::JobEnded(Outcome::Postponed(outcome, error)) => {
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
        self.rested
    }

    fn carry_out(&mut self, effects: Vec<Effect<Waiter>>) {
        for effect in effects {
            match effect {
                Effect::Begin(job) => {
                    let (life, interrupt) = (self.life.take(), CancellationToken::new());
                    let job = self.jobs.clone().run(job, life, interrupt.clone());
                    self.job = Some((job.boxed(), interrupt));
                }
                Effect::Interrupt => self.job.iter().for_each(|(_, interrupt)| interrupt.cancel()),
                Effect::Grant(Waiter::Caller(answer)) => drop(answer.send(Ok(self.life.agent()))),
                Effect::Grant(Waiter::Sleeper(answer)) => {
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
                Effect::Grant(_) | Effect::Capture(_) => {
                    unreachable!("each request has its own kind of waiter")
                }
                Effect::Refuse(waiter, Refusal::Deleted) => waiter.refuse(deleted()),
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
