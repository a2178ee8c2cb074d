//! `glac project`, `glac projects` and `glac keys`.

use anyhow::{Context, Result};
use glac_client::Client;
use glac_types::{CreateApiKey, CreateProject};

use crate::flags::Draft;
use crate::show::{self, Format};
use crate::values::{Dollars, OrNever};

#[derive(Debug, clap::Args)]
pub struct Project {
    /// Another project than the key's own; this needs the operator's key
    project: Option<String>,
    /// Delete sandboxes that have slept this long and have no limit of their own, or never
    #[arg(long, value_name = "DAYS")]
    delete_after_idle_days: Option<OrNever>,
    /// Put its sandboxes to sleep once it has cost this much in a calendar month, or never
    #[arg(long, value_name = "DOLLARS")]
    spend_cap_usd: Option<OrNever<Dollars>>,
    #[command(flatten)]
    format: Format,
}

impl Project {
    pub(crate) async fn run(self, client: &Client) -> Result<u8> {
        let (mut draft, name) = (Draft::default(), self.project.as_deref());
        draft.set("delete_after_idle_days", self.delete_after_idle_days);
        draft.set("spend_cap_usd", self.spend_cap_usd);
        let project = match draft.is_empty() {
            true => client.project(name).await?,
            false => client.update_project(name, &draft.finish()?).await?,
        };
        self.format.print(&project, show::details).map(|()| 0)
    }
}

#[derive(Debug, clap::Subcommand)]
pub enum Projects {
    /// Create a project, and print its id
    Create {
        name: String,
        /// The account whose plan it has [default: default]
        #[arg(long)]
        account: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// List projects, with what each has cost this month
    #[command(alias = "ls")]
    List(Format),
    /// Delete projects that are empty, with their keys, secrets, usage and events
    #[command(alias = "rm")]
    Delete {
        /// Their ids or names
        #[arg(required = true, value_name = "PROJECT")]
        projects: Vec<String>,
    },
}

impl Projects {
    pub(crate) async fn run(self, client: &Client) -> Result<u8> {
        match self {
            Self::Create { name, account, format } => {
                let project = client.create_project(&CreateProject { name, account }).await?;
                format.print(&project, |project| project.id.to_string())?;
            }
            Self::List(format) => {
                let header = ["ID", "NAME", "ACCOUNT", "PLAN", "SPENT", "CAP"];
                format.list("projects", &client.projects().await?, header, |it| {
                    let (spent, cap) =
                        (show::dollars(it.spent_usd), it.spend_cap_usd.map(show::dollars));
                    let (name, account, plan) =
                        (it.name.clone(), it.account.clone(), it.plan.clone());
                    [it.id.to_string(), name, account, plan, spent, show::word(cap)]
                })?;
            }
            Self::Delete { projects } => {
                return Ok(show::delete_each(&projects, async |it| {
                    client.delete_project(it).await
                })
                .await);
            }
        }
        Ok(0)
    }
}

#[derive(Debug, clap::Subcommand)]
pub enum Keys {
    /// Create a key and print it, which happens only this once
    Create {
        /// The project's id or name
        project: String,
        /// A name that works wherever the id does: a-z, 0-9 and -
        #[arg(long)]
        name: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// List a project's keys
    #[command(alias = "ls")]
    List {
        /// The project's id or name
        project: String,
        #[command(flatten)]
        format: Format,
    },
    /// Revoke keys, and the tokens that they have made
    #[command(aliases = ["rm", "revoke"])]
    Delete {
        /// The project's id or name
        project: String,
        /// Their ids or names
        #[arg(required = true, value_name = "KEY")]
        keys: Vec<String>,
    },
}

impl Keys {
    pub(crate) async fn run(self, client: &Client) -> Result<u8> {
        match self {
            Self::Create { project, name, format } => {
                let made = client.create_key(&project, &CreateApiKey { name }).await?;
                let key = made.key.clone().with_context(|| {
                    format!(
                        "{} was made, but its answer was lost; delete it and try again",
                        made.id
                    )
                })?;
                format.print(&made, |_| key)?;
            }
            Self::List { project, format } => {
                format.list(
                    "keys",
                    &client.keys(&project).await?,
                    ["ID", "NAME", "CREATED"],
                    |key| [key.id.to_string(), show::word(&key.name), show::ago(key.created_at)],
                )?;
            }
            Self::Delete { project, keys } => {
                return Ok(show::delete_each(&keys, async |key| {
                    client.revoke_key(&project, key).await
                })
                .await);
            }
        }
        Ok(0)
    }
}
