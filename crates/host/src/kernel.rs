//! What a guest boots: the kernel, its modules, and an initramfs with this build's agent.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use glac_platform::Kernel;
use glac_vmm::BootSource;

use crate::layout::names_in;

#[derive(Debug)]
pub struct GuestKernel {
    /// Changes with any of the three.
    pub id: String,
    pub source: BootSource,
    /// In the host's own folder, so that captures can link to it and outlive the cache.
    pub modules: PathBuf,
}

impl GuestKernel {
    /// Lays the files out in `dir`. `custom` takes the place of the prepared kernel.
    pub fn install(dir: &Path, kernel: &Kernel, custom: Option<&Path>) -> anyhow::Result<Self> {
        let initramfs = kernel.initramfs()?;
        let mut hasher = blake3::Hasher::new();
        hasher.update(kernel.id.as_bytes()).update(&initramfs);
        if let Some(custom) = custom {
            hasher.update_reader(fs_err::File::open(custom)?)?;
        }
        let id = hasher.finalize().to_hex()[..32].to_owned();

        let names = [format!("initramfs-{id}"), format!("modules-{}", kernel.id)];
        for stale in names_in(dir)?.iter().filter(|name| !names.contains(name)) {
            fs_err::remove_file(dir.join(stale))?;
        }
        let [initramfs_path, modules] = names.map(|name| dir.join(name));
        make_once(&initramfs_path, |draft| fs_err::write(draft, &initramfs))?;
        make_once(&modules, |draft| match fs_err::hard_link(&kernel.modules_disk, draft) {
            Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
                fs_err::copy(&kernel.modules_disk, draft).map(drop)
            }
            linked => linked,
        })
        .context("installing the guest's kernel modules")?;

        let kernel = std::path::absolute(custom.unwrap_or(&kernel.vmlinux))?;
        Ok(Self {
            id,
            source: BootSource { kernel, initramfs: initramfs_path, options: Vec::new() },
            modules,
        })
    }
}

fn make_once(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    if path.exists() {
        return Ok(());
    }
    let draft = path.with_extension("draft");
    make(&draft)?;
    fs_err::set_permissions(&draft, PermissionsExt::from_mode(0o444))?;
    fs_err::File::open(&draft)?.sync_all()?;
    fs_err::rename(draft, path)
}
