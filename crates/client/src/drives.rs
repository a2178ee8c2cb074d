//! Drives and volumes.

use glac_types::{CreateDrive, Drive, DriveList, ForkDrive, UpdateDrive, Volume, VolumeList};
use reqwest::Method;

use crate::{Client, Result};

impl Client {
    pub async fn create_drive(&self, request: &CreateDrive) -> Result<Drive> {
        self.create(&["drives"], request).await
    }

    pub async fn fork_drive(&self, drive: &str, request: &ForkDrive) -> Result<Drive> {
        self.create(&["drives", drive, "fork"], request).await
    }

    pub async fn drives(&self) -> Result<Vec<Drive>> {
        let request = self.request(Method::GET, &["drives"])?;
        self.list(request, |page: DriveList| (page.drives, page.next_cursor)).await
    }

    pub async fn drive(&self, drive: &str) -> Result<Drive> {
        self.get(&["drives", drive]).await
    }

    pub async fn update_drive(&self, drive: &str, update: &UpdateDrive) -> Result<Drive> {
        self.patch(&["drives", drive], update).await
    }

    pub async fn delete_drive(&self, drive: &str) -> Result<()> {
        self.delete(&["drives", drive]).await
    }

    pub async fn volumes(&self) -> Result<Vec<Volume>> {
        let request = self.request(Method::GET, &["volumes"])?;
        self.list(request, |page: VolumeList| (page.volumes, page.next_cursor)).await
    }

    pub async fn volume(&self, volume: &str) -> Result<Volume> {
        self.get(&["volumes", volume]).await
    }

    pub async fn delete_volume(&self, volume: &str) -> Result<()> {
        self.delete(&["volumes", volume]).await
    }
}
