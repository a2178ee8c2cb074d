//! Bringing an instance back from its replica, after its host was lost or has rebooted.
//!
//! Each step can be made again, and the last one is what ends the need for them.

use glac_disk::NOTE;
use glac_vmm::Vm;

use super::jobs::Jobs;
use crate::layout::InstanceDir;
use crate::mounts::outlast_outage;
use crate::replica::Note;
use crate::sponsor::News;
use crate::stored;

impl Jobs {
    /// Says whether it came back with its disk alone, having been running. It waits for as long as
    /// the object store is down, since starting afresh would overwrite what is there.
    pub async fn recall(&self) -> anyhow::Result<bool> {
        let is_lost = !self.dir.record().exists();
        if !self.replica.is_kept() || !(is_lost || self.has_outlived_its_vm().await?) {
            return Ok(false);
        }
        self.status.send_modify(|status| status.recovered = true);
        self.dir.run().destroy().await?;
        let (disks, name) = (&self.host.disks, self.replica.head());
        let folder = self.host.layout.scratch_folder()?;
        let head = InstanceDir(folder.path().into());
        let note = match outlast_outage(|| disks.recall(&name, &head.0)).await {
            Ok(false) => return Ok(false),
            Ok(true) => stored::read::<Note>(&head.0.join(NOTE))?,
            // Its disks have heads of their own.
            Err(error) if error.is_damage() && head.record().exists() => {
                self.lose_memory(&error.into()).await;
                None
            }
            Err(error) => return Err(error.into()),
        };
        if note.is_none() && !outlast_outage(|| disks.recall_disk(self.id.as_str())).await? {
            return Ok(false);
        }

        let was_running = !head.nap().exists();
        self.move_in(&head, note.is_some()).await?;
        if is_lost {
            stored::sync(&self.host.layout.instances()).await?;
            stored::rename(&head.record(), &self.dir.record()).await?;
        }
        self.sponsor.hear(News::Restored(note.as_ref().map(|note| note.taken_at)));
        Ok(was_running && note.is_none())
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
        Ok(note.incarnation != self.host.disks.incarnation()?
            && !Vm::is_alive(&self.dir.run().vm())?)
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
