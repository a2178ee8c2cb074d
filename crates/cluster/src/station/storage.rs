//! Calls about drives, volumes and the object store.

use glac_host::{Standing, internal};
use glac_types::{DriveId, Durability, Error, Region, VolumeId};

use super::Station;

impl Station {
    pub(crate) async fn create_drive(
        &self,
        id: DriveId,
        size_bytes: u64,
        durability: Durability,
    ) -> Result<(), Error> {
        self.host.create_drive(&id, size_bytes, durability).await
    }

    pub(crate) async fn fork_drive(
        &self,
        from: DriveId,
        id: DriveId,
        durability: Durability,
    ) -> Result<(), Error> {
        self.host.fork_drive(&from, &id, durability).await
    }

    pub(crate) async fn grow_drive(&self, id: DriveId, size_bytes: u64) -> Result<(), Error> {
        self.host.grow_drive(&id, size_bytes).await
    }

    pub(crate) async fn drive_standing(&self, id: DriveId) -> Result<Standing, Error> {
        Ok(self.host.standing(&id).await)
    }

    pub(crate) async fn remove_drive(&self, id: DriveId) -> Result<(), Error> {
        self.host.remove_drive(&id).await
    }

    pub(crate) async fn volume_bytes(&self, id: VolumeId) -> Result<u64, Error> {
        Ok(self.host.volume_bytes(&id))
    }

    pub(crate) async fn remove_volume(&self, id: VolumeId) -> Result<(), Error> {
        self.host.remove_volume(&id).await
    }

    pub(crate) async fn send_drive(&self, id: DriveId) -> Result<(), Error> {
        self.host.send_drive(&id).await
    }

    pub(crate) async fn take_drive(&self, id: DriveId, earlier: Vec<Region>) -> Result<(), Error> {
        self.host.take_drive(&id, &earlier).await
    }

    pub(crate) async fn let_go_of_drive(&self, id: DriveId) -> Result<(), Error> {
        self.host.let_go_of_drive(&id).await
    }

    pub(crate) async fn list_garbage(&self) -> Result<Vec<String>, Error> {
        self.host.disks().list_garbage().await.map_err(internal)
    }

    pub(crate) async fn condemn(&self, digests: Vec<String>) -> Result<Vec<String>, Error> {
        self.host.disks().condemn(&digests).await.map_err(internal)
    }

    pub(crate) async fn delete_condemned(&self, digests: Vec<String>) -> Result<(), Error> {
        self.host.disks().delete_condemned(&digests).await.map_err(internal)
    }

    pub(crate) async fn pardon(&self) -> Result<(), Error> {
        self.host.disks().pardon().await.map_err(internal)
    }
}
