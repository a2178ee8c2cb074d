//! Making a head of disks and a folder, and getting them back from it.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path};

use base64::prelude::{BASE64_STANDARD, Engine};
use fs_err::File;
use serde::{Deserialize, Serialize};

use super::capture::Instant;
use super::head::{Head, Part};
use super::remote::side_by_side;
use super::trail::Folding;
use super::{Store, folder};
use crate::error::{Error, Result};

/// A small file of this name in a head's folder can be read without recalling the rest.
pub const NOTE: &str = "note.json";

const MOST_INLINE_BYTES: u64 = 32 << 10;

/// What goes into a checkpoint.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Contents {
    /// These are taken at one instant.
    pub disks: Vec<String>,
    /// Its files are taken afterwards.
    pub folder: std::ffi::OsString,
    /// And so are these disks, each of which comes back as a file with the name that it has here.
    pub disks_as_files: BTreeMap<String, String>,
}

impl Store {
    /// `cue` is called three times, and waits for the word to go on: before the instant is taken,
    /// before its disks are stored, and before the files are read. It fails if any other head of
    /// this name is published meanwhile.
    pub fn checkpoint(
        &self,
        name: &str,
        contents: &Contents,
        cue: impl Fn() -> Result<()>,
    ) -> Result<()> {
        let heads = self.commons.heads();
        let disks =
            contents.disks.iter().map(|disk| self.disk(disk)).collect::<Result<Vec<_>>>()?;
        let ticket = heads.ticket(name);
        self.storing(|| {
            let turns = Vec::from_iter(disks.iter().map(|disk| disk.turn.lock()));
            cue()?;
            let instants = disks.iter().map(|disk| Instant::take(disk, Folding::WhereItPays));
            let instants = instants.collect::<Result<Vec<_>>>()?;
            cue()?;
            let mut parts = BTreeMap::new();
            for (disk, instant) in disks.iter().zip(instants) {
                parts.insert(disk.name.clone(), Part::Disk(instant.store()?));
            }
            drop(turns);
            cue()?;
            for (file, disk) in &contents.disks_as_files {
                let image = Instant::take(&*self.disk(disk)?, Folding::WhereItPays)?.store()?;
                parts.insert(file.clone(), Part::File(image));
            }
            self.store_folder(contents.folder.as_ref(), "", &mut parts)?;
            heads.publish(name, &Head::new(parts), Some(&ticket))
        })
    }

    /// Replaces a checkpoint with files alone. No later change to a disk reaches the object store
    /// before this does.
    pub fn supersede(&self, name: &str, folder: &Path) -> Result<()> {
        self.storing(|| {
            let mut parts = BTreeMap::new();
            self.store_folder(folder, "", &mut parts)?;
            self.commons.heads().publish(name, &Head::new(parts).urgent(), None)
        })
    }

    /// Makes a disk from its head, unless it is here. Says whether it is here now.
    pub fn recall_disk(&self, name: &str) -> Result<bool> {
        if self.has_disk(name)? {
            return Ok(true);
        }
        let grip = self.grips.take(name);
        self.find_head(name)?;
        self.storing(|| {
            match self.commons.heads().newest(name)?.and_then(|mut it| it.parts.remove(name)) {
                Some(Part::Disk(image)) => {
                    let is_wanted = || grip.check().and_then(|()| Ok(!self.has_disk(name)?));
                    self.create_from(name, &image, is_wanted).map(|()| true)
                }
                _ => Ok(false),
            }
        })
    }

    /// Writes a head's files into an empty folder, durably. Says whether there is one.
    pub fn recall_files(&self, name: &str, dir: &Path) -> Result<bool> {
        self.find_head(name)?;
        // Its head keeps what is fetched, so the collector need not wait for that.
        let Some(head) = self.commons.heads().newest(name)? else { return Ok(false) };
        self.write_files(dir, &head).map(|()| !head.parts.is_empty())
    }

    /// Puts a head's disks back as they were, durably. It stops if the head is replaced or removed,
    /// after which they may be someone else's.
    pub fn roll_back(&self, name: &str) -> Result<()> {
        let heads = self.commons.heads();
        let ticket = heads.ticket(name);
        let head = heads.newest(name)?.ok_or_else(|| Error::overtaken(name))?;
        let still_holds = || heads.check(&heads.tickets.lock(), name, &ticket).map(|()| true);
        let grips = Vec::from_iter(head.parts.keys().map(|disk| self.grips.take(disk)));
        for ((disk, part), grip) in head.parts.iter().zip(grips) {
            if let Part::Disk(image) = part {
                self.storing(|| self.create_from(disk, image, || grip.check().and(still_holds())))?;
            }
        }
        Ok(())
    }

    pub(super) fn write_files(&self, dir: &Path, head: &Head) -> Result<()> {
        let write_all = |is_wanted: fn(&Part) -> bool| {
            let files = Vec::from_iter(head.parts.iter().filter(|(_, part)| is_wanted(part)));
            side_by_side(&files, |(file, part)| self.write_file(dir, file, part))
        };
        // The small ones first, since they are of use even if the rest is damaged.
        write_all(|part| matches!(part, Part::Inline(_)))?;
        write_all(|part| matches!(part, Part::File(_)))
    }

    pub(super) fn store_folder(
        &self,
        dir: &Path,
        prefix: &str,
        parts: &mut BTreeMap<String, Part>,
    ) -> Result<()> {
        for entry in fs_err::read_dir(dir)? {
            let entry = entry?;
            let (path, metadata) = (entry.path(), entry.metadata()?);
            let name = format!("{prefix}{}", entry.file_name().to_string_lossy());
            if metadata.is_dir() {
                self.store_folder(&path, &format!("{name}/"), parts)?;
            } else if metadata.len() <= MOST_INLINE_BYTES {
                parts.insert(name, Part::Inline(BASE64_STANDARD.encode(fs_err::read(path)?)));
            } else {
                parts.insert(name, Part::File(self.store_file(&path)?));
            }
        }
        Ok(())
    }

    fn write_file(&self, dir: &Path, name: &str, part: &Part) -> Result<()> {
        let malformed = || Error::unreadable(format_args!("the file {name:?} of a head"));
        if !Path::new(name).components().all(|it| matches!(it, Component::Normal(_))) {
            return Err(malformed());
        }
        let path = dir.join(name);
        path.parent().map(fs_err::create_dir_all).transpose()?;
        let mut file = File::create(&path)?;
        match part {
            Part::Inline(text) => {
                file.write_all(&BASE64_STANDARD.decode(text).map_err(|_| malformed())?)?;
            }
            Part::File(image) | Part::Disk(image) | Part::Snapshot(image) => {
                image.write_to(&file, &self.commons.objects)?
            }
        }
        // A VMM opens its files as a user of its own. Their folders keep others out.
        file.set_permissions(PermissionsExt::from_mode(0o444))?;
        file.sync_all()?;
        Ok(path.parent().map_or(Ok(()), folder::sync_directory)?)
    }
}

pub(super) fn note_in(head: &Head) -> Option<String> {
    let Part::Inline(text) = head.parts.get(NOTE)? else { return None };
    String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok()
}
