//! Runs the instances of one machine.
//!
//! The control plane says which instances should exist; this crate makes them so and reports how
//! they are. It knows nothing of keys, names, secrets or the database, and what it must remember
//! across a crash it keeps in its own folder (see [`layout`]).
//!
//! | For | Read |
//! |---|---|
//! | The way in | `host`, then `instance` |
//! | Getting a VM, and talking to it | `launch`, `identity`, `guest`, `session` |
//! | What an instance starts from | `images`, `builds`, `templates`, `pool`, `snapshots` |
//! | What a user does in one | `commands`, `files`, `ports`, `service` |
//! | When it may run | `sleep`, `room`, `sponsor` |
//! | What outlasts it, or its host | `drives`, `mounts`, `replica` |
//! | Clusters | `sharing`, `transit`, [`warden`] |

mod builds;
mod capture;
mod catalogue;
mod chores;
mod commands;
mod drives;
mod entrance;
mod error;
mod files;
mod guest;
mod host;
mod identity;
mod images;
mod instance;
mod kernel;
mod launch;
pub mod layout;
mod locks;
mod memory;
mod mounts;
mod pool;
mod ports;
mod replica;
mod room;
mod service;
mod session;
mod shared;
mod sharing;
mod shutdown;
mod sleep;
mod snapshots;
mod sponsor;
mod stored;
mod templates;
mod transit;
pub mod warden;
mod warming;

pub use builds::{Blueprint, Entry as LogEntry, Section};
pub use catalogue::Catalogue;
pub use commands::{Command, CommandSpec, Login, LoginOutput, LoginProgram, LoginSpec};
pub use entrance::Entrance;
pub use error::{Failure, internal};
pub use files::{Download, Files};
pub use glac_disk::{Launcher, Location, Standing, Tenure};
pub use glac_image::Reference;
pub use glac_net::{Addresses, Forward, MEMBERS, Member, Neighbour, Policy, Visit};
pub use glac_platform::{BASE_IMAGE, is_platform_name};
pub use glac_protocol::AGENT_PROGRAM;
pub use host::{Config, Host, Wanted};
pub use images::{ImageSource, RootImage, describe_config};
pub use instance::{Backing, Instance, InstanceSpec, Origin, Running, Status};
pub use locks::Locks;
pub use mounts::{Mount, Source as MountSource};
pub use pool::{PoolSettings, Reservation};
pub use ports::Ports;
pub use room::{Booking, RoomSettings};
pub use service::Service;
pub use sharing::Inventory;
pub use shutdown::{gather, shut_down};
pub use sleep::{Claim, Tunnel};
pub use snapshots::{Snapshot, Taken};
pub use sponsor::{Arrival, Holding, News, Reading, Sponsor, State};
pub use stored::write_private;
pub use templates::{BuildReport, Recipe, Startup};
pub use transit::{Move, MoveReason};

/// Is told how a start or a pull is getting on.
pub type OnProgress = std::sync::Arc<dyn Fn(glac_types::Progress) + Send + Sync>;

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
