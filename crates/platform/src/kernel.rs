//! The guest kernel: Debian's cloud kernel, taken apart into what a microVM boots from.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fs_err as fs;
use serde::{Deserialize, Serialize};

use crate::archive::{Apt, Archive, DEBIAN};
use crate::cpio::Cpio;
use crate::store::{Entry, Key, Site};
use crate::tool::{self, Tool};
use crate::{AGENT, OnStep, bzimage, modules};

const METAPACKAGE: &str = "linux-image-6.12-cloud-amd64";
/// What the agent needs to reach the host and to mount its disks. The rest is on the modules disk.
const BOOT_DRIVERS: &[&str] = &[
    "virtio_mmio",
    "virtio_blk",
    "virtio_console",
    "virtio_net",
    "vmw_vsock_virtio_transport",
    "crc32c_generic",
    "ext4",
];
/// Raise this when a change to the code below should replace kernels that are already prepared.
const REVISION: u32 = 1;

const VMLINUX: &str = "vmlinux";
const MODULES_DISK: &str = "modules.ext4";
const BLOCK: u64 = 4096;

/// A prepared guest kernel. Its files are read-only and never change.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// A hash of the kernel and its modules, in hex. It does not cover the agent.
    pub id: String,
    /// What `uname -r` prints in a guest.
    pub release: String,
    /// The uncompressed ELF.
    pub vmlinux: PathBuf,
    /// An ext4 disk with no journal that holds the contents of `/lib/modules/<release>`.
    pub modules_disk: PathBuf,
    dir: PathBuf,
    boot_modules: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Details {
    release: String,
    /// Files named `NN-name.ko`, in the order of loading.
    boot_modules: Vec<String>,
}

impl Kernel {
    pub(crate) fn from_entry(Entry { id, dir, details }: Entry<Details>) -> Self {
        let Details { release, boot_modules } = details;
        let (vmlinux, modules_disk) = (dir.join(VMLINUX), dir.join(MODULES_DISK));
        Self { id, release, vmlinux, modules_disk, dir, boot_modules }
    }

    /// An uncompressed cpio archive of `/init` (the agent), `/dev/console` and
    /// `/modules/NN-name.ko`. The same kernel and agent always give the same bytes.
    pub fn initramfs(&self) -> Result<Vec<u8>> {
        let mut cpio = Cpio::default();
        cpio.file("init", 0o755, AGENT)?;
        // The kernel opens this as the agent's standard streams, before anything is mounted.
        cpio.directory("dev")?;
        cpio.character_device("dev/console", 5, 1)?;
        cpio.directory("modules")?;
        for name in &self.boot_modules {
            cpio.file(&format!("modules/{name}"), 0o644, &fs::read(self.dir.join(name))?)?;
        }
        cpio.finish()
    }
}

pub(crate) fn key() -> Key {
    Key::new(
        "kernel",
        &format!("{REVISION} {} {METAPACKAGE} {}", DEBIAN.suite, BOOT_DRIVERS.join(" ")),
    )
}

pub(crate) fn build(site: &Site, on_step: OnStep) -> Result<Details> {
    tool::check_host()?;
    let archive = Archive::from_env(&DEBIAN)?;
    let unreachable = || format!("cannot download it ({})", DEBIAN.remedy());

    on_step("Reading Debian's package lists");
    let apt = Apt::update(&archive, &site.scratch.join("apt")).with_context(unreachable)?;
    let package = apt.target_of(METAPACKAGE)?;
    let release = package
        .strip_prefix("linux-image-")
        .with_context(|| format!("{METAPACKAGE} stands for {package}, which is not a kernel"))?;

    on_step(&format!("Downloading Linux {release}"));
    let deb = apt.download(&package).with_context(unreachable)?;

    on_step("Unpacking the kernel");
    let tree = site.scratch.join("package");
    Tool::new("dpkg-deb").arg("--extract").args([&deb, &tree]).run()?;
    let elf = bzimage::extract_elf(&fs::read(tree.join(format!("boot/vmlinuz-{release}")))?)
        .with_context(|| format!("cannot use the kernel in {package}"))?;
    fs::write(site.out.join(VMLINUX), elf)?;

    on_step("Packing the kernel's modules");
    let modules = unpack_modules(&tree, release)?;
    let boot_modules = copy_boot_modules(&modules, &site.out)?;
    make_modules_disk(&modules, &site.out.join(MODULES_DISK))?;
    Ok(Details { release: release.to_owned(), boot_modules })
}

/// Decompresses the modules, so that no guest spends time on it, and indexes them.
fn unpack_modules(tree: &Path, release: &str) -> Result<PathBuf> {
    let dir = tree.join("lib/modules").join(release);
    let decompress = ["-name", "*.ko.xz", "-exec", "xz", "--decompress", "{}", "+"];
    Tool::new("find").arg(&dir).args(decompress).run()?;
    // Whether depmod looks in /lib or in /usr/lib is chosen when the host's kmod is compiled.
    fs::os::unix::fs::symlink("../lib", tree.join("usr/lib"))?;
    Tool::new("depmod")
        .args(["--config", "/dev/null", "--basedir"])
        .arg(tree)
        .arg(release)
        .run()?;
    Ok(dir)
}

fn copy_boot_modules(dir: &Path, out: &Path) -> Result<Vec<String>> {
    let builtin = fs::read_to_string(dir.join("modules.builtin"))?;
    let dependencies = fs::read_to_string(dir.join("modules.dep"))?;
    let mut names = Vec::new();
    for path in modules::load_order(BOOT_DRIVERS, &builtin, &dependencies)? {
        let name = format!("{:02}-{}.ko", names.len(), modules::name(path));
        fs::copy(dir.join(path), out.join(&name))?;
        names.push(name);
    }
    Ok(names)
}

fn make_modules_disk(dir: &Path, disk: &Path) -> Result<()> {
    let (inodes, blocks) = measure(dir)?;
    // An inode takes a sixteenth of a block. The rest of the margin is for bitmaps and the like.
    let size = ((blocks + inodes / 8 + 512) * BLOCK).next_multiple_of(1 << 20);
    fs::File::create(disk)?.set_len(size)?;
    // The features are spelled out because the host's defaults may be newer than the guest kernel.
    Tool::new("mke2fs")
        .args(["-q", "-t", "ext4", "-O", "none,extent,filetype,dir_index,sparse_super,large_file"])
        .args(["-m", "0", "-I", "256", "-b", &BLOCK.to_string(), "-N", &(inodes + 64).to_string()])
        .arg("-d")
        .args([dir, disk])
        .run()
}

/// How many inodes and blocks the contents of a folder take.
fn measure(dir: &Path) -> Result<(u64, u64)> {
    let (mut inodes, mut blocks) = (0, 0);
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let metadata = entry.metadata()?;
        let inside = if metadata.is_dir() { measure(&entry.path())? } else { (0, 0) };
        inodes += 1 + inside.0;
        blocks += metadata.len().div_ceil(BLOCK).max(1) + inside.1;
    }
    Ok((inodes, blocks))
}
