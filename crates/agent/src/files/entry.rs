//! Describing files, and listing folders.

use std::fs::{self, Metadata, ReadDir};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use glac_protocol::message::{Entry, EntryKind, Fault, Time};
use parking_lot::Mutex;

use super::caller::Caller;
use crate::fault::Context;

/// A batch ends once its JSON might be this long. One more entry adds under 64 KiB.
const BATCH: usize = 160 << 10;

pub fn describe(caller: &Arc<Caller>, path: &Path) -> io::Result<Entry> {
    Ok(entry(caller, path, Some(fs::symlink_metadata(path).map_err(nothing_below_a_file)?)))
}

/// To someone who only looks, a path that leads through a file does not exist.
pub fn nothing_below_a_file(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::NotADirectory => io::Error::from_raw_os_error(libc::ENOENT),
        _ => error,
    }
}

/// Without metadata, only the name is known.
fn entry(caller: &Caller, path: &Path, metadata: Option<Metadata>) -> Entry {
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let metadata = metadata.as_ref();
    let kind = match metadata {
        Some(found) if found.is_file() => EntryKind::File,
        Some(found) if found.is_dir() => EntryKind::Directory,
        Some(found) if found.is_symlink() => EntryKind::Symlink,
        _ => EntryKind::Other,
    };
    let target = (kind == EntryKind::Symlink).then(|| fs::read_link(path).ok()).flatten();
    Entry {
        name: path.components().next_back().map(|last| text(last.as_ref())).unwrap_or_default(),
        path: text(path),
        kind,
        size: metadata.map_or(0, Metadata::len),
        mode: metadata.map_or(0, |found| found.mode() & 0o7777),
        owner: metadata.map(|found| caller.accounts.user_name(found.uid())).unwrap_or_default(),
        group: metadata.map(|found| caller.accounts.group_name(found.gid())).unwrap_or_default(),
        modified: Time {
            seconds: metadata.map_or(0, Metadata::mtime),
            nanos: metadata.map_or(0, |found| found.mtime_nsec() as u32),
        },
        target: target.as_deref().map(text),
    }
}

/// At least the length of an entry's JSON, in which an escaped byte takes up to six.
fn weight(entry: &Entry) -> usize {
    let texts =
        [&entry.name, &entry.path, &entry.owner, &entry.group].into_iter().chain(&entry.target);
    let escaped = |byte| byte < b' ' || byte == b'"' || byte == b'\\';
    200 + texts.flat_map(|text| text.bytes()).map(|b| if escaped(b) { 6 } else { 1 }).sum::<usize>()
}

pub struct Listing {
    caller: Arc<Caller>,
    path: PathBuf,
    entries: Mutex<ReadDir>,
}

impl Listing {
    pub fn open(caller: &Arc<Caller>, path: &Path) -> io::Result<Self> {
        Ok(Self { caller: caller.clone(), path: path.into(), entries: fs::read_dir(path)?.into() })
    }

    pub fn next_batch(&self) -> Result<Vec<Entry>, Fault> {
        let _rights = self.caller.assume()?;
        let (mut batch, mut total) = (Vec::new(), 0);
        for found in &mut *self.entries.lock() {
            let found = found.context(format_args!("cannot list {}", self.path.display()))?;
            let metadata = match found.metadata() {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                // One entry that cannot be examined, such as a dead mount, does not fail the rest.
                metadata => metadata.ok(),
            };
            let entry = entry(&self.caller, &found.path(), metadata);
            total += weight(&entry);
            batch.push(entry);
            if total > BATCH {
                break;
            }
        }
        Ok(batch)
    }
}
