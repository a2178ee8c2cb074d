//! Drives and volumes in a cluster. Each is one host's at a time, and a drive follows its writer.

use std::sync::Arc;

use glac_cluster::Node;
use glac_types::{DriveId, Error, Region};
use tokio::sync::OwnedRwLockReadGuard;

use super::{Cluster, Need};
use crate::store::{Attached, Home, SandboxRow};

impl Cluster {
    /// The host of a disk that has one, and whether that copies it to an object store.
    pub async fn home_of(&self, disk: &str) -> Result<Option<(Arc<Node>, bool)>, Error> {
        let Some(Home { host, .. }) = self.store.home(disk).await? else { return Ok(None) };
        Ok(Some((self.node(&host), self.berth(&host).is_ok_and(|berth| berth.has_store()))))
    }

    /// Comes before a disk is made there.
    pub async fn settle(&self, disk: &str, node: &Node) -> Result<(), Error> {
        Ok(self.store.set_home(disk, &Home { host: node.name.clone(), pending: None }).await?)
    }

    /// The host to ask about a drive, which stays that while the guard is held. One whose host is gone is
    /// first given to another, unless it has a writer, which it must go with.
    pub async fn keeper_of(
        &self,
        id: &DriveId,
    ) -> Result<(Arc<Node>, OwnedRwLockReadGuard<()>), Error> {
        let lock = self.drives.get(id.as_str());
        loop {
            let held = lock.clone().read_owned().await;
            let home = self.store.home(id.as_str()).await?;
            let home = home.ok_or_else(|| Error::not_found(format!("{id} has been deleted")))?;
            let node = self.node(&home.host);
            let is_orphan =
                self.berth(&home.host).is_ok_and(|it| it.vacancy().is_some() && it.has_store());
            if !(is_orphan || home.pending.is_some()) || self.has_a_writer(id).await? {
                return Ok((node, held));
            }
            drop(held);
            let heir = if is_orphan { self.heir_of(&node)? } else { node };
            self.bring_drive(id, &heir, Some(&home.host)).await?;
        }
    }

    async fn has_a_writer(&self, id: &DriveId) -> Result<bool, Error> {
        Ok(self.store.holders(id.as_str()).await?.iter().any(|it| it.writes))
    }

    /// A host with an object store, in its region or the next, to act in this one's place.
    pub(super) fn heir_of(&self, node: &Node) -> Result<Arc<Node>, Error> {
        let need =
            Need { regions: node.region.and_next().into(), needs_a_store: true, ..Need::default() };
        self.place(&need).into_iter().next().ok_or_else(|| node.unavailable())
    }

    /// Makes the disks that a sandbox writes to its host's.
    pub(super) async fn bring_mounts(&self, row: &SandboxRow, node: &Node) -> Result<(), Error> {
        for mount in
            row.mounts.iter().filter(|mount| mount.held().is_some_and(|(_, writes)| writes))
        {
            match &mount.disk {
                Attached::Drive { id, .. } => self.bring_drive(id, node, None).await?,
                Attached::Volume { id, .. } => match self.store.home(id.as_str()).await? {
                    Some(home) if home.host != node.name => {
                        return Err(self.node(&home.host).unavailable());
                    }
                    Some(_) => {}
                    None => self.settle(id.as_str(), node).await?,
                },
            }
        }
        Ok(())
    }

    /// Nothing may be writing to it. With `idle_on`, it is left alone if a sandbox has taken it from there
    /// meanwhile. Each step can be made again, and the row says which host may make the next.
    pub(super) async fn bring_drive(
        &self,
        id: &DriveId,
        to: &Node,
        idle_on: Option<&str>,
    ) -> Result<(), Error> {
        let _alone = self.drives.get(id.as_str()).write_owned().await;
        let Some(mut home) = self.store.home(id.as_str()).await? else { return Ok(()) };
        if let Some(host) = idle_on
            && (home.host != host || self.has_a_writer(id).await?)
        {
            return Ok(());
        }
        if home.host != to.name {
            let from = self.berth(&home.host).ok().filter(|berth| berth.has_store());
            let from = from.ok_or_else(|| self.node(&home.host).unavailable())?;
            let door = from.door.read().await;
            let is_present = from.vacancy().is_none();
            if is_present {
                from.node.send_drive(id.clone()).await?;
            }
            let earlier = home.pending.into_iter().flatten().chain([from.node.region]);
            home = Home { host: to.name.clone(), pending: Some(distinct(earlier)) };
            let written = self.store.set_home(id.as_str(), &home).await;
            drop(door);
            if is_present
                && (written.is_err() || from.node.let_go_of_drive(id.clone()).await.is_err())
            {
                from.hang_up();
            }
            written?;
        }
        if let Some(earlier) = home.pending {
            to.enter_epoch(self.raise_epoch().await?).await?;
            to.take_drive(id.clone(), earlier).await?;
            self.settle(id.as_str(), to).await?;
        }
        Ok(())
    }
}

pub(super) fn distinct(regions: impl Iterator<Item = Region>) -> Vec<Region> {
    std::collections::BTreeSet::from_iter(regions).into_iter().collect()
}
