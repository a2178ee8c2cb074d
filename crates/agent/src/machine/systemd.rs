//! A guest whose first process is the image's systemd.
//!
//! The agent boots it as any other, puts itself and its settings in `/run`, and becomes systemd.
//! That starts it again as a unit, which all ordinary units wait for until the guest is adopted.
//! Nothing of this is on the disk, so whatever an image has in `/etc/systemd` comes before it.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixDatagram;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::SystemTime;

use glac_protocol::message::{Fault, FaultKind};
use glac_protocol::{AGENT_PROGRAM, SYSTEMD_OPTION};
use parking_lot::Mutex;
use rustix::mount::MountFlags;

use super::boot::{MODULE_HELPER, mount_at};
use super::identity::{self, MACHINE_ID};
use crate::commands::Commands;
use crate::fault::{Context, fault};

pub const UNIT: &str = "glac-agent.service";

const PROGRAMS: [&str; 2] = ["/usr/lib/systemd/systemd", "/lib/systemd/systemd"];
const AGENT: &str = "/run/glac/agent";
const UNITS: &str = "/run/systemd/system";
const JOURNALS: [&str; 2] = ["/var/log/journal", "/run/log/journal"];

/// The platform does their jobs.
const MASKED: [&str; 11] = [
    "NetworkManager.service",
    "NetworkManager-wait-online.service",
    "chrony.service",
    "chronyd.service",
    "serial-getty@ttyS0.service",
    "systemd-firstboot.service",
    "systemd-networkd.service",
    "systemd-networkd.socket",
    "systemd-networkd-wait-online.service",
    "systemd-resolved.service",
    "systemd-timesyncd.service",
];

const FILES: [(&str, &str); 3] = [
    ("system/glac-agent.service", include_str!("glac-agent.service")),
    // A watchdog would wake the guest to be fed, and take a sleep for a hang.
    ("system/service.d/glac.conf", "[Service]\nWatchdogSec=0\n"),
    // At five minutes, the journal's timer would be one to wake for.
    ("journald.conf.d/glac.conf", "[Journal]\nSyncIntervalSec=5s\n"),
];

/// What a guest's first process is.
pub enum Init {
    Agent,
    Systemd(Systemd),
    /// The agent, which has only to say why it is not systemd.
    Failed(Fault),
}

#[derive(Default)]
pub struct Systemd {
    /// The one that it knows. Absent until the guest has been adopted.
    machine_id: Mutex<Option<String>>,
}

pub fn is_running() -> bool {
    !rustix::process::getpid().is_init()
}

/// Returns only if the agent stays the first process.
pub fn start_if_wanted() -> Init {
    let Ok(machine_id) = std::env::var(SYSTEMD_OPTION) else { return Init::Agent };
    let Some(program) = PROGRAMS.into_iter().find(|it| Path::new(it).is_file()) else {
        let why = "the image has no systemd; install it there, or use glac/ubuntu or glac/debian";
        return Init::Failed(fault(FaultKind::BadImage, why));
    };
    let (flags, options) = (MountFlags::NOSUID | MountFlags::NODEV, c"mode=755,size=20%");
    let started = mount_at("/run", "tmpfs", flags, options).and_then(|()| {
        furnish_run().context("cannot write to /run")?;
        // On a full disk these fail, and it must boot all the same.
        let _ = fs::create_dir_all(JOURNALS[0]);
        link_dbus_id();
        identity::machine_id().inspect(|old| move_journals(old, &machine_id));
        identity::write(MACHINE_ID, format!("{machine_id}\n").as_bytes());
        Err::<std::convert::Infallible, _>(Command::new(program).env_clear().exec())
            .context("cannot start the image's systemd")
    });
    let Err(fault) = started;
    Init::Failed(Fault { kind: FaultKind::BadImage, ..fault })
}

fn furnish_run() -> io::Result<()> {
    let units = Path::new(UNITS);
    for (name, content) in FILES {
        let path = Path::new("/run/systemd").join(name);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(path, content)?;
    }
    MASKED.iter().try_for_each(|name| symlink("/dev/null", units.join(name)))?;
    let wants = units.join("sysinit.target.wants");
    fs::create_dir(&wants)?;
    symlink(units.join(UNIT), wants.join(UNIT))?;
    fs::create_dir("/run/glac")?;
    fs::copy(AGENT_PROGRAM, AGENT)?;
    fs::write(MODULE_HELPER, AGENT)
}

/// Installing D-Bus may have left it an id of its own, which every copy would share.
fn link_dbus_id() {
    let path = Path::new("/var/lib/dbus/machine-id");
    if !path.is_symlink() && fs::remove_file(path).is_ok() {
        let _ = symlink(MACHINE_ID, path);
    }
}

/// So that a copy's journal carries on from its original's.
fn move_journals(old: &str, new: &str) {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
    for journal in JOURNALS.map(Path::new).into_iter().filter(|_| old != new) {
        let folder = journal.join(new);
        let _ = fs::rename(journal.join(old), &folder);
        // journald would set the open files aside like this itself, and call them corrupt.
        for file in fs::read_dir(&folder).into_iter().flatten().flatten() {
            let name = file.file_name().to_string_lossy().into_owned();
            if let Some(stem) = name.strip_suffix(".journal").filter(|it| !it.contains('@')) {
                let aside = format!("{stem}@{now:016x}-{old:.16}.journal~");
                let _ = fs::rename(file.path(), folder.join(aside));
            }
        }
    }
}

impl Systemd {
    /// Lets the boot go on and waits for its end or, in a copy, has systemd read the new machine id.
    /// A unit that hangs or fails is its user's to look into, and the guest starts all the same.
    pub async fn adopt(&self, machine_id: &str, commands: &Arc<Commands>) -> Result<(), Fault> {
        let old = self.machine_id.lock().replace(machine_id.into());
        match old {
            None => {
                say_ready().context("cannot reach systemd")?;
                commands.run_own(&["systemctl", "is-system-running", "--wait"]).await?;
            }
            Some(old) if old != machine_id => {
                link_dbus_id();
                move_journals(&old, machine_id);
                commands.run_own(&["systemctl", "restart", "systemd-journald.service"]).await?;
                commands.run_own(&["systemctl", "daemon-reexec"]).await?;
            }
            Some(_) => {}
        }
        Ok(())
    }

    /// Has it stop all units, of which the agent's is among the last, and end the machine.
    pub fn begin_shutdown(&self) {
        // SAFETY: it touches no memory. To systemd this signal means `reboot`.
        unsafe { libc::kill(1, libc::SIGRTMIN() + 5) };
    }
}

fn say_ready() -> io::Result<()> {
    let socket = std::env::var_os("NOTIFY_SOCKET").ok_or(io::ErrorKind::NotFound)?;
    UnixDatagram::unbound()?.send_to(b"READY=1", socket).map(drop)
}
