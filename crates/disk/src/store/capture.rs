//! Storing a disk as it was at one instant, while it goes on being written.
//!
//! The instant costs only a look at the block map: the chunks that differ from the base are noted
//! as *owed*. They are stored afterwards, one by one, and a write to one that is still owed has it
//! stored first.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::layer::Layer;
use super::manifest::Manifest;
use super::objects::Digest;
use super::{CHUNK, Disk, Store};
use crate::error::{Error, Result};
use crate::log;

/// What a disk owes to the capture under way.
#[derive(Default)]
pub(super) struct Debt {
    owed: BTreeSet<u64>,
    /// `None` is a chunk of zeros.
    paid: BTreeMap<u64, Option<Digest>>,
    /// A write must go ahead even if what it replaces cannot be stored. The capture fails instead.
    failure: Option<Error>,
    is_outdated: bool,
}

impl Debt {
    /// Stores what is owed of `bytes`, which are about to change.
    pub fn settle(&mut self, layer: &Layer, bytes: Range<u64>) {
        self.is_outdated = true;
        let chunks = bytes.start / CHUNK..bytes.end.div_ceil(CHUNK);
        while self.pay_one(layer, chunks.clone()) {}
    }

    /// Says whether there was one to store.
    fn pay_one(&mut self, layer: &Layer, among: Range<u64>) -> bool {
        let Some(chunk) = self.owed.extract_if(among, |_| true).next() else { return false };
        match layer.store_chunk(chunk) {
            Ok(digest) => drop(self.paid.insert(chunk, digest)),
            Err(error) => (self.failure, self.owed) = (Some(error), BTreeSet::new()),
        }
        true
    }
}

impl Store {
    /// `cue` is called three times, and waits for the word to go on: before the instant is taken,
    /// before its chunks are stored, and before the snapshot gets its name.
    pub fn capture(&self, disk: &str, snapshot: &str, cue: impl Fn() -> Result<()>) -> Result<()> {
        let path = self.folder().snapshot(snapshot)?;
        let disk = self.disk(disk)?;
        let capture = |disk: &Disk| {
            let _alone = disk.capturing.lock();
            let published = self.publish(&path, || store_instant(disk, &cue), &cue);
            // The snapshot stands whether or not this works, and so does the disk.
            if let Ok(manifest) = published
                && let Err(error) = self.rebase_if_unchanged(disk, manifest)
            {
                log::line(format_args!("disk {} keeps its layer: {error}", disk.name));
            }
            *disk.debt.lock() = None;
            published.map(drop)
        };
        self.storing(|| disk.visit(capture))
    }

    fn rebase_if_unchanged(&self, disk: &Disk, manifest: Digest) -> Result<()> {
        let has_use = || {
            disk.debt.lock().as_ref().is_some_and(|debt| !debt.is_outdated && !debt.paid.is_empty())
        };
        if !has_use() {
            return Ok(());
        }
        let draft = self.empty_layer(disk, manifest)?;
        disk.exclusive(|| {
            let _names = self.names.lock();
            if has_use() && self.disk_by_id(disk.id).is_some() {
                draft.place(&self.folder().layer(&disk.name)?)?;
            }
            Ok(())
        })
    }
}

/// Gives the manifest of the whole disk, and the chunks that it has stored for it.
fn store_instant(disk: &Disk, cue: impl Fn() -> Result<()>) -> Result<(Manifest, Vec<Digest>)> {
    cue()?;
    let (base, size) = disk.shared(|layer| {
        *disk.debt.lock() = Some(Debt { owed: layer.changed_chunks()?, ..Debt::default() });
        Ok((layer.base(), disk.size()))
    })?;
    cue()?;

    let pay_one =
        |layer: &Layer| Ok(disk.debt.lock().get_or_insert_default().pay_one(layer, 0..u64::MAX));
    while disk.shared(pay_one)? {}
    let mut debt = disk.debt.lock();
    let Debt { paid, failure, .. } = debt.get_or_insert_default();
    let changes: Vec<_> = paid.iter().map(|(chunk, digest)| (*chunk, *digest)).collect();
    let manifest = Manifest { size, ..base.with(&changes) };
    failure.take().map_or_else(|| Ok((manifest, paid.values().flatten().copied().collect())), Err)
}
