//! `glac sandboxes`.

use std::future::pending;
use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::{StreamExt, stream};
use glac_client::Client;
use glac_types::{Sandbox, SandboxStatus, SleepRequest, SleepTier};

use crate::flags::{CommonFlags, CreateFlags, UpdateFlags};
use crate::progress::Stages;
use crate::show::{self, Format, Listing};
use crate::{access, code, copy, exec, snapshots, usage, values};

const POLL_EVERY: Duration = Duration::from_millis(200);

/// Each deletion may wait out its sandbox's grace period.
const DELETIONS_AT_ONCE: usize = 8;

#[derive(Debug, clap::Subcommand)]
pub enum Sandboxes {
    /// Create a sandbox, wait until it runs, and print its id
    Create(Box<Create>),
    /// List sandboxes
    #[command(alias = "ls")]
    List(List),
    /// Show a sandbox
    Get(One),
    /// Show a sandbox's recent CPU, memory and disk, without waking it
    Metrics(One),
    /// Change a sandbox's name, variables, labels, ports, egress, sleep, stopping or expiry
    Update(Box<Update>),
    /// Delete sandboxes, with all their data
    #[command(alias = "rm")]
    Delete(Delete),
    /// Put a sandbox to sleep now; any use of it wakes it
    Sleep(Sleep),
    /// Boot a sandbox again from its disk
    Restart(One),
    /// Save a sandbox's memory, processes and disk, and print the snapshot's id
    ///
    /// The sandbox keeps running. Use the snapshot with `glac sandboxes create --snapshot NAME`.
    Snapshot(snapshots::Take),
    /// Make copies of a sandbox that carry on from this instant, and print their ids
    Fork(snapshots::Fork),
    /// Run a command, and exit with its code
    ///
    /// One argument is a line for the shell; several are a program and its arguments. The first
    /// Ctrl-C goes to the command, and the second leaves it running.
    Exec(exec::Exec),
    /// Open a terminal; Enter then ~. leaves it running
    Shell(exec::Shell),
    /// List a sandbox's commands and terminals
    Execs(exec::Execs),
    /// Print a command's output
    Logs(exec::Logs),
    /// Send a signal to a command
    Kill(exec::Kill),
    /// Run Python in a sandbox of the image glac/code, and exit with 1 if it raises
    ///
    /// The first Ctrl-C interrupts the code, and the second leaves it.
    Code(code::Code),
    /// List, interrupt or delete the sets of variables that code runs in
    Contexts(code::Contexts),
    /// Copy files into or out of a sandbox
    Cp(copy::Cp),
    /// Print the changes in a folder as they happen
    Watch(crate::watch::Watch),
    /// Print the link to a port
    Url(access::Url),
    /// Print a credential for some uses of one sandbox
    Token(access::Token),
}

impl Sandboxes {
    pub(crate) fn passes_code_on(&self) -> bool {
        matches!(self, Self::Exec(_) | Self::Shell(_))
    }

    pub(crate) async fn run(self, client: &Client) -> Result<u8> {
        match self {
            Self::Exec(command) => return command.run(client).await,
            Self::Shell(command) => return command.run(client).await,
            Self::Code(command) => return command.run(client).await,
            Self::Cp(command) => return command.run(client).await,
            Self::Fork(command) => return command.run(client).await,
            Self::Delete(command) => return Ok(command.run(client).await),
            Self::Create(command) => command.run(client).await?,
            Self::List(command) => command.run(client).await?,
            Self::Update(command) => command.run(client).await?,
            Self::Snapshot(command) => command.run(client).await?,
            Self::Execs(command) => command.run(client).await?,
            Self::Contexts(command) => command.run(client).await?,
            Self::Logs(command) => command.run(client).await?,
            Self::Watch(command) => command.run(client).await?,
            Self::Url(command) => command.run(client).await?,
            Self::Token(command) => command.run(client).await?,
            Self::Kill(command) => command.run(client).await?,
            Self::Get(One { sandbox, format }) => {
                format.print(&client.sandbox(&sandbox).await?, show::details)?;
            }
            Self::Metrics(One { sandbox, format }) => {
                usage::samples(client, &sandbox, format).await?
            }
            Self::Sleep(Sleep { one, tier }) => {
                let asleep = client.sleep_sandbox(&one.sandbox, &SleepRequest { tier }).await?;
                one.format.print(&asleep, id)?;
            }
            Self::Restart(One { sandbox, format }) => {
                let mut restarted = client.restart_sandbox(&sandbox).await?;
                until_started(client, &mut restarted).await?;
                format.print(&restarted, id)?;
            }
        }
        Ok(0)
    }
}

#[derive(Debug, clap::Args)]
pub struct One {
    /// The sandbox's id or name
    sandbox: String,
    #[command(flatten)]
    format: Format,
}

#[derive(Debug, clap::Args)]
pub struct Sleep {
    #[command(flatten)]
    one: One,
    /// paused keeps its memory, saved writes that to disk, and disk stops its processes
    #[arg(long, value_parser = values::word::<SleepTier>)]
    tier: Option<SleepTier>,
}

#[derive(Debug, clap::Args)]
pub struct Create {
    /// Print the id at once; calls made while it starts wait for it
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    common: CommonFlags,
    #[command(flatten)]
    flags: CreateFlags,
}

impl Create {
    async fn run(self, client: &Client) -> Result<()> {
        let mut draft = self.common.draft()?;
        self.flags.write(&mut draft);
        let mut sandbox = client.create_sandbox(&draft.finish()?).await?;
        if !self.no_wait {
            until_started(client, &mut sandbox).await.with_context(|| {
                format!("{} is not running; restart it, or delete it to free its name", sandbox.id)
            })?;
        }
        self.format.print(&sandbox, id)
    }
}

/// Waits for a sandbox to start, showing its progress on a terminal.
pub(crate) async fn until_started(client: &Client, sandbox: &mut Sandbox) -> Result<()> {
    if sandbox.status == SandboxStatus::Starting {
        *sandbox = tokio::select! {
            started = client.wait_for_sandbox(sandbox.id.as_str()) => started?,
            never = show_progress(client, sandbox), if io::stderr().is_terminal() => never,
        };
    }
    if sandbox.status == SandboxStatus::Failed {
        let failure = sandbox.failure.as_deref().unwrap_or_default();
        bail!("the sandbox failed to start ({}): {failure}", show::word(sandbox.failure_code));
    }
    Ok(())
}

async fn show_progress<T>(client: &Client, sandbox: &Sandbox) -> T {
    // Most starts are over by now, and never draw a bar.
    tokio::time::sleep(POLL_EVERY).await;
    let mut stages = Stages::new(&sandbox.image);
    // A failure is reported by the call that waits.
    while let Ok(now) = client.sandbox(sandbox.id.as_str()).await {
        now.progress.inspect(|progress| stages.show(*progress));
        tokio::time::sleep(POLL_EVERY).await;
    }
    pending().await
}

#[derive(Debug, clap::Args)]
pub struct List {
    /// Only those that are starting, running, sleeping or failed
    #[arg(long, value_parser = values::word::<SandboxStatus>)]
    status: Option<SandboxStatus>,
    /// Only those with this label
    #[arg(short, long, value_name = "KEY=VALUE", value_parser = values::key_value)]
    label: Vec<(String, String)>,
    #[command(flatten)]
    listing: Listing,
}

impl List {
    async fn run(self, client: &Client) -> Result<()> {
        let sandboxes = client.sandboxes(self.status, &self.label).await?;
        let header = ["ID", "NAME", "STATUS", "VCPUS", "MEMORY", "CREATED", "FROM", "IMAGE"];
        self.listing.print("sandboxes", &sandboxes, |it| it.id.as_str(), header, row)
    }
}

#[derive(Debug, clap::Args)]
pub struct Update {
    #[command(flatten)]
    one: One,
    #[command(flatten)]
    flags: UpdateFlags,
}

impl Update {
    async fn run(self, client: &Client) -> Result<()> {
        let current = client.sandbox(&self.one.sandbox).await?;
        let request = self.flags.request(&current)?;
        self.one.format.print(&client.update_sandbox(current.id.as_str(), &request).await?, id)
    }
}

#[derive(Debug, clap::Args)]
pub struct Delete {
    /// Their ids or names
    #[arg(required = true, value_name = "SANDBOX")]
    sandboxes: Vec<String>,
}

impl Delete {
    async fn run(self, client: &Client) -> u8 {
        let deletions = stream::iter(&self.sandboxes).map(|name| client.delete_sandbox(name));
        show::each_failure(deletions.buffered(DELETIONS_AT_ONCE)).await
    }
}

fn row(sandbox: &Sandbox) -> [String; 8] {
    [
        id(sandbox),
        show::word(&sandbox.name),
        status(sandbox),
        sandbox.limits.vcpus.to_string(),
        show::size(sandbox.limits.memory_bytes),
        show::ago(sandbox.created_at),
        origin(sandbox),
        sandbox.image.clone(),
    ]
}

/// The sandbox, snapshot or named template that it is a copy of.
fn origin(Sandbox { forked_from, snapshot, template, .. }: &Sandbox) -> String {
    let ids = [show::word(forked_from), show::word(snapshot), show::word(template)];
    ids.into_iter().find(|id| id != "-").unwrap_or_else(|| "-".into())
}

fn status(sandbox: &Sandbox) -> String {
    let tier = sandbox.sleep_tier.map(|tier| format!(" ({})", show::word(tier)));
    show::word(sandbox.status) + &tier.unwrap_or_default()
}

fn id(sandbox: &Sandbox) -> String {
    sandbox.id.to_string()
}
