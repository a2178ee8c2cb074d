//! Starts, saves and restores microVMs. Nothing outside this crate knows which VMM does it.
//!
//! The interface promises only what both QEMU and Firecracker can do:
//!
//! - A VM's size and disks are fixed when it boots. Disks are known by position, not by name.
//! - One process runs one VM once. However the guest stops, the VM is over.
//! - The connection to the agent is a byte stream that any capture may cut.
//! - A VM is a separate process that outlives this one. All that is known of it is in its *run
//!   folder*, from which [`Vm::adopt`] finds it again and [`Vm::destroy`] ends it.

mod accel;
mod capture;
mod cgroup;
mod console;
mod memory;
mod process;
mod qemu;
mod run_dir;
mod vm;

use std::path::{Path, PathBuf};

pub use accel::{Accel, AccelChoice};
use anyhow::ensure;
pub use capture::{Capture, Draft, Purpose};
pub use cgroup::check_cgroups;
pub use memory::GuestMemory;
pub use qemu::kernel_options;
pub use vm::{Condition, Paused, Vm};

use crate::capture::Maker;
use crate::qemu::Qemu;
use crate::run_dir::RunDir;

/// What a VM is made of. A capture can only be restored into the shape it was taken from.
#[derive(Debug, Clone)]
pub struct Machine {
    pub vcpus: u32,
    pub memory_bytes: u64,
    /// In the order that the guest sees them.
    pub disks: Vec<Disk>,
    pub priority: Priority,
}

/// How a VM fares against the others when the host's CPUs are all busy.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    Normal,
    /// Nobody is waiting for it.
    Background,
}

/// What a restored guest's monotonic clocks, and so its timers, make of the time since its capture.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interval {
    Skipped,
    Counted,
}

#[derive(Debug, Clone)]
pub struct Disk {
    pub path: PathBuf,
    pub read_only: bool,
}

#[derive(Debug, Clone)]
pub struct BootSource {
    /// An uncompressed ELF kernel with a PVH entry point.
    pub kernel: PathBuf,
    pub initramfs: PathBuf,
}

/// The VMM and accelerator that this host uses.
#[derive(Debug)]
pub struct Vmm {
    qemu: Qemu,
    accel: Accel,
    fingerprint: String,
}

impl Vmm {
    /// Finds the VMM and settles on an accelerator, or says what is missing.
    pub fn detect(choice: AccelChoice) -> anyhow::Result<Self> {
        let accel = Accel::detect(choice)?;
        let qemu = Qemu::find()?;
        let fingerprint = format!("{} on {}, {}", qemu.series(), accel.name(), accel::cpu_model()?);
        Ok(Self { qemu, accel, fingerprint })
    }

    /// The VMM's name and version, for people.
    pub fn name(&self) -> String {
        self.qemu.to_string()
    }

    pub fn accel(&self) -> &Accel {
        &self.accel
    }

    /// Equal for two VMMs that can restore each other's captures.
    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    /// Makes a VM that will boot when it is resumed. `dir` becomes its run folder.
    ///
    /// If this fails or is cancelled, the caller must [`Vm::destroy`] the folder.
    pub async fn boot(
        &self,
        dir: &Path,
        machine: &Machine,
        source: &BootSource,
    ) -> anyhow::Result<Vm> {
        let tsc_khz = self.accel.is_emulated().then(accel::tsc_khz);
        let dir = RunDir::create(dir, &Maker { fingerprint: self.fingerprint.clone(), tsc_khz })?;
        self.qemu.boot(dir, &self.accel, machine, source).await
    }

    /// Like [`Self::boot`], but the VM will carry on from a capture, which it never changes.
    pub async fn restore(
        &self,
        dir: &Path,
        machine: &Machine,
        capture: &Capture,
        interval: Interval,
    ) -> anyhow::Result<Vm> {
        self.check(capture)?;
        let dir = RunDir::create(dir, capture.maker())?;
        if let Some(base) = capture.base() {
            fs_err::hard_link(base, dir.base_memory())?;
        }
        self.qemu.restore(dir, &self.accel, machine, capture, interval).await
    }

    /// Says why a capture cannot be restored here, if it cannot.
    pub fn check(&self, capture: &Capture) -> anyhow::Result<()> {
        let (theirs, ours) = (&capture.maker().fingerprint, &self.fingerprint);
        ensure!(theirs == ours, "it was saved by {theirs}, and this host has {ours}");
        Ok(())
    }
}

/// Turns "no such file" into `None`.
fn if_present<T>(result: std::io::Result<T>) -> std::io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
