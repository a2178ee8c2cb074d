//! What holds a guest that has taken over its VMM, as the running process shows it.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use glac_testkit::leaks::{cgroups_of, host_path, shared_files};
use glac_testkit::{Process, json};
use rustix::fs::{Gid, Uid};
use rustix::thread::{self, UnshareFlags};

use crate::support::*;

#[test]
fn each_vmm_has_its_own_uid_and_root_no_capabilities_seccomp_and_limits() {
    let server = server();
    let (copied, booted) = (small(&server), small(&server));
    booted.post("/restart", json!({})).expect(200);
    let vmms = [copied.vmm(), booted.vmm()];

    for vmm in vmms {
        // Each of these is a property of a thread, not of its process.
        for thread in fs::read_dir(vmm.path("task")).unwrap() {
            let file = format!("task/{}/status", thread.unwrap().file_name().display());
            let status = vmm.read(&file);
            // An idle I/O thread may have ended since.
            if !status.is_empty() {
                assert_is_confined(&status);
            }
        }
        assert_ne!(identity(&vmm.path("root")), identity(Path::new("/")));
        assert_ne!(identity(&vmm.path("ns/net")), identity(Path::new("/proc/self/ns/net")));

        let memory = limit(vmm, &["memory.max", "memory.limit_in_bytes"]);
        assert!((128 * MIB..1024 * MIB).contains(&memory), "{memory}");
        assert!(limit(vmm, &["cpu.max", "cpu.cfs_quota_us"]) <= 200_000);
        assert!(limit(vmm, &["pids.max"]) <= 256);
    }
    let [one, other] = vmms;
    assert_ne!(one.field("status", "Uid"), other.field("status", "Uid"));
    assert_ne!(identity(&one.path("root")), identity(&other.path("root")));
    assert_ne!(cgroups_of(one), cgroups_of(other));
}

#[track_caller]
fn assert_is_confined(status: &str) {
    for line in status.lines() {
        let (key, values) = line.split_once(':').unwrap();
        let mut values = values.split_whitespace();
        let is_safe = match key {
            "Uid" | "Gid" | "Groups" => values.all(|id| id.parse::<u32>().unwrap() > 65_535),
            "CapPrm" | "CapEff" | "CapAmb" => values.eq(["0000000000000000"]),
            "NoNewPrivs" => values.eq(["1"]),
            "Seccomp" => values.eq(["2"]),
            _ => true,
        };
        assert!(is_safe, "{line}");
    }
}

fn identity(path: &Path) -> (u64, u64) {
    let metadata = path.metadata().unwrap();
    (metadata.dev(), metadata.ino())
}

/// The number in whichever of these files its version of cgroups has. "No limit" is not one.
#[track_caller]
fn limit(vmm: Process, names: &[&str]) -> u64 {
    let cgroups = cgroups_of(vmm);
    let mut files = cgroups.iter().flat_map(|cgroup| names.iter().map(|name| cgroup.join(name)));
    let text = files.find_map(|file| fs::read_to_string(file).ok()).unwrap();
    text.split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
fn a_vmm_can_neither_write_a_template_nor_open_another_sandboxs_disk() {
    let server = server();
    let (sandbox, sibling) = (small(&server), small(&server));
    let vmm = sandbox.vmm();
    let disk_of = |id: &str| host_path(&server, "disks/mnt").join(id);
    let own_disk = identity(&disk_of(&sandbox.id));
    let mut forbidden = Vec::from_iter(shared_files(&server).into_keys());
    forbidden.push(disk_of(&sibling.id));

    // By name: in its own root, and in the host's should it ever get out of that.
    let (readable, writable) = as_its_user(vmm, &vmm.path("root"), || {
        let files = files_under(Path::new("/"));
        let opened = |write| files.iter().filter(move |file| opens(file, write));
        let large = opened(true).filter(|file| file.metadata().unwrap().len() > 0);
        (
            BTreeSet::from_iter(opened(false).map(|it| identity(it))),
            Vec::from_iter(large.map(|it| identity(it))),
        )
    });
    assert!(!readable.contains(&identity(&disk_of(&sibling.id))));
    assert!(writable.iter().all(|file| *file == own_disk), "{writable:?}");
    as_its_user(vmm, Path::new("/"), || assert!(!forbidden.iter().any(|file| opens(file, false))));

    // By what it has open already.
    let forbidden = BTreeSet::from_iter(forbidden.iter().map(|file| identity(file)));
    let mut has_own_disk = false;
    for entry in fs::read_dir(vmm.path("fd")).unwrap().flatten() {
        let Ok(file) = entry.path().metadata() else { continue };
        let flags = vmm.field(&format!("fdinfo/{}", entry.file_name().display()), "flags");
        let can_write = flags.is_some_and(|flags| !flags.ends_with('0'));
        has_own_disk |= (file.dev(), file.ino()) == own_disk;
        assert!(!(can_write && forbidden.contains(&(file.dev(), file.ino()))), "{entry:?}");
        if entry.path().read_link().is_ok_and(|name| name.to_string_lossy().starts_with("/memfd:"))
        {
            let seals = rustix::fs::fcntl_get_seals(File::open(entry.path()).unwrap()).unwrap();
            assert!(seals.contains(rustix::fs::SealFlags::WRITE), "{entry:?}");
        }
    }
    assert!(has_own_disk);
}

/// Runs `work` on a thread that has this root folder, and the VMM's user.
fn as_its_user<T: Send>(vmm: Process, root: &Path, work: impl FnOnce() -> T + Send) -> T {
    let user = vmm.field("status", "Uid").unwrap().split('\t').next().unwrap().parse().unwrap();
    let (uid, gid) = (Uid::from_raw(user), Gid::from_raw(user));
    let confined = || {
        // SAFETY: this flag leaves the descriptor table alone.
        unsafe { thread::unshare_unsafe(UnshareFlags::FS).unwrap() };
        rustix::process::chroot(root).unwrap();
        thread::set_thread_groups(&[]).unwrap();
        thread::set_thread_res_gid(gid, gid, gid).unwrap();
        thread::set_thread_res_uid(uid, uid, uid).unwrap();
        assert!(File::create("/new").is_err() && File::create("/run/new").is_err());
        work()
    };
    std::thread::scope(|scope| scope.spawn(confined).join().unwrap())
}

fn files_under(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let all = entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] });
    all.filter(|path| path.is_file()).collect()
}

fn opens(file: &Path, write: bool) -> bool {
    File::options().read(true).write(write).open(file).is_ok()
}
