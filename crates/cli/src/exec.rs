//! Commands in a sandbox that exists: `exec`, `shell`, `execs`, `logs` and `kill`.

use std::str::FromStr;

use anyhow::{Result, ensure};
use glac_client::{Client, Output};
use glac_types::{CommandRequest, ExecId, OutputLine, OutputQuery, SERVICE_ALIAS, Signal};

use crate::attach::{self, Attached, Ending, Job};
use crate::flags::{CommandFlags, CommonFlags};
use crate::show::{self, Format};
use crate::signals::Signals;
use crate::terminal::{self, Seat};

/// How much of a terminal's past is shown to one who joins it.
const REPLAY_BYTES: u64 = 64 << 10;

/// A command, as the user names it.
#[derive(Debug, Clone)]
enum Which {
    Id(ExecId),
    Service,
}

impl FromStr for Which {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse() {
            Ok(id) => Ok(Self::Id(id)),
            Err(_) if text == SERVICE_ALIAS => Ok(Self::Service),
            Err(_) => Err(format!(
                "give `{SERVICE_ALIAS}`, or an id such as exe-… from `glac sandboxes execs`"
            )),
        }
    }
}

impl Which {
    /// A reader must keep to one run of the service, since its position means nothing in the next.
    async fn id(self, client: &Client, sandbox: &str) -> Result<ExecId> {
        match self {
            Self::Id(id) => Ok(id),
            Self::Service => Ok(client.service(sandbox).await?.id),
        }
    }
}

#[derive(Debug, clap::Args)]
pub struct Exec {
    /// The sandbox's id or name
    sandbox: String,
    /// Print the command's id and return, for `logs` and `kill`
    #[arg(short, long)]
    detach: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    common: CommonFlags,
    #[command(flatten)]
    command: CommandFlags,
}

impl Exec {
    pub(crate) async fn run(self, client: &Client) -> Result<u8> {
        let fixed_size = self.command.has_fixed_size();
        let mut draft = self.common.draft()?;
        self.command.write(&mut draft);
        let mut request: CommandRequest = draft.finish()?;
        if self.detach {
            // Someone may join it and type.
            request.open_stdin |= request.tty.is_some();
            let exec = client.start_exec(&self.sandbox, &request).await?;
            self.format.print(&exec, |exec| exec.id.to_string())?;
            return Ok(0);
        }
        start(client, &self.sandbox, &Job::new(request, fixed_size, self.format.json)).await
    }
}

#[derive(Debug, clap::Args)]
pub struct Shell {
    /// The sandbox's id or name
    sandbox: String,
    /// Return to a terminal that was left running
    #[arg(long, value_name = "ID", conflicts_with_all = ["CommonFlags", "CommandFlags"])]
    join: Option<Which>,
    #[command(flatten)]
    common: CommonFlags,
    #[command(flatten)]
    command: CommandFlags,
}

impl Shell {
    pub(crate) async fn run(self, client: &Client) -> Result<u8> {
        if let Some(which) = self.join {
            let exec = &which.id(client, &self.sandbox).await?;
            return join(Attached { client, sandbox: &self.sandbox, exec }).await;
        }
        let fixed_size = self.command.has_fixed_size();
        let mut draft = self.common.draft()?;
        draft.set("tty", (!draft.has("tty")).then(terminal::size));
        self.command.write(&mut draft);
        start(client, &self.sandbox, &Job::new(draft.finish()?, fixed_size, false)).await
    }
}

async fn start(client: &Client, sandbox: &str, job: &Job) -> Result<u8> {
    let mut signals = Signals::catch()?;
    let exec = tokio::select! {
        exec = client.start_exec(sandbox, &job.request) => exec?,
        signal = signals.next() => return Ok(Ending::Left(Some(signal)).conclude()),
    };
    let attached = Attached { client, sandbox, exec: &exec.id };
    let ending = job.follow(attached, &mut signals).await?;
    Ok(conclude(attached, ending, exec.tty.is_some()))
}

async fn join(to: Attached<'_>) -> Result<u8> {
    let Attached { client, sandbox, exec: id } = to;
    let exec = client.exec(sandbox, id).await?;
    ensure!(
        exec.tty.is_some(),
        "{id} has no terminal; use `glac sandboxes logs {sandbox} {id} --follow`"
    );
    let offset = exec.output_bytes.saturating_sub(REPLAY_BYTES);
    let seat = Seat { offset, fixed_size: None, pass_end_on: false };
    let ending = terminal::connect(to, seat, &mut Signals::catch()?).await?;
    Ok(conclude(to, ending, true))
}

fn conclude(Attached { sandbox, exec, .. }: Attached<'_>, ending: Ending, tty: bool) -> u8 {
    if matches!(ending, Ending::Left(_)) {
        let back = match tty {
            true => format!("shell {sandbox} --join {exec}"),
            false => format!("logs {sandbox} {exec} --follow"),
        };
        show::note(format_args!("left it running; return with `glac sandboxes {back}`"));
    }
    ending.conclude()
}

#[derive(Debug, clap::Args)]
pub struct Execs {
    /// The sandbox's id or name
    sandbox: String,
    #[command(flatten)]
    format: Format,
}

impl Execs {
    pub(crate) async fn run(self, client: &Client) -> Result<()> {
        let header = ["ID", "STATUS", "CODE", "TTY", "STARTED", "COMMAND"];
        self.format.list("execs", &client.execs(&self.sandbox).await?, header, |exec| {
            let command = exec.command.as_ref().map(|command| command.words().join(" "));
            let command = show::clip(command.as_deref().unwrap_or("(shell)"), 60);
            [
                exec.id.to_string(),
                show::word(exec.status),
                show::word(exec.exit_code),
                if exec.tty.is_some() { "yes" } else { "no" }.into(),
                show::ago(exec.started_at),
                if exec.service { format!("({SERVICE_ALIAS}) {command}") } else { command },
            ]
        })
    }
}

#[derive(Debug, clap::Args)]
pub struct Logs {
    /// The sandbox's id or name
    sandbox: String,
    /// The command's id, or `service`
    #[arg(value_name = "ID|service")]
    id: Which,
    /// Carry on until the command ends
    #[arg(short, long)]
    follow: bool,
    /// Start at this byte, counted across both streams
    #[arg(long, default_value_t = 0)]
    offset: u64,
    #[command(flatten)]
    format: Format,
}

impl Logs {
    pub(crate) async fn run(self, client: &Client) -> Result<()> {
        let query = OutputQuery { offset: self.offset, follow: self.follow };
        let id = self.id.id(client, &self.sandbox).await?;
        let mut reader = client.output(&self.sandbox, &id, query)?;
        if !self.format.json {
            attach::note_dropped(attach::print_output(reader, drop).await?.1);
            return Ok(());
        }
        let print = |line: OutputLine| show::line(serde_json::to_string(&line)?);
        let mut offset = reader.offset();
        while let Some(output) = reader.next().await? {
            print(match output {
                Output::Data(stream, data) => OutputLine::Data { offset, stream, data },
                Output::Dropped(dropped) => OutputLine::Dropped { offset, dropped },
            })?;
            offset = reader.offset();
        }
        reader.exit().map_or(Ok(()), |exit| print(OutputLine::Exit { exit }))
    }
}

#[derive(Debug, clap::Args)]
pub struct Kill {
    /// The sandbox's id or name
    sandbox: String,
    /// The command's id, or `service`
    #[arg(value_name = "ID|service")]
    id: Which,
    /// A name or a number
    #[arg(short, long, default_value = "TERM")]
    signal: Signal,
    #[command(flatten)]
    format: Format,
}

impl Kill {
    pub(crate) async fn run(self, client: &Client) -> Result<()> {
        let id = self.id.id(client, &self.sandbox).await?;
        let exec = client.kill(&self.sandbox, &id, self.signal).await?;
        if self.format.json { show::json(&exec) } else { Ok(()) }
    }
}
