//! Projects.

use glac_types::{ProjectId, Timestamp};
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row, query};

use super::{Idempotency, Inserted, Result, Statement, Store, count, now, parsed, time};

/// The tables of what has to be deleted before its project can be.
const HOLDINGS: [&str; 3] = ["sandboxes", "originals", "images"];

/// The tables of what goes with it.
const PAPERS: [&str; 6] =
    ["api_keys", "ssh_keys", "secrets", "idempotency_keys", "usage", "events"];

#[derive(Debug, Clone, PartialEq)]
pub struct ProjectRow {
    pub id: ProjectId,
    pub name: String,
    pub account: String,
    pub created_at: Timestamp,
    pub delete_after_idle_days: Option<u16>,
    pub spend_cap_usd: Option<f64>,
}

impl ProjectRow {
    pub fn new(name: String, account: String) -> Self {
        let (id, created_at) = (ProjectId::random(), now());
        Self { id, name, account, created_at, delete_after_idle_days: None, spend_cap_usd: None }
    }

    fn insert(&self) -> Statement {
        query("INSERT INTO projects VALUES ($1, $2, $3, $4, NULL, NULL) ON CONFLICT DO NOTHING")
            .bind(self.id.as_str())
            .bind(&self.name)
            .bind(&self.account)
            .bind(self.created_at.as_microsecond())
    }
}

impl Store {
    /// The project of this name in the first account, made if there is none.
    pub async fn ensure_project(&self, name: &str) -> Result<ProjectId> {
        ProjectRow::new(name.into(), crate::tenants::FIRST.into())
            .insert()
            .execute(&self.writer)
            .await?;
        let row = query("SELECT id FROM projects WHERE name = $1").bind(name);
        parsed(&row.fetch_one(&self.writer).await?, "id", str::parse)
    }

    /// `by` is the project that the idempotency key is kept under.
    pub async fn insert_project(
        &self,
        by: &ProjectId,
        row: &ProjectRow,
        idempotency: Option<&Idempotency>,
    ) -> Result<Inserted> {
        self.make(by, idempotency, row.id.as_str(), row.insert()).await
    }

    pub async fn all_projects(&self) -> Result<Vec<ProjectRow>> {
        let rows = query("SELECT * FROM projects").fetch_all(&self.readers).await?;
        rows.iter().map(project).collect()
    }

    pub async fn update_project(&self, row: &ProjectRow) -> Result<()> {
        query("UPDATE projects SET delete_after_idle_days = $1, spend_cap_usd = $2 WHERE id = $3")
            .bind(row.delete_after_idle_days.map(i64::from))
            .bind(row.spend_cap_usd)
            .bind(row.id.as_str())
            .execute(&self.writer)
            .await?;
        Ok(())
    }

    /// Says whether it was empty, and so has been deleted.
    pub async fn delete_project(&self, id: &ProjectId) -> Result<bool> {
        let mut transaction = self.writer.begin().await?;
        let records = query("DELETE FROM originals WHERE project = $1 AND kind = 'deployment'");
        records.bind(id.as_str()).execute(&mut *transaction).await?;
        for table in HOLDINGS {
            let find = format!("SELECT project FROM {table} WHERE project = $1 LIMIT 1");
            let find = query(AssertSqlSafe(find)).bind(id.as_str());
            if find.fetch_optional(&mut *transaction).await?.is_some() {
                return Ok(false);
            }
        }
        for table in PAPERS {
            let delete = query(AssertSqlSafe(format!("DELETE FROM {table} WHERE project = $1")));
            delete.bind(id.as_str()).execute(&mut *transaction).await?;
        }
        let delete = query("DELETE FROM projects WHERE id = $1").bind(id.as_str());
        delete.execute(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(true)
    }
}

fn project(row: &AnyRow) -> Result<ProjectRow> {
    Ok(ProjectRow {
        id: parsed(row, "id", str::parse)?,
        name: row.try_get("name")?,
        account: row.try_get("account")?,
        created_at: time(row, "created_at")?,
        delete_after_idle_days: count(row, "delete_after_idle_days")?.map(|days| days as u16),
        spend_cap_usd: row.try_get("spend_cap_usd")?,
    })
}
