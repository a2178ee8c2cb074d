//! A server's data folder, and the lock that gives it to one process at a time.
//!
//! | Name | Holds |
//! |---|---|
//! | `admin.key` | The operator's key |
//! | `url` | Where the server listens, for local clients |
//! | `lock` | Locked by whoever is using the folder, whose pid and descriptor it names |
//! | `backup.lock` | Locked for as long as a backup is being made |
//! | `restoring` | Exists until a restore has finished |
//! | `server.log` | The log of a detached server |
//! | `control/` | The database, the key to its secrets and tokens, and the SSH host key |
//! | `host/` | Disks, templates, instances and their network, and its place in a cluster |

use std::fs::TryLockError;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use fs_err::os::unix::fs::OpenOptionsExt;
use rustix::process::{Pid, Signal};

/// Asks a server to let go of its folder until a backup is over.
pub const STEP_ASIDE: Signal = Signal::USR1;

#[derive(Debug)]
pub struct DataDir(PathBuf);

impl DataDir {
    pub fn at(path: &Path) -> Self {
        Self(path.into())
    }

    pub fn create(path: &Path) -> anyhow::Result<Self> {
        fs_err::create_dir_all(path)?;
        // VMMs and mounts are found again by path, so a folder must have just one.
        let dir = Self(fs_err::canonicalize(path)?);
        for private in [dir.control(), dir.host()] {
            let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&private);
            made.with_context(|| format!("creating {}", private.display()))?;
        }
        Ok(dir)
    }

    /// One that a server has used.
    pub fn existing(path: &Path) -> anyhow::Result<Self> {
        let is_ours = Self::at(path).host().is_dir();
        ensure!(is_ours, "{} is not a Glac data folder; name one with --data-dir", path.display());
        Self::create(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn restoring(&self) -> PathBuf {
        self.0.join("restoring")
    }

    pub fn check_whole(&self) -> anyhow::Result<()> {
        let path = self.0.display();
        ensure!(
            !self.restoring().exists(),
            "a restore into {path} was cut short; run `glac host restore` again"
        );
        Ok(())
    }

    /// It is not locked yet.
    pub fn backup_lock(&self) -> std::io::Result<fs_err::File> {
        self.lock_file("backup.lock")
    }

    pub fn admin_key(&self) -> PathBuf {
        self.0.join("admin.key")
    }

    pub fn url(&self) -> PathBuf {
        self.0.join("url")
    }

    pub fn log(&self) -> PathBuf {
        self.0.join("server.log")
    }

    pub fn control(&self) -> PathBuf {
        self.0.join("control")
    }

    /// That of a single machine.
    pub fn database(&self) -> PathBuf {
        self.control().join("glac.db")
    }

    /// Tells a control plane that has restarted, and need not wait for its old self, from any other. A copy
    /// of the folder has another.
    pub fn identity(&self) -> std::io::Result<String> {
        let (lock, boot) = (
            fs_err::metadata(self.0.join("lock"))?,
            fs_err::read_to_string("/proc/sys/kernel/random/boot_id")?,
        );
        let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
        Ok(format!("{machine} ({} {}:{})", boot.trim(), lock.dev(), lock.ino()))
    }

    pub fn host(&self) -> PathBuf {
        self.0.join("host")
    }

    /// Takes the folder until the file is closed, waiting a while for its last user to let go.
    pub fn lock(&self, patience: Duration) -> anyhow::Result<fs_err::File> {
        let mut file = self.lock_file("lock")?;
        let deadline = Instant::now() + patience;
        loop {
            match file.file().try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(error)) => return Err(error).context("locking the folder"),
                Err(TryLockError::WouldBlock) if Instant::now() > deadline => {
                    let by = self.user().map(|pid| format!(" (pid {pid})")).unwrap_or_default();
                    bail!("another Glac process{by} is using {}; end it first", self.0.display());
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
            }
        }
        // Over the old text and at a fixed width, so that this needs no room on a full disk.
        file.write_all(
            format!("{:<10} {:<10}\n", std::process::id(), file.as_raw_fd()).as_bytes(),
        )?;
        Ok(file)
    }

    /// Whoever can open it can lock it, so only its owner may.
    fn lock_file(&self, name: &str) -> std::io::Result<fs_err::File> {
        let mut options = fs_err::File::options();
        options.write(true).create(true).truncate(false).mode(0o600).open(self.0.join(name))
    }

    /// The process that holds the lock.
    pub fn user(&self) -> Option<Pid> {
        let lock = self.0.join("lock");
        let text = std::fs::read_to_string(&lock).ok()?;
        let (pid, fd) = text.split_once(' ')?;
        let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        // The pid alone may have gone to another program since.
        let held = identity(format!("/proc/{pid}/fd/{}", fd.trim()).as_ref())?;
        Pid::from_raw(pid.parse().ok()?).filter(|_| Some(held) == identity(&lock))
    }
}
