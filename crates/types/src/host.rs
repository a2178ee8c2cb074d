//! The machines that run instances.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A machine that runs instances.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Host {
    pub name: String,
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
