//! Moving a single machine's database to PostgreSQL.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, ensure};
use glac_types::ProjectId;

use super::keyring::first_keyring;
use crate::store::{Import, Server};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Transferred {
    /// The id of the project `default`.
    pub installation: ProjectId,
    /// By table.
    pub rows: BTreeMap<String, u64>,
}

/// Copies all of it into an empty database, or nothing. The folder's database is only read.
///
/// The caller keeps the installation's server from running, or its later writes are left behind.
pub async fn transfer(control_dir: &Path, database_url: &str) -> anyhow::Result<Transferred> {
    let (server, file) = (Server::at(database_url)?, control_dir.join("glac.db"));
    ensure!(file.exists(), "{} does not exist, so there is nothing to transfer", file.display());
    let reading = || format!("reading the database {}", file.display());
    let mut import = Import::of(&file).await.with_context(reading)?;
    let rows = import.copy_to(&server, &first_keyring(control_dir)?).await;
    let rows = rows.with_context(|| format!("transferring to {server}"))?;
    Ok(Transferred { installation: import.installation, rows })
}

#[cfg(test)]
mod tests;
