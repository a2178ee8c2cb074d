//! Heads of things that never change, such as images and templates, for any host to use.
//!
//! Such a head has no owner. Several hosts may store one under the same name, each with content of
//! its own, and any of them will do.

use std::collections::BTreeMap;
use std::path::Path;

use super::fence::{Found, newest_in};
use super::handover::Grip;
use super::head::{Head, Part};
use super::{Store, folder};
use crate::bucket::{Bucket, Version};
use crate::error::{Error, Result};
use crate::location::Location;

/// Begins the name of a part that is a snapshot, as it does no file's.
const SNAPSHOT: &str = "/";

impl Store {
    /// Publishes these snapshots and a folder's files, unless this host has such a head already.
    pub fn share(&self, name: &str, snapshots: &[String], dir: Option<&Path>) -> Result<()> {
        let heads = self.commons.heads();
        if heads.newest(name)?.is_some_and(|head| !head.parts.is_empty()) {
            return Ok(());
        }
        self.storing(|| {
            let mut parts = BTreeMap::new();
            for snapshot in snapshots {
                let image = self.read_snapshot(snapshot)?.image();
                parts.insert(format!("{SNAPSHOT}{snapshot}"), Part::Snapshot(image));
            }
            dir.map_or(Ok(()), |dir| self.store_folder(dir, "", &mut parts))?;
            if parts.is_empty() {
                return Err(Error::other(format!("{name} has no snapshot and no file to share")));
            }
            heads.publish(name, &Head::new(parts).ownerless(), None)
        })
    }

    /// Writes a shared head's files, and then names its snapshots. Says whether there is one.
    pub fn recall_shared(
        &self,
        name: &str,
        dir: Option<&Path>,
        elsewhere: &[Location],
    ) -> Result<bool> {
        let (heads, grip) = (self.commons.heads(), self.grips.take(name));
        // A removal that has yet to be sent would hide what is found, and then delete it.
        if heads.newest(name)?.is_some_and(|head| head.parts.is_empty()) {
            self.catch_up(name)?;
        }
        if let (None, Some(bucket)) = (self.find_head(name)?, self.bucket()) {
            self.on_line(name, |_| match heads.newest(name)? {
                None => self.bring_shared(&bucket, name, elsewhere, &grip),
                Some(_) => Ok(()),
            })?;
        }
        let head = self.storing(|| Ok(heads.newest(name)?.map(|head| self.pins.pin(head))))?;
        let Some(head) = head.filter(|head| !head.parts.is_empty()) else { return Ok(false) };
        dir.map_or(Ok(()), |dir| self.write_files(dir, &head))?;
        for (part, content) in &head.parts {
            if let (Some(snapshot), Part::Snapshot(image)) = (part.strip_prefix(SNAPSHOT), content)
            {
                let path = self.folder().snapshot(snapshot)?;
                self.storing(|| self.name_snapshot(&path, image, || Ok(())))?;
            }
        }
        Ok(true)
    }

    /// Drops this host's copies of the shared heads that some other has removed. They would keep
    /// their objects for ever, and this host from sharing them again.
    pub(super) fn drop_withdrawn(&self, bucket: &Bucket) -> Result<()> {
        let (heads, listed) = (self.commons.heads(), bucket.list_heads()?);
        for name in folder::names(&self.folder().heads)? {
            if !listed.contains_key(&name) && heads.sent(&name)?.is_some_and(|it| it.is_ownerless) {
                self.on_line(&name, |line| {
                    if bucket.versions(&name)?.is_empty() {
                        *line = None;
                        folder::remove_if_present(&self.folder().heads.join(&name))?;
                    }
                    Ok(())
                })?;
            }
        }
        Ok(())
    }

    /// Copies it from the first of these stores that gives it whole.
    fn bring_shared(
        &self,
        bucket: &Bucket,
        name: &str,
        elsewhere: &[Location],
        grip: &Grip,
    ) -> Result<()> {
        let bring = |location| {
            let from = self.neighbour(location)?;
            let found = newest_in(&from, name)?.filter(|found| !found.head.parts.is_empty());
            let bring = |Found { head, .. }| self.bring_over(&from, bucket, head, &|| grip.check());
            found.map(bring).transpose()
        };
        let mut outcome = Ok(());
        for location in elsewhere {
            match bring(location) {
                Ok(Some(head)) => {
                    self.put_head(bucket, name, &head, Version::after(None, self.tenure()?), &[])?;
                    return self.keep_as_sent(name, &head, grip);
                }
                Ok(None) => {}
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        outcome
    }
}
