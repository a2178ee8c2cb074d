//! Snapshots and forks.
//!
//! The host makes a snapshot first, and it is recorded only once it is whole. So no caller ever sees
//! half of one, and what a crash leaves unrecorded the host collects.

use std::sync::Arc;

use glac_host::{Origin, Taken};
use glac_types::{
    CreateSandbox, CreateSnapshot, Error, Fork, Forks, PageQuery, SandboxId, Snapshot, SnapshotId,
    SnapshotList,
};
use serde::{Deserialize, Serialize};

use crate::mounts::copies;
use crate::retries::{idempotency, key_raced};
use crate::sandboxes::name_taken;
use crate::store::{Attachment, Idempotency, Inserted, Kind, Life, OriginalRow, SandboxRow, now};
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
            control.host.release_snapshot(&row.id);
            Ok(())
        })
        .await
    }

    /// Answers once the instant is stored and the copies are recorded. They go on starting meanwhile.
    pub async fn fork_sandbox(
        self: &Arc<Self>,
        caller: &Caller,
        sandbox: &str,
        request: Fork,
        idempotency_key: Option<String>,
    ) -> Result<Forks, Error> {
        let idempotency = idempotency(idempotency_key, "fork", &(sandbox, request));
        let (control, caller, sandbox) = (self.clone(), caller.clone(), sandbox.to_owned());
        let forks = to_the_end(async move {
            if let Some(earlier) = control.created_earlier(&caller, idempotency.as_ref()).await? {
                return Ok(earlier);
            }
            let (source, instance) = control.find(&caller, &sandbox).await?;
            let _running = control.running(&source, &instance).await?;
            let settings = CreateSandbox {
                expires_at: source.settings.expires_at,
                delete_after_idle_ms: source.settings.delete_after_idle_ms,
                ..heritable(&source)
            };
            let fork = SandboxRow {
                settings,
                generation: 1,
                mounts: copies(&source.mounts),
                forked_from: Some(source.id.clone()),
                ..source
            };
            let another = |_| SandboxRow { id: SandboxId::random(), ..fork.clone() };
            // First, so that a refusal costs the source no pause.
            let mut admitted =
                control.admit((0..request.count.unwrap_or(1)).map(another).collect())?;
            let Taken { snapshot, .. } = control.host.take_snapshot(&instance).await?;
            for row in &mut admitted.0 {
                (row.settings.snapshot, row.created_at) = (Some(snapshot.id.to_string()), now());
            }
            let origin = Origin::Snapshot(snapshot);
            control
                .record_and_launch(&caller, admitted, Life::Kept, idempotency, origin, None)
                .await
        });
        let forks =
            forks.await?.into_iter().map(|(row, instance)| view::describe(row, instance.status()));
        Ok(Forks { sandboxes: forks.collect() })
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

        // Before the flush, at which a guest with nowhere to write would be paused.
        self.host.check_room()?;
        let running = self.running(&source, &instance).await?;
        running.flush().await;
        let Taken { snapshot, pause, memory_bytes } = self.host.take_snapshot(&instance).await?;
        let details = SnapshotDetails {
            settings: heritable(&source),
            mounts: copies(&source.mounts),
            sandbox: source.id,
            image_digest: snapshot.image.digest.clone(),
            saved_memory_bytes: memory_bytes,
            pause_us: pause.as_micros() as u64,
        };
        let row = SnapshotRow {
            id: snapshot.id.clone(),
            project: source.project,
            name,
            details,
            created_at: now(),
        };
        // Before it can be seen, and so deleted.
        self.host.keep_snapshot(snapshot);
        let inserted = self.store.insert_original(&row, idempotency.as_ref()).await;
        if !matches!(inserted, Ok(Inserted::Yes)) {
            self.host.release_snapshot(&row.id);
        }
        match inserted? {
            Inserted::Yes => Ok(describe(row)),
            Inserted::NameTaken => Err(name_taken("snapshot", row.name.as_deref())),
            Inserted::KeyTaken => earlier().await?.ok_or_else(key_raced),
        }
    }
}

/// A sandbox's settings, without those that are its alone.
fn heritable(row: &SandboxRow) -> CreateSandbox {
    CreateSandbox {
        name: None,
        hostname: None,
        snapshot: None,
        template: None,
        delete_after_idle_ms: None,
        expires_at: None,
        cube: None,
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
    }
}
