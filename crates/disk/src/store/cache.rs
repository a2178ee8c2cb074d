//! Keeping the cache within its limit, and doing without it.

use std::os::unix::fs::MetadataExt;
use std::sync::atomic::Ordering;

use super::Store;
use super::digest::Digest;
use super::folder::{self, Folder};
use crate::error::Result;

/// It leaves a tenth of the file system free, up to this, which is more than a host needs for new
/// instances. But it always has room for what is about to be read.
const MOST_HEADROOM: u64 = 5 << 30;
const LEAST_BYTES: u64 = 16 << 20;

impl Store {
    /// Drops the objects that were used longest ago. Those of snapshots stay and do not count, so
    /// that starting an instance never needs the object store.
    pub fn trim_cache(&self) -> Result<()> {
        let Some(bucket) = self.bucket() else { return Ok(()) };
        let (counter, cache) = (&self.commons.objects.remote.cached_bytes, &self.folder().cache);
        counter.store(0, Ordering::Relaxed);
        let (pinned, mut files) = (self.mark_snapshots()?.kept, Vec::new());
        for group in folder::names(cache)? {
            let digests = folder::names(&cache.join(group))?.into_iter();
            for digest in
                digests.filter_map(|it| Digest::parse(&it)).filter(|it| !pinned.contains(it))
            {
                if let Some(it) = folder::if_present(fs_err::metadata(cache.join(digest.path())))? {
                    files.push((it.modified()?, it.blocks() * 512, digest));
                }
            }
        }
        let mut bytes: u64 = files.iter().map(|(_, bytes, _)| bytes).sum();
        let space = self.folder().space()?;
        let room = (bytes + space.free).saturating_sub(MOST_HEADROOM.min(space.total / 10));
        let limit = bucket.cache_bytes.min(room.max(LEAST_BYTES));
        self.commons.objects.remote.cache_limit.store(limit, Ordering::Relaxed);
        // Well below that, so that this is not needed again at once.
        let goal = limit / 5 * 4;
        files.sort_unstable_by_key(|(used_at, ..)| *used_at);
        for (_, size, digest) in files {
            if bytes <= goal {
                break;
            }
            folder::remove_if_present(&cache.join(digest.path()))?;
            bytes -= size;
        }
        counter.fetch_add(bytes, Ordering::Relaxed);
        Ok(())
    }
}

/// Takes all that is here for the only copy, as it is in a folder that has come from a backup.
pub(super) fn disown_store(dirs: &Folder) -> Result<()> {
    let groups = folder::names(&dirs.cache)?;
    for group in &groups {
        let (from, to) = (dirs.cache.join(group), dirs.objects.join(group));
        fs_err::create_dir_all(&to)?;
        folder::names(&from)?
            .iter()
            .try_for_each(|it| fs_err::rename(from.join(it), to.join(it)))?;
        fs_err::remove_dir(from)?;
    }
    for name in folder::names(&dirs.heads)? {
        let (sent, unsent) = (dirs.heads.join(&name), dirs.outbox.join(&name));
        if unsent.exists() { fs_err::remove_file(sent) } else { fs_err::rename(sent, unsent) }?;
    }
    if !groups.is_empty() {
        rustix::fs::syncfs(fs_err::File::open(&dirs.cache)?)?;
    }
    Ok(())
}
