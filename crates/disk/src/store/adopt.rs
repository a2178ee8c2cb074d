//! Coming to refer to a head that another host has stored, in this object store or another.
//!
//! Its owner may replace it at any time, and a sweep would then take its objects. So it is *pinned*
//! in the same step in which it is read, and a sweep that asks this host afterwards spares them. One
//! that has asked before has been told that they are not needed here, and must be waited for.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Store;
use super::collect::Marks;
use super::digest::Digest;
use super::fence::newest_in;
use super::head::Head;
use super::manifest::References;
use super::remote::side_by_side;
use crate::bucket::{Bucket, Version};
use crate::error::{Context, Error, Result};
use crate::location::{Location, Tie};

/// Heads that are in no folder, and whose objects are needed all the same.
#[derive(Default)]
pub(super) struct Pins(Mutex<Vec<(Arc<Head>, Instant)>>);

impl Pins {
    /// It holds for as long as the result is kept.
    pub fn pin(&self, head: Head) -> Arc<Head> {
        let head = Arc::new(head);
        self.add(head.clone(), Instant::now());
        head
    }

    /// Has a pin hold for this long at least.
    pub fn linger(&self, head: &Head, time: Duration) {
        self.add(head.clone().into(), Instant::now() + time);
    }

    pub fn heads(&self) -> Vec<Head> {
        let pins = self.0.lock();
        pins.iter().filter(|pin| holds(pin)).map(|(head, _)| Head::clone(head)).collect()
    }

    fn add(&self, head: Arc<Head>, until: Instant) {
        let mut pins = self.0.lock();
        pins.retain(holds);
        pins.push((head, until));
    }
}

fn holds((head, until): &(Arc<Head>, Instant)) -> bool {
    Arc::strong_count(head) > 1 || Instant::now() < *until
}

impl Store {
    /// Pins the newest head of a name in this host's object store.
    pub(super) fn adopt(
        &self,
        bucket: &Bucket,
        name: &str,
    ) -> Result<Option<(Version, Arc<Head>)>> {
        // Asking takes long in an outage, and mostly finds nothing. The collector need not wait.
        if bucket.versions(name)?.is_empty() {
            return Ok(None);
        }
        let (condemned, found) = self.storing(|| {
            let condemned = self.commons.objects.remote.condemned.in_force();
            Ok((condemned, newest_in(bucket, name)?.map(|it| (it.version, self.pins.pin(it.head)))))
        })?;
        if let Some((_, head)) = found.as_ref().filter(|_| !condemned.is_empty()) {
            let reached = self.mark_in_store(Marks::default(), [&**head].into_iter())?.kept;
            if reached.iter().any(|digest| condemned.contains(digest)) {
                return Err(Error::swept(name));
            }
        }
        Ok(found)
    }

    /// Pins a head of another object store, and copies all that it refers to into this host's.
    pub(super) fn bring_over(
        &self,
        from: &Bucket,
        to: &Bucket,
        head: Head,
        go_on: &(impl Fn() -> Result<()> + Sync),
    ) -> Result<Arc<Head>> {
        let objects = &self.commons.objects;
        // Roots and pages come first, since a sweep sees through them what the pin holds.
        let (head, leaves) = self.storing(|| {
            let roots = head.images().map(|image| image.manifest).collect();
            let mut leaves = self.stage(from, self.stage(from, roots)?)?;
            leaves.extend(head.images().flat_map(|image| &image.patches));
            Ok((self.pins.pin(head), leaves))
        })?;
        side_by_side(&Vec::from_iter(leaves), |&digest| {
            go_on()?;
            objects.relay(from, to, digest)
        })?;
        self.send_objects(to, &head, go_on).map(|()| head)
    }

    /// The object store of another region.
    pub(super) fn neighbour(&self, location: &Location) -> Result<Bucket> {
        let tie = Tie::read(&self.dir)?.ok_or_else(no_store)?;
        tie.neighbour(location).context(&location.url)
    }

    /// Stores here, as unsent, those of these roots or pages that this host's object store is not
    /// known to have. Gives what they refer to.
    fn stage(&self, from: &Bucket, level: HashSet<Digest>) -> Result<HashSet<Digest>> {
        let (objects, below) = (&self.commons.objects, Mutex::new(HashSet::new()));
        side_by_side(&Vec::from_iter(level), |&digest| {
            if !objects.cached_path(digest).exists() {
                let bytes = from.get_object(digest)?;
                let (References::Pages(next) | References::Chunks(next)) =
                    References::decode(digest, &bytes)?;
                objects.write(&objects.path(digest), &bytes)?;
                below.lock().extend(next);
            }
            Ok(())
        })?;
        Ok(below.into_inner())
    }
}

pub(super) fn no_store() -> Error {
    Error::other("this host has no object store")
}
