//! File calls. Each runs on a thread of the pool, with the rights of the user that it names.

mod caller;
mod change;
mod entry;
mod handles;
mod read;
pub mod tree;
pub mod watch;
mod write;

use std::io;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use glac_protocol::message::*;
use parking_lot::Mutex;

use self::caller::Caller;
use self::entry::Listing;
use self::handles::{Handles, Open, stale};
use self::read::Download;
use self::write::Upload;
use crate::fault::Context;
use crate::pool::Pool;

/// Opening with these neither waits for a FIFO's other end nor takes over a terminal.
pub const HARMLESS: i32 = libc::O_NONBLOCK | libc::O_NOCTTY;

pub struct Files {
    pool: Pool,
    handles: Mutex<Handles>,
}

impl Files {
    pub fn new(pool: Pool) -> Self {
        Self { pool, handles: Mutex::default() }
    }

    pub async fn open_read(
        self: &Arc<Self>,
        OpenRead { place }: OpenRead,
    ) -> Result<Opened, Fault> {
        self.open(place, "read", |_, path| {
            let download = Download::open(path)?;
            Ok((download.size(), Open::Download(Arc::new(download))))
        })
        .await
    }

    pub async fn read(&self, Read { handle, offset, len }: Read) -> Result<Bytes, Fault> {
        let Some(Open::Download(download)) = self.handles.lock().get(handle) else {
            return Err(stale());
        };
        self.pool.run(move || download.read(offset, len as usize)).await
    }

    pub async fn open_write(self: &Arc<Self>, call: OpenWrite) -> Result<Opened, Fault> {
        let OpenWrite { place, mode, in_place } = call;
        let names_folder = place.path.ends_with('/');
        self.open(place, "write", move |caller, path| {
            if names_folder {
                return Err(io::Error::from_raw_os_error(libc::EISDIR));
            }
            Ok((0, Open::Upload(Arc::new(Upload::open(caller, path, mode, in_place)?))))
        })
        .await
    }

    pub async fn write(&self, Write { handle, offset }: Write, data: Bytes) -> Result<(), Fault> {
        let Some(Open::Upload(upload)) = self.handles.lock().get(handle) else {
            return Err(stale());
        };
        self.pool.run(move || upload.write(offset, &data)).await
    }

    pub async fn commit(&self, Commit { handle }: Commit) -> Result<Entry, Fault> {
        let Some(Open::Upload(upload)) = self.handles.lock().remove(handle) else {
            return Err(stale());
        };
        self.pool.run(move || upload.commit()).await
    }

    pub async fn close(&self, Close { handle }: Close) -> Result<(), Fault> {
        let Some(open) = self.handles.lock().remove(handle) else { return Ok(()) };
        // Closing an abandoned upload frees its blocks, which takes time.
        self.pool.run_infallible(move || drop(open)).await
    }

    pub fn close_all(&self) {
        let open = self.handles.lock().end_session();
        if !open.is_empty() {
            self.pool.submit(move || drop(open));
        }
    }

    pub async fn stat(&self, Stat { place }: Stat) -> Result<Entry, Fault> {
        self.at(place, "look at", entry::describe).await
    }

    pub async fn open_dir(self: &Arc<Self>, OpenDir { place }: OpenDir) -> Result<Opened, Fault> {
        self.open(place, "list", |caller, path| {
            Ok((0, Open::Listing(Arc::new(Listing::open(caller, path)?))))
        })
        .await
    }

    pub async fn read_dir(&self, ReadDir { handle }: ReadDir) -> Result<Vec<Entry>, Fault> {
        let Some(Open::Listing(listing)) = self.handles.lock().get(handle) else {
            return Err(stale());
        };
        self.pool.run(move || listing.next_batch()).await
    }

    pub async fn set_attributes(&self, call: SetAttributes) -> Result<Entry, Fault> {
        let SetAttributes { place, mode, size, modified } = call;
        self.at(place, "change", move |caller, path| {
            change::set_attributes(path, mode, size, modified)?;
            entry::describe(caller, path)
        })
        .await
    }

    pub async fn make_dir(&self, MakeDir { place, mode }: MakeDir) -> Result<Entry, Fault> {
        self.at(place, "make the folder", move |caller, path| {
            change::make_dir(path, mode)?;
            entry::describe(caller, path)
        })
        .await
    }

    pub async fn make_symlink(
        &self,
        MakeSymlink { place, target }: MakeSymlink,
    ) -> Result<Entry, Fault> {
        self.at(place, "make the symlink", move |caller, path| {
            change::make_symlink(path, Path::new(&target))?;
            entry::describe(caller, path)
        })
        .await
    }

    pub async fn rename(&self, Move { place, to }: Move) -> Result<Entry, Fault> {
        self.as_caller(place, move |caller, from| {
            let to = caller.resolve(&to)?;
            change::rename(from, &to)
                .and_then(|()| entry::describe(caller, &to))
                .context(format_args!("cannot move {} to {}", from.display(), to.display()))
        })
        .await
    }

    pub async fn remove(&self, Remove { place, recursive }: Remove) -> Result<(), Fault> {
        self.at(place, "remove", move |_, path| change::remove(path, recursive)).await
    }

    async fn as_caller<T: Send + 'static>(
        &self,
        place: Place,
        work: impl FnOnce(&Arc<Caller>, &Path) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        self.pool
            .run(move || {
                let caller = Arc::new(Caller::new(place.user.as_deref(), place.workdir)?);
                let _rights = caller.assume()?;
                work(&caller, &caller.resolve(&place.path)?)
            })
            .await
    }

    async fn at<T: Send + 'static>(
        &self,
        place: Place,
        verb: &'static str,
        work: impl FnOnce(&Arc<Caller>, &Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Fault> {
        self.as_caller(place, move |caller, path| {
            work(caller, path).context(format_args!("cannot {verb} {}", path.display()))
        })
        .await
    }

    async fn open(
        self: &Arc<Self>,
        place: Place,
        verb: &'static str,
        open: impl FnOnce(&Arc<Caller>, &Path) -> io::Result<(u64, Open)> + Send + 'static,
    ) -> Result<Opened, Fault> {
        let (files, session) = (self.clone(), self.handles.lock().session());
        self.at(place, verb, move |caller, path| {
            let (size, open) = open(caller, path)?;
            Ok(files.handles.lock().add(session, &open).map(|handle| Opened { handle, size }))
        })
        .await?
    }
}

#[cfg(test)]
mod tests;
