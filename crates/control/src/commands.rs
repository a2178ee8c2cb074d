//! Commands and files: finding the sandbox, and waking it if they need that. The host does the rest.

use std::sync::Arc;

use futures_util::{Stream, StreamExt};
use glac_cluster::{Claim, Command, Files, Instance};
use glac_host::{CommandSpec, MoveReason};
use glac_types::{
    CommandRequest, Error, ExecId, ExecList, ExecStatus, OutputLine, PageQuery, RunOnce, RunResult,
    SERVICE_ALIAS, SandboxStatus,
};
use tokio::sync::oneshot;

use crate::retries::{hash_of, idempotency, key_reused};
use crate::store::{Life, SandboxRow};
use crate::{Caller, Control, page};

/// A command whose sandbox does not fall asleep by itself while this is held.
#[derive(Debug)]
pub struct Attended {
    command: Arc<Command>,
    _claim: Option<Claim>,
}

impl std::ops::Deref for Attended {
    type Target = Command;

    fn deref(&self) -> &Command {
        &self.command
    }
}

impl Attended {
    /// The command, for reading.
    pub fn shared(&self) -> Arc<Command> {
        self.command.clone()
    }

    /// All of its output, to its end. The sandbox is attended for as long as this is read.
    pub(crate) fn into_output(self) -> impl Stream<Item = OutputLine> {
        self.shared().output(0, true).inspect(move |_| _ = &self)
    }
}

impl Control {
    /// Starts a command, first waiting for the sandbox to run.
    pub async fn start_command(
        &self,
        caller: &Caller,
        sandbox: &str,
        request: CommandRequest,
        idempotency_key: Option<&str>,
    ) -> Result<Attended, Error> {
        let (row, instance) = self.find(caller, sandbox).await?;
        self.start_in(&row, &instance, request, idempotency_key).await
    }

    /// Runs a command in a sandbox of its own, which goes when this ends or is dropped.
    pub async fn run_once(
        self: &Arc<Self>,
        caller: &Caller,
        request: RunOnce,
        idempotency_key: Option<String>,
    ) -> Result<RunResult, Error> {
        let idempotency = idempotency(idempotency_key.clone(), "run", &request);
        let (mut answer, answered) = oneshot::channel();
        let (control, caller) = (self.clone(), caller.clone());
        tokio::spawn(async move {
            let created =
                control.clone().create(caller, request.sandbox, Life::ForRequest, idempotency);
            let (row, instance) = match created.await {
                Ok(created) => created,
                Err(error) => return drop(answer.send(Err(error))),
            };
            let run = async {
                let (encoding, key) = (request.command.encoding, idempotency_key.as_deref());
                control
                    .start_in(&row, &instance, request.command, key)
                    .await?
                    .result(encoding)
                    .await
            };
            let result = tokio::select! {
                result = run => Some(result),
                () = answer.closed() => None,
            };
            if let Err(error) = control.delete(row).await {
                tracing::warn!("deleting the sandbox of a request: {error}");
            }
            drop(result.map(|result| answer.send(result)));
        });
        answered.await.map_err(glac_host::internal)?
    }

    /// A command, for reading. This wakes nothing.
    pub async fn command(
        &self,
        caller: &Caller,
        sandbox: &str,
        id: &str,
    ) -> Result<Arc<Command>, Error> {
        let (row, instance) = self.with_commands(caller, sandbox).await?;
        find_command(&row, &instance, id).await.map(Arc::new)
    }

    /// A command to feed, signal or wait for: if it has not ended, its guest is running.
    pub async fn live_command(
        &self,
        caller: &Caller,
        sandbox: &str,
        id: &str,
    ) -> Result<Attended, Error> {
        let (row, instance) = self.with_commands(caller, sandbox).await?;
        self.attend(&row, &instance, find_command(&row, &instance, id).await?).await
    }

    pub async fn list_commands(
        &self,
        caller: &Caller,
        sandbox: &str,
        page: PageQuery,
    ) -> Result<ExecList, Error> {
        let after: u64 = page::position(page.cursor.as_deref(), |cursor| cursor.parse().ok())?;
        let mut commands = self.with_commands(caller, sandbox).await?.1.commands().await?;
        commands.retain(|(number, _)| *number > after);
        let next_cursor = page::cut(&mut commands, page.size(), |(number, _)| number.to_string());
        Ok(ExecList { execs: commands.into_iter().map(|(_, exec)| exec).collect(), next_cursor })
    }

    /// A sandbox's files, once it runs, with the rights of `user`.
    pub async fn files(
        &self,
        caller: &Caller,
        sandbox: &str,
        user: Option<String>,
    ) -> Result<Files, Error> {
        let (row, instance) = self.find(caller, sandbox).await?;
        Ok(self.running(&row, &instance).await?.files(user))
    }

    /// Finds a sandbox, and waits for the commands that it inherits if it is a new copy.
    async fn with_commands(
        &self,
        caller: &Caller,
        id: &str,
    ) -> Result<(SandboxRow, Instance), Error> {
        let (row, instance) = self.find(caller, id).await?;
        let inherits = row.settings.has_service() || row.settings.snapshot.is_some();
        if inherits
            && instance.status().status == SandboxStatus::Starting
            && instance.commands().await?.is_empty()
        {
            instance.wait_for(|now| now.status != SandboxStatus::Starting).await;
        }
        Ok((row, instance))
    }

    async fn attend(
        &self,
        row: &SandboxRow,
        instance: &Instance,
        command: Command,
    ) -> Result<Attended, Error> {
        let claim = match command.as_found().status == ExecStatus::Running {
            true => Some(self.running(row, instance).await?.into_claim()),
            false => None,
        };
        Ok(Attended { command: command.into(), _claim: claim })
    }

    async fn start_in(
        &self,
        row: &SandboxRow,
        instance: &Instance,
        mut request: CommandRequest,
        idempotency_key: Option<&str>,
    ) -> Result<Attended, Error> {
        // A retry gets the same id, and the host never starts one id twice.
        let id = idempotency_key.map_or_else(ExecId::random, |key| {
            ExecId::from_digest(blake3::hash(format!("{} {key}", row.id).as_bytes()).as_bytes())
        });
        let request_hash = idempotency_key.map(|_| hash_of(&request));
        let earlier =
            if idempotency_key.is_some() { instance.command(Some(&id)).await? } else { None };
        let earlier = match earlier {
            Some(command) => Some(self.attend(row, instance, command).await?),
            None => None,
        };
        let command = match earlier {
            Some(command) if !command.was_never_sent().await? => command,
            _ => {
                // Secrets are read only now, since the wait may be as long as a pull.
                let running = self.running(row, instance).await?;
                let mut env = self.environment(&row.project, &row.settings).await?;
                env.append(&mut request.env);
                request.env = env;
                let request_hash = request_hash.clone();
                let spec = CommandSpec { id, request, request_hash, is_service: false };
                let command = running.start_command(spec).await?.into();
                Attended { command, _claim: Some(running.into_claim()) }
            }
        };
        if command.request_hash() == request_hash.as_deref() {
            Ok(command)
        } else {
            Err(key_reused())
        }
    }
}

async fn find_command(row: &SandboxRow, instance: &Instance, id: &str) -> Result<Command, Error> {
    if id == SERVICE_ALIAS {
        return instance.command(None).await?.ok_or_else(|| match instance.status().failure {
            Some(failure) => Error::not_found(format!(
                "no service has run in this sandbox, which failed to start: {}",
                failure.message
            )),
            None => Error::not_found(
                "no service has run in this sandbox; `start_command` or `start` gives it one",
            ),
        });
    }
    let missing = || {
        Error::not_found(format!(
            "there is no command {id:?}; only the last 256 ended ones are kept"
        ))
    };
    let id = id.parse().map_err(|_| missing())?;
    let may_be_lost = row.moved.as_ref().is_some_and(|moved| moved.reason != MoveReason::Drain);
    instance
        .command(Some(&id))
        .await?
        .ok_or_else(|| if may_be_lost { Command::lost(&id) } else { missing() })
}
