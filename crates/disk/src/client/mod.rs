//! [`Disks`]: the calls to the disk server of a folder.

mod capture;
mod cluster;
mod link;
mod reach;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::{Mutex, watch};

pub use self::capture::{Capture, TakenCapture};
use self::link::Supervisor;
use crate::control::{Launcher, Request, SOCKET};
use crate::error::{Error, Result};
use crate::fuse;
use crate::location::Location;
use crate::store::{Contents, Listing, Replication, Standing, Store};
use crate::waits::Listeners;

/// The disks and snapshots of one folder. Their names are 1 to 128 of `a-z`, `0-9` and `-`.
///
/// A call that is dropped half way may still take effect, but never in part.
#[derive(Debug, Clone)]
pub struct Disks(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    dir: PathBuf,
    launcher: Launcher,
    starting: Mutex<()>,
    waits: Listeners,
    /// The server last reached, until [`Disks::lost`] has reported its end.
    current: watch::Sender<Option<Arc<Supervisor>>>,
}

impl Disks {
    /// Stores a raw disk image as `snapshot`, in place of any of that name. Atomic and durable.
    pub async fn import(&self, snapshot: &str, raw_sparse_file: &Path) -> Result<(), Error> {
        let file = fs_err::canonicalize(raw_sparse_file)?.into();
        self.call(Request::Import { snapshot: snapshot.into(), file }).await
    }

    /// Makes a disk in constant time, in place of any of that name. It is durable from its first
    /// flush, and does not need the snapshot to stay.
    pub async fn create(&self, disk: &str, from_snapshot: &str) -> Result<(), Error> {
        self.call(Request::Create { disk: disk.into(), snapshot: from_snapshot.into() }).await
    }

    /// Makes a disk of what a file holds, in place of any of that name. Durable.
    pub async fn create_from_file(&self, disk: &str, file: &Path) -> Result<(), Error> {
        let file = fs_err::canonicalize(file)?.into();
        self.call(Request::CreateFromFile { disk: disk.into(), file }).await
    }

    /// The same with what a disk holds at this instant. The copy is not replicated. In a shared
    /// store, a disk that is not on this host is taken as its newest head has it.
    pub async fn copy(&self, from: &str, to: &str) -> Result<(), Error> {
        self.call(Request::Copy { from: from.into(), to: to.into() }).await
    }

    /// Tells one mount from any other, and so shows whether the server has died since.
    pub fn incarnation(&self) -> std::io::Result<String> {
        let socket = fs_err::metadata(self.0.dir.join(SOCKET))?;
        Ok(format!("{}.{:09}", socket.mtime(), socket.mtime_nsec()))
    }

    /// The file that shows `disk`. Only the server's user can reach it by this path. Anyone can use
    /// a descriptor or a mount of it.
    pub fn path(&self, disk: &str) -> PathBuf {
        self.0.dir.join(fuse::MOUNT_POINT).join(disk)
    }

    /// The space that the disk takes, counting what it shares.
    pub fn bytes(&self, disk: &str) -> u64 {
        Store::usage(&self.0.dir, disk).map_or(0, |usage| usage.all)
    }

    /// The space that it takes on top of the snapshot that it was made from.
    pub fn own_bytes(&self, disk: &str) -> u64 {
        Store::usage(&self.0.dir, disk).map_or(0, |usage| usage.own)
    }

    /// Changes again and again while a write to the disk is waiting for room on the host.
    pub fn waits(&self, disk: &str) -> watch::Receiver<()> {
        self.0.waits.add(disk)
    }

    /// Has the waits of `disk` count as those of `other`.
    pub fn join_waits(&self, disk: &str, other: &str) {
        self.0.waits.join(disk, other);
    }

    /// Enlarges the disk, in use or not, unless it is that large. Gives the size that it then has.
    pub async fn grow(&self, disk: &str, size: u64) -> Result<u64, Error> {
        let size = self.call(Request::Grow { disk: disk.into(), size }).await?;
        // This changes nothing but the size that the kernel remembers.
        let path = self.path(disk);
        let tell = move || fs_err::File::options().write(true).open(path)?.set_len(size);
        tokio::task::spawn_blocking(tell).await.map_err(std::io::Error::from)??;
        Ok(size)
    }

    /// Makes every completed write durable.
    pub async fn flush(&self, disk: &str) -> Result<(), Error> {
        self.call(Request::Flush { disk: disk.into() }).await
    }

    /// Gets ready to store the disk as `snapshot`, in place of any of that name. All the waiting is
    /// done here, so that [`Capture::take`] has none.
    pub async fn capture(&self, disk: &str, snapshot: &str) -> Result<Capture, Error> {
        let mut link = self.connect().await?;
        link.step(Some(&Request::Capture { disk: disk.into(), snapshot: snapshot.into() })).await?;
        Ok(Capture(link))
    }

    /// Removes the disk if it exists. Whoever still has it open gets I/O errors.
    pub async fn remove_disk(&self, disk: &str) -> Result<(), Error> {
        self.0.waits.forget(disk);
        self.call(Request::RemoveDisk { disk: disk.into() }).await
    }

    /// Removes the snapshot if it exists. [`collect`](Self::collect) frees its space.
    pub async fn remove_snapshot(&self, snapshot: &str) -> Result<(), Error> {
        self.call(Request::RemoveSnapshot { snapshot: snapshot.into() }).await
    }

    pub async fn has_disk(&self, disk: &str) -> Result<bool, Error> {
        self.call(Request::HasDisk { disk: disk.into() }).await
    }

    pub async fn has_snapshot(&self, snapshot: &str) -> Result<bool, Error> {
        self.call(Request::HasSnapshot { snapshot: snapshot.into() }).await
    }

    pub async fn list(&self) -> Result<Listing, Error> {
        self.call(Request::List).await
    }

    /// Removes what no disk or snapshot refers to, and returns the bytes freed. It waits for
    /// imports and captures under way, and is safe beside every other call.
    pub async fn collect(&self) -> Result<u64, Error> {
        self.call(Request::Collect).await
    }

    /// Ties the folder to an object store for good, or makes sure that it has none. A store belongs
    /// to the first `owner` that uses it. It has to answer only if it is at a new address.
    pub async fn tie(&self, location: Option<Location>, owner: &str) -> Result<(), Error> {
        self.call(Request::Tie { location, owner: owner.into() }).await
    }

    /// From now on the disk is copied to the object store like this, whenever there is one.
    pub async fn replicate(&self, disk: &str, replication: Replication) -> Result<(), Error> {
        self.call(Request::Replicate { disk: disk.into(), replication }).await
    }

    /// Makes one attempt, now, to bring the object store up to date with a disk or a head.
    pub async fn catch_up(&self, name: &str) -> Result<(), Error> {
        self.call(Request::CatchUp { name: name.into() }).await
    }

    /// Of a disk or a head. In a shared store, it may be another host's.
    pub async fn standing(&self, name: &str) -> Result<Standing, Error> {
        self.call(Request::Standing { name: name.into() }).await
    }

    /// Like [`Self::capture`], for a head. Once it is stored here it is sent to the object store.
    pub async fn checkpoint(&self, head: &str, contents: Contents) -> Result<Capture, Error> {
        let mut link = self.connect().await?;
        link.step(Some(&Request::Checkpoint { head: head.into(), contents })).await?;
        Ok(Capture(link))
    }

    /// Replaces a head with one of files alone, and fails any checkpoint of it that is under way. No
    /// later change to a disk reaches the object store before this does.
    pub async fn supersede(&self, head: &str, folder: &Path) -> Result<(), Error> {
        self.call(Request::Supersede { head: head.into(), folder: folder.into() }).await
    }

    /// Writes a head's files into `folder`. Says whether there is such a head.
    pub async fn recall_files(&self, head: &str, folder: &Path) -> Result<bool, Error> {
        self.call(Request::RecallFiles { head: head.into(), folder: folder.into() }).await
    }

    /// Puts back, as they were, the disks of a head whose files have been recalled.
    pub async fn roll_back(&self, head: &str) -> Result<(), Error> {
        self.call(Request::RollBack { head: head.into() }).await
    }

    /// Makes a disk from its head, unless it is here. Says whether it is here now.
    pub async fn recall_disk(&self, disk: &str) -> Result<bool, Error> {
        self.call(Request::RecallDisk { disk: disk.into() }).await
    }

    /// Removes a head: here at once, and from the object store as soon as that can be done.
    pub async fn forget(&self, head: &str) -> Result<(), Error> {
        self.call(Request::Forget { head: head.into() }).await
    }
}
