//! A running VM together with the session to its agent.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, anyhow};
use bytes::Bytes;
use glac_protocol::message::{Call, Resume};
use glac_protocol::{CallError, Client, Link, LinkError};
use glac_types::{Error, random_bytes};
use glac_vmm::{Condition, Vm};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::error::{HostDiskFull, from_guest};
use crate::layout::Layout;

/// How long an agent may take to answer, boot included. An emulated guest on a busy host is slow.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// A guest whose link breaks this often within a minute is given up on.
const MOST_BREAKS: usize = 5;

/// Dropping it fails all calls to the agent, and leaves the VM as it is.
#[derive(Debug)]
pub struct Guest {
    pub vm: Arc<Vm>,
    agent: Client,
    /// Each ends only when the guest can no longer be used, and says why.
    keepers: JoinSet<anyhow::Error>,
}

impl Guest {
    /// `disks_lost` changes when the disk server dies and takes open disks with it.
    pub fn new(vm: Vm, layout: &Layout, mut disks_lost: watch::Receiver<()>) -> Self {
        let (vm, agent) = (Arc::new(vm), Client::default());
        let mut keepers = JoinSet::new();
        keepers.spawn(keep_linked(vm.clone(), agent.clone()));
        keepers.spawn(keep_running(vm.clone(), agent.clone(), layout.clone()));
        keepers.spawn(async move {
            if disks_lost.changed().await.is_err() {
                std::future::pending().await
            }
            anyhow!("the disk server died")
        });
        Self { vm, agent, keepers }
    }

    pub fn agent(&self) -> Agent {
        Agent { client: self.agent.clone(), condition: self.vm.condition() }
    }

    /// Waits until the guest can no longer be used, and says why.
    pub async fn ended(&mut self) -> anyhow::Error {
        match self.keepers.join_next().await {
            Some(reason) => self.vm.explain(reason.unwrap_or_else(Into::into)),
            None => anyhow!("the guest stopped"),
        }
    }

    /// Asks the agent, giving up if the guest ends, runs out of host disk or takes too long.
    pub async fn ask(&mut self, call: impl Call, patience: Duration) -> anyhow::Result<()> {
        let agent = self.agent();
        tokio::select! {
            reply = timeout(patience, agent.client.call(call)) => match reply {
                Ok(reply) => Ok(reply.map(drop)?),
                Err(_) => Err(self.vm.explain(anyhow!("the guest's agent did not answer"))),
            },
            full = agent.stalled() => Err(full.into()),
            reason = self.ended() => Err(reason),
        }
    }

    /// Lets a guest carry on that may have been paused, and has it put its clock right.
    pub async fn resume(&self) -> anyhow::Result<()> {
        resume(&self.vm, &self.agent).await
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        self.agent.close();
    }
}

/// The way to a guest for users' calls. It fails them once the guest has stopped.
#[derive(Debug, Clone)]
pub struct Agent {
    pub client: Client,
    condition: watch::Receiver<Condition>,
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
            full = self.stalled() => Err(full.into()),
        }
    }

    pub fn check_room(&self) -> Result<(), HostDiskFull> {
        if *self.condition.borrow() == Condition::DiskFull { Err(HostDiskFull) } else { Ok(()) }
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

async fn resume(vm: &Vm, agent: &Client) -> anyhow::Result<()> {
    vm.resume().await?;
    // Requests are taken in order, so later calls see the new time without waiting for this.
    drop(agent.send(now(), Bytes::new()));
    Ok(())
}

/// Connects to the agent, and again whenever the link breaks. No request is lost in between.
async fn keep_linked(vm: Arc<Vm>, agent: Client) -> anyhow::Error {
    let mut breaks = VecDeque::new();
    loop {
        let open = async { Link::open(&agent, vm.connect_agent().await?).await };
        let error = match timeout(PATIENCE, open).await {
            Ok(Ok(link)) => link.run().await,
            Ok(Err(error)) => error,
            Err(_) if *vm.condition().borrow() == Condition::DiskFull => continue,
            Err(_) => return anyhow!("the guest's agent did not answer"),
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
        if layout.check_room().is_ok()
            && let Err(error) = resume(&vm, &agent).await.context("after a full disk")
        {
            return error;
        }
    }
}
