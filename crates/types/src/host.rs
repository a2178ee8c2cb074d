//! The machines that run instances.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A group of hosts that share an object store.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Region {
    #[default]
    Na,
    Eu,
    Ap,
}

impl Region {
    pub const ALL: [Self; 3] = [Self::Na, Self::Eu, Self::Ap];

    /// This one, and then the others in the order in which they stand in for it.
    pub fn and_next(self) -> [Self; 3] {
        let mut all = Self::ALL;
        all.rotate_left(self as usize);
        all
    }
}

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Region {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(text))
    }
}

/// How a host stands with the control plane. New statuses may be added.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum HostStatus {
    #[default]
    Ready,
    /// It is given no new instances until it is readmitted.
    Draining,
    /// It is not connected, and its lease has not run out yet.
    Unreachable,
    /// It was silent past its lease, and gets no other until it is readmitted.
    Lost,
    /// It was shut down, and may come back by itself.
    Stopped,
    /// What a client makes of a status that is newer than it is. A server never sends this.
    #[serde(other)]
    Unknown,
}

/// A machine that runs instances. Its figures are as of its last report.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Host {
    pub name: String,
    pub region: Region,
    pub status: HostStatus,
    /// When it last renewed its lease with this control plane.
    pub last_seen_at: Option<Timestamp>,
    /// Where it copies to. Without one, its sandboxes cannot leave it.
    pub object_store: Option<String>,
    /// All that are placed on it, sleeping ones too.
    pub sandboxes: u32,
    /// The VMM, its release, the accelerator and the CPU. Saved memory needs the same.
    pub vmm: String,
    pub cores: u32,
    /// Those that are starting or running.
    pub running_instances: u32,
    pub memory_total_bytes: u64,
    pub memory_available_bytes: u64,
    /// The sizes of its running instances, added up.
    pub memory_reserved_bytes: u64,
    /// The most that it lets that come to.
    pub memory_capacity_bytes: u64,
    pub disk_total_bytes: u64,
    pub disk_available_bytes: u64,
}

/// One page of hosts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct HostList {
    pub hosts: Vec<Host>,
    /// The `cursor` of the next page, or null on the last.
    pub next_cursor: Option<String>,
}
