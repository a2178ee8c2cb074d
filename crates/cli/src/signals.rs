//! Catching the signals that ask this process to end.

use std::{fmt, io, mem, ptr};

use glac_types::Signal;
use tokio::signal::unix::{self, SignalKind};

/// From the first of these on, the signals no longer end the process.
#[derive(Debug)]
pub(crate) struct Signals {
    interrupt: unix::Signal,
    terminate: unix::Signal,
    hangup: Option<unix::Signal>,
}

impl Signals {
    pub(crate) fn catch() -> io::Result<Self> {
        Ok(Self {
            interrupt: unix::signal(SignalKind::interrupt())?,
            terminate: unix::signal(SignalKind::terminate())?,
            hangup: (!under_nohup()).then(|| unix::signal(SignalKind::hangup())).transpose()?,
        })
    }

    pub(crate) async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.interrupt.recv() => Signal::INT,
            _ = self.terminate.recv() => Signal::TERM,
            Some(()) = async { self.hangup.as_mut()?.recv().await } => Signal::HUP,
        }
    }
}

/// The failure of work that a signal cut short.
#[derive(Debug)]
pub(crate) struct Interrupted(pub Signal);

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "interrupted by {}", self.0)
    }
}

/// What a shell reports for a program that `signal` ended.
pub(crate) fn exit_code(signal: Signal) -> u8 {
    128 + signal.number() as u8
}

fn under_nohup() -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(libc::SIGHUP, ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}
