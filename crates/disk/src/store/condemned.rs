//! The objects that this host has told a [joint sweep](super::joint_sweep) it does not need.
//!
//! Some other host may be deleting them. So until they are pardoned, or their time is up, none is
//! uploaded or put in the cache. They are listed in `DIR/condemned.json`, as a [`Record`].

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{RwLock, RwLockReadGuard};
use serde::{Deserialize, Serialize};

use super::digest::Digest;
use super::folder::{self, Folder};
use crate::error::{Error, Result};
use crate::tenure::{Tenure, boot_id};

const FILE: &str = "condemned.json";
const VERSION: u32 = 1;

/// How long a sentence lasts without a pardon.
pub const TERM: Duration = Duration::from_mins(5);

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    boot: String,
    sentences: Sentences,
}

/// Each sweep has its own, so that one's pardon does not free what an earlier may still delete.
#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Sentences {
    by_sweep: BTreeMap<u64, Sentence>,
    /// The sweep that the next pardon is for.
    latest: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Sentence {
    /// On the clock of [`Tenure::now`].
    until: Duration,
    digests: Arc<HashSet<Digest>>,
}

impl Sentences {
    pub fn is_empty(&self) -> bool {
        self.by_sweep.is_empty()
    }

    pub fn contains(&self, digest: &Digest) -> bool {
        self.by_sweep.values().any(|sentence| sentence.digests.contains(digest))
    }

    pub fn of(&self, sweep: u64) -> Arc<HashSet<Digest>> {
        self.by_sweep.get(&sweep).map(|sentence| sentence.digests.clone()).unwrap_or_default()
    }

    pub fn with(mut self, sweep: u64, more: &[Digest]) -> Self {
        let digests = Arc::new(self.of(sweep).iter().chain(more).copied().collect());
        self.by_sweep.insert(sweep, Sentence { until: Tenure::now() + TERM, digests });
        Self { latest: Some(sweep), ..self }
    }

    pub fn pardoned(mut self) -> Self {
        self.latest.take().and_then(|sweep| self.by_sweep.remove(&sweep));
        self
    }

    fn in_force(&self) -> Self {
        let mut sentences = self.clone();
        sentences.by_sweep.retain(|_, sentence| Tenure::now() < sentence.until);
        sentences
    }
}

#[derive(Default)]
pub struct Condemned(RwLock<State>);

#[derive(Default)]
struct State {
    sentences: Sentences,
    changes: u64,
}

/// How things stood before an object was fetched or uploaded.
pub struct Watch<'a> {
    condemned: &'a Condemned,
    sentences: Sentences,
    changes: u64,
}

/// Nothing is condemned while this is held.
pub struct Assurance<'a> {
    _state: RwLockReadGuard<'a, State>,
}

impl Condemned {
    pub fn load(&self, dir: &Path) -> Result<()> {
        let path = dir.join(FILE);
        let Some(bytes) = folder::if_present(fs_err::read(&path))? else { return Ok(()) };
        let record = serde_json::from_slice::<Record>(&bytes).ok();
        let record = record.filter(|record| record.version == VERSION);
        let Record { boot, mut sentences, .. } =
            record.ok_or_else(|| Error::unreadable(path.display()))?;
        if boot != boot_id()? {
            // They were passed before this boot began.
            sentences.by_sweep.values_mut().for_each(|sentence| sentence.until = TERM);
        }
        self.set(sentences);
        Ok(())
    }

    pub fn in_force(&self) -> Sentences {
        self.0.read().sentences.in_force()
    }

    /// For this process only.
    pub fn set(&self, sentences: Sentences) {
        let mut state = self.0.write();
        *state = State { sentences, changes: state.changes + 1 };
    }

    /// Durably.
    pub fn record(&self, sentences: Sentences, dir: &Path, dirs: &Folder) -> Result<()> {
        let record = Record { version: VERSION, boot: boot_id()?, sentences };
        if record.sentences.is_empty() {
            folder::remove_if_present(&dir.join(FILE))?;
        } else {
            dirs.durable_draft(&serde_json::to_vec(&record)?)?.place(&dir.join(FILE))?;
            folder::sync_directory(dir)?;
        }
        self.set(record.sentences);
        Ok(())
    }

    pub fn check_upload(&self, digest: Digest) -> Result<()> {
        match self.in_force().contains(&digest) {
            true => Err(Error::swept(digest)),
            false => Ok(()),
        }
    }

    pub fn watch(&self) -> Watch<'_> {
        let state = self.0.read();
        Watch { condemned: self, sentences: state.sentences.in_force(), changes: state.changes }
    }
}

impl Watch<'_> {
    /// Whether an object that the store had meanwhile is sure to be there still, with all that it
    /// refers to. That is what its being in the cache would say.
    pub fn assure(&self, digest: Digest, bytes: &[u8]) -> Option<Assurance<'_>> {
        let is_safe = self.sentences.is_empty()
            || !self.sentences.contains(&digest) && digest == Digest::of(bytes);
        let state = self.condemned.0.read();
        (is_safe && state.changes == self.changes).then_some(Assurance { _state: state })
    }
}
