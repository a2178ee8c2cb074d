//! `glac sandboxes url`, `glac sandboxes token` and `glac ssh-keys`.

use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result};
use glac_client::Client;
use glac_types::{CreateSshKey, CreateToken, PortLink, Request, Scope};

use crate::flags::Draft;
use crate::show::{self, Format};

#[derive(Debug, clap::Args)]
pub struct Url {
    /// The sandbox's id or name
    sandbox: String,
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    port: u16,
    /// Add a token that lasts an hour, so that a browser can open a private port
    #[arg(long)]
    with_token: bool,
    #[command(flatten)]
    format: Format,
}

impl Url {
    pub(crate) async fn run(self, client: &Client) -> Result<()> {
        let mut link = client.port_link(&self.sandbox, self.port).await?;
        if self.with_token && !link.public {
            let request = CreateToken { scopes: vec![Scope::Ports], expires_in_seconds: None };
            let token = client.create_token(&self.sandbox, &request).await?.token;
            link = PortLink { url: format!("{}/?sandbox_token={token}", link.url), ..link };
        }
        self.format.print(&link, |link| link.url.clone())
    }
}

#[derive(Debug, clap::Args)]
pub struct Token {
    /// The sandbox's id or name
    sandbox: String,
    /// What it may be used for
    #[arg(long, alias = "scopes", required = true, value_delimiter = ',')]
    #[arg(value_parser = ["exec", "files", "tty", "ports"])]
    scope: Vec<String>,
    /// How long it lasts [default: 3600]
    #[arg(long, value_name = "SECONDS")]
    expires_in_seconds: Option<u32>,
    #[command(flatten)]
    format: Format,
}

impl Token {
    pub(crate) async fn run(self, client: &Client) -> Result<()> {
        let mut draft = Draft::default();
        draft.set("scopes", Some(self.scope));
        draft.set("expires_in_seconds", self.expires_in_seconds);
        let token = client.create_token(&self.sandbox, &draft.finish()?).await?;
        self.format.print(&token, |token| token.token.clone())
    }
}

#[derive(Debug, clap::Subcommand)]
pub enum SshKeys {
    /// Let a key into every sandbox of the project, and print its id
    #[command(alias = "create")]
    Add {
        /// A public key's file, such as ~/.ssh/id_ed25519.pub, or - for standard input
        file: PathBuf,
        /// A name that works wherever the id does: a-z, 0-9 and -
        #[arg(long)]
        name: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// List SSH keys
    #[command(alias = "ls")]
    List {
        #[command(flatten)]
        format: Format,
    },
    /// Delete SSH keys
    #[command(alias = "rm")]
    Delete {
        /// Their ids or names
        #[arg(required = true, value_name = "KEY")]
        keys: Vec<String>,
    },
}

impl SshKeys {
    pub(crate) async fn run(self, client: &Client) -> Result<u8> {
        match self {
            Self::Add { file, name, format } => {
                let public_key = match file.as_os_str() == "-" {
                    true => {
                        io::read_to_string(io::stdin()).context("cannot read standard input")?
                    }
                    false => fs_err::read_to_string(file)?,
                };
                let request = CreateSshKey { public_key, name };
                // So that a private key never leaves this machine.
                request.validate()?;
                format.print(&client.create_ssh_key(&request).await?, |key| key.id.to_string())?;
            }
            Self::List { format } => {
                let header = ["ID", "NAME", "FINGERPRINT", "CREATED"];
                format.list("ssh_keys", &client.ssh_keys().await?, header, |key| {
                    let (name, created) = (show::word(&key.name), show::ago(key.created_at));
                    [key.id.to_string(), name, key.fingerprint.clone(), created]
                })?;
            }
            Self::Delete { keys } => {
                return Ok(
                    show::delete_each(&keys, async |key| client.delete_ssh_key(key).await).await
                );
            }
        }
        Ok(0)
    }
}
