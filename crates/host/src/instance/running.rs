//! Using an instance's guest: commands, logins, files and ports.

use std::sync::Arc;
use std::time::{Duration, Instant};

use glac_types::Error;

use super::Instance;
use super::lifecycle::Request;
use crate::commands::{Command, CommandSpec, Commands, Login, LoginSpec};
use crate::error::deleted;
use crate::files::Files;
use crate::images::RootImage;
use crate::ports::Ports;
use crate::sleep::Claim;

/// An instance whose guest was running a moment ago, and does not fall asleep by itself while this
/// is held. If it has stopped since, calls say so.
#[derive(Debug)]
pub struct Running {
    /// How long the wait for it was, if it had to be woken.
    pub waking: Option<Duration>,
    ports: Ports,
    image: Arc<RootImage>,
    commands: Arc<Commands>,
    claim: Claim,
}

impl Instance {
    /// Waits until its guest runs, starting or waking it if need be.
    pub async fn running(&self) -> Result<Running, Error> {
        // The claim comes first, so that the guest cannot be found idle once this is granted.
        let (claim, asked_at) = (self.demand.claim(), Instant::now());
        let agent = self.request(Request::Use).await?;
        let status = self.status.borrow();
        let (agent, image) = agent.zip(status.image.clone()).ok_or_else(deleted)?;
        let (place, network, demand) =
            (self.place.clone(), self.network.clone(), self.demand.clone());
        Ok(Running {
            waking: (status.woken_at > Some(asked_at)).then(|| asked_at.elapsed()),
            ports: Ports { agent, place, network, demand },
            commands: self.commands.clone(),
            image,
            claim,
        })
    }
}

impl Running {
    /// Starts a command, unless one with its id has been started before.
    pub async fn start_command(&self, spec: CommandSpec) -> Result<Arc<Command>, Error> {
        self.commands.start(self.ports.agent.clone(), &self.image.config, spec).await
    }

    pub async fn log_in(&self, spec: LoginSpec) -> Result<Login, Error> {
        Login::start(self.ports.agent.clone(), &self.image.config, spec).await
    }

    /// These alone do not keep it awake.
    pub fn ports(&self) -> &Ports {
        &self.ports
    }

    /// Has it write out what it has cached, so that its disk is of use even without its memory.
    pub async fn flush(&self) {
        self.ports.agent.flush().await;
    }

    /// Its files, as `user` may use them.
    pub fn files(&self, user: Option<String>) -> Files {
        Files::new(
            self.ports.agent.clone(),
            self.claim.clone(),
            user,
            self.image.config.workdir.clone(),
        )
    }
}
