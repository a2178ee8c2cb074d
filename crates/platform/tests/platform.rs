//! Checks the embedded agent, and what `glac setup` leaves in the machine's cache.
//!
//! An empty cache is filled first, which needs Debian's archive. A full one needs no network.

#![allow(clippy::unwrap_used, reason = "helpers of tests fail by panicking")]

use std::fs;
use std::path::Path;
use std::process::Command;

use glac_platform::{AGENT, BASE_IMAGE, Cache, Kernel, PlatformImage, missing_tools};
use glac_testkit::output_of;

fn cache() -> Cache {
    let dir = std::env::var_os("GLAC_CACHE_DIR").unwrap_or_else(|| "/var/cache/glac".into());
    Cache::new(Path::new(&dir))
}

fn kernel() -> Kernel {
    cache().prepare_kernel(&|step| eprintln!("{step}")).unwrap()
}

fn base() -> PlatformImage {
    cache().prepare_image(BASE_IMAGE, &|step| eprintln!("{step}")).unwrap()
}

fn debugfs(disk: &Path, request: &str) -> String {
    output_of(Command::new("debugfs").args(["-R", request]).arg(disk))
}

/// The types of a 64-bit ELF file's program headers.
fn segment_types(elf: &[u8]) -> Vec<usize> {
    assert!(elf.starts_with(b"\x7fELF\x02"));
    let number = |at: usize, width: usize| {
        elf[at..at + width].iter().rev().fold(0, |sum, &byte| sum << 8 | usize::from(byte))
    };
    let (table, entry_size, count) = (number(0x20, 8), number(0x36, 2), number(0x38, 2));
    (0..count).map(|index| number(table + index * entry_size, 4)).collect()
}

const PT_LOAD: usize = 1;
const PT_INTERP: usize = 3;

#[test]
fn the_agent_needs_no_dynamic_loader() {
    let segments = segment_types(AGENT);
    assert!(segments.contains(&PT_LOAD) && !segments.contains(&PT_INTERP), "{segments:?}");
}

#[test]
fn the_agent_starts_in_an_empty_root() {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("bytes"), AGENT).unwrap();
    // Another test's child may briefly inherit a file that this process has open for writing, and
    // such a file cannot be run. So a separate process writes the one that is.
    output_of(Command::new("install").args(["bytes", "init"]).current_dir(&root));

    let output = Command::new("chroot").arg(root.path()).arg("/init").output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    assert!(output.stderr.starts_with(b"glac-agent: "), "{output:?}");
}

#[test]
fn the_initramfs_holds_the_agent_a_console_and_the_boot_modules() {
    let dir = tempfile::tempdir().unwrap();
    let initramfs = kernel().initramfs().unwrap();
    assert!(initramfs == kernel().initramfs().unwrap());
    fs::write(dir.path().join("initramfs"), initramfs).unwrap();
    let cpio = |mode| {
        output_of(Command::new("busybox").args(["cpio", mode, "-F", "initramfs"]).current_dir(&dir))
    };

    let modules = [
        "modules/00-virtio_mmio.ko",
        "modules/01-virtio_blk.ko",
        "modules/02-failover.ko",
        "modules/03-net_failover.ko",
        "modules/04-virtio_net.ko",
        "modules/05-vsock.ko",
        "modules/06-vmw_vsock_virtio_transport_common.ko",
        "modules/07-vmw_vsock_virtio_transport.ko",
    ];
    let expected = [&["init", "dev", "dev/console", "modules"][..], &modules].concat();
    assert_eq!(cpio("-t").lines().collect::<Vec<_>>(), expected);
    cpio("-i");
    assert!(fs::read(dir.path().join("init")).unwrap() == AGENT);
    for module in modules {
        assert!(fs::read(dir.path().join(module)).unwrap().starts_with(b"\x7fELF"));
    }
}

#[test]
fn the_kernel_is_an_elf_with_a_sound_disk_of_indexed_modules() {
    let kernel = kernel();
    assert!(kernel.release.starts_with("6.12."), "{}", kernel.release);
    assert!(segment_types(&fs::read(&kernel.vmlinux).unwrap()).contains(&PT_LOAD));

    let disk = &kernel.modules_disk;
    output_of(Command::new("e2fsck").arg("-fn").arg(disk));
    assert!(!debugfs(disk, "features").contains("has_journal"));
    let index = debugfs(disk, "cat /modules.dep");
    assert!(index.contains("kernel/drivers/net/virtio_net.ko:") && !index.contains(".xz"));
}

#[test]
fn preparing_again_does_nothing() {
    let (kernel, base) = (kernel(), base());
    let no_step = |step: &str| panic!("{step}");
    assert_eq!(cache().prepare_kernel(&no_step).unwrap().id, kernel.id);
    assert_eq!(cache().kernel().unwrap().unwrap().vmlinux, kernel.vmlinux);
    assert_eq!(cache().prepare_image(BASE_IMAGE, &no_step).unwrap().digest, base.digest);
    assert_eq!(cache().image(BASE_IMAGE).unwrap().unwrap().root_disk, base.root_disk);
    assert_eq!(missing_tools(), []);
}

#[test]
fn the_base_image_has_its_programs_and_its_account() {
    let disk = &base().root_disk;
    assert!(debugfs(disk, "cat /usr/lib/os-release").contains("VERSION_ID=\"12\""));
    for program in ["bash", "busybox", "curl", "git", "ps", "python3"] {
        assert!(debugfs(disk, &format!("stat /usr/bin/{program}")).contains("Inode:"), "{program}");
    }
    for applet in ["halt", "poweroff", "reboot"] {
        assert!(debugfs(disk, &format!("stat /usr/sbin/{applet}")).contains("\"/bin/busybox\""));
    }
    assert!(debugfs(disk, "stat /usr/bin/sudo").contains("04755"));
    assert!(debugfs(disk, "cat /etc/passwd").contains("user:x:1000:1000::/home/user:/bin/bash"));
    assert!(debugfs(disk, "cat /etc/sudoers.d/user").contains("NOPASSWD: ALL"));
    assert!(debugfs(disk, "cat /etc/ssl/certs/ca-certificates.crt").contains("BEGIN CERTIFICATE"));
}

#[test]
fn the_base_image_says_nothing_of_the_host_that_built_it() {
    let disk = &base().root_disk;
    for file in ["hostname", "machine-id", "resolv.conf"] {
        assert!(debugfs(disk, &format!("stat /etc/{file}")).contains("Size: 0\n"), "{file}");
    }
    for dir in ["/etc/apt/apt.conf.d", "/etc/apt/sources.list.d", "/etc/dpkg/dpkg.cfg.d"] {
        let listing = debugfs(disk, &format!("ls -p {dir}"));
        assert!(listing.contains("/../"), "{dir}");
        assert!(!listing.contains("mmdebstrap") && !listing.contains("main."), "{listing}");
    }
    let sources = debugfs(disk, "cat /etc/apt/sources.list");
    assert_eq!(sources.matches("//deb.debian.org/").count(), 3, "{sources}");
}

#[test]
fn looking_in_an_empty_cache_finds_nothing_and_makes_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let cache = Cache::new(dir.path());
    assert!(cache.kernel().unwrap().is_none());
    assert!(cache.image(BASE_IMAGE).unwrap().is_none());

    let expected = "the platform image glac/other is not available; there are glac/base, \
                    glac/default, glac/ubuntu, glac/debian, glac/code, glac/agents, glac/desktop";
    assert_eq!(cache.image("glac/other").unwrap_err().to_string(), expected);
    assert_eq!(cache.prepare_image("glac/other", &|_| {}).unwrap_err().to_string(), expected);
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 0);
}
