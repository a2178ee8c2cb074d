//! From the initramfs to a root that looks like a container's.
//!
//! ```text
//! initramfs   /init, and /modules/NN-name.ko: the drivers for what follows
//! /dev/vda    the image, as ext4
//! /dev/vdb    the contents of /lib/modules/<release>, as read-only ext4
//! /dev/vdc…   slots for drives and volumes
//! ```
//!
//! The image may lack anything and its disk may be full, so a step fails the boot only if commands
//! could not run without it.

use std::ffi::CStr;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, chroot, symlink};
use std::path::Path;
use std::time::{Duration, Instant};

use glac_netlink::{Link, Netlink};
use glac_protocol::message::{Fault, FaultKind};
use rustix::mm::MlockAllFlags;
use rustix::mount::{MountFlags, mount, mount_move};
use rustix::process::{Resource, Rlimit};
use rustix::system::RebootCommand;

use super::{modules, network, settings};
use crate::fault::{Context, fault};

pub const CGROUP_ROOT: &str = "/sys/fs/cgroup";

/// Names the program that the kernel runs to load a module.
pub const MODULE_HELPER: &str = "/proc/sys/kernel/modprobe";

const DEVICE_WAIT: Duration = Duration::from_secs(10);

/// Without the last two, a kernel thread would work through the disk in every copy of a template.
pub const EXT4_OPTIONS: &CStr = c"discard,noinit_itable,no_prefetch_block_bitmaps";

pub const DATA_ONLY: MountFlags =
    MountFlags::NOSUID.union(MountFlags::NODEV).union(MountFlags::NOEXEC);

pub fn boot() -> Result<(), Fault> {
    rustix::process::umask(0o022.into());
    rustix::system::reboot(RebootCommand::CadOff).context("cannot take over Ctrl-Alt-Del")?;
    enter_root()?;
    mount_kernel_file_systems()?;
    Netlink::open()
        .and_then(|netlink| netlink.raise(Link::LOOPBACK))
        .context("cannot bring up the loopback interface")?;
    for step in [network::raise, enable_controllers, offer_modules, set_container_sysctls, furnish]
    {
        if let Err(fault) = step() {
            crate::log(&fault);
        }
    }
    Ok(())
}

/// Waits for something that a driver announces in its own time.
pub fn await_device<T>(name: &str, find: impl Fn() -> Option<T>) -> Result<T, Fault> {
    let start = Instant::now();
    while start.elapsed() < DEVICE_WAIT {
        if let Some(device) = find() {
            return Ok(device);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    let message =
        format!("{name} did not appear; the guest kernel needs the virtio drivers for it");
    Err(fault(FaultKind::NotFound, message))
}

/// Sets the agent's own limits and memory, as PID 1 or as a unit.
pub fn settle_in() -> io::Result<()> {
    let files = Some(settings::MAX_OPEN_FILES);
    rustix::process::setrlimit(Resource::Nofile, Rlimit { current: files, maximum: files })?;
    // Maps all of the agent's code now, and keeps it when memory is short.
    rustix::mm::mlockall(MlockAllFlags::CURRENT)?;
    // SAFETY: no other thread exists yet. Buffers for data come and go all the time, and reusing
    // them from one heap saves a page fault for every 4 KiB moved.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 << 20);
    }
    // As PID 1 it has the orphans anyway.
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}

fn enter_root() -> Result<(), Fault> {
    mount_at("/dev", "devtmpfs", MountFlags::NOSUID, c"mode=755")?;
    modules::load_folder(Path::new("/modules"));
    await_device("the root disk /dev/vda", || fs::metadata("/dev/vda").ok())?;
    // With access times, merely running a program would write to the disk.
    make_mount_point("/image")
        .and_then(|()| Ok(mount("/dev/vda", "/image", "ext4", MountFlags::NOATIME, EXT4_OPTIONS)?))
        .context("cannot mount the root disk /dev/vda as ext4")?;

    // The initramfs can never be unmounted, only emptied.
    let _ = fs::remove_dir_all("/modules");
    let switch = || {
        make_mount_point("/image/dev")?;
        mount_move("/dev", "/image/dev")?;
        std::env::set_current_dir("/image")?;
        // A bare chroot would leave `pivot_root` and user namespaces unusable.
        mount_move(".", "/")?;
        chroot(".")
    };
    switch().context("cannot switch to the root disk")
}

fn mount_kernel_file_systems() -> Result<(), Fault> {
    mount_at("/proc", "proc", DATA_ONLY, c"")?;
    mount_at("/sys", "sysfs", DATA_ONLY, c"")?;
    mount_at(CGROUP_ROOT, "cgroup2", DATA_ONLY, c"nsdelegate")?;
    let devices = MountFlags::NOSUID | MountFlags::NOEXEC;
    mount_at("/dev/pts", "devpts", devices, c"gid=5,mode=620,ptmxmode=666")?;
    // Docker's size, unless that could fill the guest: no kill frees what a tmpfs holds.
    let roomy = rustix::system::sysinfo().totalram >= 192 << 20;
    mount_at("/dev/shm", "tmpfs", DATA_ONLY, if roomy { c"size=64m" } else { c"size=25%" })?;
    mount_at("/dev/mqueue", "mqueue", DATA_ONLY, c"")?;
    for (link, target) in [("fd", ""), ("stdin", "/0"), ("stdout", "/1"), ("stderr", "/2")] {
        symlink(format!("/proc/self/fd{target}"), format!("/dev/{link}"))
            .context(format_args!("cannot make /dev/{link}"))?;
    }
    Ok(())
}

pub fn mount_at(path: &str, kind: &str, flags: MountFlags, options: &CStr) -> Result<(), Fault> {
    make_mount_point(path)
        .and_then(|()| Ok(mount(kind, path, kind, flags, options)?))
        .context(format_args!("cannot mount {kind} on {path}"))
}

/// Makes `path` a real folder, whatever the image has there.
fn make_mount_point(path: &str) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => return Ok(()),
        Ok(_) => fs::remove_file(path)?,
        Err(_) => {}
    }
    fs::create_dir(path)
}

fn enable_controllers() -> Result<(), Fault> {
    let root = Path::new(CGROUP_ROOT);
    fs::read_to_string(root.join("cgroup.controllers"))
        .map(|all| all.split_whitespace().map(|name| format!("+{name} ")).collect::<String>())
        .and_then(|wanted| fs::write(root.join("cgroup.subtree_control"), wanted))
        .context("cannot enable the cgroup controllers")
}

fn offer_modules() -> Result<(), Fault> {
    let folder = modules::folder();
    let flags = MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV;
    fs::create_dir_all(&folder)
        .and_then(|()| Ok(mount("/dev/vdb", &folder, "ext4", flags, None)?))
        .and_then(|()| fs::write(MODULE_HELPER, "/proc/1/exe"))
        .and_then(|()| modules::make_static_nodes(&folder))
        .context(format_args!("kernel modules are not available in {}", folder.display()))
}

/// Docker lets any user ping and listen on low ports, and images rely on it.
fn set_container_sysctls() -> Result<(), Fault> {
    settings::set_sysctl("net.ipv4.ip_unprivileged_port_start", "0")?;
    settings::set_sysctl("net.ipv4.ping_group_range", "0 2147483647")
}

/// Adds what programs take for granted and the smallest images leave out.
fn furnish() -> Result<(), Fault> {
    let missing = |path| fs::symlink_metadata(path).is_err();
    if missing("/tmp") {
        fs::create_dir("/tmp")
            .and_then(|()| fs::set_permissions("/tmp", Permissions::from_mode(0o1777)))
            .context("cannot make /tmp")?;
    }
    if missing("/etc/mtab") {
        fs::create_dir_all("/etc")
            .and_then(|()| symlink("/proc/mounts", "/etc/mtab"))
            .context("cannot make /etc/mtab")?;
    }
    Ok(())
}
