//! The kernel's accounts of the guest's own programs.

use std::fs;

use glac_netlink::Processes;

use crate::commands::commands_cgroup;
use crate::machine::boot::CGROUP_ROOT;
use crate::machine::systemd::UNIT;

/// The kernel's threads are in the root cgroup, the agent is there or in its unit's, and all else
/// is below.
pub fn cpu_micros() -> u64 {
    let entries = fs::read_dir(CGROUP_ROOT).into_iter().flatten().flatten();
    let groups = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let folders =
        groups.map(|it| if it.file_name() == UNIT { commands_cgroup() } else { it.path() });
    folders
        .filter_map(|it| field(&fs::read_to_string(it.join("cpu.stat")).ok()?, "usage_usec "))
        .sum()
}

/// Whether a thread other than the caller wants a CPU, or waits for the disk.
pub fn is_busy() -> bool {
    let stat = fs::read_to_string("/proc/stat").unwrap_or_default();
    field(&stat, "procs_running ") > Some(1) || field(&stat, "procs_blocked ") > Some(0)
}

/// A number that changes when processes have started.
pub struct Starts {
    processes: Option<Processes>,
    count: u64,
}

impl Default for Starts {
    fn default() -> Self {
        let complain =
            |error: &_| crate::log(&format_args!("cannot hear of new processes: {error}"));
        Self { processes: Processes::listen().inspect_err(complain).ok(), count: 0 }
    }
}

impl Starts {
    pub fn count(&mut self) -> u64 {
        self.count += u64::from(self.processes.as_ref().is_some_and(Processes::any_started));
        self.count
    }
}

fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().rev().find_map(|line| line.strip_prefix(name)?.trim().parse().ok())
}
