//! Sending heads to the object store, and keeping replicated disks' heads up to date.

use std::sync::Arc;

use parking_lot::Mutex;

use super::capture::{Instant, shed_discarded};
use super::fence::outranked;
use super::head::Head;
use super::header::Replication;
use super::trail::Folding;
use super::{CHUNK, Disk, Store};
use crate::bucket::{Bucket, Version};
use crate::error::{Error, Result};

/// Held to send or pull a name's head. It keeps the version that the object store has it under.
pub(super) type Line = Arc<Mutex<Option<Version>>>;

impl Store {
    pub fn replicate(&self, name: &str, replication: Replication) -> Result<()> {
        let disk = self.disk(name)?;
        // The collector must not read a header that is being written.
        self.storing(|| disk.visit(|disk| disk.replicate(replication)))
    }

    /// What a guest's flush does once its writes are durable here.
    pub fn sync(&self, disk: &Disk) -> Result<()> {
        if disk.replication() != Replication::Sync {
            return Ok(());
        }
        if self.commons.backlog.is_changed(&disk.name) {
            self.storing(|| Instant::take(disk, Folding::WhereItPays)?.store())?;
        }
        self.send(&disk.name)?;
        // One that has been let go meanwhile has nothing left to send, and yet was not sent.
        disk.ensure_present()
    }

    /// Makes one attempt to bring the object store up to date with a disk or a head.
    pub fn catch_up(&self, name: &str) -> Result<()> {
        let backlog = &self.commons.backlog;
        if backlog.lag(name).0.is_none() {
            return Ok(());
        }
        let captured = match self.disk(name) {
            _ if !backlog.is_changed(name) => Ok(()),
            Ok(disk) => self.capture_changes(&disk).inspect_err(|it| self.make_room_after(it)),
            Err(error) => Err(error),
        };
        match captured {
            Err(error) if error.is_not_found() && !self.has_disk(name)? => {
                backlog.note_instant(name);
                backlog.end_instant(name, true);
                self.send(name)
            }
            captured => self.send(name).and(captured),
        }
    }

    /// Removes a head, here at once and from the object store as soon as that can be done.
    pub fn forget(&self, name: &str) -> Result<()> {
        match self.bucket() {
            Some(_) => self.commons.heads().publish(name, &Head::new([].into()), None),
            None => self.commons.heads().remove(name),
        }
    }

    /// The newest head of this name, here or else in the object store. It is kept here from then on,
    /// so in a shared store the name must be this host's, or have no owner.
    pub(super) fn find_head(&self, name: &str) -> Result<Option<Head>> {
        let heads = self.commons.heads();
        let (None, Some(bucket)) = (heads.newest(name)?, self.bucket()) else {
            return heads.newest(name);
        };
        let grip = self.grips.take(name);
        self.on_line(name, |_| {
            if heads.newest(name)?.is_none()
                && let Some((_, head)) = self.adopt(&bucket, name)?
                && !head.parts.is_empty()
            {
                self.keep_as_sent(name, &head, &grip)?;
            }
            heads.newest(name)
        })
    }

    fn capture_changes(&self, disk: &Disk) -> Result<()> {
        // Unlike a capture that someone is waiting for, this gives way to the collector.
        let _storing = self.unreferenced.read();
        let _turn = disk.turn.lock();
        if disk.replication() != Replication::None {
            // Folding takes as much space again until it is done, so without that it goes in steps.
            let layer = Self::usage(&self.dir, &disk.name)?.layer;
            let step = (self.folder().space()?.free / 2 / CHUNK).max(1);
            for _ in 0..layer / (step * CHUNK) {
                Instant::take(disk, Folding::Only(step as usize))?.store()?;
            }
            Instant::take(disk, Folding::WhereItPays)?.store()?;
        } else if disk.visit(shed_discarded)? {
            self.commons.chores.garbage.ring();
        }
        Ok(())
    }

    fn send(&self, name: &str) -> Result<()> {
        let backlog = &self.commons.backlog;
        let Some(bucket) = self.bucket() else {
            backlog.note_sending(name);
            backlog.note_sent(name);
            return Ok(());
        };
        let urgent = Some(backlog.urgent()).filter(|urgent| !urgent.contains(name));
        for name in urgent.iter().flatten().map(String::as_str).chain([name]) {
            self.on_line(name, |line| {
                if let Some(head) = self.commons.heads().begin_sending(name)? {
                    self.send_head(&bucket, name, &self.pins.pin(head), line)?;
                }
                backlog.note_sent(name);
                Ok(())
            })?;
        }
        Ok(())
    }

    fn send_head(
        &self,
        bucket: &Bucket,
        name: &str,
        head: &Head,
        line: &mut Option<Version>,
    ) -> Result<()> {
        let heads = self.commons.heads();
        // In this order, since a name is let go before a new epoch is granted.
        let epoch = || self.tenure().and_then(|epoch| heads.ensure_sending(name).map(|()| epoch));
        if head.parts.is_empty() {
            *line = None;
            // If it was this host's, what outranks it is its next owner's, and is to stay.
            if !self.delete_heads(bucket, name, epoch()?)? && heads.sent(name)?.is_none() {
                return Err(outranked(name));
            }
        } else {
            epoch()?;
            self.send_objects(bucket, head, &|| match !head.is_urgent
                && self.commons.backlog.is_urgent(name)
            {
                true => Err(Error::overtaken(name)),
                false => heads.ensure_sending(name),
            })?;
            let old = line.take().map_or_else(|| bucket.versions(name), |it| Ok(vec![it]))?;
            let version = Version::after(old.last().copied(), epoch()?);
            if old.last() > Some(&version) && !head.is_ownerless {
                return Err(outranked(name));
            }
            self.put_head(bucket, name, head, version, &old)?;
            *line = Some(version);
        }
        self.in_doubt.lock().remove(name);
        let has_shrunk = heads
            .sent(name)
            .ok()
            .flatten()
            .is_some_and(|old| old.bytes() > head.bytes() + (1 << 20));
        heads.end_sending(name, head)?;
        if has_shrunk || head.parts.is_empty() {
            self.commons.chores.garbage.ring();
        }
        Ok(())
    }

    /// Chunks and patches, then pages, then roots. So one that has been sent needs no looking into.
    pub(super) fn send_objects(
        &self,
        bucket: &Bucket,
        head: &Head,
        go_on: &(impl Fn() -> Result<()> + Sync),
    ) -> Result<()> {
        let objects = &self.commons.objects;
        let (mut leaves, mut pages, mut roots) = (Vec::new(), Vec::new(), Vec::new());
        for image in head.images() {
            leaves.extend(&image.patches);
            if !objects.is_unsent(image.manifest) {
                continue;
            }
            roots.push(image.manifest);
            let manifest = objects.fetching(|| objects.manifest(image.manifest))?;
            for page in manifest.pages.iter().filter(|page| objects.is_unsent(page.digest)) {
                pages.push(page.digest);
                leaves.extend(objects.fetching(|| page.entries(objects))?.iter().map(|it| it.1));
            }
        }
        leaves.retain(|digest| objects.is_unsent(*digest));
        [leaves, pages, roots].iter().try_for_each(|level| objects.send(bucket, level, go_on))
    }

    /// Forgets the version that a name was last stored as, unless its line is in use.
    pub(super) fn drop_line(&self, name: &str) {
        let mut lines = self.lines.lock();
        if lines.get(name).is_some_and(|line| Arc::strong_count(line) == 1) {
            lines.remove(name);
        }
    }

    pub(super) fn on_line<T>(
        &self,
        name: &str,
        action: impl FnOnce(&mut Option<Version>) -> Result<T>,
    ) -> Result<T> {
        let line = self.lines.lock().entry(name.into()).or_default().clone();
        let outcome = action(&mut line.lock());
        let mut lines = self.lines.lock();
        if Arc::strong_count(&line) == 2 && line.lock().is_none() {
            lines.remove(name);
        }
        outcome
    }
}
