//! A command that belongs to one connection, as under sshd.
//!
//! Its output is not kept. So a slow reader holds it back and loses nothing, which scp and rsync
//! need, and it is hung up on when its reader goes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use futures_util::{Stream, stream};
use glac_image::ImageConfig;
use glac_protocol::message::{Feed, HangUp, Program, Resize, Spawn, Watch, WindowSize};
use glac_protocol::{CallError, message};
use glac_types::{CommandRequest, Error, ExecId, Signal, TtySize};
use serde::{Deserialize, Serialize};

use super::input::Feeder;
use super::{pump, to_spawn};
use crate::error::from_guest;
use crate::session::Agent;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LoginSpec {
    pub program: LoginProgram,
    pub user: Option<String>,
    /// All but the image's.
    pub env: BTreeMap<String, String>,
    pub tty: Option<TtySize>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum LoginProgram {
    Shell,
    Line(String),
    Sftp,
}

/// A piece of a login's output, or its exit code, which comes last.
#[derive(Debug)]
pub enum LoginOutput {
    Data(Vec<(glac_types::Stream, Bytes)>),
    Exit(i32),
}

#[derive(Debug)]
pub struct Login {
    id: ExecId,
    agent: Agent,
    fed: AtomicU64,
}

impl Login {
    pub(crate) async fn start(
        agent: Agent,
        image: &ImageConfig,
        spec: LoginSpec,
    ) -> Result<Self, Error> {
        let LoginSpec { program, user, env, tty } = spec;
        let request = CommandRequest { user, env, tty, ..CommandRequest::default() };
        let program = match program {
            LoginProgram::Shell => Program::UserShell,
            LoginProgram::Line(line) => Program::Line(line),
            LoginProgram::Sftp => Program::Sftp,
        };
        let adjust =
            |spawn| Spawn { program, workdir: None, is_login: true, open_stdin: true, ..spawn };
        Self::spawn(agent, image, request, adjust).await
    }

    /// Any command, followed as a login is.
    pub(crate) async fn spawn(
        agent: Agent,
        image: &ImageConfig,
        request: CommandRequest,
        adjust: impl FnOnce(Spawn) -> Spawn,
    ) -> Result<Self, Error> {
        let login = Self { id: ExecId::random(), agent, fed: AtomicU64::new(0) };
        login.agent.call(adjust(to_spawn(&login.id, image, request, false))).await?;
        Ok(login)
    }

    /// To be read once. The guest is asked for a piece as soon as the one before has come.
    pub fn output(&self) -> impl Stream<Item = Result<LoginOutput, Error>> + use<> {
        let (id, agent) = (self.id.to_string(), self.agent.clone());
        let watch = Arc::new(move |from| {
            // The guest has fallen asleep waiting for a slow reader. Any use of it wakes it.
            if agent.is_asleep() {
                let ask = Feed { id: id.clone(), position: None, close: false };
                drop(agent.client.send(ask, Bytes::new()));
            }
            (from, agent.client.send(Watch { id: id.clone(), from }, Bytes::new()))
        });
        stream::try_unfold((Some(Ok(watch(0))), watch), async |(state, watch)| {
            let (from, pending) = match state {
                Some(Ok(watching)) => watching,
                Some(Err(code)) => return Ok(Some((LoginOutput::Exit(code), (None, watch)))),
                None => return Ok(None),
            };
            let (progress, mut data) = pending.await.map_err(from_guest)?;
            let end = from + data.len() as u64;
            // The agent drops output only after a long time with no host, and then all is lost.
            let runs = pump::check(&progress, from, data.len()).filter(|_| progress.offset == from);
            let runs = runs.ok_or_else(|| from_guest(CallError::Garbage))?.into_iter();
            let pieces = runs.map(|(stream, len)| (stream, data.split_to(len))).collect();
            let next = progress.exit.map_or_else(|| Ok(watch(end)), |exit| Err(exit.code));
            Ok(Some((LoginOutput::Data(pieces), (Some(next), watch))))
        })
    }

    /// Returns once the command has taken it, or takes no more. Calls must not overlap.
    pub async fn feed(&self, data: Bytes) -> Result<(), Error> {
        let position = self.fed.fetch_add(data.len() as u64, Ordering::Relaxed);
        self.feeder(position).write(data).await.map(drop).map_err(from_guest)
    }

    pub async fn end_input(&self) -> Result<(), Error> {
        self.feeder(self.fed.load(Ordering::Relaxed)).close().await.map_err(from_guest)
    }

    pub async fn resize(&self, TtySize { cols, rows }: TtySize) -> Result<(), Error> {
        self.agent.resize(Resize { id: self.id.to_string(), size: WindowSize { cols, rows } }).await
    }

    pub async fn signal(&self, signal: Signal) -> Result<(), Error> {
        self.agent.call(message::Signal { id: self.id.to_string(), signal: signal.number() }).await
    }

    fn feeder(&self, position: u64) -> Feeder<'_> {
        Feeder { id: &self.id, client: &self.agent.client, position }
    }
}

impl Drop for Login {
    fn drop(&mut self) {
        drop(self.agent.client.send(HangUp { id: self.id.to_string() }, Bytes::new()));
    }
}
