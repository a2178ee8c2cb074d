//! The driver for QEMU's `microvm` machine.

mod args;
mod clock;
mod monitor;
mod qmp;
mod sealed;

use std::fmt;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
pub use args::kernel_options;
pub use monitor::Monitor;
use rustix::rand::{GetRandomFlags, getrandom};

use self::args::{Memory, Plan, Start};
use self::sealed::SealedCopies;
use crate::process::{Process, Setup};
use crate::run_dir::{RunDir, Socket};
use crate::{Accel, BootSource, Capture, Interval, Machine, Vm, cgroup};

const PROGRAM: &str = "qemu-system-x86_64";
const OLDEST: Version = Version(6, 2);

/// The first that can map a file privately without opening it for writing.
const OPENS_MEMORY_READ_ONLY: Version = Version(8, 2);

/// Changes whenever [`args`] gives the guest different devices, which old captures would not fit.
const LAYOUT: u32 = 1;

/// What QEMU may use beyond the guest's memory: itself, translated code and a loaded kernel.
const OVERHEAD_BYTES: u64 = 512 << 20;

/// Each VMM's user is drawn from a range that no account or container mapping reaches.
const USERS: std::ops::Range<u32> = 0x7000_0000..0x7ffe_0000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Version(u32, u32);

impl Version {
    fn parse(banner: &str) -> Option<Self> {
        let mut numbers = banner.split_once("version ")?.1.split('.').map(str::parse);
        Some(Self(numbers.next()?.ok()?, numbers.next()?.ok()?))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "QEMU {}.{}", self.0, self.1)
    }
}

#[derive(Debug)]
pub struct Qemu {
    program: PathBuf,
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
        let program = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
            .map(|dir| dir.join(PROGRAM))
            .find(|path| path.is_file())
            .with_context(|| format!("{PROGRAM} is not on the PATH: install qemu-system-x86"))?;
        let banner = Command::new(&program).arg("--version").output().context("running QEMU")?;
        let version = Version::parse(&String::from_utf8_lossy(&banner.stdout))
            .with_context(|| format!("{} does not tell its version", program.display()))?;
        ensure!(version >= OLDEST, "{version} is too old: install {OLDEST} or later");
        Ok(Self { program, version, sealed: SealedCopies::default() })
    }

    /// Names the QEMUs that can load one another's device state. `microvm` promises nothing from
    /// one release to the next.
    pub fn series(&self) -> String {
        format!("{} (layout {LAYOUT})", self.version)
    }

    pub async fn boot(
        &self,
        dir: RunDir,
        accel: &Accel,
        machine: &Machine,
        source: &BootSource,
    ) -> anyhow::Result<Vm> {
        self.launch(dir, accel, machine, Start::Boot(source), Memory::Blank, Vec::new()).await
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
            Some(base) if self.version >= OPENS_MEMORY_READ_ONLY => Memory::ReadOnly(base),
            Some(base) => {
                let copy = sealed.insert(self.sealed.get(&base).await?).try_clone()?;
                let memory = Memory::Sealed(copy.as_raw_fd());
                inherited.push(copy);
                memory
            }
        };
        let mut vm = self.launch(dir, accel, machine, Start::Incoming, memory, inherited).await?;
        vm.monitor.keep(sealed);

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
            vm.monitor.load_devices(&devices, ours, incoming).await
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
        let mut random = [0; 8];
        getrandom(&mut random, GetRandomFlags::empty())?;
        let random = u64::from_le_bytes(random);
        let user = USERS.start + (random % USERS.len() as u64) as u32;

        // The group tells later servers who the VMM runs as. Only root may change what is inside.
        fs_err::create_dir(dir.jail())?;
        std::os::unix::fs::chown(dir.jail(), None, Some(user))?;
        fs_err::set_permissions(dir.jail(), PermissionsExt::from_mode(0o750))?;

        // The first copy to touch a hole in sealed memory is charged for that page as well.
        let copies = if matches!(memory, Memory::Sealed(_)) { 2 } else { 1 };
        let limits = cgroup::Limits {
            memory_bytes: machine.memory_bytes * copies + OVERHEAD_BYTES,
            cpus: machine.vcpus + 1,
            threads: machine.vcpus + 128,
        };
        let cgroups = cgroup::create(&format!("glac-{random:016x}"), limits, &dir.cgroup_record())
            .context("setting the VMM's limits")?;
        cgroup::set_priority(&dir.cgroup_record(), machine.priority)?;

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
        };

        let mut command = Command::new(&self.program);
        command.args(plan.arguments()?).env_clear().current_dir("/");
        command.stdin(Stdio::null()).stdout(Stdio::null());
        command.stderr(dir.log_writer()?);
        // This blocks until the child has become QEMU, which takes long at a low priority.
        let spawn = || Process::spawn(command, &dir.process_record(), Setup { inherited, cgroups });
        let process = tokio::task::block_in_place(spawn)
            .with_context(|| format!("starting {}", self.program.display()))?;
        Vm::attach(dir, process).await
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
}
