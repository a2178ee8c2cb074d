//! Sandboxes: what was asked for. How each one is doing is its host's to say.

use glac_host::Move;
use glac_types::{ApiKeyId, CreateSandbox, ProjectId, SandboxId, Timestamp};
use sqlx::any::AnyRow;
use sqlx::{Row, query, query_scalar};

use super::mounts::insert_mounts;
use super::{Attachment, Idempotency, Inserted, Result, Store, from_json, json, parsed, time};

#[derive(Debug, Clone, PartialEq)]
pub struct SandboxRow {
    pub id: SandboxId,
    pub project: ProjectId,
    /// Counts changes. An update names the one that it replaces.
    pub generation: i64,
    /// With `image` and all of `limits` filled in, and `snapshot` or `template` as an id.
    pub settings: CreateSandbox,
    pub created_at: Timestamp,
    /// If it is a fork. Its `snapshot` is then one that the project does not see.
    pub forked_from: Option<SandboxId>,
    /// What the `volumes` and `drives` of its settings came to. Those are left empty.
    pub mounts: Vec<Attachment>,
    /// The name of its host, in a cluster.
    pub host: String,
    /// How it came there, if it was made on another.
    pub moved: Option<Move>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Life {
    Kept,
    /// For one request, and so no longer than this server.
    ForRequest,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Updated {
    Yes,
    NameTaken,
    /// It has been changed or deleted since it was read.
    Stale,
}

macro_rules! mark_deleted {
    ($condition:literal) => {
        concat!(
            "UPDATE sandboxes
             SET life = 'deleted', name = NULL, expires_at = NULL, generation = generation + 1
             WHERE ",
            $condition
        )
    };
}

impl Store {
    /// All of them, which are of one project, or none. `None` if one cannot have a drive or a volume.
    pub async fn insert_sandboxes(
        &self,
        rows: &[SandboxRow],
        life: Life,
        idempotency: Option<&Idempotency>,
    ) -> Result<Option<Inserted>> {
        let ids: Vec<_> = rows.iter().map(|row| row.id.as_str()).collect();
        let Some(mut transaction) = self.begin_making(&rows[0].project, idempotency, &ids).await?
        else {
            return Ok(Some(Inserted::KeyTaken));
        };
        for row in rows {
            let insert = query(
                "INSERT INTO sandboxes VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, 'null')
                 ON CONFLICT DO NOTHING",
            )
            .bind(row.id.as_str())
            .bind(row.project.as_str())
            .bind(row.settings.name.as_deref())
            .bind(if life == Life::Kept { "kept" } else { "for_request" })
            .bind(row.generation)
            .bind(json(&row.settings))
            .bind(row.created_at.as_microsecond())
            .bind(row.settings.expires_at.map(Timestamp::as_microsecond))
            .bind(row.forked_from.as_ref().map(SandboxId::as_str))
            .bind(json(&row.mounts))
            .bind(&row.host);
            if insert.execute(&mut *transaction).await?.rows_affected() == 0 {
                return Ok(Some(Inserted::NameTaken));
            }
            if !insert_mounts(&mut transaction, row).await? {
                return Ok(None);
            }
        }
        transaction.commit().await?;
        Ok(Some(Inserted::Yes))
    }

    pub async fn sandbox(
        &self,
        project: &ProjectId,
        id_or_name: &str,
    ) -> Result<Option<SandboxRow>> {
        let find = if id_or_name.parse::<SandboxId>().is_ok() {
            "SELECT * FROM sandboxes WHERE project = $1 AND id = $2 AND life <> 'deleted'"
        } else {
            "SELECT * FROM sandboxes WHERE project = $1 AND name = $2"
        };
        let find = query(find).bind(project.as_str()).bind(id_or_name);
        find.fetch_optional(&self.readers).await?.as_ref().map(sandbox).transpose()
    }

    /// For a caller that has been let in by other means than a project's key.
    pub async fn sandbox_in_any_project(&self, id: &SandboxId) -> Result<Option<SandboxRow>> {
        let find = query("SELECT * FROM sandboxes WHERE id = $1 AND life <> 'deleted'");
        find.bind(id.as_str())
            .fetch_optional(&self.readers)
            .await?
            .as_ref()
            .map(sandbox)
            .transpose()
    }

    /// Even one that has been deleted, and whether it has.
    pub async fn any_sandbox(&self, id: &SandboxId) -> Result<Option<(SandboxRow, bool)>> {
        let find = query("SELECT * FROM sandboxes WHERE id = $1").bind(id.as_str());
        let read =
            |row: AnyRow| Ok((sandbox(&row)?, row.try_get::<String, _>("life")? == "deleted"));
        find.fetch_optional(&self.readers).await?.map(read).transpose()
    }

    /// In order of creation, from after the one with this time and id.
    pub async fn sandboxes(
        &self,
        project: &ProjectId,
        after: &(i64, String),
        most: usize,
        newest_first: bool,
    ) -> Result<Vec<SandboxRow>> {
        let list = query(if newest_first {
            "SELECT * FROM sandboxes
             WHERE project = $1 AND (created_at, id) < ($2, $3) AND life <> 'deleted'
             ORDER BY created_at DESC, id DESC LIMIT $4"
        } else {
            "SELECT * FROM sandboxes
             WHERE project = $1 AND (created_at, id) > ($2, $3) AND life <> 'deleted'
             ORDER BY created_at, id LIMIT $4"
        });
        let list = list.bind(project.as_str()).bind(after.0).bind(&after.1).bind(most as i64);
        list.fetch_all(&self.readers).await?.iter().map(sandbox).collect()
    }

    /// Those that have a note, and perhaps a few more, each with every key of its project.
    pub async fn noted_sandboxes(&self) -> Result<Vec<(ProjectId, ApiKeyId, SandboxId)>> {
        let list = query(
            r#"SELECT sandboxes.project, api_keys.id AS api_key, sandboxes.id
               FROM sandboxes JOIN api_keys ON api_keys.project = sandboxes.project
               WHERE settings LIKE '%"note":%' AND life <> 'deleted'"#,
        );
        let read = |row: &AnyRow| {
            Ok((
                parsed(row, "project", str::parse)?,
                parsed(row, "api_key", str::parse)?,
                parsed(row, "id", str::parse)?,
            ))
        };
        list.fetch_all(&self.reporters).await?.iter().map(read).collect()
    }

    /// Deleted ones too.
    pub async fn all_sandboxes(&self) -> Result<Vec<SandboxRow>> {
        query("SELECT * FROM sandboxes")
            .fetch_all(&self.readers)
            .await?
            .iter()
            .map(sandbox)
            .collect()
    }

    /// Replaces the settings of the generation in `row`.
    pub async fn update_sandbox(&self, row: &SandboxRow) -> Result<Updated> {
        let update = query(
            "UPDATE sandboxes SET name = $1, settings = $2, expires_at = $3, generation = $4 + 1
             WHERE id = $5 AND generation = $4",
        )
        .bind(row.settings.name.as_deref())
        .bind(json(&row.settings))
        .bind(row.settings.expires_at.map(Timestamp::as_microsecond))
        .bind(row.generation)
        .bind(row.id.as_str());
        match update.execute(&self.writer).await {
            Err(sqlx::Error::Database(error)) if error.is_unique_violation() => {
                Ok(Updated::NameTaken)
            }
            done => Ok(if done?.rows_affected() == 0 { Updated::Stale } else { Updated::Yes }),
        }
    }

    /// Hides it for good and frees its name.
    pub async fn mark_deleted(&self, id: &SandboxId) -> Result<()> {
        query(mark_deleted!("id = $1")).bind(id.as_str()).execute(&self.writer).await?;
        Ok(())
    }

    pub async fn mark_expired(&self, now: Timestamp) -> Result<()> {
        let mark = query(mark_deleted!("expires_at <= $1")).bind(now.as_microsecond());
        mark.execute(&self.writer).await?;
        Ok(())
    }

    pub async fn mark_requests_ended(&self) -> Result<()> {
        query(mark_deleted!("life = 'for_request'")).execute(&self.writer).await?;
        Ok(())
    }

    pub async fn deleted_sandboxes(&self) -> Result<Vec<SandboxRow>> {
        let list = query("SELECT * FROM sandboxes WHERE life = 'deleted'");
        list.fetch_all(&self.readers).await?.iter().map(sandbox).collect()
    }

    pub async fn next_expiry(&self) -> Result<Option<Timestamp>> {
        let first =
            "SELECT expires_at FROM sandboxes WHERE expires_at IS NOT NULL ORDER BY 1 LIMIT 1";
        let micros: Option<i64> = query_scalar(first).fetch_optional(&self.readers).await?;
        Ok(micros.and_then(|micros| Timestamp::from_microsecond(micros).ok()))
    }
}

fn sandbox(row: &AnyRow) -> Result<SandboxRow> {
    let source = row.try_get::<Option<String>, _>("forked_from")?.map(SandboxId::try_from);
    Ok(SandboxRow {
        id: parsed(row, "id", str::parse)?,
        project: parsed(row, "project", str::parse)?,
        generation: row.try_get("generation")?,
        settings: from_json(row, "settings")?,
        created_at: time(row, "created_at")?,
        forked_from: source.transpose().map_err(sqlx::Error::decode)?,
        host: row.try_get("host")?,
        moved: from_json(row, "moved")?,
        mounts: from_json(row, "mounts")?,
    })
}
