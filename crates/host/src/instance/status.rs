//! What an instance's owner publishes of it.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use glac_net::Addresses;
use glac_types::{Progress, SandboxStatus, SleepTier};
use serde::{Deserialize, Serialize};

use crate::error::Failure;
use crate::images::RootImage;
use crate::replica::Report;
use crate::sponsor::State;

/// How an instance is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub status: SandboxStatus,
    pub sleep_tier: Option<SleepTier>,
    pub sleeping_since: Option<SystemTime>,
    pub awake_because: Option<String>,
    pub awake_connections: usize,
    pub addresses: Addresses,
    pub checkpoints: Report,
    pub progress: Option<Progress>,
    pub failure: Option<Failure>,
    /// Why it last booted from its disk when it had saved memory to carry on from.
    pub memory_lost: Option<String>,
    /// Known from the moment that it has been pulled.
    pub image: Option<Arc<RootImage>>,
    /// Whether the rest reflects what an earlier server left.
    pub(super) recovered: bool,
    /// Whether `image` was fetched by this server, rather than read from the instance's record.
    pub(super) fetched: bool,
    #[serde(skip)]
    pub(super) woken_at: Option<Instant>,
    pub(super) is_forced: bool,
}

impl Status {
    /// That of an instance which has yet to be looked into.
    pub fn unknown(addresses: Addresses) -> Self {
        Self {
            status: SandboxStatus::Starting,
            sleep_tier: None,
            sleeping_since: None,
            awake_because: None,
            awake_connections: 0,
            woken_at: None,
            is_forced: false,
            addresses,
            checkpoints: Report::default(),
            progress: None,
            failure: None,
            memory_lost: None,
            image: None,
            recovered: false,
            fetched: false,
        }
    }

    /// That of one whose host has yet to say more than that it was in this state.
    pub fn remembered(state: State, addresses: Addresses) -> Self {
        let (status, sleep_tier) = match state {
            State::Starting => (SandboxStatus::Starting, None),
            State::Running => (SandboxStatus::Running, None),
            State::Paused => (SandboxStatus::Sleeping, Some(SleepTier::Paused)),
            State::Saved => (SandboxStatus::Sleeping, Some(SleepTier::Saved)),
            State::Disk => (SandboxStatus::Sleeping, Some(SleepTier::Disk)),
            State::Failed => (SandboxStatus::Failed, None),
        };
        Self { status, sleep_tier, ..Self::unknown(addresses) }
    }

    /// What is left to say of one that has been removed.
    pub fn removed() -> Self {
        Self::remembered(State::Disk, Addresses { ipv4: Ipv4Addr::UNSPECIFIED, ipv6: None })
    }

    /// Whether it runs, or would be woken rather than booted.
    pub fn has_memory(&self) -> bool {
        self.status == SandboxStatus::Running
            || self.sleep_tier.is_some_and(|tier| tier != SleepTier::Disk)
    }

    /// Whether it tells of what the last server left, not just that it is new.
    pub fn is_recovered(&self) -> bool {
        self.recovered
    }

    /// Its image, if this server has fetched that.
    pub fn pulled(&self) -> Option<RootImage> {
        self.image.as_deref().filter(|_| self.fetched).cloned()
    }

    /// The signal that the image asks to be stopped with.
    pub fn stop_signal(&self) -> Option<glac_types::Signal> {
        self.image.as_ref()?.config.stop_signal.as_ref()?.parse().ok()
    }
}
