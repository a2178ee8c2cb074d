//! Storing a disk as it was at one instant, while it goes on being written.
//!
//! The instant costs only a [`Plan`], whose blocks are noted as *owed*. They are stored afterwards,
//! chunk by chunk, and a write to one that is still owed has it stored first. The disk then takes
//! the folded chunks as its base, and its layer lets go of them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::MutexGuard;

use super::block_map::WORDS_PER_PAGE;
use super::blocks::{BlockSet, Blocks};
use super::digest::Digest;
use super::head::{Head, Part};
use super::header::{Header, Replication};
use super::image::Image;
use super::layer::Layer;
use super::manifest::Manifest;
use super::remote::side_by_side;
use super::trail::{Folding, Plan, Trail};
use super::{BLOCK, CHUNK, Disk};
use crate::error::{Error, Result};

/// What a disk owes to the capture under way.
#[derive(Default)]
pub(super) struct Debt {
    /// Of each chunk, the blocks for the patch, or `None` if it is to be folded.
    owed: BTreeMap<u64, Option<Blocks>>,
    /// `None` is a chunk of zeros.
    folded: BTreeMap<u64, Option<Digest>>,
    patched: BTreeMap<u64, Vec<u8>>,
    /// A write must go ahead even if what it replaces cannot be stored. The capture fails instead.
    failure: Option<Error>,
}

impl Debt {
    fn new(plan: &Plan) -> Self {
        let folded = plan.folded.iter().map(|(chunk, _)| (chunk, None));
        let patched = plan.patch.blocks.iter().map(|(chunk, blocks)| (chunk, Some(blocks)));
        Self { owed: folded.chain(patched).collect(), ..Self::default() }
    }

    /// Says whether there was one to pay. It fails only for want of something to be fetched.
    pub fn pay_one(&mut self, layer: &Layer, among: Range<u64>) -> Result<bool> {
        let Some((&chunk, &blocks)) = self.owed.range(among).next() else { return Ok(false) };
        let paid = match blocks {
            None => layer.store_chunk(chunk).map(|digest| _ = self.folded.insert(chunk, digest)),
            Some(it) => read(layer, chunk, it).map(|data| _ = self.patched.insert(chunk, data)),
        };
        match paid {
            Ok(()) => _ = self.owed.remove(&chunk),
            Err(error) if error.wanted().is_some() => return Err(error),
            Err(error) => *self = Self { failure: Some(error), ..Self::default() },
        }
        Ok(true)
    }
}

/// A disk's content at one instant, which is not yet stored. The collector must be held off.
pub(super) struct Instant<'a> {
    disk: &'a Disk,
    trail: MutexGuard<'a, Trail>,
    plan: Plan,
    header: Header,
    base: Arc<Manifest>,
    folding: Folding,
    was_closed: bool,
    is_stored: bool,
}

impl<'a> Instant<'a> {
    pub fn take(disk: &'a Disk, folding: Folding) -> Result<Self> {
        let (mut trail, was_closed) = (disk.trail.lock(), disk.is_closed());
        let (plan, header, base) = disk.shared(|layer| {
            layer.ensure_sound()?;
            let mut changes = disk.changes.lock();
            let fresh = match changes.fresh.take() {
                Some(fresh) => fresh,
                None => {
                    *trail = Trail::default();
                    layer.held(0..u64::MAX)?
                }
            };
            let plan = trail.plan(&fresh, folding, &changes.damaged);
            (changes.fresh, changes.debt) = (Some(BlockSet::default()), Some(Debt::new(&plan)));
            changes.is_noted = false;
            disk.commons.backlog.note_instant(&disk.name);
            Ok((plan, *layer.header(), layer.base().clone()))
        })?;
        Ok(Self { disk, trail, plan, header, base, folding, was_closed, is_stored: false })
    }

    /// Durably. If the disk is replicated, this becomes its head.
    pub fn store(mut self) -> Result<Image> {
        let (disk, objects) = (self.disk, &self.disk.commons.objects);
        let mut batch = objects.batch()?;
        let Debt { folded, patched, .. } = self.collect_debt()?;
        batch.stored.extend(folded.values().flatten());
        let stored_bytes = folded.len() as u64 * CHUNK + self.plan.patch.blocks.count() * BLOCK;
        if !folded.is_empty() {
            self.base = Manifest::store(&self.base.pages, &Vec::from_iter(folded), &mut batch)?;
        }
        let patch = std::mem::take(&mut self.plan.patch);
        if !patch.is_empty() {
            self.trail.patches.push((batch.put(&patch.encode(&patched))?, patch));
        }
        batch.sync()?;
        disk.commons.chores.note_stored(stored_bytes);
        if !self.plan.folded.is_empty() {
            disk.exclusive(|layer| layer.rebase(self.base.clone()))?;
            release(disk, &self.plan.folded)?;
        }

        let image = Image {
            size: self.header.size,
            manifest: self.base.digest,
            patches: self.trail.patches.iter().map(|(digest, _)| *digest).collect(),
            bytes: self.base.count() * CHUNK + self.trail.length() * BLOCK,
            inherited: self.header.inherited,
            replication: self.header.replication,
        };
        if let Folding::Only(_) = self.folding {
            return Ok(image);
        }
        if disk.replication() != Replication::None {
            let head = Head::new([(disk.name.clone(), Part::Disk(image.clone()))].into());
            disk.commons.heads().publish(&disk.name, &head, None)?;
        }
        self.is_stored = true;
        Ok(image)
    }

    fn collect_debt(&self) -> Result<Debt> {
        let (disk, objects) = (self.disk, &self.disk.commons.objects);
        if objects.remote.bucket().is_some() {
            let mut underneath = Vec::new();
            for (chunk, _) in self.plan.folded.iter().filter(|(_, it)| *it != Blocks::ALL) {
                let digest = objects.fetching(|| self.base.chunk(objects, chunk))?;
                underneath.extend(digest.map(|digest| (chunk, digest)));
            }
            side_by_side(&underneath, |&(chunk, digest)| match objects.fetch(&[digest]) {
                // The next attempt leaves it in a patch, so that the rest of the disk is copied.
                Err(error) if error.is_damage() && disk.changes.lock().damaged.insert(chunk) => {
                    Err(Error::unavailable(error.to_string()))
                }
                fetched => fetched,
            })?;
        }
        let pay_one = |layer: &Layer| {
            disk.changes.lock().debt.get_or_insert_default().pay_one(layer, 0..u64::MAX)
        };
        while disk.shared(pay_one)? {}
        let mut debt = disk.changes.lock().debt.take().unwrap_or_default();
        debt.failure.take().map_or(Ok(debt), Err)
    }
}

impl Drop for Instant<'_> {
    fn drop(&mut self) {
        let mut changes = self.disk.changes.lock();
        changes.debt = None;
        // The layer's own map then says what the next capture has to store.
        if !self.is_stored || self.trail.patches.is_empty() {
            (changes.fresh, *self.trail) = (None, Trail::default());
        }
        self.disk.commons.backlog.end_instant(&self.disk.name, self.is_stored);
        drop(changes);
        if self.was_closed {
            self.disk.close();
        }
    }
}

/// Takes out of a disk's base the chunks that have been discarded, so that they can be collected.
/// For a disk that is captured now and then, that happens anyway.
pub(super) fn shed_discarded(disk: &Disk) -> Result<bool> {
    let (objects, _trail) = (&disk.commons.objects, disk.trail.lock());
    let discarded = disk.exclusive(|layer| {
        // It may have come to be replicated this very moment.
        if disk.replication() == Replication::None {
            disk.commons.backlog.note_instant(&disk.name);
            disk.commons.backlog.end_instant(&disk.name, true);
        }
        let mut holes = Vec::new();
        for (chunk, _) in layer.held(0..u64::MAX)?.iter().filter(|(_, it)| *it == Blocks::ALL) {
            if layer.base().chunk(objects, chunk)?.is_some() && !layer.has_data(chunk)? {
                holes.push((chunk, None));
            }
        }
        if !holes.is_empty() {
            let mut batch = objects.batch()?;
            let base = Manifest::store(&layer.base().pages, &holes, &mut batch)?;
            batch.sync()?;
            disk.changes.lock().fresh = None;
            layer.rebase(base)?;
        }
        Ok(holes.len())
    })?;
    Ok(discarded > 0)
}

/// Has the layer let go of these chunks, but for what has been written since the instant.
fn release(disk: &Disk, folded: &BlockSet) -> Result<()> {
    let folded = Vec::from_iter(folded.iter().map(|(chunk, _)| chunk));
    // A page of the map at a time, so that the guest's I/O never waits long.
    for chunks in folded.chunk_by(|a, b| a / WORDS_PER_PAGE == b / WORDS_PER_PAGE) {
        disk.exclusive(|layer| {
            let changes = disk.changes.lock();
            let Some(fresh) = &changes.fresh else { return Ok(()) };
            layer.release(&Vec::from_iter(chunks.iter().map(|&it| (it, !fresh.get(it)))))
        })?;
    }
    Ok(())
}

fn read(layer: &Layer, chunk: u64, blocks: Blocks) -> Result<Vec<u8>> {
    let mut data = vec![0; (blocks.count() * BLOCK) as usize];
    let mut rest = &mut data[..];
    for run in blocks.runs(chunk) {
        let (part, after) = rest.split_at_mut((run.end - run.start) as usize);
        layer.read(run.start, part)?;
        rest = after;
    }
    Ok(data)
}
