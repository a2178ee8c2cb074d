//! Snapshots and forks.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::check::within;
use crate::{Error, Limits, Request, Sandbox, SandboxId, SnapshotId, validate_name};

/// The most sandboxes that one fork makes.
const MAX_FORKS: u64 = 100;

/// A sandbox's memory, processes and disk at one instant.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Snapshot {
    pub id: SnapshotId,
    pub name: Option<String>,
    pub created_at: Timestamp,
    /// The sandbox that it was taken of, which may have been deleted since.
    pub sandbox: SandboxId,
    pub image: String,
    pub image_digest: String,
    /// The size of every sandbox that is made from it.
    pub limits: Limits,
    /// How much of the memory differed from the template's, and was saved.
    pub saved_memory_bytes: u64,
    /// How long the sandbox stood still for it, in microseconds.
    pub pause_us: u64,
    /// See [`CreateSandbox::note`](crate::CreateSandbox::note).
    #[serde(skip)]
    pub note: Option<String>,
}

/// One page of snapshots.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct SnapshotList {
    pub snapshots: Vec<Snapshot>,
    /// The `cursor` of the next page, or null on the last.
    pub next_cursor: Option<String>,
}

/// A snapshot to take.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateSnapshot {
    /// Unique among the project's snapshots. It works wherever the id does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

impl Request for CreateSnapshot {
    fn validate(&self) -> Result<(), Error> {
        self.name.iter().try_for_each(|name| validate_name("name", name))
    }
}

/// Copies to make of a sandbox.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Fork {
    /// From 1 to 100. Default: 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u32>,
}

impl Request for Fork {
    fn validate(&self) -> Result<(), Error> {
        within("count", self.count, 1..=MAX_FORKS)
    }
}

/// The sandboxes that a fork made.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Forks {
    pub sandboxes: Vec<Sandbox>,
}
