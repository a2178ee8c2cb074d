//! Snapshots and named templates: what sandboxes are copied from. They differ only in their details.

use std::fmt::Display;
use std::str::FromStr;

use glac_types::{InvalidId, ProjectId, Timestamp};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::any::AnyRow;
use sqlx::{Row, query, query_scalar};

use super::{Idempotency, Inserted, Result, Store, json, parsed, time};

/// The details of one kind.
pub trait Kind: Serialize + DeserializeOwned {
    type Id: FromStr<Err = InvalidId> + Display;
    /// As it is stored, and as messages call it.
    const NAME: &str;
}

#[derive(Debug, Clone)]
pub struct OriginalRow<K: Kind> {
    pub id: K::Id,
    pub project: ProjectId,
    pub name: Option<String>,
    pub details: K,
    pub created_at: Timestamp,
}

macro_rules! select {
    ($rest:literal) => {
        query(concat!(
            "SELECT id, project, name, details, created_at FROM originals WHERE kind = $1 ",
            $rest
        ))
        .bind(K::NAME)
    };
}

impl Store {
    pub async fn insert_original<K: Kind>(
        &self,
        row: &OriginalRow<K>,
        idempotency: Option<&Idempotency>,
    ) -> Result<Inserted> {
        let id = row.id.to_string();
        let Some(mut transaction) = self.begin_making(&row.project, idempotency, &[&id]).await?
        else {
            return Ok(Inserted::KeyTaken);
        };
        let insert = query(
            "INSERT INTO originals VALUES ($1, $2, $3, $4, $5, $6, '') ON CONFLICT DO NOTHING",
        )
        .bind(&id)
        .bind(row.project.as_str())
        .bind(K::NAME)
        .bind(row.name.as_deref())
        .bind(json(&row.details))
        .bind(row.created_at.as_microsecond());
        if insert.execute(&mut *transaction).await?.rows_affected() == 0 {
            return Ok(Inserted::NameTaken);
        }
        transaction.commit().await?;
        Ok(Inserted::Yes)
    }

    pub async fn original<K: Kind>(
        &self,
        project: &ProjectId,
        id_or_name: &str,
    ) -> Result<Option<OriginalRow<K>>> {
        let find = match id_or_name.parse::<K::Id>() {
            Ok(_) => select!("AND project = $2 AND id = $3"),
            Err(_) => select!("AND project = $2 AND name = $3"),
        };
        let find = find.bind(project.as_str()).bind(id_or_name);
        find.fetch_optional(&self.readers).await?.as_ref().map(original).transpose()
    }

    /// In order of creation, from after the one with this time and id.
    pub async fn originals<K: Kind>(
        &self,
        project: &ProjectId,
        after: &(i64, String),
        most: i64,
    ) -> Result<Vec<OriginalRow<K>>> {
        let list = select!(
            "AND project = $2 AND (created_at, id) > ($3, $4) ORDER BY created_at, id LIMIT $5"
        );
        let list = list.bind(project.as_str()).bind(after.0).bind(&after.1).bind(most);
        list.fetch_all(&self.readers).await?.iter().map(original).collect()
    }

    pub async fn all_originals<K: Kind>(&self) -> Result<Vec<OriginalRow<K>>> {
        select!("").fetch_all(&self.readers).await?.iter().map(original).collect()
    }

    /// Does nothing if it has been deleted. Only its builder changes one, so it has no generation.
    pub async fn update_original<K: Kind>(&self, row: &OriginalRow<K>, log: &str) -> Result<()> {
        let update = query("UPDATE originals SET details = $1, log = $2 WHERE id = $3");
        // PostgreSQL's text cannot hold a NUL.
        let update = update.bind(json(&row.details)).bind(log.replace('\0', "\u{fffd}"));
        update.bind(row.id.to_string()).execute(&self.writer).await?;
        Ok(())
    }

    pub async fn original_log(&self, id: &str) -> Result<String> {
        let find = query_scalar("SELECT log FROM originals WHERE id = $1").bind(id);
        Ok(find.fetch_optional(&self.readers).await?.unwrap_or_default())
    }

    pub async fn delete_original(&self, id: &str) -> Result<()> {
        query("DELETE FROM originals WHERE id = $1").bind(id).execute(&self.writer).await?;
        Ok(())
    }
}

fn original<K: Kind>(row: &AnyRow) -> Result<OriginalRow<K>> {
    Ok(OriginalRow {
        id: parsed(row, "id", str::parse)?,
        project: parsed(row, "project", str::parse)?,
        name: row.try_get("name")?,
        details: parsed(row, "details", |text| serde_json::from_str(text))?,
        created_at: time(row, "created_at")?,
    })
}
