//! The chunk store: snapshots and disks in a folder, with no processes or protocols.
//!
//! Every change is one rename or one unlink of a file that is already whole, so the process may
//! die at any instant.

mod block_map;
mod capture;
mod collect;
mod disk;
mod folder;
mod header;
mod layer;
mod manifest;
mod objects;
mod snapshot;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use fs_err::File;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};

use crate::error::{Context, Error, Result};
use crate::log;
use disk::Commons;
use folder::Folder;
use header::Header;
use objects::Objects;

pub(crate) use disk::Disk;
pub(crate) use folder::remove_if_present;
pub(crate) use header::Epoch;

/// The unit of copy-on-write.
const BLOCK: u64 = 4096;
/// The unit of hashing and sharing: as many blocks as a `u64` has bits.
const CHUNK: u64 = 64 * BLOCK;
/// A layer is one file a little longer than its disk, and ext4 ends files at 16 TiB.
const MAX_SIZE: u64 = 8 << 40;

static ZEROS: [u8; CHUNK as usize] = [0; CHUNK as usize];

/// The names of all disks and snapshots, sorted.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listing {
    pub disks: Vec<String>,
    pub snapshots: Vec<String>,
}

/// Locks are taken in this order: `unreferenced`, a disk's own, `names`, its debt, `index`.
pub(crate) struct Store {
    commons: Commons,
    /// Held shared while objects are stored that nothing refers to yet, and alone by the collector.
    unreferenced: RwLock<()>,
    /// Held to change or list the names of disks and snapshots, and never across a sync.
    names: Mutex<()>,
    index: RwLock<Index>,
}

#[derive(Default)]
struct Index {
    by_name: HashMap<String, Arc<Disk>>,
    by_id: BTreeMap<u64, Arc<Disk>>,
}

impl Index {
    /// Gives `name` to `disk` or to none, and returns the disk that had it.
    fn assign(&mut self, name: &str, disk: Option<Disk>) -> Option<Arc<Disk>> {
        let old = self.by_name.remove(name).and_then(|old| self.by_id.remove(&old.id));
        if let Some(disk) = disk.map(Arc::new) {
            self.by_id.insert(disk.id, disk.clone());
            self.by_name.insert(name.into(), disk);
        }
        old
    }
}

impl Store {
    /// Makes the store's folders, if they are missing.
    pub fn prepare(dir: &Path) -> Result<()> {
        Ok(Folder::at(dir).make()?)
    }

    /// The space that a disk's layer takes. Any process may ask.
    pub fn own_bytes(dir: &Path, name: &str) -> Result<u64> {
        Ok(fs_err::metadata(Folder::at(dir).layer(name)?)?.blocks() * 512)
    }

    pub fn open(dir: &Path, epoch: Epoch) -> Result<Self> {
        let folder = Arc::new(Folder::at(dir));
        let commons = Commons { objects: Arc::new(Objects::new(folder.clone())), folder, epoch };
        let mut index = Index::default();
        for name in folder::names(&commons.folder.layers)? {
            let path = commons.folder.layer(&name)?;
            match Header::read(&File::open(&path)?) {
                Ok(Some(header)) => {
                    index.assign(&name, Some(Disk::new(&name, &header, commons.clone())));
                }
                Ok(None) => fs_err::remove_file(&path)?,
                // One damaged disk must not keep the others from being served.
                Err(error) => log::line(error),
            }
        }
        Ok(Self {
            commons,
            unreferenced: RwLock::new(()),
            names: Mutex::new(()),
            index: index.into(),
        })
    }

    pub fn create(&self, name: &str, snapshot: &str) -> Result<()> {
        let path = self.folder().layer(name)?;
        self.reassign(name, &path, || {
            let (base, size) = self.read_snapshot(snapshot)?;
            // Ids serve as inode numbers, of which 1 is the root's, and as signed offsets.
            let id = (folder::random()? >> 1).max(2);
            let header = Header { id, size, base, epoch: self.commons.epoch };
            let draft = self.folder().draft()?;
            folder::ensure_room(&draft.file, BLOCK as usize)?;
            header.format(&draft.file)?;
            draft.place(&path)?;
            Ok(Some(Disk::new(name, &header, self.commons.clone())))
        })
    }

    pub fn remove_disk(&self, name: &str) -> Result<()> {
        let path = self.folder().layer(name)?;
        self.reassign(name, &path, || remove_if_present(&path).map(|()| None))
    }

    /// Gives the size that the disk then has.
    pub fn grow(&self, name: &str, size: u64) -> Result<u64> {
        if size > MAX_SIZE {
            return Err(Error::other("a disk is at most 8 TiB"));
        }
        let disk = self.disk(name)?;
        // The collector must not read a header that is being written.
        self.storing(|| disk.visit(|disk| disk.grow(size)))?;
        Ok(disk.size())
    }

    pub fn flush(&self, name: &str) -> Result<()> {
        self.disk(name)?.visit(Disk::flush)
    }

    /// Flushes every disk that it can, and reports the first failure.
    pub fn flush_all(&self) -> Result<()> {
        let mut outcome = Ok(());
        for disk in self.disks_after(0) {
            let flushed = disk.visit(Disk::flush);
            if !flushed.as_ref().is_err_and(Error::is_not_found) {
                outcome = outcome.and(flushed.context(format_args!("cannot flush {}", disk.name)));
            }
        }
        outcome
    }

    pub fn has_disk(&self, name: &str) -> Result<bool> {
        Ok(fs_err::exists(self.folder().layer(name)?)?)
    }

    pub fn list(&self) -> Result<Listing> {
        let _names = self.names.lock();
        let Folder { layers, snapshots, .. } = self.folder();
        Ok(Listing { disks: folder::names(layers)?, snapshots: folder::names(snapshots)? })
    }

    pub fn disk(&self, name: &str) -> Result<Arc<Disk>> {
        if let Some(disk) = self.index.read().by_name.get(name) {
            return Ok(disk.clone());
        }
        // A damaged disk is not in the index, and must not pass for a missing one.
        if let Ok(path) = self.folder().layer(name)
            && let Some(file) = folder::if_present(File::open(path))?
        {
            Header::read(&file)?;
        }
        Err(Error::not_found("disk", name))
    }

    pub fn disk_by_id(&self, id: u64) -> Option<Arc<Disk>> {
        self.index.read().by_id.get(&id).cloned()
    }

    /// The disks whose id is above `id`, in order of id.
    pub fn disks_after(&self, id: u64) -> impl Iterator<Item = Arc<Disk>> {
        let next = |id: u64| {
            let above = (Bound::Excluded(id), Bound::Unbounded);
            self.index.read().by_id.range(above).next().map(|(_, disk)| disk.clone())
        };
        std::iter::successors(next(id), move |disk| next(disk.id))
    }

    /// Replaces or removes the layer at `path` through `change`, and retires the disk it held.
    fn reassign(
        &self,
        name: &str,
        path: &Path,
        change: impl FnOnce() -> Result<Option<Disk>>,
    ) -> Result<()> {
        // Freeing a large file is slow. Holding it open puts that off until the lock is released.
        let _old_file = File::open(path);
        let names = self.names.lock();
        let disk = change()?;
        let old = self.index.write().assign(name, disk);
        drop(names);
        if let Some(old) = old {
            old.retire();
        }
        Ok(())
    }

    fn folder(&self) -> &Folder {
        &self.commons.folder
    }
}
