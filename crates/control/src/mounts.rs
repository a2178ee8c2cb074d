//! Giving drives and volumes to sandboxes, each to one writer at a time.

use std::path::Path;
use std::sync::Arc;

use glac_cluster::Instance;
use glac_host::{Mount, MountSource};
use glac_types::{CreateSandbox, Error, ErrorCode, MountedDrive, MountedVolume, ProjectId};

use crate::Control;
use crate::drives::{DriveDetails, DriveRow};
use crate::snapshots::SnapshotDetails;
use crate::store::{Attached, Attachment, Holder, Kind, OriginalRow, SandboxRow};
use crate::volumes::VolumeRow;

/// What a new sandbox is to mount.
#[derive(Debug, Default)]
pub(crate) struct Claim {
    pub mounts: Vec<Attachment>,
    /// Volumes that have been recorded for it, and go if it is not.
    new: Vec<VolumeRow>,
    /// Volumes that it is to enlarge, with their new sizes.
    grown: Vec<VolumeRow>,
}

impl Control {
    /// Moves the `volumes` and `drives` out of a sandbox's settings, and puts them in `claim` after
    /// those that come with its snapshot. Whatever comes of it, the claim must be settled.
    pub(crate) async fn claim_mounts(
        self: &Arc<Self>,
        project: &ProjectId,
        settings: &mut CreateSandbox,
        claim: &mut Claim,
    ) -> Result<(), Error> {
        if let Some(snapshot) = &settings.snapshot {
            claim.mounts =
                self.original::<SnapshotDetails>(project, snapshot).await?.details.mounts;
        }
        settings.check_mounts(claim.mounts.iter().map(|it| Path::new(&it.path)).collect())?;
        let has_volume = !settings.volumes.is_empty();
        check_checkpoints(settings, has_volume || claim.mounts.iter().any(is_volume))?;

        for (index, mount) in std::mem::take(&mut settings.drives).into_iter().enumerate() {
            let row: Result<DriveRow, _> = self.original(project, &mount.name).await;
            let DriveRow { id, name, details, .. } =
                row.map_err(|error| error.with_field(format!("drives[{index}].name")))?;
            let (DriveDetails { size_bytes, durability, .. }, read_only) =
                (details, mount.read_only);
            if read_only {
                self.flush_writer(id.as_str()).await?;
                if self.hosts.cluster().is_some() {
                    // Its reader may be on another host.
                    self.hosts.keeper_of(&id).await?.0.send_drive(id.clone()).await?;
                }
            }
            let name = name.unwrap_or_else(|| id.to_string());
            claim.add(
                name,
                mount.path,
                Attached::Drive { id, size_bytes, durability, read_only },
            )?;
        }
        for mount in std::mem::take(&mut settings.volumes) {
            let (mut row, is_new) = self.volume_for(project, &mount).await?;
            claim.new.extend(is_new.then(|| row.clone()));
            if let Some(size_bytes) = mount.size_bytes.filter(|it| *it > row.details.size_bytes) {
                row.details.size_bytes = size_bytes;
                claim.grown.push(row.clone());
            }
            let (id, size_bytes, copy) = (row.id, row.details.size_bytes, mount.copy);
            claim.add(
                row.name.unwrap_or_default(),
                mount.path,
                Attached::Volume { id, size_bytes, copy },
            )?;
        }
        for (disk, _) in
            claim.mounts.iter().filter_map(Attachment::held).filter(|it| it.1).collect::<Vec<_>>()
        {
            self.see_off_holders(disk).await?;
        }
        Ok(())
    }

    pub(crate) async fn settle_claim(&self, claim: Claim, is_granted: bool) {
        // Neither matters enough to fail the call: the host goes by the sandbox's own row.
        for row in claim.grown.iter().filter(|_| is_granted) {
            let _ = self.store.update_original(row, "").await;
        }
        for row in claim.new.iter().filter(|_| !is_granted) {
            let _ = self.store.delete_unmounted(row.id.as_str()).await;
        }
    }

    /// A sandbox's mounts as its host is to have them, with its drives as large as they are now.
    pub(crate) async fn mounts_for_host(&self, row: &SandboxRow) -> Vec<Mount> {
        let mut mounts = Vec::from_iter(row.mounts.iter().cloned().map(for_host));
        for mount in &mut mounts {
            if let MountSource::Drive { id, size_bytes, copy, .. } = &mut mount.source
                && let Ok(drive) = self.original::<DriveDetails>(&row.project, id.as_str()).await
            {
                (*size_bytes, *copy) = (drive.details.size_bytes, row.settings.cube.is_some());
            }
        }
        mounts
    }

    /// Why a sandbox could not be recorded with its mounts.
    pub(crate) async fn mount_refusal(&self, row: &SandboxRow) -> Error {
        for mount in &row.mounts {
            if let Some((disk, true)) = mount.held()
                && let Ok(holders) = self.store.holders(disk).await
                && let Some(writer) = holders.iter().find(|holder| holder.writes)
            {
                let (kind, remedy) = match mount.disk {
                    Attached::Drive { .. } => {
                        ("drive", ", or mount the drive read-only or fork it")
                    }
                    Attached::Volume { .. } => ("volume", " first"),
                };
                return in_use(kind, &mount.name, writer, remedy).with_field(format!("{kind}s"));
            }
        }
        changed_hands()
    }

    /// Deletes the row of a drive or a volume that no sandbox has.
    pub(crate) async fn delete_unmounted<K: Kind>(
        self: &Arc<Self>,
        row: &OriginalRow<K>,
    ) -> Result<(), Error> {
        let id = row.id.to_string();
        self.see_off_holders(&id).await?;
        if self.reserve.with(|| self.store.delete_unmounted(&id)).await? {
            return Ok(());
        }
        Err(match self.store.holders(&id).await?.first() {
            Some(holder) => in_use(K::NAME, row.name.as_ref().unwrap_or(&id), holder, " first"),
            None => changed_hands(),
        })
    }

    pub(crate) async fn writer_of(&self, disk: &str) -> Result<Option<Instance>, Error> {
        match self.store.holders(disk).await?.first() {
            Some(Holder { sandbox, writes: true, .. }) => Ok(self.instance(sandbox).await),
            _ => Ok(None),
        }
    }

    /// So that a copy of the drive has all that has been written so far.
    pub(crate) async fn flush_writer(&self, disk: &str) -> Result<(), Error> {
        if let Some(writer) = self.writer_of(disk).await? {
            writer.flush().await?;
        }
        Ok(())
    }

    /// Waits until the deleted sandboxes that have a disk are gone.
    async fn see_off_holders(self: &Arc<Self>, disk: &str) -> Result<(), Error> {
        let mut holders = self.store.holders(disk).await?;
        holders.retain(|holder| holder.is_deleted);
        if holders.is_empty() {
            return Ok(());
        }
        for row in self.store.deleted_sandboxes().await? {
            if holders.iter().any(|holder| holder.sandbox == row.id) {
                self.clone().remove(row).await?;
            }
        }
        Ok(())
    }
}

impl Claim {
    fn add(&mut self, name: String, path: String, disk: Attached) -> Result<(), Error> {
        let new = Attachment { name, path, disk, is_copy: false };
        let id = |mount: &Attachment| mount.held().map(|(id, _)| id.to_owned());
        if self.mounts.iter().any(|other| id(other) == id(&new)) {
            let field = if is_volume(&new) { "volumes" } else { "drives" };
            return Err(Error::invalid_field(field, format!("{:?} is given twice", new.name)));
        }
        self.mounts.push(new);
        Ok(())
    }
}

pub fn check_checkpoints(settings: &CreateSandbox, has_volume: bool) -> Result<(), Error> {
    if has_volume && settings.checkpoint.value().is_some() {
        let message = "a volume never leaves its host, so a sandbox with one has no checkpoints; \
                       use a drive in its place";
        return Err(Error::new(ErrorCode::CheckpointsUnavailable, message).with_field("checkpoint"));
    }
    Ok(())
}

pub fn is_volume(mount: &Attachment) -> bool {
    matches!(mount.disk, Attached::Volume { .. })
}

/// What a snapshot or a fork of a sandbox with these has.
pub fn copies(mounts: &[Attachment]) -> Vec<Attachment> {
    mounts.iter().map(|mount| Attachment { is_copy: true, ..mount.clone() }).collect()
}

fn for_host(Attachment { name, path, disk, is_copy }: Attachment) -> Mount {
    let read_only = matches!(disk, Attached::Drive { read_only: true, .. });
    let source = match (disk, is_copy) {
        (Attached::Drive { id, size_bytes, durability, .. }, false) => {
            MountSource::Drive { id, size_bytes, durability, copy: false }
        }
        (Attached::Volume { id, size_bytes, copy }, false) => {
            MountSource::Volume { id, size_bytes, copy }
        }
        (Attached::Drive { durability, .. }, true) => {
            MountSource::Copy { durability: Some(durability) }
        }
        (Attached::Volume { .. }, true) => MountSource::Copy { durability: None },
    };
    Mount { name, path, read_only, source }
}

pub fn describe(mounts: Vec<Attachment>) -> (Vec<MountedVolume>, Vec<MountedDrive>) {
    let (mut volumes, mut drives) = (Vec::new(), Vec::new());
    for Attachment { name, path, disk, is_copy } in mounts {
        match disk {
            Attached::Drive { id, read_only, .. } => {
                drives.push(MountedDrive { id: (!is_copy).then_some(id), name, path, read_only });
            }
            Attached::Volume { id, size_bytes, copy } => {
                volumes.push(MountedVolume {
                    id: (!is_copy).then_some(id),
                    name,
                    path,
                    copy,
                    size_bytes,
                });
            }
        }
    }
    (volumes, drives)
}

fn in_use(kind: &str, name: &str, Holder { sandbox, .. }: &Holder, remedy: &str) -> Error {
    let message = format!("{sandbox} has the {kind} {name:?}; delete that sandbox{remedy}");
    Error::new(ErrorCode::DriveInUse, message)
}

fn changed_hands() -> Error {
    Error::new(ErrorCode::DriveInUse, "a drive or a volume has just changed hands; try again")
}
