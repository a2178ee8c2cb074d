//! Copying a SQLite database into PostgreSQL. Tables and columns are found from the schemas.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use futures_util::TryStreamExt;
use glac_types::ProjectId;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::{
    AnyConnection, Arguments, AssertSqlSafe, Connection, Executor, Row, query, query_as,
    query_scalar, query_with,
};

use super::session::Session;
use super::{Server, WRITER_LOCK};
use crate::store::{KeyringRow, MIGRATIONS, later_version, sqlite_url};
use crate::tenants::FIRST;

/// A statement is sent once it has this many values, or bytes of text.
const VALUES_AT_ONCE: usize = 4096;
const BYTES_AT_ONCE: usize = 1 << 20;

const INSTALLATION: &str = "SELECT id FROM projects WHERE name = $1";

/// A SQLite database as it was at one instant, opened read-only.
#[derive(Debug)]
pub struct Import {
    source: AnyConnection,
    version: usize,
    pub installation: ProjectId,
}

impl Import {
    pub async fn of(path: &Path) -> anyhow::Result<Self> {
        sqlx::any::install_default_drivers();
        let mut source = AnyConnection::connect(&sqlite_url(path, "ro")).await?;
        source.execute("BEGIN").await?;
        let version = query_scalar("SELECT MAX(version) FROM _sqlx_migrations");
        let version: i64 = version.fetch_one(&mut source).await?;
        ensure!(version as usize <= MIGRATIONS.len(), later_version(version));
        let id: String = query_scalar(INSTALLATION).bind(FIRST).fetch_one(&mut source).await?;
        Ok(Self { source, version: version as usize, installation: id.parse()? })
    }

    /// In one transaction, the schema included, so a failure leaves nothing. Counts each table's rows.
    pub async fn copy_to(
        &mut self,
        server: &Arc<Server>,
        keyring: &KeyringRow,
    ) -> anyhow::Result<BTreeMap<String, u64>> {
        let mut target = Session::open(server).await?;
        target.begin("BEGIN").await?;
        // A leader ends only those that have this lock to themselves, and waits for the others.
        let lock = query("SELECT pg_try_advisory_xact_lock_shared($1)").bind(WRITER_LOCK);
        let is_unused = target.holds(lock).await?;
        self.ensure_empty(&mut target).await?;
        ensure!(is_unused, "a control plane is using it; give an empty database");

        // The rows are copied in the form that they have, and then migrated like any others.
        target.migrate(&MIGRATIONS[..self.version]).await?;
        // With these out of the way, the order of tables and rows does not matter.
        let references: Vec<(String, String)> = target.rows(REFERENCES).await?;
        for (drop, _) in &references {
            target.execute(AssertSqlSafe(drop.clone())).await?;
        }
        let mut counts = BTreeMap::new();
        for (table,) in query_as::<_, (String,)>(TABLES).fetch_all(&mut self.source).await? {
            let count = self.copy_table(&table, &mut target).await;
            counts.insert(table.clone(), count.with_context(|| format!("copying {table}"))?);
        }
        for (_, add) in references {
            target.execute(AssertSqlSafe(add)).await?;
        }
        target.migrate(&MIGRATIONS).await?;
        target.execute(keyring.put()).await?;
        target.commit().await?;
        Ok(counts)
    }

    async fn ensure_empty(&self, target: &mut Session) -> anyhow::Result<()> {
        if target.version().await? == 0 {
            return Ok(());
        }
        match target.rows::<(String,)>(query(INSTALLATION).bind(FIRST)).await?.pop() {
            Some((id,)) if id == self.installation.as_str() => {
                bail!("this installation has been transferred to it already; nothing was changed")
            }
            Some((id,)) => bail!("it holds another installation, {id}; give an empty database"),
            None => bail!("a control plane has been started on it; give an empty database"),
        }
    }

    async fn copy_table(&mut self, table: &str, target: &mut Session) -> anyhow::Result<u64> {
        let table = format!("\"{}\"", table.replace('"', "\"\""));
        let columns: Vec<(String, String)> = target.rows(query(COLUMNS).bind(&table)).await?;
        let names = Vec::from_iter(columns.iter().map(|(name, _)| name.as_str())).join(", ");
        // Migrations put in rows that the operator may since have changed or deleted.
        target.execute(AssertSqlSafe(format!("DELETE FROM {table}"))).await?;

        let select = query(AssertSqlSafe(format!("SELECT {names} FROM {table}")));
        let (mut rows, mut count) = (select.fetch(&mut self.source), 0);
        let mut has_more = true;
        while has_more {
            let (mut values, mut tuples, mut bytes) = (AnyArguments::default(), Vec::new(), 0);
            while values.len() < VALUES_AT_ONCE && bytes < BYTES_AT_ONCE {
                let Some(row) = rows.try_next().await? else {
                    has_more = false;
                    break;
                };
                let places =
                    (1..=columns.len()).map(|column| format!("${}", values.len() + column));
                tuples.push(format!("({})", Vec::from_iter(places).join(", ")));
                for (index, (_, kind)) in columns.iter().enumerate() {
                    bytes += carry(&row, index, kind, &mut values)?;
                }
            }
            if !tuples.is_empty() {
                let insert = format!("INSERT INTO {table} ({names}) VALUES {}", tuples.join(", "));
                target.execute(query_with(AssertSqlSafe(insert), values)).await?;
                count += tuples.len() as u64;
            }
        }
        Ok(count)
    }
}

const TABLES: &str = "SELECT name FROM sqlite_schema
    WHERE type = 'table' AND name NOT GLOB 'sqlite_*' AND name <> '_sqlx_migrations'";

const COLUMNS: &str = "SELECT quote_ident(attname), format_type(atttypid, NULL) FROM pg_attribute
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum";

/// For each foreign key that this transaction has made, how to drop it and how to add it again.
const REFERENCES: &str = "SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
        format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname,
            pg_get_constraintdef(oid))
    FROM pg_constraint WHERE contype = 'f' AND conrelid IN
        (SELECT relation FROM pg_locks WHERE pid = pg_backend_pid() AND mode = 'AccessExclusiveLock')";

/// Adds a value as the type that PostgreSQL has for its column, since a NULL has none in SQLite.
/// Gives its length if it is text.
fn carry(row: &AnyRow, index: usize, kind: &str, to: &mut AnyArguments) -> anyhow::Result<usize> {
    let (added, bytes) = match kind {
        "bigint" => (to.add(row.try_get::<Option<i64>, _>(index)?), 0),
        "double precision" => (to.add(row.try_get::<Option<f64>, _>(index)?), 0),
        "text" => {
            let text: Option<String> = row.try_get(index)?;
            let bytes = text.as_ref().map_or(0, String::len);
            (to.add(text), bytes)
        }
        _ => bail!("a column is of the type {kind}, which the two databases do not share"),
    };
    added.map(|()| bytes).map_err(anyhow::Error::from_boxed)
}
