//! Drives and volumes, apart from the instances that mount them.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, ensure};
use glac_disk::{Listing, Replication, Standing};
use glac_types::{DriveId, Durability, Error, VolumeId};
use tokio::process::Command;
use tokio::time::timeout;

use crate::error::internal;
use crate::host::Host;
use crate::layout::ids_in;
use crate::shared::Shared;
use crate::stored;

/// How long a call waits for its change to reach the object store. After that it shows as behind.
const PATIENCE_FOR_STORE: Duration = Duration::from_secs(5);

/// All of them, so that the host's own settings for `mke2fs` have no say.
const FEATURES: &str = "none,has_journal,ext_attr,resize_inode,dir_index,filetype,extent,64bit,\
    flex_bg,sparse_super,large_file,huge_file,dir_nlink,extra_isize,metadata_csum";

impl Host {
    /// Makes a drive that is empty. Durable.
    pub async fn create_drive(
        &self,
        id: &DriveId,
        size_bytes: u64,
        durability: Durability,
    ) -> Result<(), Error> {
        self.check_room()?;
        self.shared.format(id.as_str(), size_bytes).await.map_err(internal)?;
        self.begin_replicating(id, durability).await
    }

    /// Makes one that holds what `from` does at this instant.
    pub async fn fork_drive(
        &self,
        from: &DriveId,
        id: &DriveId,
        durability: Durability,
    ) -> Result<(), Error> {
        self.check_room()?;
        let held = self.shared.drives.get(from.as_str()).read_owned().await;
        self.recall_drive(from).await?;
        self.shared.disks.copy(from.as_str(), id.as_str()).await.map_err(internal)?;
        drop(held);
        self.begin_replicating(id, durability).await
    }

    /// Its file system grows when it is next mounted, or its instance is refitted.
    pub async fn grow_drive(&self, id: &DriveId, size_bytes: u64) -> Result<(), Error> {
        let _held = self.shared.drives.get(id.as_str()).read_owned().await;
        self.recall_drive(id).await?;
        self.shared.disks.grow(id.as_str(), whole(size_bytes)).await.map_err(internal)?;
        let _ = timeout(PATIENCE_FOR_STORE, self.shared.disks.catch_up(id.as_str())).await;
        Ok(())
    }

    pub fn volume_bytes(&self, id: &VolumeId) -> u64 {
        self.shared.disks.bytes(id.as_str())
    }

    pub async fn standing(&self, id: &DriveId) -> Standing {
        let standing = timeout(PATIENCE_FOR_STORE, self.shared.disks.standing(id.as_str())).await;
        let unknown = |error: String| Standing { error: Some(error), ..Standing::default() };
        match standing {
            Ok(standing) => standing.unwrap_or_else(|error| unknown(internal(error).message)),
            Err(_) => unknown("the object store does not answer".into()),
        }
    }

    /// No instance may have it.
    pub async fn remove_drive(&self, id: &DriveId) -> Result<(), Error> {
        let _alone = self.shared.drives.get(id.as_str()).write_owned().await;
        self.shared.discard_disk(id.as_str()).await.map_err(internal)
    }

    /// No instance may have it.
    pub async fn remove_volume(&self, id: &VolumeId) -> Result<(), Error> {
        stored::remove_file(&self.shared.layout.volume_mark(id)).map_err(internal)?;
        self.shared.disks.remove_disk(id.as_str()).await.map_err(internal)?;
        self.shared.garbage.notify_one();
        Ok(())
    }

    /// Removes those that a crash has left unrecorded.
    pub(crate) async fn sweep_drives(&self, wanted: &HashSet<String>) -> anyhow::Result<()> {
        let marked = ids_in::<VolumeId>(&self.shared.layout.volumes())?;
        let Listing { disks, mut heads, .. } = self.shared.disks.list().await?;
        heads.retain(|_| self.shared.shares());
        let all = disks.into_iter().chain(heads).chain(marked.iter().map(VolumeId::to_string));
        for name in all.filter(|name| !wanted.contains(name)) {
            match (name.parse(), name.parse()) {
                // It may be another host's now.
                (Ok(_), _) if self.shared.shares() => self.shared.disks.let_go(&name).await?,
                (Ok(drive), _) => self.remove_drive(&drive).await?,
                (_, Ok(volume)) => self.remove_volume(&volume).await?,
                _ => {}
            }
        }
        Ok(())
    }

    async fn recall_drive(&self, id: &DriveId) -> Result<(), Error> {
        let is_here = self.shared.disks.recall_disk(id.as_str()).await.map_err(internal)?;
        let gone = || Error::not_found(format!("{id} has been deleted, or was lost with its host"));
        is_here.then_some(()).ok_or_else(gone)
    }

    async fn begin_replicating(&self, id: &DriveId, durability: Durability) -> Result<(), Error> {
        let disks = &self.shared.disks;
        disks.replicate(id.as_str(), replication(durability)).await.map_err(internal)?;
        let _ = timeout(PATIENCE_FOR_STORE, disks.catch_up(id.as_str())).await;
        Ok(())
    }
}

impl Shared {
    /// Makes a disk with an empty ext4, in place of any of that name.
    pub async fn format(&self, disk: &str, size_bytes: u64) -> anyhow::Result<()> {
        let folder = self.layout.scratch_folder()?;
        let path = folder.path().join("disk");
        fs_err::File::create(&path)?.set_len(whole(size_bytes))?;
        // In a new file, the journal and the inode tables are zeros already.
        let output = Command::new("mke2fs")
            .args(["-q", "-F", "-t", "ext4", "-O", FEATURES, "-b4096", "-I256", "-i16384", "-m0"])
            .args(["-E", "lazy_itable_init=1,lazy_journal_init=1,root_owner=0:0"])
            .arg(&path)
            .output()
            .await
            .context("running mke2fs, which is in the package e2fsprogs")?;
        self.layout.check_room()?;
        ensure!(output.status.success(), "mke2fs: {}", String::from_utf8_lossy(&output.stderr));
        Ok(self.disks.create_from_file(disk, &path).await?)
    }

    /// Removes a disk from this host and from the object store.
    pub async fn discard_disk(&self, disk: &str) -> anyhow::Result<()> {
        self.disks.remove_disk(disk).await?;
        self.disks.forget(disk).await?;
        self.garbage.notify_one();
        Ok(())
    }
}

pub(crate) fn replication(durability: Durability) -> Replication {
    match durability {
        Durability::Async => Replication::Async,
        Durability::Sync => Replication::Sync,
    }
}

/// The size of the disk for a drive or a volume of this size.
pub(crate) fn whole(size_bytes: u64) -> u64 {
    size_bytes.next_multiple_of(1 << 20)
}
