//! Reading, putting and deleting heads in the object store, so that a stale host does no harm.
//!
//! Each change is made under the epoch of a valid [`Tenure`], adds a version of that epoch, and
//! removes only lower ones. A name's new owner has a higher epoch. So however late a request of the
//! old one arrives, what it adds does not count, and what it removes had ceased to.

use super::Store;
use super::head::Head;
use crate::bucket::{Bucket, Version};
use crate::error::{Error, Result};
use crate::tenure::Tenure;

/// How often a head may be replaced between being listed and being read.
const ATTEMPTS: usize = 8;

/// A name's newest head in some object store.
pub(super) struct Found {
    pub head: Head,
    pub version: Version,
}

impl Store {
    /// Whether other hosts use its object store too.
    pub(super) fn is_shared(&self) -> Result<bool> {
        Ok(Tenure::read(&self.dir)?.is_some())
    }

    /// The epoch under which heads may be changed at this instant.
    pub(super) fn tenure(&self) -> Result<u64> {
        match Tenure::read(&self.dir)? {
            Some(tenure) if tenure.left().is_zero() => {
                Err(Error::unavailable("this host's lease has run out"))
            }
            tenure => Ok(tenure.map_or(0, |tenure| tenure.epoch)),
        }
    }

    /// Puts a head whose objects are there, and retires those of `old` that it outranks.
    pub(super) fn put_head(
        &self,
        bucket: &Bucket,
        name: &str,
        head: &Head,
        version: Version,
        old: &[Version],
    ) -> Result<()> {
        let bytes = head.encode()?;
        self.tenure()?;
        if let Err(error) = bucket.put_head(name, version, bytes) {
            // It may arrive yet, and then needs its objects.
            match self.is_shared()? {
                true => self.pins.linger(head, bucket.lateness()),
                false => _ = self.in_doubt.lock().insert(name.into()),
            }
            return Err(error);
        }
        // Had the tenure run out meanwhile, the next owner might have looked before this arrived.
        self.tenure()?;
        bucket.retire_heads(name, &old[..old.partition_point(|it| *it < version)]);
        Ok(())
    }

    /// Deletes a name's heads, but for those of a later epoch. Says whether that was all of them.
    pub(super) fn delete_heads(&self, bucket: &Bucket, name: &str, epoch: u64) -> Result<bool> {
        let versions = bucket.versions(name)?;
        // In their order, so that an earlier one never comes to count.
        for version in versions.iter().filter(|version| version.epoch <= epoch) {
            self.tenure()?;
            bucket.delete_head(name, *version)?;
        }
        Ok(versions.last().is_none_or(|version| version.epoch <= epoch))
    }
}

/// What a host says that has found a head of a later epoch than its own. It is either stale, or has
/// yet to hear of that epoch.
pub(super) fn outranked(name: &str) -> Error {
    Error::unavailable(format!("{name} has been stored under a later epoch than this host's"))
}

pub(super) fn newest_in(bucket: &Bucket, name: &str) -> Result<Option<Found>> {
    for _ in 0..ATTEMPTS {
        let Some(&version) = bucket.versions(name)?.last() else { return Ok(None) };
        if let Some(bytes) = bucket.get_head(name, version)? {
            let head = Head::decode(&bytes, format_args!("the head {name} in the object store"))?;
            return Ok(Some(Found { head, version }));
        }
    }
    Err(Error::unavailable(format!("the head {name} is replaced faster than it can be read")))
}
