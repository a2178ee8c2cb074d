//! [`Disks`]: finds, starts, upgrades and calls the disk server of a folder.

mod cluster;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, watch};
use tokio::time::{sleep, timeout};

use crate::capture::Capture;
use crate::control::{FileId, Hello, Launcher, Request, SOCKET, VERSION};
use crate::error::{Context, Error, Result};
use crate::link::{Link, Supervisor};
use crate::location::Location;
use crate::store::{Contents, Listing, Replication, Standing, Store};
use crate::waits::Listeners;
use crate::{fuse, log, server};

const PATIENCE_FOR_SWEEP: Duration = Duration::from_secs(10);

/// How long a start may take, which includes waiting for a dying server to finish its I/O.
const START_TIMEOUT: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(10);
/// How many workers may die under one call before it fails.
const ATTEMPTS: usize = 5;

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
    /// Adopts the server of `dir` or starts one. A server that runs another binary than
    /// `launcher`'s changes over to it, and open disks stay open.
    ///
    /// If the server dies later, the next call starts it again.
    pub async fn open(dir: &Path, launcher: Launcher) -> Result<Self, Error> {
        fs_err::create_dir_all(dir)?;
        let disks = Self(Arc::new(Shared {
            dir: fs_err::canonicalize(dir)?,
            launcher,
            starting: Mutex::new(()),
            waits: Listeners::open(dir)?,
            current: watch::Sender::new(None),
        }));
        disks.adopt().await?;
        Ok(disks)
    }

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

    /// Resolves when the mount that is current at the call has died, which cuts every open disk.
    ///
    /// It never starts a server. Once a loss has been reported, the next call waits for the loss of
    /// the next mount, so it can be awaited in a loop.
    pub fn lost(&self) -> impl Future<Output = ()> + Send + use<> {
        let current = self.0.current.clone();
        let mut changes = current.subscribe();
        let mut watched = changes.borrow_and_update().clone();
        async move {
            let supervisor = loop {
                if let Some(supervisor) = watched {
                    break supervisor;
                }
                // This cannot fail while `current` lives.
                let _ = changes.changed().await;
                watched = changes.borrow_and_update().clone();
            };
            supervisor.ended().await;
            current.send_if_modified(|now| now.take_if(|s| Arc::ptr_eq(s, &supervisor)).is_some());
        }
    }

    /// Flushes every disk, ends the server of `dir` if one runs, and leaves no mount. A flush that
    /// fails is reported, and the server ends all the same.
    pub async fn shutdown(dir: &Path) -> Result<(), Error> {
        if !fs_err::exists(dir)? {
            return Ok(());
        }
        let mut flushed = Ok(());
        loop {
            if let Some(_lock) = server::try_lock(dir)? {
                return server::clear_remains(dir).and(flushed);
            }
            // The holder of the lock may be a server that is still starting, or already dying.
            if let Some(mut link) = Link::connect(dir).await?
                && let Some(answer) = link.call::<Result<()>>(&Request::Shutdown).await?
            {
                flushed = answer;
                link.supervisor.ended().await;
            } else {
                sleep(RETRY_PAUSE).await;
            }
        }
    }

    async fn adopt(&self) -> Result<()> {
        let mut running: Hello = self.call(Request::Hello).await?;
        let program = fs_err::canonicalize(&self.0.launcher.program)?;
        if running.version <= VERSION && running.executable != FileId::of(&program)? {
            let launcher = Launcher { program, args: self.0.launcher.args.clone() };
            match self.call::<()>(Request::Upgrade(launcher)).await {
                // The old binary will do until the next start.
                Err(error) if error.is_unavailable() => {}
                upgraded => upgraded?,
            }
            running = self.call(Request::Hello).await?;
        }
        if running.version != VERSION {
            return Err(Error::other(format!(
                "the disk server of {} speaks version {} and this binary version {VERSION}; \
                 run `glac host shutdown` first",
                self.0.dir.display(),
                running.version,
            )));
        }
        Ok(())
    }

    async fn call<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        let since = tokio::time::Instant::now();
        loop {
            match self.call_once(&request).await {
                Err(error) if error.is_swept() && since.elapsed() < PATIENCE_FOR_SWEEP => {}
                answer => return answer,
            }
            sleep(PATIENCE_FOR_SWEEP / 100).await;
        }
    }

    async fn call_once<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        for _ in 0..ATTEMPTS {
            let mut link = self.connect().await?;
            let answer = link.call(request).await;
            self.remember(link.supervisor);
            if let Some(answer) = answer? {
                return Ok(answer);
            }
        }
        let log = self.0.dir.join(log::FILE);
        Err(Error::other(format!("the disk server keeps failing; see {}", log.display())))
    }

    fn remember(&self, supervisor: Supervisor) {
        // At most one server lives at a time, so a live one that is already known is this one.
        self.0.current.send_if_modified(|current| {
            let is_new = current.as_ref().is_none_or(|s| s.has_ended()) && !supervisor.has_ended();
            if is_new {
                *current = Some(Arc::new(supervisor));
            }
            is_new
        });
    }

    async fn connect(&self) -> Result<Link> {
        if let Some(link) = Link::connect(&self.0.dir).await? {
            return Ok(link);
        }
        timeout(START_TIMEOUT, self.start())
            .await
            .unwrap_or_else(|_| Err(Error::other("it did not come up in time")))
            .context(format_args!("cannot start the disk server of {}", self.0.dir.display()))
    }

    async fn start(&self) -> Result<Link> {
        let Shared { dir, launcher, starting, .. } = &*self.0;
        let _alone = starting.lock().await;
        let mut complaint = None;
        loop {
            if let Some(link) = Link::connect(dir).await? {
                return Ok(link);
            }
            match complaint {
                Some(Err(error)) => return Err(error),
                // The last server still holds the lock.
                Some(Ok(())) => sleep(RETRY_PAUSE).await,
                None => {}
            }
            // The server lets go of standard error when it is ready, and writes to it if it fails.
            let output = tokio::process::Command::new(&launcher.program)
                .args(&launcher.args)
                .arg(dir)
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(Stdio::piped())
                .spawn()
                .context(launcher.program.display())?
                .wait_with_output()
                .await?;
            complaint = Some(match String::from_utf8_lossy(&output.stderr).trim() {
                "" if output.status.success() => Ok(()),
                "" => Err(Error::other(output.status.to_string())),
                words => Err(Error::other(words)),
            });
        }
    }
}
