//! Which sandboxes have which drives and volumes.

use glac_types::{DriveId, Durability, SandboxId, VolumeId};
use serde::{Deserialize, Serialize};
use sqlx::{Row, query};

use super::{Result, SandboxRow, Store, Transaction, parsed};

/// A drive or a volume of a sandbox's.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    pub name: String,
    pub path: String,
    pub disk: Attached,
    /// It is a copy of that disk, from a snapshot or a fork, and is the sandbox's own.
    pub is_copy: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Attached {
    Drive { id: DriveId, size_bytes: u64, durability: Durability, read_only: bool },
    Volume { id: VolumeId, size_bytes: u64, copy: bool },
}

/// A sandbox that has a drive or a volume.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Holder {
    pub sandbox: SandboxId,
    pub writes: bool,
    /// It is on its way out.
    pub is_deleted: bool,
}

impl Attachment {
    /// The id of the disk that it holds, unless it is a copy, and whether it writes to that.
    pub fn held(&self) -> Option<(&str, bool)> {
        match &self.disk {
            _ if self.is_copy => None,
            Attached::Drive { id, read_only, .. } => Some((id.as_str(), !read_only)),
            Attached::Volume { id, .. } => Some((id.as_str(), true)),
        }
    }
}

/// Says whether it could have all of them: none has another writer, or has been deleted.
pub(super) async fn insert_mounts(transaction: &mut Transaction, row: &SandboxRow) -> Result<bool> {
    for (disk, writes) in row.mounts.iter().filter_map(Attachment::held) {
        let insert = query(
            "INSERT INTO mounts SELECT id, $2, NULLIF($3, '') FROM originals WHERE id = $1
             ON CONFLICT DO NOTHING",
        );
        let insert = insert.bind(disk).bind(row.id.as_str()).bind(if writes { disk } else { "" });
        if insert.execute(&mut **transaction).await?.rows_affected() == 0 {
            return Ok(false);
        }
    }
    Ok(true)
}

impl Store {
    /// Its writer comes first.
    pub async fn holders(&self, disk: &str) -> Result<Vec<Holder>> {
        let list = query(
            "SELECT sandbox, COALESCE(written, '') AS written, life
             FROM mounts JOIN sandboxes ON id = sandbox WHERE disk = $1 ORDER BY 2 DESC",
        );
        let holder = |row| {
            Ok(Holder {
                sandbox: parsed(row, "sandbox", str::parse)?,
                writes: !Row::try_get::<String, _>(row, "written")?.is_empty(),
                is_deleted: Row::try_get::<String, _>(row, "life")? == "deleted",
            })
        };
        list.bind(disk).fetch_all(&self.readers).await?.iter().map(holder).collect()
    }

    /// Deletes a drive or a volume unless a sandbox has it, and says whether it has.
    pub async fn delete_unmounted(&self, id: &str) -> Result<bool> {
        let delete = query(
            "DELETE FROM originals WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM mounts WHERE disk = $1)",
        );
        Ok(delete.bind(id).execute(&self.writer).await?.rows_affected() > 0)
    }
}
