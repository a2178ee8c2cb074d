//! Mark and sweep.
//!
//! Imports and captures wait meanwhile, so no manifest gains its first reference. Disks still come
//! and go, and a new one refers to what a snapshot did a moment before. Snapshots are therefore
//! read first: a reference that has left them by then has already arrived among the disks.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use fs_err::File;

use super::header::Header;
use super::objects::Digest;
use super::{Store, folder};
use crate::error::{Context, Result};

#[derive(Default)]
struct Marks {
    /// Apart from the chunks, because a guest can write a chunk that equals a manifest.
    manifests: HashSet<Digest>,
    chunks: HashSet<Digest>,
}

impl Store {
    /// Removes drafts and unreferenced objects, and returns their size.
    pub fn collect(&self) -> Result<u64> {
        let _alone = self.unreferenced.write();
        let marks = self.mark()?;
        // A name that came back after a power cut would refer to what is about to go.
        folder::sync_directory(&self.folder().snapshots)?;
        folder::sync_directory(&self.folder().layers)?;

        let names = self.names.lock();
        let mut freed = sweep(&self.folder().drafts, |_| true)?;
        drop(names);
        let is_garbage = |name: &str| {
            Digest::parse(name)
                .is_some_and(|d| !marks.manifests.contains(&d) && !marks.chunks.contains(&d))
        };
        for group in folder::names(&self.folder().objects)? {
            freed += sweep(&self.folder().objects.join(group), is_garbage)?;
        }
        Ok(freed)
    }

    /// Fails on anything that it cannot read, whose chunks it would otherwise take for garbage.
    fn mark(&self) -> Result<Marks> {
        let mut marks = Marks::default();
        for name in self.list()?.snapshots {
            match self.read_snapshot(&name) {
                Err(error) if error.is_not_found() => Ok(()),
                record => record.and_then(|(manifest, _)| self.keep(manifest, &mut marks)),
            }
            .context(format_args!("cannot collect until snapshot {name} is mended or removed"))?;
        }
        for name in self.list()?.disks {
            self.keep_base(&name, &mut marks)
                .context(format_args!("cannot collect until disk {name} is mended or removed"))?;
        }
        Ok(marks)
    }

    fn keep_base(&self, disk: &str, marks: &mut Marks) -> Result<()> {
        if let Some(file) = folder::if_present(File::open(self.folder().layer(disk)?))?
            && let Some(header) = Header::read(&file)?
        {
            self.keep(header.base, marks)?;
        }
        Ok(())
    }

    fn keep(&self, manifest: Digest, marks: &mut Marks) -> Result<()> {
        if marks.manifests.insert(manifest) {
            let manifest = self.commons.objects.manifest(manifest)?;
            marks.chunks.extend(manifest.chunks.iter().map(|&(_, chunk)| chunk));
        }
        Ok(())
    }
}

fn sweep(dir: &Path, is_garbage: impl Fn(&str) -> bool) -> Result<u64> {
    let mut freed = 0;
    for name in folder::names(dir)?.into_iter().filter(|name| is_garbage(name)) {
        let path = dir.join(name);
        freed += fs_err::metadata(&path)?.blocks() * 512;
        fs_err::remove_file(path)?;
    }
    Ok(freed)
}
