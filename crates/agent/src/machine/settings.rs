//! A sandbox's `runtime` settings, which mean what they do in Docker.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use glac_protocol::message::{Fault, Runtime, Ulimit};
use rustix::mount::{MountFlags, mount, mount_remount};
use rustix::process::Resource;

use super::boot::DATA_ONLY;
use crate::fault::{Context, invalid};

/// The kernel's ceiling on open files, `fs.nr_open`.
pub const MAX_OPEN_FILES: u64 = 1 << 20;

const RESOURCES: [(&str, Resource); 16] = [
    ("as", Resource::As),
    ("core", Resource::Core),
    ("cpu", Resource::Cpu),
    ("data", Resource::Data),
    ("fsize", Resource::Fsize),
    ("locks", Resource::Locks),
    ("memlock", Resource::Memlock),
    ("msgqueue", Resource::Msgqueue),
    ("nice", Resource::Nice),
    ("nofile", Resource::Nofile),
    ("nproc", Resource::Nproc),
    ("rss", Resource::Rss),
    ("rtprio", Resource::Rtprio),
    ("rttime", Resource::Rttime),
    ("sigpending", Resource::Sigpending),
    ("stack", Resource::Stack),
];

/// The options that set a mount flag, and those that clear it. The rest are tmpfs's own.
const MOUNT_FLAGS: [(&str, &str, MountFlags); 9] = [
    ("ro", "rw", MountFlags::RDONLY),
    ("noexec", "exec", MountFlags::NOEXEC),
    ("nosuid", "suid", MountFlags::NOSUID),
    ("nodev", "dev", MountFlags::NODEV),
    ("sync", "async", MountFlags::SYNCHRONOUS),
    ("noatime", "atime", MountFlags::NOATIME),
    ("nodiratime", "diratime", MountFlags::NODIRATIME),
    ("relatime", "norelatime", MountFlags::RELATIME),
    ("strictatime", "nostrictatime", MountFlags::STRICTATIME),
];

/// The resource limits of each command: soft, then hard, as the kernel takes them.
#[derive(Debug, Clone, PartialEq)]
pub struct Limits(pub Vec<(Resource, [u64; 2])>);

impl Default for Limits {
    fn default() -> Self {
        Self(vec![(Resource::Nofile, [1024, 524_288])])
    }
}

impl Limits {
    pub fn parse(ulimits: &BTreeMap<String, Ulimit>) -> Result<Self, Fault> {
        let mut limits = Self::default();
        for (name, limit) in ulimits {
            let refuse = |why: &str| Err(invalid(format_args!("the ulimit {name:?} {why}")));
            let Some(&(_, resource)) = RESOURCES.iter().find(|(known, _)| known == name) else {
                let known = RESOURCES.map(|(name, _)| name).join(", ");
                return refuse(&format!("does not exist; there are {known}"));
            };
            let [soft, hard] = [limit.soft, limit.hard].map(|n| n.unwrap_or(libc::RLIM_INFINITY));
            if soft > hard {
                return refuse("has a soft limit above its hard limit");
            }
            if resource == Resource::Nofile && hard > MAX_OPEN_FILES {
                return refuse(&format!("can be at most {MAX_OPEN_FILES}"));
            }
            limits.0.retain(|&(other, _)| other != resource);
            limits.0.push((resource, [soft, hard]));
        }
        Ok(limits)
    }
}

/// Applies the settings that belong to the machine rather than to each command.
pub fn apply(runtime: &Runtime) -> Result<(), Fault> {
    for (name, value) in &runtime.sysctls {
        set_sysctl(name, value)?;
    }
    // To tmpfs, zero is no limit. To Docker it is the default.
    if let Some(size @ 1..) = runtime.shm_size_bytes {
        mount_remount("/dev/shm", DATA_ONLY, format!("size={size}"))
            .or_invalid(format_args!("cannot set shm_size_bytes to {size}"))?;
    }
    // In the map's order a folder comes before those inside it.
    for (path, options) in &runtime.tmpfs {
        mount_tmpfs(Path::new(path), options).or_invalid(format_args!(
            "cannot mount a tmpfs on {path:?} with options {options:?}"
        ))?;
    }
    Ok(())
}

pub fn set_sysctl(name: &str, value: &str) -> Result<(), Fault> {
    // No dot is left, so the path cannot climb out.
    let path = format!("/proc/sys/{}", name.replace('.', "/"));
    (File::options().write(true).open(path))
        .and_then(|mut file| file.write_all(format!("{value}\n").as_bytes()))
        .or_invalid(format_args!("cannot set the sysctl {name:?} to {value:?}"))
}

fn mount_tmpfs(path: &Path, options: &str) -> io::Result<()> {
    let (flags, data) = split_options(options);
    Ok(mount("tmpfs", mount_point(path)?, "tmpfs", flags, &*CString::new(data)?)?)
}

/// Makes a folder to mount something on, and gives its real path.
pub fn mount_point(path: &Path) -> io::Result<PathBuf> {
    if !path.is_absolute() {
        return Err(io::Error::other("the path must be absolute"));
    }
    fs::create_dir_all(path)?;
    let path = fs::canonicalize(path)?;
    let is_systemds = path == Path::new("/run") && super::systemd::is_running();
    if is_systemds || ["/", "/dev", "/proc"].map(Path::new).contains(&&*path) {
        return Err(io::Error::other("the sandbox cannot run with that folder hidden"));
    }
    Ok(path)
}

fn split_options(options: &str) -> (MountFlags, String) {
    let (mut flags, mut data) = (DATA_ONLY, Vec::new());
    for option in options.split(',').filter(|option| !["", "defaults"].contains(option)) {
        match MOUNT_FLAGS.iter().find(|&&(set, clear, _)| option == set || option == clear) {
            Some(&(set, _, flag)) => flags.set(flag, option == set),
            None => data.push(option),
        }
    }
    (flags, data.join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(name: &str, soft: Option<u64>, hard: Option<u64>) -> Result<Limits, Fault> {
        Limits::parse(&BTreeMap::from([(name.to_owned(), Ulimit { soft, hard })]))
    }

    #[test]
    fn a_tmpfs_runs_no_programs_unless_asked() {
        assert_eq!(split_options(""), (DATA_ONLY, String::new()));
        let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::RDONLY;
        assert_eq!(split_options("size=64m,exec,rw,ro,uid=7"), (flags, "size=64m,uid=7".into()));
    }

    #[test]
    fn a_ulimit_replaces_its_default_and_leaves_the_others() {
        assert_eq!(parse("nofile", Some(5), Some(6)).unwrap().0, [(Resource::Nofile, [5, 6])]);
        let limits = parse("core", Some(0), None).unwrap().0;
        assert_eq!(limits, [Limits::default().0[0], (Resource::Core, [0, libc::RLIM_INFINITY])]);
    }

    #[test]
    fn an_impossible_ulimit_is_refused_by_name() {
        for (name, soft, hard) in
            [("files", None, None), ("core", None, Some(1)), ("nofile", Some(1), None)]
        {
            assert!(parse(name, soft, hard).unwrap_err().message.contains(&format!("{name:?}")));
        }
    }
}
