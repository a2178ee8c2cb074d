//! Servers and mounts that clean up after themselves.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use glac_disk::{Disks, Launcher};
use rustix::mount::UnmountFlags;
use rustix::process::{Pid, Signal};
use tempfile::{NamedTempFile, TempDir};

pub const MIB: usize = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(120);

pub fn block_on(test: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { tokio::time::timeout(PATIENCE, test).await.unwrap() });
}

pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never came true");
        thread::sleep(Duration::from_millis(2));
    }
}

pub fn launcher() -> Launcher {
    Launcher { program: std::env::current_exe().unwrap(), args: vec!["serve".into()] }
}

pub fn noise(seed: usize, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof().fill(&mut bytes);
    bytes
}

pub fn read(file: &File, offset: usize, length: usize) -> Vec<u8> {
    let mut bytes = vec![0xee; length];
    file.read_exact_at(&mut bytes, offset as u64).unwrap();
    bytes
}

/// Runs a command, given as words and then paths.
pub fn run(words: &str, paths: &[&dyn AsRef<OsStr>]) {
    let mut words = words.split(' ');
    let output = Command::new(words.next().unwrap()).args(words).args(paths).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

pub struct Mount(TempDir);

impl Mount {
    pub fn new(options: &str, source: impl AsRef<OsStr>) -> Self {
        let dir = TempDir::new().unwrap();
        run(&format!("mount {options}"), &[&source, &dir.path()]);
        Self(dir)
    }

    pub fn tmpfs(mebibytes: usize) -> Self {
        Self::new(&format!("-t tmpfs -o size={mebibytes}m"), "tmpfs")
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn free_bytes(&self) -> usize {
        let space = rustix::fs::statvfs(self.path()).unwrap();
        (space.f_bavail * space.f_frsize) as usize
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        rustix::mount::unmount(self.path(), UnmountFlags::DETACH).unwrap();
    }
}

/// A server on a file system of its own, in a folder too deep for a socket's address.
pub struct Server {
    pub disks: Disks,
    pub dir: PathBuf,
    pub host: Mount,
}

impl Server {
    pub async fn start() -> Self {
        Self::on(Mount::tmpfs(512)).await
    }

    pub async fn on(host: Mount) -> Self {
        let dir = host.path().join("deep".repeat(40));
        Self { disks: Disks::open(&dir, launcher()).await.unwrap(), dir, host }
    }

    /// Makes the snapshot `base`, of `content` and then holes, and from it the disk `a`.
    pub async fn first_disk(&self, content: &[u8], size: usize) -> File {
        let image = NamedTempFile::new().unwrap();
        fs::write(&image, content).unwrap();
        image.as_file().set_len(size as u64).unwrap();
        self.disks.import("base", image.path()).await.unwrap();
        self.disks.create("a", "base").await.unwrap();
        self.open("a")
    }

    pub fn open(&self, disk: &str) -> File {
        File::options().read(true).write(true).open(self.disks.path(disk)).unwrap()
    }

    pub fn supervisor(&self) -> Pid {
        let dir = File::open(&self.dir).unwrap();
        let socket = UnixStream::connect(format!("/proc/self/fd/{}/control.sock", dir.as_raw_fd()));
        rustix::net::sockopt::socket_peercred(socket.unwrap()).unwrap().pid
    }

    pub fn worker(&self) -> Pid {
        let parent = self.supervisor().as_raw_pid();
        let mut worker = None;
        wait_until(|| {
            let processes = fs::read_dir("/proc").unwrap().flatten();
            worker = processes
                .filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
                .find(|&pid| status(pid, "PPid") == Some(parent as usize) && is_running(pid));
            worker.is_some()
        });
        worker.unwrap()
    }

    pub fn is_mounted(&self) -> bool {
        fs::read_to_string("/proc/self/mounts").unwrap().contains(self.dir.to_str().unwrap())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let shutdown = || block_on(async { Disks::shutdown(&self.dir).await.unwrap() });
        thread::scope(|scope| scope.spawn(shutdown).join().unwrap());
    }
}

/// A number from `/proc/PID/status`.
pub fn status(pid: Pid, field: &str) -> Option<usize> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.split_once(&format!("\n{field}:"))?.1.split_whitespace().next()?.parse().ok()
}

/// A zombie has no memory.
pub fn is_running(pid: Pid) -> bool {
    status(pid, "VmRSS").is_some()
}

pub fn kill(pid: Pid) {
    rustix::process::kill_process(pid, Signal::KILL).unwrap();
    wait_until(|| !is_running(pid));
}
