//! Calls about a guest's files.

use std::ops::Range;
use std::sync::Arc;

use futures_util::TryStreamExt;
use glac_host::{Download, Files, Running};
use glac_types::{Entry, Error, Mode};
use parking_lot::Mutex;

use super::Station;
use crate::calls::{Body, FileChange, FilePath, Flow, Hold, Raw};

/// It can be read once.
type Opened = Mutex<Option<Download>>;

impl Station {
    pub(crate) async fn open_file(
        &self,
        running: Hold,
        at: FilePath,
    ) -> Result<Flow<(Hold, u64), ()>, Error> {
        let file = self.files(running, at.user)?.open(&at.path).await?;
        let size = file.size();
        let (hold, holding) = self.hold(Arc::new(Opened::new(Some(file))));
        Ok(Flow::holding((hold, size), holding))
    }

    pub(crate) async fn read_file(
        &self,
        file: Hold,
        range: Range<u64>,
    ) -> Result<Flow<(), Raw>, Error> {
        let file = self.held::<Opened>(file)?.lock().take().ok_or_else(crate::wire::broken)?;
        Ok(Flow::new((), file.read(range).map_ok(Raw)))
    }

    pub(crate) async fn write_file(
        &self,
        running: Hold,
        at: FilePath,
        mode: Option<Mode>,
        offset: Option<u64>,
        body: Body,
    ) -> Result<Entry, Error> {
        self.files(running, at.user)?.write(&at.path, mode, offset, body).await
    }

    pub(crate) async fn list_files(
        &self,
        running: Hold,
        at: FilePath,
    ) -> Result<Vec<Entry>, Error> {
        self.files(running, at.user)?.list(&at.path).await
    }

    pub(crate) async fn change_file(
        &self,
        running: Hold,
        at: FilePath,
        change: FileChange,
    ) -> Result<Entry, Error> {
        let (files, path) = (self.files(running, at.user)?, &at.path);
        match change {
            FileChange::None => files.stat(path).await,
            FileChange::Update(update) => files.update(path, update).await,
            FileChange::MakeDir(mode) => files.make_dir(path, mode).await,
            FileChange::MakeSymlink(target) => files.make_symlink(path, target).await,
            FileChange::Rename(to) => files.rename(path, to).await,
        }
    }

    pub(crate) async fn remove_file(
        &self,
        running: Hold,
        at: FilePath,
        recursive: bool,
    ) -> Result<(), Error> {
        self.files(running, at.user)?.remove(&at.path, recursive).await
    }

    fn files(&self, running: Hold, user: Option<String>) -> Result<Files, Error> {
        Ok(self.held::<Running>(running)?.files(user))
    }
}
