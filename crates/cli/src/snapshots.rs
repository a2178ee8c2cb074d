//! `glac snapshots`, and the `snapshot` and `fork` of `glac sandboxes`.

use anyhow::{Context, Result};
use glac_client::Client;
use glac_types::{CreateSnapshot, Snapshot};

use crate::sandboxes::until_started;
use crate::show::{self, Format, Listing};

#[derive(Debug, clap::Subcommand)]
pub enum Snapshots {
    /// Where those who know the other nouns look for `glac sandboxes snapshot`.
    #[command(hide = true, about = "The same as `glac sandboxes snapshot`")]
    Create(Take),
    /// List snapshots
    #[command(alias = "ls")]
    List(Listing),
    /// Show a snapshot
    Get(Get),
    /// Delete snapshots; sandboxes that were made from them stay
    #[command(alias = "rm")]
    Delete {
        /// Their ids or names
        #[arg(required = true, value_name = "SNAPSHOT")]
        snapshots: Vec<String>,
    },
}

#[derive(Debug, clap::Args)]
pub struct Get {
    /// The snapshot's id or name
    snapshot: String,
    #[command(flatten)]
    format: Format,
}

impl Snapshots {
    pub(crate) async fn run(self, client: &Client) -> Result<u8> {
        match self {
            Self::Create(command) => command.run(client).await?,
            Self::List(listing) => {
                let header = ["ID", "NAME", "SANDBOX", "SAVED", "PAUSE", "CREATED", "IMAGE"];
                let all = client.snapshots().await?;
                listing.print("snapshots", &all, |it| it.id.as_str(), header, row)?;
            }
            Self::Get(Get { snapshot, format }) => {
                format.print(&client.snapshot(&snapshot).await?, show::details)?;
            }
            Self::Delete { snapshots } => {
                let delete = async |name: &str| client.delete_snapshot(name).await;
                return Ok(show::delete_each(&snapshots, delete).await);
            }
        }
        Ok(0)
    }
}

fn row(snapshot: &Snapshot) -> [String; 7] {
    [
        snapshot.id.to_string(),
        show::word(&snapshot.name),
        snapshot.sandbox.to_string(),
        show::size(snapshot.saved_memory_bytes),
        show::micros(snapshot.pause_us),
        show::ago(snapshot.created_at),
        snapshot.image.clone(),
    ]
}

#[derive(Debug, clap::Args)]
pub struct Take {
    /// The sandbox's id or name
    sandbox: String,
    /// A name that works wherever the snapshot's id does: a-z, 0-9 and -
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl Take {
    pub(crate) async fn run(self, client: &Client) -> Result<()> {
        let request = CreateSnapshot { name: self.name };
        let snapshot = client.create_snapshot(&self.sandbox, &request).await?;
        self.format.print(&snapshot, |snapshot| snapshot.id.to_string())
    }
}

#[derive(Debug, clap::Args)]
pub struct Fork {
    /// The sandbox's id or name
    sandbox: String,
    /// How many copies to make, up to 100
    #[arg(short = 'n', long, value_name = "N", default_value_t = 1)]
    count: u32,
    /// Print the ids without waiting; calls made while a copy starts wait for it
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    format: Format,
}

impl Fork {
    /// Every copy is printed even if some fail, since all of them stay until they are deleted.
    pub(crate) async fn run(self, client: &Client) -> Result<u8> {
        let request = glac_types::Fork { count: Some(self.count) };
        let mut forks = client.fork_sandbox(&self.sandbox, &request).await?;
        let mut code = 0;
        if !self.no_wait {
            for fork in &mut forks.sandboxes {
                let started = until_started(client, fork).await;
                if let Err(error) = started.with_context(|| format!("{} is not running", fork.id)) {
                    show::report(&error);
                    code = 1;
                }
            }
        }
        self.format.print(&forks, |forks| {
            Vec::from_iter(forks.sandboxes.iter().map(|fork| fork.id.as_str())).join("\n")
        })?;
        Ok(code)
    }
}
