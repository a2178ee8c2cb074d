//! What a host does by itself, for as long as it runs.

use std::sync::Arc;
use std::time::Duration;

use glac_types::{Cause, SleepTier};
use tokio::time::sleep;

use crate::host::Instances;
use crate::room;
use crate::shared::Shared;
use crate::snapshots::Snapshots;
use crate::templates::Templates;

pub async fn collect_garbage(shared: Arc<Shared>) {
    shared.recovered.cancelled().await;
    loop {
        let collected = async {
            Snapshots::sweep(&shared).await?;
            Templates::evict_unused(&shared).await?;
            crate::builds::evict_unused(&shared).await?;
            anyhow::Ok(shared.disks.collect().await?)
        };
        if let Err(error) = collected.await {
            tracing::warn!("collecting unused data: {error:#}");
        }
        let _ = tokio::time::timeout(Duration::from_secs(3600), shared.garbage.notified()).await;
        // Many removals in a row share one pass.
        sleep(Duration::from_secs(1)).await;
    }
}

/// Saves running instances, the largest first, for as long as the host is running out of memory.
pub async fn relieve(shared: Arc<Shared>, instances: Arc<Instances>) {
    loop {
        sleep(room::CHECK_EVERY).await;
        if !shared.room.is_running_out() || shared.layout.check_room().is_err() {
            continue;
        }
        let all = Vec::from_iter(instances.lock().values().cloned());
        let sized = all.into_iter().filter_map(|it| Some((it.running_bytes()?, it)));
        let Some((_, largest)) = sized.max_by_key(|(bytes, _)| *bytes) else { continue };
        tracing::warn!(sandbox = %largest.id(), "saving it, since the host is out of memory");
        // Its owner has logged the cause of a failure.
        let _ = largest.sleep(SleepTier::Saved, Cause::NoCapacity).await;
    }
}

pub async fn watch_disk_server(shared: Arc<Shared>) {
    loop {
        shared.disks.lost().await;
        tracing::error!("the disk server died; running sandboxes will boot again from their disks");
        shared.disks_lost.send_replace(());
        // Any call starts it again.
        while let Err(error) = shared.disks.list().await {
            tracing::error!("starting the disk server: {:#}", anyhow::Error::from(error));
            sleep(Duration::from_secs(5)).await;
        }
    }
}
