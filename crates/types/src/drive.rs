//! Drives and volumes: disks that outlive sandboxes.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::check::require;
use crate::parse::{Fields, decode, or_default};
use crate::{DriveId, Error, Region, Request, SandboxId, VolumeId, validate_name};

/// The size of a drive or a volume that asks for none.
pub const DEFAULT_DRIVE_BYTES: u64 = 10 << 30;

const MIN_DRIVE_BYTES: u64 = 16 << 20;
const MAX_DRIVE_BYTES: u64 = 1 << 40;

/// A disk that is copied to the object store as it is written.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Drive {
    pub id: DriveId,
    pub name: Option<String>,
    pub created_at: Timestamp,
    pub size_bytes: u64,
    pub durability: Durability,
    pub region: Region,
    /// The drive that it is a fork of, which may have been deleted since.
    pub forked_from: Option<DriveId>,
    /// The sandbox that may write to it.
    pub sandbox: Option<SandboxId>,
    /// The age of its oldest write that is not in the object store yet.
    pub behind_seconds: f64,
    /// How much of it is stored, before compression and sharing.
    pub stored_bytes: u64,
    /// Why it is not being copied, or why a read of it has failed.
    pub error: Option<String>,
}

/// What a drive holds after its host is lost: with `async` a consistent state that is a few seconds
/// old, and with `sync` everything for which `fsync` has returned.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Durability {
    #[default]
    Async,
    Sync,
}

/// One page of drives.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DriveList {
    pub drives: Vec<Drive>,
    /// The `cursor` of the next page, or null on the last.
    pub next_cursor: Option<String>,
}

/// What a new, empty drive is to be.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateDrive {
    /// Unique among the project's drives. It works wherever the id does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// From 16 MiB to 1 TiB. Default: 10 GiB. Only what is written takes space.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_bytes: Option<u64>,
    #[serde(default, deserialize_with = "or_default")]
    pub durability: Durability,
    /// Default: the control plane's, or the next that has a host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<Region>,
}

/// Changes to a drive.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct UpdateDrive {
    /// Enlarges it, up to 1 TiB. This wakes the sandbox that writes to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_bytes: Option<u64>,
}

/// A copy to make of a drive.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ForkDrive {
    /// The copy's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Default: the original's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub durability: Option<Durability>,
}

/// A disk that is made on first use, and never leaves its host.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Volume {
    pub id: VolumeId,
    pub name: String,
    pub created_at: Timestamp,
    pub size_bytes: u64,
    /// What it takes of its host's disk, before sharing.
    pub stored_bytes: u64,
    /// The sandbox that has it.
    pub sandbox: Option<SandboxId>,
}

/// One page of volumes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct VolumeList {
    pub volumes: Vec<Volume>,
    /// The `cursor` of the next page, or null on the last.
    pub next_cursor: Option<String>,
}

impl Request for CreateDrive {
    fn validate(&self) -> Result<(), Error> {
        self.name.iter().try_for_each(|name| validate_name("name", name))?;
        check_size("size_bytes", self.size_bytes)
    }
}

impl Request for UpdateDrive {
    fn from_fields(fields: Fields) -> Result<Self, Error> {
        for name in ["name", "durability"] {
            require(!fields.contains_key(name), name, || "is fixed; fork the drive to change it")?;
        }
        require(
            !fields.contains_key("region"),
            "region",
            || "is fixed; make a drive in the other region, and copy the files to it",
        )?;
        decode(fields)
    }

    fn validate(&self) -> Result<(), Error> {
        check_size("size_bytes", self.size_bytes)
    }
}

impl Request for ForkDrive {
    fn validate(&self) -> Result<(), Error> {
        self.name.iter().try_for_each(|name| validate_name("name", name))
    }
}

pub(crate) fn check_size(field: &str, bytes: Option<u64>) -> Result<(), Error> {
    let fits = bytes.is_none_or(|bytes| (MIN_DRIVE_BYTES..=MAX_DRIVE_BYTES).contains(&bytes));
    require(fits, field, || "must be from 16 MiB to 1 TiB")
}
