//! One connection, on which no wait is without end.

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use futures_util::TryStreamExt;
use sqlx::any::{AnyArguments, AnyQueryResult, AnyRow, AnyStatement, AnyTransactionManager};
use sqlx::{
    Any, AnyConnection, Connection, Either, Execute, Executor, FromRow, Result, Row, SqlSafeStr,
    SqlStr, query_scalar,
};
use sqlx_core::transaction::TransactionManager;
use tokio::time::sleep;

use super::{Server, is_outage, outage, text};
use crate::store::{MIGRATIONS, later_version, migrate};

/// After this long without an answer, the server is asked whether it is still at work on one.
const DOUBT_AFTER: Duration = Duration::from_secs(2);

/// The server too must give up on a peer that has vanished, or that one's locks would stay.
const SETTINGS: &str = "SET statement_timeout = '60s'; SET lock_timeout = '5s';
    SET idle_in_transaction_session_timeout = '120s'; SET tcp_user_timeout = '10s';
    SET tcp_keepalives_idle = '10s'; SET tcp_keepalives_interval = '2s';
    SET default_transaction_isolation = 'read committed'; SET client_min_messages = error;
    SELECT pg_backend_pid(), current_setting('transaction_read_only'),
        current_setting('server_encoding')";

pub type Step = Either<AnyQueryResult, AnyRow>;

/// A statement, as it is sent.
#[expect(missing_debug_implementations, reason = "its values are not for logs")]
pub struct Request(SqlStr, Option<AnyArguments>);

impl Request {
    pub fn of<'q>(mut query: impl Execute<'q, Any>) -> Result<Self> {
        let mut arguments = query.take_arguments().map_err(sqlx::Error::Encode)?;
        arguments.iter_mut().for_each(text::escape);
        Ok(Self(query.sql(), arguments))
    }
}

#[derive(Debug)]
pub struct Session {
    connection: AnyConnection,
    watch: Watch,
}

#[derive(Debug)]
struct Watch {
    server: Arc<Server>,
    /// The server's process for this session.
    backend: i32,
    losses_before: u64,
    state: State,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Ready,
    /// Its last statement failed or was abandoned, and more of the answer may be on its way.
    Unsettled,
    Lost,
}

impl Session {
    /// A replica counts as an outage even for reading, since it may be behind.
    pub async fn open(server: &Arc<Server>) -> Result<Self> {
        let losses_before = server.losses();
        let set_up = |mut connection: AnyConnection| async move {
            let row = connection.fetch_all(SETTINGS).await?.pop();
            let (backend, read_only, encoding): (_, String, String) =
                FromRow::from_row(&row.ok_or(sqlx::Error::RowNotFound)?)?;
            if encoding != "UTF8" {
                let why = format!("its encoding is {encoding}; create it with ENCODING 'UTF8'");
                return Err(sqlx::Error::Configuration(why.into()));
            }
            if read_only == "on" {
                return Err(outage("it is read-only, as a replica is until it is promoted"));
            }
            Ok((connection, backend))
        };
        let (connection, backend) = server.reach(set_up).await?;
        let watch = Watch { server: server.clone(), backend, losses_before, state: State::Ready };
        Ok(Self { connection, watch })
    }

    /// Reads the answer to its end, since only that says that the statement has taken effect.
    pub async fn run(&mut self, Request(sql, arguments): Request) -> Result<Vec<Step>> {
        let steps = self.connection.fetch_many((sql, arguments)).try_collect();
        let mut steps: Vec<Step> = self.watch.over(steps).await?;
        steps.iter_mut().filter_map(|step| step.as_mut().right()).for_each(text::unescape);
        Ok(steps)
    }

    pub async fn rows<T>(&mut self, query: impl Execute<'static, Any>) -> Result<Vec<T>>
    where
        T: for<'r> FromRow<'r, AnyRow>,
    {
        let rows = self.run(Request::of(query)?).await?.into_iter().filter_map(Either::right);
        rows.map(|row| T::from_row(&row)).collect()
    }

    pub async fn execute(&mut self, query: impl Execute<'static, Any>) -> Result<()> {
        self.run(Request::of(query)?).await.map(drop)
    }

    /// Runs a query whose answer is one truth value.
    pub async fn holds(&mut self, query: impl Execute<'static, Any>) -> Result<bool> {
        let row = self.run(Request::of(query)?).await?.into_iter().find_map(Either::right);
        row.ok_or(sqlx::Error::RowNotFound)?.try_get(0)
    }

    pub async fn prepare(&mut self, sql: SqlStr) -> Result<AnyStatement> {
        self.watch.over(self.connection.prepare(sql)).await
    }

    pub async fn begin(&mut self, statement: &'static str) -> Result<()> {
        let statement = Some(statement.into_sql_str());
        self.watch.over(AnyTransactionManager::begin(&mut self.connection, statement)).await
    }

    pub async fn commit(&mut self) -> Result<()> {
        // PostgreSQL would roll back, and report no error.
        if self.watch.state != State::Ready {
            return Err(sqlx::Error::InvalidArgument("a statement of it has failed".into()));
        }
        self.watch.over(AnyTransactionManager::commit(&mut self.connection)).await
    }

    /// Within a transaction, whose statements may from then on take as long as they need.
    pub async fn migrate(&mut self, known: &[(&'static str, &str)]) -> anyhow::Result<()> {
        self.execute("SET LOCAL statement_timeout = 0").await?;
        // Cursors need the order that Rust and SQLite give, whatever the database's language.
        let bytewise =
            |&(name, sql): &(_, &str)| (name, sql.replace(" TEXT", " TEXT COLLATE \"C\""));
        let known = Vec::from_iter(known.iter().map(bytewise));
        let migrated = async { Ok(migrate(&mut self.connection, &known).await) };
        self.watch.over(migrated).await?
    }

    /// How many migrations it has had. It is an error if this Glac does not know them all.
    pub async fn version(&mut self) -> anyhow::Result<usize> {
        if !self.holds("SELECT to_regclass('_sqlx_migrations') IS NOT NULL").await? {
            return Ok(0);
        }
        let last = "SELECT version FROM _sqlx_migrations ORDER BY 1 DESC LIMIT 1";
        let (version,): (i64,) = self.rows(last).await?.pop().unwrap_or_default();
        ensure!(version as usize <= MIGRATIONS.len(), later_version(version));
        Ok(version as usize)
    }

    pub fn is_ready(&self) -> bool {
        self.watch.state == State::Ready && !self.connection.is_in_transaction()
    }

    pub fn is_presumed_lost(&self) -> bool {
        self.watch.losses_before != self.watch.server.losses()
    }

    /// Rolls back what is open, and waits out what was abandoned.
    pub async fn settle(&mut self) -> Result<()> {
        AnyTransactionManager::start_rollback(&mut self.connection);
        self.watch.over(self.connection.ping()).await
    }
}

impl Watch {
    /// Waits for `work` for as long as the server can be seen to be doing it.
    async fn over<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        if self.state == State::Lost {
            return Err(outage("the connection has been lost"));
        }
        self.state = State::Unsettled;
        let outcome = tokio::select! {
            biased;
            outcome = work => outcome,
            () = self.silence() => Err(outage("it has stopped answering")),
        };
        match &outcome {
            Ok(_) => self.state = State::Ready,
            Err(error) if is_outage(error) => {
                self.state = State::Lost;
                self.server.note_loss();
            }
            Err(_) => {}
        }
        outcome
    }

    /// sqlx cannot set TCP's own timeouts, and a limit short enough would cut off long reports.
    async fn silence(&self) {
        let is_at_work = |mut connection: AnyConnection| async move {
            // An answer that has just been sent may still be on its way.
            let ask = query_scalar(
                "SELECT COUNT(*) > 0 FROM pg_stat_activity
                 WHERE pid = $1 AND (state = 'active' OR state_change > now() - INTERVAL '1s')",
            );
            let answer: Result<bool> = ask.bind(self.backend).fetch_one(&mut connection).await;
            connection.close().await.and(answer)
        };
        loop {
            sleep(DOUBT_AFTER).await;
            // Boxed, or each statement would carry the room for a connection.
            if !Box::pin(self.server.reach(is_at_work)).await.unwrap_or(false) {
                return;
            }
        }
    }
}
