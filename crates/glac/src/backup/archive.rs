//! A backup's format: a tar archive, compressed with zstd and its checksum.
//!
//! The first entry is `glac-backup.json`, with the format's version. The rest are files of the data
//! folder, under their own names. Holes and hard links are kept, since disks are mostly the one and
//! saved memory is shared by the other.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use tar::{Builder, EntryType, Header};

const FORMAT: u32 = 1;
const MANIFEST: &str = "glac-backup.json";

#[derive(Debug, Serialize, Deserialize)]
struct Manifest {
    format: u32,
    /// The version of Glac that made it.
    made_by: String,
}

/// Writes the `parts` of `root`, and all below them that is not `left_out`.
pub fn pack(
    root: &Path,
    parts: &[PathBuf],
    left_out: &[PathBuf],
    to: impl Write,
) -> anyhow::Result<()> {
    // The fastest level, since the server is waiting.
    let mut compressor = zstd::Encoder::new(to, 1)?;
    compressor.include_checksum(true)?;
    let mut archive = Builder::new(compressor);
    let manifest = Manifest { format: FORMAT, made_by: env!("CARGO_PKG_VERSION").into() };
    let manifest = serde_json::to_vec(&manifest)?;
    archive.append_data(
        &mut header(EntryType::Regular, manifest.len()),
        MANIFEST,
        &manifest[..],
    )?;

    let (mut pending, mut linked) = (parts.to_vec(), HashMap::<_, PathBuf>::new());
    while let Some(path) = pending.pop() {
        let (name, about) = (path.strip_prefix(root)?, fs_err::metadata(&path)?);
        if about.is_dir() {
            for entry in fs_err::read_dir(&path)? {
                pending.extend(Some(entry?.path()).filter(|path| !left_out.contains(path)));
            }
        } else if !about.is_file() {
            // Sockets and pipes hold nothing, and are made again.
            continue;
        } else if about.nlink() > 1 {
            match linked.entry((about.dev(), about.ino())) {
                Entry::Vacant(first) => drop(first.insert(name.into())),
                Entry::Occupied(first) => {
                    archive.append_link(&mut header(EntryType::Link, 0), name, first.get())?;
                    continue;
                }
            }
        }
        let appended = archive.append_path_with_name(&path, name);
        appended.with_context(|| format!("copying {}", path.display()))?;
    }
    Ok(archive.into_inner()?.finish()?.flush()?)
}

/// If this fails, some of it may have been written.
pub fn unpack(from: impl Read, root: &Path) -> anyhow::Result<()> {
    let mut archive = tar::Archive::new(zstd::Decoder::new(from)?);
    let mut entries = archive.entries()?;
    let first = entries.next().and_then(Result::ok);
    let first = first.filter(|entry| *entry.path_bytes() == *MANIFEST.as_bytes());
    let Manifest { format, made_by } = first
        .and_then(|entry| serde_json::from_reader(entry.take(4096)).ok())
        .context("it is not a backup that `glac host backup` made")?;
    ensure!(format == FORMAT, "it has format {format}; restore it with Glac {made_by} or later");

    let rest = entries.try_for_each(|entry| entry?.unpack_in(root).map(drop));
    // The checksum comes after the archive's own end.
    match rest.and_then(|()| io::copy(&mut archive.into_inner(), &mut io::sink())) {
        Err(error) if error.kind() != io::ErrorKind::StorageFull => {
            Err(error).context("it is damaged or cut short")
        }
        read => Ok(read.map(drop)?),
    }
}

fn header(kind: EntryType, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(size as u64);
    header.set_mode(0o600);
    header
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::FileExt;

    use super::*;

    const FAR: u64 = 9 << 30;

    fn packed() -> Vec<u8> {
        let from = tempfile::tempdir().unwrap();
        let dir = from.path().join("d".repeat(120));
        fs::create_dir(&dir).unwrap();
        let file = fs::File::create(dir.join("sparse")).unwrap();
        (1..=40).for_each(|part| file.write_all_at(b"data", FAR / 40 * part).unwrap());
        fs::hard_link(dir.join("sparse"), dir.join("link")).unwrap();
        fs::write(dir.join("left-out"), "").unwrap();
        let mut bytes = Vec::new();
        pack(from.path(), std::slice::from_ref(&dir), &[dir.join("left-out")], &mut bytes).unwrap();
        bytes
    }

    #[test]
    fn holes_and_hard_links_come_back_as_they_were() {
        let to = tempfile::tempdir().unwrap();
        unpack(&packed()[..], to.path()).unwrap();
        let dir = to.path().join("d".repeat(120));
        let (file, mut data) = (fs::File::open(dir.join("link")).unwrap(), [0; 4]);
        file.read_exact_at(&mut data, FAR / 40 * 40).unwrap();
        let about = file.metadata().unwrap();
        assert_eq!((&data, about.nlink(), fs::read_dir(dir).unwrap().count()), (b"data", 2, 2));
        assert!(about.blocks() < 4096);
    }

    #[test]
    fn a_backup_that_is_cut_short_anywhere_is_refused() {
        let bytes = packed();
        for length in (0..bytes.len()).rev().step_by(37) {
            assert!(unpack(&bytes[..length], tempfile::tempdir().unwrap().path()).is_err());
        }
    }
}
