//! Sending heads to the object store, and keeping replicated disks' heads up to date.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::capture::{Instant, shed_discarded};
use super::checkpoint::note_in;
use super::head::Head;
use super::header::Replication;
use super::trail::Folding;
use super::{CHUNK, Disk, Store};
use crate::bucket::Bucket;
use crate::error::{Error, Result};

/// Held to send or pull a name's head. It keeps the number that the object store has it under.
pub(super) type Line = Arc<Mutex<Option<u64>>>;

/// How a disk or a checkpoint stands with the object store.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    /// The age of its oldest change that is not there yet.
    pub behind: Option<Duration>,
    /// What is there of it, before compression and sharing. Without an object store: what is here.
    pub bytes: u64,
    /// Why it is not being sent, or could not be read.
    pub error: Option<String>,
    /// The [note](crate::NOTE) of its newest head.
    pub note: Option<String>,
    /// That of the newest which is in the object store, or without one, here.
    pub stored_note: Option<String>,
}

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
        self.send(&disk.name)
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

    pub fn standing(&self, name: &str) -> Result<Standing> {
        let (heads, disk) = (self.commons.heads(), self.disk(name).ok());
        let newest = if disk.is_some() { None } else { self.find_head(name)? };
        let note = newest.as_ref().and_then(note_in);
        let fault = disk.as_ref().and_then(|disk| disk.fault.lock().clone());
        let bytes_in =
            |head: Option<&Head>| head.iter().flat_map(|it| it.images()).map(|it| it.bytes).sum();
        if self.bucket().is_none() {
            let bytes = match disk {
                Some(_) => Self::usage(&self.dir, name)?.all,
                None => bytes_in(newest.as_ref()),
            };
            return Ok(Standing {
                behind: None,
                bytes,
                error: fault,
                stored_note: note.clone(),
                note,
            });
        }
        // In this order, so that nothing is said to be sent that the head does not show.
        let ((behind, error), sent) = (self.commons.backlog.lag(name), heads.sent(name)?);
        let (bytes, stored_note) = (bytes_in(sent.as_ref()), sent.as_ref().and_then(note_in));
        Ok(Standing { behind, bytes, error: error.or(fault), note, stored_note })
    }

    /// The newest head of this name, here or else in the object store.
    pub(super) fn find_head(&self, name: &str) -> Result<Option<Head>> {
        let heads = self.commons.heads();
        let (None, Some(bucket)) = (heads.newest(name)?, self.bucket()) else {
            return heads.newest(name);
        };
        self.on_line(name, |_| {
            if let Some(number) = bucket.versions(name)?.last()
                && heads.newest(name)?.is_none()
                && let Some(bytes) = bucket.get_head(name, *number)?
            {
                Head::decode(&bytes, format_args!("the head {name} in the object store"))?;
                self.storing(|| {
                    self.folder().durable_draft(&bytes)?.place(&self.folder().heads.join(name))
                })?;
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
            self.on_line(name, |number| {
                if let Some(head) = self.commons.heads().begin_sending(name)? {
                    self.send_head(&bucket, name, &head, number)?;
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
        number: &mut Option<u64>,
    ) -> Result<()> {
        let heads = self.commons.heads();
        if head.parts.is_empty() {
            *number = None;
            bucket.delete_heads(name, &bucket.versions(name)?)?;
        } else {
            self.send_objects(bucket, name, head)?;
            // Each goes under a new number, so a request that arrives late can overwrite nothing.
            let old = number.take().map_or_else(|| bucket.versions(name), |it| Ok(vec![it]))?;
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
            let new = old.last().map_or(now, |last| now.max(last + 1));
            let put = bucket.put_head(name, new, head.encode()?);
            put.inspect_err(|_| _ = self.in_doubt.lock().insert(name.into()))?;
            *number = Some(new);
            bucket.retire_heads(name, &old);
        }
        self.in_doubt.lock().remove(name);
        let bytes = |head: &Head| head.images().map(|image| image.bytes).sum::<u64>();
        let has_shrunk = heads
            .sent(name)
            .ok()
            .flatten()
            .is_some_and(|old| bytes(&old) > bytes(head) + (1 << 20));
        heads.end_sending(name, head)?;
        if has_shrunk || head.parts.is_empty() {
            self.commons.chores.garbage.ring();
        }
        Ok(())
    }

    /// Chunks and patches, then pages, then roots. So one that has been sent needs no looking into.
    fn send_objects(&self, bucket: &Bucket, name: &str, head: &Head) -> Result<()> {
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
        let go_on = || match !head.is_urgent && self.commons.backlog.is_urgent(name) {
            true => Err(Error::overtaken(name)),
            false => Ok(()),
        };
        [leaves, pages, roots].iter().try_for_each(|level| objects.send(bucket, level, &go_on))
    }

    fn on_line<T>(
        &self,
        name: &str,
        action: impl FnOnce(&mut Option<u64>) -> Result<T>,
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
