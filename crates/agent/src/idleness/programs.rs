//! The kernel's accounts of the guest's own programs.

use std::fs;

use crate::machine::boot::CGROUP_ROOT;

/// Past this many new ids, one of them is taken to have been a process.
const MOST_EXAMINED: u32 = 64;

/// The agent and the kernel's threads are in the root cgroup, and all else is below it.
pub fn cpu_micros() -> u64 {
    let entries = fs::read_dir(CGROUP_ROOT).into_iter().flatten().flatten();
    let groups = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    groups
        .filter_map(|it| {
            field(&fs::read_to_string(it.path().join("cpu.stat")).ok()?, "usage_usec ")
        })
        .sum()
}

/// Whether a thread other than the caller wants a CPU, or waits for the disk.
pub fn is_busy() -> bool {
    let stat = fs::read_to_string("/proc/stat").unwrap_or_default();
    field(&stat, "procs_running ") > Some(1) || field(&stat, "procs_blocked ") > Some(0)
}

/// Tells when processes have started, from the last id that the kernel has given out.
#[derive(Default)]
pub struct Starts {
    last_id: u32,
    count: u64,
}

impl Starts {
    pub fn count(&mut self) -> u64 {
        let text = fs::read_to_string("/proc/sys/kernel/ns_last_pid").unwrap_or_default();
        let now = text.trim().parse().unwrap_or(self.last_id);
        let before = std::mem::replace(&mut self.last_id, now);
        if now.wrapping_sub(before) > MOST_EXAMINED || (before + 1..=now).any(may_be_a_process) {
            self.count += 1;
        }
        self.count
    }
}

/// Of one that has ended there is no telling.
fn may_be_a_process(id: u32) -> bool {
    let Ok(status) = fs::read_to_string(format!("/proc/{id}/status")) else { return true };
    field(&status, "Tgid:") == Some(id.into()) && field(&status, "Kthread:") != Some(1)
}

fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().rev().find_map(|line| line.strip_prefix(name)?.trim().parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_is_no_process() {
        assert!(may_be_a_process(std::process::id()));
        let thread = || may_be_a_process(rustix::thread::gettid().as_raw_pid() as u32);
        assert!(!std::thread::spawn(thread).join().unwrap());
    }
}
