//! The keys that are kept in the control plane's folder, and not in its database.

use std::io;
use std::path::Path;

use glac_host::write_private;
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
