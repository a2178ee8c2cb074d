//! A VMM's process: started so that it outlives the server, and found again by the next one.
//!
//! Its record holds the host's boot id, then the process's own `/proc/self/stat`, which it writes
//! before it becomes the VMM. So there is no instant at which a VMM runs unrecorded, and the pid
//! with its start time cannot be mistaken for a later process.

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, FdFlags};
use rustix::process::{Pid, PidfdFlags, Signal, WaitId, WaitIdOptions};
use rustix::thread::UnshareFlags;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

#[derive(Debug, Clone)]
pub struct Process {
    pid: Pid,
    pidfd: Arc<AsyncFd<OwnedFd>>,
}

/// What a new process is given besides its command line.
#[derive(Debug)]
pub struct Setup<F> {
    /// Stay open in it, under the same numbers.
    pub inherited: Vec<OwnedFd>,
    /// The membership files of the control groups that it joins.
    pub cgroups: Vec<OwnedFd>,
    /// Its last step before it becomes the VMM. This may neither allocate nor take a lock.
    pub confine: F,
}

impl Process {
    /// Starts it in a session of its own, with no network and none of the host's IPC.
    pub fn spawn(
        mut command: Command,
        record: &Path,
        setup: Setup<impl Fn() -> io::Result<()> + Send + Sync + 'static>,
    ) -> io::Result<Self> {
        let mut record = fs_err::File::create(record)?;
        record.write_all(boot_id()?.as_bytes())?;
        let in_child = move || {
            let mut stat = [0; 1024];
            let source = rustix::fs::open(c"/proc/self/stat", OFlags::CLOEXEC, Mode::empty())?;
            let len = rustix::io::read(source, &mut stat)?;
            rustix::io::write(&record, &stat[..len])?;
            for group in &setup.cgroups {
                rustix::io::write(group, b"0")?;
            }
            for fd in &setup.inherited {
                rustix::io::fcntl_setfd(fd, FdFlags::empty())?;
            }
            rustix::process::setsid()?;
            rustix::thread::set_no_new_privs(true)?;
            // SAFETY: these flags leave the descriptor table alone.
            unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNET | UnshareFlags::NEWIPC)? };
            (setup.confine)()
        };
        // SAFETY: the closure only makes system calls. It neither allocates nor takes a lock.
        unsafe { command.pre_exec(in_child) };

        // This blocks until the child has become the VMM, which takes long at a low priority.
        let child = tokio::task::block_in_place(|| command.spawn())?;
        let process = Self::open(Pid::from_child(&child))?;
        let child = process.clone();
        tokio::spawn(async move {
            child.exited().await;
            rustix::process::waitid(WaitId::PidFd(child.pidfd.as_fd()), WaitIdOptions::EXITED)
        });
        Ok(process)
    }

    /// The process that a record names, if it still exists.
    pub fn find(record: &Path) -> io::Result<Option<Self>> {
        let Some(text) = crate::if_present(fs_err::read_to_string(record))? else {
            return Ok(None);
        };
        let Some(recorded) = text.strip_prefix(&boot_id()?).and_then(Identity::parse) else {
            return Ok(None);
        };
        let process = match Self::open(recorded.pid) {
            Ok(process) => process,
            Err(error) => {
                // The number is free, or has gone to some other process's thread.
                let gone = [Errno::SRCH, Errno::INVAL, Errno::NOENT].map(Some);
                return if gone.contains(&Errno::from_io_error(&error)) {
                    Ok(None)
                } else {
                    Err(error)
                };
            }
        };
        // Checked after the descriptor was opened, so it is about the same process.
        let now = std::fs::read_to_string(format!("/proc/{}/stat", recorded.pid)).ok();
        Ok((now.as_deref().and_then(Identity::parse) == Some(recorded)).then_some(process))
    }

    fn open(pid: Pid) -> io::Result<Self> {
        let pidfd = rustix::process::pidfd_open(pid, PidfdFlags::empty())?;
        // SAFETY: an `OwnedFd` stays open, and the same, until it is dropped.
        let pidfd = unsafe { AsyncFd::register_with_interest(pidfd, Interest::READABLE)? };
        Ok(Self { pid, pidfd: Arc::new(pidfd) })
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// Names it, and its namespaces.
    pub fn handle(&self) -> BorrowedFd<'_> {
        self.pidfd.as_fd()
    }

    pub fn has_exited(&self) -> bool {
        let mut readable = [PollFd::new(&*self.pidfd, PollFlags::IN)];
        rustix::event::poll(&mut readable, Some(&Default::default())) == Ok(1)
    }

    pub async fn exited(&self) {
        if self.pidfd.readable().await.is_err() {
            // Only a runtime that is shutting down fails, which says nothing about the process.
            std::future::pending().await
        }
    }

    /// One that has exited needs no signal, so that is no error.
    pub fn signal(&self, signal: Signal) -> io::Result<()> {
        match rustix::process::pidfd_send_signal(&*self.pidfd, signal) {
            Err(Errno::SRCH) => Ok(()),
            sent => Ok(sent?),
        }
    }

    pub async fn kill(&self) -> io::Result<()> {
        self.signal(Signal::KILL)?;
        self.exited().await;
        Ok(())
    }
}

fn boot_id() -> io::Result<String> {
    fs_err::read_to_string("/proc/sys/kernel/random/boot_id")
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Identity {
    pid: Pid,
    start_time: u64,
}

impl Identity {
    /// Reads fields 1 and 22 of a `stat` line. Field 2 is a name in brackets, and may hold anything.
    fn parse(stat: &str) -> Option<Self> {
        let pid = Pid::from_raw(stat.split_once(' ')?.0.parse().ok().filter(|pid| *pid > 0)?)?;
        let start_time = stat.rsplit_once(')')?.1.split_whitespace().nth(19)?.parse().ok()?;
        Some(Self { pid, start_time })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sleeper(record: &Path) -> Process {
        let mut command = Command::new("sleep");
        command.arg("600");
        let setup = Setup { inherited: vec![], cgroups: vec![], confine: || Ok(()) };
        Process::spawn(command, record, setup).unwrap()
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_process_is_found_again_from_its_record_and_can_be_ended() {
        let dir = tempfile::tempdir().unwrap();
        let record = dir.path().join("process");
        let spawned = sleeper(&record);
        let found = Process::find(&record).unwrap().unwrap();
        assert_eq!(found.pid(), spawned.pid());
        found.kill().await.unwrap();
        spawned.exited().await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_reused_pid_or_an_earlier_boot_is_not_taken_for_the_process() {
        let dir = tempfile::tempdir().unwrap();
        let record = dir.path().join("process");
        let spawned = sleeper(&record);
        let text = fs_err::read_to_string(&record).unwrap();
        let start = Identity::parse(text.split_once('\n').unwrap().1).unwrap().start_time;
        for forged in [text.replace(&format!(" {start} "), " 1 "), format!("0{text}"), "".into()] {
            fs_err::write(&record, forged).unwrap();
            assert!(Process::find(&record).unwrap().is_none());
        }
        spawned.kill().await.unwrap();
    }
}
