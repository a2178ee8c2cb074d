//! The folder that stands for one running VM. It is made before anything that it names.

use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use anyhow::Context;
use rustix::fs::{CWD, FileType, Mode, OFlags};
use tokio::net::UnixStream;

use crate::capture::{Base, Maker};

const LOG: &str = "log";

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
        make_pipe(&path.join(LOG))?;
        Ok(Self::open(path)?)
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        let log = open_pipe(&path.join(LOG)).ok();
        Ok(Self { path: path.into(), handle: fs_err::File::open(path)?, log })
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
    pub fn log(&self) -> PathBuf {
        self.path.join(LOG)
    }

    /// A pipe like the log, for a VMM whose console is no socket.
    pub fn console_pipe(&self) -> PathBuf {
        self.path.join("console")
    }

    /// Lists where the guest's memory is in the VMM's, for a VMM that cannot be asked.
    pub fn memory_record(&self) -> PathBuf {
        self.path.join("regions")
    }

    /// Memory of zeros, for a VMM that can only be restored from a file.
    pub fn blank_memory(&self) -> PathBuf {
        self.path.join("blank")
    }

    /// What the VMM has complained of since this was last asked.
    pub fn take_log(&self) -> Vec<u8> {
        let mut said = Vec::new();
        // It ends in an error, when the pipe is empty.
        let _ = self.log.as_ref().map(|log| log.take(64 << 10).read_to_end(&mut said));
        said
    }

    /// The one folder of the host's that the VMM can see.
    pub fn jail(&self) -> PathBuf {
        self.path.join("jail")
    }

    /// Where a VMM's own root is mounted, as it alone sees things.
    pub fn mount_point(&self) -> PathBuf {
        self.path.join("root")
    }

    /// A link to the memory that this VM started from, if it did not boot.
    pub fn base_memory(&self, is_own: bool) -> PathBuf {
        self.path.join(if is_own { "own-base" } else { "base" })
    }

    pub fn base(&self) -> Option<Base> {
        let kinds = [false, true].map(|is_own| Base { path: self.base_memory(is_own), is_own });
        kinds.into_iter().find(|base| base.path.exists())
    }

    pub fn listen(&self, socket: Socket) -> io::Result<UnixListener> {
        UnixListener::bind(self.socket_path(socket))
    }

    /// Takes over a socket that the VMM has made in its folder, where it could replace it.
    pub fn take_socket(&self, name: &str, socket: Socket) -> io::Result<()> {
        let path = self.socket_path(socket);
        fs_err::rename(self.jail().join(name), &path)?;
        if !fs_err::symlink_metadata(&path)?.file_type().is_socket() {
            return Err(io::Error::other(format!("the VMM's {name} is not a socket")));
        }
        Ok(())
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

pub fn make_pipe(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::mknodat(CWD, path, FileType::Fifo, Mode::RUSR | Mode::WUSR, 0)?)
}

/// For reading too, so that a write never waits for a reader, or fails for lack of one.
pub fn open_pipe(path: &Path) -> io::Result<std::fs::File> {
    let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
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
        assert!(open_pipe(&dir.log()).unwrap().write_all(&[b'x'; 4 << 20]).is_err());
        assert!(dir.take_log().starts_with(b"xxx"));
    }
}
