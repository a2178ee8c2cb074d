//! Snapshots.
//!
//! The host makes a snapshot first, and it is recorded only once it is whole. So no caller ever sees
//! half of one, and what a crash leaves unrecorded the host collects.

use std::sync::Arc;

use glac_cluster::Taken;
use glac_cluster::talk::Order;
use glac_types::{
    CreateSandbox, CreateSnapshot, Error, PageQuery, SandboxId, Snapshot, SnapshotId, SnapshotList,
};
use serde::{Deserialize, Serialize};

use crate::mounts::copies;
use crate::refusals::name_taken;
use crate::retries::{idempotency, key_raced};
use crate::store::{Attachment, Idempotency, Inserted, Kind, OriginalRow, SandboxRow, now};
use crate::{Caller, Control, to_the_end, view};

type SnapshotRow = OriginalRow<SnapshotDetails>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SnapshotDetails {
    /// What its sandboxes inherit.
    pub settings: CreateSandbox,
    /// Copies, all of them.
    #[serde(default)]
    pub mounts: Vec<Attachment>,
    sandbox: SandboxId,
    image_digest: String,
    saved_memory_bytes: u64,
    pause_us: u64,
    /// That of its host, in a cluster. Only a host with the same can load its memory.
    #[serde(default)]
    pub vmm: Option<String>,
}

impl Kind for SnapshotDetails {
    type Id = SnapshotId;
    const NAME: &str = "snapshot";
}

impl Control {
    /// Answers once the snapshot is durable.
    pub async fn create_snapshot(
        self: &Arc<Self>,
        caller: &Caller,
        sandbox: &str,
        request: CreateSnapshot,
        idempotency_key: Option<String>,
    ) -> Result<Snapshot, Error> {
        let idempotency = idempotency(idempotency_key, "snapshot", &(sandbox, &request));
        let take = self.clone().snapshot(caller.clone(), sandbox.into(), request.name, idempotency);
        to_the_end(take).await
    }

    pub async fn get_snapshot(&self, caller: &Caller, id: &str) -> Result<Snapshot, Error> {
        self.original(&caller.project, id).await.map(describe)
    }

    pub async fn list_snapshots(
        &self,
        caller: &Caller,
        page: PageQuery,
    ) -> Result<SnapshotList, Error> {
        let (rows, next_cursor) = self.originals(&caller.project, page).await?;
        Ok(SnapshotList { snapshots: rows.into_iter().map(describe).collect(), next_cursor })
    }

    /// Sandboxes that were made from it are not affected, even if they are still starting.
    pub async fn delete_snapshot(self: &Arc<Self>, caller: &Caller, id: &str) -> Result<(), Error> {
        let (control, row): (_, SnapshotRow) =
            (self.clone(), self.original(&caller.project, id).await?);
        to_the_end(async move {
            control.reserve.with(|| control.store.delete_original(row.id.as_str())).await?;
            control.hosts.order(Order::ReleaseSnapshot(row.id)).await
        })
        .await
    }

    async fn snapshot(
        self: Arc<Self>,
        caller: Caller,
        sandbox: String,
        name: Option<String>,
        idempotency: Option<Idempotency>,
    ) -> Result<Snapshot, Error> {
        let find = |ids: Vec<String>| {
            let (control, caller) = (&self, &caller);
            async move { control.get_snapshot(caller, &ids[0]).await }
        };
        let earlier = || self.made_earlier(&caller, idempotency.as_ref(), find);
        // Looked up first, so that a retry that finds its own name also finds its key.
        let namesake = self
            .store
            .original::<SnapshotDetails>(&caller.project, name.as_deref().unwrap_or_default())
            .await?;
        if let Some(earlier) = earlier().await? {
            return Ok(earlier);
        }
        let (source, instance) = self.find(&caller, &sandbox).await?;
        if namesake.is_some() {
            return Err(name_taken("snapshot", name.as_deref()));
        }

        let running = self.running(&source, &instance).await?;
        // It is kept from before it can be seen, and so deleted.
        let Taken { id, image_digest, pause, memory_bytes } =
            running.take_snapshot(true).await?.first;
        let details = SnapshotDetails {
            settings: heritable(&source),
            mounts: copies(&source.mounts),
            sandbox: source.id,
            image_digest,
            vmm: self.hosts.cluster().and_then(|cluster| cluster.vmm_of(&instance.node())),
            saved_memory_bytes: memory_bytes,
            pause_us: pause.as_micros() as u64,
        };
        let row = SnapshotRow { id, project: source.project, name, details, created_at: now() };
        let inserted = self.store.insert_original(&row, idempotency.as_ref()).await;
        if !matches!(inserted, Ok(Inserted::Yes)) {
            self.hosts.order(Order::ReleaseSnapshot(row.id.clone())).await?;
        }
        match inserted? {
            Inserted::Yes => Ok(describe(row)),
            Inserted::NameTaken => Err(name_taken("snapshot", row.name.as_deref())),
            Inserted::KeyTaken => earlier().await?.ok_or_else(key_raced),
        }
    }
}

/// A sandbox's settings, without those that are its alone.
pub fn heritable(row: &SandboxRow) -> CreateSandbox {
    CreateSandbox {
        name: None,
        hostname: None,
        snapshot: None,
        template: None,
        delete_after_idle_ms: None,
        expires_at: None,
        suspend_at: None,
        cube: None,
        region: None,
        ..row.settings.clone()
    }
}

fn describe(SnapshotRow { id, name, details, created_at, .. }: SnapshotRow) -> Snapshot {
    let SnapshotDetails { settings, sandbox, image_digest, saved_memory_bytes, pause_us, .. } =
        details;
    let (image, limits) = (view::image(&settings).into(), view::limits(&settings));
    Snapshot {
        id,
        name,
        created_at,
        sandbox,
        image,
        image_digest,
        limits,
        saved_memory_bytes,
        pause_us,
        note: settings.note,
    }
}
