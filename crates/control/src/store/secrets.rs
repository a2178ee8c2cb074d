//! Secrets, which arrive here already sealed.

use glac_types::{ProjectId, Secret};
use sqlx::any::AnyRow;
use sqlx::{Row, query, query_scalar};

use super::{Result, Store, now, time};

impl Store {
    pub async fn put_secret(
        &self,
        project: &ProjectId,
        name: &str,
        sealed: &str,
    ) -> Result<Secret> {
        let put = query(
            "INSERT INTO secrets VALUES ($1, $2, $3, $4, $4)
             ON CONFLICT (project, name) DO UPDATE SET sealed = $3, updated_at = $4
             RETURNING name, created_at, updated_at",
        );
        let put = put.bind(project.as_str()).bind(name).bind(sealed).bind(now().as_microsecond());
        // SQLite commits, or fails to, only after the last row has been read.
        secret(put.fetch_all(&self.writer).await?.first().ok_or(sqlx::Error::RowNotFound)?)
    }

    pub async fn sealed_secret(&self, project: &ProjectId, name: &str) -> Result<Option<String>> {
        let find = query_scalar("SELECT sealed FROM secrets WHERE project = $1 AND name = $2");
        Ok(find.bind(project.as_str()).bind(name).fetch_optional(&self.readers).await?)
    }

    pub async fn secrets(
        &self,
        project: &ProjectId,
        after: &str,
        most: usize,
    ) -> Result<Vec<Secret>> {
        let list = query(
            "SELECT name, created_at, updated_at FROM secrets
             WHERE project = $1 AND name > $2 ORDER BY name LIMIT $3",
        );
        let list = list.bind(project.as_str()).bind(after).bind(most as i64);
        list.fetch_all(&self.readers).await?.iter().map(secret).collect()
    }

    /// Says whether there was one.
    pub async fn delete_secret(&self, project: &ProjectId, name: &str) -> Result<bool> {
        let delete = query("DELETE FROM secrets WHERE project = $1 AND name = $2");
        Ok(delete.bind(project.as_str()).bind(name).execute(&self.writer).await?.rows_affected()
            > 0)
    }

    pub async fn has_secrets(&self) -> Result<bool> {
        Ok(query("SELECT name FROM secrets LIMIT 1").fetch_optional(&self.readers).await?.is_some())
    }
}

fn secret(row: &AnyRow) -> Result<Secret> {
    let (created_at, updated_at) = (time(row, "created_at")?, time(row, "updated_at")?);
    Ok(Secret { name: row.try_get("name")?, created_at, updated_at })
}
