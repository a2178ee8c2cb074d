//! Reads one layer, with every check that does not depend on the layers below it.

use std::io::Read;

use crate::archive::{Archive, Entry, EntryKind, decompress};
use crate::digest::{self, Hashing};
use crate::error::{Error, Result, quoted};
use crate::image::Layer;
use crate::limits::Budget;

const MAX_NAME_BYTES: usize = 255;

/// Calls `visit` with each entry and its content, then checks the diff ID.
///
/// The entries' paths and hard link targets are clean: names joined by single slashes, with no
/// `.` or `..`. The root's path is empty.
pub fn read(
    layer: &Layer,
    stored: impl Read,
    budget: &mut Budget,
    mut visit: impl FnMut(Entry, &mut dyn Read) -> Result<()>,
) -> Result<()> {
    let read_all = || {
        let mut archive = Archive::new(Hashing::new(decompress(stored)?));
        while let Some(mut entry) = archive.next_entry()? {
            budget.spend(entry.stored_bytes, entry.metadata_bytes)?;
            entry.path = clean(&entry.path)?;
            if let EntryKind::HardLink(target) = &mut entry.kind {
                *target = clean(target)?;
            }
            visit(entry, &mut archive)?;
        }
        digest::check("its diff ID", &layer.diff_id, &archive.finish()?.finish())
    };
    read_all().map_err(|error| error.context(format!("layer {}", layer.digest)))
}

fn clean(path: &[u8]) -> Result<Vec<u8>> {
    let mut clean = Vec::with_capacity(path.len());
    for name in path.split(|&byte| byte == b'/').filter(|name| !matches!(*name, b"" | b".")) {
        if name == b".." {
            return Err(Error::invalid(format!(
                "the path {} has \"..\" in it and could leave the image's root; \
                 build the image without it",
                quoted(path)
            )));
        }
        check_name(name)?;
        if !clean.is_empty() {
            clean.push(b'/');
        }
        clean.extend_from_slice(name);
    }
    Ok(clean)
}

pub fn check_name(name: &[u8]) -> Result<()> {
    if name.len() <= MAX_NAME_BYTES {
        return Ok(());
    }
    let name = quoted(name);
    Err(Error::invalid(format!("the name {name} is over the limit of 255 bytes; shorten it")))
}
