//! All that a project has by id and name, but for sandboxes and keys: snapshots, named templates,
//! drives, volumes, cubes and their deployments. They differ only in their details.

use std::fmt::Display;
use std::str::FromStr;

use glac_types::{InvalidId, ProjectId, Timestamp};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::any::AnyRow;
use sqlx::{Row, query, query_scalar};

use super::{Idempotency, Inserted, Result, Store, from_json, json, parsed, time};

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
        let insert = query(
            "INSERT INTO originals VALUES ($1, $2, $3, $4, $5, $6, '') ON CONFLICT DO NOTHING",
        )
        .bind(&id)
        .bind(row.project.as_str())
        .bind(K::NAME)
        .bind(row.name.as_deref())
        .bind(json(&row.details))
        .bind(row.created_at.as_microsecond());
        self.make(&row.project, idempotency, &id, insert).await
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

    /// Does nothing if it has been deleted. One task at a time changes one, so it has no generation.
    pub async fn update_original<K: Kind>(&self, row: &OriginalRow<K>, log: &str) -> Result<()> {
        let update = query("UPDATE originals SET details = $1, log = $2 WHERE id = $3");
        let update = update.bind(json(&row.details)).bind(log.replace('\0', "\u{fffd}"));
        update.bind(row.id.to_string()).execute(&self.writer).await?;
        Ok(())
    }

    /// Gives it a name, in the same step as it deletes the one that has that.
    pub async fn rename_original<K: Kind>(&self, row: &OriginalRow<K>, name: &str) -> Result<()> {
        let mut transaction = self.writer.begin().await?;
        for change in [
            "DELETE FROM originals WHERE project = $1 AND kind = $2 AND name = $3 AND id <> $4",
            "UPDATE originals SET name = $3 WHERE project = $1 AND kind = $2 AND id = $4",
        ] {
            let change = query(change).bind(row.project.as_str()).bind(K::NAME).bind(name);
            change.bind(row.id.to_string()).execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }

    pub async fn original_log(&self, id: &str) -> Result<String> {
        let find = query_scalar("SELECT log FROM originals WHERE id = $1").bind(id);
        Ok(find.fetch_optional(&self.readers).await?.unwrap_or_default())
    }

    pub async fn set_original_log(&self, id: &str, log: &str) -> Result<()> {
        query("UPDATE originals SET log = $1 WHERE id = $2")
            .bind(log)
            .bind(id)
            .execute(&self.writer)
            .await?;
        Ok(())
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
        details: from_json(row, "details")?,
        created_at: time(row, "created_at")?,
    })
}

#[cfg(test)]
mod tests {
    use glac_types::{SnapshotId, TemplateId};

    use super::super::now;
    use super::super::tests::on_both;
    use super::*;

    impl Kind for u32 {
        type Id = TemplateId;
        const NAME: &str = "number";
    }

    impl Kind for bool {
        type Id = SnapshotId;
        const NAME: &str = "flag";
    }

    fn row<K: Kind>(
        id: K::Id,
        project: &ProjectId,
        name: Option<&str>,
        details: K,
    ) -> OriginalRow<K> {
        let (project, name) = (project.clone(), name.map(Into::into));
        OriginalRow { id, project, name, details, created_at: now() }
    }

    on_both!(
        a_name_is_unique_to_its_project_and_kind_and_neither_sees_the_others,
        an_update_keeps_any_log_and_cannot_undo_a_deletion,
    );

    async fn a_name_is_unique_to_its_project_and_kind_and_neither_sees_the_others(
        store: Store,
        project: ProjectId,
    ) {
        let other = store.ensure_project("other").await.unwrap();
        let insert = async |project, name, number: u32| {
            store
                .insert_original(&row(TemplateId::random(), project, name, number), None)
                .await
                .unwrap()
        };
        for (project, name, number) in [
            (&project, Some("a"), 1),
            (&other, Some("a"), 2),
            (&project, None, 3),
            (&project, None, 4),
        ] {
            assert_eq!(insert(project, name, number).await, Inserted::Yes);
        }
        assert_eq!(insert(&project, Some("a"), 5).await, Inserted::NameTaken);
        let flag = row(SnapshotId::random(), &project, Some("a"), true);
        assert_eq!(store.insert_original(&flag, None).await.unwrap(), Inserted::Yes);

        let theirs = store.original::<u32>(&other, "a").await.unwrap().unwrap();
        assert_eq!(theirs.details, 2);
        assert!(store.original::<u32>(&project, theirs.id.as_str()).await.unwrap().is_none());
        assert_eq!(
            store.originals::<u32>(&project, &Default::default(), 9).await.unwrap().len(),
            3
        );
        assert_eq!(store.all_originals::<u32>().await.unwrap().len(), 4);
    }

    async fn an_update_keeps_any_log_and_cannot_undo_a_deletion(store: Store, project: ProjectId) {
        let mut row = row(TemplateId::random(), &project, Some("a"), 1);
        store.insert_original(&row, None).await.unwrap();
        let details =
            async || store.original::<u32>(&project, "a").await.unwrap().map(|it| it.details);
        row.details = 2;
        store.update_original(&row, "a\0b").await.unwrap();
        assert_eq!(details().await, Some(2));
        assert_eq!(store.original_log(row.id.as_str()).await.unwrap(), "a\u{fffd}b");

        store.delete_original(row.id.as_str()).await.unwrap();
        store.update_original(&row, "late").await.unwrap();
        assert_eq!(details().await, None);
    }
}
