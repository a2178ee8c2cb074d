//! Keeps a crowd of commands from taking the guest down with them.
//!
//! When memory runs out the kernel kills processes, but that frees none of what the agent holds
//! for them: pipes, cgroups and output. If that alone fills the guest, the kernel panics. So in a
//! crowd, commands get small pipes, and start only while there is memory to spare.

use glac_protocol::message::{Fault, FaultKind, MAX_LIVE_COMMANDS};

use crate::fault::{Context, fault};

/// Fewer commands than this cannot fill the smallest guest, and are spared the check.
const CROWD: usize = 32;

/// What the commands may yet make the agent hold: all of them together, and each one.
const RESERVE_KIB: usize = 8 << 10;
const RESERVE_EACH_KIB: usize = 16;

/// Lets one more command join `live` running ones, and says whether they are a crowd.
pub fn admit(live: usize) -> Result<bool, Fault> {
    if live < CROWD {
        return Ok(false);
    }
    let meminfo = std::fs::read_to_string("/proc/meminfo").context("cannot read /proc/meminfo")?;
    judge(live, &meminfo).map(|()| true)
}

/// Returns to the guest the heap that a crowd has left behind.
pub fn tidy_up() {
    // SAFETY: it touches only memory that has been freed.
    unsafe { libc::malloc_trim(0) };
}

fn judge(live: usize, meminfo: &str) -> Result<(), Fault> {
    let refuse = |why| {
        Err(fault(FaultKind::Exhausted, format_args!("{live} commands are running, and {why}")))
    };
    if live >= MAX_LIVE_COMMANDS {
        return refuse("that is the most a sandbox may have; end one first");
    }
    let available = (meminfo.lines().find_map(|line| line.strip_prefix("MemAvailable:")))
        .and_then(|value| value.split_whitespace().next()?.parse::<usize>().ok());
    if available.is_some_and(|kib| kib < RESERVE_KIB + live * RESERVE_EACH_KIB) {
        return refuse("memory is too short for another; end some, or use a larger sandbox");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_larger_crowd_needs_more_memory_and_has_a_limit() {
        let meminfo = |mib: usize| format!("MemFree: 1 kB\nMemAvailable:   {} kB\n", mib << 10);
        assert_eq!(judge(100, &meminfo(12)), Ok(()));
        assert!(judge(500, &meminfo(12)).unwrap_err().message.contains("memory"));
        assert_eq!(judge(MAX_LIVE_COMMANDS - 1, &meminfo(100)), Ok(()));
        assert!(judge(MAX_LIVE_COMMANDS, &meminfo(100)).unwrap_err().message.contains("1024"));
    }
}
