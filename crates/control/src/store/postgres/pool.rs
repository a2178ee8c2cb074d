//! Sessions that are kept for the next statement, and replaced when they are lost.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sqlx::any::AnyStatement;
use sqlx::{Result, SqlStr};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::session::Session;
use super::{Request, Server, Step, Term, is_outage, outage};

/// How long a statement may queue behind others that the server is at work on.
const LONGEST_QUEUE: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub enum Role {
    /// Each of its transactions sees one instant, as SQLite's do.
    Reader,
    Writer(Option<Arc<Term>>),
}

#[derive(Debug)]
pub struct Pool {
    server: Arc<Server>,
    role: Role,
    places: Arc<Semaphore>,
    idle: Mutex<Vec<Session>>,
}

/// A session, which goes back to its pool when this is dropped.
#[derive(Debug)]
pub struct Loan {
    pool: Arc<Pool>,
    lent: Option<(Session, OwnedSemaphorePermit)>,
}

impl Pool {
    pub fn new(server: &Arc<Server>, role: Role, size: usize) -> Arc<Self> {
        let places = Arc::new(Semaphore::new(size));
        Arc::new(Self { server: server.clone(), role, places, idle: Mutex::default() })
    }

    /// A read takes one round trip. A write gets a transaction, so that one which is held up in
    /// the network cannot land after its sender has been told that it failed.
    pub async fn run(self: &Arc<Self>, request: Request) -> Result<Vec<Step>> {
        if let Role::Reader = self.role {
            return self.lend().await?.session().run(request).await;
        }
        let mut loan = self.begin().await?;
        let steps = loan.session().run(request).await?;
        loan.commit().await.map(|()| steps)
    }

    pub async fn prepare(self: &Arc<Self>, sql: SqlStr) -> Result<AnyStatement> {
        self.lend().await?.session().prepare(sql).await
    }

    pub async fn begin(self: &Arc<Self>) -> Result<Loan> {
        let begin = match self.role {
            Role::Reader => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
            Role::Writer(_) => "BEGIN",
        };
        let mut loan = self.lend().await?;
        loan.session().begin(begin).await.map(|()| loan)
    }

    async fn lend(self: &Arc<Self>) -> Result<Loan> {
        let place = tokio::select! {
            biased;
            place = timeout(LONGEST_QUEUE, self.places.clone().acquire_owned()) => {
                place.map_err(|_| outage("it is too busy"))?.expect("it is never closed")
            }
            () = self.server.unreachable.notified() => return Err(outage("it cannot be reached")),
        };
        self.term().map_or(Ok(()), Term::check)?;
        let kept = {
            let mut idle = self.idle.lock();
            idle.retain(|session| !session.is_presumed_lost());
            idle.pop()
        };
        let session = match kept {
            Some(session) => session,
            None => Box::pin(self.connect()).await?,
        };
        Ok(Loan { pool: self.clone(), lent: Some((session, place)) })
    }

    async fn connect(&self) -> Result<Session> {
        let mut session = Session::open(&self.server).await?;
        if let Some(term) = self.term() {
            term.become_the_writer(&mut session).await?;
        }
        Ok(session)
    }

    fn term(&self) -> Option<&Term> {
        match &self.role {
            Role::Reader => None,
            Role::Writer(term) => term.as_deref(),
        }
    }
}

impl Loan {
    pub fn session(&mut self) -> &mut Session {
        &mut self.lent.as_mut().expect("it is there until the drop").0
    }

    /// If the answer is lost, nobody here knows what is stored: usage would be written twice, or a
    /// key be stored and not known. That ends the term, and the next begins by reading everything.
    pub async fn commit(mut self) -> Result<()> {
        self.pool.term().map_or(Ok(()), Term::check)?;
        let committed = self.session().commit().await;
        if let (Err(error), Some(term)) = (&committed, self.pool.term())
            && is_outage(error)
        {
            term.end("the database did not say whether it committed a write");
        }
        committed
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let Some((mut session, place)) = self.lent.take() else { return };
        if session.is_ready() {
            self.pool.idle.lock().push(session);
        } else if let Ok(runtime) = Handle::try_current() {
            let pool = self.pool.clone();
            runtime.spawn(async move {
                if session.settle().await.is_ok() {
                    pool.idle.lock().push(session);
                }
                drop(place);
            });
        }
    }
}
