//! Limits on a VMM's memory, CPU time and threads, on either version of control groups.
//!
//! On v1 a VMM's groups are children of the server's, so limits on the server cover them. On v2 a
//! group with processes cannot have limited children, so they hang from the root.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::Priority;

const MOUNT: &str = "/sys/fs/cgroup";
const V1_QUOTA: &str = "cpu.cfs_quota_us";
const CPU_PERIOD_MICROS: u64 = 100_000;

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub memory_bytes: u64,
    pub cpus: u32,
    pub threads: u32,
}

#[derive(Debug, PartialEq, Eq)]
struct Group {
    path: PathBuf,
    settings: Vec<(&'static str, String)>,
    /// The file that a process joins by. On v1, `tasks` spares the kernel a global lock.
    members: &'static str,
}

/// Checks that the host has the controllers, and says which version of control groups they are on.
pub fn check_cgroups() -> anyhow::Result<u8> {
    let Ok(controllers) = std::fs::read_to_string(Path::new(MOUNT).join("cgroup.controllers"))
    else {
        let limits = Limits { memory_bytes: 0, cpus: 0, threads: 0 };
        return separate("", limits, &fs_err::read_to_string("/proc/self/cgroup")?).map(|_| 1);
    };
    let has = |wanted: &&str| controllers.split_whitespace().any(|one| one == *wanted);
    match ["cpu", "memory", "pids"].into_iter().find(|wanted| !has(wanted)) {
        Some(missing) => anyhow::bail!("this host has no {missing} cgroups"),
        None => Ok(2),
    }
}

/// Makes the groups, after listing them in `record`, and opens the files to join them by.
pub fn create(name: &str, limits: Limits, record: &Path) -> anyhow::Result<Vec<OwnedFd>> {
    let groups = if Path::new(MOUNT).join("cgroup.controllers").exists() {
        fs_err::write(Path::new(MOUNT).join("cgroup.subtree_control"), "+cpu +memory +pids")?;
        vec![unified(name, limits)]
    } else {
        separate(name, limits, &fs_err::read_to_string("/proc/self/cgroup")?)?
    };
    let paths: Vec<_> = groups.iter().map(|group| &group.path).collect();
    fs_err::write(record, serde_json::to_vec(&paths)?)?;

    let make = |group: &Group| {
        fs_err::create_dir(&group.path)?;
        for (file, value) in &group.settings {
            match fs_err::write(group.path.join(file), value) {
                // v1 refuses a quota above an ancestor's, which is then the tighter limit.
                Err(error) if *file == V1_QUOTA && error.kind() == io::ErrorKind::InvalidInput => {}
                written => written?,
            }
        }
        let members =
            fs_err::OpenOptions::new().write(true).open(group.path.join(group.members))?;
        Ok(members.into_parts().0.into())
    };
    groups.iter().map(make).collect()
}

/// Sets the share of busy CPUs that the groups in `record` get.
pub fn set_priority(record: &Path, priority: Priority) -> io::Result<()> {
    let weights = match priority {
        Priority::Normal => [("cpu.weight", "100"), ("cpu.shares", "1024")],
        Priority::Background => [("cpu.weight", "5"), ("cpu.shares", "50")],
    };
    for group in recorded(record)? {
        let files = weights.iter().map(|(name, weight)| (group.join(name), weight));
        files
            .filter(|(file, _)| file.exists())
            .try_for_each(|(file, weight)| fs_err::write(file, weight))?;
    }
    Ok(())
}

/// Removes the groups in `record`, whose process must have exited.
pub fn remove(record: &Path) -> io::Result<()> {
    recorded(record)?
        .iter()
        .try_for_each(|group| crate::if_present(fs_err::remove_dir(group)).map(drop))
}

fn recorded(record: &Path) -> io::Result<Vec<PathBuf>> {
    let text = crate::if_present(fs_err::read(record))?.unwrap_or_default();
    // A record that was cut short was written before any group was made.
    Ok(serde_json::from_slice(&text).unwrap_or_default())
}

fn unified(name: &str, limits: Limits) -> Group {
    let settings = vec![
        ("memory.max", limits.memory_bytes.to_string()),
        ("cpu.max", format!("{} {CPU_PERIOD_MICROS}", u64::from(limits.cpus) * CPU_PERIOD_MICROS)),
        ("pids.max", limits.threads.to_string()),
    ];
    Group { path: Path::new(MOUNT).join(name), settings, members: "cgroup.procs" }
}

fn separate(name: &str, limits: Limits, own_groups: &str) -> anyhow::Result<Vec<Group>> {
    let settings = [
        ("memory", "memory.limit_in_bytes", limits.memory_bytes),
        ("cpu", V1_QUOTA, u64::from(limits.cpus) * CPU_PERIOD_MICROS),
        ("pids", "pids.max", limits.threads.into()),
    ];
    let group = |(controller, file, value): (&str, _, u64)| {
        let parent = own_groups.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
            controllers.split(',').any(|one| one == controller).then_some(path)
        });
        let parent = parent.with_context(|| format!("this host has no {controller} cgroups"))?;
        let path = Path::new(MOUNT).join(controller).join(parent).join(name);
        Ok(Group { path, settings: vec![(file, value.to_string())], members: "tasks" })
    };
    settings.into_iter().map(group).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: Limits = Limits { memory_bytes: 1024, cpus: 2, threads: 9 };

    #[test]
    fn v1_groups_are_children_of_the_servers_own() {
        let own = "5:cpuset:/no\n4:memory:/a/b\n3:cpu,cpuacct:/\n2:pids:/c\n0::/d\n";
        let groups = separate("vm", LIMITS, own).unwrap();
        let paths: Vec<_> = groups.iter().map(|g| g.path.strip_prefix(MOUNT).unwrap()).collect();
        assert_eq!(paths, ["memory/a/b/vm", "cpu/vm", "pids/c/vm"].map(Path::new));
    }

    #[test]
    fn a_missing_controller_is_named() {
        let error = separate("vm", LIMITS, "4:memory:/\n3:cpu:/\n").unwrap_err();
        assert_eq!(error.to_string(), "this host has no pids cgroups");
    }
}
