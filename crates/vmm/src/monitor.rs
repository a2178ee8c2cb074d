//! The control connection to a running VMM, of whichever kind.

use std::io;
use std::ops::Range;
use std::path::Path;

use tokio::io::AsyncRead;
use tokio::net::UnixStream;
use tokio::net::unix::pipe;

use crate::process::Process;
use crate::run_dir::{RunDir, Socket};
use crate::{firecracker, qemu};

pub type Serial = Box<dyn AsyncRead + Send + Unpin>;

#[derive(Debug)]
pub enum Monitor {
    Firecracker(firecracker::Monitor),
    Qemu(qemu::Monitor),
}

impl Monitor {
    /// Which kind it is follows from the run folder: the host may have changed to the other since.
    pub async fn connect(
        dir: &RunDir,
        on_disk_full: impl Fn() + Send + 'static,
    ) -> anyhow::Result<(Self, Serial)> {
        if let Some(monitor) = firecracker::Monitor::open(dir)? {
            let serial = pipe::OpenOptions::new().open_receiver(dir.console_pipe())?;
            return Ok((Self::Firecracker(monitor), Box::new(serial)));
        }
        let serial = dir.connect(Socket::Console).await?;
        let control = dir.connect(Socket::Control).await?;
        Ok((Self::Qemu(qemu::Monitor::connect(control, on_disk_full).await?), Box::new(serial)))
    }

    pub async fn connect_agent(&self, dir: &RunDir) -> io::Result<UnixStream> {
        match self {
            Self::Firecracker(_) => firecracker::connect_agent(dir).await,
            Self::Qemu(monitor) => monitor.connect_agent(dir).await,
        }
    }

    pub fn saving_cuts_agent(&self) -> bool {
        matches!(self, Self::Firecracker(_))
    }

    /// Whether the guest's clocks stand still while it is paused.
    pub fn pausing_stops_clocks(&self) -> bool {
        matches!(self, Self::Qemu(_))
    }

    /// Whether it answers nothing while a write waits for room.
    pub fn hangs_when_disk_is_full(&self) -> bool {
        matches!(self, Self::Firecracker(_))
    }

    pub async fn pause(&self, dir: &RunDir) -> anyhow::Result<()> {
        match self {
            Self::Firecracker(monitor) => monitor.set_state(dir, "Paused").await,
            Self::Qemu(monitor) => monitor.pause().await,
        }
    }

    pub async fn resume(&self, dir: &RunDir) -> anyhow::Result<()> {
        match self {
            Self::Firecracker(monitor) => monitor.set_state(dir, "Resumed").await,
            Self::Qemu(monitor) => monitor.resume().await,
        }
    }

    /// Fails if the VMM has gone.
    pub async fn check(&self, dir: &RunDir) -> anyhow::Result<()> {
        match self {
            Self::Firecracker(monitor) => monitor.check(dir).await,
            Self::Qemu(monitor) => monitor.check().await,
        }
    }

    /// The addresses in the VMM that, laid end to end, are the guest's memory.
    pub async fn locate_memory(&self) -> anyhow::Result<Vec<Range<u64>>> {
        match self {
            Self::Firecracker(monitor) => Ok(monitor.regions()),
            Self::Qemu(monitor) => Ok([monitor.locate_memory().await?].into()),
        }
    }

    /// This may change the guest's memory, so it comes before that is read.
    pub async fn save_devices(&self, dir: &RunDir) -> anyhow::Result<Vec<u8>> {
        match self {
            Self::Firecracker(monitor) => monitor.save_devices(dir).await,
            Self::Qemu(monitor) => monitor.save_devices(&dir.jail()).await,
        }
    }

    pub async fn resize_disk(
        &self,
        dir: &RunDir,
        position: usize,
        bytes: u64,
    ) -> anyhow::Result<()> {
        match self {
            Self::Firecracker(monitor) => monitor.reopen_disk(dir, position).await,
            Self::Qemu(monitor) => monitor.resize_disk(position, bytes).await,
        }
    }

    pub async fn insert_disk(
        &self,
        dir: &RunDir,
        process: &Process,
        position: usize,
        path: &Path,
    ) -> anyhow::Result<()> {
        match self {
            Self::Firecracker(monitor) => monitor.insert_disk(dir, process, position, path).await,
            Self::Qemu(monitor) => monitor.insert_disk(position, path).await,
        }
    }
}
