//! `glac run`: a sandbox that lives for one command.
//!
//! `POST /v1/run` answers only at the end and takes no streamed input, so this creates the sandbox
//! and deletes it itself. In case this process is killed first, the sandbox expires soon unless
//! its time is renewed.

use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result};
use glac_client::Client;
use glac_types::{ErrorCode, Patch, RunOnce, Sandbox, Timestamp, UpdateSandbox};
use tokio::time::{sleep, timeout};

use crate::attach::{Attached, Ending, Job};
use crate::flags::{CommandFlags, CommonFlags, CreateFlags};
use crate::sandboxes;
use crate::show::{self, Format};
use crate::signals::{self, Signals};

/// Long enough to outlast an outage, or a clock that is some minutes off.
const LEASE: Duration = Duration::from_secs(600);
const RENEW_EVERY: Duration = Duration::from_secs(60);

/// How long to wait, after a signal, for the id of what must be deleted.
const LAST_CALL: Duration = Duration::from_secs(3);

#[derive(Debug, clap::Args)]
pub struct Run {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    common: CommonFlags,
    #[command(flatten)]
    sandbox: CreateFlags,
    #[command(flatten)]
    command: CommandFlags,
}

impl Run {
    pub(crate) async fn run(self, client: &Client) -> Result<u8> {
        let fixed_size = self.command.has_fixed_size();
        let mut draft = self.common.draft()?;
        self.sandbox.write(&mut draft);
        self.command.write(&mut draft);
        let RunOnce { sandbox: mut request, command } = draft.finish()?;
        let job = Job::new(command, fixed_size, self.format.json);
        let leased = request.expires_at.is_none();
        request.expires_at.get_or_insert(Timestamp::now() + LEASE);

        let mut signals = Signals::catch()?;
        let mut creating = pin!(client.create_sandbox(&request));
        let sandbox = tokio::select! {
            sandbox = &mut creating => sandbox?,
            signal = signals.next() => {
                if let Ok(Ok(sandbox)) = timeout(LAST_CALL, creating).await {
                    delete(client, &sandbox, &mut signals).await;
                }
                return Ok(signals::exit_code(signal));
            }
        };
        let ending = tokio::select! {
            ending = work(client, &sandbox, &job, &mut signals) => ending,
            never = renew(client, &sandbox), if leased => never,
        };
        delete(client, &sandbox, &mut signals).await;
        Ok(ending?.conclude())
    }
}

async fn work(
    client: &Client,
    sandbox: &Sandbox,
    job: &Job,
    signals: &mut Signals,
) -> Result<Ending> {
    let id = sandbox.id.as_str();
    let start = async {
        // The call would wait by itself, but without showing progress.
        sandboxes::until_started(client, &mut sandbox.clone()).await?;
        client.start_exec(id, &job.request).await.context("cannot start the command")
    };
    let exec = tokio::select! {
        exec = start => exec?,
        signal = signals.next() => return Ok(Ending::Left(Some(signal))),
    };
    job.follow(Attached { client, sandbox: id, exec: &exec.id }, signals).await
}

async fn renew<T>(client: &Client, sandbox: &Sandbox) -> T {
    loop {
        sleep(RENEW_EVERY).await;
        let expires_at = Patch::Value(Timestamp::now() + LEASE);
        let update = UpdateSandbox { expires_at, ..UpdateSandbox::default() };
        // Any other failure is tried again in time, and a lasting one ends the command too.
        let result = client.update_sandbox(sandbox.id.as_str(), &update).await;
        if result.is_err_and(|error| error.code() == Some(ErrorCode::NotFound)) {
            return pending().await;
        }
    }
}

/// A failure here does not change the exit code, which is still the command's.
async fn delete(client: &Client, sandbox: &Sandbox, signals: &mut Signals) {
    let mut deleting = pin!(client.delete_sandbox(sandbox.id.as_str()));
    let result = tokio::select! {
        result = &mut deleting => Some(result),
        _ = signals.next() => timeout(LAST_CALL, deleting).await.ok(),
    };
    match result {
        Some(Ok(())) => {}
        Some(Err(error)) if error.code() == Some(ErrorCode::NotFound) => {}
        Some(Err(error)) => {
            show::note(format_args!("{} is left to expire: {error}", sandbox.id));
        }
        None => show::note(format_args!("{} is still being deleted", sandbox.id)),
    }
}
