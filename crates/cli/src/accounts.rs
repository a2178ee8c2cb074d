//! `glac accounts` and `glac plans`.

use anyhow::Result;
use glac_client::Client;
use glac_types::{CreateAccount, Patch, UpdateAccount};

use crate::flags::Draft;
use crate::show::{self, Format};
use crate::values::{OrNever, parse_size};

#[derive(Debug, clap::Args)]
pub struct Names {
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
}

#[derive(Debug, clap::Subcommand)]
pub enum Accounts {
    /// Create an account
    Create {
        name: String,
        /// [default: free]
        #[arg(long)]
        plan: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// List accounts
    #[command(alias = "ls")]
    List(Format),
    /// Give an account another plan; what runs beyond that is put to sleep
    Update {
        name: String,
        #[arg(long)]
        plan: String,
        #[command(flatten)]
        format: Format,
    },
    /// Delete accounts that have no projects
    #[command(alias = "rm")]
    Delete(Names),
}

impl Accounts {
    pub(crate) async fn run(self, client: &Client) -> Result<u8> {
        match self {
            Self::Create { name, plan, format } => {
                format.print(
                    &client.create_account(&CreateAccount { name, plan }).await?,
                    show::details,
                )?;
            }
            Self::List(format) => {
                format.list(
                    "accounts",
                    &client.accounts().await?,
                    ["NAME", "PLAN", "RUNNING"],
                    |it| [it.name.clone(), it.plan.clone(), it.running_instances.to_string()],
                )?;
            }
            Self::Update { name, plan, format } => {
                let update = UpdateAccount { plan: Patch::Value(plan) };
                format.print(&client.update_account(&name, &update).await?, show::details)?;
            }
            Self::Delete(Names { names }) => {
                return Ok(
                    show::delete_each(&names, async |it| client.delete_account(it).await).await
                );
            }
        }
        Ok(0)
    }
}

#[derive(Debug, clap::Subcommand)]
pub enum Plans {
    /// Create a plan; it needs --max-vcpus and --max-memory
    Create(Plan),
    /// List plans
    #[command(alias = "ls")]
    List(Format),
    /// Change a plan; what runs beyond it is put to sleep
    Update(Plan),
    /// Delete plans that no account has
    #[command(alias = "rm")]
    Delete(Names),
}

#[derive(Debug, clap::Args)]
pub struct Plan {
    name: String,
    /// Of one sandbox
    #[arg(long, value_name = "COUNT")]
    max_vcpus: Option<u32>,
    /// Of one sandbox, such as 4G
    #[arg(long, alias = "max-memory-bytes", value_name = "SIZE", value_parser = parse_size)]
    max_memory: Option<u64>,
    /// At once, over all of an account's projects, or none
    #[arg(long, value_name = "COUNT")]
    max_running_instances: Option<OrNever>,
    /// Calls to the API, over all of an account's projects, or none
    #[arg(long, value_name = "COUNT")]
    max_requests_per_second: Option<OrNever>,
    #[command(flatten)]
    format: Format,
}

impl Plan {
    fn draft(&self) -> Draft {
        let mut draft = Draft::default();
        draft.set("max_vcpus", self.max_vcpus);
        draft.set("max_memory_bytes", self.max_memory);
        draft.set("max_running_instances", self.max_running_instances);
        draft.set("max_requests_per_second", self.max_requests_per_second);
        draft
    }
}

impl Plans {
    pub(crate) async fn run(self, client: &Client) -> Result<u8> {
        match self {
            Self::Create(plan) => {
                let mut draft = plan.draft();
                draft.set("name", Some(plan.name));
                plan.format.print(&client.create_plan(&draft.finish()?).await?, show::details)?;
            }
            Self::List(format) => {
                let header = ["NAME", "VCPUS", "MEMORY", "RUNNING", "CALLS/S"];
                format.list("plans", &client.plans().await?, header, |it| {
                    let (vcpus, memory) =
                        (it.max_vcpus.to_string(), show::size(it.max_memory_bytes));
                    let [running, rate] =
                        [it.max_running_instances, it.max_requests_per_second].map(show::word);
                    [it.name.clone(), vcpus, memory, running, rate]
                })?;
            }
            Self::Update(plan) => {
                let updated = client.update_plan(&plan.name, &plan.draft().finish()?).await?;
                plan.format.print(&updated, show::details)?;
            }
            Self::Delete(Names { names }) => {
                return Ok(show::delete_each(&names, async |it| client.delete_plan(it).await).await);
            }
        }
        Ok(0)
    }
}
