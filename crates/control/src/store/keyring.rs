//! The keys that control planes share, which arrive here already sealed.

use sqlx::{query, query_as};

use super::{Result, Statement, Store};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KeyringRow {
    pub secrets_key: Option<String>,
    pub other_keys: String,
}

impl KeyringRow {
    pub(super) fn put(&self) -> Statement {
        let put = query(
            "INSERT INTO keyring VALUES (1, $1, $2)
             ON CONFLICT (id) DO UPDATE SET secrets_key = $1, other_keys = $2",
        );
        put.bind(self.secrets_key.as_deref()).bind(&self.other_keys)
    }
}

impl Store {
    pub async fn keyring(&self) -> Result<Option<KeyringRow>> {
        let read = query_as("SELECT secrets_key, other_keys FROM keyring");
        let row = read.fetch_optional(&self.readers).await?;
        Ok(row.map(|(secrets_key, other_keys)| KeyringRow { secrets_key, other_keys }))
    }

    pub async fn put_keyring(&self, row: &KeyringRow) -> Result<()> {
        row.put().execute(&self.writer).await?;
        Ok(())
    }
}
