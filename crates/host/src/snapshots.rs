//! Snapshots: captures of instances, for other instances to carry on from.
//!
//! A snapshot stays for as long as someone holds it: the control plane, if it has a name for it,
//! and each instance that has yet to be copied from it. A fork is a snapshot that only they hold.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use glac_types::{Error, MAX_MOUNTS, SnapshotId};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, RwLock};

use crate::capture::Original;
use crate::error::{Failure, deleted, internal};
use crate::host::Host;
use crate::images::RootImage;
use crate::instance::Instance;
use crate::layout::ids_in;
use crate::locks::Locks;
use crate::mounts::disks_of;
use crate::shared::Shared;
use crate::sharing::Search;
use crate::stored;

/// Written last and removed first, so a folder without it is no snapshot.
const ABOUT: &str = "snapshot.json";

#[derive(Debug, Default)]
pub struct Snapshots {
    held: Mutex<HashMap<SnapshotId, Weak<Snapshot>>>,
    /// Those that the control plane has. One that could not be read is `None`, and stays on the
    /// disk to be mended or deleted.
    pub kept: Mutex<HashMap<SnapshotId, Option<Arc<Snapshot>>>>,
    fetching: Locks,
    /// Shared while one is being fetched, which nobody holds yet.
    sweeping: RwLock<()>,
}

#[derive(Debug)]
pub struct Snapshot {
    pub id: SnapshotId,
    pub image: Arc<RootImage>,
    pub(crate) original: Original,
    garbage: Arc<Notify>,
}

/// A snapshot that has just been taken, and what it cost.
#[derive(Debug)]
pub struct Taken {
    pub snapshot: Arc<Snapshot>,
    pub pause: Duration,
    pub memory_bytes: u64,
}

#[derive(Serialize, Deserialize)]
struct About {
    image: Arc<RootImage>,
    #[serde(default)]
    mounts: usize,
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        self.garbage.notify_one();
    }
}

impl Host {
    /// Captures an instance that has run. The snapshot goes with its last holder, unless it is kept.
    pub async fn take_snapshot(&self, instance: &Instance) -> Result<Taken, Error> {
        Snapshots::take(&self.shared, instance).await
    }

    pub fn keep_snapshot(&self, snapshot: Arc<Snapshot>) {
        self.shared.snapshots.kept.lock().insert(snapshot.id.clone(), Some(snapshot));
    }

    pub async fn release_snapshot(&self, id: &SnapshotId) -> Result<(), Error> {
        self.shared.snapshots.kept.lock().remove(id);
        self.shared.garbage.notify_one();
        self.shared.unshare(id.as_str()).await.map_err(internal)
    }

    /// Keeps one that an earlier server took. If it is damaged, only its own users suffer.
    pub(crate) fn recover_snapshot(&self, id: SnapshotId) {
        match Snapshots::open(&self.shared, &id) {
            Ok(Some(snapshot)) => self.keep_snapshot(snapshot),
            Ok(None) if self.shared.is_in_a_cluster => {}
            Ok(None) => tracing::error!("the snapshot {id} is missing from the host's folder"),
            Err(error) => {
                tracing::error!("the snapshot {id} cannot be read; mend or delete it: {error:#}");
                self.shared.snapshots.kept.lock().insert(id, None);
            }
        }
    }
}

impl Snapshots {
    pub async fn take(host: &Shared, instance: &Instance) -> Result<Taken, Error> {
        host.layout.check_room()?;
        let image = instance.status().image.ok_or_else(deleted)?;
        let (id, mounts) = (instance.id(), instance.mounts());
        let about = About { image, mounts: mounts.len() };
        let snapshot = hold(host, &mut host.snapshots.held.lock(), SnapshotId::random(), &about);
        let Original { dir, disk, .. } = &snapshot.original;
        let taken = async {
            fs_err::create_dir(dir)?;
            host.settle(&id, &mounts).await?;
            let mut disks = vec![host.disks.capture(id.as_str(), disk).await?];
            for (disk, copy) in
                disks_of(&id, &mounts).into_iter().zip(Vec::from_iter(snapshot.original.slots()))
            {
                disks.push(host.disks.capture(&disk, &copy).await?);
            }
            let (shot, pause) = instance.capture(disks, dir.clone()).await?;
            let memory_bytes = shot.develop().await?.changed_bytes();
            stored::write(&dir.join(ABOUT), &about).await?;
            stored::sync(&host.layout.snapshots()).await?;
            anyhow::Ok((pause, memory_bytes))
        };
        let error = match taken.await {
            Ok((pause, memory_bytes)) => return Ok(Taken { snapshot, pause, memory_bytes }),
            Err(error) => error,
        };
        // A VMM that runs out of room does not say so in a way that can be told from other faults.
        let room = host.layout.check_room();
        // At once, since it may be what has filled the disk. The collector makes sure.
        let _ = remove(host, &snapshot.id).await;
        Err(match error.downcast::<Error>() {
            Ok(refusal) => refusal,
            Err(error) if error.downcast_ref().is_some_and(glac_disk::Error::is_not_found) => {
                deleted()
            }
            Err(error) => room.map_or_else(Into::into, |()| internal(error)),
        })
    }

    pub fn open(host: &Shared, id: &SnapshotId) -> anyhow::Result<Option<Arc<Snapshot>>> {
        let mut held = host.snapshots.held.lock();
        if let Some(snapshot) = held.get(id).and_then(Weak::upgrade) {
            return Ok(Some(snapshot));
        }
        let about = stored::read::<About>(&original(host, id).dir.join(ABOUT))?;
        Ok(about.map(|about| hold(host, &mut held, id.clone(), &about)))
    }

    /// One that may have been taken on another host. It is kept here from now on.
    pub async fn fetch(host: &Shared, id: &SnapshotId) -> anyhow::Result<Arc<Snapshot>> {
        let _alone = host.snapshots.fetching.get(id.as_str()).write_owned().await;
        let _no_sweep = host.snapshots.sweeping.read().await;
        if Self::open(host, id)?.is_none() {
            let dir = original(host, id).dir;
            stored::remove_tree(&dir).await?;
            host.fetch_folder(id.as_str(), &dir, Search::Everywhere).await?;
        }
        let missing = || Failure::to_start(format!("the snapshot {id} is not on its host"));
        let snapshot = Self::open(host, id)?.ok_or_else(missing)?;
        host.snapshots.kept.lock().insert(id.clone(), Some(snapshot.clone()));
        Ok(snapshot)
    }

    /// Removes those that nobody holds or keeps, half-made ones among them.
    pub async fn sweep(host: &Shared) -> anyhow::Result<()> {
        let Ok(_alone) = host.snapshots.sweeping.try_write() else { return Ok(()) };
        for id in ids_in(&host.layout.snapshots())? {
            if host.snapshots.kept.lock().contains_key(&id) {
                continue;
            }
            {
                let mut held = host.snapshots.held.lock();
                if held.get(&id).is_some_and(|snapshot| snapshot.strong_count() > 0) {
                    continue;
                }
                held.remove(&id);
                stored::remove_file(&original(host, &id).dir.join(ABOUT))?;
            }
            remove(host, &id).await?;
        }
        host.snapshots.held.lock().retain(|_, snapshot| snapshot.strong_count() > 0);
        Ok(())
    }
}

/// With as many mounts as it can have.
fn original(host: &Shared, id: &SnapshotId) -> Original {
    Original {
        dir: host.layout.snapshots().join(id.as_str()),
        disk: id.to_string(),
        mounts: MAX_MOUNTS,
    }
}

fn hold(
    host: &Shared,
    held: &mut HashMap<SnapshotId, Weak<Snapshot>>,
    id: SnapshotId,
    about: &About,
) -> Arc<Snapshot> {
    let original = Original { mounts: about.mounts, ..original(host, &id) };
    let (image, garbage) = (about.image.clone(), host.garbage.clone());
    let snapshot = Arc::new(Snapshot { id: id.clone(), image, original, garbage });
    held.insert(id, Arc::downgrade(&snapshot));
    snapshot
}

async fn remove(host: &Shared, id: &SnapshotId) -> anyhow::Result<()> {
    let original = original(host, id);
    for disk in Vec::from_iter(original.slots().chain([original.disk.clone()])) {
        host.disks.remove_snapshot(&disk).await?;
    }
    Ok(stored::remove_tree(&original.dir).await?)
}
