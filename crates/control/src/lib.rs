//! Glac's control plane: who may do what, and what should exist.
//!
//! It records each wish in the database first and then hands it to the host. After a crash it
//! hands them all over again, which is the whole of recovery. It never touches a host's files.

mod commands;
mod creation;
mod deletion;
mod images;
mod keys;
mod page;
mod sandboxes;
mod secrets;
mod store;
mod view;

use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::join_all;
pub use glac_host::{Command, Download, Files};
use glac_host::{Host, internal};
use glac_types::Error;
pub use keys::Caller;
use tokio::sync::{Mutex, Notify, RwLock};

use crate::deletion::Reserve;
use crate::secrets::Vault;
use crate::store::Store;

#[derive(Debug)]
pub struct Config {
    /// For the database and the key to its secrets.
    pub dir: PathBuf,
    /// Holds the operator's key. If it is missing, a new key takes the old one's place.
    pub operator_key_file: PathBuf,
    pub base_size: BaseSize,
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
    base_size: BaseSize,
    reserve: Reserve,
    /// Rung when a sandbox's `expires_at` has been set.
    expiry_changed: Notify,
    /// Held to change what an image's name means, and to clear away what it meant before.
    naming_images: Mutex<()>,
    /// Shared from recording a sandbox until launching it.
    launching: RwLock<()>,
}

impl Control {
    /// Returns once every sandbox's status is known again. Some may still be starting.
    pub async fn open(config: Config, host: glac_host::Config) -> anyhow::Result<Arc<Self>> {
        let reserve = Reserve::new(config.dir.join("reserve"));
        reserve.adjust();
        let store = Store::open_sqlite(&config.dir.join("glac.db")).await?;
        keys::install_operator_key(&store, &config.operator_key_file).await?;
        let vault = Vault::open(&config.dir.join("secrets.key"), store.has_secrets().await?)?;
        store.mark_requests_ended().await?;

        let images = store.all_images().await?;
        let images: Vec<_> = images.into_iter().map(|row| (row.project, row.image)).collect();
        let control = Arc::new(Self {
            host: Host::open(host, &images).await?,
            base_size: config.base_size,
            expiry_changed: Notify::new(),
            naming_images: Mutex::new(()),
            launching: RwLock::new(()),
            store,
            vault,
            reserve,
        });

        let mut instances = Vec::new();
        for row in control.store.all_sandboxes().await? {
            instances.push(control.launch(&row).await);
        }
        tokio::spawn(control.clone().reap());
        join_all(instances.iter().map(|instance| instance.recovered())).await;
        Ok(control)
    }
}

/// Runs work that must not stop half way when its caller hangs up.
async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> Result<T, Error> {
    tokio::spawn(work).await.map_err(internal)?
}
