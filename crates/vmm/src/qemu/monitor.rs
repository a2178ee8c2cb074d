//! What Glac asks of a running QEMU.

use std::io::Read;
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::sync::watch;

use super::qmp::Qmp;

/// Device state is some 10 KiB for each vCPU.
const LARGEST_DEVICE_STATE: u64 = 16 << 20;

#[derive(Debug)]
pub struct Monitor {
    qmp: Qmp,
    /// Whether device state has been loaded. The sender goes when QEMU does.
    loaded: watch::Receiver<bool>,
    sealed_memory: Option<Arc<OwnedFd>>,
}

impl Monitor {
    pub async fn connect(
        stream: UnixStream,
        on_disk_full: impl Fn() + Send + 'static,
    ) -> anyhow::Result<Self> {
        let (set_loaded, loaded) = watch::channel(false);
        let qmp = Qmp::connect(stream, move |event, data| match event {
            "BLOCK_IO_ERROR" if data["action"] == "stop" => on_disk_full(),
            "MIGRATION" if data["status"] == "completed" => drop(set_loaded.send(true)),
            _ => {}
        });
        Ok(Self { qmp: qmp.await?, loaded, sealed_memory: None })
    }

    /// Keeps the memory that this VM maps at hand for its siblings.
    pub(super) fn keep(&mut self, sealed_memory: Option<Arc<OwnedFd>>) {
        self.sealed_memory = sealed_memory;
    }

    pub async fn pause(&self) -> anyhow::Result<()> {
        self.qmp.execute("stop", json!({})).await.map(drop)
    }

    pub async fn resume(&self) -> anyhow::Result<()> {
        self.qmp.execute("cont", json!({})).await.map(drop)
    }

    /// Fails if QEMU has gone.
    pub async fn check(&self) -> anyhow::Result<()> {
        self.qmp.execute("query-status", json!({})).await.map(drop)
    }

    /// The address of the guest's memory in QEMU's own, and its length.
    pub async fn locate_memory(&self) -> anyhow::Result<(u64, u64)> {
        let size = self.qmp.execute("qom-get", json!({"path": "/objects/ram", "property": "size"}));
        let len = size.await?.as_u64().context("the VMM gave no memory size")?;
        let question = json!({"command-line": "gpa2hva 0"});
        let answer = self.qmp.execute("human-monitor-command", question).await?;
        let address = answer.as_str().and_then(|text| text.trim().rsplit_once(" is 0x"));
        let address = address.and_then(|(_, digits)| u64::from_str_radix(digits, 16).ok());
        Ok((address.with_context(|| format!("the VMM gave no memory address: {answer}"))?, len))
    }

    /// The state of every device, without memory. Despite its name the command needs no Xen; an
    /// ordinary migration would write out all of a private mapping.
    pub async fn save_devices(&self, jail: &Path) -> anyhow::Result<Vec<u8>> {
        let path = jail.join("devices");
        crate::if_present(fs_err::remove_file(&path))?;
        let file = fs_err::File::create_new(&path)?;
        std::os::unix::fs::fchown(&file, Some(fs_err::metadata(jail)?.gid()), None)?;
        let arguments = json!({"filename": "/devices", "live": false});
        let saved = self.qmp.execute("xen-save-devices-state", arguments).await;
        fs_err::remove_file(&path)?;
        saved?;

        let mut state = Vec::new();
        file.take(LARGEST_DEVICE_STATE).read_to_end(&mut state)?;
        ensure!(state.len() < LARGEST_DEVICE_STATE as usize, "the VMM's device state is too large");
        Ok(state)
    }

    /// Sends device state through a socket whose other end QEMU has as `theirs`.
    pub(super) async fn load_devices(
        &self,
        state: &[u8],
        ours: std::os::unix::net::UnixStream,
        theirs: RawFd,
    ) -> anyhow::Result<()> {
        let events = json!({"capabilities": [{"capability": "events", "state": true}]});
        self.qmp.execute("migrate-set-capabilities", events).await?;
        ours.set_nonblocking(true)?;
        let mut ours = UnixStream::from_std(ours)?;
        tokio::try_join!(
            async { ours.write_all(state).await.context("the VMM has exited") },
            self.qmp.execute("migrate-incoming", json!({"uri": format!("fd:{theirs}")})),
        )?;
        drop(ours);
        self.loaded.clone().wait_for(|loaded| *loaded).await.context("the VMM has exited")?;
        Ok(())
    }
}
