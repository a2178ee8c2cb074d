//! Moving objects to and from the object store, one mover for each object at a time.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::thread;

use parking_lot::{Condvar, Mutex, RwLock};

use super::chores::Bell;
use super::condemned::{Condemned, Watch};
use super::digest::Digest;
use super::folder;
use super::objects::Objects;
use crate::bucket::Bucket;
use crate::error::{Error, Result};

/// How many objects one caller moves side by side.
const WIDTH: usize = 16;

#[derive(Default)]
pub struct Remote {
    bucket: RwLock<Option<Arc<Bucket>>>,
    claims: Mutex<Claims>,
    released: Condvar,
    /// What the cache held when it was last trimmed, and all that has come into it since.
    pub cached_bytes: AtomicU64,
    pub cache_limit: AtomicU64,
    /// Rung when that may be too much.
    pub crowded: Bell,
    pub condemned: Condemned,
}

#[derive(Default)]
struct Claims {
    /// Being sent, fetched or deleted.
    busy: HashSet<Digest>,
    /// During a sweep of the object store: all that have been sent or fetched since it began.
    moved: Option<HashSet<Digest>>,
}

/// The sole right to move or delete some objects.
pub struct Claim<'a> {
    remote: &'a Remote,
    pub digests: Vec<Digest>,
}

/// A sweep of the object store, which spares whatever is moved while it lasts.
pub struct Sweep<'a>(&'a Remote);

impl Remote {
    pub fn bucket(&self) -> Option<Arc<Bucket>> {
        self.bucket.read().clone()
    }

    pub fn set_bucket(&self, bucket: Option<Bucket>) {
        let _old = std::mem::replace(&mut *self.bucket.write(), bucket.map(Arc::new));
        self.crowded.ring();
    }

    pub fn begin_sweep(&self) -> Sweep<'_> {
        self.claims.lock().moved = Some(HashSet::new());
        Sweep(self)
    }

    fn claim(&self, digest: Digest) -> Claim<'_> {
        let mut claims = self.claims.lock();
        while !claims.busy.insert(digest) {
            self.released.wait(&mut claims);
        }
        Claim { remote: self, digests: vec![digest] }
    }

    fn note_cached(&self, bytes: usize) {
        let cached = self.cached_bytes.fetch_add(bytes as u64, Ordering::Relaxed);
        if cached > self.cache_limit.load(Ordering::Relaxed) {
            self.crowded.ring();
        }
    }
}

impl Sweep<'_> {
    /// Claims those of these that may be deleted.
    pub fn condemn(&self, digests: &[Digest]) -> Claim<'_> {
        let Claims { busy, moved } = &mut *self.0.claims.lock();
        let unmoved = digests.iter().filter(|it| !moved.as_ref().is_some_and(|m| m.contains(it)));
        Claim { remote: self.0, digests: unmoved.copied().filter(|it| busy.insert(*it)).collect() }
    }
}

impl Drop for Sweep<'_> {
    fn drop(&mut self) {
        self.0.claims.lock().moved = None;
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let Claims { busy, moved } = &mut *self.remote.claims.lock();
        self.digests.iter().for_each(|digest| _ = busy.remove(digest));
        moved.iter_mut().for_each(|moved| moved.extend(&self.digests));
        self.remote.released.notify_all();
    }
}

impl Objects {
    /// Runs `action` until it no longer asks for something that has to be fetched.
    pub fn fetching<T>(&self, mut action: impl FnMut() -> Result<T>) -> Result<T> {
        loop {
            match action() {
                Err(error) if let Some(digest) = error.wanted() => self.fetch(&[digest])?,
                outcome => return outcome,
            }
        }
    }

    /// Brings into the cache those of these that are not on this host.
    pub fn fetch(&self, digests: &[Digest]) -> Result<()> {
        let Some(bucket) = self.remote.bucket() else { return Ok(()) };
        let is_absent = |it: &Digest| !self.is_unsent(*it) && !self.cached_path(*it).exists();
        side_by_side(&Vec::from_iter(digests.iter().copied().filter(is_absent)), |&digest| {
            let _alone = self.remote.claim(digest);
            if !is_absent(&digest) {
                return Ok(());
            }
            let watch = self.remote.condemned.watch();
            self.keep(digest, &bucket.get_object(digest)?, &watch)
        })
    }

    /// Copies a chunk or a patch from another object store into this host's, unless it is here.
    pub fn relay(&self, from: &Bucket, to: &Bucket, digest: Digest) -> Result<()> {
        let _alone = self.remote.claim(digest);
        if self.is_unsent(digest) || self.cached_path(digest).exists() {
            return Ok(());
        }
        let (bytes, watch) = (from.get_object(digest)?, self.remote.condemned.watch());
        self.remote.condemned.check_upload(digest)?;
        to.put_object(digest, &bytes)?;
        self.keep(digest, &bytes, &watch)
    }

    /// Caches what the object store has. If a sweep may be taking it from there, it counts as unsent.
    fn keep(&self, digest: Digest, bytes: &[u8], watch: &Watch) -> Result<()> {
        self.remote.note_cached(bytes.len());
        let written = match watch.assure(digest, bytes) {
            Some(_assurance) => self.write(&self.cached_path(digest), bytes),
            None => self.write(&self.path(digest), bytes),
        };
        written.map_err(|error| {
            self.remote.crowded.ring();
            if error.is_disk_full() { Error::unavailable(error.to_string()) } else { error }
        })
    }

    pub fn is_unsent(&self, digest: Digest) -> bool {
        self.path(digest).exists()
    }

    /// Puts these in the object store, for as long as `go_on` agrees. All that they refer to must be
    /// there already.
    pub fn send(
        &self,
        bucket: &Bucket,
        digests: &[Digest],
        go_on: &(impl Fn() -> Result<()> + Sync),
    ) -> Result<()> {
        side_by_side(digests, |&digest| {
            let _alone = self.remote.claim(digest);
            if !self.is_unsent(digest) {
                return Ok(());
            }
            go_on()?;
            self.remote.condemned.check_upload(digest)?;
            let (bytes, cached) = (self.load(digest)?, self.cached_path(digest));
            bucket.put_object(digest, &bytes)?;
            cached.parent().map(fs_err::create_dir_all).transpose()?;
            folder::if_present(fs_err::rename(self.path(digest), cached))?;
            self.remote.note_cached(bytes.len());
            Ok(())
        })
    }
}

/// Stops at the first failure.
pub fn side_by_side<T: Sync>(items: &[T], action: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
    let (next, outcome) = (AtomicUsize::new(0), Mutex::new(Ok(())));
    let work = || {
        while let Some(item) = items.get(next.fetch_add(1, Ordering::Relaxed)) {
            if let Err(error) = action(item) {
                next.store(items.len(), Ordering::Relaxed);
                *outcome.lock() = Err(error);
            }
        }
    };
    thread::scope(|scope| {
        for _ in 1..items.len().min(WIDTH) {
            // With fewer threads it only takes longer.
            let _ = thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    outcome.into_inner()
}
