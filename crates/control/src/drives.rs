//! Drives.
//!
//! The host makes one first, and it is recorded only once it is whole. What a crash leaves
//! unrecorded, the host removes at its next start.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use glac_cluster::Node;
use glac_host::Standing;
use glac_types::{
    CreateDrive, DEFAULT_DRIVE_BYTES, Drive, DriveId, DriveList, Durability, Error, ForkDrive,
    PageQuery, Region, UpdateDrive,
};
use serde::{Deserialize, Serialize};

use crate::booking::no_room;
use crate::cluster::Need;
use crate::hosts::Hosts;
use crate::refusals::name_taken;
use crate::retries::{idempotency, key_raced};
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
        let (CreateDrive { name, size_bytes, durability, region }, forked_from) = (request, None);
        let size_bytes = size_bytes.unwrap_or(DEFAULT_DRIVE_BYTES);
        let details = DriveDetails { size_bytes, durability, forked_from };
        to_the_end(self.clone().make_drive(caller.clone(), name, details, region, idempotency))
            .await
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
        to_the_end(self.clone().make_drive(
            caller.clone(),
            request.name,
            details,
            None,
            idempotency,
        ))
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
            let (node, held) = control.hosts.keeper_of(&row.id).await?;
            node.grow_drive(row.id.clone(), size_bytes).await?;
            drop(held);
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
            let (node, _held) = control.hosts.keeper_of(&row.id).await?;
            control.delete_unmounted(&row).await?;
            control.remove_disk(row.id.as_str(), &node, node.remove_drive(row.id.clone())).await
        })
        .await
    }

    async fn make_drive(
        self: Arc<Self>,
        caller: Caller,
        name: Option<String>,
        details: DriveDetails,
        region: Option<Region>,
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
        let (node, _held) = match &row.details.forked_from {
            Some(source) => {
                self.flush_writer(source.as_str()).await?;
                self.hosts.keeper_of(source).await?
            }
            None => (self.host_for_a_drive(region).await?, None),
        };
        let inserted = async {
            if let Some(cluster) = self.hosts.cluster() {
                cluster.settle(row.id.as_str(), &node).await?;
            }
            let DriveDetails { size_bytes, durability, forked_from } = &row.details;
            match forked_from {
                None => node.create_drive(row.id.clone(), *size_bytes, *durability).await?,
                Some(source) => {
                    node.fork_drive(source.clone(), row.id.clone(), *durability).await?
                }
            }
            Ok::<_, Error>(self.store.insert_original(&row, idempotency.as_ref()).await?)
        };
        let inserted = inserted.await;
        if inserted != Ok(Inserted::Yes) {
            // What stays is removed at the next start.
            let _ =
                self.remove_disk(row.id.as_str(), &node, node.remove_drive(row.id.clone())).await;
        }
        match inserted? {
            Inserted::Yes => self.describe_drive(row).await,
            Inserted::NameTaken => Err(name_taken("drive", row.name.as_deref())),
            Inserted::KeyTaken => earlier().await?.ok_or_else(key_raced),
        }
    }

    /// Of one whose row is gone. A host that cannot be told finds out when it connects.
    pub(crate) async fn remove_disk(
        &self,
        disk: &str,
        node: &Node,
        remove: impl Future<Output = Result<(), Error>>,
    ) -> Result<(), Error> {
        let removed = if node.is_connected() { remove.await } else { Ok(()) };
        if let Some(cluster) = self.hosts.cluster() {
            self.store.delete_home(disk).await?;
            cluster.garbage.notify_one();
        }
        removed
    }

    async fn host_for_a_drive(&self, region: Option<Region>) -> Result<Arc<Node>, Error> {
        let cluster = match &self.hosts {
            Hosts::One(node, _) => return self.check_region(region).map(|()| node.clone()),
            Hosts::Many(cluster) => cluster,
        };
        let mut need =
            Need { regions: self.regions_for(region), needs_a_store: true, ..Need::default() };
        let mut nodes = cluster.place_soon(&need).await;
        if nodes.is_empty() {
            need.needs_a_store = false;
            nodes = cluster.place_soon(&need).await;
        }
        nodes.into_iter().next().ok_or_else(|| no_room(&need.regions))
    }

    async fn describe_drive(&self, row: DriveRow) -> Result<Drive, Error> {
        let DriveRow { id, name, details, created_at, .. } = row;
        let node = self.hosts.home_of_disk(id.as_str()).await?;
        let unknown = |error: Error| Standing { error: Some(error.message), ..Standing::default() };
        let standing = match node.as_ref().filter(|node| node.is_connected()) {
            Some(node) => node.drive_standing(id.clone()).await.unwrap_or_else(unknown),
            None => node.as_ref().map(|node| unknown(node.unavailable())).unwrap_or_default(),
        };
        Ok(Drive {
            sandbox: self.writer_of(id.as_str()).await?.map(|writer| writer.id()),
            id,
            name,
            created_at,
            size_bytes: details.size_bytes,
            durability: details.durability,
            region: node.map_or(self.region, |node| node.region),
            forked_from: details.forked_from,
            behind_seconds: standing.behind.map_or(0.0, crate::view::seconds),
            stored_bytes: standing.bytes,
            error: standing.error,
        })
    }
}
