//! A handle to one running VM. Dropping it leaves the VM running.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, anyhow};
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::capture::{Draft, Maker, Purpose};
use crate::console::Console;
use crate::memory::GuestMemory;
use crate::process::Process;
use crate::qemu::Monitor;
use crate::run_dir::{RunDir, Socket};
use crate::{Priority, cgroup, if_present};

/// What has befallen a VM, as opposed to what it was told to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    Fine,
    /// Paused at a write that the host had no room for. Resuming tries that write again.
    DiskFull,
    /// The guest halted, rebooted or panicked, or its VMM died. This is final.
    Stopped,
}

#[derive(Debug)]
pub struct Vm {
    pub(crate) dir: RunDir,
    pub(crate) monitor: Monitor,
    process: Process,
    console: Arc<Mutex<Console>>,
    condition: watch::Sender<Condition>,
    /// Held while the guest must not run.
    stillness: tokio::sync::Mutex<()>,
    _watchers: JoinSet<()>,
}

impl Vm {
    /// Takes over the VM of a run folder, if its VMM is still there. It may be paused.
    pub async fn adopt(dir: &Path) -> anyhow::Result<Option<Self>> {
        let Some(dir) = if_present(RunDir::open(dir))? else { return Ok(None) };
        let Some(process) = Process::find(&dir.process_record())? else { return Ok(None) };
        Self::attach(dir, process).await.map(Some)
    }

    /// Ends the VM of a run folder as a power cut would, and removes the folder and all it names.
    pub async fn destroy(path: &Path) -> anyhow::Result<()> {
        let Some(dir) = if_present(RunDir::open(path))? else { return Ok(()) };
        if let Some(process) = Process::find(&dir.process_record())? {
            // Dying takes CPU time too.
            cgroup::set_priority(&dir.cgroup_record(), Priority::Normal)?;
            process.kill().await.context("ending the VMM")?;
        }
        cgroup::remove(&dir.cgroup_record())?;
        Ok(fs_err::remove_dir_all(path)?)
    }

    pub(crate) async fn attach(dir: RunDir, process: Process) -> anyhow::Result<Self> {
        let condition = watch::Sender::new(Condition::Fine);
        let console = Arc::new(Mutex::new(Console::default()));
        let connected = async {
            let serial = dir.connect(Socket::Console).await?;
            let control = dir.connect(Socket::Control).await?;
            let stalled = condition.clone();
            let on_disk_full = move || advance(&stalled, Condition::DiskFull);
            anyhow::Ok((serial, Monitor::connect(control, on_disk_full).await?))
        };
        let (serial, monitor) = connected.await.map_err(|error| with_log(error, &dir))?;

        let mut watchers = JoinSet::new();
        watchers.spawn(watch_for_stop(process.clone(), serial, console.clone(), condition.clone()));
        let stillness = tokio::sync::Mutex::default();
        Ok(Self { dir, monitor, process, console, condition, stillness, _watchers: watchers })
    }

    /// A new connection to the agent. The previous one must have been dropped.
    pub async fn connect_agent(&self) -> io::Result<UnixStream> {
        self.dir.connect(Socket::Agent).await
    }

    pub fn condition(&self) -> watch::Receiver<Condition> {
        self.condition.subscribe()
    }

    /// Stops the guest's CPUs, and returns when its disks have had all that it wrote.
    pub async fn pause(&self) -> anyhow::Result<Paused<'_>> {
        let held = self.stillness.lock().await;
        // Found beforehand, so that a capture keeps the guest waiting no longer than it must.
        let (memory, maker) = (self.memory().await?, self.dir.maker()?);
        let since = Instant::now();
        self.monitor.pause().await.context("pausing the VM")?;
        Ok(Paused { vm: self, memory, maker, since, _held: held })
    }

    /// Lets the guest run, once nobody holds it paused. It may be running already.
    pub async fn resume(&self) -> anyhow::Result<()> {
        let _held = self.stillness.lock().await;
        advance(&self.condition, Condition::Fine);
        self.monitor.resume().await.context("resuming the VM")
    }

    pub fn set_priority(&self, priority: Priority) -> io::Result<()> {
        cgroup::set_priority(&self.dir.cgroup_record(), priority)
    }

    /// The host memory that it shares with no other VM.
    pub fn private_bytes(&self) -> io::Result<u64> {
        let statm = fs_err::read_to_string(format!("/proc/{}/statm", self.process.pid()))?;
        let pages: Vec<u64> = statm.split(' ').filter_map(|field| field.parse().ok()).collect();
        let [_, resident, shared, ..] = pages[..] else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        Ok(resident.saturating_sub(shared) * rustix::param::page_size() as u64)
    }

    /// Adds to an error what the guest's console and the VMM last said.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let error = match self.console.lock().last_words() {
            lines if lines.is_empty() => error,
            lines => anyhow!("{error:#}; its console said: {}", lines.join(" / ")),
        };
        with_log(error, &self.dir)
    }

    pub(crate) async fn memory(&self) -> anyhow::Result<Arc<GuestMemory>> {
        let (address, len) = self.monitor.locate_memory().await?;
        Ok(GuestMemory::open(self.process.pid(), address, len)?.into())
    }
}

/// A VM that nobody can resume while this is held. Dropping it leaves the VM paused.
#[derive(Debug)]
pub struct Paused<'a> {
    vm: &'a Vm,
    memory: Arc<GuestMemory>,
    maker: Maker,
    since: Instant,
    _held: tokio::sync::MutexGuard<'a, ()>,
}

impl Paused<'_> {
    /// When the guest was told to stop.
    pub fn since(&self) -> Instant {
        self.since
    }

    /// Copies the VM's memory and devices, for a capture in the existing folder `dir`. The VM can
    /// be resumed afterwards, whether or not this succeeds.
    pub async fn capture(&self, dir: &Path, purpose: Purpose) -> anyhow::Result<Draft> {
        let Self { vm, memory, maker, .. } = self;
        let devices = vm.monitor.save_devices(&vm.dir.jail()).await?;
        let base = Some(vm.dir.base_memory()).filter(|base| base.exists());
        let (dir, memory, maker) = (dir.to_owned(), memory.clone(), maker.clone());
        let write = move || Draft::write(dir, purpose, &memory, base, maker, devices);
        let draft = tokio::task::spawn_blocking(write).await??;
        // A VMM that has died shows no pages at all, which would pass for no changes.
        vm.monitor.check().await.map(|()| draft)
    }
}

fn advance(condition: &watch::Sender<Condition>, to: Condition) {
    condition
        .send_if_modified(|now| *now != Condition::Stopped && std::mem::replace(now, to) != to);
}

async fn watch_for_stop(
    process: Process,
    mut serial: UnixStream,
    console: Arc<Mutex<Console>>,
    condition: watch::Sender<Condition>,
) {
    // The console is read to its end first, so that a panic's words are there to report.
    let mut buffer = [0; 512];
    let mut halted = false;
    while !halted && let Ok(len @ 1..) = serial.read(&mut buffer).await {
        halted = console.lock().push(&buffer[..len]);
    }
    if !halted {
        process.exited().await;
    }
    advance(&condition, Condition::Stopped);
}

fn with_log(error: anyhow::Error, dir: &RunDir) -> anyhow::Error {
    const TAIL: usize = 600;
    let log = dir.take_log();
    match String::from_utf8_lossy(&log[log.len().saturating_sub(TAIL)..]).trim() {
        "" => error,
        said => anyhow!("{error:#}; the VMM said: {said}"),
    }
}
