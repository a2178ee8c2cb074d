//! `glac project`.

use anyhow::Result;
use glac_client::Client;

use crate::flags::Draft;
use crate::show::{self, Format};
use crate::values::OrNever;

#[derive(Debug, clap::Args)]
pub struct Project {
    /// Delete sandboxes that have slept this long and have no limit of their own, or never
    #[arg(long, value_name = "DAYS")]
    delete_after_idle_days: Option<OrNever>,
    #[command(flatten)]
    format: Format,
}

impl Project {
    pub(crate) async fn run(self, client: &Client) -> Result<u8> {
        let project = match self.delete_after_idle_days {
            None => client.project().await?,
            Some(OrNever(days)) => {
                let mut draft = Draft::default();
                draft.set("delete_after_idle_days", Some(days));
                client.update_project(&draft.finish()?).await?
            }
        };
        self.format.print(&project, show::details).map(|()| 0)
    }
}
