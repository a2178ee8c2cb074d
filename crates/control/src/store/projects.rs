//! Projects and their keys.

use glac_types::{Project, ProjectId};
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::{Result, Store, now, parsed, time};
use crate::Caller;
use crate::keys::Plan;

macro_rules! select_caller {
    ($rest:literal) => {
        query(concat!(
            "SELECT projects.id, accounts.plan, max_vcpus, max_memory_bytes FROM projects
             JOIN accounts ON accounts.name = projects.account
             JOIN plans ON plans.name = accounts.plan ",
            $rest
        ))
    };
}

impl Store {
    /// The project of this name in the first account, made if there is none.
    pub async fn ensure_project(&self, name: &str) -> Result<ProjectId> {
        query("INSERT INTO projects VALUES ($1, $2, 'default', $3, NULL) ON CONFLICT (name) DO NOTHING")
            .bind(ProjectId::random().to_string())
            .bind(name)
            .bind(now().as_microsecond())
            .execute(&self.writer)
            .await?;
        let row = query("SELECT id FROM projects WHERE name = $1").bind(name);
        parsed(&row.fetch_one(&self.writer).await?, "id", str::parse)
    }

    pub async fn project(&self, id: &ProjectId) -> Result<Project> {
        let find = query("SELECT * FROM projects WHERE id = $1").bind(id.as_str());
        project(&find.fetch_one(&self.readers).await?)
    }

    pub async fn all_projects(&self) -> Result<Vec<Project>> {
        query("SELECT * FROM projects")
            .fetch_all(&self.readers)
            .await?
            .iter()
            .map(project)
            .collect()
    }

    pub async fn update_project(&self, project: &Project) -> Result<()> {
        query("UPDATE projects SET delete_after_idle_days = $1 WHERE id = $2")
            .bind(project.delete_after_idle_days.map(i64::from))
            .bind(project.id.as_str())
            .execute(&self.writer)
            .await?;
        Ok(())
    }

    /// Makes this the one operator key.
    pub async fn set_operator_key(&self, project: &ProjectId, hash: &str) -> Result<()> {
        let mut transaction = self.writer.begin().await?;
        query("DELETE FROM api_keys WHERE role = 'operator' AND hash <> $1")
            .bind(hash)
            .execute(&mut *transaction)
            .await?;
        query("INSERT INTO api_keys VALUES ($1, $2, 'operator', $3) ON CONFLICT (hash) DO NOTHING")
            .bind(hash)
            .bind(project.as_str())
            .bind(now().as_microsecond())
            .execute(&mut *transaction)
            .await?;
        Ok(transaction.commit().await?)
    }

    pub async fn key_holder(&self, hash: &str) -> Result<Option<Caller>> {
        let find =
            select_caller!("JOIN api_keys ON api_keys.project = projects.id WHERE hash = $1");
        find.bind(hash).fetch_optional(&self.readers).await?.as_ref().map(caller).transpose()
    }

    pub async fn member_of(&self, project: &ProjectId) -> Result<Option<Caller>> {
        let find = select_caller!("WHERE projects.id = $1").bind(project.as_str());
        find.fetch_optional(&self.readers).await?.as_ref().map(caller).transpose()
    }
}

fn project(row: &AnyRow) -> Result<Project> {
    let days: Option<i64> = row.try_get("delete_after_idle_days")?;
    Ok(Project {
        id: parsed(row, "id", str::parse)?,
        name: row.try_get("name")?,
        created_at: time(row, "created_at")?,
        delete_after_idle_days: days.map(|days| days as u16),
    })
}

fn caller(row: &AnyRow) -> Result<Caller> {
    let plan = Plan {
        name: row.try_get("plan")?,
        max_vcpus: row.try_get::<i64, _>("max_vcpus")? as u32,
        max_memory_bytes: row.try_get::<i64, _>("max_memory_bytes")? as u64,
    };
    Ok(Caller { project: parsed(row, "id", str::parse)?, plan, only: None })
}
