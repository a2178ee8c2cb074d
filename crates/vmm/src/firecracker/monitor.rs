//! What Glac asks of a running Firecracker.

use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::api::Api;
use super::{drive_id, drive_path, root};
use crate::jail::Loan;
use crate::process::Process;
use crate::run_dir::RunDir;

/// All that must be remembered of the process, and so its record in the run folder.
#[derive(Debug, Serialize, Deserialize)]
pub struct Monitor {
    pub(super) regions: Vec<Range<u64>>,
    pub(super) can_skip_sync: bool,
}

impl Monitor {
    /// `None` if the run folder is not a Firecracker's.
    pub fn open(dir: &RunDir) -> anyhow::Result<Option<Self>> {
        let record = crate::if_present(fs_err::read(dir.memory_record()))?;
        Ok(record.map(|record| serde_json::from_slice(&record)).transpose()?)
    }

    pub(super) fn record(&self, dir: &RunDir) -> anyhow::Result<()> {
        Ok(fs_err::write(dir.memory_record(), serde_json::to_vec(self)?)?)
    }

    pub fn regions(&self) -> Vec<Range<u64>> {
        self.regions.clone()
    }

    pub async fn set_state(&self, dir: &RunDir, state: &str) -> anyhow::Result<()> {
        Api::new(dir).patch("/vm", json!({"state": state})).await
    }

    pub async fn check(&self, dir: &RunDir) -> anyhow::Result<()> {
        Api::new(dir).get("/version").await
    }

    /// Firecracker gives device state only together with memory, so this asks for the least: a diff
    /// since the last snapshot. That is thrown away, and the pages are read from the process. A
    /// diff would be no use without all earlier ones, and some file systems cannot say which of its
    /// pages are zeros and which are holes.
    pub async fn save_devices(&self, dir: &RunDir) -> anyhow::Result<Vec<u8>> {
        let (devices, _diff) =
            (Loan::new(&dir.jail(), "devices")?, Loan::new(&dir.jail(), "diff")?);
        let mut request = json!({
            "snapshot_type": "Diff",
            "snapshot_path": "/run/devices",
            "mem_file_path": "/run/diff",
        });
        if self.can_skip_sync {
            request["sync_snapshot_files"] = json!(false);
        }
        let bytes = self.regions.iter().map(|region| region.end - region.start).sum();
        Api::new(dir).moving(bytes).put("/snapshot/create", request).await?;
        devices.into_device_state()
    }

    pub async fn insert_disk(
        &self,
        dir: &RunDir,
        process: &Process,
        position: usize,
        path: &Path,
    ) -> anyhow::Result<()> {
        root::cover(process, Path::new(&drive_path(position)), path)?;
        self.reopen_disk(dir, position).await
    }

    /// It then tells the guest the file's size.
    pub async fn reopen_disk(&self, dir: &RunDir, position: usize) -> anyhow::Result<()> {
        let id = drive_id(position);
        let drive = json!({"drive_id": id, "path_on_host": drive_path(position)});
        Api::new(dir).patch(&format!("/drives/{id}"), drive).await
    }
}
