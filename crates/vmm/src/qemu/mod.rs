//! The driver for QEMU's `microvm` machine.

mod args;
mod clock;
mod monitor;
mod qmp;
mod sealed;
mod tables;

use std::fmt;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
pub use monitor::Monitor;

use self::args::{Memory, Plan, Start};
use self::sealed::SealedCopies;
use crate::cmdline::kernel_options;
use crate::jail::Jail;
use crate::process::{Process, Setup};
use crate::run_dir::{RunDir, Socket, open_pipe};
use crate::{Accel, BootSource, Capture, Interval, Machine, Vm, choice};

const PROGRAM: &str = "qemu-system-x86_64";
const OLDEST: Version = Version(6, 2);

/// The first that can map a file privately without opening it for writing.
const OPENS_MEMORY_READ_ONLY: Version = Version(8, 2);

/// The first that emulates `cmpxchg16b` rightly. Earlier ones can leave an earlier result in the
/// flags, and an interrupt just then is a double fault. The kernel's allocator uses it all the time.
const KEEPS_FLAGS: Version = Version(8, 0);

/// Changes whenever [`args`] gives the guest different devices, which old captures would not fit.
const LAYOUT: u32 = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Version(u32, u32);

impl Version {
    fn parse(banner: &str) -> Option<Self> {
        let mut numbers = banner.split_once("version ")?.1.split('.').map(str::parse);
        Some(Self(numbers.next()?.ok()?, numbers.next()?.ok()?))
    }

    fn kernel_options(self, accel: &Accel) -> String {
        let is_wrong = accel.is_emulated() && self < KEEPS_FLAGS;
        kernel_options(accel) + if is_wrong { " clearcpuid=cx16" } else { "" }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "QEMU {}.{}", self.0, self.1)
    }
}

#[derive(Debug)]
pub struct Qemu {
    pub program: PathBuf,
    version: Version,
    sealed: SealedCopies,
}

impl fmt::Display for Qemu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.version, self.program.display())
    }
}

impl Qemu {
    pub fn find() -> anyhow::Result<Self> {
        let program = choice::on_path(PROGRAM)
            .with_context(|| format!("{PROGRAM} is not on the PATH: install qemu-system-x86"))?;
        let version = Version::parse(&choice::ask(&program, "--version")?)
            .with_context(|| format!("{} does not tell its version", program.display()))?;
        ensure!(version >= OLDEST, "{version} is too old: install {OLDEST} or later");
        Ok(Self { program, version, sealed: SealedCopies::default() })
    }

    /// Names the QEMUs that can load one another's device state. `microvm` promises nothing from
    /// one release to the next.
    pub fn series(&self) -> String {
        format!("{} (layout {LAYOUT})", self.version)
    }

    pub fn kernel_options(&self, accel: &Accel) -> String {
        self.version.kernel_options(accel)
    }

    pub async fn boot(
        &self,
        dir: RunDir,
        accel: &Accel,
        machine: &Machine,
        source: &BootSource,
    ) -> anyhow::Result<Vm> {
        let start = Start::Boot(source);
        let vm = self.launch(dir, accel, machine, start, Memory::Blank, Vec::new()).await?;
        vm.resume().await.map_err(|error| vm.explain(error))?;
        Ok(vm)
    }

    pub async fn restore(
        &self,
        dir: RunDir,
        accel: &Accel,
        machine: &Machine,
        capture: &Capture,
        interval: Interval,
    ) -> anyhow::Result<Vm> {
        let (ours, theirs) = UnixStream::pair()?;
        let incoming = theirs.as_raw_fd();
        let mut inherited = vec![OwnedFd::from(theirs)];
        let mut sealed = None;
        let memory = match capture.base() {
            None => Memory::Blank,
            Some(base) if self.version >= OPENS_MEMORY_READ_ONLY => Memory::ReadOnly(base.path),
            Some(base) if base.is_own => Memory::Own(base.path),
            Some(base) => {
                let copy = sealed.insert(self.sealed.get(&base.path).await?).try_clone()?;
                let memory = Memory::Sealed(copy.as_raw_fd());
                inherited.push(copy);
                memory
            }
        };
        let vm = self.launch(dir, accel, machine, Start::Incoming, memory, inherited).await?;
        let crate::monitor::Monitor::Qemu(monitor) = &vm.monitor else { unreachable!() };
        monitor.keep(sealed);
        // If the agent was captured in the middle of a write, loading carries on with that. With
        // nobody to write to, QEMU would throttle the port and never look at it again.
        *monitor.first_connection.lock() = Some(vm.dir.connect(Socket::Agent).await?);

        // Memory first: loading a virtio device reads its queues.
        let load = async {
            if capture.changed_bytes() > 0 {
                let (capture, memory) = (capture.clone(), vm.memory().await?);
                tokio::task::spawn_blocking(move || capture.load_changes(&memory)).await??;
            }
            let mut devices = capture.devices()?;
            if interval == Interval::Counted {
                clock::advance(&mut devices, capture.age(), capture.maker().tsc_khz)?;
            }
            monitor.load_devices(&devices, ours, incoming).await
        };
        load.await.context("restoring the VM").map_err(|error| vm.explain(error))?;
        Ok(vm)
    }

    async fn launch(
        &self,
        dir: RunDir,
        accel: &Accel,
        machine: &Machine,
        start: Start<'_>,
        memory: Memory,
        mut inherited: Vec<OwnedFd>,
    ) -> anyhow::Result<Vm> {
        // The first copy to touch a hole in sealed memory is charged for that page as well.
        let extra = if matches!(memory, Memory::Sealed(_)) { machine.memory_bytes } else { 0 };
        let Jail { user, cgroups } = Jail::create(&dir, machine, extra)?;

        let tap = machine.tap.try_clone()?;
        // Listening before QEMU starts means never having to poll for its sockets.
        let mut listen = |socket| {
            let listener = OwnedFd::from(dir.listen(socket)?);
            let number = listener.as_raw_fd();
            inherited.push(listener);
            std::io::Result::Ok(number)
        };
        let plan = Plan {
            version: self.version,
            accel,
            machine,
            start,
            memory,
            user,
            jail: dir.jail(),
            control: listen(Socket::Control)?,
            agent: listen(Socket::Agent)?,
            console: listen(Socket::Console)?,
            tap: tap.as_raw_fd(),
        };
        inherited.push(tap);

        let mut command = Command::new(&self.program);
        command.args(plan.arguments()?).env_clear().current_dir("/");
        // With one heap, and none of GLib's own, it takes most of a MiB less.
        command.env("MALLOC_ARENA_MAX", "1").env("G_SLICE", "always-malloc");
        command.stdin(Stdio::null()).stdout(Stdio::null());
        command.stderr(open_pipe(&dir.log())?);
        let setup = Setup { inherited, cgroups, confine: || Ok(()) };
        let process = Process::spawn(command, &dir.process_record(), setup)
            .with_context(|| format!("starting {}", self.program.display()))?;
        let vm = Vm::attach(dir, process.clone()).await?;
        // Nobody waits for this, and its failure costs only memory.
        tokio::task::spawn_blocking(move || tables::shrink(&process));
        Ok(vm)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_read_from_the_banner_and_compared_as_numbers() {
        let old = Version::parse("QEMU emulator version 7.2.22 (Debian 1:7.2+dfsg-7)\n").unwrap();
        let new = Version::parse("QEMU emulator version 10.0.2\n").unwrap();
        assert!(old < OPENS_MEMORY_READ_ONLY && OPENS_MEMORY_READ_ONLY < new);
        assert_eq!(Version::parse("command not found"), None);
    }

    #[test]
    fn a_kernel_does_without_cmpxchg16b_only_where_that_is_emulated_wrongly() {
        let emulated = Accel::Tcg { because: String::new() };
        let goes_without = |version: Version, accel| version.kernel_options(accel).contains("cx16");
        assert!(goes_without(Version(7, 2), &emulated));
        assert!(!goes_without(Version(8, 0), &emulated));
        assert!(!goes_without(Version(7, 2), &Accel::Kvm));
    }
}
