//! The task that keeps a replica up to date. It watches its instance, and never wakes it.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use glac_disk::Replication;
use glac_types::{SandboxStatus, SleepTier};
use glac_vmm::PageHashes;
use tokio::time::sleep_until;

use super::duty::{self, Duty, Seen};
use super::{Note, Replica};
use crate::error::internal;
use crate::instance::{Instance, Status};
use crate::sleep::instant_of;

const RETRY_AFTER: Duration = Duration::from_secs(2);

/// How often it asks whether a checkpoint has been stored: first soon, and then less and less.
const ASK_EVERY: (Duration, Duration) = (Duration::from_millis(20), Duration::from_secs(2));

struct Keeper {
    replica: Arc<Replica>,
    instance: Instance,
    shown: Option<Seen>,
    /// Of the memory in this life of the guest's.
    hashes: Option<(u64, PageHashes)>,
    life: u64,
    began_at: Instant,
    /// Whether the last duty is still to be done, and why, if that is worth telling.
    has_failed: bool,
    failure: Option<String>,
    /// When to ask next, and how long the last wait was.
    asking: Option<(Instant, Duration)>,
    is_replicated: bool,
}

/// Ends with the instance.
pub async fn keep(replica: Arc<Replica>, instance: Instance) {
    let (mut statuses, mut wishes) = (instance.statuses(), replica.every.subscribe());
    let (shown, hashes, life, has_failed, failure, asking, is_replicated) = Default::default();
    let began_at = Instant::now();
    let mut keeper = Keeper {
        replica,
        instance,
        shown,
        hashes,
        life,
        began_at,
        has_failed,
        failure,
        asking,
        is_replicated,
    };
    if statuses.wait_for(|status| seen(status).is_some()).await.is_ok() {
        keeper.shown = keeper.ask().await.and_then(|note| note.sleeping_since).map(asleep_since);
    }
    loop {
        let is = seen(&statuses.borrow_and_update());
        let duty = is
            .filter(|_| !keeper.replica.is_disowned())
            .and_then(|is| keeper.next(is, wishes.borrow_and_update().1));
        tokio::select! {
            biased;
            changed = statuses.changed() => if changed.is_err() { break },
            _ = wishes.changed(), if is.is_some() => keeper.shown = None,
            () = at(keeper.asking.map(|(at, _)| at)) => drop(keeper.ask().await),
            () = at(duty.map(|(_, at)| at)) => {
                if let (Some(is), Some((duty, _))) = (is, duty) {
                    // On the heap, since every sleeper has this task.
                    Box::pin(keeper.perform(duty, is)).await;
                }
            }
        }
        keeper.shed_copy(is).await;
    }
    // A copy may have been under way when the instance was erased.
    let _ = keeper.replica.erase().await;
}

impl Keeper {
    fn next(&mut self, is: Seen, every: Option<Duration>) -> Option<(Duty, Instant)> {
        let life = self.replica.lives.load(Ordering::Relaxed);
        if std::mem::replace(&mut self.life, life) != life {
            self.shown = None;
        }
        let (duty, wait) = duty::next(is, self.shown, every, self.replica.is_copied)?;
        let due = match is {
            Seen::Running => self.began_at + wait,
            Seen::Asleep { since, .. } => instant_of(since + wait),
        };
        let rest = if self.has_failed { RETRY_AFTER } else { Duration::ZERO };
        Some((duty, due.max(self.began_at + rest)))
    }

    async fn perform(&mut self, duty: Duty, is: Seen) {
        self.began_at = Instant::now();
        let outcome = self.attempt(duty, is).await;
        self.shown = outcome.as_ref().ok().copied();
        // What fails because the instance has moved on is no failure.
        let has_moved_on = seen(&self.instance.status()) != Some(is)
            || self.replica.lives.load(Ordering::Relaxed) != self.life
            || !self.replica.is_kept();
        let is_refusal = |error: &anyhow::Error| error.is::<glac_types::Error>();
        self.has_failed = outcome.is_err() && !has_moved_on;
        let is_doomed = self.replica.is_doomed.load(Ordering::SeqCst);
        self.failure = match outcome {
            Err(error) if has_moved_on || is_doomed || is_refusal(&error) => None,
            Err(error) if self.failure.is_some() => {
                tracing::debug!(sandbox = %self.replica.id, "{error:#}");
                self.failure.take()
            }
            Err(error) => {
                Some(internal(error.context(format!("copying {}", self.replica.id))).message)
            }
            Ok(_) => None,
        };
        self.asking = self.replica.every().map(|_| (Instant::now(), ASK_EVERY.0));
        if self.asking.is_none() {
            self.replica.report.lock().error.clone_from(&self.failure);
        }
    }

    /// Gives what the head shows afterwards.
    async fn attempt(&mut self, duty: Duty, is: Seen) -> anyhow::Result<Seen> {
        let Self { replica, instance, life, .. } = self;
        if replica.is_copied && !self.is_replicated {
            // Its record goes first. Memory takes longer, and its disks are of no use without.
            if replica.notes().await.map_or(true, |notes| notes.newest.is_none()) {
                replica.withdraw(is != Seen::Running).await?;
            }
            replica.host.disks.replicate(replica.id.as_str(), Replication::Async).await?;
            self.is_replicated = true;
        }
        let mut hashes = || {
            let hashes = self.hashes.as_mut().filter(|(of, _)| of == life);
            hashes.map(|(_, hashes)| std::mem::take(hashes)).unwrap_or_default()
        };
        let still = match duty {
            Duty::Withdraw => return replica.withdraw(is != Seen::Running).await.map(|()| is),
            Duty::CopySaved => replica.take_saved(instance.command_table(), hashes()).await?,
            Duty::Checkpoint => {
                let order = replica.order().await?;
                instance.checkpoint(order.since(hashes())).await?
            }
        };
        self.hashes.get_or_insert_default();
        let (note, hashes) = replica.develop(still, instance.limits().memory_bytes).await?;
        self.hashes = Some((*life, hashes));
        // A VM may have fallen asleep or woken meanwhile.
        let taken_as = note.sleeping_since.map_or(Seen::Running, asleep_since);
        Ok(if duty == Duty::CopySaved { is } else { taken_as })
    }

    /// Brings the report up to date, and gives the newest note.
    async fn ask(&mut self) -> Option<Note> {
        let notes = self.replica.notes().await;
        let is_settled = notes.as_ref().is_ok_and(|notes| notes.newest == notes.stored);
        let wait = self.asking.map_or(ASK_EVERY.0, |(_, wait)| ASK_EVERY.1.min(wait * 3 / 2));
        self.asking =
            self.replica.every().filter(|_| !is_settled).map(|_| (Instant::now() + wait, wait));
        let (notes, mut report) = (notes.ok()?, self.replica.report.lock());
        // One that has been withdrawn no longer counts, even if the store has yet to hear of that.
        report.stored = notes.newest.as_ref().and(notes.stored);
        report.error = self.failure.clone().or(notes.error);
        notes.newest
    }

    /// Lets go of the copy of its memory when no increment is likely to follow.
    async fn shed_copy(&mut self, is: Option<Seen>) {
        let is_deep = matches!(is, Some(Seen::Asleep { tier, .. }) if tier != SleepTier::Paused);
        let is_spent = !self.replica.is_kept() || (is_deep && self.replica.every().is_none());
        if self.hashes.take_if(|(of, _)| is_spent || *of != self.life).is_some() {
            let _ = self.replica.host.disks.remove_disk(&self.replica.memory_disk()).await;
            self.replica.host.garbage.notify_one();
        }
    }
}

/// `None` while it is neither running nor at rest with a disk of its own.
fn seen(status: &Status) -> Option<Seen> {
    match (status.status, status.sleep_tier, status.sleeping_since) {
        (SandboxStatus::Running, ..) => Some(Seen::Running),
        (_, Some(tier), Some(since)) if status.image.is_some() => {
            Some(Seen::Asleep { tier, since })
        }
        _ => None,
    }
}

fn asleep_since(since: std::time::SystemTime) -> Seen {
    Seen::Asleep { tier: SleepTier::Saved, since }
}

async fn at(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time.into()).await,
        None => pending().await,
    }
}
