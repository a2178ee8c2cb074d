//! API keys, of which only the hashes arrive here.

use glac_types::{ApiKeyId, ProjectId, Timestamp};
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::{Idempotency, Inserted, Result, Statement, Store, now, parsed, time};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KeyRow {
    pub id: ApiKeyId,
    pub name: Option<String>,
    pub project: ProjectId,
    pub hash: String,
    pub is_operator: bool,
    pub created_at: Timestamp,
}

impl KeyRow {
    pub fn new(project: ProjectId, name: Option<String>, hash: String) -> Self {
        Self { id: ApiKeyId::random(), name, project, hash, is_operator: false, created_at: now() }
    }

    fn insert(&self) -> Statement {
        query("INSERT INTO api_keys VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING")
            .bind(&self.hash)
            .bind(self.project.as_str())
            .bind(if self.is_operator { "operator" } else { "member" })
            .bind(self.created_at.as_microsecond())
            .bind(self.id.as_str())
            .bind(self.name.as_deref())
    }
}

impl Store {
    /// Makes this the one operator key.
    pub async fn set_operator_key(&self, project: &ProjectId, hash: &str) -> Result<()> {
        let mut transaction = self.writer.begin().await?;
        query("DELETE FROM api_keys WHERE role = 'operator' AND hash <> $1")
            .bind(hash)
            .execute(&mut *transaction)
            .await?;
        let key = KeyRow { is_operator: true, ..KeyRow::new(project.clone(), None, hash.into()) };
        key.insert().execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }

    /// `by` is the project that the idempotency key is kept under.
    pub async fn insert_key(
        &self,
        by: &ProjectId,
        key: &KeyRow,
        idempotency: Option<&Idempotency>,
    ) -> Result<Inserted> {
        self.make(by, idempotency, key.id.as_str(), key.insert()).await
    }

    pub async fn all_keys(&self) -> Result<Vec<KeyRow>> {
        query("SELECT * FROM api_keys").fetch_all(&self.readers).await?.iter().map(key).collect()
    }

    /// By its id or name. The operator's is not found.
    pub async fn key(&self, project: &ProjectId, word: &str) -> Result<Option<KeyRow>> {
        let find =
            "SELECT * FROM api_keys WHERE project = $1 AND $2 IN (id, name) AND role = 'member'";
        let find = query(find).bind(project.as_str()).bind(word);
        find.fetch_optional(&self.readers).await?.as_ref().map(key).transpose()
    }

    /// In order of creation, from after the one with this time and id.
    pub async fn keys(
        &self,
        project: &ProjectId,
        (time, id): &(i64, String),
        most: usize,
    ) -> Result<Vec<KeyRow>> {
        let list = query(
            "SELECT * FROM api_keys
             WHERE project = $1 AND (created_at, id) > ($2, $3) AND role = 'member'
             ORDER BY created_at, id LIMIT $4",
        );
        let list = list.bind(project.as_str()).bind(time).bind(id).bind(most as i64);
        list.fetch_all(&self.readers).await?.iter().map(key).collect()
    }

    pub async fn delete_key(&self, id: &ApiKeyId) -> Result<()> {
        query("DELETE FROM api_keys WHERE id = $1").bind(id.as_str()).execute(&self.writer).await?;
        Ok(())
    }
}

fn key(row: &AnyRow) -> Result<KeyRow> {
    Ok(KeyRow {
        id: parsed(row, "id", str::parse)?,
        name: row.try_get("name")?,
        project: parsed(row, "project", str::parse)?,
        hash: row.try_get("hash")?,
        is_operator: row.try_get::<String, _>("role")? == "operator",
        created_at: time(row, "created_at")?,
    })
}
