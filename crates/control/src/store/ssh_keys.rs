//! The keys that the SSH gateway lets in.

use glac_types::{ProjectId, SshKey};
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::{Idempotency, Inserted, Result, Store, parsed, time};

impl Store {
    /// A key that the project has already counts as a name that is taken.
    pub async fn insert_ssh_key(
        &self,
        project: &ProjectId,
        key: &SshKey,
        idempotency: Option<&Idempotency>,
    ) -> Result<Inserted> {
        let insert =
            query("INSERT INTO ssh_keys VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING")
                .bind(key.id.as_str())
                .bind(project.as_str())
                .bind(key.name.as_deref())
                .bind(&key.public_key)
                .bind(&key.fingerprint)
                .bind(key.created_at.as_microsecond());
        self.make(project, idempotency, key.id.as_str(), insert).await
    }

    /// By its id, name or fingerprint, which cannot look alike.
    pub async fn ssh_key(&self, project: &ProjectId, word: &str) -> Result<Option<SshKey>> {
        let find =
            query("SELECT * FROM ssh_keys WHERE project = $1 AND $2 IN (id, name, fingerprint)");
        let row = find.bind(project.as_str()).bind(word).fetch_optional(&self.readers).await?;
        row.as_ref().map(ssh_key).transpose()
    }

    /// In order of creation, from after the one with this time and id.
    pub async fn ssh_keys(
        &self,
        project: &ProjectId,
        (time, id): &(i64, String),
        most: usize,
    ) -> Result<Vec<SshKey>> {
        let list = query(
            "SELECT * FROM ssh_keys WHERE project = $1 AND (created_at, id) > ($2, $3)
             ORDER BY created_at, id LIMIT $4",
        );
        let list = list.bind(project.as_str()).bind(time).bind(id).bind(most as i64);
        list.fetch_all(&self.readers).await?.iter().map(ssh_key).collect()
    }

    pub async fn projects_with_ssh_key(&self, fingerprint: &str) -> Result<Vec<ProjectId>> {
        let list = query("SELECT project FROM ssh_keys WHERE fingerprint = $1");
        let rows = list.bind(fingerprint).fetch_all(&self.readers).await?;
        rows.iter().map(|row| parsed(row, "project", str::parse)).collect()
    }

    pub async fn delete_ssh_key(&self, key: &SshKey) -> Result<()> {
        query("DELETE FROM ssh_keys WHERE id = $1")
            .bind(key.id.as_str())
            .execute(&self.writer)
            .await?;
        Ok(())
    }
}

fn ssh_key(row: &AnyRow) -> Result<SshKey> {
    Ok(SshKey {
        id: parsed(row, "id", str::parse)?,
        name: row.try_get("name")?,
        public_key: row.try_get("public_key")?,
        fingerprint: row.try_get("fingerprint")?,
        created_at: time(row, "created_at")?,
    })
}
