//! The keys that are kept in the control plane's folder, and not in its database.

use std::io::{self, Write};
use std::path::Path;

use fs_err::os::unix::fs::OpenOptionsExt;
use glac_types::random_bytes;

/// Seals secrets, and signs tokens.
pub const SECRETS_KEY: &str = "secrets.key";
pub const SSH_HOST_KEY: &str = "ssh-host.key";

pub type Key = [u8; 32];

/// The seed of the SSH gateway's own key, which is made on first use.
pub fn ssh_host_seed(control_dir: &Path) -> io::Result<[u8; 32]> {
    read_or_make_key(&control_dir.join(SSH_HOST_KEY))
}

pub fn read_or_make_key(file: &Path) -> io::Result<Key> {
    if !file.exists() {
        write_private(file, &random_bytes())?;
    }
    read_key(file)
}

pub fn read_key(file: &Path) -> io::Result<Key> {
    let damaged = |_| io::Error::other(format!("{} is not a key of 32 bytes", file.display()));
    fs_err::read(file)?.try_into().map_err(damaged)
}

/// Makes a file that only its owner can read, whole or not at all.
pub fn write_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = path.with_extension("draft");
    let mut options = fs_err::OpenOptions::new();
    let mut file = options.write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    fs_err::rename(draft, path)?;
    path.parent().map_or(Ok(()), |dir| fs_err::File::open(dir)?.sync_all())
}
