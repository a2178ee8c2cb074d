//! Stopping the guest.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::time::Duration;

use glac_protocol::message::Fault;
use rustix::process::Signal;
use rustix::system::RebootCommand;
use tokio::time::timeout;

use super::{mounts, systemd};
use crate::commands::processes_of_commands;
use crate::fault::{Context, check};
use crate::reaper::Reaper;

/// A process stuck in the kernel outlives even SIGKILL, and must not hold up the stop.
const KILL_WAIT: Duration = Duration::from_secs(2);

const FIFREEZE: u32 = rustix::ioctl::opcode::read_write::<i32>(b'X', 119);

pub async fn stop_processes(reaper: &Reaper, signal: Signal, grace: Duration) {
    signal_all(signal);
    // A stopped process cannot act on the signal.
    signal_all(Signal::CONT);
    if timeout(grace, reaper.childless()).await.is_err() {
        signal_all(Signal::KILL);
        let _ = timeout(KILL_WAIT, reaper.childless()).await;
    }
}

/// Under systemd, all but the processes of other units.
fn signal_all(signal: Signal) {
    if !systemd::is_running() {
        return signal_everything(signal);
    }
    processes_of_commands()
        .into_iter()
        .for_each(|pid| _ = rustix::process::kill_process(pid, signal));
}

pub fn signal_everything(signal: Signal) {
    // SAFETY: it touches no memory, and -1 means every process but PID 1 and the caller.
    unsafe { libc::kill(-1, signal.as_raw()) };
}

/// Writes everything out and leaves each disk with an empty journal. They take no more writes.
///
/// Freezing does that whatever is still open, where remounting read-only would be refused.
pub fn flush() -> Result<(), Fault> {
    rustix::fs::sync();
    let frozen = mounts::all().iter().map(|path| freeze(path)).fold(Ok(()), Result::and);
    freeze(Path::new("/")).and(frozen)
}

fn freeze(path: &Path) -> Result<(), Fault> {
    let frozen = File::open(path).and_then(|top| {
        // SAFETY: this ioctl ignores its argument.
        check(unsafe { libc::ioctl(top.as_raw_fd(), FIFREEZE as _, 0) })
    });
    match frozen {
        Err(error) if error.raw_os_error() != Some(libc::EBUSY) => {
            Err(error).context(format_args!("cannot flush {path:?}"))
        }
        _ => Ok(()),
    }
}

/// The machine has no power switch, but every VMM exits when its guest resets.
pub fn end_vm() -> ! {
    // The console must send its last line first.
    let _ = rustix::termios::tcdrain(std::io::stderr());
    let _ = rustix::system::reboot(RebootCommand::Restart);
    std::process::exit(1)
}
