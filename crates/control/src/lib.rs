//! Glac's control plane: who may do what, and what should exist.
//!
//! It records each wish in the database first and then hands it to a host. After a crash it
//! hands them all over again, which is the whole of recovery. It never touches a host's files.
//!
//! Each call of the API is a method of [`Control`], in the module that is named for its subject.
//! To follow a sandbox, read [`creation`], which gets it [`origins`], a [`booking`] and a
//! [`sponsor`], and hands its [`spec`] to the [`hosts`]; then [`commands`], [`sleep`] and
//! [`deletion`]. [`opening`] is recovery, and [`rounds`] is what goes by the clock.
//!
//! The state is in the [`store`], but for what [`tenants`] and the [`ledger`] keep at hand.
//! [`cubes`] and [`cluster`] are built on the rest, and each begins with a map of its own.

mod accounts;
mod booking;
mod cluster;
mod code;
mod commands;
mod creation;
mod cubes;
mod deletion;
mod drives;
mod events;
mod forks;
mod hosts;
mod images;
mod key_files;
mod keys;
mod ledger;
mod links;
mod metrics;
mod mounts;
mod opening;
mod originals;
mod origins;
mod page;
mod projects;
mod refusals;
mod reserve;
mod retries;
mod rounds;
mod sandboxes;
mod sealing;
mod secrets;
mod sleep;
mod snapshots;
mod spec;
mod sponsor;
mod ssh;
mod store;
mod suspension;
mod templates;
mod tenants;
mod tokens;
mod usage;
mod view;
mod volumes;
mod wake_time;
mod watches;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

pub use cluster::{Leadership, Passed, Settings as ClusterSettings, Transferred, transfer};
pub use code::{CodeRun, CodeTerms};
pub use commands::Attended;
pub use cubes::{Answered, Cube, Lease};
pub use glac_cluster::{
    Claim, Command, Download, Duplex, Files, Login, PortOf, Ports, Site, Tunnel,
};
use glac_host::internal;
pub use glac_host::{Locks, LoginProgram, LoginSpec, Visit};
use glac_types::{Error, ProjectId, Region, TemplateId};
pub use key_files::ssh_host_seed;
pub use keys::{Caller, Operator};
pub use opening::Hosting;
use tokio::sync::{Mutex, Notify, RwLock, watch};
use tracing::Instrument;
pub use wake_time::{note_wake, timing_wakes};
pub use watches::Watch;

use crate::cubes::Cubes;
use crate::hosts::Hosts;
use crate::ledger::Ledger;
use crate::metrics::Metrics;
use crate::reserve::Reserve;
use crate::secrets::Vault;
use crate::store::Store;
use crate::suspension::Suspensions;
use crate::templates::Builder;
use crate::tenants::Tenants;
use crate::tokens::Mint;

#[derive(Debug)]
pub struct Config {
    /// For its keys and, on a single machine, its database.
    pub dir: PathBuf,
    /// Holds the operator's key. If it is missing, a new key takes the old one's place.
    pub operator_key_file: PathBuf,
    pub base_size: BaseSize,
    pub site: Site,
    /// Where what names no region is made.
    pub region: Region,
    /// The address of that region's object store, if it is given one.
    pub object_store: Option<String>,
}

/// The size of a sandbox that asks for none.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BaseSize {
    pub vcpus: u32,
    pub memory_bytes: u64,
}

#[derive(Debug)]
pub struct Control {
    store: Store,
    hosts: Hosts,
    /// The id of its first project, which is as old as the database and cannot be deleted.
    installation: ProjectId,
    region: Region,
    object_store: Option<String>,
    vault: Vault,
    mint: Mint,
    site: Arc<Site>,
    base_size: BaseSize,
    reserve: Reserve,
    /// Locked before the ledger's books, where both are.
    tenants: Arc<parking_lot::Mutex<Tenants>>,
    changing_tenants: Mutex<()>,
    ledger: Arc<Ledger>,
    metrics: Arc<Metrics>,
    suspensions: Arc<Suspensions>,
    /// Changes with any project's `delete_after_idle_days`.
    idle_limit_changed: watch::Sender<()>,
    /// Rung when an `expires_at` may have changed, or a host that held up deletions is back.
    reaper_bell: Notify,
    /// Held to change which images a project keeps, by name or by template, and to clear away
    /// those that it kept before.
    naming_images: Mutex<()>,
    /// Shared from recording a sandbox until launching it.
    launching: RwLock<()>,
    /// Held to change the size of a drive.
    resizing: Mutex<()>,
    builds: parking_lot::Mutex<HashMap<TemplateId, Builder>>,
    cubes: Cubes,
}

impl Control {
    pub fn region(&self) -> Region {
        self.region
    }

    /// Makes one change to plans, accounts, projects, keys or prices at a time, and to its end.
    async fn change_tenants<T: Send + 'static, F>(
        self: &Arc<Self>,
        change: impl FnOnce(Arc<Self>) -> F + Send + 'static,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>> + Send,
    {
        let control = self.clone();
        to_the_end(async move {
            let _alone = control.changing_tenants.lock().await;
            change(control.clone()).await
        })
        .await
    }
}

/// Runs work that must not stop half way when its caller hangs up.
async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> Result<T, Error> {
    tokio::spawn(wake_time::of_this_request(work).in_current_span()).await.map_err(internal)?
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
