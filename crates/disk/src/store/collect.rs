//! Mark and sweep, on this host.
//!
//! Imports and captures wait meanwhile, so no manifest gains its first reference. References still
//! move: from a snapshot to a new disk, and from a head's folder to the next or to a pin. They are
//! read in that order, so one that has left a place by then has already arrived in a later one.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use fs_err::File;

use super::digest::Digest;
use super::head::Head;
use super::header::Header;
use super::manifest::References;
use super::objects::Objects;
use super::{Store, folder};
use crate::error::{Context, Result};

const PATIENCE: Duration = Duration::from_millis(500);

/// Shows that nothing is being stored.
type Alone<'a> = parking_lot::RwLockWriteGuard<'a, ()>;

#[derive(Default)]
pub(super) struct Marks {
    pub kept: HashSet<Digest>,
    /// Roots and pages that are only in the object store, and so is all that they refer to.
    pub unexplored: Vec<Digest>,
}

impl Marks {
    pub fn keep_head(&mut self, head: &Head, objects: &Objects) -> Result<()> {
        head.images().try_for_each(|image| {
            self.kept.extend(&image.patches);
            self.keep_index(image.manifest, objects)
        })
    }

    fn keep_index(&mut self, digest: Digest, objects: &Objects) -> Result<()> {
        if self.kept.insert(digest) { self.explore(digest, objects) } else { Ok(()) }
    }

    /// Marks what a root or a page refers to.
    pub fn explore(&mut self, digest: Digest, objects: &Objects) -> Result<()> {
        match objects.load(digest).and_then(|bytes| References::decode(digest, &bytes)) {
            Ok(References::Pages(pages)) => {
                return pages.into_iter().try_for_each(|page| self.keep_index(page, objects));
            }
            Ok(References::Chunks(chunks)) => self.kept.extend(chunks),
            Err(error) => self.unexplored.push(error.wanted().ok_or(error)?),
        }
        Ok(())
    }
}

impl Store {
    /// Removes drafts and unreferenced objects, and returns their size.
    pub fn collect(&self) -> Result<u64> {
        self.collect_alone(&self.hold_off_storing()).map(|(freed, _)| freed)
    }

    /// Those that wait behind it are let through now and then, since it may have long to wait.
    pub(super) fn hold_off_storing(&self) -> Alone<'_> {
        loop {
            if let Some(alone) = self.unreferenced.try_write_for(PATIENCE) {
                return alone;
            }
            std::thread::sleep(PATIENCE);
        }
    }

    /// Also gives the marks.
    pub(super) fn collect_alone(&self, _: &Alone) -> Result<(u64, Marks)> {
        let (marks, dirs) = (self.mark()?, self.folder());
        // A name that came back after a power cut would refer to what is about to go.
        for dir in [&dirs.snapshots, &dirs.layers].into_iter().chain(dirs.of_heads()) {
            folder::sync_directory(dir)?;
        }
        self.files.lock().retain(|_, image| marks.kept.contains(&image.manifest));

        let mut freed = dirs.sweep_drafts()?;
        let is_garbage =
            |name: &str| Digest::parse(name).is_some_and(|it| !marks.kept.contains(&it));
        for group in folder::names(&dirs.objects)? {
            freed += sweep(&dirs.objects.join(group), is_garbage)?;
        }
        for group in folder::names(&dirs.cache)?.iter().map(|group| dirs.cache.join(group)) {
            if let bytes @ 1.. = sweep(&group, is_garbage)? {
                // One that came back would say that the object store still has it.
                folder::sync_directory(&group)?;
                freed += bytes;
            }
        }
        self.commons.chores.note_collected(marks.kept.len());
        Ok((freed, marks))
    }

    /// Fails on anything that it cannot read, whose chunks it would otherwise take for garbage.
    pub(super) fn mark(&self) -> Result<Marks> {
        let (mut marks, objects) = (self.mark_snapshots()?, &self.commons.objects);
        for name in self.list()?.disks {
            self.keep_disk(&name, &mut marks)
                .context(format_args!("cannot collect until disk {name} is mended or removed"))?;
        }
        for dir in self.folder().of_heads() {
            for name in folder::names(dir)? {
                let head = Head::read(&dir.join(&name));
                head.and_then(|head| head.map_or(Ok(()), |head| marks.keep_head(&head, objects)))
                    .context(format_args!("cannot collect until {name} is mended or removed"))?;
            }
        }
        self.pins.heads().iter().try_for_each(|head| marks.keep_head(head, objects))?;
        Ok(marks)
    }

    pub(super) fn mark_snapshots(&self) -> Result<Marks> {
        let mut marks = Marks::default();
        for name in self.list()?.snapshots {
            match self.read_snapshot(&name) {
                Err(error) if error.is_not_found() => Ok(()),
                record => {
                    record.and_then(|it| marks.keep_index(it.manifest, &self.commons.objects))
                }
            }
            .context(format_args!("cannot collect until snapshot {name} is mended or removed"))?;
        }
        Ok(marks)
    }

    fn keep_disk(&self, name: &str, marks: &mut Marks) -> Result<()> {
        if let Some(file) = folder::if_present(File::open(self.folder().layer(name)?))?
            && let Some(header) = Header::read(&file)?
        {
            marks.keep_index(header.base, &self.commons.objects)?;
        }
        if let Ok(disk) = self.disk(name) {
            marks.kept.extend(disk.trail.lock().patches.iter().map(|(digest, _)| digest));
        }
        Ok(())
    }
}

/// Gives the space that it has freed.
pub(super) fn sweep(dir: &Path, is_garbage: impl Fn(&str) -> bool) -> Result<u64> {
    let mut freed = 0;
    for name in folder::names(dir)?.into_iter().filter(|name| is_garbage(name)) {
        let path = dir.join(name);
        // It may have been sent or evicted since it was listed.
        freed += folder::if_present(fs_err::metadata(&path))?.map_or(0, |it| it.blocks() * 512);
        folder::remove_if_present(&path)?;
    }
    Ok(freed)
}
