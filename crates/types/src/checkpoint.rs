//! Checkpoints: copies of a running sandbox, for it to carry on from if its host is lost.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Error;
use crate::check::within;

/// The time between checkpoints, unless `every_seconds` says otherwise.
const DEFAULT_CHECKPOINT_SECONDS: u32 = 10;

/// Turns checkpoints on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckpointRequest {
    /// From 1 to 600. Default: 10.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub every_seconds: Option<u32>,
}

/// How a sandbox's checkpoints stand.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Checkpoint {
    pub every_seconds: u32,
    /// The instant of the newest that is wholly stored.
    pub last_at: Option<Timestamp>,
    /// How much of its running would be lost with its host. Null until there is one.
    pub behind_seconds: Option<f64>,
    /// What that one holds beyond the sandbox's template and drives, before compression.
    pub stored_bytes: u64,
    /// Why the last could not be taken or stored.
    pub error: Option<String>,
}

impl CheckpointRequest {
    pub fn every(&self) -> Duration {
        Duration::from_secs(self.every_seconds.unwrap_or(DEFAULT_CHECKPOINT_SECONDS).into())
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        within("checkpoint.every_seconds", self.every_seconds, 1..=600)
    }
}
