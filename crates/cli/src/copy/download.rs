//! Copying out of a sandbox.

use std::ffi::OsStr;
use std::io::{self, IsTerminal, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use glac_client::Output;
use glac_types::{Entry, EntryKind, Stream};

use super::folder::{self, Folder};
use super::{FILES_AT_ONCE, Transfer, join, last_name};
use crate::{progress, show, stdio};

/// Each level holds a descriptor open, and a guest could make up levels without end.
const MAX_DEPTH: usize = 256;

impl Transfer<'_> {
    /// Copies a file to standard output.
    pub(super) async fn print(mut self, path: &str) -> Result<()> {
        let mut download = self.client.read_file(self.sandbox, &self.file(path)).await?;
        if !io::stdout().is_terminal() {
            self.bar = progress::transfer(path, download.size());
        }
        let printing = stdio::print(|screen| async move {
            while let Some(chunk) = download.next().await? {
                self.bar.inc(chunk.len() as u64);
                // A send fails only when printing has, which is reported there.
                let _ = screen.send(Output::Data(Stream::Stdout, chunk.into())).await;
            }
            Ok(())
        });
        printing.await.map(drop)
    }

    pub(super) async fn download(mut self, source: &str, to: &Path) -> Result<()> {
        if is_device_or_pipe(to) {
            let mut device = fs_err::OpenOptions::new().append(true).open(to)?;
            return self.receive(source, &mut device).await;
        }
        let (entry, path) = if self.options.dereference || source.ends_with('/') {
            self.follow(source).await?
        } else {
            (self.client.stat(self.sandbox, &self.file(source)).await?, source.to_owned())
        };
        let is_folder = entry.kind == EntryKind::Directory;
        if is_folder {
            self.require_recursive(source)?;
        }
        ensure!(entry.kind != EntryKind::Other, "{source} is a device, pipe or socket");
        self.bar = progress::transfer(source, (!is_folder).then_some(entry.size_bytes));

        // The name comes from the user's words, never from the guest's answer.
        let (parent, name) = if to.is_dir() {
            // An earlier copy may have made that symlink. With a slash after it, it is not seen.
            ensure!(!to.is_symlink(), "{0} is a symlink; write {0}/ to follow it", to.display());
            (to, last_name(source).map(OsStr::new))
        } else {
            let wants_folder = to.as_os_str().as_bytes().ends_with(b"/");
            ensure!(is_folder || !wants_folder, "there is no folder {}", to.display());
            let parent = to.parent().filter(|parent| !parent.as_os_str().is_empty());
            let name = to.file_name().with_context(|| format!("there is no folder {to:?}"))?;
            (parent.unwrap_or(Path::new(".")), Some(name))
        };
        let parent = Folder::open(parent)?;
        match name {
            Some(name) => self.fetch(&path, &entry, &parent, name, 0).await,
            None => self.fetch_contents(&path, &parent, 0).await,
        }
    }

    async fn fetch(
        &self,
        path: &str,
        entry: &Entry,
        parent: &Folder,
        name: &OsStr,
        depth: usize,
    ) -> Result<()> {
        let context = || format!("cannot copy {path}");
        match entry.kind {
            EntryKind::Directory => {
                let folder = parent.child(name).with_context(context)?;
                Box::pin(self.fetch_contents(path, &folder, depth + 1)).await?;
                folder.finish(entry)
            }
            EntryKind::File => self.fetch_file(path, entry, parent, name).await,
            EntryKind::Symlink => parent.symlink(name, entry),
            EntryKind::Other => {
                self.bar
                    .suspend(|| show::note(format!("skipped {path}: a device, pipe or socket")));
                Ok(())
            }
        }
        .with_context(context)
    }

    async fn fetch_contents(&self, path: &str, folder: &Folder, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH {
            bail!("{} is more than {MAX_DEPTH} folders deep; use tar", show::clip(path, 80));
        }
        let entries = self.client.list_dir(self.sandbox, &self.file(path)).await;
        let entries = entries.with_context(|| format!("cannot list {path}"))?;
        entries.iter().try_for_each(|entry| folder::check_name(entry.name.as_ref()))?;
        let fetch = async |entry: &Entry| {
            self.fetch(&join(path, &entry.name), entry, folder, entry.name.as_ref(), depth).await
        };
        let (folders, files): (Vec<_>, Vec<_>) =
            entries.iter().partition(|entry| entry.kind == EntryKind::Directory);
        stream::iter(files).map(Ok).try_for_each_concurrent(FILES_AT_ONCE, &fetch).await?;
        stream::iter(folders).map(Ok).try_for_each(&fetch).await
    }

    async fn fetch_file(
        &self,
        path: &str,
        entry: &Entry,
        parent: &Folder,
        name: &OsStr,
    ) -> Result<()> {
        let (mut file, staged) = parent.stage_file()?;
        self.receive(path, &mut file).await?;
        folder::set_attributes(&file, entry)?;
        staged.commit(name)
    }

    async fn receive(&self, path: &str, file: &mut impl Write) -> Result<()> {
        let mut download = self.client.read_file(self.sandbox, &self.file(path)).await?;
        while let Some(chunk) = download.next().await? {
            file.write_all(&chunk)?;
            self.bar.inc(chunk.len() as u64);
        }
        Ok(())
    }
}

/// Whether this is something to write into, not to replace: `/dev/null`, `/dev/stdout`, `>(…)`.
fn is_device_or_pipe(path: &Path) -> bool {
    let names_descriptor =
        ["/dev/stdout", "/dev/stderr"].iter().any(|name| path == Path::new(name))
            || ["/dev/fd", "/proc/self/fd"].iter().any(|fds| path.parent() == Some(Path::new(fds)));
    let is_special =
        |kind: std::fs::FileType| !(kind.is_file() || kind.is_dir() || kind.is_symlink());
    names_descriptor
        || path.symlink_metadata().is_ok_and(|metadata| is_special(metadata.file_type()))
}
