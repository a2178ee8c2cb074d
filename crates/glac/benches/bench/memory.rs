//! Processes and their memory, from `/proc`.

use std::fs;

use glac_testkit::Server;

pub const MIB: f64 = (1 << 20) as f64;

/// The bytes that no other process shares: its own pages and its page tables.
pub fn private(pid: u32) -> u64 {
    let pages =
        ["Private_Clean:", "Private_Dirty:", "Swap:"].map(|key| bytes(pid, "smaps_rollup", key));
    pages.iter().sum::<u64>() + bytes(pid, "status", "VmPTE:")
}

/// The most that has been resident since [`reset_peak`].
pub fn peak(pid: u32) -> u64 {
    bytes(pid, "status", "VmHWM:")
}

/// Brings the peak down to what is resident now, and gives that.
pub fn reset_peak(pid: u32) -> u64 {
    fs::write(format!("/proc/{pid}/clear_refs"), "5").unwrap();
    peak(pid)
}

pub fn vmm_of(sandbox: &str) -> u32 {
    processes(&["qemu-system", sandbox])[0]
}

pub fn disk_server(server: &Server) -> Vec<u32> {
    processes(&["disk-server", server.data_dir.to_str().unwrap()])
}

/// Those whose command line has all of `words`.
fn processes(words: &[&str]) -> Vec<u32> {
    let names = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().file_name());
    let pids = names.filter_map(|name| name.to_str()?.parse().ok());
    let matches = |pid: &u32| {
        let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        words.iter().all(|word| line.contains(word))
    };
    let found: Vec<_> = pids.filter(matches).collect();
    assert!(!found.is_empty(), "no process has {words:?}");
    found
}

fn bytes(pid: u32, file: &str, key: &str) -> u64 {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    let value = text.lines().find_map(|line| line.strip_prefix(key)).unwrap();
    value.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10
}
