//! The row that says which control plane leads, and the guard on that one's writes.
//!
//! Its table is no migration's, because only a leader may migrate. Every version of Glac must
//! understand it, so it never changes.

use std::sync::Arc;

use sqlx::{Result, query};
use tokio::sync::watch;

use super::session::Session;
use super::{Server, WRITER_LOCK, outage};

/// The lock is there because two that make a table at once may fail, even with `IF NOT EXISTS`.
const CREATE: &str = "SELECT pg_advisory_xact_lock(x'676c6163'::INTEGER, 1);
    CREATE TABLE IF NOT EXISTS leadership (
        id BIGINT PRIMARY KEY CHECK (id = 1),
        term BIGINT NOT NULL,
        holder TEXT NOT NULL,
        beat BIGINT NOT NULL
    )";

const DEPOSED: &str = "another control plane has taken over";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SeatRow {
    pub term: i64,
    pub holder: String,
    /// Counts from 0 in each term.
    pub beat: i64,
}

/// A connection of its own to that row, so that no queue of calls can delay a beat.
#[derive(Debug)]
pub struct Seat(Session);

impl Seat {
    pub async fn open(server: &Arc<Server>) -> Result<Self> {
        Session::open(server).await.map(Self)
    }

    /// It is an error if this Glac could not lead, because the schema is a later one's.
    pub async fn read(&mut self) -> anyhow::Result<Option<SeatRow>> {
        self.0.version().await?;
        if !self.0.holds("SELECT to_regclass('leadership') IS NOT NULL").await? {
            self.0.execute(CREATE).await?;
        }
        let row = self.0.rows("SELECT term, holder, beat FROM leadership").await?.pop();
        Ok(row.map(|(term, holder, beat)| SeatRow { term, holder, beat }))
    }

    /// Begins the next term, unless the row is no longer as it was `seen`.
    pub async fn take(&mut self, seen: Option<&SeatRow>, holder: &str) -> Result<Option<Term>> {
        let (term, beat) = seen.map_or((0, 0), |row| (row.term, row.beat));
        let take = query(
            "INSERT INTO leadership VALUES (1, $1 + 1, $3, 0)
             ON CONFLICT (id) DO UPDATE SET term = $1 + 1, holder = $3, beat = 0
             WHERE leadership.term = $1 AND leadership.beat = $2 RETURNING term",
        );
        let taken = self.0.rows(take.bind(term).bind(beat).bind(holder)).await?.pop();
        Ok(taken.map(|(number,)| Term { number, holder: holder.into(), end: Default::default() }))
    }

    /// Gives the new count, or ends the term if the row is another's. So does a row that is behind
    /// the `last` count: the database is then a replica or a backup that lacks some of the term.
    pub async fn beat(&mut self, term: &Term, last: i64) -> Result<i64> {
        let beat = query(
            "UPDATE leadership SET beat = beat + 1
             WHERE term = $1 AND holder = $2 AND beat >= $3 RETURNING beat",
        );
        let row = self.0.rows(beat.bind(term.number).bind(&term.holder).bind(last)).await?.pop();
        row.map(|(beat,)| beat).ok_or_else(|| {
            term.end("another control plane has taken over, or the database has gone back");
            outage(DEPOSED)
        })
    }
}

/// One control plane's time as leader.
#[derive(Debug)]
pub struct Term {
    number: i64,
    /// A replica that was behind may give out a number again, so that alone is not enough.
    holder: String,
    end: watch::Sender<Option<&'static str>>,
}

impl Term {
    pub fn number(&self) -> u64 {
        self.number as u64
    }

    /// For good. The first reason is the one that is kept.
    pub fn end(&self, why: &'static str) {
        self.end.send_modify(|end| *end = end.or(Some(why)));
    }

    pub fn has_ended(&self) -> bool {
        self.end.borrow().is_some()
    }

    /// Waits for its end, and gives the reason.
    pub async fn ended(&self) -> &'static str {
        let mut end = self.end.subscribe();
        let why = end.wait_for(Option::is_some).await.ok().and_then(|why| *why);
        why.expect("the sender is here, and has a reason")
    }

    pub(super) fn check(&self) -> Result<()> {
        self.end.borrow().map_or(Ok(()), |why| Err(outage(why)))
    }

    /// Ends the session that wrote until now, and takes its lock. Having the lock proves that that
    /// session is over, and any older leader that gets it later fails the check which follows.
    pub(super) async fn become_the_writer(&self, session: &mut Session) -> Result<()> {
        self.confirm(session).await?;
        let end_others = query(
            "SELECT pg_terminate_backend(pid) FROM pg_locks
             WHERE locktype = 'advisory' AND mode = 'ExclusiveLock'
                AND (classid::BIGINT, objid::BIGINT, objsubid) = (0, $1, 1)
                AND database = (SELECT oid FROM pg_database WHERE datname = current_database())",
        );
        session.execute(end_others.bind(WRITER_LOCK)).await?;
        session.execute(query("SELECT pg_advisory_lock($1)").bind(WRITER_LOCK)).await?;
        self.confirm(session).await
    }

    async fn confirm(&self, session: &mut Session) -> Result<()> {
        let is_ours = query("SELECT COUNT(*) > 0 FROM leadership WHERE term = $1 AND holder = $2");
        if !session.holds(is_ours.bind(self.number).bind(&self.holder)).await? {
            self.end(DEPOSED);
        }
        self.check()
    }
}
