//! Being the one active control plane of a database.
//!
//! The leader keeps raising a count in one row. The others watch it, and one takes over when it has
//! stood still for a lease. [`rules`] says when, and the store keeps a deposed leader's writes out.

mod rules;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};
use tokio::time::{sleep, timeout};

use self::rules::{Candidate, Hold, Uptime};
use crate::store::{Seat, Server, Store, Term, is_outage};

/// Timers stand still while the machine is suspended, so none is set for longer than this.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Dropping it ends the term.
#[derive(Debug)]
pub struct Leadership {
    reign: Reign,
    store: Store,
}

impl Leadership {
    /// Waits until this control plane leads, and fails only for what waiting cannot mend.
    ///
    /// A row that names `holder` is taken at once, as left by an earlier run. So no two control
    /// planes that run may have the same one. All must have the same `lease`.
    pub async fn await_turn(
        database_url: &str,
        holder: &str,
        lease: Duration,
    ) -> anyhow::Result<Self> {
        ensure!(!lease.is_zero(), "the lease must be longer than 0 seconds");
        let server = Server::at(database_url)?;
        let candidate = Candidate::new(holder, lease);
        let mut campaign = Campaign { server, holder, lease, candidate, seat: None };
        let mut said = String::new();
        loop {
            let why = match campaign.try_once().await {
                Ok(Ok(leadership)) => return Ok(leadership),
                Ok(Err(why)) => why,
                Err(error) if is_outage(error.as_ref()) => {
                    campaign.candidate.start_over();
                    format!("{} is unavailable: {}", campaign.server, error.root_cause())
                }
                Err(error) => return Err(error).context(format!("opening {}", campaign.server)),
            };
            if why != said {
                tracing::info!("standing by, because {why}");
                said = why;
            }
            sleep(pause(lease) / 2).await;
        }
    }

    /// It rises with each takeover and each restart.
    pub fn term(&self) -> u64 {
        self.reign.0.term.number()
    }

    /// While this is true, no other control plane leads. Once it is false, it stays so.
    pub fn is_held(&self) -> bool {
        !self.reign.0.term.has_ended() && self.reign.0.left().is_some()
    }

    /// Resolves once it is not held: the lease has run out, the term is another's, or the outcome
    /// of a write is unknown. Whatever was read from the store must then be forgotten.
    pub async fn lost(&self) {
        self.reign.0.term.ended().await;
    }

    pub(crate) fn store(&self) -> Store {
        self.store.clone()
    }
}

struct Campaign<'a> {
    server: Arc<Server>,
    holder: &'a str,
    lease: Duration,
    candidate: Candidate,
    seat: Option<Seat>,
}

impl Campaign<'_> {
    /// The inner error is a reason to wait.
    async fn try_once(&mut self) -> anyhow::Result<Result<Leadership, String>> {
        let mut seat = reopen(self.seat.take(), &self.server).await?;
        let row = seat.read().await?;
        let now = uptime();
        let term = match self.candidate.may_take(row.as_ref(), now) {
            true => seat.take(row.as_ref(), self.holder).await?,
            false => None,
        };
        let Some(term) = term.map(Arc::new) else {
            self.seat = Some(seat);
            let leader = row.map_or("another control plane".into(), |row| row.holder);
            return Ok(Err(format!("{leader} leads")));
        };

        let (server, hold) = (self.server.clone(), Hold::new(self.lease, now).into());
        let pulse = Arc::new(Pulse { term: term.clone(), hold, server, lease: self.lease });
        // It beats already, since migrating may take longer than a lease.
        tokio::spawn(pulse.clone().keep(seat));
        let reign = Reign(pulse);
        Ok(tokio::select! {
            biased;
            why = term.ended() => Err(why.into()),
            store = Store::open_for(&term, &self.server) => Ok(Leadership { reign, store: store? }),
        })
    }
}

/// Ends the term when it is dropped.
#[derive(Debug)]
struct Reign(Arc<Pulse>);

impl Drop for Reign {
    fn drop(&mut self) {
        self.0.term.end("it has stepped down");
    }
}

#[derive(Debug)]
struct Pulse {
    term: Arc<Term>,
    /// The clock is read under this lock, so that a hold that was seen to be over is not renewed.
    hold: Mutex<Hold>,
    server: Arc<Server>,
    lease: Duration,
}

impl Pulse {
    fn left(&self) -> Option<Duration> {
        self.hold.lock().left(uptime())
    }

    async fn keep(self: Arc<Self>, seat: Seat) {
        tokio::select! {
            biased;
            _ = self.term.ended() => {}
            () = self.run_out() => self.term.end("the database took no beat for a whole lease"),
            () = self.beat(seat) => {}
        }
        let why = self.term.ended().await;
        tracing::warn!(term = self.term.number(), "this control plane no longer leads: {why}");
    }

    async fn run_out(&self) {
        while let Some(left) = self.left() {
            sleep(left.min(LONGEST_PAUSE)).await;
        }
    }

    async fn beat(&self, seat: Seat) {
        let (mut seat, mut count) = (Some(seat), 0);
        loop {
            sleep(pause(self.lease)).await;
            let was_well = seat.is_some();
            let attempt = async {
                let (mut seat, sent) = (reopen(seat.take(), &self.server).await?, uptime());
                count = seat.beat(&self.term, count).await?;
                self.hold.lock().renew(sent, uptime());
                anyhow::Ok(seat)
            };
            // That leaves time to try again on a new connection.
            let outcome = timeout(self.lease / 2, attempt).await;
            match outcome.unwrap_or_else(|_| Err(anyhow!("it does not answer"))) {
                Ok(kept) => seat = Some(kept),
                Err(error) if was_well && !self.term.has_ended() => {
                    tracing::warn!("{} is unavailable: {}", self.server, error.root_cause());
                }
                Err(_) => {}
            }
        }
    }
}

async fn reopen(kept: Option<Seat>, server: &Arc<Server>) -> anyhow::Result<Seat> {
    match kept {
        Some(seat) => Ok(seat),
        None => Ok(Seat::open(server).await?),
    }
}

/// Between two beats.
fn pause(lease: Duration) -> Duration {
    (lease / 10).min(LONGEST_PAUSE)
}

/// Unlike `Instant`, this counts the time for which the machine was suspended.
fn uptime() -> Uptime {
    clock_gettime(ClockId::Boottime).try_into().expect("the time since boot is not negative")
}
