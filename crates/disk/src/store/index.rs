//! A store's disks by name and by id: making, finding and removing them.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::path::Path;
use std::sync::Arc;

use fs_err::File;

use super::folder::{self, if_present, remove_if_present};
use super::header::Header;
use super::{BLOCK, Disk, MAX_SIZE, Store};
use crate::error::{Context, Error, Result};

#[derive(Default)]
pub(super) struct Index {
    pub by_name: HashMap<String, Arc<Disk>>,
    by_id: BTreeMap<u64, Arc<Disk>>,
}

impl Index {
    /// Gives `name` to `disk` or to none, and returns the disk that had it.
    pub fn assign(&mut self, name: &str, disk: Option<Arc<Disk>>) -> Option<Arc<Disk>> {
        let old = self.by_name.remove(name).and_then(|old| self.by_id.remove(&old.id));
        if let Some(disk) = disk {
            self.by_id.insert(disk.id, disk.clone());
            self.by_name.insert(name.into(), disk);
        }
        old
    }
}

impl Store {
    pub fn create(&self, name: &str, snapshot: &str) -> Result<()> {
        let path = self.folder().layer(name)?;
        self.reassign(name, &path, || {
            let it = self.read_snapshot(snapshot)?;
            let header = Header::new(it.size, it.manifest, it.chunks, self.commons.epoch)?;
            let draft = self.folder().draft()?;
            folder::ensure_room(&draft.file, BLOCK as usize)?;
            header.format(&draft.file)?;
            draft.place(&path)?;
            Ok(Some(Disk::new(name, &header, self.commons.clone()).into()))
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

    pub fn disk(&self, name: &str) -> Result<Arc<Disk>> {
        if let Some(disk) = self.index.read().by_name.get(name) {
            return Ok(disk.clone());
        }
        // A damaged disk is not in the index, and must not pass for a missing one.
        if let Ok(path) = self.folder().layer(name)
            && let Some(file) = if_present(File::open(path))?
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
    pub(super) fn reassign(
        &self,
        name: &str,
        path: &Path,
        change: impl FnOnce() -> Result<Option<Arc<Disk>>>,
    ) -> Result<()> {
        // Freeing a large file is slow. Holding it open puts that off until the lock is released.
        let _old_file = File::open(path);
        let names = self.names.lock();
        let disk = change()?;
        let id = disk.as_ref().map(|disk| disk.id);
        let old = self.index.write().assign(name, disk);
        drop(names);
        if let Some(old) = old.filter(|old| Some(old.id) != id) {
            old.retire();
        }
        Ok(())
    }
}
