//! Snapshots and forks.

use glac_types::{CreateSnapshot, Fork, Forks, Snapshot, SnapshotList};
use reqwest::Method;

use crate::{Client, Result};

impl Client {
    /// Answers once the snapshot is stored. The sandbox keeps running.
    pub async fn create_snapshot(
        &self,
        sandbox: &str,
        request: &CreateSnapshot,
    ) -> Result<Snapshot> {
        self.create(&["sandboxes", sandbox, "snapshots"], request).await
    }

    /// Answers once the instant is stored, perhaps while the copies are still starting.
    pub async fn fork_sandbox(&self, sandbox: &str, request: &Fork) -> Result<Forks> {
        self.create(&["sandboxes", sandbox, "fork"], request).await
    }

    pub async fn snapshots(&self) -> Result<Vec<Snapshot>> {
        let request = self.request(Method::GET, &["snapshots"])?;
        self.list(request, |page: SnapshotList| (page.snapshots, page.next_cursor)).await
    }

    pub async fn snapshot(&self, snapshot: &str) -> Result<Snapshot> {
        self.get(&["snapshots", snapshot]).await
    }

    pub async fn delete_snapshot(&self, snapshot: &str) -> Result<()> {
        self.delete(&["snapshots", snapshot]).await
    }
}
