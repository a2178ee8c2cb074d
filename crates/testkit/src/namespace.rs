//! Network namespaces, which play other machines.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;
use std::process::Command;
use std::thread;

use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space};

use crate::output_of;

/// It has no name, so it ends with this and with whatever runs in it.
#[derive(Debug)]
pub struct Namespace(File);

impl Namespace {
    /// One with only loopback.
    pub fn empty() -> Self {
        let create = || {
            // SAFETY: this flag leaves the descriptor table alone.
            unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNET) }.unwrap();
            Self::at(Path::new("/proc/thread-self/ns/net"))
        };
        let namespace = thread::spawn(create).join().unwrap();
        namespace.sh("ip link set lo up");
        namespace
    }

    /// The one that a file stands for.
    pub fn at(path: &Path) -> Self {
        Self(File::open(path).unwrap())
    }

    /// As `ip` takes it.
    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.0.as_raw_fd())
    }

    /// Moves this thread there, and so all that it goes on to start.
    pub fn enter(&self) {
        move_into_link_name_space(self.0.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
    }

    /// The sockets, threads and processes that `work` makes stay there.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let inside = || {
            self.enter();
            work()
        };
        thread::scope(|scope| scope.spawn(inside).join().unwrap())
    }

    /// Runs a script, which must succeed, and gives its output.
    pub fn sh(&self, script: &str) -> String {
        self.run(|| output_of(Command::new("sh").args(["-ec", script])))
    }
}
