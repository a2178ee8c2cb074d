//! A guest's files, as one of its users may use them.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryFutureExt, TryStreamExt};
use glac_types::{Entry, Error, Mode, UpdateFile};

use super::Running;
use crate::calls::{FileChange, FilePath, Flow, Hold};
use crate::node::Node;

#[derive(Debug)]
pub struct Files {
    pub(super) running: Arc<Running>,
    pub(super) user: Option<String>,
}

/// A file that is open for reading. It stays the same file if its name is given to another.
#[derive(Debug)]
pub struct Download {
    running: Arc<Running>,
    opened: Flow<(Hold, u64), ()>,
}

impl Files {
    pub async fn open(&self, path: &str) -> Result<Download, Error> {
        let opened = self.node().open_file(self.running.hold(), self.at(path)).await?;
        Ok(Download { running: self.running.clone(), opened })
    }

    /// Replaces the file once all of `body` has come or, with `offset`, writes into it there.
    pub async fn write(
        &self,
        path: &str,
        mode: Option<Mode>,
        offset: Option<u64>,
        body: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
    ) -> Result<Entry, Error> {
        self.node().write_file(self.running.hold(), self.at(path), mode, offset, body.boxed()).await
    }

    /// A folder's entries, by name.
    pub async fn list(&self, path: &str) -> Result<Vec<Entry>, Error> {
        self.node().list_files(self.running.hold(), self.at(path)).await
    }

    pub async fn stat(&self, path: &str) -> Result<Entry, Error> {
        self.change(path, FileChange::None).await
    }

    pub async fn update(&self, path: &str, update: UpdateFile) -> Result<Entry, Error> {
        self.change(path, FileChange::Update(update)).await
    }

    pub async fn make_dir(&self, path: &str, mode: Option<Mode>) -> Result<Entry, Error> {
        self.change(path, FileChange::MakeDir(mode)).await
    }

    pub async fn make_symlink(&self, path: &str, target: String) -> Result<Entry, Error> {
        self.change(path, FileChange::MakeSymlink(target)).await
    }

    pub async fn rename(&self, from: &str, to: String) -> Result<Entry, Error> {
        self.change(from, FileChange::Rename(to)).await
    }

    pub async fn remove(&self, path: &str, recursive: bool) -> Result<(), Error> {
        self.node().remove_file(self.running.hold(), self.at(path), recursive).await
    }

    async fn change(&self, path: &str, change: FileChange) -> Result<Entry, Error> {
        self.node().change_file(self.running.hold(), self.at(path), change).await
    }

    fn node(&self) -> &Node {
        &self.running.at.node
    }

    fn at(&self, path: &str) -> FilePath {
        FilePath { path: path.into(), user: self.user.clone() }
    }
}

impl Download {
    pub fn size(&self) -> u64 {
        self.opened.first.1
    }

    pub fn read(self, range: Range<u64>) -> impl Stream<Item = Result<Bytes, Error>> + use<> {
        let begin = async move {
            let pieces = self.running.at.node.read_file(self.opened.first.0, range).await?;
            Ok(pieces.map_ok(move |piece| (_ = &self, piece.0).1))
        };
        begin.try_flatten_stream()
    }
}
