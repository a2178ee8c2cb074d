//! `glac sandboxes watch`.

use anyhow::Result;
use glac_client::Client;
use glac_types::WatchQuery;

use crate::show::{self, Format};

#[derive(Debug, clap::Args)]
pub struct Watch {
    /// The sandbox's id or name
    sandbox: String,
    /// The folder
    path: String,
    /// Watch the folders below it too
    #[arg(short, long)]
    recursive: bool,
    /// Whose rights to use [default: root]
    #[arg(short, long)]
    user: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl Watch {
    pub(crate) async fn run(self, client: &Client) -> Result<()> {
        let Self { sandbox, path, recursive, user, format } = self;
        let folder = WatchQuery { path, user, recursive };
        let mut watch = client.watch_files(&sandbox, &folder).await?;
        show::note(format!("Watching {}", folder.path));
        while let Some(event) = watch.next().await? {
            show::line(match format.json {
                true => serde_json::to_string(&event)?,
                false => show::printable(&format!("{} {}", show::word(event.kind), event.path)),
            })?;
        }
        Ok(())
    }
}
