//! Calls about commands and logins.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use glac_host::{Command, CommandSpec, Login, LoginOutput, LoginSpec, Running, internal};
use glac_types::{
    Encoding, Error, Exec, ExecId, Exit, OutputLine, RunResult, SandboxId, SandboxStatus, Signal,
    TtySize,
};

use super::{Attending, Holding, Station};
use crate::calls::{Body, Flow, Found, Hold};

impl Station {
    pub(crate) async fn start_command(
        &self,
        running: Hold,
        spec: CommandSpec,
    ) -> Result<Flow<Found, ()>, Error> {
        let (found, holding) =
            self.found(self.held::<Running>(running)?.start_command(spec).await?);
        Ok(Flow::holding(found, holding))
    }

    pub(crate) async fn find_command(
        &self,
        id: SandboxId,
        exec: Option<ExecId>,
    ) -> Result<Flow<Option<Found>, ()>, Error> {
        let instance = self.with_commands(&id).await?;
        let command = exec.map_or_else(|| instance.service(), |exec| instance.command(&exec));
        let (found, holding) = command.map(|command| self.found(command)).unzip();
        Ok(Flow::holding(found, holding))
    }

    pub(crate) async fn list_commands(&self, id: SandboxId) -> Result<Vec<(u64, Exec)>, Error> {
        let commands = self.with_commands(&id).await?.commands();
        Ok(commands.iter().map(|command| (command.number(), command.describe())).collect())
    }

    /// One that has come from another host has none until it has fetched them.
    async fn with_commands(&self, id: &SandboxId) -> Result<Attending, Error> {
        let instance = self.attend(id).await?;
        let has_moved = instance.relay.as_ref().is_some_and(|relay| relay.epoch.is_some());
        if has_moved && instance.commands().is_empty() {
            instance.wait_for(|now| now.status != SandboxStatus::Starting).await;
        }
        Ok(instance)
    }

    pub(crate) async fn describe_command(&self, command: Hold) -> Result<Exec, Error> {
        Ok(self.held::<Command>(command)?.describe())
    }

    pub(crate) async fn was_never_sent(&self, command: Hold) -> Result<bool, Error> {
        Ok(self.held::<Command>(command)?.was_never_sent().await)
    }

    pub(crate) async fn wait(&self, command: Hold) -> Result<(), Error> {
        self.held::<Command>(command)?.wait().await.map(drop)
    }

    pub(crate) async fn result(
        &self,
        command: Hold,
        encoding: Encoding,
    ) -> Result<RunResult, Error> {
        self.held::<Command>(command)?.result(encoding).await
    }

    pub(crate) async fn output(
        &self,
        command: Hold,
        offset: u64,
        follow: bool,
    ) -> Result<Flow<(), OutputLine>, Error> {
        Ok(Flow::new((), self.held::<Command>(command)?.output(offset, follow).map(Ok)))
    }

    pub(crate) async fn feed(
        &self,
        command: Hold,
        offset: Option<u64>,
        close: bool,
        body: Body,
    ) -> Result<(), Error> {
        self.held::<Command>(command)?.feed(offset, body, close).await
    }

    pub(crate) async fn kill(&self, command: Hold, signal: Signal) -> Result<(), Error> {
        self.held::<Command>(command)?.kill(signal).await
    }

    pub(crate) async fn resize(&self, command: Hold, size: TtySize) -> Result<(), Error> {
        self.held::<Command>(command)?.resize(size).await
    }

    pub(crate) async fn log_in(
        &self,
        running: Hold,
        spec: LoginSpec,
    ) -> Result<Flow<Hold, ()>, Error> {
        let (hold, holding) =
            self.hold(Arc::new(self.held::<Running>(running)?.log_in(spec).await?));
        Ok(Flow::holding(hold, holding))
    }

    pub(crate) async fn login_output(&self, login: Hold) -> Result<Flow<(), OutputLine>, Error> {
        let batches = self.held::<Login>(login)?.output().map_ok(|output| match output {
            LoginOutput::Data(pieces) => {
                let line = |(stream, data): (_, Bytes)| OutputLine::Data {
                    offset: 0,
                    stream,
                    data: data.into(),
                };
                pieces.into_iter().map(line).collect()
            }
            LoginOutput::Exit(exit_code) => {
                vec![OutputLine::Exit { exit: Exit { exit_code, signal: None, timed_out: false } }]
            }
        });
        Ok(Flow::new((), batches.map_ok(|lines| stream::iter(lines).map(Ok)).try_flatten()))
    }

    pub(crate) async fn feed_login(
        &self,
        login: Hold,
        close: bool,
        mut body: Body,
    ) -> Result<(), Error> {
        let login = self.held::<Login>(login)?;
        while let Some(data) = body.try_next().await.map_err(internal)? {
            login.feed(data).await?;
        }
        if close { login.end_input().await } else { Ok(()) }
    }

    pub(crate) async fn resize_login(&self, login: Hold, size: TtySize) -> Result<(), Error> {
        self.held::<Login>(login)?.resize(size).await
    }

    pub(crate) async fn signal_login(&self, login: Hold, signal: Signal) -> Result<(), Error> {
        self.held::<Login>(login)?.signal(signal).await
    }

    fn found(&self, command: Arc<Command>) -> (Found, Holding) {
        let (exec, request_hash) = (command.describe(), command.request_hash().map(Into::into));
        let (hold, holding) = self.hold(command);
        (Found { hold, exec, request_hash }, holding)
    }
}
