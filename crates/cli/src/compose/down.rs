//! `glac compose down`.

use std::cmp::Reverse;

use anyhow::{Context, Result};
use glac_client::Client;
use glac_compose::Selection;

use super::cubes_of;
use crate::show;

#[derive(Debug, clap::Args)]
pub(super) struct Down {
    /// Also delete the drives of the file's volumes, with all their data, unless they are external
    #[arg(short, long)]
    volumes: bool,
    // It always does what this asks of Docker.
    #[arg(long = "remove-orphans", hide = true)]
    _remove_orphans: bool,
}

impl Down {
    pub(super) async fn run(self, selection: &Selection, client: &Client) -> Result<u8> {
        let mut apps = cubes_of(&glac_compose::project_name(selection)?, client).await?;
        let project = match glac_compose::load(selection) {
            // The cubes can do without the file, which gives only their order.
            Err(_) if !self.volumes => glac_compose::Project::default(),
            loaded => loaded.context("only the file can tell which drives to delete")?,
        };
        let place = |name: &str| project.deployment.apps.iter().position(|it| it.app.name == name);
        apps.sort_by_key(|app| Reverse((place(&app.name).unwrap_or(usize::MAX), app.created_at)));

        let cubes = Vec::from_iter(apps.into_iter().map(|app| app.name));
        let delete =
            async |name: &str| client.delete_app(name).await.map(|()| deleted("cube", name));
        let code = show::delete_each(&cubes, delete).await;
        if !self.volumes {
            return Ok(code);
        }
        let is_ours =
            |name: &String| project.volumes.iter().any(|it| !it.is_external && it.drive == *name);
        let drives = client.drives().await?.into_iter().filter_map(|drive| drive.name);
        let delete =
            async |name: &str| client.delete_drive(name).await.map(|()| deleted("drive", name));
        Ok(code.max(show::delete_each(&Vec::from_iter(drives.filter(is_ours)), delete).await))
    }
}

fn deleted(kind: &str, name: &str) {
    show::note(format_args!("deleted the {kind} {name}"));
}
