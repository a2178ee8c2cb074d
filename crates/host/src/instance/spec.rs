//! What the control plane gives a host to launch an instance with.

use std::sync::Arc;
use std::time::Duration;

use glac_net::Policy;
use glac_types::{Error, Init, Limits, Runtime, SandboxId, SleepRules, SnapshotId, StopRequest};
use serde::{Deserialize, Serialize};

use crate::images::ImageSource;
use crate::mounts::Mount;
use crate::room::Booking;
use crate::service::Service;
use crate::snapshots::Snapshot;
use crate::sponsor::Sponsor;
use crate::templates::Recipe;
use crate::transit::Move;

/// What the control plane wants of an instance.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct InstanceSpec {
    pub id: SandboxId,
    pub limits: Limits,
    pub init: Option<Init>,
    /// Absent: the id.
    pub hostname: Option<String>,
    pub runtime: Runtime,
    pub stop: StopRequest,
    /// Started at each boot from its disk. A copy has it running already.
    pub service: Option<Service>,
    pub policy: Policy,
    pub sleep: SleepRules,
    /// They never change. Those that come with a snapshot are first.
    pub mounts: Vec<Mount>,
    pub checkpoint_every: Option<Duration>,
    /// Of two wishes, the one with the higher number stands.
    pub generation: u64,
    /// It must not even run while its host has no lease.
    pub is_exclusive: bool,
}

/// What an instance starts as a copy of. It is looked at only until the instance has a disk.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Origin {
    Template(Box<Recipe>),
    /// It is fetched from the object store, unless it is here.
    Snapshot(SnapshotId),
    /// One that is here, and stays for as long as this does.
    #[serde(skip)]
    Held(Arc<Snapshot>),
    /// For this reason.
    Missing(Error),
}

impl Origin {
    /// Refuses one that nothing can start from.
    pub fn usable(self) -> Result<Self, Error> {
        match &self {
            Self::Missing(error) => Err(error.clone()),
            Self::Template(recipe) if let ImageSource::Unavailable(error) = &recipe.image => {
                Err(error.clone())
            }
            _ => Ok(self),
        }
    }
}

/// Who answers for an instance and, if it is new, the room that was found for it.
#[derive(Debug)]
pub struct Backing {
    pub sponsor: Arc<dyn Sponsor>,
    pub booking: Option<Booking>,
    /// An earlier server had it, and it has not been deleted. So it may have a replica to come back from.
    pub is_to_carry_on: bool,
    /// How it came to this host, if it was made on another.
    pub moved: Option<Move>,
}
