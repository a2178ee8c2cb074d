//! Mark and sweep, in the object store, while uploads and forks go on.
//!
//! An object there is in use if a head there refers to it, or anything on this host does. The marks
//! are taken at an instant at which nothing is being stored, and the cache then loses all that is not
//! marked. So whatever is referred to from then on is either marked, or has to be sent anew, and an
//! object that is sent during a sweep is spared by it.
//!
//! That takes one host to a store. A shared one has a [joint sweep](super::joint_sweep) instead.

use std::collections::HashMap;
use std::thread::sleep;

use parking_lot::Mutex;

use super::Store;
use super::collect::Marks;
use super::digest::Digest;
use super::head::Head;
use super::remote::side_by_side;
use crate::bucket::{Bucket, Version};
use crate::error::{Context, Error, Result};
use crate::log;

/// As many as S3 deletes in one request.
pub(super) const BATCH: usize = 1000;

pub(super) type Seen = HashMap<(String, Version), Head>;

impl Store {
    /// Collects here and, unless that is shared, in the object store. Only one may run at a time.
    pub fn collect_everywhere(&self) -> Result<()> {
        let (Some(bucket), false) = (self.bucket(), self.is_shared()?) else {
            return self.collect().map(drop);
        };
        // A head that goes meanwhile may have been forked just before. One that comes may have
        // been followed by another here.
        let mut heads = Seen::new();
        let before =
            bucket.check_identity().and_then(|()| self.read_heads(&bucket, &mut heads, |_| true));
        let alone = self.hold_off_storing();
        let (sweep, (_, marks)) =
            (self.commons.objects.remote.begin_sweep(), self.collect_alone(&alone)?);
        drop(alone);
        before?;
        if let Some(name) = self.in_doubt.lock().iter().next() {
            return Err(Error::unavailable(format!("a head of {name} may still be on its way")));
        }
        self.read_heads(&bucket, &mut heads, |_| true)?;
        let kept = self.mark_in_store(marks, heads.values())?.kept;

        let garbage = bucket.list_objects(|digest| !kept.contains(digest))?;
        for digests in garbage.chunks(BATCH) {
            if self.is_shared()? {
                break;
            }
            let claim = sweep.condemn(digests);
            // A request that has failed may yet take effect. Until then, none may be sent again.
            bucket.delete_objects(&claim.digests).inspect_err(|_| sleep(bucket.lateness()))?;
        }
        Ok(())
    }

    /// Brings to this host every head in the object store, and every object that is in use.
    pub fn gather(&self) -> Result<()> {
        let Some(bucket) = self.bucket() else { return Ok(()) };
        if self.is_shared()? {
            return Err(Error::other(
                "this host is in a cluster, whose data is in its object store",
            ));
        }
        let names = Vec::from_iter(bucket.list_heads()?.into_keys());
        side_by_side(&names, |name| self.find_head(name).map(drop))?;
        let objects = &self.commons.objects;
        let kept = Vec::from_iter(self.mark_in_store(self.mark()?, [].iter())?.kept);
        side_by_side(&kept, |digest| objects.fetching(|| objects.load(*digest)).map(drop))
    }

    pub(super) fn mark_in_store<'a>(
        &self,
        mut marks: Marks,
        mut heads: impl Iterator<Item = &'a Head>,
    ) -> Result<Marks> {
        let objects = &self.commons.objects;
        heads.try_for_each(|head| marks.keep_head(head, objects))?;
        while !marks.unexplored.is_empty() {
            let level: Vec<Digest> =
                marks.unexplored.drain(marks.unexplored.len().saturating_sub(BATCH)..).collect();
            let _ = objects.fetch(&level);
            for digest in level {
                match objects.fetch(&[digest]) {
                    // As with a head that arrived after its name was removed.
                    Err(error) if error.is_lost() => log::line(error),
                    fetched => fetched.and_then(|()| marks.explore(digest, objects))?,
                }
            }
        }
        Ok(marks)
    }

    /// Adds the newest of each name if it `is_wanted`, and retires the others.
    pub(super) fn read_heads(
        &self,
        bucket: &Bucket,
        seen: &mut Seen,
        is_wanted: impl Fn(&(String, Version)) -> bool,
    ) -> Result<()> {
        let (listed, mut wanted) = (bucket.list_heads()?, Vec::new());
        self.tenure()?;
        for (name, mut versions) in listed {
            let newest = versions.pop();
            bucket.retire_heads(&name, &versions);
            let key = newest.map(|version| (name, version));
            wanted.extend(key.filter(|key| !seen.contains_key(key) && is_wanted(key)));
        }
        let seen = Mutex::new(seen);
        side_by_side(&wanted, |(name, version)| {
            if let Some(bytes) = bucket.get_head(name, *version)? {
                let head =
                    Head::decode(&bytes, format_args!("the head {name} in the object store"));
                seen.lock().insert((name.clone(), *version), head.context("cannot collect")?);
            }
            Ok(())
        })
    }
}
