//! The task that owns an instance. It waits for the next thing to happen, asks the
//! [`Lifecycle`] what follows, and does that.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use glac_types::{Error, ErrorCode, SandboxStatus, SleepTier};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::jobs::{CaptureOrder, Jobs, Outcome};
use super::lifecycle::{Effect, Event, Job, Lifecycle, Phase, Refusal, Request, Why};
use crate::error::deleted;
use crate::guest::{Agent, Guest};

#[derive(Debug)]
pub enum Waiter {
    /// It is given the agent, if the guest is running.
    Caller(oneshot::Sender<Result<Option<Agent>, Error>>),
    Capture(CaptureOrder),
}

impl Waiter {
    fn refuse(self, error: Error) {
        match self {
            Self::Caller(answer) => drop(answer.send(Err(error))),
            Self::Capture(order) => drop(order.answer.send(Err(error.into()))),
        }
    }
}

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

    fn take_guest(&mut self) -> Option<Guest> {
        match std::mem::replace(self, Self::Nothing) {
            Self::Guest(guest) => Some(guest),
            _ => None,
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
                    waiter.refuse(full.into());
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
                self.holding = Holding::Guest(guest);
                Event::Finished(Phase::Running)
            }
            Outcome::Failed(failure) => {
                let message = format!(
                    "the sandbox failed to start, so restart it or delete it: {}",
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
                    let (guest, interrupt) = (self.holding.take_guest(), CancellationToken::new());
                    let job = self.jobs.clone().run(job, guest, interrupt.clone());
                    self.holding = Holding::Job(job.boxed(), interrupt);
                }
                Effect::Interrupt => {
                    if let Holding::Job(_, interrupt) = &self.holding {
                        interrupt.cancel();
                    }
                }
                Effect::Grant(Waiter::Caller(answer)) => {
                    drop(answer.send(Ok(self.holding.agent())))
                }
                Effect::Capture(Waiter::Capture(order)) => {
                    let guest =
                        self.holding.take_guest().expect("it is captured only while it runs");
                    let job = self.jobs.clone().capture(guest, order);
                    self.holding = Holding::Job(job.boxed(), CancellationToken::new());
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
        let (status, sleep_tier) = match self.lifecycle.phase() {
            // Recovery speaks for itself, and nobody asks after an instance that is being removed.
            Phase::Busy(Job::Recover | Job::Remove | Job::Stop(Why::Remove)) | Phase::Gone => {
                return;
            }
            Phase::Busy(Job::Start | Job::Stop(Why::Restart)) => (SandboxStatus::Starting, None),
            Phase::Running | Phase::Capturing => (SandboxStatus::Running, None),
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
