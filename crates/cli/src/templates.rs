//! `glac templates`.

use std::io::{self, Write};

use anyhow::{Context, Result, anyhow};
use glac_client::Client;
use glac_types::{Template, TemplateStatus};

use crate::build_log;
use crate::flags::{CommonFlags, CreateFlags};
use crate::show::{self, Format, Listing};

#[derive(Debug, clap::Subcommand)]
pub enum Templates {
    /// Build a template, wait until it is ready, and print its id
    ///
    /// The build's log goes to standard error. Ctrl-C leaves the build running. Use the template
    /// with `glac sandboxes create --template NAME`.
    Create(Box<Create>),
    /// Build a template, and an image of the same name, from a Dockerfile
    ///
    /// Steps run in a sandbox and are cached. The log goes to standard error, and Ctrl-C leaves the
    /// build running. A template of that name is replaced once the new one is ready.
    Build(Box<crate::build::Build>),
    /// List named templates
    #[command(alias = "ls")]
    List(Listing),
    /// Show a template
    Get(Get),
    /// Print the log of a template's build
    Logs {
        /// The template's id or name
        template: String,
        /// Carry on until the build ends
        #[arg(short, long)]
        follow: bool,
    },
    /// Delete templates; sandboxes that were made from them stay
    #[command(alias = "rm")]
    Delete {
        /// Their ids or names
        #[arg(required = true, value_name = "TEMPLATE")]
        templates: Vec<String>,
    },
}

#[derive(Debug, clap::Args)]
#[command(mut_args(hide_unusable))]
pub struct Create {
    /// Print the id at once; sandboxes made while it is built wait for it
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    common: CommonFlags,
    #[command(flatten)]
    flags: CreateFlags,
}

/// The flags that only a sandbox has a use for still parse, so that they are refused with a reason.
pub(crate) fn hide_unusable(flag: clap::Arg) -> clap::Arg {
    let unusable = "snapshot template volume drive region expires_at suspend_at public_links";
    let is_unusable = unusable.split(' ').any(|id| flag.get_id() == id);
    flag.hide(is_unusable)
}

#[derive(Debug, clap::Args)]
pub struct Get {
    /// The template's id or name
    template: String,
    #[command(flatten)]
    format: Format,
}

impl Templates {
    pub(crate) async fn run(self, client: &Client) -> Result<u8> {
        match self {
            Self::Create(command) => command.run(client).await?,
            Self::Build(command) => command.run(client).await?,
            Self::List(listing) => {
                let header =
                    ["ID", "NAME", "STATUS", "VCPUS", "MEMORY", "POOLED", "CREATED", "IMAGE"];
                let all = client.templates().await?;
                listing.print("templates", &all, |it| it.id.as_str(), header, row)?;
            }
            Self::Get(Get { template, format }) => {
                format.print(&client.template(&template).await?, show::details)?;
            }
            Self::Logs { template, follow: false } => {
                let log = client.template_log(&template).await?;
                write!(io::stdout(), "{}", show::printable_lines(&log))?;
            }
            Self::Logs { template, follow: true } => {
                let template = client.template(&template).await?;
                ready(build_log::follow(client, &template.id, io::stdout()).await?)?;
            }
            Self::Delete { templates } => {
                let delete = async |name: &str| client.delete_template(name).await;
                return Ok(show::delete_each(&templates, delete).await);
            }
        }
        Ok(0)
    }
}

impl Create {
    async fn run(self, client: &Client) -> Result<()> {
        let mut draft = self.common.draft()?;
        self.flags.write(&mut draft);
        let mut template = client.create_template(&draft.finish()?).await?;
        if !self.no_wait {
            template = ready(build_log::follow(client, &template.id, io::stderr()).await?)?;
        }
        self.format.print(&template, |template| template.id.to_string())
    }
}

/// Turns a failed build into an error.
fn ready(template: Template) -> Result<Template> {
    if template.status != TemplateStatus::Failed {
        return Ok(template);
    }
    let name = template.name.unwrap_or_else(|| template.id.to_string());
    let (code, failure) = (show::word(template.failure_code), template.failure.unwrap_or_default());
    Err(anyhow!("the build failed ({code}): {failure}")).with_context(|| {
        format!("{name} cannot be used; run `glac templates delete {name}` and create it again")
    })
}

fn row(template: &Template) -> [String; 8] {
    [
        template.id.to_string(),
        show::word(&template.name),
        show::word(template.status),
        template.limits.vcpus.to_string(),
        show::size(template.limits.memory_bytes),
        template.pooled.to_string(),
        show::ago(template.created_at),
        template.image.clone(),
    ]
}
