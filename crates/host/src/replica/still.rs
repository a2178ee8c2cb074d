//! One copy of an instance's memory, disks and commands, from getting ready for it to its head.

use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::{Instant, SystemTime};

use anyhow::ensure;
use glac_disk::{Contents, NOTE, TakenCapture};
use glac_vmm::{Capture, Increment, PageHashes};
use tempfile::TempDir;

use super::{Note, Replica};
use crate::commands::{Commands, Inheritance};
use crate::guest::Guest;
use crate::layout::{InstanceDir, modules_in};
use crate::mounts::all_disks_of;
use crate::stored;

/// One that is ready to be taken.
#[derive(Debug)]
pub struct Order {
    work: Work,
    disks: glac_disk::Capture,
    hashes: PageHashes,
}

/// One that needs nothing more of its guest.
#[derive(Debug)]
pub struct Still {
    pub paused_at: Instant,
    work: Work,
    disks: TakenCapture,
    memory: Increment,
    commands: Inheritance,
    taken_at: SystemTime,
}

/// A folder for its changed pages, and in that, one for the files of its head.
#[derive(Debug)]
struct Work(TempDir);

impl Work {
    fn new(replica: &Replica) -> std::io::Result<Self> {
        let work = Self(replica.host.layout.scratch_folder()?);
        fs_err::create_dir_all(work.head().saved()).map(|()| work)
    }

    fn head(&self) -> InstanceDir {
        InstanceDir(self.0.path().join("head"))
    }

    fn path(&self) -> PathBuf {
        self.0.path().into()
    }
}

impl Replica {
    pub(super) async fn order(&self) -> anyhow::Result<Order> {
        self.host.layout.check_room()?;
        self.host.settle(&self.id, &self.mounts).await?;
        let work = Work::new(self)?;
        Ok(Order { disks: self.get_ready(&work).await?, work, hashes: PageHashes::default() })
    }

    /// Takes one of a saved instance. It fails if that wakes first.
    pub(super) async fn take_saved(
        &self,
        commands: &Commands,
        hashes: PageHashes,
    ) -> anyhow::Result<Still> {
        self.host.layout.check_room()?;
        let (work, saved) = (Work::new(self)?, self.dir().saved());
        let (capture, head, dir) = (Capture::open(&saved)?, work.head(), work.path());
        let taken_at = capture.taken_at();
        fs_err::hard_link(modules_in(&saved), modules_in(&head.saved()))?;
        self.link_records(&head, true)?;
        let sift = move || capture.increment(&dir, &head.saved(), hashes);
        let memory = tokio::task::spawn_blocking(sift).await??;
        let (disks, commands) =
            (self.get_ready(&work).await?.take().await?, commands.inheritance()?);
        ensure!(Capture::open(&saved)?.taken_at() == taken_at, "it has woken");
        Ok(Still { paused_at: Instant::now(), work, disks, memory, commands, taken_at })
    }

    /// Makes it the head, durably on this host. Gives the hashes for the next.
    pub(super) async fn develop(
        &self,
        still: Still,
        memory_bytes: u64,
    ) -> anyhow::Result<(Note, PageHashes)> {
        let Still { work, disks: taken, memory, commands, taken_at, .. } = still;
        let (disks, head, name) = (&self.host.disks, work.head(), self.memory_disk());
        let note = Note {
            taken_at,
            own_bytes: memory.own_bytes + disks.own_bytes(self.id.as_str()),
            sleeping_since: stored::read::<crate::sleep::Nap>(&head.nap())?.map(|nap| nap.since),
            incarnation: disks.incarnation()?,
        };
        let mut hashes = PageHashes::default();
        let prepare = async {
            if memory.is_first {
                let zeros = work.path().join("zeros");
                fs_err::File::create(&zeros)?.set_len(memory_bytes)?;
                disks.create_from_file(&name, memory.base.as_ref().unwrap_or(&zeros)).await?;
            }
            let copy = disks.path(&name);
            let apply = move || memory.apply(&fs_err::File::options().write(true).open(copy)?);
            hashes = tokio::task::spawn_blocking(apply).await??;
            commands.write(head.commands()).await?;
            anyhow::Ok(fs_err::write(head.0.join(NOTE), stored::encode(&note))?)
        };
        taken.store_with(prepare).await?;
        Ok((note, hashes))
    }

    async fn get_ready(&self, work: &Work) -> anyhow::Result<glac_disk::Capture> {
        let contents = Contents {
            disks: all_disks_of(&self.id, &self.mounts),
            folder: work.head().0.into(),
            disks_as_files: [(format!("saved/{}", Capture::MEMORY), self.memory_disk())].into(),
        };
        let ready = self.host.disks.checkpoint(&self.head(), contents).await?;
        // From here on a withdrawal fails it. Whether that is needed is seen after this.
        self.may_hold_memory.store(true, Ordering::SeqCst);
        ensure!(self.is_kept(), "its checkpoints have been turned off");
        Ok(ready)
    }
}

impl Order {
    /// Has it take only what has changed since the copy that gave these.
    pub fn since(self, hashes: PageHashes) -> Self {
        Self { hashes, ..self }
    }

    /// Whatever comes of it, the guest may be left paused.
    pub async fn take(
        self,
        replica: &Replica,
        guest: &Guest,
        commands: &Commands,
    ) -> anyhow::Result<Still> {
        let (Self { work, disks, hashes }, is_asleep) = (self, guest.agent().is_asleep());
        ensure!(is_asleep || replica.every().is_some(), "it has woken");
        let (dir, outline) = (work.path(), work.head().saved());
        fs_err::hard_link(modules_in(&replica.dir().run().0), modules_in(&outline))?;
        replica.link_records(&work.head(), is_asleep)?;
        let paused = guest.vm.pause().await?;
        paused.drain().await?;
        let (memory, disks) = tokio::join!(paused.increment(&dir, &outline, hashes), disks.take());
        let (paused_at, taken_at, commands) =
            (paused.since(), paused.at(), commands.inheritance()?);
        Ok(Still { paused_at, work, disks: disks?, memory: memory?, commands, taken_at })
    }
}
