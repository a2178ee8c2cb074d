//! The supervisor: the small, single-threaded process that owns the mount.
//!
//! It holds three descriptors: the folder's lock, the control socket and the FUSE device. It forks
//! a worker to serve them, and a worker keeps nothing that matters in memory, so the next one
//! carries on where the last stopped. To upgrade, the supervisor executes the new binary with the
//! three left open, and so keeps its process id.

mod worker;

use std::fs::TryLockError;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use rustix::fs::Mode;
use rustix::io::FdFlags;
use rustix::process::{Pid, Resource, Rlimit, WaitOptions};

use crate::control::{self, Launcher};
use crate::error::{Context, Error, Result};
use crate::fuse::{self, Device};
use crate::log;
use crate::store::{self, Store};
use worker::Farewell;

/// Names the descriptors that a supervisor leaves to its successor: `LOCK,LISTENER,DEVICE`.
const HANDOVER: &str = "GLAC_DISK_HANDOVER_V1";

/// A request that crashes its worker is sent to the next one too. So the supervisor gives up after
/// this many workers in a row that each crash within [`SHORT_LIFE`].
const MAX_SHORT_LIVES: u32 = 20;
const SHORT_LIFE: Duration = Duration::from_secs(1);

/// Runs the disk server of `dir`, or does nothing if one runs already.
///
/// This takes over the process: it forks into the background and closes every descriptor but the
/// standard three. Call it from `main`, before any thread is started or file opened.
pub fn server_main(dir: &Path) -> ExitCode {
    match run(dir) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "{error}");
            ExitCode::FAILURE
        }
    }
}

fn run(dir: &Path) -> Result<()> {
    let dir = fs_err::canonicalize(dir)?;
    let held = match std::env::var(HANDOVER) {
        Ok(descriptors) => Held::inherit(&descriptors)?,
        Err(_) => {
            if fork()?.is_some() {
                return Ok(());
            }
            detach()?;
            let Some(lock) = try_lock(&dir)? else { return Ok(()) };
            Held::acquire(&dir, lock)?
        }
    };
    let outcome = log::attach(&dir).and_then(|()| supervise(&dir, &held));
    // Closing the device fails every request that waits, so nothing can hold up the unmount.
    drop(held.device);
    outcome.and(clear_remains(&dir))
}

/// Takes the lock that a server and its worker hold for as long as either lives.
pub(crate) fn try_lock(dir: &Path) -> Result<Option<OwnedFd>> {
    let (file, _) = fs_err::File::open(dir)?.into_parts();
    match file.try_lock() {
        Ok(()) => Ok(Some(file.into())),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error).context("cannot lock the folder"),
    }
}

/// Removes the mount and the socket of a server that has ended. The caller holds the lock.
pub(crate) fn clear_remains(dir: &Path) -> Result<()> {
    fuse::unmount(dir)?;
    store::remove_if_present(&dir.join(control::SOCKET))
}

struct Held {
    lock: OwnedFd,
    listener: UnixListener,
    device: Device,
}

impl Held {
    fn acquire(dir: &Path, lock: OwnedFd) -> Result<Self> {
        clear_remains(dir)?;
        Store::prepare(dir)?;
        let listener = UnixListener::bind(control::socket_path(&lock))
            .context("cannot make the control socket")?;
        Ok(Self { lock, listener, device: Device::mount(dir)? })
    }

    fn inherit(descriptors: &str) -> Result<Self> {
        let numbers: Result<Vec<RawFd>, _> = descriptors.split(',').map(str::parse).collect();
        let Ok(&[lock, listener, device]) = numbers.as_deref() else {
            return Err(Error::other(format!("{HANDOVER} is the disk server's own; unset it")));
        };
        // SAFETY: `hand_over` alone sets the variable, to three distinct descriptors that it keeps
        // open across `exec`, and nothing else in this process owns them.
        let [lock, listener, device] =
            [lock, listener, device].map(|fd| unsafe { OwnedFd::from_raw_fd(fd) });
        Ok(Self { lock, listener: listener.into(), device: device.into() })
    }

    /// Becomes `launcher`'s program. Returns only if that fails.
    fn hand_over(&self, dir: &Path, launcher: &Launcher) -> io::Error {
        let descriptors = [self.lock.as_fd(), self.listener.as_fd(), self.device.as_fd()];
        for fd in descriptors {
            if let Err(errno) = rustix::io::fcntl_setfd(fd, FdFlags::empty()) {
                return errno.into();
            }
        }
        let numbers = descriptors.map(|fd| fd.as_raw_fd().to_string()).join(",");
        Command::new(&launcher.program).args(&launcher.args).arg(dir).env(HANDOVER, numbers).exec()
    }
}

fn supervise(dir: &Path, held: &Held) -> Result<()> {
    let mut short_lives = 0;
    while short_lives < MAX_SHORT_LIVES {
        let started = Instant::now();
        match run_worker(dir, held)? {
            Some(Farewell::Stop) => return Ok(()),
            Some(Farewell::Upgrade(launcher)) => {
                let error = held.hand_over(dir, &launcher);
                log::line(format_args!("cannot run {}: {error}", launcher.program.display()));
            }
            None => {
                short_lives = if started.elapsed() < SHORT_LIFE { short_lives + 1 } else { 0 };
                // Without this, guests would wait for ever on the requests that the worker held.
                held.device.resend().context("cannot recover the dead worker's requests")?;
            }
        }
    }
    Err(Error::other("the worker keeps crashing"))
}

/// Runs one worker to its end. `None` means that it crashed.
fn run_worker(dir: &Path, held: &Held) -> Result<Option<Farewell>> {
    let (mut reader, writer) = io::pipe()?;
    let supervisor = rustix::process::getpid();
    let Some(pid) = fork()? else {
        worker::run(dir, &held.listener, &held.device, supervisor, writer)
    };
    drop(writer);
    let mut words = Vec::new();
    reader.read_to_end(&mut words)?;
    let status = rustix::process::waitpid(Some(pid), WaitOptions::empty())?;
    let farewell = serde_json::from_slice(&words).ok();
    if let (None, Some((_, status))) = (&farewell, status) {
        log::line(format_args!("the worker died: {status:?}"));
    }
    Ok(farewell)
}

/// Returns the child's id in the parent, and `None` in the child.
fn fork() -> Result<Option<Pid>> {
    // SAFETY: `server_main` is entered with one thread and the supervisor starts no other, so the
    // child inherits no lock that is held.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()).context("cannot fork"),
        pid => Ok(Pid::from_raw(pid)),
    }
}

/// Lets go of all that ties this process to the one that started it.
fn detach() -> Result<()> {
    rustix::process::setsid()?;
    // SAFETY: `server_main` is entered with no file open, so nothing owns these descriptors.
    if unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) } != 0 {
        return Err(io::Error::last_os_error()).context("cannot close inherited descriptors");
    }
    rustix::process::chdir("/")?;
    rustix::process::umask(Mode::RWXG | Mode::RWXO);
    // Each open disk takes one descriptor.
    let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
    Ok(rustix::process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?)
}
