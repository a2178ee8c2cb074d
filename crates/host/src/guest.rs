//! A running VM together with the session to its agent.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, anyhow};
use bytes::Bytes;
use glac_protocol::idleness::Awake;
use glac_protocol::message::{Call, CatchUp, Resume};
use glac_protocol::{Client, Link, LinkError};
use glac_types::random_bytes;
use glac_vmm::{Condition, Interval, Vm};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::error::Elapsed;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::layout::Layout;
use crate::session::{Agent, Session};

/// How long an agent may take to answer, boot included. An emulated guest on a busy host is slow.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// How long a guest that has been standing still may keep others waiting while it finds its link.
const PATIENCE_FOR_LINK: Duration = Duration::from_secs(5);

/// A guest whose link breaks this often within a minute is given up on.
const MOST_BREAKS: usize = 5;

/// Dropping it fails all calls to the agent, and leaves the VM as it is.
#[derive(Debug)]
pub struct Guest {
    pub vm: Arc<Vm>,
    /// The CPU time that it used as a spare.
    pub spare_cpu: Duration,
    session: Session,
    /// Whether the agent has answered a greeting, since the last capture that cut the link.
    linked: watch::Receiver<bool>,
    /// Each ends only when the guest can no longer be used, and says why.
    keepers: JoinSet<anyhow::Error>,
}

impl Guest {
    /// `disk_waits` changes while a write of its waits for room, and `disks_lost` when the disk
    /// server dies and takes open disks with it.
    pub fn new(
        session: Session,
        vm: Vm,
        layout: &Layout,
        mut disk_waits: watch::Receiver<()>,
        mut disks_lost: watch::Receiver<()>,
    ) -> Self {
        let (vm, agent) = (Arc::new(vm), session.agent());
        let mut keepers = JoinSet::new();
        let (set_linked, linked) = watch::channel(false);
        keepers.spawn(keep_linked(vm.clone(), agent.clone(), set_linked));
        keepers.spawn(keep_running(vm.clone(), agent.clone(), layout.clone()));
        let writer = vm.clone();
        keepers.spawn(async move {
            loop {
                tokio::select! {
                    Ok(()) = disk_waits.changed() => writer.note_disk_full(),
                    Ok(()) = disks_lost.changed() => return anyhow!("the disk server died"),
                    else => std::future::pending().await,
                }
            }
        });
        Self { vm, spare_cpu: Duration::ZERO, session, linked, keepers }
    }

    pub fn agent(&self) -> Agent {
        self.session.agent().clone()
    }

    /// Lets go of the VM. Calls wait for the guest to be given another.
    pub fn into_session(self) -> Session {
        self.session.agent().set_stalled(false);
        self.session
    }

    /// Waits until the guest can no longer be used, and says why.
    pub async fn ended(&mut self) -> anyhow::Error {
        match self.keepers.join_next().await {
            Some(reason) => self.vm.explain(reason.unwrap_or_else(Into::into)),
            None => anyhow!("the guest stopped"),
        }
    }

    pub async fn ask<C: Call>(&mut self, call: C, patience: Duration) -> anyhow::Result<C::Reply> {
        let client = self.agent().client;
        self.attend(patience, async { Ok(client.call(call).await?) }).await
    }

    /// Waits for the agent, giving up if the guest ends, runs out of host disk or takes too long.
    pub async fn attend<T>(
        &mut self,
        patience: Duration,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        let agent = self.agent();
        tokio::select! {
            done = timeout(patience, work) => done.unwrap_or_else(|_| {
                let seconds = patience.as_secs();
                Err(self.vm.explain(anyhow!("the guest's agent did not answer within {seconds} s")))
            }),
            full = agent.stalled() => Err(full.into()),
            reason = self.ended() => Err(reason),
        }
    }

    /// Whether it is known, without waiting, to be of no more use. It says so only once.
    pub fn has_ended(&mut self) -> bool {
        self.keepers.try_join_next().is_some()
    }

    /// Lets a guest carry on that may have been paused, and has it put its clock right.
    pub async fn resume(&self) -> anyhow::Result<()> {
        self.run().await?;
        let _ = timeout(PATIENCE_FOR_LINK, self.linked()).await;
        set_clock(&self.session.agent().client);
        Ok(())
    }

    /// The same after a pause so short that its programs must not be told of it.
    pub async fn resume_quietly(&self) -> anyhow::Result<()> {
        self.run().await?;
        drop(self.agent().client.send(CatchUp { unix_nanos: now().unix_nanos }, Bytes::new()));
        Ok(())
    }

    /// The same for one that has been restored from its own memory. If its clock has been moved on,
    /// and so is nearly right, nobody has to wait for the correction.
    pub async fn resume_from_sleep(&mut self) -> anyhow::Result<()> {
        if self.vm.interval() == Interval::Skipped {
            return self.resume().await;
        }
        let (linked, client) = (self.linked(), self.agent().client);
        self.keepers.spawn(async move {
            linked.await;
            set_clock(&client);
            std::future::pending().await
        });
        self.run().await
    }

    pub async fn freeze(&self) -> anyhow::Result<()> {
        self.session.fall_asleep();
        self.vm.freeze().await
    }

    /// Lets a guest carry on that may have been frozen, whose clock is right as it is.
    pub async fn thaw(&self) -> anyhow::Result<()> {
        self.run().await?;
        drop(self.session.agent().client.send(Awake {}, Bytes::new()));
        Ok(())
    }

    async fn run(&self) -> anyhow::Result<()> {
        let resumed = self.vm.resume().await;
        self.session.agent().set_stalled(*self.vm.condition().borrow() == Condition::DiskFull);
        self.session.wake();
        resumed
    }

    /// Waits until a request would reach the agent at once, so that a time in it is still true.
    pub fn linked(&self) -> impl Future<Output = ()> + use<> {
        let mut linked = self.linked.clone();
        async move { drop(linked.wait_for(|linked| *linked).await) }
    }
}

/// The time and fresh entropy, for a guest that has been standing still.
pub fn now() -> Resume {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Resume { unix_nanos: since_epoch.as_nanos() as u64, entropy: random_bytes() }
}

/// Requests are taken in order, so later calls see the new time without waiting for this.
fn set_clock(agent: &Client) {
    drop(agent.send(now(), Bytes::new()));
}

/// Connects to the agent, and again whenever the link breaks. No request is lost in between.
async fn keep_linked(vm: Arc<Vm>, agent: Agent, linked: watch::Sender<bool>) -> anyhow::Error {
    let mut breaks = VecDeque::new();
    loop {
        agent.awake().await;
        let sleeps = agent.sleeps();
        let carry = async {
            let open = async { Link::open(&agent.client, vm.connect_agent().await?).await };
            let link = timeout(PATIENCE, open).await?;
            linked.send_if_modified(|is| link.is_ok() && !std::mem::replace(is, true));
            Ok::<_, Elapsed>(match link {
                Ok(link) => link.run().await,
                Err(error) => error,
            })
        };
        let ended = tokio::select! {
            biased;
            () = vm.agent_cut() => None,
            ended = carry => Some(ended),
        };
        let error = match ended {
            Some(Ok(error)) => error,
            Some(Err(_)) if agent.check_room().is_err() || agent.sleeps() != sleeps => continue,
            Some(Err(_)) => return anyhow!("the guest's agent did not answer"),
            None => {
                linked.send_replace(false);
                vm.released().await;
                continue;
            }
        };
        breaks.retain(|at: &Instant| at.elapsed() < Duration::from_secs(60));
        breaks.push_back(Instant::now());
        match error {
            LinkError::Version(_) => return error.into(),
            _ if breaks.len() >= MOST_BREAKS => return error.into(),
            // Most likely the VMM has exited, which the other keeper will report.
            LinkError::Cut(_) => sleep(Duration::from_millis(100)).await,
            LinkError::Garbage => tracing::warn!("{error}; connecting again"),
        }
    }
}

/// Resumes the guest when a full host disk has room again, until it stops.
async fn keep_running(vm: Arc<Vm>, agent: Agent, layout: Layout) -> anyhow::Error {
    let mut condition = vm.condition();
    loop {
        let now = *condition.borrow_and_update();
        agent.set_stalled(now == Condition::DiskFull);
        match now {
            Condition::Stopped => return anyhow!("the guest stopped"),
            Condition::Fine => drop(condition.changed().await),
            Condition::DiskFull => {
                sleep(Duration::from_millis(250)).await;
                if layout.check_room().is_ok() && !agent.is_asleep() {
                    match vm.resume().await.context("after a full disk") {
                        Ok(()) => set_clock(&agent.client),
                        Err(error) => return error,
                    }
                }
            }
        }
    }
}

/// Runs a step that can be abandoned at any point.
pub async fn unless<T>(
    interrupt: &CancellationToken,
    step: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    interrupt.run_until_cancelled(step).await.unwrap_or_else(|| Err(anyhow!("interrupted")))
}
