//! An instance's replica: what is kept of it for the loss or reboot of its host.
//!
//! Its disks have heads of their own. Beside those it has one head, which always holds its record,
//! and may hold its memory together with all of its disks as they were at that instant:
//!
//! ```text
//! record.json, nap.json    as in its folder
//! note.json                exists with the memory: when that is of
//! commands/, saved/        exist with the memory: as in its folder
//! ```
//!
//! Memory comes with a checkpoint, or with a sleep. That of a sleep is withdrawn before the guest
//! runs again, unless checkpoints are on, since going back to it would undo what the drives have
//! promised. [`duty`] decides what to do next, [`keeper`] does it, and [`still`] is one copy.

mod duty;
mod keeper;
mod still;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use glac_types::SandboxId;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

pub(crate) use self::keeper::keep;
pub(crate) use self::still::{Order, Still};
use crate::layout::InstanceDir;
use crate::mounts::Mount;
use crate::shared::Shared;
use crate::stored;

#[derive(Debug)]
pub(crate) struct Replica {
    host: Arc<Shared>,
    id: SandboxId,
    mounts: Vec<Mount>,
    /// Whether its disks and its sleeping memory go to an object store.
    is_copied: bool,
    /// The time between its checkpoints, and the generation of that wish.
    every: watch::Sender<(u64, Option<Duration>)>,
    /// Whether its head holds memory, or may be about to.
    may_hold_memory: AtomicBool,
    /// Counts the times that its guest's memory has ended.
    lives: AtomicU64,
    report: Mutex<Report>,
    has_keeper: AtomicBool,
    /// It is another host's now, and so is all that the object store has of it.
    is_disowned: AtomicBool,
    /// Its instance is being deleted, so a copy that is under way will fail.
    is_doomed: AtomicBool,
}

/// About the memory in a head.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub taken_at: SystemTime,
    /// What is not a template's or a drive's.
    pub own_bytes: u64,
    /// When the sleep began, if it is of one.
    pub sleeping_since: Option<SystemTime>,
    /// That of the disk server at the time.
    pub(crate) incarnation: String,
}

/// How an instance's checkpoints stand.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// About the newest that is wholly stored.
    pub stored: Option<Note>,
    pub error: Option<String>,
}

impl Replica {
    pub fn new(host: Arc<Shared>, id: SandboxId, mounts: Vec<Mount>) -> Self {
        let is_copied = host.has_object_store && !mounts.iter().any(Mount::is_local);
        let (every, lives, report, has_keeper, is_disowned, is_doomed) = Default::default();
        let may_hold_memory = true.into();
        Self {
            host,
            id,
            mounts,
            is_copied,
            every,
            may_hold_memory,
            lives,
            report,
            has_keeper,
            is_disowned,
            is_doomed,
        }
    }

    pub fn head(&self) -> String {
        head_of(&self.id)
    }

    pub fn every(&self) -> Option<Duration> {
        self.every.borrow().1
    }

    /// Unless a later generation has been heard. Says whether this has turned checkpoints off.
    pub fn set_every(&self, generation: u64, every: Option<Duration>) -> bool {
        let has_changed = self.every.send_if_modified(|now| {
            generation >= now.0 && std::mem::replace(now, (generation, every)).1 != every
        });
        has_changed && every.is_none()
    }

    /// Has its keeper take nothing for done.
    pub fn reconsider(&self) {
        self.every.send_modify(|_| ());
    }

    /// Whether anything is kept of it.
    pub fn is_kept(&self) -> bool {
        (self.is_copied || self.every().is_some()) && !self.is_disowned()
    }

    pub fn doom(&self) {
        self.is_doomed.store(true, Ordering::SeqCst);
    }

    pub fn disown(&self) {
        self.is_disowned.store(true, Ordering::SeqCst);
    }

    pub fn is_disowned(&self) -> bool {
        self.is_disowned.load(Ordering::SeqCst)
    }

    /// Says yes once, as soon as it needs one.
    pub fn needs_keeper(&self) -> bool {
        self.is_kept() && !self.has_keeper.swap(true, Ordering::Relaxed)
    }

    pub fn report(&self) -> Report {
        self.report.lock().clone()
    }

    /// Comes before its guest is stopped or booted.
    pub async fn end_life(&self) -> anyhow::Result<()> {
        self.lives.fetch_add(1, Ordering::Relaxed);
        if self.is_kept() { self.withdraw(false).await } else { Ok(()) }
    }

    /// Comes before a sleeping guest runs again, and after anyone can see that it is about to.
    pub async fn end_sleep(&self) -> anyhow::Result<()> {
        let matters = self.is_copied && self.every().is_none();
        match matters && self.may_hold_memory.load(Ordering::SeqCst) {
            true => self.withdraw(false).await,
            false => Ok(()),
        }
    }

    /// Leaves its head with no memory, and stops any that is on its way there.
    pub async fn withdraw(&self, with_nap: bool) -> anyhow::Result<()> {
        self.may_hold_memory.store(false, Ordering::SeqCst);
        let withdrawn = async {
            if !self.is_copied {
                return Ok(self.host.disks.forget(&self.head()).await?);
            }
            let folder = self.host.layout.scratch_folder()?;
            self.link_records(&InstanceDir(folder.path().into()), with_nap)?;
            anyhow::Ok(self.host.disks.supersede(&self.head(), folder.path()).await?)
        };
        withdrawn.await.inspect_err(|_| self.may_hold_memory.store(true, Ordering::SeqCst))?;
        *self.report.lock() = Report::default();
        Ok(())
    }

    /// Removes all that is kept of it. Its root disk must have been removed.
    pub async fn erase(&self) -> anyhow::Result<()> {
        self.host.disks.remove_disk(&self.memory_disk()).await?;
        if self.is_disowned() {
            return Ok(self.host.disks.let_go(&self.head()).await?);
        }
        self.host.disks.forget(&self.head()).await?;
        Ok(self.host.disks.forget(self.id.as_str()).await?)
    }

    /// The notes of its newest head, and of the newest that is wholly stored.
    pub async fn notes(&self) -> Result<Notes, glac_disk::Error> {
        let standing = self.host.disks.standing(&self.head()).await?;
        let read = |note: Option<String>| stored::decode(note?.as_bytes()).ok();
        let (newest, stored) = (read(standing.note), read(standing.stored_note));
        Ok(Notes { newest, stored, error: standing.error })
    }

    fn memory_disk(&self) -> String {
        memory_disk_of(&self.id)
    }

    fn dir(&self) -> InstanceDir {
        self.host.layout.instance(&self.id)
    }

    fn link_records(&self, to: &InstanceDir, with_nap: bool) -> std::io::Result<()> {
        if with_nap {
            stored::if_present(fs_err::hard_link(self.dir().nap(), to.nap()))?;
        }
        fs_err::hard_link(self.dir().record(), to.record())
    }
}

/// The name of an instance's head.
pub(crate) fn head_of(id: &SandboxId) -> String {
    format!("{id}-state")
}

/// The name of the disk that holds its guest's memory as of the last copy.
pub(crate) fn memory_disk_of(id: &SandboxId) -> String {
    format!("{id}-memory")
}

pub(crate) struct Notes {
    pub newest: Option<Note>,
    pub stored: Option<Note>,
    /// Why the two differ.
    pub error: Option<String>,
}
