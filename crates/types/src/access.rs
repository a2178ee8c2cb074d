//! Ways into a sandbox: port links, scoped tokens and SSH keys.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::check::require;
use crate::{Error, Request, SshKeyId, validate_name};

/// The most ports that a sandbox may make public.
const MAX_PUBLIC_PORTS: usize = 256;

const DEFAULT_TOKEN_SECONDS: u32 = 3600;
const MAX_TOKEN_SECONDS: u32 = 365 * 24 * 3600;
const MAX_PUBLIC_KEY_BYTES: usize = 16 << 10;

/// Where a port of a sandbox is served.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PortLink {
    pub url: String,
    /// Whether it needs no key or token.
    pub public: bool,
}

/// What a token may be used for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Exec,
    Files,
    Tty,
    Ports,
}

/// A token to make.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateToken {
    pub scopes: Vec<Scope>,
    /// Default: an hour. At most a year.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_in_seconds: Option<u32>,
}

impl CreateToken {
    pub fn seconds(&self) -> u32 {
        self.expires_in_seconds.unwrap_or(DEFAULT_TOKEN_SECONDS)
    }
}

impl Request for CreateToken {
    fn validate(&self) -> Result<(), Error> {
        require(!self.scopes.is_empty(), "scopes", || "is empty; give exec, files, tty or ports")?;
        require((1..=MAX_TOKEN_SECONDS).contains(&self.seconds()), "expires_in_seconds", || {
            format!("must be from 1 to {MAX_TOKEN_SECONDS}, which is a year")
        })
    }
}

/// A credential for one sandbox.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Token {
    pub token: String,
    pub expires_at: Timestamp,
}

/// A key to let in at the SSH gateway.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateSshKey {
    /// The line in a file such as `id_ed25519.pub`. Ed25519, ECDSA and RSA keys work.
    pub public_key: String,
    /// Unique among the project's keys. It works wherever the id does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

impl Request for CreateSshKey {
    fn validate(&self) -> Result<(), Error> {
        require(self.public_key.len() <= MAX_PUBLIC_KEY_BYTES, "public_key", || "is over 16 KiB")?;
        require(
            !self.public_key.contains("PRIVATE KEY"),
            "public_key",
            || "is a private key; give the file beside it, whose name ends in .pub",
        )?;
        self.name.iter().try_for_each(|name| validate_name("name", name))
    }
}

/// A key that opens every sandbox of its project over SSH.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct SshKey {
    pub id: SshKeyId,
    pub name: Option<String>,
    pub public_key: String,
    /// As `ssh-keygen -l` prints it.
    pub fingerprint: String,
    pub created_at: Timestamp,
}

/// One page of SSH keys.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct SshKeyList {
    pub ssh_keys: Vec<SshKey>,
    /// The `cursor` of the next page, or null on the last.
    pub next_cursor: Option<String>,
}

pub(crate) fn check_public_ports(ports: Option<&Vec<u16>>) -> Result<(), Error> {
    let Some(ports) = ports else { return Ok(()) };
    require(ports.len() <= MAX_PUBLIC_PORTS, "public_ports", || {
        format!("has {} ports, and the limit is {MAX_PUBLIC_PORTS}", ports.len())
    })?;
    require(!ports.contains(&0), "public_ports", || "a port is from 1 to 65535, not 0")
}
