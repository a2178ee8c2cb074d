//! Writes that wait for room on the host's disk.
//!
//! A guest that is told of a failed write loses its file system. Whoever opens a disk as the
//! server's own user is given ENOSPC, and must hold its guest back itself. Any other is given EINTR
//! after a short while, at which programs try again. So it waits for as long as it takes, can be
//! killed meanwhile, and leaves the server nothing to remember.
//!
//! Each such answer puts the disk's name, as a line, into the pipe `DIR/waits`.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::fs::{CWD, FileType, Mode, OFlags};
use rustix::io::Errno;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::unix::pipe;
use tokio::sync::watch;
use tokio::task::JoinSet;

const PIPE: &str = "waits";
const PAUSE: Duration = Duration::from_millis(100);

/// The server's side.
pub(crate) struct Waiting(PathBuf);

impl Waiting {
    pub fn new(dir: &Path) -> Self {
        Self(dir.join(PIPE))
    }

    pub fn put_off(&self, disk: &str) -> Errno {
        // Whoever is not listening now hears of the next try.
        let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let _ = rustix::fs::open(&self.0, flags, Mode::empty())
            .and_then(|pipe| rustix::io::write(pipe, format!("{disk}\n").as_bytes()));
        std::thread::sleep(PAUSE);
        Errno::INTR
    }
}

/// The client's side.
#[derive(Debug)]
pub(crate) struct Listeners {
    by_disk: Arc<Mutex<HashMap<String, watch::Sender<()>>>>,
    _reader: JoinSet<()>,
}

impl Listeners {
    pub fn open(dir: &Path) -> io::Result<Self> {
        let path = dir.join(PIPE);
        match rustix::fs::mknodat(CWD, &path, FileType::Fifo, Mode::RUSR | Mode::WUSR, 0) {
            Ok(()) | Err(Errno::EXIST) => {}
            Err(errno) => return Err(errno.into()),
        }
        let pipe = pipe::OpenOptions::new().read_write(true).open_receiver(path)?;
        let mut listeners = Self { by_disk: Arc::default(), _reader: JoinSet::new() };
        let (by_disk, mut lines) = (listeners.by_disk.clone(), BufReader::new(pipe).lines());
        listeners._reader.spawn(async move {
            while let Ok(Some(disk)) = lines.next_line().await {
                if let Some(listeners) = by_disk.lock().get(&disk) {
                    listeners.send_replace(());
                }
            }
        });
        Ok(listeners)
    }

    pub fn add(&self, disk: &str) -> watch::Receiver<()> {
        self.by_disk.lock().entry(disk.into()).or_default().subscribe()
    }

    pub fn join(&self, disk: &str, other: &str) {
        let mut by_disk = self.by_disk.lock();
        let listeners = by_disk.entry(other.into()).or_default().clone();
        by_disk.insert(disk.into(), listeners);
    }

    pub fn forget(&self, disk: &str) {
        self.by_disk.lock().remove(disk);
    }
}
