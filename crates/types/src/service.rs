//! A sandbox's service: when it counts as ready, and how a cube's is run.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::check::{excerpt, require};
use crate::{AppId, CommandLine, Error};

/// Stands for the id of the service's latest run, wherever a command's id is taken.
pub const SERVICE_ALIAS: &str = "service";

const DEFAULT_TIMEOUT_MS: u64 = 120_000;
const MAX_TIMEOUT_MS: u64 = 3_600_000;
const MAX_PATH_BYTES: usize = 2048;

/// How to tell that a service is ready: by `port`, by `port` and `path`, or by `command`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Ready {
    /// It takes TCP connections on this port of the guest's loopback.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    /// It answers an HTTP GET of this path, on `port`, with a status below 400.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// This command, run with the service's user and variables, exits with 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<CommandLine>,
    /// How long it may take. Default: 120,000; at most 3,600,000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
}

/// How a cube's service is run. What is absent is the image's.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Launch {
    pub args: Option<Vec<String>>,
    pub user: Option<String>,
    pub workdir: Option<String>,
}

/// Whose instance a sandbox is, or whose template.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OfCube {
    pub app: AppId,
    pub name: String,
    pub version: u32,
    pub port: Option<u16>,
    pub key: Option<String>,
}

impl Ready {
    pub fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS))
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        require(self.path.is_none() || self.port.is_some(), "ready.path", || "needs `ready.port`")?;
        require(
            self.port.is_some() != self.command.is_some(),
            "ready",
            || "needs exactly one of `port` and `command`",
        )?;
        require(self.port != Some(0), "ready.port", || "must be from 1 to 65535")?;
        if let Some(path) = &self.path {
            let is_plain =
                path.len() <= MAX_PATH_BYTES && path.bytes().all(|b| b.is_ascii_graphic());
            require(path.starts_with('/') && is_plain, "ready.path", || {
                format!(
                    "{} is not a path; give one such as /healthz, percent-encoded and of at most \
                     {MAX_PATH_BYTES} bytes",
                    excerpt(path)
                )
            })?;
        }
        self.command.iter().try_for_each(|command| command.validate("ready.command"))?;
        let fits = |ms| (1..=MAX_TIMEOUT_MS).contains(&ms);
        require(self.timeout_ms.is_none_or(fits), "ready.timeout_ms", || {
            format!("must be from 1 to {MAX_TIMEOUT_MS}, which is an hour")
        })
    }
}
