//! `glac secrets`.

use anyhow::{Result, ensure};
use glac_client::Client;

use crate::show::{self, Format};
use crate::stdio;

#[derive(Debug, clap::Subcommand)]
pub enum Secrets {
    /// Create a secret, or give it a new value
    Set(Set),
    /// List secrets, without their values
    #[command(alias = "ls")]
    List(Format),
    /// Delete secrets
    #[command(alias = "rm")]
    Delete {
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
    },
}

#[derive(Debug, clap::Args)]
pub struct Set {
    /// 1 to 63 of a-z, 0-9 and -
    name: String,
    /// Without it, or with -, the value is read from standard input, which other users cannot see
    value: Option<String>,
    /// The same as VALUE
    #[arg(long = "value", value_name = "VALUE", conflicts_with = "value")]
    #[arg(allow_hyphen_values = true)]
    value_flag: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl Secrets {
    pub(crate) async fn run(self, client: &Client) -> Result<u8> {
        match self {
            Self::Set(command) => command.run(client).await?,
            Self::List(format) => {
                let header = ["NAME", "CREATED", "UPDATED"];
                format.list("secrets", &client.secrets().await?, header, |secret| {
                    [
                        secret.name.clone(),
                        show::ago(secret.created_at),
                        show::ago(secret.updated_at),
                    ]
                })?;
            }
            Self::Delete { names } => {
                let delete = async |name: &str| client.delete_secret(name).await;
                return Ok(show::delete_each(&names, delete).await);
            }
        }
        Ok(0)
    }
}

impl Set {
    async fn run(self, client: &Client) -> Result<()> {
        ensure!(!self.name.contains('='), "give the name and the value as two arguments");
        glac_types::validate_name("name", &self.name)?;
        let value = match self.value.filter(|value| value != "-").or(self.value_flag) {
            Some(value) => value,
            None => {
                let value = stdio::read_secret("Value").await?;
                // More likely a failed program before the pipe than a wish to empty the secret.
                ensure!(!value.is_empty(), "standard input is empty; for no value, use --value ''");
                value
            }
        };
        self.format.print(&client.put_secret(&self.name, &value).await?, |set| set.name.clone())
    }
}
