//! An instance. Its status is at hand, and all else is a call to whichever host has it then.

use std::sync::Arc;
use std::time::Duration;

use glac_host::{InstanceSpec, Origin, Status};
use glac_types::{Cause, Error, Exec, ExecId, Sample, SandboxId, SleepTier};

use super::mirror::{Mirror, Pass, Stay};
use super::{Command, Running};
use crate::node::Node;

const RETRY_AFTER: Duration = Duration::from_secs(5);

#[derive(Debug, Clone)]
pub struct Instance(Kind);

#[derive(Debug, Clone)]
enum Kind {
    Here(Arc<Node>, glac_host::Instance),
    There(Arc<Mirror>),
}

/// The host that an instance was on a moment ago.
#[derive(Debug, Clone)]
pub(super) struct Reached {
    pub node: Arc<Node>,
    stay: Option<Stay>,
}

impl Instance {
    /// One in this process.
    pub fn here(node: Arc<Node>, instance: glac_host::Instance) -> Self {
        Self(Kind::Here(node, instance))
    }

    pub fn there(mirror: Arc<Mirror>) -> Self {
        Self(Kind::There(mirror))
    }

    pub fn id(&self) -> SandboxId {
        match &self.0 {
            Kind::Here(_, instance) => instance.id(),
            Kind::There(mirror) => mirror.id.clone(),
        }
    }

    pub fn node(&self) -> Arc<Node> {
        match &self.0 {
            Kind::Here(node, _) => node.clone(),
            Kind::There(mirror) => mirror.node(),
        }
    }

    /// As of the end of the last call to it, or later.
    pub fn status(&self) -> Status {
        match &self.0 {
            Kind::Here(_, instance) => instance.status(),
            Kind::There(mirror) => mirror.status.borrow().clone().unwrap_or_else(Status::removed),
        }
    }

    pub fn has_memory(&self) -> bool {
        match &self.0 {
            Kind::Here(_, instance) => instance.has_memory(),
            Kind::There(mirror) => mirror.status.borrow().as_ref().is_some_and(Status::has_memory),
        }
    }

    pub fn is_public(&self, port: u16) -> bool {
        match &self.0 {
            Kind::Here(_, instance) => instance.is_public(port),
            Kind::There(mirror) => mirror.policy.lock().has_public_link(port),
        }
    }

    /// Waits until the status is as wanted. `None` if the instance is removed first.
    pub async fn wait_for(&self, mut wanted: impl FnMut(&Status) -> bool) -> Option<Status> {
        match &self.0 {
            Kind::Here(_, instance) => instance.wait_for(wanted).await,
            Kind::There(mirror) => {
                let is_over = |now: &Option<Status>| now.as_ref().is_none_or(&mut wanted);
                mirror.status.subscribe().wait_for(is_over).await.ok()?.clone()
            }
        }
    }

    /// Another host sends its readings by itself.
    pub fn take_reading(&self) {
        if let Kind::Here(_, instance) = &self.0 {
            instance.take_reading();
        }
    }

    /// Its status as of now. This fails if its host cannot say.
    pub async fn look(&self) -> Result<Status, Error> {
        self.again(async |node, id| node.status(id).await).await
    }

    pub async fn samples(&self) -> Result<Vec<Sample>, Error> {
        self.again(async |node, id| node.samples(id).await).await
    }

    /// With their numbers, oldest first.
    pub async fn commands(&self) -> Result<Vec<(u64, Exec)>, Error> {
        self.again(async |node, id| node.list_commands(id).await).await
    }

    /// Without an id: the latest run of its service.
    pub async fn command(&self, id: Option<&ExecId>) -> Result<Option<Command>, Error> {
        Command::find(self, id).await
    }

    /// Waits until its guest runs, starting or waking it if need be.
    pub async fn running(&self) -> Result<Running, Error> {
        let (pass, at) = (self.pass().await, self.reach().await?);
        let roused = at.node.rouse(self.id()).await?;
        Ok(Running::new(self.clone(), at, roused, pass))
    }

    /// Puts it to sleep, and says how it was then.
    pub async fn sleep(&self, tier: SleepTier, cause: Cause) -> Result<Status, Error> {
        self.once(async |node, id| node.sleep(id, tier, cause).await).await
    }

    /// Waits until it has slept for longer than its rules allow or, if they set no limit, than
    /// `otherwise`. `None` if it is removed first.
    pub async fn overslept(&self, otherwise: Option<Duration>) -> Option<()> {
        let mirror = match &self.0 {
            Kind::Here(_, instance) => return instance.overslept(otherwise).await,
            Kind::There(mirror) => mirror,
        };
        while !mirror.is_removed() {
            mirror.back(None).await;
            let Ok((node, stay)) = mirror.reach().await else { continue };
            match Box::pin(node.overslept(self.id(), otherwise)).await {
                Ok(true) => return Some(()),
                _ => drop(tokio::time::timeout(RETRY_AFTER, mirror.back(Some(&stay))).await),
            }
        }
        None
    }

    /// Replaces what its next start will go by.
    pub async fn revise(&self, spec: InstanceSpec) -> Result<(), Error> {
        self.once(async |node, _| node.revise(spec).await).await
    }

    /// Returns once its rules, or those of a later generation, are in force.
    pub async fn enforce(&self, spec: InstanceSpec) -> Result<(), Error> {
        if let Kind::There(mirror) = &self.0 {
            mirror.set_policy(spec.policy.clone());
        }
        self.once(async |node, _| node.enforce(spec).await).await
    }

    /// Stops it in good order if it runs, and boots it from its disk. If it has never had one, it
    /// starts from `origin`.
    pub async fn restart(&self, spec: InstanceSpec, origin: Origin) -> Result<(), Error> {
        self.once(async |node, _| node.restart(spec, origin).await).await
    }

    /// Has it write out what it has cached, if it runs.
    pub async fn flush(&self) -> Result<(), Error> {
        self.once(async |node, id| node.flush(id).await).await
    }

    pub async fn grow_disk(&self, bytes: u64) -> Result<(), Error> {
        self.once(async |node, id| node.grow_disk(id, bytes).await).await
    }

    /// Has it take up the room that its drives have gained.
    pub async fn refit_drives(&self) -> Result<(), Error> {
        self.once(async |node, id| node.refit_drives(id).await).await
    }

    /// Whether it is awake, and another guest has a connection open to it.
    pub async fn has_visitors(&self) -> bool {
        self.once(async |node, id| node.has_visitors(id).await).await.unwrap_or(false)
    }

    /// Keeps it from being drained away for a while.
    pub(super) async fn pass(&self) -> Option<Pass> {
        let Kind::There(mirror) = &self.0 else { return None };
        Some(mirror.pass().await)
    }

    pub(super) async fn reach(&self) -> Result<Reached, Error> {
        Ok(match &self.0 {
            Kind::Here(node, _) => Reached { node: node.clone(), stay: None },
            Kind::There(mirror) => {
                let (node, stay) = mirror.reach().await?;
                Reached { node, stay: Some(stay) }
            }
        })
    }

    /// Whether it has left that host since, or the link to that has ended.
    pub(super) fn has_left(&self, at: &Reached) -> bool {
        matches!((&self.0, &at.stay), (Kind::There(mirror), Some(stay)) if mirror.is_over(stay))
    }

    async fn once<T, F>(&self, call: impl FnOnce(Arc<Node>, SandboxId) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let _pass = self.pass().await;
        call(self.reach().await?.node, self.id()).await
    }

    /// For a call that changes nothing, and so may follow the instance.
    async fn again<T, F>(&self, call: impl Fn(Arc<Node>, SandboxId) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        loop {
            let at = self.reach().await?;
            match call(at.node.clone(), self.id()).await {
                Err(_) if self.has_left(&at) => {}
                answer => return answer,
            }
        }
    }
}
