//! PID 1's signals, and the only code that waits for children.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, OwnedFd};

use glac_protocol::message::Fault;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, WaitOptions, WaitStatus};
use tokio::io::Interest;
use tokio::sync::{Notify, oneshot};

use crate::fault::{check, invalid};
use crate::poll;

/// What `reboot`, `poweroff`, `halt` and Ctrl-Alt-Del send to PID 1.
const STOP_SIGNALS: [i32; 4] = [libc::SIGTERM, libc::SIGUSR2, libc::SIGUSR1, libc::SIGINT];

pub fn signal_numbered(number: i32) -> Result<Signal, Fault> {
    if !(1..=64).contains(&number) {
        return Err(invalid(format_args!("there is no signal {number}; they run from 1 to 64")));
    }
    // SAFETY: it is a signal's number, and is only sent to other processes, so it cannot disturb
    // this one's C library.
    Ok(unsafe { Signal::from_raw_unchecked(number) })
}

/// The signals that the agent acts on, as a descriptor to read.
pub struct Signals(OwnedFd);

impl Signals {
    pub fn take_over() -> io::Result<Self> {
        let mut set = MaybeUninit::uninit();
        // SAFETY: `sigemptyset` initialises the set before the other calls read it, and `signalfd`
        // returns a descriptor that nothing else owns.
        unsafe {
            // Rust ignores SIGPIPE, which children would inherit. So it is only blocked.
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
            libc::sigemptyset(set.as_mut_ptr());
            for signal in STOP_SIGNALS.into_iter().chain([libc::SIGCHLD]) {
                libc::sigaddset(set.as_mut_ptr(), signal);
            }
            let fd =
                check(libc::signalfd(-1, set.as_ptr(), libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))?;
            libc::sigaddset(set.as_mut_ptr(), libc::SIGPIPE);
            check(libc::sigprocmask(libc::SIG_BLOCK, set.as_ptr(), std::ptr::null_mut()))?;
            Ok(Self(OwnedFd::from_raw_fd(fd)))
        }
    }
}

#[derive(Default)]
pub struct Reaper {
    expected: Mutex<BTreeMap<i32, oneshot::Sender<WaitStatus>>>,
    reaped: Notify,
}

impl Reaper {
    /// Asks for a child's status. No await may come between starting the child and this call.
    pub fn expect(&self, child: Pid) -> oneshot::Receiver<WaitStatus> {
        let (sender, receiver) = oneshot::channel();
        self.expected.lock().insert(child.as_raw_pid(), sender);
        receiver
    }

    /// Reaps children and orphans for ever, and calls `stop` whenever the guest is asked to stop.
    pub async fn run(&self, signals: Signals, stop: impl Fn()) -> io::Result<Infallible> {
        const RECORD: usize = size_of::<libc::signalfd_siginfo>();
        let signals = poll::register(signals.0, Interest::READABLE)?;
        // A signal is pending at most once for the process and once for the thread, so one read
        // takes all that there are.
        let mut records = [0; RECORD * 2 * (STOP_SIGNALS.len() + 1)];
        loop {
            signals.readable().await?.clear_ready();
            let len = match rustix::io::read(&signals, &mut records) {
                Err(rustix::io::Errno::AGAIN) => continue,
                read => read?,
            };
            // A record starts with the signal's number.
            if records[..len].chunks(RECORD).any(|r| !r.starts_with(&libc::SIGCHLD.to_ne_bytes())) {
                stop();
            }
            self.reap();
            self.reaped.notify_waiters();
        }
    }

    /// Waits until the agent is the only process left.
    pub async fn childless(&self) {
        loop {
            let reaped = self.reaped.notified();
            if !self.reap() {
                return;
            }
            reaped.await;
        }
    }

    /// Collects the children that have ended, and says whether others remain.
    fn reap(&self) -> bool {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((child, status))) => {
                    if let Some(waiter) = self.expected.lock().remove(&child.as_raw_pid()) {
                        let _ = waiter.send(status);
                    }
                }
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }
}
