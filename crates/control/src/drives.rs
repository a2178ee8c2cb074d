//! Drives.
//!
//! The host makes one first, and it is recorded only once it is whole. What a crash leaves
//! unrecorded, the host removes at its next start.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use glac_types::{
    CreateDrive, DEFAULT_DRIVE_BYTES, Drive, DriveId, DriveList, Durability, Error, ForkDrive,
    PageQuery, UpdateDrive,
};
use serde::{Deserialize, Serialize};

use crate::retries::{idempotency, key_raced};
use crate::sandboxes::name_taken;
use crate::store::{Idempotency, Inserted, Kind, OriginalRow, now};
use crate::{Caller, Control, to_the_end};

pub(crate) type DriveRow = OriginalRow<DriveDetails>;

/// How many of a list's drives or volumes the host is asked about at once.
pub(crate) const AT_ONCE: usize = 16;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DriveDetails {
    pub size_bytes: u64,
    pub durability: Durability,
    forked_from: Option<DriveId>,
}

impl Kind for DriveDetails {
    type Id = DriveId;
    const NAME: &str = "drive";
}

impl Control {
    pub async fn create_drive(
        self: &Arc<Self>,
        caller: &Caller,
        request: CreateDrive,
        idempotency_key: Option<String>,
    ) -> Result<Drive, Error> {
        let idempotency = idempotency(idempotency_key, "drive", &request);
        let (CreateDrive { name, size_bytes, durability }, forked_from) = (request, None);
        let size_bytes = size_bytes.unwrap_or(DEFAULT_DRIVE_BYTES);
        let details = DriveDetails { size_bytes, durability, forked_from };
        to_the_end(self.clone().make_drive(caller.clone(), name, details, idempotency)).await
    }

    /// The copy holds what the drive's writer has written up to the call, whether or not it has synced.
    pub async fn fork_drive(
        self: &Arc<Self>,
        caller: &Caller,
        id: &str,
        request: ForkDrive,
        idempotency_key: Option<String>,
    ) -> Result<Drive, Error> {
        let idempotency = idempotency(idempotency_key, "fork drive", &(id, &request));
        let source: DriveRow = self.original(&caller.project, id).await?;
        let details = DriveDetails {
            durability: request.durability.unwrap_or(source.details.durability),
            forked_from: Some(source.id),
            ..source.details
        };
        to_the_end(self.clone().make_drive(caller.clone(), request.name, details, idempotency))
            .await
    }

    pub async fn get_drive(&self, caller: &Caller, id: &str) -> Result<Drive, Error> {
        self.describe_drive(self.original(&caller.project, id).await?).await
    }

    pub async fn list_drives(&self, caller: &Caller, page: PageQuery) -> Result<DriveList, Error> {
        let (rows, next_cursor) = self.originals(&caller.project, page).await?;
        let drives = stream::iter(rows).map(|row| self.describe_drive(row)).buffered(AT_ONCE);
        Ok(DriveList { drives: drives.try_collect().await?, next_cursor })
    }

    pub async fn update_drive(
        self: &Arc<Self>,
        caller: &Caller,
        id: &str,
        update: UpdateDrive,
    ) -> Result<Drive, Error> {
        let (control, project, id) = (self.clone(), caller.project.clone(), id.to_owned());
        to_the_end(async move {
            let alone = control.resizing.lock().await;
            let mut row: DriveRow = control.original(&project, &id).await?;
            let Some(size_bytes) = update.size_bytes else {
                return control.describe_drive(row).await;
            };
            if size_bytes < row.details.size_bytes {
                let why =
                    format!("is {} already, and a drive cannot shrink", row.details.size_bytes);
                return Err(Error::invalid_field("size_bytes", why));
            }
            // First, so that no drive is ever said to have room that it lacks.
            control.host.grow_drive(&row.id, size_bytes).await?;
            row.details.size_bytes = size_bytes;
            control.store.update_original(&row, "").await?;
            drop(alone);
            if let Some(writer) = control.writer_of(row.id.as_str()).await? {
                writer.refit_drives().await?;
            }
            control.describe_drive(row).await
        })
        .await
    }

    pub async fn delete_drive(self: &Arc<Self>, caller: &Caller, id: &str) -> Result<(), Error> {
        let (control, row): (_, DriveRow) =
            (self.clone(), self.original(&caller.project, id).await?);
        to_the_end(async move {
            control.delete_unmounted(&row).await?;
            control.host.remove_drive(&row.id).await
        })
        .await
    }

    async fn make_drive(
        self: Arc<Self>,
        caller: Caller,
        name: Option<String>,
        details: DriveDetails,
        idempotency: Option<Idempotency>,
    ) -> Result<Drive, Error> {
        let find = |ids: Vec<String>| {
            let (control, caller) = (&self, &caller);
            async move { control.get_drive(caller, &ids[0]).await }
        };
        let earlier = || self.made_earlier(&caller, idempotency.as_ref(), find);
        if let Some(earlier) = earlier().await? {
            return Ok(earlier);
        }
        let (id, project) = (DriveId::random(), caller.project.clone());
        let row = DriveRow { id, project, name, details, created_at: now() };
        let inserted = async {
            let DriveDetails { size_bytes, durability, forked_from } = &row.details;
            match forked_from {
                None => self.host.create_drive(&row.id, *size_bytes, *durability).await?,
                Some(source) => {
                    self.flush_writer(source.as_str()).await?;
                    self.host.fork_drive(source, &row.id, *durability).await?;
                }
            }
            Ok::<_, Error>(self.store.insert_original(&row, idempotency.as_ref()).await?)
        };
        let inserted = inserted.await;
        if inserted != Ok(Inserted::Yes) {
            // What stays is removed at the next start.
            let _ = self.host.remove_drive(&row.id).await;
        }
        match inserted? {
            Inserted::Yes => self.describe_drive(row).await,
            Inserted::NameTaken => Err(name_taken("drive", row.name.as_deref())),
            Inserted::KeyTaken => earlier().await?.ok_or_else(key_raced),
        }
    }

    async fn describe_drive(&self, row: DriveRow) -> Result<Drive, Error> {
        let DriveRow { id, name, details, created_at, .. } = row;
        let standing = self.host.standing(&id).await;
        Ok(Drive {
            sandbox: self.writer_of(id.as_str()).await?.map(|writer| writer.id()),
            id,
            name,
            created_at,
            size_bytes: details.size_bytes,
            durability: details.durability,
            region: None,
            forked_from: details.forked_from,
            behind_seconds: standing.behind.map_or(0.0, crate::view::seconds),
            stored_bytes: standing.bytes,
            error: standing.error,
        })
    }
}
