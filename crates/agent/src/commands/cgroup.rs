//! A cgroup for each running command, so that killing it reaches every process that it started.
//!
//! Making and removing a cgroup costs more than starting a small program, so empty ones are used
//! again. They have no controllers of their own.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rustix::fs::{AtFlags, Mode, OFlags, openat};
use rustix::io::Errno;
use rustix::process::Pid;

use crate::machine::boot::CGROUP_ROOT;
use crate::machine::systemd;

/// How many empty cgroups are kept.
const SPARES: usize = 8;

pub struct Cgroups {
    parent: OwnedFd,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    made: u64,
    spare: Vec<Cgroup>,
    /// The names of those that still held processes when their command ended.
    lingering: VecDeque<String>,
}

pub struct Cgroup {
    name: String,
    folder: OwnedFd,
    events: OwnedFd,
    /// Some kernels kill any process that is cloned into a cgroup that was ever killed.
    killed: bool,
}

/// The one that holds those of all commands, and not the agent.
pub fn commands_cgroup() -> PathBuf {
    let unit = if systemd::is_running() { systemd::UNIT } else { "" };
    Path::new(CGROUP_ROOT).join(unit).join("glac")
}

pub fn processes_of_commands() -> Vec<Pid> {
    let cgroups = std::fs::read_dir(commands_cgroup()).into_iter().flatten().flatten();
    let lists =
        cgroups.filter_map(|it| std::fs::read_to_string(it.path().join("cgroup.procs")).ok());
    String::from_iter(lists).lines().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)).collect()
}

impl Cgroups {
    pub fn new() -> io::Result<Self> {
        let path = commands_cgroup();
        std::fs::create_dir(&path)?;
        Ok(Self { parent: std::fs::File::open(path)?.into(), state: Mutex::default() })
    }

    pub fn take(&self) -> io::Result<Cgroup> {
        let mut state = self.state.lock();
        // Looking at two for each one that can be added keeps the queue from growing.
        for _ in 0..state.lingering.len().min(2) {
            if let Some(name) = state.lingering.pop_front() {
                self.remove(&mut state, name);
            }
        }
        // It may hold background processes, or root in the guest may have removed or frozen it.
        while let Some(cgroup) = state.spare.pop() {
            if cgroup.is_fit() {
                return Ok(cgroup);
            }
            self.remove(&mut state, cgroup.name);
        }

        state.made += 1;
        let name = state.made.to_string();
        rustix::fs::mkdirat(&self.parent, &name, Mode::from(0o755))?;
        let folder = openat(&self.parent, &name, OFlags::CLOEXEC, Mode::empty())?;
        let events = openat(&folder, "cgroup.events", OFlags::CLOEXEC, Mode::empty())?;
        Ok(Cgroup { name, folder, events, killed: false })
    }

    pub fn give_back(&self, cgroup: Cgroup) {
        let mut state = self.state.lock();
        if state.spare.len() < SPARES && !cgroup.killed {
            state.spare.push(cgroup);
        } else {
            self.remove(&mut state, cgroup.name);
        }
    }

    fn remove(&self, state: &mut State, name: String) {
        if rustix::fs::unlinkat(&self.parent, &name, AtFlags::REMOVEDIR) == Err(Errno::BUSY) {
            state.lingering.push_back(name);
        }
    }
}

impl Cgroup {
    pub fn kill(&mut self) {
        self.killed = true;
        // It fails only if the cgroup is gone, and then it held no process.
        let _ =
            openat(&self.folder, "cgroup.kill", OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())
                .and_then(|file| rustix::io::write(file, b"1"));
    }

    fn is_fit(&self) -> bool {
        let mut events = [0; 64];
        rustix::io::pread(&self.events, &mut events, 0).is_ok()
            && events.starts_with(b"populated 0\nfrozen 0\n")
    }
}

impl AsFd for Cgroup {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.folder.as_fd()
    }
}
