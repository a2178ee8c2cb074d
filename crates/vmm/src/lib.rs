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
mod choice;
mod cmdline;
mod console;
mod firecracker;
mod increment;
mod jail;
mod memory;
mod monitor;
mod passing;
mod probe;
mod process;
mod qemu;
mod run_dir;
mod sparse;
mod vm;

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use accel::{Accel, AccelChoice};
use anyhow::ensure;
pub use capture::{Capture, Draft, Purpose};
pub use cgroup::check_cgroups;
pub use choice::{Choice, VmmChoice};
pub use increment::{Increment, PageHashes};
pub use memory::GuestMemory;
pub use probe::Probe;
pub use vm::{Condition, Paused, Vm};

use crate::capture::{Base, Maker};
use crate::firecracker::{Firecracker, NoClockStamp};
use crate::qemu::Qemu;
use crate::run_dir::RunDir;

/// What a VM is made of. A capture can only be restored into the shape it was taken from.
#[derive(Debug, Clone)]
pub struct Machine {
    pub vcpus: u32,
    pub memory_bytes: u64,
    /// In the order that the guest sees them.
    pub disks: Vec<Disk>,
    /// A TAP device that is open without blocking, and whose frames have virtio's header and no
    /// other. The VMM is given this, and no other way to the network.
    pub tap: Arc<OwnedFd>,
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

/// A VMM reaches only the files that it is given, but may open them as a user of its own. So their
/// modes must admit anyone, and their folders are what keeps others out. That holds for a
/// [`BootSource`] too.
#[derive(Debug, Clone)]
pub enum Disk {
    Writable(PathBuf),
    ReadOnly(PathBuf),
    /// A place for a writable disk. An empty one has no size until [`Vm::insert_disk`] fills it.
    Slot(Option<PathBuf>),
}

#[derive(Debug, Clone)]
pub struct BootSource {
    /// An uncompressed ELF kernel with a PVH entry point.
    pub kernel: PathBuf,
    pub initramfs: PathBuf,
    /// For the kernel's command line, after the usual ones.
    pub options: Vec<String>,
}

impl BootSource {
    fn command_line(&self, vmms_own: String) -> String {
        [&[vmms_own], &self.options[..]].concat().join(" ")
    }
}

/// The VMM and accelerator that this host uses.
#[derive(Debug)]
pub struct Vmm {
    driver: Driver,
    accel: Accel,
    fingerprint: String,
    because: String,
    is_second_best: bool,
}

#[derive(Debug)]
enum Driver {
    Firecracker(Firecracker),
    Qemu(Qemu),
}

impl Vmm {
    fn new(driver: Driver, accel: Accel, because: String) -> anyhow::Result<Self> {
        let series = match &driver {
            Driver::Firecracker(firecracker) => firecracker.series(),
            Driver::Qemu(qemu) => qemu.series(),
        };
        let fingerprint = format!("{series} on {}, {}", accel.name(), accel::cpu_model()?);
        Ok(Self { driver, accel, fingerprint, because, is_second_best: false })
    }

    /// The VMM's name and version, for people.
    pub fn name(&self) -> String {
        match &self.driver {
            Driver::Firecracker(firecracker) => firecracker.to_string(),
            Driver::Qemu(qemu) => qemu.to_string(),
        }
    }

    pub fn program(&self) -> &Path {
        match &self.driver {
            Driver::Firecracker(firecracker) => &firecracker.program,
            Driver::Qemu(qemu) => &qemu.program,
        }
    }

    /// Why it is this VMM.
    pub fn because(&self) -> &str {
        &self.because
    }

    /// Whether it stands in for one that this host could run, but lacks.
    pub fn is_second_best(&self) -> bool {
        self.is_second_best
    }

    pub fn accel(&self) -> &Accel {
        &self.accel
    }

    /// What it puts on every guest kernel's command line.
    pub fn kernel_options(&self) -> String {
        match &self.driver {
            Driver::Firecracker(_) => cmdline::kernel_options(&self.accel),
            Driver::Qemu(qemu) => qemu.kernel_options(&self.accel),
        }
    }

    /// The VMM, its version, the accelerator and the CPU. It is equal for two that can restore each
    /// other's captures.
    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    /// Starts a VM booting. `dir` becomes its run folder.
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
        match &self.driver {
            Driver::Firecracker(firecracker) => firecracker.boot(dir, machine, source).await,
            Driver::Qemu(qemu) => qemu.boot(dir, &self.accel, machine, source).await,
        }
    }

    /// Like [`Self::boot`], but the VM is paused, and will carry on from a capture, which it never
    /// changes.
    pub async fn restore(
        &self,
        dir: &Path,
        machine: &Machine,
        capture: &Capture,
        interval: Interval,
    ) -> anyhow::Result<Vm> {
        self.check(capture)?;
        let run_dir = || {
            let dir = RunDir::create(dir, capture.maker())?;
            if let Some(Base { path, is_own }) = capture.base() {
                fs_err::hard_link(path, dir.base_memory(is_own))?;
            }
            anyhow::Ok(dir)
        };
        let restore = async |interval| {
            let mut vm = match &self.driver {
                Driver::Firecracker(it) => {
                    it.restore(run_dir()?, machine, capture, interval).await?
                }
                Driver::Qemu(it) => {
                    it.restore(run_dir()?, &self.accel, machine, capture, interval).await?
                }
            };
            vm.interval = interval;
            anyhow::Ok(vm)
        };
        match restore(interval).await {
            // Late timers are a smaller loss than all of a guest's processes.
            Err(error) if error.is::<NoClockStamp>() => {
                tracing::warn!("{error}");
                Vm::destroy(dir).await?;
                restore(Interval::Skipped).await
            }
            restored => restored,
        }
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

/// The guest's MAC address, as both VMMs take it.
fn mac() -> String {
    glac_protocol::network::MAC.map(|byte| format!("{byte:02x}")).join(":")
}
