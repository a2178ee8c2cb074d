//! The keys that a standby at another site must have too, kept sealed in the database.
//!
//! `secrets.key` is sealed under a key that comes from the join token. The SSH host key and the
//! operator's key are sealed, as JSON, under one that comes from `secrets.key`. So a new folder
//! needs the token, and one that has `secrets.key` can change the token without knowing the last.

use std::path::Path;

use anyhow::Context;
use glac_host::write_private;
use serde::{Deserialize, Serialize};

use crate::key_files::{Key, SECRETS_KEY, SSH_HOST_KEY, read_key, ssh_host_seed};
use crate::keys::install_operator_key;
use crate::sealing::Sealer;
use crate::secrets::Vault;
use crate::store::{KeyringRow, Store};

/// What both are [sealed](crate::sealing) with, besides their keys.
const CONTEXT: &str = "1:";

#[derive(Default, Serialize, Deserialize)]
struct OtherKeys {
    ssh_host: Lineage,
    operator: Lineage,
}

/// A key that can be replaced, by changing or deleting its file.
#[derive(Default, Serialize, Deserialize)]
struct Lineage {
    /// The whole file.
    current: Vec<u8>,
    /// The hashes of those before it. They tell a file that is out of date from one that is new.
    retired: Vec<String>,
}

/// Brings the folder and the database to the same keys. Call it before any of them is used.
pub(crate) async fn share_keys(
    store: &Store,
    wrapping_key: &Key,
    control_dir: &Path,
    operator_key_file: &Path,
) -> anyhow::Result<()> {
    let (secrets_file, ssh_file) = (control_dir.join(SECRETS_KEY), control_dir.join(SSH_HOST_KEY));
    let mut others = match store.keyring().await? {
        None => OtherKeys::default(),
        Some(row) if secrets_file.try_exists()? => OtherKeys::open(&row, &read_key(&secrets_file)?)
            .with_context(|| {
                let file = secrets_file.display();
                format!(
                    "{file} is not this cluster's; check the database's URL, or move the file away \
                     to have the cluster's put there"
                )
            })?,
        Some(row) => {
            let secrets_key = unwrap_secrets_key(&row, wrapping_key)?;
            let others = OtherKeys::open(&row, &secrets_key).context("the keyring is damaged")?;
            write_private(&ssh_file, &others.ssh_host.current)?;
            write_private(operator_key_file, &others.operator.current)?;
            // Last, so that after a crash the folder still counts as new.
            return Ok(write_private(&secrets_file, &secrets_key)?);
        }
    };

    others.ssh_host.bring_up_to_date(&ssh_file)?;
    others.operator.bring_up_to_date(operator_key_file)?;
    // These make what is missing, and refuse what is no key.
    Vault::open(&secrets_file, store.has_secrets().await?)?;
    ssh_host_seed(control_dir)?;
    install_operator_key(store, operator_key_file).await?;
    others.ssh_host.adopt(fs_err::read(ssh_file)?);
    others.operator.adopt(fs_err::read(operator_key_file)?);

    let secrets_key = read_key(&secrets_file)?;
    let wrapped = Some(Sealer::new(wrapping_key).seal(CONTEXT, secrets_key.to_vec())?);
    let row = KeyringRow { secrets_key: wrapped, other_keys: others.seal(&secrets_key)? };
    Ok(store.put_keyring(&row).await?)
}

/// For a database that is being transferred: it lets in only a folder with this `secrets.key`.
pub(super) fn first_keyring(control_dir: &Path) -> anyhow::Result<KeyringRow> {
    let other_keys = OtherKeys::default().seal(&read_key(&control_dir.join(SECRETS_KEY))?)?;
    Ok(KeyringRow { secrets_key: None, other_keys })
}

fn unwrap_secrets_key(row: &KeyringRow, wrapping_key: &Key) -> anyhow::Result<Key> {
    let sealed = row.secrets_key.as_deref().context(
        "this database was transferred from a single machine, which still has its keys; start the \
         first control plane with that machine's data folder",
    )?;
    Sealer::new(wrapping_key).unseal(CONTEXT, sealed).and_then(|key| key.try_into().ok()).context(
        "the join token does not open the cluster's keys; give the one that the last active \
         control plane had",
    )
}

impl OtherKeys {
    fn seal(&self, secrets_key: &Key) -> anyhow::Result<String> {
        Self::sealer(secrets_key).seal(CONTEXT, serde_json::to_vec(self)?)
    }

    fn open(row: &KeyringRow, secrets_key: &Key) -> Option<Self> {
        serde_json::from_slice(&Self::sealer(secrets_key).unseal(CONTEXT, &row.other_keys)?).ok()
    }

    fn sealer(secrets_key: &Key) -> Sealer {
        Sealer::new(&blake3::derive_key("glac keyring 1", secrets_key))
    }
}

impl Lineage {
    fn bring_up_to_date(&self, file: &Path) -> anyhow::Result<()> {
        if file.try_exists()? && self.retired.contains(&hash(&fs_err::read(file)?)) {
            tracing::info!("{} held a key that was replaced, and now has the new", file.display());
            write_private(file, &self.current)?;
        }
        Ok(())
    }

    fn adopt(&mut self, key: Vec<u8>) {
        let before = std::mem::replace(&mut self.current, key);
        if !before.is_empty() && hash(&before) != hash(&self.current) {
            self.retired.push(hash(&before));
        }
    }
}

/// An editor's newline does not make another key of it.
fn hash(key: &[u8]) -> String {
    blake3::hash(key.trim_ascii()).to_hex().to_string()
}

#[cfg(test)]
mod tests;
