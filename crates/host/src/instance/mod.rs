//! An instance: a handle for everyone, and one task that alone changes it.
//!
//! [`lifecycle`] decides, [`owner`] waits, and [`jobs`] does the work.

mod jobs;
mod lifecycle;
mod owner;
mod start;

use std::sync::Arc;

use glac_types::{
    Error, ExecId, FailureCode, Limits, Progress, ProjectId, Runtime, SandboxId, SandboxStatus,
    SleepTier, StopRequest,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot, watch};

use self::jobs::Jobs;
pub(crate) use self::jobs::{adopt, save};
use self::lifecycle::Request;
use self::owner::Waiter;
use crate::commands::{Command, CommandSpec, Commands};
use crate::error::deleted;
use crate::files::Files;
use crate::guest::Agent;
use crate::host::Shared;
use crate::images::{ImageSource, RootImage};

/// What the control plane wants of an instance.
#[derive(Debug, Clone)]
pub struct InstanceSpec {
    pub id: SandboxId,
    pub project: ProjectId,
    /// Looked at only until the instance has a disk.
    pub image: ImageSource,
    pub limits: Limits,
    pub hostname: String,
    pub runtime: Runtime,
    pub stop: StopRequest,
}

/// How an instance is.
#[derive(Debug, Clone, PartialEq)]
pub struct Status {
    pub status: SandboxStatus,
    pub sleep_tier: Option<SleepTier>,
    pub progress: Option<Progress>,
    pub failure: Option<Failure>,
    /// Known from the moment that it has been pulled.
    pub image: Option<Arc<RootImage>>,
    /// Whether the rest reflects what an earlier server left.
    recovered: bool,
    /// Whether `image` was fetched by this server, rather than read from the instance's record.
    fetched: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub code: FailureCode,
    pub message: String,
}

impl Status {
    /// The signal that the image asks to be stopped with.
    pub fn stop_signal(&self) -> Option<glac_types::Signal> {
        self.image.as_ref()?.config.stop_signal.as_ref()?.parse().ok()
    }
}

#[derive(Debug, Clone)]
pub struct Instance {
    requests: mpsc::UnboundedSender<(Request, Waiter)>,
    status: watch::Receiver<Status>,
    spec: Arc<Mutex<InstanceSpec>>,
    commands: Arc<Commands>,
}

impl Instance {
    pub(crate) fn launch(host: Arc<Shared>, spec: InstanceSpec) -> Self {
        let (requests, inbox) = mpsc::unbounded_channel();
        let (publish, status) = watch::channel(Status {
            status: SandboxStatus::Starting,
            sleep_tier: None,
            progress: None,
            failure: None,
            image: None,
            recovered: false,
            fetched: false,
        });
        let (id, dir) = (spec.id.clone(), host.layout.instance(&spec.id));
        let commands = Arc::new(Commands::load(dir.commands()));
        let spec = Arc::new(Mutex::new(spec));
        let jobs =
            Jobs { host, id, dir, spec: spec.clone(), commands: commands.clone(), status: publish };
        tokio::spawn(owner::own(Arc::new(jobs), inbox));
        Self { requests, status, spec, commands }
    }

    pub fn status(&self) -> Status {
        self.status.borrow().clone()
    }

    /// Waits until the status is as wanted. `None` if the instance is removed first.
    pub async fn wait_for(&self, wanted: impl FnMut(&Status) -> bool) -> Option<Status> {
        self.status.clone().wait_for(wanted).await.ok().map(|status| status.clone())
    }

    /// Waits until [`Self::status`] tells of what the last server left, not just that it is new.
    pub async fn recovered(&self) {
        self.wait_for(|status| status.recovered).await;
    }

    /// Waits for the image that it fetches. `None` if an earlier server did, or it is removed first.
    pub async fn pulled(&self) -> Option<RootImage> {
        let status = self.wait_for(|status| status.image.is_some()).await?;
        status.image.as_deref().filter(|_| status.fetched).cloned()
    }

    /// Stops it in good order if it runs, and boots it from its disk. `spec` replaces the last.
    pub async fn restart(&self, spec: InstanceSpec) -> Result<(), Error> {
        *self.spec.lock() = spec;
        self.request(Request::Restart).await.map(drop)
    }

    pub(crate) async fn remove(&self, stop: StopRequest) -> Result<(), Error> {
        self.spec.lock().stop = stop;
        match self.request(Request::Remove).await {
            Err(error) if error != deleted() => Err(error),
            _ => Ok(()),
        }
    }

    pub fn command(&self, id: &ExecId) -> Option<Arc<Command>> {
        self.commands.get(id)
    }

    /// Its running commands and the ended ones that are kept, oldest first.
    pub fn commands(&self) -> Vec<Arc<Command>> {
        self.commands.all()
    }

    /// Waits until its guest runs, starting or waking it if need be.
    pub async fn running(&self) -> Result<Running, Error> {
        let agent = self.request(Request::Use).await?;
        let (agent, image) = agent.zip(self.status.borrow().image.clone()).ok_or_else(deleted)?;
        Ok(Running { agent, image, commands: self.commands.clone() })
    }

    async fn request(&self, request: Request) -> Result<Option<Agent>, Error> {
        let (waiter, answer) = oneshot::channel();
        self.requests.send((request, waiter)).map_err(|_| deleted())?;
        answer.await.map_err(|_| deleted())?
    }
}

/// An instance whose guest was running a moment ago. If it has stopped since, calls say so.
#[derive(Debug)]
pub struct Running {
    agent: Agent,
    image: Arc<RootImage>,
    commands: Arc<Commands>,
}

impl Running {
    /// Starts a command, unless one with its id has been started before.
    pub async fn start_command(self, spec: CommandSpec) -> Result<Arc<Command>, Error> {
        self.commands.start(self.agent, &self.image.config, spec).await
    }

    /// Its files, as `user` may use them.
    pub fn files(self, user: Option<String>) -> Files {
        Files::new(self.agent, user, self.image.config.workdir.clone())
    }
}
