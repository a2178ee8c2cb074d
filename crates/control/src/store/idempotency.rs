//! The keys that make a request safe to send again, and what each one made.

use glac_types::{ProjectId, Timestamp};
use sqlx::query;

use super::{Result, Statement, Store, Transaction, now};

#[derive(Debug, Clone)]
pub struct Idempotency {
    pub key: String,
    pub request_hash: String,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Inserted {
    Yes,
    NameTaken,
    /// Its idempotency key has been used.
    KeyTaken,
}

impl Store {
    /// Begins the transaction that makes `made`. `None` if the key has been used.
    pub(super) async fn begin_making(
        &self,
        project: &ProjectId,
        idempotency: Option<&Idempotency>,
        made: &[&str],
    ) -> Result<Option<Transaction>> {
        let mut transaction = self.writer.begin().await?;
        let Some(Idempotency { key, request_hash }) = idempotency else {
            return Ok(Some(transaction));
        };
        let note = query(
            "INSERT INTO idempotency_keys VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING",
        )
        .bind(project.as_str())
        .bind(key)
        .bind(request_hash)
        .bind(made.join(","))
        .bind(now().as_microsecond());
        Ok((note.execute(&mut *transaction).await?.rows_affected() > 0).then_some(transaction))
    }

    /// Makes one thing with one statement, which inserts nothing if the name is taken.
    pub(super) async fn make(
        &self,
        project: &ProjectId,
        idempotency: Option<&Idempotency>,
        made: &str,
        insert: Statement,
    ) -> Result<Inserted> {
        let Some(mut transaction) = self.begin_making(project, idempotency, &[made]).await? else {
            return Ok(Inserted::KeyTaken);
        };
        if insert.execute(&mut *transaction).await?.rows_affected() == 0 {
            return Ok(Inserted::NameTaken);
        }
        transaction.commit().await?;
        Ok(Inserted::Yes)
    }

    /// The hash of the request that used this key, and the ids of what it made.
    pub async fn used_key(
        &self,
        project: &ProjectId,
        key: &str,
    ) -> Result<Option<(String, Vec<String>)>> {
        let find =
            "SELECT request_hash, made FROM idempotency_keys WHERE project = $1 AND key = $2";
        let find = sqlx::query_as::<_, (String, String)>(find).bind(project.as_str()).bind(key);
        let found = find.fetch_optional(&self.readers).await?;
        Ok(found.map(|(hash, made)| (hash, made.split(',').map(Into::into).collect())))
    }

    pub async fn forget_keys(&self, before: Timestamp) -> Result<()> {
        let delete = query("DELETE FROM idempotency_keys WHERE created_at < $1");
        delete.bind(before.as_microsecond()).execute(&self.writer).await?;
        Ok(())
    }
}
