//! The memory of processes, from `/proc`.

use std::fs;

use glac_testkit::Process;

pub const MIB: f64 = (1 << 20) as f64;

/// The bytes that no other process shares: its own pages and its page tables.
pub fn private(pid: u32) -> u64 {
    let pages =
        ["Private_Clean", "Private_Dirty", "Swap"].map(|key| bytes(pid, "smaps_rollup", key));
    pages.iter().sum::<u64>() + bytes(pid, "status", "VmPTE")
}

/// As [`private`], plus its part of each page that it shares.
pub fn proportional(pid: u32) -> u64 {
    let pages = ["Pss", "Swap"].map(|key| bytes(pid, "smaps_rollup", key));
    pages.iter().sum::<u64>() + bytes(pid, "status", "VmPTE")
}

/// Its heap and stacks, which leaves out the pages of its program that it has come to use.
pub fn anonymous(pid: u32) -> u64 {
    bytes(pid, "status", "RssAnon") + bytes(pid, "status", "VmSwap")
}

/// What a VMM has written of its largest mapping, which is its guest's memory.
pub fn private_to_guest(pid: u32) -> u64 {
    let maps = Process { pid }.read("smaps");
    let values = |key| maps.lines().filter_map(move |line| line.strip_prefix(key).map(parse));
    values("Size:").zip(values("Anonymous:")).max().unwrap().1
}

/// The most that has been resident since [`reset_peak`].
pub fn peak(pid: u32) -> u64 {
    bytes(pid, "status", "VmHWM")
}

/// Brings the peak down to what is resident now, and gives that.
pub fn reset_peak(pid: u32) -> u64 {
    fs::write(format!("/proc/{pid}/clear_refs"), "5").unwrap();
    peak(pid)
}

fn bytes(pid: u32, file: &str, key: &str) -> u64 {
    parse(&Process { pid }.field(file, key).unwrap())
}

fn parse(value: &str) -> u64 {
    value.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10
}
