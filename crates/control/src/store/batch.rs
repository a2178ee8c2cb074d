//! Changes to several [originals](super::originals) of one project, which are made together.

use std::fmt::Display;

use glac_types::{ProjectId, Timestamp};
use sqlx::query;

use super::{Idempotency, Kind, OriginalRow, Result, Store, json};

#[derive(Debug, Default)]
pub struct Batch(Vec<Change>);

#[derive(Debug)]
enum Change {
    Put { id: String, kind: &'static str, name: Option<String>, details: String, created_at: i64 },
    Update { id: String, details: String },
    Delete { id: String },
}

impl Batch {
    /// Inserts it, or replaces its details.
    pub fn put<K: Kind>(&mut self, row: &OriginalRow<K>) {
        let (id, name, details) = (row.id.to_string(), row.name.clone(), json(&row.details));
        let created_at = row.created_at.as_microsecond();
        self.0.push(Change::Put { id, kind: K::NAME, name, details, created_at });
    }

    /// Replaces its details, unless it has been deleted.
    pub fn update<K: Kind>(&mut self, row: &OriginalRow<K>) {
        self.0.push(Change::Update { id: row.id.to_string(), details: json(&row.details) });
    }

    pub fn delete(&mut self, id: &impl Display) {
        self.0.push(Change::Delete { id: id.to_string() });
    }
}

impl Store {
    /// `made` is a key, and the id of what it makes. Says whether that key was unused.
    pub async fn apply(
        &self,
        project: &ProjectId,
        Batch(changes): &Batch,
        made: Option<(&Idempotency, &str)>,
    ) -> Result<bool> {
        let (idempotency, made) = made.unzip();
        let Some(mut transaction) =
            self.begin_making(project, idempotency, made.as_slice()).await?
        else {
            return Ok(false);
        };
        for change in changes {
            let statement = match change {
                Change::Put { id, kind, name, details, created_at } => query(
                    "INSERT INTO originals VALUES ($1, $2, $3, $4, $5, $6, '')
                     ON CONFLICT (id) DO UPDATE SET details = $5",
                )
                .bind(id)
                .bind(project.as_str())
                .bind(*kind)
                .bind(name.as_deref())
                .bind(details)
                .bind(*created_at),
                Change::Update { id, details } => {
                    query("UPDATE originals SET details = $1 WHERE id = $2").bind(details).bind(id)
                }
                Change::Delete { id } => query("DELETE FROM originals WHERE id = $1").bind(id),
            };
            statement.execute(&mut *transaction).await?;
        }
        transaction.commit().await?;
        Ok(true)
    }

    /// Those that are over.
    pub async fn forget_deployments(&self, before: Timestamp) -> Result<()> {
        let delete = query(
            r#"DELETE FROM originals
               WHERE kind = 'deployment' AND created_at < $1 AND details NOT LIKE '%"outcome":null}'"#,
        );
        delete.bind(before.as_microsecond()).execute(&self.writer).await?;
        Ok(())
    }
}
