//! All that passes on a link besides [calls](crate::calls).

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use glac_host::{Forward, Inventory, Location, Neighbour, News, RootImage, Status, Wanted};
use glac_types::{AppId, ProjectId, Region, SandboxId, SnapshotId, TemplateId};
use serde::{Deserialize, Serialize};

use crate::lease::Lease;
use crate::site::Site;
pub use crate::wire::{decode, encode};

/// Of this module and of the calls. A host and a control plane must have the same.
pub const VERSION: u32 = 1;

/// What a host opens a channel for.
#[derive(Debug, Serialize, Deserialize)]
pub enum Petition {
    /// The first on a link. A [`Hello`] follows, and the answer is a [`Welcome`].
    Join { version: u32 },
    /// The first on a link of its own. The answer comes when the host's instances have been seen off.
    Leave { name: String, identity: String },
    /// Follows that, once nothing runs on the host and it has given up its lease.
    Release,
    /// A [`Renewal`] follows, and the answer is a [`Grant`].
    Renew,
    /// May this sandbox run?
    Admit(SandboxId),
    /// Gives a token for a sandbox's links, if this key or token is good for them.
    AdmitToLinks(SandboxId, String),
    /// Gives a template's image once that has been built.
    Image(TemplateId),
    /// The channel is a connection that has come in at this host.
    Pass(IpAddr, Door),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Door {
    Http {
        uses_tls: bool,
    },
    Ssh,
    /// From a guest, to this port of a keyed cube.
    Cube(AppId, u16),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Hello {
    pub name: String,
    /// Tells its data folder from any other that is given the same name.
    pub identity: String,
    pub region: Region,
    pub store: Option<Location>,
    pub overlay: SocketAddr,
    /// The one that its folder belongs to, once it does.
    pub installation: Option<String>,
    /// It was that whole installation, before that moved to PostgreSQL.
    pub was_alone: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Welcome {
    pub lease: Lease,
    pub site: Site,
    /// It must have let go of all else before it uses a lease.
    pub wanted: Wanted,
    pub neighbours: Vec<Neighbour>,
    pub entrances: Vec<Entrance>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Renewal {
    /// It has done what its welcome said, and takes calls.
    pub is_ready: bool,
    pub inventory: Option<Inventory>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Grant {
    pub epoch: u64,
    pub stores: BTreeMap<Region, Location>,
}

/// What a host tells the control plane.
#[derive(Debug, Serialize, Deserialize)]
pub enum Notice {
    Status(SandboxId, Box<Status>),
    News(SandboxId, News),
    /// Whether it counts as running.
    Seat(SandboxId, bool),
    /// A connection is waiting for this cube to have an instance.
    Knock(AppId),
}

/// What the control plane tells every host. They are carried out in order.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Order {
    KeepTemplate(TemplateId),
    ReleaseTemplate(TemplateId),
    ReleaseSnapshot(SnapshotId),
    /// With those that the project keeps.
    RemoveImage(ProjectId, Box<RootImage>, Vec<RootImage>),
    TrimLayers(ProjectId, Vec<RootImage>),
    /// A member of a project's network is there now.
    PutNeighbour(Neighbour),
    RemoveNeighbour(String),
    Lead(Entrance),
    TurnAway(AppId),
    RemoveEntrance(AppId),
}

/// A cube's address, which every host has, and where it leads.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entrance {
    pub id: AppId,
    pub project: ProjectId,
    pub name: String,
    pub address: Ipv4Addr,
    /// Absent: wherever it did.
    pub forward: Option<Forward>,
}
