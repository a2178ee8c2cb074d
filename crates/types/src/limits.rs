//! The size of a sandbox: as it is, as it is asked for, and as it is changed.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Error;
use crate::check::require;

/// The size of a root disk that has not been enlarged.
pub const ROOT_DISK_BYTES: u64 = 8 << 30;

/// The least memory that a sandbox may have.
pub const MIN_MEMORY_BYTES: u64 = 128 << 20;

const MAX_DISK_BYTES: u64 = 1 << 40;
const MEMORY_STEP_BYTES: u64 = 2 << 20;

/// The size of a sandbox.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Limits {
    pub vcpus: u32,
    pub memory_bytes: u64,
    /// The size of the root disk.
    pub disk_bytes: u64,
}

/// The size of a new sandbox. What is absent is the host's base size.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LimitsRequest {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vcpus: Option<u32>,
    /// A multiple of 2 MiB, and at least 128 MiB.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_bytes: Option<u64>,
    /// The size of the root disk, from 8 GiB to 1 TiB. Default: 8 GiB.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk_bytes: Option<u64>,
}

/// Changes to a sandbox's size.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct UpdateLimits {
    /// Enlarges the root disk, up to 1 TiB. This wakes the sandbox.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk_bytes: Option<u64>,
}

impl LimitsRequest {
    pub(crate) fn validate(self) -> Result<(), Error> {
        require(self.vcpus != Some(0), "limits.vcpus", || "must be at least 1")?;
        if let Some(bytes) = self.memory_bytes {
            let fits = bytes >= MIN_MEMORY_BYTES && bytes.is_multiple_of(MEMORY_STEP_BYTES);
            require(fits, "limits.memory_bytes", || {
                format!("must be a multiple of 2 MiB and at least 128 MiB, not {bytes} bytes")
            })?;
        }
        check_disk(self.disk_bytes)
    }
}

pub(crate) fn check_disk(bytes: Option<u64>) -> Result<(), Error> {
    require(
        bytes.is_none_or(|bytes| (ROOT_DISK_BYTES..=MAX_DISK_BYTES).contains(&bytes)),
        "limits.disk_bytes",
        || "must be from 8 GiB to 1 TiB",
    )
}

pub(crate) fn check_not_smaller(asked: Option<u64>, has: Option<u64>) -> Result<(), Error> {
    require(asked.is_none() || asked >= has, "limits.disk_bytes", || {
        format!("is {} already, and a disk cannot shrink", has.unwrap_or_default())
    })
}
