//! Copying into a sandbox.

use std::fs::Metadata;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use glac_client::Upload;
use glac_types::{EntryKind, ErrorCode, MakeDir, Mode, UpdateFile, WriteFileQuery};

use super::{FILES_AT_ONCE, Transfer, join, last_name};
use crate::{progress, show, stdio};

impl Transfer<'_> {
    /// Copies something that has no name, mode or time of its own.
    pub(super) async fn upload_stream(
        mut self,
        source: impl Read + Send + 'static,
        to: &str,
    ) -> Result<()> {
        ensure!(!self.is_folder(to).await?, "{to} is a folder; give the new file's whole path");
        self.bar = progress::transfer(to, None);
        let sent = self.write(Upload::stream(stdio::chunks(source)), to, None).await;
        self.bar.finish_and_clear();
        sent
    }

    pub(super) async fn upload(mut self, source: &Path, to: &str) -> Result<()> {
        let is_pipe = source.metadata().is_ok_and(|target| !target.is_file() && !target.is_dir());
        if is_pipe || source == Path::new("/dev/stdin") {
            return self.upload_stream(fs_err::File::open(source)?, to).await;
        }
        let metadata = match self.options.dereference {
            true => fs_err::metadata(source)?,
            false => fs_err::symlink_metadata(source)?,
        };
        if metadata.is_dir() {
            self.require_recursive(source.display())?;
        }
        let into_folder = self.is_folder(to).await? || !metadata.is_dir() && to.ends_with('/');
        let text = utf8(source)?;
        self.bar = progress::transfer(text, metadata.is_file().then_some(metadata.len()));
        let sent = match last_name(text) {
            _ if !into_folder => self.send(source, &metadata, to).await,
            Some(name) => self.send(source, &metadata, &join(to, name)).await,
            None => self.send_contents(source, to).await,
        };
        self.bar.finish_and_clear();
        sent
    }

    async fn is_folder(&self, path: &str) -> Result<bool> {
        match self.follow(path).await {
            Ok((entry, _)) => Ok(entry.kind == EntryKind::Directory),
            Err(error) if error.code() == Some(ErrorCode::NotFound) => {
                // If it is the sandbox that is missing, say so before sending anything.
                self.client.sandbox(self.sandbox).await?;
                Ok(false)
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn send(&self, source: &Path, metadata: &Metadata, to: &str) -> Result<()> {
        let context = || format!("cannot copy {} to {to}", source.display());
        let mode = Mode::from_bits(metadata.mode());
        let modified_at = metadata.modified()?.try_into().with_context(context)?;
        let mut update = UpdateFile { modified_at: Some(modified_at), ..UpdateFile::default() };

        if metadata.is_dir() {
            // Its own mode comes last, since that may forbid writing into it.
            let open = Some(Mode::from_bits(mode.bits() | 0o700));
            let folder = MakeDir { path: to.into(), user: self.options.user.clone(), mode: open };
            self.client.make_dir(self.sandbox, &folder).await.with_context(context)?;
            Box::pin(self.send_contents(source, to)).await?;
            update.mode = Some(mode);
        } else if metadata.is_symlink() {
            let (link, target) = (self.file(to), fs_err::read_link(source)?);
            self.client
                .make_symlink(self.sandbox, &link, utf8(&target)?)
                .await
                .with_context(context)?;
        } else if metadata.is_file() {
            let content = Upload::file(fs_err::File::open(source)?.into());
            self.write(content, to, Some(mode)).await.with_context(context)?;
        } else {
            let skipped = format!("skipped {}: a device, pipe or socket", source.display());
            self.bar.suspend(|| show::note(skipped));
            return Ok(());
        }
        let updated = self.client.update_file(self.sandbox, &self.file(to), &update).await;
        updated.map(drop).with_context(context)
    }

    async fn send_contents(&self, source: &Path, to: &str) -> Result<()> {
        let mut entries = Vec::new();
        for entry in fs_err::read_dir(source)? {
            let entry = entry?;
            let path = entry.path();
            let name = last_name(utf8(&path)?).expect("an entry has a name");
            let to = join(to, name);
            entries.push((path, entry.metadata()?, to));
        }
        let send = async |(path, metadata, to): (std::path::PathBuf, Metadata, String)| {
            self.send(&path, &metadata, &to).await
        };
        let (folders, files): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|(_, metadata, _)| metadata.is_dir());
        stream::iter(files).map(Ok).try_for_each_concurrent(FILES_AT_ONCE, &send).await?;
        stream::iter(folders).map(Ok).try_for_each(&send).await
    }

    async fn write(&self, content: Upload, to: &str, mode: Option<Mode>) -> Result<()> {
        // The count starts again with each attempt, while the bar is shared among files.
        let (bar, furthest) = (self.bar.clone(), AtomicU64::new(0));
        let content = content.on_progress(move |sent| {
            bar.inc(sent.saturating_sub(furthest.fetch_max(sent, Ordering::Relaxed)));
        });
        let user = self.options.user.clone();
        let file = WriteFileQuery { path: to.into(), user, mode, offset: None };
        self.client.write_file(self.sandbox, &file, content).await?;
        Ok(())
    }
}

fn utf8(path: &Path) -> Result<&str> {
    path.to_str().with_context(|| format!("{path:?} is not UTF-8; rename it, or send it with tar"))
}
