//! The folder that stands for one running VM. It is made before anything that it names.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use anyhow::Context;
use tokio::net::UnixStream;

#[derive(Debug)]
pub struct RunDir {
    path: PathBuf,
    handle: fs_err::File,
}

#[derive(Debug, Clone, Copy)]
pub enum Socket {
    Control,
    Agent,
    Console,
}

impl RunDir {
    pub fn create(path: &Path, fingerprint: &str) -> anyhow::Result<Self> {
        std::fs::DirBuilder::new()
            .mode(0o700)
            .create(path)
            .with_context(|| format!("creating {}", path.display()))?;
        let dir = Self::open(path)?;
        fs_err::write(path.join("fingerprint"), fingerprint)?;
        Ok(dir)
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { path: path.into(), handle: fs_err::File::open(path)? })
    }

    /// That of the VMM that started this VM, which may have been upgraded since.
    pub fn fingerprint(&self) -> io::Result<String> {
        fs_err::read_to_string(self.path.join("fingerprint"))
    }

    /// Identifies the VMM's process.
    pub fn process_record(&self) -> PathBuf {
        self.path.join("process")
    }

    /// Lists the VMM's control groups.
    pub fn cgroup_record(&self) -> PathBuf {
        self.path.join("cgroups")
    }

    /// What the VMM itself has complained of.
    pub fn log(&self) -> PathBuf {
        self.path.join("log")
    }

    /// The VMM's root folder.
    pub fn jail(&self) -> PathBuf {
        self.path.join("jail")
    }

    /// A link to the memory that this VM started from, if it did not boot.
    pub fn base_memory(&self) -> PathBuf {
        self.path.join("base")
    }

    pub fn listen(&self, socket: Socket) -> io::Result<UnixListener> {
        UnixListener::bind(self.socket_path(socket))
    }

    pub async fn connect(&self, socket: Socket) -> io::Result<UnixStream> {
        UnixStream::connect(self.socket_path(socket)).await
    }

    /// A socket's path may have only 107 bytes, and the folder's own can be any length.
    fn socket_path(&self, socket: Socket) -> String {
        let name = match socket {
            Socket::Control => "control",
            Socket::Agent => "agent",
            Socket::Console => "console",
        };
        format!("/proc/self/fd/{}/{name}.sock", self.handle.as_raw_fd())
    }
}
