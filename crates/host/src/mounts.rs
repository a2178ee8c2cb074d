//! Giving an instance its drives and volumes.
//!
//! Each goes in the slot that its place in the instance's list names. A slot is filled once, and a
//! guest is always restored with the same ones filled.

use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use anyhow::ensure;
use glac_disk::Replication;
use glac_protocol::message;
use glac_types::{DriveId, Durability, SandboxId, VolumeId};
use serde::{Deserialize, Serialize};

use crate::drives::{replication, whole};
use crate::error::Failure;
use crate::guest::Guest;
use crate::shared::Shared;
use crate::stored;

/// The root disk and the kernel's modules come first.
const FIRST_SLOT: usize = 2;

/// A volume may have gigabytes to copy, and a drive may be waiting for the object store.
const PATIENCE: Duration = Duration::from_hours(1);

const RETRY_AFTER: Duration = Duration::from_secs(1);

/// In ext4's superblock.
const UUID_AT: u64 = 1024 + 0x68;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mount {
    /// For messages.
    pub name: String,
    pub path: String,
    pub read_only: bool,
    pub source: Source,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    /// Mounted read-only, the instance has a copy of it, which is made anew at each boot.
    Drive {
        id: DriveId,
        size_bytes: u64,
        durability: Durability,
        /// If it has never been mounted, it starts with what the image has at the path.
        copy: bool,
    },
    Volume {
        id: VolumeId,
        size_bytes: u64,
        copy: bool,
    },
    /// The instance's own, from the snapshot that it was made of. Without `durability`, a volume's.
    Copy {
        durability: Option<Durability>,
    },
}

impl Mount {
    /// The name of the disk that its guest has, if it is in this slot.
    pub(crate) fn disk(&self, instance: &SandboxId, slot: usize) -> String {
        match &self.source {
            Source::Drive { id, .. } if !self.read_only => id.to_string(),
            Source::Volume { id, .. } => id.to_string(),
            Source::Drive { .. } | Source::Copy { .. } => in_slot(instance.as_str(), slot),
        }
    }

    /// Whether what is written to it outlives the instance.
    pub(crate) fn is_shared(&self) -> bool {
        !self.read_only && !matches!(self.source, Source::Copy { .. })
    }

    /// Whether it can never leave this host.
    pub fn is_local(&self) -> bool {
        matches!(self.source, Source::Volume { .. } | Source::Copy { durability: None })
    }

    pub(crate) fn is_sync(&self) -> bool {
        let (Source::Drive { durability, .. } | Source::Copy { durability: Some(durability) }) =
            self.source
        else {
            return false;
        };
        durability == Durability::Sync && !self.read_only
    }
}

/// The name of what belongs to an instance or a snapshot alone, in one of its slots.
pub fn in_slot(owner: &str, slot: usize) -> String {
    format!("{owner}-{slot}")
}

/// The names of the disks in an instance's slots.
pub fn disks_of(id: &SandboxId, mounts: &[Mount]) -> Vec<String> {
    mounts.iter().enumerate().map(|(slot, mount)| mount.disk(id, slot)).collect()
}

/// The same, after its root disk.
pub fn all_disks_of(id: &SandboxId, mounts: &[Mount]) -> Vec<String> {
    [vec![id.to_string()], disks_of(id, mounts)].concat()
}

impl Shared {
    /// Mounts these in a guest that has the first `present` of them already.
    pub async fn mount(
        &self,
        id: &SandboxId,
        mounts: &[Mount],
        present: usize,
        guest: &mut Guest,
    ) -> anyhow::Result<()> {
        let mut absent = Vec::from_iter(mounts.iter().enumerate());
        for (slot, mount) in &absent {
            self.prepare(id, *slot, mount).await.map_err(|error| about(mount, error))?;
        }
        absent.drain(..present);
        absent.sort_by_key(|(_, mount)| Path::new(&mount.path).components().count());
        for (slot, mount) in absent {
            let disk = mount.disk(id, slot);
            guest.vm.insert_disk(FIRST_SLOT + slot, &self.disks.path(&disk)).await?;
            let mounted = self.fit(&disk, slot, mount, guest).await;
            let fault = async { self.disks.standing(&disk).await.ok()?.error };
            match mounted {
                Ok(()) => {}
                Err(error) => return Err(fault.await.map_or(error, |it| failure(mount, it))),
            }
            if let Source::Volume { id, .. } = &mount.source
                && !self.layout.volume_mark(id).exists()
            {
                self.disks.flush(&disk).await?;
                stored::write(&self.layout.volume_mark(id), &serde_json::Map::new()).await?;
            }
        }
        Ok(())
    }

    /// Tells a running guest how large its drives are now.
    pub async fn refit(
        &self,
        id: &SandboxId,
        mounts: &[Mount],
        guest: &mut Guest,
    ) -> anyhow::Result<()> {
        for (slot, mount) in mounts.iter().enumerate().filter(|(_, mount)| !mount.read_only) {
            let disk = mount.disk(id, slot);
            guest.vm.note_disk_size(FIRST_SLOT + slot, self.disks.grow(&disk, 0).await?).await?;
            self.fit(&disk, slot, mount, guest).await?;
        }
        Ok(())
    }

    /// A drive that has come back from the store or a checkpoint may be from before it grew.
    pub async fn regrow(&self, mounts: &[Mount]) -> Result<(), glac_disk::Error> {
        for mount in mounts.iter().filter(|mount| !mount.read_only) {
            if let Source::Drive { id, size_bytes, .. } = &mount.source {
                self.disks.grow(id.as_str(), whole(*size_bytes)).await?;
            }
        }
        Ok(())
    }

    /// Pausing a guest flushes its disks. This fails where that would wait for the object store.
    pub async fn settle(&self, id: &SandboxId, mounts: &[Mount]) -> Result<(), glac_disk::Error> {
        for (slot, mount) in mounts.iter().enumerate().filter(|(_, mount)| mount.is_sync()) {
            self.disks.catch_up(&mount.disk(id, slot)).await?;
        }
        Ok(())
    }

    /// Removes the disks that are an instance's own. The others are left with all that it wrote.
    pub async fn unmount(&self, id: &SandboxId, mounts: &[Mount]) -> anyhow::Result<()> {
        for (mount, disk) in mounts.iter().zip(disks_of(id, mounts)) {
            if !mount.is_shared() {
                self.discard_disk(&disk).await?;
            } else if let Err(error) = self.disks.flush(&disk).await
                && !error.is_not_found()
            {
                tracing::warn!(sandbox = %id, "flushing {disk}: {error}");
            }
        }
        Ok(())
    }

    /// Makes sure that its disk is here.
    async fn prepare(&self, id: &SandboxId, slot: usize, mount: &Mount) -> anyhow::Result<()> {
        let (disks, disk) = (&self.disks, mount.disk(id, slot));
        let recall = |name: String| async move {
            let is_here = outlast_outage(|| disks.recall_disk(&name)).await?;
            ensure!(is_here, failure(mount, "its data was on a host that is lost"));
            Ok(())
        };
        match &mount.source {
            Source::Drive { id, .. } => {
                // In a cluster it may be another host's, and is then copied from the object store.
                if !(mount.read_only && self.shares()) {
                    recall(id.to_string()).await?;
                }
                self.regrow(std::slice::from_ref(mount)).await?;
                if mount.read_only {
                    outlast_outage(|| disks.copy(id.as_str(), &disk)).await?;
                }
            }
            Source::Copy { durability } => {
                recall(disk.clone()).await?;
                disks.replicate(&disk, durability.map_or(Replication::None, replication)).await?;
            }
            // What a first use left half filled is begun again.
            Source::Volume { id, size_bytes, .. } if !self.layout.volume_mark(id).exists() => {
                self.format(&disk, *size_bytes).await?;
            }
            Source::Volume { size_bytes, .. } => _ = disks.grow(&disk, whole(*size_bytes)).await?,
        }
        Ok(())
    }

    async fn fit(
        &self,
        disk: &str,
        slot: usize,
        mount: &Mount,
        guest: &mut Guest,
    ) -> anyhow::Result<()> {
        let path = self.disks.path(disk);
        let identify = move || {
            let (file, mut uuid) = (std::fs::File::open(path)?, [0; 16]);
            file.read_exact_at(&mut uuid, UUID_AT)?;
            std::io::Result::Ok((file.metadata()?.len(), uuid))
        };
        let (bytes, uuid) = tokio::task::spawn_blocking(identify).await??;
        let (path, read_only) = (mount.path.clone(), mount.read_only);
        let copy = matches!(
            mount.source,
            Source::Volume { copy: true, .. } | Source::Drive { copy: true, .. }
        );
        let call = message::Mount { slot: slot as u8, bytes, uuid, path, read_only, copy };
        guest.ask(call, PATIENCE).await
    }
}

/// Makes a call again and again for as long as the object store is down.
pub async fn outlast_outage<T, F: Future<Output = Result<T, glac_disk::Error>>>(
    call: impl Fn() -> F,
) -> Result<T, glac_disk::Error> {
    loop {
        match call().await {
            Err(error) if error.is_unavailable() => tracing::debug!("waiting: {error}"),
            outcome => return outcome,
        }
        tokio::time::sleep(RETRY_AFTER).await;
    }
}

/// What is wrong with a disk's data is for its user to know.
fn about(mount: &Mount, error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref::<glac_disk::Error>() {
        Some(cause) if cause.is_damage() => failure(mount, cause),
        _ => error,
    }
}

fn failure(mount: &Mount, cause: impl std::fmt::Display) -> anyhow::Error {
    Failure::to_start(format!("cannot mount {:?}: {cause}", mount.name)).into()
}
