//! A handle to one running VM. Dropping it leaves the VM running.

mod paused;

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use anyhow::{Context, anyhow};
use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::process::Signal;
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

pub use self::paused::Paused;
use crate::console::Console;
use crate::memory::GuestMemory;
use crate::monitor::{Monitor, Serial};
use crate::process::Process;
use crate::run_dir::RunDir;
use crate::{Interval, Priority, Probe, cgroup, if_present};

/// What has befallen a VM, as opposed to what it was told to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    Fine,
    /// Stuck at a write that the host had no room for. Resuming tries that write again.
    DiskFull,
    /// The guest halted, rebooted or panicked, or its VMM died. This is final.
    Stopped,
}

#[derive(Debug)]
pub struct Vm {
    pub(crate) dir: RunDir,
    pub(crate) monitor: Monitor,
    pub(crate) interval: Interval,
    process: Process,
    started_at: SystemTime,
    console: Arc<Mutex<Console>>,
    condition: watch::Sender<Condition>,
    /// Held while the guest must not run.
    stillness: tokio::sync::Mutex<()>,
    /// Its VMM has been stopped by a signal, and answers nothing.
    is_stopped: AtomicBool,
    agent_cut: Notify,
    _watchers: JoinSet<()>,
}

impl Vm {
    /// Takes over the VM of a run folder, if its VMM is still there. It may be paused, and
    /// if it was frozen it may be running.
    pub async fn adopt(dir: &Path) -> anyhow::Result<Option<Self>> {
        let Some(dir) = if_present(RunDir::open(dir))? else { return Ok(None) };
        let Some(process) = Process::find(&dir.process_record())? else { return Ok(None) };
        process.signal(Signal::CONT)?;
        Self::attach(dir, process).await.map(Some)
    }

    /// Stops the VMM of a run folder or lets it go on, if there is one, behind the back of whoever has it.
    pub fn set_suspended(dir: &Path, is_suspended: bool) -> io::Result<()> {
        let Some(dir) = if_present(RunDir::open(dir))? else { return Ok(()) };
        let signal = if is_suspended { Signal::STOP } else { Signal::CONT };
        Process::find(&dir.process_record())?.map_or(Ok(()), |process| process.signal(signal))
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
        let started_at = fs_err::metadata(dir.process_record())?.modified()?;
        let condition = watch::Sender::new(Condition::Fine);
        let console = Arc::new(Mutex::new(Console::default()));
        let stalled = condition.clone();
        let connected = Monitor::connect(&dir, move || advance(&stalled, Condition::DiskFull));
        let (monitor, serial) = connected.await.map_err(|error| with_log(error, &dir))?;

        let mut watchers = JoinSet::new();
        watchers.spawn(watch_for_stop(process.clone(), serial, console.clone(), condition.clone()));
        let (stillness, is_stopped, agent_cut) = Default::default();
        Ok(Self {
            dir,
            monitor,
            interval: Interval::Skipped,
            process,
            started_at,
            console,
            condition,
            stillness,
            is_stopped,
            agent_cut,
            _watchers: watchers,
        })
    }

    /// A new connection to the agent. The previous one must have been dropped.
    pub async fn connect_agent(&self) -> io::Result<UnixStream> {
        self.monitor.connect_agent(&self.dir).await
    }

    /// Resolves when a capture, begun after this call, cuts the connection to the agent. The
    /// connection itself may not show that.
    pub fn agent_cut(&self) -> impl Future<Output = ()> {
        self.agent_cut.notified()
    }

    /// Waits until nobody holds it paused.
    pub async fn released(&self) {
        drop(self.stillness.lock().await);
    }

    /// Takes word from the keeper of its disks that a write of the guest's is waiting for room.
    pub fn note_disk_full(&self) {
        advance(&self.condition, Condition::DiskFull);
    }

    /// Fills the empty [`crate::Disk::Slot`] at this position. From then on it must be restored
    /// with that slot filled.
    pub async fn insert_disk(&self, position: usize, path: &Path) -> anyhow::Result<()> {
        let inserted = self.monitor.insert_disk(&self.dir, &self.process, position, path).await;
        inserted.with_context(|| format!("giving the VM {}", path.display()))
    }

    /// Tells the guest that the file of the disk at this position has grown to `bytes`.
    pub async fn note_disk_size(&self, position: usize, bytes: u64) -> anyhow::Result<()> {
        self.monitor.resize_disk(&self.dir, position, bytes).await.context("enlarging the disk")
    }

    /// What its clocks have made of the time since its capture, which a host may be unable to count.
    pub fn interval(&self) -> Interval {
        self.interval
    }

    pub fn condition(&self) -> watch::Receiver<Condition> {
        self.condition.subscribe()
    }

    /// Keeps the guest from running, and its VMM from using a CPU, while its clocks go on.
    pub async fn freeze(&self) -> anyhow::Result<()> {
        let _held = self.stillness.lock().await;
        // Even if it is only halted, since another process may suspend it meanwhile.
        self.is_stopped.store(true, Ordering::Relaxed);
        if !self.monitor.pausing_stops_clocks() {
            return self.halt().await;
        }
        self.process.signal(Signal::STOP).context("freezing the VM")
    }

    /// Freezes a guest that is paused. It may run for a moment, so that its clocks do.
    pub async fn refreeze(&self) -> anyhow::Result<()> {
        if self.monitor.pausing_stops_clocks() {
            self.resume().await?;
        }
        self.freeze().await
    }

    /// Lets the guest run, once nobody holds it paused. It may be frozen, or running already.
    pub async fn resume(&self) -> anyhow::Result<()> {
        let _held = self.stillness.lock().await;
        advance(&self.condition, Condition::Fine);
        self.continue_vmm()?;
        let resumed = self.unless_hung(self.monitor.resume(&self.dir)).await;
        resumed.unwrap_or(Ok(())).context("resuming the VM")
    }

    async fn halt(&self) -> anyhow::Result<()> {
        let paused = self.unless_hung(self.monitor.pause(&self.dir)).await;
        paused
            .unwrap_or_else(|| Err(io::Error::from(Errno::NOSPC).into()))
            .context("pausing the VM")
    }

    fn continue_vmm(&self) -> io::Result<()> {
        if self.is_stopped.swap(false, Ordering::Relaxed) {
            self.process.signal(Signal::CONT)?;
        }
        Ok(())
    }

    /// Gives up on a request that will be answered only when the host has room. Whoever then
    /// resumes the VM undoes it.
    async fn unless_hung<T>(&self, request: impl Future<Output = T>) -> Option<T> {
        let (mut condition, can_hang) = (self.condition(), self.monitor.hangs_when_disk_is_full());
        tokio::select! {
            answer = request => Some(answer),
            _ = condition.wait_for(|now| *now == Condition::DiskFull), if can_hang => None,
        }
    }

    pub fn set_priority(&self, priority: Priority) -> io::Result<()> {
        cgroup::set_priority(&self.dir.cgroup_record(), priority)
    }

    pub fn probe(&self) -> Probe {
        Probe { process: self.process.clone(), started_at: self.started_at }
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
        Ok(GuestMemory::open(self.process.pid(), self.monitor.locate_memory().await?)?.into())
    }
}

fn advance(condition: &watch::Sender<Condition>, to: Condition) {
    condition
        .send_if_modified(|now| *now != Condition::Stopped && std::mem::replace(now, to) != to);
}

async fn watch_for_stop(
    process: Process,
    mut serial: Serial,
    console: Arc<Mutex<Console>>,
    condition: watch::Sender<Condition>,
) {
    let halted = async {
        let mut buffer = [0; 512];
        while let Ok(len @ 1..) = serial.read(&mut buffer).await {
            if console.lock().push(&buffer[..len]) {
                return true;
            }
        }
        false
    };
    // The console is read first, so that a panic's words are there to report.
    tokio::select! {
        biased;
        true = halted => {}
        () = process.exited() => {}
    }
    advance(&condition, Condition::Stopped);
}

pub(crate) fn with_log(error: anyhow::Error, dir: &RunDir) -> anyhow::Error {
    const TAIL: usize = 600;
    let log = dir.take_log();
    match String::from_utf8_lossy(&log[log.len().saturating_sub(TAIL)..]).trim() {
        "" => error,
        said => anyhow!("{error:#}; the VMM said: {said}"),
    }
}
