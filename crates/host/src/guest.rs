//! A running VM together with the session to its agent.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, anyhow};
use bytes::Bytes;
use glac_protocol::message::{Call, Flush, Resume};
use glac_protocol::{CallError, Client, Link, LinkError};
use glac_types::{Error, random_bytes};
use glac_vmm::{Condition, Vm};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::error::Elapsed;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::error::{HostDiskFull, from_guest};
use crate::layout::Layout;

/// How long an agent may take to answer, boot included. An emulated guest on a busy host is slow.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// How long a guest that has been standing still may keep others waiting while it finds its link.
const PATIENCE_FOR_LINK: Duration = Duration::from_secs(5);

const PATIENCE_FOR_FLUSH: Duration = Duration::from_secs(30);

/// A guest whose link breaks this often within a minute is given up on.
const MOST_BREAKS: usize = 5;

/// Dropping it fails all calls to the agent, and leaves the VM as it is.
#[derive(Debug)]
pub struct Guest {
    pub vm: Arc<Vm>,
    agent: Client,
    /// Whether the agent has answered a greeting, since the last capture that cut the link.
    linked: watch::Receiver<bool>,
    /// Each ends only when the guest can no longer be used, and says why.
    keepers: JoinSet<anyhow::Error>,
    gone: CancellationToken,
}

impl Guest {
    /// `disk_waits` changes while a write of its waits for room, and `disks_lost` when the disk
    /// server dies and takes open disks with it.
    pub fn new(
        vm: Vm,
        layout: &Layout,
        mut disk_waits: watch::Receiver<()>,
        mut disks_lost: watch::Receiver<()>,
    ) -> Self {
        let (vm, agent) = (Arc::new(vm), Client::default());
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
        Self { vm, agent, linked, keepers, gone: CancellationToken::new() }
    }

    pub fn agent(&self) -> Agent {
        Agent {
            client: self.agent.clone(),
            condition: self.vm.condition(),
            gone: self.gone.clone(),
        }
    }

    /// Waits until the guest can no longer be used, and says why.
    pub async fn ended(&mut self) -> anyhow::Error {
        match self.keepers.join_next().await {
            Some(reason) => self.vm.explain(reason.unwrap_or_else(Into::into)),
            None => anyhow!("the guest stopped"),
        }
    }

    pub async fn ask<C: Call>(&mut self, call: C, patience: Duration) -> anyhow::Result<C::Reply> {
        let client = self.agent.clone();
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
                Err(self.vm.explain(anyhow!("the guest's agent did not answer")))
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
        self.vm.resume().await?;
        let _ = timeout(PATIENCE_FOR_LINK, self.linked()).await;
        set_clock(&self.agent);
        Ok(())
    }

    /// Waits until a request would reach the agent at once, so that a time in it is still true.
    pub fn linked(&self) -> impl Future<Output = ()> + use<> {
        let mut linked = self.linked.clone();
        async move { drop(linked.wait_for(|linked| *linked).await) }
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        self.agent.close();
        self.gone.cancel();
    }
}

/// The way to a guest for users' calls. It fails them once the guest has stopped.
#[derive(Debug, Clone)]
pub struct Agent {
    pub client: Client,
    condition: watch::Receiver<Condition>,
    /// Cancelled when the guest is dropped.
    pub gone: CancellationToken,
}

impl Agent {
    pub async fn call<C: Call>(&self, call: C) -> Result<C::Reply, Error> {
        Ok(self.send(call, Bytes::new()).await?.0)
    }

    /// Queues the request before it returns, so several can be in flight in a known order.
    pub fn send<C: Call>(
        &self,
        call: C,
        data: Bytes,
    ) -> impl Future<Output = Result<(C::Reply, Bytes), Error>> + use<C> {
        let pending = self.check_room().map(|()| self.client.send(call, data));
        let agent = self.clone();
        async move { agent.unless_stalled(pending?).await }
    }

    pub async fn unless_stalled<T>(
        &self,
        calls: impl Future<Output = Result<T, CallError>>,
    ) -> Result<T, Error> {
        tokio::select! {
            biased;
            reply = calls => reply.map_err(from_guest),
            full = self.stalled() => Err(full.meanwhile("this call may yet take effect")),
        }
    }

    /// Has the guest write out what it has cached, in case its saved memory cannot be loaded one
    /// day. A guest that will not, or not in time, is saved all the same.
    pub async fn flush(&self) {
        let _ = timeout(PATIENCE_FOR_FLUSH, self.call(Flush {})).await;
    }

    pub fn check_room(&self) -> Result<(), HostDiskFull> {
        if *self.condition.borrow() == Condition::DiskFull { Err(HostDiskFull) } else { Ok(()) }
    }

    /// Resolves when the guest is not paused for lack of host disk.
    pub async fn unstalled(&self) {
        let _ = self.condition.clone().wait_for(|now| *now != Condition::DiskFull).await;
    }

    /// Resolves when the guest is paused because the host's disk is full.
    pub async fn stalled(&self) -> HostDiskFull {
        if self.condition.clone().wait_for(|now| *now == Condition::DiskFull).await.is_err() {
            std::future::pending().await
        }
        HostDiskFull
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
async fn keep_linked(vm: Arc<Vm>, agent: Client, linked: watch::Sender<bool>) -> anyhow::Error {
    let mut breaks = VecDeque::new();
    loop {
        let carry = async {
            let open = async { Link::open(&agent, vm.connect_agent().await?).await };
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
            Some(Err(_)) if *vm.condition().borrow() == Condition::DiskFull => continue,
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
async fn keep_running(vm: Arc<Vm>, agent: Client, layout: Layout) -> anyhow::Error {
    let mut condition = vm.condition();
    loop {
        let trouble = condition.wait_for(|now| *now != Condition::Fine).await.map(|now| *now);
        if trouble.ok() != Some(Condition::DiskFull) {
            return anyhow!("the guest stopped");
        }
        sleep(Duration::from_millis(250)).await;
        if layout.check_room().is_ok() {
            match vm.resume().await.context("after a full disk") {
                Ok(()) => set_clock(&agent),
                Err(error) => return error,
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
