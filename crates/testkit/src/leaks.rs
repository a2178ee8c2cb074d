//! Looking over the host for what should have gone.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::{Process, Sandbox, Server, patience};

/// A path in the host's folder.
pub fn host_path(server: &Server, path: &str) -> PathBuf {
    server.data_dir.join("host").join(path)
}

/// All that belongs to a sandbox or a template, whatever else its server keeps.
#[derive(Debug)]
pub struct Traces<'a> {
    server: &'a Server,
    id: String,
    /// Noted while its VMM runs, since their names do not say whose they are.
    cgroups: BTreeSet<PathBuf>,
}

impl<'a> Traces<'a> {
    pub fn of(sandbox: &Sandbox<'a>) -> Self {
        Self::named(sandbox.server, &sandbox.id)
    }

    pub fn named(server: &'a Server, id: &str) -> Self {
        let mut traces = Self { server, id: id.into(), cgroups: BTreeSet::new() };
        traces.note();
        traces
    }

    /// Adds the VMM that it has now.
    pub fn note(&mut self) {
        let vmms = self.server.vmms().into_iter().filter(|vmm| self.is_used_by(*vmm));
        self.cgroups.extend(vmms.flat_map(cgroups_of).collect::<Vec<_>>());
    }

    pub fn remains(&self) -> BTreeSet<String> {
        let processes = self.server.processes().into_iter().filter(|it| self.is_used_by(*it));
        let cgroups = self.cgroups.iter().filter(|cgroup| cgroup.exists());
        let paths = paths(self.server).into_iter().chain(mounts(self.server));
        let paths = paths.map(|path| path.display().to_string());
        (paths.filter(|path| path.contains(&self.id)))
            .chain(processes.map(describe))
            .chain(cgroups.map(|cgroup| cgroup.display().to_string()))
            .collect()
    }

    #[track_caller]
    pub fn assert_go(&self) {
        assert_empties("left behind", || self.remains());
    }

    /// Deletes the sandbox, and checks that nothing of it remains.
    #[track_caller]
    pub fn delete(mut self) {
        self.note();
        let path = format!("/v1/sandboxes/{}", self.id);
        self.server.delete(&path).expect(204);
        self.server.get(&path).expect_error(404, "not_found");
        self.assert_go();
    }

    fn is_used_by(&self, process: Process) -> bool {
        process.read("cmdline").contains(&self.id) || process.holds(&self.id)
    }
}

#[track_caller]
pub fn delete_wholly(sandbox: Sandbox) {
    Traces::of(&sandbox).delete();
}

/// The processes, mounts and files of a server, to compare with later ones.
#[derive(Debug)]
pub struct Baseline<'a> {
    server: &'a Server,
    held: BTreeSet<String>,
}

impl<'a> Baseline<'a> {
    pub fn of(server: &'a Server) -> Self {
        let files = paths(server).into_iter().filter(|path| !path.is_dir());
        let mut held: Vec<_> = (files.map(|file| file.display().to_string()))
            .chain(mounts(server).iter().map(|mount| format!("a mount on {}", mount.display())))
            .chain(server.processes().into_iter().map(describe))
            .collect();
        // A second of the same mount or program is a leak too.
        held.sort();
        let counted = held.chunk_by(|a, b| a == b).flat_map(|same| same.iter().zip(1..));
        Self { server, held: counted.map(|(thing, nth)| format!("{thing} (#{nth})")).collect() }
    }

    #[track_caller]
    pub fn assert_returns(&self) {
        assert_empties("more than at the baseline", || &Self::of(self.server).held - &self.held);
    }
}

/// The control groups that were made for a VMM.
pub fn cgroups_of(vmm: Process) -> Vec<PathBuf> {
    let own = fs::read_to_string("/proc/self/cgroup").unwrap();
    let theirs = vmm.read("cgroup");
    let made = theirs.lines().filter(|line| !own.lines().any(|own| own == *line));
    let groups = made.filter_map(|line| line.split_once(':')?.1.split_once(":/"));
    groups
        .filter(|(_, group)| !group.is_empty())
        .map(|(controllers, group)| Path::new("/sys/fs/cgroup").join(controllers).join(group))
        .collect()
}

/// The mounts inside its data folder.
pub fn mounts(server: &Server) -> Vec<PathBuf> {
    let table = fs::read_to_string("/proc/self/mounts").unwrap();
    let points = table.lines().filter_map(|line| line.split(' ').nth(1));
    let points = points.map(|point| PathBuf::from(point.replace("\\040", " ")));
    points.filter(|point| point.starts_with(host_path(server, ""))).collect()
}

/// Everything in the host's folder, but for what the disk server's mount shows.
pub fn paths(server: &Server) -> Vec<PathBuf> {
    let mount = host_path(server, "disks/mnt");
    let (mut found, mut folders) = (Vec::new(), vec![host_path(server, "")]);
    while let Some(folder) = folders.pop() {
        // The server may be removing it.
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        for path in entries.map(|entry| entry.path()).filter(|path| *path != mount) {
            folders.extend(path.is_dir().then(|| path.clone()));
            found.push(path);
        }
    }
    found
}

/// The space that the host's folder takes.
pub fn bytes_used(server: &Server) -> u64 {
    paths(server).iter().filter_map(|path| path.metadata().ok()).map(|it| it.blocks() * 512).sum()
}

/// The hash of each file of a template's memory, devices and disk.
pub fn shared_files(server: &Server) -> BTreeMap<PathBuf, String> {
    let folders = ["templates", "disks/snapshots", "disks/objects"].map(|it| host_path(server, it));
    let mut files = paths(server);
    files.retain(|path| path.is_file() && folders.iter().any(|folder| path.starts_with(folder)));
    // The collector may be removing it.
    let hash = |path: &Path| Some(blake3::hash(&fs::read(path).ok()?).to_string());
    files.into_iter().filter_map(|path| Some((path.clone(), hash(&path)?))).collect()
}

fn describe(process: Process) -> String {
    process.read("cmdline").replace('\0', " ")
}

/// Waits, because some clearing up is done in the background.
#[track_caller]
fn assert_empties(what: &str, find: impl Fn() -> BTreeSet<String>) {
    let deadline = Instant::now() + patience();
    loop {
        let found = find();
        if found.is_empty() {
            return;
        }
        assert!(Instant::now() < deadline, "{what}: {found:#?}");
        std::thread::sleep(Duration::from_millis(50));
    }
}
