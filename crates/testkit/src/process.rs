//! The processes that a server has started, as `/proc` shows them.

use std::fs;
use std::path::{Path, PathBuf};

use crate::{Sandbox, Server, eventually};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
}

impl Process {
    pub fn path(self, name: &str) -> PathBuf {
        Path::new("/proc").join(self.pid.to_string()).join(name)
    }

    /// One of its files in `/proc`, which is empty once it has gone.
    pub fn read(self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// The value of a line in such a file as `status`.
    pub fn field(self, file: &str, key: &str) -> Option<String> {
        let text = self.read(file);
        let value = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
        Some(value.trim().into())
    }

    /// The CPU time that it has used, in hundredths of a second.
    pub fn ticks(self) -> u64 {
        let stat = self.read("stat");
        let fields = stat.rsplit(')').next().unwrap().split_whitespace();
        fields.skip(11).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
    }

    /// Whether it has a file open with `name` in its path.
    pub fn holds(self, name: &str) -> bool {
        let descriptors = fs::read_dir(self.path("fd")).into_iter().flatten().flatten();
        let mut paths = descriptors.filter_map(|descriptor| descriptor.path().read_link().ok());
        paths.any(|path| path.to_string_lossy().contains(name))
    }

    /// A zombie is not, but its threads may still be closing its files.
    pub fn is_alive(self) -> bool {
        self.field("status", "State").is_some_and(|state| !state.starts_with(['Z', 'X']))
            || self.field("status", "Threads").is_some_and(|threads| threads != "1")
    }

    /// By a signal.
    pub fn is_stopped(self) -> bool {
        self.field("status", "State").is_some_and(|state| state.starts_with('T'))
    }

    /// Does nothing if it has gone.
    pub fn signal(self, signal: i32) {
        // SAFETY: no memory is involved.
        unsafe { libc::kill(self.pid as i32, signal) };
    }

    /// Sends SIGKILL, and waits for its end.
    #[track_caller]
    pub fn kill(self) {
        self.signal(libc::SIGKILL);
        eventually("a killed process ends", || !self.is_alive());
    }

    fn runs(self, word: &str) -> bool {
        self.read("cmdline").contains(word)
    }
}

impl Server {
    /// All that run on its behalf: each is its own copy of the program, or names its host folder.
    pub fn processes(&self) -> Vec<Process> {
        let program = format!("{}\0", self.program().display());
        let folder = format!("{}/", self.data_dir.join("host").display());
        let is_ours = |process: &Process| {
            let line = process.read("cmdline");
            line.starts_with(&program) || line.contains(&folder)
        };
        let names = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().file_name());
        let all = names.filter_map(|name| Some(Process { pid: name.to_str()?.parse().ok()? }));
        all.filter(is_ours).collect()
    }

    pub fn vmms(&self) -> Vec<Process> {
        let is_vmm = |it: &Process| it.runs("qemu-system") || it.runs("/jail/firecracker");
        self.processes().into_iter().filter(is_vmm).collect()
    }

    /// The disk server's supervisor and its worker, once both run.
    #[track_caller]
    pub fn disk_server(&self) -> [Process; 2] {
        let mut pair = None;
        eventually("the disk server runs", || {
            let mut found = self.processes();
            found.retain(|process| process.runs("disk-server"));
            pair = found.iter().find_map(|worker| {
                let parent = Process { pid: worker.field("status", "PPid")?.parse().ok()? };
                found.contains(&parent).then_some([parent, *worker])
            });
            pair.is_some()
        });
        pair.unwrap()
    }
}

impl Sandbox<'_> {
    /// The one VMM that runs in its folder.
    #[track_caller]
    pub fn vmm(&self) -> Process {
        let mut vmms = self.server.vmms();
        vmms.retain(|vmm| vmm.runs(&format!("/instances/{}/", self.id)));
        assert_eq!(vmms.len(), 1, "the VMMs of {}", self.id);
        vmms[0]
    }
}
