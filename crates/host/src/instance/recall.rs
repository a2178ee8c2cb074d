//! Bringing an instance back from its replica, after its host was lost or has rebooted, or on another.
//!
//! Each step can be made again, and the last one is what ends the need for them.

use std::time::SystemTime;

use glac_disk::NOTE;
use glac_vmm::Vm;

use super::jobs::Jobs;
use crate::layout::InstanceDir;
use crate::mounts::outlast_outage;
use crate::replica::Note;
use crate::sponsor::News;
use crate::stored;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Recalled {
    No,
    WithMemory,
    /// It was running, and has only its disks.
    ToBoot,
    Stopped,
}

#[derive(Debug, thiserror::Error)]
#[error("its checkpoint cannot be loaded")]
struct Unloadable;

impl Jobs {
    /// It waits for as long as the object store is down, since starting afresh would overwrite what
    /// is there.
    pub async fn recall(&self) -> anyhow::Result<Recalled> {
        let is_lost = !self.dir.record().exists();
        if !self.replica.is_kept() || !(is_lost || self.has_outlived_its_vm().await?) {
            return Ok(Recalled::No);
        }
        self.status.send_modify(|status| status.recovered = true);
        self.dir.run().destroy().await?;
        let Some(how) = self.moved.clone().filter(|_| is_lost) else {
            let (recalled, state_at) = self.recall_replica(is_lost).await?;
            if recalled != Recalled::No {
                self.sponsor.hear(News::Restored(state_at));
            }
            return Ok(recalled);
        };
        let disk_at = self.host.take_over(&self.id, &self.mounts, &how.earlier).await?;
        let (recalled, memory_at) = self.recall_replica(is_lost).await?;
        let state_at = memory_at.or(disk_at).filter(|_| recalled != Recalled::No);
        self.sponsor.hear(News::Moved { how, with_processes: memory_at.is_some(), state_at });
        Ok(recalled)
    }

    /// Also gives the time that its memory is of, if it has that.
    async fn recall_replica(
        &self,
        is_lost: bool,
    ) -> anyhow::Result<(Recalled, Option<SystemTime>)> {
        let (disks, folder) = (&self.host.disks, self.host.layout.scratch_folder()?);
        let head = InstanceDir(folder.path().into());
        let mut lost = None;
        let note = match self.recall_memory(&head).await {
            Ok(_) if !head.record().exists() => return Ok((Recalled::No, None)),
            Ok(note) => note,
            // Its disks have heads of their own.
            Err(error) if is_final(&error) && head.record().exists() => {
                lost = Some(error);
                None
            }
            Err(error) => return Err(error),
        };
        if note.is_none() && !outlast_outage(|| disks.recall_disk(self.id.as_str())).await? {
            return Ok((Recalled::No, None));
        }

        let was_running = !head.nap().exists();
        self.move_in(&head, note.is_some()).await?;
        if is_lost {
            stored::sync(&self.host.layout.instances()).await?;
            stored::rename(&head.record(), &self.dir.record()).await?;
        }
        // Only now is there a record to say so in.
        if let Some(error) = lost {
            self.lose_memory(&error).await;
        }
        Ok(match (note, was_running) {
            (Some(note), _) => (Recalled::WithMemory, Some(note.taken_at)),
            (None, true) => (Recalled::ToBoot, None),
            (None, false) => (Recalled::Stopped, None),
        })
    }

    /// Fetches its head's files. If those have memory that can be loaded, its disks go back to that.
    async fn recall_memory(&self, head: &InstanceDir) -> anyhow::Result<Option<Note>> {
        let (disks, name) = (&self.host.disks, self.replica.head());
        outlast_outage(|| disks.recall_files(&name, &head.0)).await?;
        let Some(note) = stored::read(&head.0.join(NOTE))? else { return Ok(None) };
        if let Some(obstacle) = self.host.obstacle_to_loading(&head.saved())? {
            return Err(obstacle.context(Unloadable));
        }
        outlast_outage(|| disks.roll_back(&name)).await?;
        self.host.regrow(&self.mounts).await?;
        Ok(Some(note))
    }

    /// Whether its head has memory, and the VM of that has gone together with the disk server. One
    /// that died alone boots from its disks, which hold more.
    async fn has_outlived_its_vm(&self) -> anyhow::Result<bool> {
        if self.dir.saved().exists() {
            return Ok(false);
        }
        let Ok(Some(note)) = self.replica.notes().await.map(|notes| notes.newest) else {
            return Ok(false);
        };
        if note.incarnation == self.host.disks.incarnation()? {
            return Ok(false);
        }
        Ok(!matches!(Vm::adopt(&self.dir.run().vm()).await, Ok(Some(_))))
    }

    async fn move_in(&self, head: &InstanceDir, with_memory: bool) -> anyhow::Result<()> {
        let dir = &self.dir;
        stored::remove_tree(&dir.saved()).await?;
        stored::remove_tree(&dir.commands()).await?;
        stored::remove_file(&dir.nap())?;
        fs_err::create_dir_all(&dir.0)?;
        stored::if_present(fs_err::rename(head.nap(), dir.nap()))?;
        if with_memory {
            stored::if_present(fs_err::rename(head.commands(), dir.commands()))?;
            stored::rename(&head.saved(), &dir.saved()).await?;
        }
        fs_err::create_dir_all(dir.commands())?;
        self.commands.reload();
        Ok(())
    }
}

/// Whether trying again would do no good.
fn is_final(error: &anyhow::Error) -> bool {
    error.is::<Unloadable>() || error.downcast_ref().is_some_and(glac_disk::Error::is_damage)
}
