//! Glac's control plane: who may do what, and what should exist.
//!
//! It records each wish in the database first and then hands it to the host. After a crash it
//! hands them all over again, which is the whole of recovery. It never touches a host's files.

mod accounts;
mod cluster;
mod code;
mod commands;
mod creation;
mod cubes;
mod deletion;
mod drives;
mod events;
mod images;
mod keys;
mod ledger;
mod links;
mod metrics;
mod mounts;
mod origins;
mod page;
mod projects;
mod retries;
mod rounds;
mod sandboxes;
mod secrets;
mod sleep;
mod snapshots;
mod sponsor;
mod ssh;
mod store;
mod templates;
mod tenants;
mod tokens;
mod usage;
mod view;
mod volumes;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

pub use cluster::{Leadership, Transferred, transfer};
pub use code::CodeRun;
pub use commands::Attended;
pub use cubes::{Answered, Cube, Lease};
use futures_util::future::join_all;
use glac_host::{Backing, Host, Wanted, internal};
pub use glac_host::{
    Claim, Command, Download, Files, Login, LoginOutput, LoginProgram, LoginSpec, Ports, Tunnel,
    Visit,
};
use glac_types::{Error, TemplateId};
pub use keys::{Caller, Operator};
pub use links::{Link, Site};
pub use sleep::timing_wakes;
pub use ssh::ssh_host_seed;
use tokio::sync::{Mutex, Notify, RwLock, watch};
use tracing::Instrument;

use crate::cubes::{AppRow, Cubes};
use crate::deletion::Reserve;
use crate::drives::DriveRow;
use crate::ledger::Ledger;
use crate::metrics::Metrics;
use crate::secrets::Vault;
use crate::snapshots::SnapshotDetails;
use crate::store::Store;
use crate::templates::{Builder, TemplateRow};
use crate::tenants::Tenants;
use crate::tokens::Mint;
use crate::volumes::VolumeRow;

#[derive(Debug)]
pub struct Config {
    /// For the database and the key to its secrets.
    pub dir: PathBuf,
    /// Holds the operator's key. If it is missing, a new key takes the old one's place.
    pub operator_key_file: PathBuf,
    pub base_size: BaseSize,
    pub site: Site,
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
    host: Host,
    vault: Vault,
    mint: Mint,
    site: Site,
    base_size: BaseSize,
    reserve: Reserve,
    /// Locked before the ledger's books, where both are.
    tenants: Arc<parking_lot::Mutex<Tenants>>,
    changing_tenants: Mutex<()>,
    ledger: Arc<Ledger>,
    metrics: Arc<Metrics>,
    /// Changes with any project's `delete_after_idle_days`.
    idle_limit_changed: watch::Sender<()>,
    /// Rung when a sandbox's `expires_at` has been set.
    expiry_changed: Notify,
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
    /// Returns once every sandbox's status is known again. Some may still be starting.
    pub async fn open(config: Config, host: glac_host::Config) -> anyhow::Result<Arc<Self>> {
        let reserve = Reserve::new(config.dir.join("reserve"));
        reserve.adjust();
        let store = Store::open_sqlite(&config.dir.join("glac.db")).await?;
        keys::install_operator_key(&store, &config.operator_key_file).await?;
        let key_file = config.dir.join("secrets.key");
        let vault = Vault::open(&key_file, store.has_secrets().await?)?;
        store.mark_requests_ended().await?;

        let metrics = Arc::<Metrics>::default();
        let ledger = Arc::new(Ledger::open(store.clone(), metrics.clone()).await?);
        let tenants = Arc::new(Tenants::load(&store).await?.into());

        let sandboxes = store.all_sandboxes().await?;
        let templates: Vec<TemplateRow> = store.all_originals().await?;
        let snapshots = store.all_originals::<SnapshotDetails>().await?;
        let named = store.all_images().await?.into_iter().map(|row| (row.project, row.image));
        let pinned = |row: &TemplateRow| Some((row.project.clone(), row.details.image.clone()?));
        let drives: Vec<DriveRow> = store.all_originals().await?;
        let volumes: Vec<VolumeRow> = store.all_originals().await?;
        let volumes = volumes.iter().map(|row| row.id.to_string());
        let apps: Vec<AppRow> = store.all_originals().await?;
        let wanted = Wanted {
            cubes: apps.iter().map(|row| row.id.clone()).collect(),
            drives: drives.iter().map(|row| row.id.to_string()).chain(volumes).collect(),
            // That project is as old as the database, and cannot be deleted.
            installation: store.ensure_project(tenants::FIRST).await?.to_string(),
            images: named.chain(templates.iter().filter_map(pinned)).collect(),
            sandboxes: sandboxes.iter().map(|row| row.id.clone()).collect(),
            snapshots: snapshots.into_iter().map(|row| row.id).collect(),
        };
        let control = Arc::new(Self {
            host: Host::open(host, wanted).await?,
            base_size: config.base_size,
            expiry_changed: Notify::new(),
            naming_images: Mutex::new(()),
            launching: RwLock::new(()),
            resizing: Mutex::new(()),
            builds: Default::default(),
            cubes: Cubes::default(),
            store,
            vault,
            mint: Mint::new(&fs_err::read(key_file)?),
            site: config.site,
            reserve,
            tenants,
            changing_tenants: Mutex::new(()),
            ledger,
            metrics,
            idle_limit_changed: watch::Sender::new(()),
        });

        // Before any sandbox carries on from a shutdown.
        control.review_caps();
        let serving = apps.iter().filter_map(|row| Some(&row.details.serving()?.template));
        let serving = HashSet::<_>::from_iter(serving);
        for row in templates.into_iter().filter(|row| row.details.failure.is_none()) {
            if row.details.settings.cube.is_none() || serving.contains(&row.id) {
                control.build(row);
            }
        }
        let deleted = control.store.deleted_sandboxes().await?.into_iter().map(|row| row.id);
        let (deleted, mut instances) = (HashSet::<_>::from_iter(deleted), Vec::new());
        let mut of_cubes = Vec::new();
        for row in sandboxes {
            let origin = control.origin_of(&row).await;
            let is_to_carry_on = !deleted.contains(&row.id);
            let backing = Backing { is_to_carry_on, ..control.backing(&row) };
            let instance = control.launch(&row, origin, None, backing).await;
            if is_to_carry_on && row.settings.cube.is_some() {
                of_cubes.push((row, instance.clone()));
            }
            instances.push(instance);
        }
        control.host.collect_garbage();
        tokio::spawn(control.clone().reap());
        join_all(instances.iter().map(|instance| instance.recovered())).await;
        // Only now do they count what sleepers have come to since the ledger was written.
        control.enforce_caps();
        control.host.carry_on();
        control.resume_cubes(apps, of_cubes).await?;
        control.begin_rounds();
        Ok(control)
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
    tokio::spawn(sleep::of_this_request(work).in_current_span()).await.map_err(internal)?
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
