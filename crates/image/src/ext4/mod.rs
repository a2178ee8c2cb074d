//! Turns a folder into an ext4 file system.

use std::path::Path;
use std::process::Command;

use crate::ROOT_DISK_BYTES;
use crate::error::{Error, Result};

const FEATURES: &str = "none,has_journal,ext_attr,resize_inode,dir_index,filetype,extent,64bit,\
    flex_bg,sparse_super,large_file,huge_file,dir_nlink,extra_isize,metadata_csum";

/// Makes `out` a sparse file of [`ROOT_DISK_BYTES`] that holds a copy of `tree`. Blocks.
///
/// The disk's root folder takes the owner and mode of `tree` itself.
pub fn make_ext4(tree: &Path, out: &Path) -> Result<()> {
    fs_err::File::create(out)?.set_len(ROOT_DISK_BYTES)?;
    let output = Command::new("mke2fs")
        .env("MKE2FS_CONFIG", "/dev/null")
        .args(["-q", "-F", "-b", "4096", "-I", "256", "-m", "0", "-O", FEATURES])
        .args(["-E", "discard,lazy_itable_init=1,lazy_journal_init=1", "-d"])
        .args([tree, out])
        .output()
        .map_err(|e| Error::from(e).context("cannot run mke2fs, which e2fsprogs provides"))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(Error::host(format!("mke2fs failed: {}", said.trim())));
    }
    Ok(())
}
