//! `glac compose`.

mod down;
mod logs;
mod up;

use std::path::PathBuf;

use anyhow::{Context, Result};
use glac_client::Client;
use glac_compose::{Project, Selection};
use glac_types::App;

use crate::show::Listing;
use crate::{cubes, show};

#[derive(Debug, clap::Args)]
pub struct Compose {
    /// A Compose file; each is merged over those before it [default: compose.yaml and its like]
    #[arg(short, long, global = true)]
    file: Vec<PathBuf>,
    /// The project's name [default: the file's `name`, else its folder's]
    #[arg(short, long, global = true, value_name = "NAME")]
    project_name: Option<String>,
    /// Read the file's variables from here, in place of .env
    #[arg(long, global = true, value_name = "FILE")]
    env_file: Vec<PathBuf>,
    /// Include the services that have this profile
    #[arg(long, global = true)]
    profile: Vec<String>,
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Build and deploy every service, or none; wait, and print their addresses
    ///
    /// A service that has not changed is left alone. Ctrl-C leaves the deployment running.
    Up(up::Up),
    /// Delete the project's cubes
    Down(down::Down),
    /// List the project's cubes
    Ps(Listing),
    /// Print the services' logs as one
    Logs(logs::Logs),
    /// Print the deployment that `up` would send, as JSON; needs no server
    Config,
}

impl Compose {
    pub(crate) async fn run(
        self,
        client: impl FnOnce() -> glac_client::Result<Client>,
    ) -> Result<u8> {
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let selection = Selection {
            here: std::env::current_dir().context("cannot find the current folder")?,
            files: self.file,
            name: self.project_name,
            env_files: self.env_file,
            profiles: self.profile,
            variables: variables.collect(),
        };
        match self.action {
            Action::Up(command) => command.run(load(&selection)?, &client()?).await?,
            Action::Down(command) => return command.run(&selection, &client()?).await,
            Action::Ps(listing) => {
                let apps = cubes_of(&glac_compose::project_name(&selection)?, &client()?).await?;
                cubes::list(listing, &apps)?;
            }
            Action::Logs(command) => command.run(selection, &client()?).await?,
            Action::Config => show::json(&load(&selection)?.deployment)?,
        }
        Ok(0)
    }
}

fn load(selection: &Selection) -> Result<Project> {
    let project = glac_compose::load(selection)?;
    project.warnings.iter().for_each(|warning| show::note(format_args!("warning: {warning}")));
    Ok(project)
}

/// In the order of their names.
async fn cubes_of(project: &str, client: &Client) -> Result<Vec<App>> {
    let mut apps = client.apps().await?;
    apps.retain(|app| app.deployment.as_deref() == Some(project));
    apps.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(apps)
}
