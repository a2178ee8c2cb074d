//! The task that owns an instance. It waits for the next thing to happen, asks the
//! [`Lifecycle`] what follows, and does that.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use glac_types::{Error, ErrorCode, SandboxStatus, SleepTier};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::jobs::{Jobs, Outcome};
use super::lifecycle::{Effect, Event, Job, Lifecycle, Phase, Refusal, Request, Why};
use crate::error::deleted;
use crate::guest::{Agent, Guest};

/// A granted request is given the agent, if the guest is running.
pub type Waiter = oneshot::Sender<Result<Option<Agent>, Error>>;

/// A job holds the guest while it works on it, so nothing else can.
enum Holding {
    Nothing,
    Guest(Guest),
    Job(BoxFuture<'static, Outcome>, CancellationToken),
}

enum Happening {
    Asked(Request, Waiter),
    JobEnded(Outcome),
    GuestDied(anyhow::Error),
}

struct Owner {
    jobs: Arc<Jobs>,
    lifecycle: Lifecycle<Waiter>,
    holding: Holding,
    /// Why the last job was postponed, or why the instance failed.
    setback: Error,
}

pub async fn own(jobs: Arc<Jobs>, mut inbox: mpsc::UnboundedReceiver<(Request, Waiter)>) {
    let (lifecycle, effects) = Lifecycle::new();
    let mut owner = Owner { jobs, lifecycle, holding: Holding::Nothing, setback: deleted() };
    owner.carry_out(effects);
    while owner.lifecycle.phase() != Phase::Gone {
        // What has befallen the guest comes first, so that no caller is given a dead one.
        let happening = tokio::select! {
            biased;
            happening = owner.holding.next() => happening,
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

impl Holding {
    async fn next(&mut self) -> Happening {
        match self {
            Self::Nothing => std::future::pending().await,
            Self::Guest(guest) => Happening::GuestDied(guest.ended().await),
            Self::Job(job, _) => Happening::JobEnded(job.await),
        }
    }

    fn agent(&self) -> Option<Agent> {
        match self {
            Self::Guest(guest) => Some(guest.agent()),
            _ => None,
        }
    }
}

impl Owner {
    fn decide(&mut self, happening: Happening) -> Vec<Effect<Waiter>> {
        let event = match happening {
            Happening::Asked(request, waiter) => {
                // A guest that cannot write could not be stopped without losing what it holds.
                let agent = self.holding.agent().filter(|_| request == Request::Restart);
                if let Some(Err(full)) = agent.map(|agent| agent.check_room()) {
                    let _ = waiter.send(Err(full.into()));
                    return Vec::new();
                }
                return self.lifecycle.request(request, waiter);
            }
            Happening::GuestDied(reason) => {
                tracing::info!(sandbox = %self.jobs.id, "{reason:#}");
                Event::GuestDied
            }
            Happening::JobEnded(outcome) => self.take_in(outcome),
        };
        self.lifecycle.event(event)
    }

    fn take_in(&mut self, outcome: Outcome) -> Event {
        self.holding = Holding::Nothing;
        match outcome {
            Outcome::Running(guest) => {
                self.jobs.commands.attach(&guest.agent());
                self.holding = Holding::Guest(guest);
                Event::Finished(Phase::Running)
            }
            Outcome::Failed(failure) => {
                let message = format!(
                    "the sandbox failed to start: {}; restart it to try again, or delete it",
                    failure.message
                );
                self.setback = Error::new(ErrorCode::SandboxFailed, message);
                self.jobs.status.send_modify(|status| status.failure = Some(failure));
                Event::Finished(Phase::Failed)
            }
            Outcome::Postponed(phase, error) => {
                self.setback = error;
                Event::Postponed(phase)
            }
            Outcome::OnDisk => Event::Finished(Phase::OnDisk),
            Outcome::Gone => Event::Finished(Phase::Gone),
        }
    }

    fn carry_out(&mut self, effects: Vec<Effect<Waiter>>) {
        for effect in effects {
            match effect {
                Effect::Begin(job) => {
                    let guest = match std::mem::replace(&mut self.holding, Holding::Nothing) {
                        Holding::Guest(guest) => Some(guest),
                        _ => None,
                    };
                    let interrupt = CancellationToken::new();
                    let job = self.jobs.clone().run(job, guest, interrupt.clone());
                    self.holding = Holding::Job(job.boxed(), interrupt);
                }
                Effect::Interrupt => {
                    if let Holding::Job(_, interrupt) = &self.holding {
                        interrupt.cancel();
                    }
                }
                Effect::Grant(waiter) => drop(waiter.send(Ok(self.holding.agent()))),
                Effect::Refuse(waiter, Refusal::Deleted) => drop(waiter.send(Err(deleted()))),
                Effect::Refuse(waiter, Refusal::Failed | Refusal::Postponed) => {
                    drop(waiter.send(Err(self.setback.clone())));
                }
            }
        }
    }

    fn publish(&self) {
        let (status, sleep_tier) = match self.lifecycle.phase() {
            // Recovery speaks for itself, and nobody asks after an instance that is being removed.
            Phase::Busy(Job::Recover | Job::Remove | Job::Stop(Why::Remove)) | Phase::Gone => {
                return;
            }
            Phase::Busy(Job::Start | Job::Stop(Why::Restart)) => (SandboxStatus::Starting, None),
            Phase::Running => (SandboxStatus::Running, None),
            Phase::Saved | Phase::Busy(Job::Wake { .. }) => {
                (SandboxStatus::Sleeping, Some(SleepTier::Saved))
            }
            Phase::OnDisk | Phase::Busy(Job::Stop(Why::Died)) => {
                (SandboxStatus::Sleeping, Some(SleepTier::Disk))
            }
            Phase::Failed => (SandboxStatus::Failed, None),
        };
        self.jobs.status.send_if_modified(|now| {
            let changed = (now.status, now.sleep_tier, now.recovered) != (status, sleep_tier, true);
            (now.status, now.sleep_tier, now.recovered) = (status, sleep_tier, true);
            now.progress.take_if(|_| status != SandboxStatus::Starting);
            now.failure.take_if(|_| status != SandboxStatus::Failed);
            changed
        });
    }
}
