//! PostgreSQL, which unlike SQLite is far away and can vanish at any moment.
//!
//! sqlx's own pool is not used for it. That one checks a connection after each use with no limit on
//! the wait, so a silent network would take its connections away for a quarter of an hour.

mod import;
mod pool;
mod seat;
mod session;
mod text;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use std::{fmt, io};

use anyhow::{Context, ensure};
pub use import::Import;
pub use pool::{Loan, Pool};
pub use seat::{Seat, SeatRow, Term};
pub use session::{Request, Step};
use sqlx::any::AnyConnectOptions;
use sqlx::{AnyConnection, ConnectOptions, Result};
use tokio::sync::Notify;
use tokio::time::timeout;

use self::pool::Role;
use super::{MIGRATIONS, Store};

/// How long connecting may take.
const CONNECT_WITHIN: Duration = Duration::from_secs(3);

/// An advisory lock, "glac" in ASCII. The session that writes for the leader has it to itself.
const WRITER_LOCK: i64 = 0x676c_6163;

/// Where a database is, and what its connections have found out about it.
pub struct Server {
    options: AnyConnectOptions,
    /// Counts the connections that were lost. Those made before the last are presumed lost too.
    losses: AtomicU64,
    /// Rung when it could not be reached, so that those in a queue need not each find that out.
    unreachable: Notify,
}

impl Server {
    /// No error repeats the URL, since it may hold a password.
    pub fn at(url: &str) -> anyhow::Result<Arc<Self>> {
        const FORM: &str = "the database's URL must be like postgres://USER:PASSWORD@HOST:PORT/NAME, \
                            with any of @ / ? # in the password percent-encoded";
        sqlx::any::install_default_drivers();
        let options: AnyConnectOptions = url.parse().ok().context(FORM)?;
        let url = &options.database_url;
        // The rest of a password that was cut short there would be taken for a name, and shown.
        let has_spilled = url.path().contains('@')
            || url.fragment().is_some()
            || url.query_pairs().any(|(key, _)| key.contains('@'));
        let is_postgres = matches!(url.scheme(), "postgres" | "postgresql") && url.has_authority();
        ensure!(is_postgres && !has_spilled, FORM);
        Ok(Arc::new(Self { options, losses: 0.into(), unreachable: Notify::new() }))
    }

    fn losses(&self) -> u64 {
        self.losses.load(Ordering::Relaxed)
    }

    fn note_loss(&self) {
        self.losses.fetch_add(1, Ordering::Relaxed);
    }

    /// Connects and does `first`, in a bounded time.
    async fn reach<T, F>(&self, first: impl FnOnce(AnyConnection) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let reached = timeout(CONNECT_WITHIN, async { first(self.options.connect().await?).await });
        let reached = reached.await.unwrap_or_else(|_| Err(outage("it does not answer")));
        reached.inspect_err(|_| self.unreachable.notify_waiters())
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let url = &self.options.database_url;
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        write!(f, "the database postgres://{}{port}{}", url.host_str().unwrap_or(""), url.path())
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Store {
    /// With no leader's term to guard its writes, so only for a database that nothing else uses.
    #[cfg(test)]
    pub async fn open_postgres(url: &str) -> anyhow::Result<Self> {
        let server = Server::at(url)?;
        Self::on(&server, None).await.with_context(|| format!("opening {server}"))
    }

    /// Once this returns, nothing that an earlier leader has sent can be committed.
    pub async fn open_for(term: &Arc<Term>, server: &Arc<Server>) -> anyhow::Result<Self> {
        Self::on(server, Some(term.clone())).await
    }

    async fn on(server: &Arc<Server>, term: Option<Arc<Term>>) -> anyhow::Result<Self> {
        let writer = Pool::new(server, Role::Writer(term), 1);
        let mut loan = writer.begin().await?;
        loan.session().migrate(&MIGRATIONS).await?;
        loan.commit().await?;
        let readers = |size| super::Pool::Postgres(Pool::new(server, Role::Reader, size));
        let writer = super::Pool::Postgres(writer);
        Ok(Self { readers: readers(8), writer, reporters: readers(2) })
    }
}

fn outage(why: &'static str) -> sqlx::Error {
    io::Error::other(why).into()
}

/// Whether the database is out of reach, read-only, stopping or overloaded, all of which may pass.
pub fn is_outage(error: &(dyn std::error::Error + 'static)) -> bool {
    let mut causes = std::iter::successors(Some(error), |error| error.source());
    causes.any(|cause| match cause.downcast_ref() {
        // That kind is how rustls refuses a certificate.
        Some(sqlx::Error::Io(error)) => error.kind() != io::ErrorKind::InvalidData,
        // The classes are of connections, rollbacks, resources, operators' acts and the system.
        // The others are a read-only server, and timeouts of a transaction and of a lock.
        Some(sqlx::Error::Database(error)) => error.code().is_some_and(|code| {
            let passing = ["08", "40", "53", "57", "58", "25006", "25P03", "55P03"];
            code.len() == 5 && passing.iter().any(|start| code.starts_with(start))
        }),
        _ => false,
    })
}
