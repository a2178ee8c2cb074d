//! Mark and sweep in an object store that several hosts share. Someone else conducts it:
//!
//! 1. One host *lists* the objects that no head there reaches.
//! 2. Every host *condemns* those of a batch that nothing of its own refers to.
//! 3. The first reads the heads that have come since, and *deletes* what all have condemned and
//!    none of those reaches.
//! 4. Every host *pardons*, and the next batch begins at 2.
//!
//! A host that has condemned an object can come to refer to it in three ways, and each is closed
//! until the pardon. It can make it again, but [not upload it](super::condemned). It can find it, or
//! a page above it, in its cache, which is therefore emptied of all that is not referred to. And it
//! can [adopt](super::adopt) a head that reaches it. So after step 2 no new head reaches it, and
//! step 3 sees all the old ones.
//!
//! Steps 2 and 3 cost as much for one object as for many, so batches should be large. An object
//! crosses as `SWEEP:DIGEST`, where the first part tells one listing from any other.

use std::collections::HashSet;
use std::time::Duration;

use super::Store;
use super::adopt::no_store;
use super::collect::Marks;
use super::condemned::TERM;
use super::digest::Digest;
use super::folder::random;
use super::sweep::{BATCH, Seen};
use crate::bucket::Version;
use crate::error::{Error, Result};
use crate::tenure::Tenure;

/// How long after a batch can first have been condemned a delete may begin. The rest of the term
/// is for the request's own minute, a minute of lateness, and one to spare.
const WINDOW: Duration = TERM.saturating_sub(Duration::from_mins(3));

/// What the listing host remembers of its sweep.
pub(super) struct Lead {
    sweep: u64,
    /// These reach nothing that was listed.
    heads: HashSet<(String, Version)>,
    /// For beginning a delete of the current batch, on the clock of [`Tenure::now`].
    pub deadline: Duration,
}

impl Store {
    pub fn list_garbage(&self) -> Result<Vec<String>> {
        let bucket = self.bucket().ok_or_else(no_store)?;
        bucket.check_identity()?;
        let mut heads = Seen::new();
        self.read_heads(&bucket, &mut heads, |_| true)?;
        let kept = self.mark_in_store(Marks::default(), heads.values())?.kept;
        let garbage = bucket.list_objects(|digest| !kept.contains(digest))?;
        // The pages of other hosts' heads are of no further use here.
        self.commons.chores.garbage.ring();

        let (sweep, heads) = (random()?, heads.into_keys().collect());
        *self.lead.lock() = Some(Lead { sweep, heads, deadline: Tenure::now() + WINDOW });
        Ok(encode(sweep, &garbage))
    }

    /// Gives those that nothing on this host refers to.
    pub fn condemn(&self, batch: &[String]) -> Result<Vec<String>> {
        let Some((sweep, mut digests)) = decode(batch)? else { return Ok(Vec::new()) };
        let bucket = self.bucket().ok_or_else(no_store)?;
        self.drop_withdrawn(&bucket)?;

        let (_turn, condemned) = (self.sentencing.lock(), &self.commons.objects.remote.condemned);
        let (alone, before) = (self.hold_off_storing(), condemned.in_force());
        // All are held from the instant of the marks, which only later show which need not be.
        condemned.set(before.clone().with(sweep, &digests));
        let marks = self.collect_alone(&alone);
        drop(alone);
        let sentenced = marks.and_then(|(_, marks)| {
            let kept = self.mark_in_store(marks, [].iter())?.kept;
            digests.retain(|digest| !kept.contains(digest));
            condemned.record(before.clone().with(sweep, &digests), &self.dir, self.folder())
        });
        sentenced.inspect_err(|_| condemned.set(before))?;
        Ok(encode(sweep, &digests))
    }

    /// Every host must have condemned these, since this one listed them or last pardoned.
    pub fn delete_condemned(&self, batch: &[String]) -> Result<()> {
        let Some((sweep, mut digests)) = decode(batch)? else { return Ok(()) };
        let bucket = self.bucket().ok_or_else(no_store)?;
        let too_late = || Error::other("this sweep has taken too long, or is over; begin another");
        // Held throughout, so that neither a pardon nor a repeated call overtakes a delete.
        let mut slot = self.lead.lock();
        // A request that fails may yet take effect, so the sweep goes on only after a success.
        let lead = slot.take_if(|lead| lead.sweep == sweep).ok_or_else(too_late)?;

        let mut heads = Seen::new();
        self.read_heads(&bucket, &mut heads, |key| !lead.heads.contains(key))?;
        let kept = self.mark_in_store(Marks::default(), heads.values())?.kept;
        let own = self.commons.objects.remote.condemned.in_force().of(sweep);
        digests.retain(|digest| own.contains(digest) && !kept.contains(digest));
        for digests in digests.chunks(BATCH) {
            self.tenure()?;
            if Tenure::now() >= lead.deadline {
                return Err(too_late());
            }
            bucket.delete_objects(digests)?;
        }
        *slot = Some(lead);
        Ok(())
    }

    /// Frees what the latest sweep has condemned, of which no delete may still be on its way.
    pub fn pardon(&self) -> Result<()> {
        let (mut lead, _turn) = (self.lead.lock(), self.sentencing.lock());
        let condemned = &self.commons.objects.remote.condemned;
        condemned.record(condemned.in_force().pardoned(), &self.dir, self.folder())?;
        lead.iter_mut().for_each(|lead| lead.deadline = Tenure::now() + WINDOW);
        Ok(())
    }
}

fn encode(sweep: u64, digests: &[Digest]) -> Vec<String> {
    digests.iter().map(|digest| format!("{sweep:016x}:{digest}")).collect()
}

/// `None` if the batch is empty.
fn decode(batch: &[String]) -> Result<Option<(u64, Vec<Digest>)>> {
    let (mut first, mut digests) = (None, Vec::with_capacity(batch.len()));
    for text in batch {
        let digest = text.split_once(':').and_then(|(sweep, digest)| {
            let sweep = u64::from_str_radix(sweep, 16).ok()?;
            Digest::parse(digest).filter(|_| *first.get_or_insert(sweep) == sweep)
        });
        digests.push(digest.ok_or_else(|| {
            Error::other(format!("`{text:.100}` is not from this sweep's list of garbage"))
        })?);
    }
    Ok(first.map(|sweep| (sweep, digests)))
}
