//! What becomes of a host that was drained, stopped or lost: the operator lets it back in, or has it
//! forgotten.

use std::sync::Arc;

use glac_host::Tenure;
use glac_types::{Error, ErrorCode, Host, SandboxId};

use super::Cluster;
use super::berth::Berth;
use crate::store::Standing;
use crate::{Control, Operator, to_the_end};

impl Control {
    /// A lost host has a lease's time from now in which to connect.
    pub async fn readmit_host(
        self: &Arc<Self>,
        operator: &Operator,
        name: &str,
    ) -> Result<Host, Error> {
        let (control, cluster) = (self.clone(), self.cluster_with(name)?);
        let berth = cluster.berth(name)?;
        to_the_end(async move {
            let door = berth.door.write().await;
            let standing = berth.standing();
            if standing == Standing::Stopped {
                // If it is still there, its shutdown was given up, and it is let in as it connects again.
                berth.hang_up();
                return Ok(());
            }
            // One that was lost may come back with another disk.
            let keeps_its_disk = standing != Standing::Lost;
            berth
                .rewrite(&control.store, |row| {
                    row.standing = Standing::Active;
                    row.identity.take_if(|_| !keeps_its_disk);
                })
                .await?;
            {
                let mut state = berth.state.lock();
                state.promise.readmit(Tenure::now(), cluster.settings.lease);
                state.is_vacant = false;
            }
            drop(door);
            cluster.changed.send_replace(());
            // If this fails, it is told when it connects.
            if berth.node.is_connected() {
                let _ = berth.node.set_draining(false).await;
            }
            Ok(())
        })
        .await?;
        self.get_host(operator, name).await
    }

    /// Its drives go to other hosts first.
    pub async fn remove_host(self: &Arc<Self>, _: &Operator, name: &str) -> Result<(), Error> {
        let (control, cluster) = (self.clone(), self.cluster_with(name)?);
        let berth = cluster.berth(name)?;
        to_the_end(async move { control.forget_host(&cluster, &berth).await }).await
    }

    async fn forget_host(&self, cluster: &Cluster, berth: &Berth) -> Result<(), Error> {
        let name = &berth.node.name;
        if berth.vacancy().is_some() {
            self.move_idle_drives(cluster, berth).await?;
        }
        let _door = berth.door.write().await;
        if berth.vacancy().is_none() {
            let message = format!(
                "{name:?} may still hold its lease; run `glac host shutdown` on it, and wait for \
                 that to end"
            );
            return Err(Error::new(ErrorCode::InUse, message));
        }
        let sandboxes = self.store.sandboxes_on(name).await?;
        let disks = self.store.disks_on(name).await?;
        let first = sandboxes.first().map(SandboxId::as_str).or(disks.first().map(String::as_str));
        if let Some(first) = first {
            let count = sandboxes.len() + disks.len();
            let message = format!(
                "{count} sandboxes, volumes or drives are only on {name:?}, such as {first}; \
                 delete them first"
            );
            return Err(Error::new(ErrorCode::InUse, message));
        }
        self.store.delete_host(name).await?;
        // Whoever is waiting at its door finds it lost, and tries again.
        berth.state.lock().row.standing = Standing::Lost;
        cluster.berths.write().remove(name);
        cluster.garbage.notify_one();
        Ok(())
    }
}
