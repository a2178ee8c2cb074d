//! Instances and drives changing hosts. All that moves goes by way of the object store, so a drain
//! is a loss that was prepared for.

use std::collections::HashSet;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::bail;
use futures_util::future::try_join_all;
use glac_disk::Replication;
use glac_net::Network;
use glac_types::{
    Cause, DriveId, Error, ErrorCode, MAX_MOUNTS, Region, SandboxId, SleepTier, StopRequest,
};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::error::internal;
use crate::host::{Host, Wanted};
use crate::instance::{Instance, InstanceSpec};
use crate::layout::ids_in;
use crate::mounts::{Mount, disks_of, in_slot, outlast_outage};
use crate::replica::{head_of, memory_disk_of};
use crate::shared::Shared;

const ASK_EVERY: Duration = Duration::from_millis(20);

/// How an instance came to its host.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    pub reason: MoveReason,
    pub from: String,
    pub to: String,
    /// Tells this move from any other.
    pub epoch: u64,
    /// The regions that it has been in, whose object stores may have the newest of it.
    pub earlier: Vec<Region>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MoveReason {
    HostLost,
    HostStopped,
    Drain,
}

impl Host {
    pub fn network(&self) -> &Arc<Network> {
        &self.shared.network
    }

    /// Comes before the launch of an instance in a cluster. A member has its address from the control plane.
    pub async fn expect(
        &self,
        spec: &InstanceSpec,
        address: Option<Ipv4Addr>,
    ) -> Result<(), Error> {
        if spec.is_exclusive {
            fs_err::write(self.shared.layout.exclusive().join(spec.id.as_str()), "")
                .map_err(internal)?;
        }
        if let Some(address) = address {
            self.shared.network.place_at(spec.id.as_str(), address).await.map_err(internal)?;
        }
        Ok(())
    }

    /// Saves an instance, and returns once the object store has all of it. Its sponsor must be
    /// refusing to let it wake.
    pub async fn hand_over(&self, instance: &Instance) -> Result<(), Error> {
        let status = match instance.sleep(SleepTier::Saved, Cause::Drain).await {
            Err(error) if error.code == ErrorCode::SandboxFailed => instance.status(),
            slept => slept?,
        };
        if status.image.is_none() || !self.shared.layout.instance(&instance.id()).record().exists()
        {
            return Ok(());
        }
        if status.has_memory() && instance.status().sleep_tier != Some(SleepTier::Saved) {
            return Err(Error::new(ErrorCode::InUse, "it woke while it was being saved"));
        }
        let since = status.sleeping_since.filter(|_| status.has_memory());
        self.shared.send_off(instance, since).await.map_err(internal)
    }

    /// Ends an instance that another host has now, as a power cut would, and leaves the object store alone.
    pub async fn evict(&self, id: &SandboxId) -> Result<(), Error> {
        let Some(instance) = self.instance(id) else {
            return self.shared.disown(id).await.map_err(internal);
        };
        instance.replica().disown();
        // Its owner may be waiting for a VMM that the warden has stopped.
        let vm = self.shared.layout.instance(id).run().vm();
        let _ = glac_vmm::Vm::destroy(&vm).await;
        self.remove(id, StopRequest::default()).await
    }

    /// Lets go of all that is not wanted here any more. A new server does that when it opens the folder.
    pub async fn retain(&self, wanted: &Wanted) -> Result<(), Error> {
        // A folder has no owner if an earlier link ended before its launch.
        let layout = &self.shared.layout;
        let folders = ids_in(&layout.instances()).map_err(internal)?.into_iter();
        let mut unwanted =
            HashSet::<_>::from_iter(folders.filter(|id| !layout.spare_mark(id).exists()));
        unwanted.extend(self.instances.lock().keys().cloned());
        unwanted.retain(|id| !wanted.sandboxes.contains(id));
        try_join_all(unwanted.iter().map(|id| self.evict(id))).await?;
        self.sweep_drives(&wanted.drives).await.map_err(internal)?;
        let snapshots = HashSet::<_>::from_iter(&wanted.snapshots);
        self.shared.snapshots.kept.lock().retain(|id, _| snapshots.contains(id));
        self.shared.templates.names.lock().clone_from(&wanted.templates);
        self.shared.garbage.notify_one();
        Ok(())
    }

    /// Removes from the object stores an instance that was deleted while its host was away.
    pub async fn erase_for_another(
        &self,
        id: &SandboxId,
        mounts: &[Mount],
        regions: &[Region],
    ) -> Result<(), Error> {
        let heads = own_heads(id, mounts);
        for head in &heads {
            self.shared.unshare(head).await.map_err(internal)?;
        }
        self.shared.forget_abroad(heads, regions);
        Ok(())
    }

    /// Returns once the object store has all that has been written to a drive.
    pub async fn send_drive(&self, id: &DriveId) -> Result<(), Error> {
        self.shared.disks.catch_up(id.as_str()).await.map_err(internal)
    }

    /// Makes a drive this host's, as the object stores of its own region and of these have it.
    pub async fn take_drive(&self, id: &DriveId, earlier: &[Region]) -> Result<(), Error> {
        let (disks, abroad) = (&self.shared.disks, self.shared.stores_in(earlier));
        disks.take_over(id.as_str(), &abroad).await.map_err(internal)?;
        self.shared.forget_abroad(vec![id.to_string()], earlier);
        Ok(())
    }

    /// Of a drive that another host has now.
    pub async fn let_go_of_drive(&self, id: &DriveId) -> Result<(), Error> {
        let _alone = self.shared.drives.get(id.as_str()).write_owned().await;
        self.shared.disks.let_go(id.as_str()).await.map_err(internal)?;
        self.shared.garbage.notify_one();
        Ok(())
    }
}

impl Shared {
    /// Makes an instance's heads this host's, and gives the time of its root disk's.
    pub async fn take_over(
        &self,
        id: &SandboxId,
        mounts: &[Mount],
        earlier: &[Region],
    ) -> anyhow::Result<Option<SystemTime>> {
        let (heads, abroad) = (own_heads(id, mounts), self.stores_in(earlier));
        let abroad = &abroad;
        let take = |head| outlast_outage(move || self.disks.take_over(head, abroad));
        let times = try_join_all(heads.iter().map(String::as_str).map(take)).await?;
        Ok(times[0])
    }

    /// Removes all that this host has of an instance, and nothing of what the object store has.
    pub async fn disown(&self, id: &SandboxId) -> anyhow::Result<()> {
        self.layout.instance(id).run().destroy().await?;
        let slots = (0..MAX_MOUNTS).map(|slot| in_slot(id.as_str(), slot));
        for name in [head_of(id), memory_disk_of(id), id.to_string()].into_iter().chain(slots) {
            self.disks.let_go(&name).await?;
        }
        self.erase(id).await
    }

    /// Nobody waits for another region. What stays there takes space, and never counts again.
    pub fn forget_abroad(&self, heads: Vec<String>, regions: &[Region]) {
        let (disks, abroad) = (self.disks.clone(), self.stores_in(regions));
        if abroad.is_empty() {
            return;
        }
        tokio::spawn(async move {
            for head in heads {
                if let Err(error) = disks.forget_elsewhere(&head, &abroad).await {
                    tracing::warn!("removing {head} from another region: {error}");
                }
            }
        });
    }

    /// `since` is when the sleep began whose memory must go too.
    async fn send_off(&self, instance: &Instance, since: Option<SystemTime>) -> anyhow::Result<()> {
        let (id, replica) = (instance.id(), instance.replica());
        self.disks.replicate(id.as_str(), Replication::Async).await?;
        if since.is_none() {
            replica.withdraw(true).await?;
        }
        // Its keeper is at work on that.
        while since.is_some()
            && replica.notes().await?.newest.and_then(|it| it.sleeping_since) != since
        {
            if let Some(error) = replica.report().error {
                bail!("copying its memory: {error}");
            }
            if instance.status().sleeping_since != since {
                bail!("it has woken");
            }
            sleep(ASK_EVERY).await;
        }
        for name in
            [id.to_string(), replica.head()].into_iter().chain(disks_of(&id, &instance.mounts()))
        {
            self.disks.catch_up(&name).await?;
        }
        Ok(())
    }
}

/// The heads that are an instance's alone. Its root disk's is the first.
pub(crate) fn own_heads(id: &SandboxId, mounts: &[Mount]) -> Vec<String> {
    let own = mounts.iter().zip(disks_of(id, mounts)).filter(|(mount, _)| !mount.is_shared());
    [id.to_string(), head_of(id)].into_iter().chain(own.map(|(_, disk)| disk)).collect()
}
