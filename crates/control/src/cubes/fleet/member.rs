//! One instance of a fleet.

use std::net::Ipv4Addr;
use std::time::Instant;

use glac_types::SandboxId;

use crate::cubes::record::Area;
use crate::cubes::scaler::{Load, Phase};

#[derive(Debug)]
pub struct Member {
    pub id: SandboxId,
    pub version: u32,
    pub port: Option<u16>,
    pub area: Area,
    pub address: Ipv4Addr,
    pub has_drive: bool,
    pub load: Load,
    /// Those of its requests that have become other protocols.
    pub upgraded: usize,
    /// It gets nothing more, and is on its way out.
    pub is_leaving: bool,
    /// Its successor cannot start until it has gone.
    pub is_in_the_way: bool,
    pub hearing: Hearing,
    pub joined_at: Instant,
}

/// Whether a member's service takes connections on its port.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hearing {
    Unknown,
    Good,
    LostAt(Instant),
}

impl Member {
    pub fn starting(
        id: SandboxId,
        version: u32,
        address: Ipv4Addr,
        is_pinned: bool,
        has_drive: bool,
    ) -> Self {
        Self {
            id,
            version,
            port: None,
            area: None,
            address,
            has_drive,
            load: Load { is_pinned, phase: Phase::Starting, requests: 0 },
            upgraded: 0,
            is_leaving: false,
            is_in_the_way: has_drive,
            hearing: Hearing::Unknown,
            joined_at: Instant::now(),
        }
    }

    pub fn is_started(&self) -> bool {
        self.load.phase != Phase::Starting
    }
}
