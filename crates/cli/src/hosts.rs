//! `glac hosts`.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use glac_client::Client;
use glac_types::{ErrorCode, Host, HostStatus};

use crate::progress;
use crate::show::{self, Format};

const LOOK_EVERY: Duration = Duration::from_millis(500);

#[derive(Debug, clap::Subcommand)]
pub enum Hosts {
    /// List hosts, with what each holds and the room that it has
    #[command(alias = "ls")]
    List(Format),
    /// Show a host
    Get(One),
    /// Move a host's sandboxes to others, with their processes, and give it no more
    Drain(One),
    /// Let a lost or drained host back in
    Readmit(One),
    /// Forget lost or stopped hosts
    #[command(alias = "rm", alias = "delete")]
    Remove {
        /// Their names
        #[arg(required = true, value_name = "HOST")]
        hosts: Vec<String>,
    },
}

#[derive(Debug, clap::Args)]
pub struct One {
    /// Its name
    host: String,
    #[command(flatten)]
    format: Format,
}

impl Hosts {
    pub(crate) async fn run(self, client: &Client) -> Result<u8> {
        let name = |host: &Host| show::printable(&host.name);
        match self {
            Self::List(format) => format.list("hosts", &client.hosts().await?, HEADER, row)?,
            Self::Get(One { host, format }) => {
                format.print(&client.host(&host).await?, show::details)?;
            }
            Self::Drain(One { host, format }) => {
                format.print(&drain(client, &host).await?, name)?
            }
            Self::Readmit(One { host, format }) => {
                let host = client.readmit_host(&host).await?;
                if host.status != HostStatus::Ready {
                    let status = show::word(host.status);
                    show::note(format!("{} is {status} until its server connects", host.name));
                }
                format.print(&host, name)?;
            }
            Self::Remove { hosts } => {
                return Ok(show::delete_each(&hosts, async |it| client.remove_host(it).await).await);
            }
        }
        Ok(0)
    }
}

const HEADER: [&str; 8] =
    ["NAME", "REGION", "STATUS", "SANDBOXES", "RUNNING", "FREE MEMORY", "FREE DISK", "LAST SEEN"];

fn row(host: &Host) -> [String; 8] {
    let room = |free, total| match total {
        // It has not reported to this control plane.
        0 => "-".into(),
        _ => format!("{} of {}", show::size(free), show::size(total)),
    };
    [
        host.name.clone(),
        host.region.to_string(),
        show::word(host.status),
        host.sandboxes.to_string(),
        host.running_instances.to_string(),
        room(host.memory_available_bytes, host.memory_total_bytes),
        room(host.disk_available_bytes, host.disk_total_bytes),
        host.last_seen_at.map_or("-".into(), show::ago),
    ]
}

/// Says on standard error what has stayed, and why.
async fn drain(client: &Client, name: &str) -> Result<Host> {
    let before = client.host(name).await?;
    let drained = tokio::select! {
        drained = client.drain_host(name) => drained,
        never = show_progress(client, &before) => match never {},
    };
    let host = match drained {
        Ok(host) => host,
        Err(error) if error.code() == Some(ErrorCode::NoCapacity) => {
            let Ok(host) = client.host(name).await else { return Err(error.into()) };
            let advice = format!("drain it again, or undo this with `glac hosts readmit {name}`");
            return Err(anyhow::Error::new(error).context(format!("{}; {advice}", left(&host))));
        }
        Err(error) => return Err(error.into()),
    };
    if host.sandboxes > 0 {
        let why = match host.object_store {
            Some(_) => "a sandbox with a volume cannot leave its host",
            None => "it has no object store, through which they would move",
        };
        show::note(format!("{}: {why}", left(&host)));
    }
    Ok(host)
}

fn left(Host { name, sandboxes, .. }: &Host) -> String {
    format!("{name} still has {sandboxes} sandbox{}", if *sandboxes == 1 { "" } else { "es" })
}

async fn show_progress(client: &Client, before: &Host) -> Infallible {
    let bar = progress::count(&format!("Draining {}", before.name), before.sandboxes.into());
    while !bar.is_hidden() {
        tokio::time::sleep(LOOK_EVERY).await;
        // If something is wrong, the drain itself says so.
        if let Ok(now) = client.host(&before.name).await {
            bar.set_position(before.sandboxes.saturating_sub(now.sandboxes).into());
        }
    }
    std::future::pending().await
}
