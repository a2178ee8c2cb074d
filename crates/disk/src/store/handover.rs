//! Names changing hands among the hosts of a cluster.
//!
//! Only a name's owner has a disk or a head of it in its folder, so what is there is never stale.
//! Any other host goes by the object store each time, and keeps nothing under that name.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use super::adopt::no_store;
use super::fence::{Found, newest_in, outranked};
use super::head::{Head, Part};
use super::image::Image;
use super::{Store, folder};
use crate::bucket::{Bucket, Version};
use crate::error::{Error, Result};
use crate::location::Location;

/// The calls that are bringing a name to this host. One may be waiting for the object store long
/// after its caller has given up, and must not bring back what has been let go meanwhile.
#[derive(Default)]
pub(super) struct Grips(Mutex<HashMap<String, Weak<AtomicBool>>>);

pub(super) struct Grip<'a> {
    name: &'a str,
    is_let_go: Arc<AtomicBool>,
}

impl Grips {
    pub fn take<'a>(&self, name: &'a str) -> Grip<'a> {
        let mut grips = self.0.lock();
        grips.retain(|_, grip| grip.strong_count() > 0);
        let is_let_go = grips.get(name).and_then(Weak::upgrade).unwrap_or_default();
        grips.insert(name.into(), Arc::downgrade(&is_let_go));
        Grip { name, is_let_go }
    }

    fn loosen(&self, name: &str) {
        if let Some(is_let_go) = self.0.lock().remove(name).and_then(|grip| grip.upgrade()) {
            is_let_go.store(true, Ordering::SeqCst);
        }
    }
}

impl Grip<'_> {
    pub fn check(&self) -> Result<()> {
        if self.is_let_go.load(Ordering::SeqCst) {
            Err(Error::overtaken(self.name))
        } else {
            Ok(())
        }
    }
}

impl Store {
    /// Makes this host the owner of a name, as the highest of its heads in any of the stores has it.
    /// Gives the time at which that state was first stored.
    pub fn take_over(&self, name: &str, elsewhere: &[Location]) -> Result<Option<SystemTime>> {
        let bucket = self.bucket().ok_or_else(no_store)?;
        // Were it read later, a call that has been given up on could outrank the next owner.
        let epoch = self.tenure()?;
        self.let_go(name)?;
        let grip = self.grips.take(name);
        self.on_line(name, |line| {
            *line = None;
            let old = bucket.versions(name)?;
            let foreign = self.highest_elsewhere(name, elsewhere)?;
            let found = match foreign.filter(|(_, it)| Some(&it.version) > old.last()) {
                Some((_, found)) if found.version.epoch > epoch => return Err(outranked(name)),
                Some((from, Found { head, version })) => {
                    Some((version, self.bring_over(&from, &bucket, head, &|| grip.check())?))
                }
                None => self.adopt(&bucket, name)?,
            };
            let highest = found.as_ref().map(|(version, _)| *version);
            if highest.is_some_and(|highest| highest.epoch > epoch) {
                return Err(outranked(name));
            }
            // Even having no head is put on record, or the old owner's first might yet come to count.
            let head = self.pins.pin(match &found {
                Some((version, head)) => Head::clone(head).first_stored_at(version.number),
                None => Head::new([].into()),
            });
            let version = Version::after(highest, epoch);
            grip.check()?;
            self.put_head(&bucket, name, &head, version, &old)?;
            if head.parts.is_empty() {
                return Ok(None);
            }
            self.keep_as_sent(name, &head, &grip)?;
            *line = Some(version);
            Ok(head.stored_at.map(|at| SystemTime::UNIX_EPOCH + Duration::from_micros(at)))
        })
    }

    /// Removes all trace of a name from this host, durably, and leaves the object store alone. A
    /// send that is under way is not waited for: it puts no head that it has not begun to.
    pub fn let_go(&self, name: &str) -> Result<()> {
        self.grips.loosen(name);
        let (dirs, name) = (self.folder(), folder::checked(name)?);
        let places = || [&dirs.layers].into_iter().chain(dirs.of_heads());
        let was_here = places().any(|dir| dir.join(name).exists());
        // The disk goes first, since it could publish another head.
        self.remove_disk(name)?;
        self.commons.heads().remove(name)?;
        self.commons.backlog.clear(name);
        self.drop_line(name);
        was_here.then(|| self.commons.chores.garbage.ring());
        Ok(places().try_for_each(|dir| folder::sync_directory(dir))?)
    }

    /// Deletes a name's heads in other regions' stores, but for those of a later epoch. It does
    /// so in all that answer, and reports the first failure.
    pub fn forget_elsewhere(&self, name: &str, elsewhere: &[Location]) -> Result<()> {
        let (name, epoch) = (folder::checked(name)?, self.tenure()?);
        let forget = |location| self.delete_heads(&self.neighbour(location)?, name, epoch);
        Vec::from_iter(elsewhere.iter().map(forget)).into_iter().try_for_each(|it| it.map(drop))
    }

    /// Runs `action` on a disk as its newest head has it, whoever owns that.
    pub(super) fn borrow_disk<T>(
        &self,
        name: &str,
        action: impl FnOnce(&Image) -> Result<T>,
    ) -> Result<T> {
        let heads = self.commons.heads();
        let head = match (
            self.storing(|| Ok(heads.newest(name)?.map(|it| self.pins.pin(it))))?,
            self.bucket(),
        ) {
            (None, Some(bucket)) => self.adopt(&bucket, name)?.map(|(_, head)| head),
            (own, _) => own,
        };
        match head.as_ref().and_then(|head| head.parts.get(name)) {
            Some(Part::Disk(image)) => self.storing(|| action(image)),
            _ => Err(Error::not_found("disk", name)),
        }
    }

    /// Records a head that the object store has, unless its name has been let go.
    pub(super) fn keep_as_sent(&self, name: &str, head: &Head, grip: &Grip) -> Result<()> {
        self.storing(|| {
            let draft = self.folder().durable_draft(&head.encode()?)?;
            let _moving = self.commons.tickets.lock();
            grip.check()?;
            draft.place(&self.folder().heads.join(name))
        })
    }

    fn highest_elsewhere(
        &self,
        name: &str,
        elsewhere: &[Location],
    ) -> Result<Option<(Bucket, Found)>> {
        let mut all = Vec::new();
        for location in elsewhere {
            let bucket = self.neighbour(location)?;
            all.extend(newest_in(&bucket, name)?.map(|found| (bucket, found)));
        }
        Ok(all.into_iter().max_by_key(|(_, found)| found.version))
    }
}
