//! Volumes. One is recorded when a sandbox first names it, and made when that mounts it.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use glac_types::{
    DEFAULT_DRIVE_BYTES, Error, PageQuery, ProjectId, Volume, VolumeId, VolumeList, VolumeMount,
};
use serde::{Deserialize, Serialize};

use crate::drives::AT_ONCE;
use crate::store::{Inserted, Kind, OriginalRow, now};
use crate::{Caller, Control, to_the_end};

pub(crate) type VolumeRow = OriginalRow<VolumeDetails>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct VolumeDetails {
    pub size_bytes: u64,
}

impl Kind for VolumeDetails {
    type Id = VolumeId;
    const NAME: &str = "volume";
}

impl Control {
    pub async fn get_volume(&self, caller: &Caller, id: &str) -> Result<Volume, Error> {
        self.describe_volume(self.original(&caller.project, id).await?).await
    }

    pub async fn list_volumes(
        &self,
        caller: &Caller,
        page: PageQuery,
    ) -> Result<VolumeList, Error> {
        let (rows, next_cursor) = self.originals(&caller.project, page).await?;
        let volumes = stream::iter(rows).map(|row| self.describe_volume(row)).buffered(AT_ONCE);
        Ok(VolumeList { volumes: volumes.try_collect().await?, next_cursor })
    }

    pub async fn delete_volume(self: &Arc<Self>, caller: &Caller, id: &str) -> Result<(), Error> {
        let (control, row): (_, VolumeRow) =
            (self.clone(), self.original(&caller.project, id).await?);
        to_the_end(async move {
            control.delete_unmounted(&row).await?;
            let Some(node) = control.hosts.home_of_disk(row.id.as_str()).await? else {
                return Ok(());
            };
            control.remove_disk(row.id.as_str(), &node, node.remove_volume(row.id.clone())).await
        })
        .await
    }

    /// The volume that a sandbox names, and whether it has been recorded only now.
    pub(crate) async fn volume_for(
        &self,
        project: &ProjectId,
        mount: &VolumeMount,
    ) -> Result<(VolumeRow, bool), Error> {
        if mount.name.parse::<VolumeId>().is_err() {
            glac_types::validate_name("volumes", &mount.name)?;
            let row = VolumeRow {
                id: VolumeId::random(),
                project: project.clone(),
                name: Some(mount.name.clone()),
                details: VolumeDetails {
                    size_bytes: mount.size_bytes.unwrap_or(DEFAULT_DRIVE_BYTES),
                },
                created_at: now(),
            };
            if self.store.insert_original(&row, None).await? == Inserted::Yes {
                return Ok((row, true));
            }
        }
        Ok((self.original(project, &mount.name).await?, false))
    }

    async fn describe_volume(&self, row: VolumeRow) -> Result<Volume, Error> {
        let stored_bytes =
            match self.hosts.home_of_disk(row.id.as_str()).await?.filter(|it| it.is_connected()) {
                Some(node) => node.volume_bytes(row.id.clone()).await?,
                None => 0,
            };
        Ok(Volume {
            stored_bytes,
            sandbox: self.writer_of(row.id.as_str()).await?.map(|writer| writer.id()),
            id: row.id,
            name: row.name.unwrap_or_default(),
            created_at: row.created_at,
            size_bytes: row.details.size_bytes,
        })
    }
}
