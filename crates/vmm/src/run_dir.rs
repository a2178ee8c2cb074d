//! The folder that stands for one running VM. It is made before anything that it names.

use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use anyhow::Context;
use rustix::fs::{CWD, FileType, Mode, OFlags};
use tokio::net::UnixStream;

use crate::capture::Maker;

#[derive(Debug)]
pub struct RunDir {
    path: PathBuf,
    handle: fs_err::File,
    /// A pipe's content goes with its last holder, and a VMM's last words must outlast it.
    log: Option<std::fs::File>,
}

#[derive(Debug, Clone, Copy)]
pub enum Socket {
    Control,
    Agent,
    Console,
}

impl RunDir {
    pub fn create(path: &Path, maker: &Maker) -> anyhow::Result<Self> {
        std::fs::DirBuilder::new()
            .mode(0o700)
            .create(path)
            .with_context(|| format!("creating {}", path.display()))?;
        fs_err::write(path.join("maker"), serde_json::to_vec(maker)?)?;
        rustix::fs::mknodat(CWD, path.join("log"), FileType::Fifo, Mode::RUSR | Mode::WUSR, 0)?;
        Ok(Self::open(path)?)
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { path: path.into(), handle: fs_err::File::open(path)?, log: open_log(path).ok() })
    }

    /// The VMM that started this VM may have been upgraded since.
    pub fn maker(&self) -> io::Result<Maker> {
        Ok(serde_json::from_slice(&fs_err::read(self.path.join("maker"))?)?)
    }

    /// Identifies the VMM's process.
    pub fn process_record(&self) -> PathBuf {
        self.path.join("process")
    }

    /// Lists the VMM's control groups.
    pub fn cgroup_record(&self) -> PathBuf {
        self.path.join("cgroups")
    }

    /// For the VMM's complaints, which a guest can provoke without end. It is a pipe that never
    /// blocks, so what does not fit is dropped.
    pub fn log_writer(&self) -> io::Result<std::fs::File> {
        open_log(&self.path)
    }

    /// What the VMM has complained of since this was last asked.
    pub fn take_log(&self) -> Vec<u8> {
        let mut said = Vec::new();
        // It ends in an error, when the pipe is empty.
        let _ = self.log.as_ref().map(|log| log.take(64 << 10).read_to_end(&mut said));
        said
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

fn open_log(dir: &Path) -> io::Result<std::fs::File> {
    let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(dir.join("log"), flags, Mode::empty())?.into())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_flood_of_complaints_is_bounded_and_outlasts_its_writer() {
        let parent = tempfile::tempdir().unwrap();
        let maker = Maker { fingerprint: String::new(), tsc_khz: None };
        let dir = RunDir::create(&parent.path().join("vm"), &maker).unwrap();
        assert!(dir.log_writer().unwrap().write_all(&[b'x'; 4 << 20]).is_err());
        assert!(dir.take_log().starts_with(b"xxx"));
    }
}
