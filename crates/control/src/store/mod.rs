//! The database. Its SQL keeps to what SQLite and PostgreSQL both understand.

mod accounts;
mod batch;
mod hosts;
mod idempotency;
mod images;
mod keyring;
mod keys;
mod ledger;
mod mounts;
mod originals;
mod pool;
mod postgres;
mod projects;
mod sandboxes;
mod secrets;
mod ssh_keys;
#[cfg(test)]
pub mod tests;

use std::io;
use std::path::Path;

use anyhow::Context;
pub use batch::Batch;
use glac_types::{Error, ErrorCode, Timestamp};
pub use hosts::{Home, HostRow, Standing};
pub use idempotency::{Idempotency, Inserted};
pub use images::ImageRow;
pub use keyring::KeyringRow;
pub use keys::KeyRow;
pub use ledger::UsageScope;
pub use mounts::{Attached, Attachment, Holder};
pub use originals::{Kind, OriginalRow};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use pool::{Pool, Transaction};
pub use postgres::{Import, Seat, SeatRow, Server, Term, is_outage};
pub use projects::ProjectRow;
pub use sandboxes::{Life, SandboxRow, Updated};
use sqlx::any::{AnyPoolOptions, AnyRow};
use sqlx::migrate::{Migration, MigrationType, Migrator};
use sqlx::{AnyConnection, AssertSqlSafe, Executor, Row, SqlSafeStr};

/// Applied in order, once each. One that has been released never changes.
const MIGRATIONS: [(&str, &str); 7] = [
    ("initial", include_str!("../../migrations/0001_initial.sql")),
    ("ssh keys", include_str!("../../migrations/0002_ssh_keys.sql")),
    ("idle days", include_str!("../../migrations/0003_idle_days.sql")),
    ("tenants", include_str!("../../migrations/0004_tenants.sql")),
    ("drives", include_str!("../../migrations/0005_drives.sql")),
    ("keyring", include_str!("../../migrations/0006_keyring.sql")),
    ("hosts", include_str!("../../migrations/0007_hosts.sql")),
];

const SQLITE_FULL: &str = "13";

type Statement = sqlx::query::Query<'static, sqlx::Any, sqlx::any::AnyArguments>;

pub type Result<T> = std::result::Result<T, StoreError>;

#[derive(Debug, thiserror::Error)]
#[error("the database failed")]
pub struct StoreError(#[from] sqlx::Error);

impl StoreError {
    pub fn is_disk_full(&self) -> bool {
        self.0
            .as_database_error()
            .and_then(|error| error.code())
            .is_some_and(|it| it == SQLITE_FULL)
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        if error.0.as_database_error().is_some_and(|error| error.is_foreign_key_violation()) {
            Self::not_found("the project has been deleted")
        } else if error.is_disk_full() {
            glac_host::internal(io::Error::from(io::ErrorKind::StorageFull))
        } else if is_outage(&error) {
            tracing::warn!("the database is unavailable: {}", error.0);
            let message = "the control plane cannot use its database just now; try again shortly";
            Self::new(ErrorCode::Standby, message)
        } else {
            glac_host::internal(error)
        }
    }
}

#[derive(Debug, Clone)]
pub struct Store {
    readers: Pool,
    /// SQLite has one writer at a time. Queueing for it here is quicker than its sleeping retries.
    /// PostgreSQL gets no more: a transaction counts on nothing changing under it.
    writer: Pool,
    /// For reads that may take long, and must hold up no others.
    reporters: Pool,
}

impl Store {
    pub async fn open_sqlite(path: &Path) -> anyhow::Result<Self> {
        sqlx::any::install_default_drivers();
        let url = sqlite_url(path, "rwc");
        let pool = |size| {
            let options = AnyPoolOptions::new().max_connections(size).test_before_acquire(false);
            let options = options.idle_timeout(None).max_lifetime(None);
            let options = options.after_connect(|connection, _| {
                let pragmas = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL";
                Box::pin(async move { connection.execute(pragmas).await.map(drop) })
            });
            options.connect(&url)
        };
        let opening = || format!("opening the database {}", path.display());
        let writer = pool(1).await.with_context(opening)?;
        migrate(&mut *writer.acquire().await?, &MIGRATIONS).await.with_context(opening)?;
        let (readers, reporters) = tokio::try_join!(pool(4), pool(2)).with_context(opening)?;
        let [readers, writer, reporters] = [readers, writer, reporters].map(Pool::Sqlite);
        Ok(Self { readers, writer, reporters })
    }
}

fn sqlite_url(path: &Path, mode: &str) -> String {
    // The name goes in the URL's path, with every byte escaped that could mean something there.
    let name = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    format!("sqlite:{name}?mode={mode}")
}

async fn migrate(
    connection: &mut AnyConnection,
    known: &[(&'static str, impl AsRef<str>)],
) -> anyhow::Result<()> {
    let migrations = (1..).zip(known).map(|(version, (name, sql))| {
        let sql = AssertSqlSafe(sql.as_ref()).into_sql_str();
        Migration::new(version, (*name).into(), MigrationType::Simple, sql, false)
    });
    let migrator = Migrator::with_migrations(migrations.collect());
    // The future of `run` cannot be shown to be `Send` when it is given a connection.
    match migrator.run_direct(None, connection, false).await {
        Err(sqlx::migrate::MigrateError::VersionMissing(version)) => Err(later_version(version)),
        migrated => Ok(migrated?),
    }
}

fn later_version(version: i64) -> anyhow::Error {
    let known = MIGRATIONS.len();
    anyhow::anyhow!("a later Glac has brought it to version {version}, and this one knows {known}")
}

/// Reads a text column through `parse`.
fn parsed<T, E>(
    row: &AnyRow,
    column: &str,
    parse: impl Fn(&str) -> std::result::Result<T, E>,
) -> Result<T>
where
    E: std::error::Error + Send + Sync + 'static,
{
    Ok(parse(&row.try_get::<String, _>(column)?).map_err(sqlx::Error::decode)?)
}

fn from_json<T: serde::de::DeserializeOwned>(row: &AnyRow, column: &str) -> Result<T> {
    parsed(row, column, |text| serde_json::from_str(text))
}

fn time(row: &AnyRow, column: &str) -> Result<Timestamp> {
    Ok(Timestamp::from_microsecond(row.try_get(column)?).map_err(sqlx::Error::decode)?)
}

fn count(row: &AnyRow, column: &str) -> Result<Option<u32>> {
    Ok(row.try_get::<Option<i64>, _>(column)?.map(|count| count as u32))
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("stored values are plain data")
}

/// The present, to the precision that is stored.
pub fn now() -> Timestamp {
    Timestamp::from_microsecond(Timestamp::now().as_microsecond()).expect("it is in range")
}
