//! An instance whose guest was running a moment ago.

use std::time::Duration;

use glac_host::{CommandSpec, LoginSpec};
use glac_types::Error;

use super::instance::Reached;
use super::mirror::Pass;
use super::{Command, Files, Instance, Login, Ports};
use crate::calls::{Flow, Hold, Roused, Taken};

/// It does not fall asleep by itself while this is held, and a drain waits a while for this to be
/// dropped. If it has stopped since, calls say so.
#[derive(Debug)]
pub struct Running {
    pub(super) instance: Instance,
    pub(super) at: Reached,
    claim: Claim,
}

/// Keeps an instance from falling asleep by itself. It does not wake one.
#[derive(Debug)]
pub struct Claim {
    roused: Flow<Roused, ()>,
    pass: Option<Pass>,
}

impl Running {
    pub(super) fn new(
        instance: Instance,
        at: Reached,
        roused: Flow<Roused, ()>,
        pass: Option<Pass>,
    ) -> Self {
        Self { instance, at, claim: Claim { roused, pass } }
    }

    /// How long the wait for it was, if it had to be woken.
    pub fn waking(&self) -> Option<Duration> {
        self.claim.roused.first.waking
    }

    /// Starts a command, unless one with its id has been started before.
    pub async fn start_command(&self, spec: CommandSpec) -> Result<Command, Error> {
        let found = self.at.node.start_command(self.hold(), spec).await?;
        Ok(Command::new(self.instance.clone(), self.at.clone(), found.first.clone(), found))
    }

    pub async fn log_in(self, spec: LoginSpec) -> Result<Login, Error> {
        let held = self.at.node.log_in(self.hold(), spec).await?;
        Ok(Login { node: self.at.node, held })
    }

    /// Its files, as `user` may use them.
    pub fn files(self, user: Option<String>) -> Files {
        Files { running: self.into(), user }
    }

    /// These alone do not keep it awake.
    pub fn ports(self) -> Result<(Ports, Claim), Error> {
        let ports = match self.at.node.station() {
            Some(station) => Ports::here(station.ports_of(self.hold())?, None),
            None => Ports::there(self.at.node, self.instance.id(), self.claim.roused.first.sleeps),
        };
        Ok((ports, self.claim))
    }

    /// For a wait that can follow it to another host, so that no drain need wait for that.
    pub fn into_claim(mut self) -> Claim {
        self.claim.pass = None;
        self.claim
    }

    /// Captures it. Unless the snapshot `is_kept`, that goes with its last holder.
    pub async fn take_snapshot(&self, is_kept: bool) -> Result<Flow<Taken, ()>, Error> {
        self.at.node.take_snapshot(self.instance.id(), is_kept).await
    }

    pub(super) fn hold(&self) -> Hold {
        self.claim.roused.first.hold
    }
}
