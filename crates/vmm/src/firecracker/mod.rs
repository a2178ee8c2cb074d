//! The driver for Firecracker.
//!
//! Device state names a VM's files by path, so each has the same path in every jail:
//!
//! | Path | Is |
//! |---|---|
//! | `/firecracker` | The program. Any libraries are where the host has them |
//! | `/kernel` and `/initramfs`, or `/memory` | What the VM starts from, read-only |
//! | `/disks/N` | The disk at that position |
//! | `/dev/net/tun` | An empty file, which the [`filter`] swaps for the VM's TAP once it is open |
//! | `/log` | The run folder's log |
//! | `/run` | The jail's folder on the host. The VMM can add to it only until its guest runs |

mod api;
mod filter;
mod monitor;
mod program;
mod root;
mod vsock;

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
pub use monitor::Monitor;
pub use program::Firecracker;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};
pub use vsock::connect_agent;

use self::api::Api;
use self::filter::{Filter, Gate};
use self::root::{Access, Root};
use crate::jail::{Jail, Loan};
use crate::memory::GuestMemory;
use crate::process::{Process, Setup};
use crate::run_dir::{RunDir, Socket, make_pipe, open_pipe};
use crate::vm::with_log;
use crate::{Accel, BootSource, Capture, Disk, Interval, Machine, Vm, mac, passing};

const PATIENCE_FOR_START: Duration = Duration::from_secs(60);

/// KVM notes the real time beside a guest's clock only if the host's own clock is the TSC.
#[derive(Debug, thiserror::Error)]
#[error("this host's KVM cannot count the time that a guest was saved for, so its timers run late")]
pub struct NoClockStamp;

/// A Firecracker that answers requests, and has no VM yet.
struct Started {
    process: Process,
    gate: Gate,
}

impl Firecracker {
    pub async fn boot(
        &self,
        dir: RunDir,
        machine: &Machine,
        source: &BootSource,
    ) -> anyhow::Result<Vm> {
        let boot = async {
            let files = [("/kernel", &*source.kernel), ("/initramfs", &source.initramfs)];
            let Started { process, gate } = self.start(&dir, machine, &files).await?;
            let api = Api::new(&dir);
            for (path, body) in self.configuration(machine, source) {
                api.put(&path, body).await?;
            }
            let link = json!({"iface_id": "net", "host_dev_name": "tap", "guest_mac": mac()});
            let link = api.put("/network-interfaces/net", link);
            let gate = both(link, gate.hand_over(&machine.tap)).await?;
            seal(&dir)?;
            let start = api.put("/actions", json!({"action_type": "InstanceStart"}));
            let (_, regions) =
                both(start, gate.admit(machine.memory_bytes, async |_| Ok(()))).await?;
            Monitor { regions, can_skip_sync: self.has_discard() }.record(&dir)?;
            Ok(process)
        };
        let process = boot.await.map_err(|error| with_log(error, &dir))?;
        Vm::attach(dir, process).await
    }

    pub async fn restore(
        &self,
        dir: RunDir,
        machine: &Machine,
        capture: &Capture,
        interval: Interval,
    ) -> anyhow::Result<Vm> {
        let process = match self.load(&dir, machine, capture, interval).await {
            Ok(process) => process,
            Err(error) if error.to_string().contains("clock_realtime requested") => {
                bail!(NoClockStamp)
            }
            Err(error) => return Err(with_log(error.context("restoring the VM"), &dir)),
        };
        Vm::attach(dir, process).await
    }

    async fn load(
        &self,
        dir: &RunDir,
        machine: &Machine,
        capture: &Capture,
        interval: Interval,
    ) -> anyhow::Result<Process> {
        let memory = capture.base().map_or_else(|| dir.blank_memory(), |base| base.path);
        if capture.base().is_none() {
            let blank = fs_err::File::create_new(&memory)?;
            blank.set_len(machine.memory_bytes)?;
            blank.set_permissions(PermissionsExt::from_mode(0o444))?;
        }
        let Started { process, gate } = self.start(dir, machine, &[("/memory", &memory)]).await?;
        let devices = Loan::new(&dir.jail(), "devices")?;
        (&devices.file).write_all(&capture.devices()?)?;

        let request = json!({
            "snapshot_path": "/run/devices",
            "mem_backend": {"backend_type": "File", "backend_path": "/memory"},
            "track_dirty_pages": true,
            "clock_realtime": interval == Interval::Counted,
            "resume_vm": false,
        });
        let load = Api::new(dir).moving(capture.changed_bytes()).put("/snapshot/load", request);
        let (pid, capture) = (process.pid(), capture.clone());
        let patch = move |regions| async move {
            if capture.changed_bytes() > 0 {
                let memory = GuestMemory::open(pid, regions)?;
                tokio::task::spawn_blocking(move || capture.load_changes(&memory)).await??;
            }
            Ok(())
        };
        let passage = async {
            let (gate, regions) = gate.admit(machine.memory_bytes, patch).await?;
            gate.hand_over(&machine.tap).await.map(|_| regions)
        };
        let regions = both(load, passage).await?;
        seal(dir)?;
        Monitor { regions, can_skip_sync: self.has_discard() }.record(dir)?;
        Ok(process)
    }

    /// What comes before a boot. Disks appear to the guest in this order.
    fn configuration(&self, machine: &Machine, source: &BootSource) -> Vec<(String, Value)> {
        // Without the tracking, every diff would hold all the memory that is resident.
        let size = json!({
            "vcpu_count": machine.vcpus,
            "mem_size_mib": machine.memory_bytes >> 20,
            "track_dirty_pages": true,
        });
        let source = json!({
            "kernel_image_path": "/kernel",
            "initrd_path": "/initramfs",
            "boot_args": source.command_line(crate::cmdline::kernel_options(&Accel::Kvm)),
        });
        let vsock = json!({"guest_cid": 3, "uds_path": "/run/agent"});
        let fixed = [("/machine-config", size), ("/boot-source", source), ("/vsock", vsock)];

        let drives = machine.disks.iter().enumerate().map(|(position, disk)| {
            let is_read_only = matches!(disk, Disk::ReadOnly(_));
            // With any other cache type, the guest's flushes do nothing.
            let mut drive = json!({
                "drive_id": drive_id(position),
                "path_on_host": drive_path(position),
                "is_root_device": false,
                "is_read_only": is_read_only,
                "cache_type": "Writeback",
            });
            if self.has_discard() && !is_read_only {
                drive["discard"] = json!(true);
            }
            (format!("/drives/{}", drive_id(position)), drive)
        });
        fixed.into_iter().map(|(path, body)| (path.into(), body)).chain(drives).collect()
    }

    /// Starts the process in its jail, with `files` there to read.
    async fn start(
        &self,
        dir: &RunDir,
        machine: &Machine,
        files: &[(&str, &Path)],
    ) -> anyhow::Result<Started> {
        let Jail { user, cgroups } = Jail::create(dir, machine, 0)?;
        [dir.jail(), dir.log()].iter().try_for_each(|path| chown(path, Some(user), None))?;
        make_pipe(&dir.console_pipe())?;
        fs_err::create_dir(dir.mount_point())?;
        let enter = self.root(dir, machine, files)?.entrance(&dir.mount_point(), user)?;
        let (filter, (ours, theirs)) = (Filter::new(), UnixStream::pair()?);
        let confine = move || {
            enter()?;
            passing::send(&theirs, filter.install()?.as_fd())?;
            // This comes last, since the server's descriptors are open until the program starts.
            limit_descriptors()
        };

        let mut command = Command::new("/firecracker");
        // By this name, a list of processes shows whose it is.
        command.arg0(dir.jail().join("firecracker")).env_clear();
        // Its warnings of each absent port that a kernel tries would crowd out what matters.
        command.args(["--api-sock", "/run/control", "--log-path", "/log", "--level", "Error"]);
        command.stdin(Stdio::null()).stdout(open_pipe(&dir.console_pipe())?);
        command.stderr(open_pipe(&dir.log())?);
        let setup = Setup { inherited: Vec::new(), cgroups, confine };
        let process = Process::spawn(command, &dir.process_record(), setup)
            .with_context(|| format!("starting {} in its jail", self.program.display()))?;
        let gate = Gate::new(passing::receive(ours)?, process.pid())?;

        tokio::select! {
            listening = tokio::time::timeout(PATIENCE_FOR_START, listening(dir)) => {
                listening.context("the VMM did not start")??;
            }
            () = process.exited() => bail!("the VMM has exited"),
        }
        Ok(Started { process, gate })
    }

    fn root(&self, dir: &RunDir, machine: &Machine, files: &[(&str, &Path)]) -> io::Result<Root> {
        let mut root = Root::default();
        root.show(Path::new("/firecracker"), &self.program, Access::Run)?;
        for library in &self.libraries {
            root.show(library, library, Access::Run)?;
        }
        for (inside, file) in files {
            root.show(Path::new(inside), file, Access::Read)?;
        }
        root.empty_file(Path::new("/dev/net/tun"))?;
        root.show(Path::new("/run"), &dir.jail(), Access::Write)?;
        root.show(Path::new("/log"), &dir.log(), Access::Write)?;
        for (position, disk) in machine.disks.iter().enumerate() {
            let inside = drive_path(position);
            let inside = Path::new(&inside);
            match disk {
                Disk::Writable(path) | Disk::Slot(Some(path)) => {
                    root.show(inside, path, Access::Write)?
                }
                Disk::ReadOnly(path) => root.show(inside, path, Access::Read)?,
                Disk::Slot(None) => drop(root.empty_file(inside)?),
            }
        }
        Ok(root)
    }
}

/// Firecracker grows its table of descriptors to the limit, which a service may have at a billion.
fn limit_descriptors() -> io::Result<()> {
    const MOST: u64 = 2048;
    let most = getrlimit(Resource::Nofile).maximum.unwrap_or(MOST).min(MOST);
    Ok(setrlimit(Resource::Nofile, Rlimit { current: Some(most), maximum: Some(most) })?)
}

fn drive_id(position: usize) -> String {
    format!("disk{position}")
}

fn drive_path(position: usize) -> String {
    format!("/disks/{position}")
}

/// Firecracker makes its own socket, and gives no sign when it has.
async fn listening(dir: &RunDir) -> io::Result<()> {
    const RETRY_AFTER: Duration = Duration::from_micros(500);
    while crate::if_present(dir.take_socket("control", Socket::Control))?.is_none() {
        tokio::time::sleep(RETRY_AFTER).await;
    }
    while dir.connect(Socket::Control).await.is_err() {
        tokio::time::sleep(RETRY_AFTER).await;
    }
    Ok(())
}

/// Takes the jail's folder back, now that the VMM has made its last socket.
fn seal(dir: &RunDir) -> io::Result<()> {
    chown(dir.jail(), Some(0), None)?;
    fs_err::set_permissions(dir.jail(), PermissionsExt::from_mode(0o750))?;
    dir.take_socket("agent", Socket::Agent)
}

/// Waits for a request, and for what it passes through on its way. The request's own error says
/// more, unless it failed only because the gate did.
async fn both<T>(
    request: impl Future<Output = anyhow::Result<()>>,
    gate: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    tokio::pin!(request);
    tokio::select! {
        biased;
        answer = &mut request => answer.and(Err(anyhow!("the VMM gave its guest too little memory, or no network"))),
        passed = gate => match (passed, request.await) {
            (Err(error), Err(refusal)) => Err(error.context(refusal)),
            (passed, answer) => answer.and(passed),
        },
    }
}
