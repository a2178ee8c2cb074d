//! What Glac asks of a running QEMU.

use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::Context;
use parking_lot::Mutex;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::sync::watch;

use super::args;
use super::qmp::Qmp;
use crate::jail::Loan;
use crate::run_dir::{RunDir, Socket};

#[derive(Debug)]
pub struct Monitor {
    qmp: Qmp,
    /// Whether device state has been loaded. The sender goes when QEMU does.
    loaded: watch::Receiver<bool>,
    sealed_memory: OnceLock<Option<Arc<OwnedFd>>>,
    /// To the agent of a restored VM, until it is asked for.
    pub(super) first_connection: Mutex<Option<UnixStream>>,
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
        let (sealed_memory, first_connection) = Default::default();
        Ok(Self { qmp: qmp.await?, loaded, sealed_memory, first_connection })
    }

    pub async fn connect_agent(&self, dir: &RunDir) -> io::Result<UnixStream> {
        let made = self.first_connection.lock().take();
        match made {
            Some(connection) => Ok(connection),
            None => dir.connect(Socket::Agent).await,
        }
    }

    /// Keeps the memory that this VM maps at hand for its siblings.
    pub(super) fn keep(&self, sealed_memory: Option<Arc<OwnedFd>>) {
        self.sealed_memory.get_or_init(|| sealed_memory);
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

    /// Where the guest's memory is in QEMU's own.
    pub async fn locate_memory(&self) -> anyhow::Result<Range<u64>> {
        let size = self.qmp.execute("qom-get", json!({"path": "/objects/ram", "property": "size"}));
        let len = size.await?.as_u64().context("the VMM gave no memory size")?;
        let question = json!({"command-line": "gpa2hva 0"});
        let answer = self.qmp.execute("human-monitor-command", question).await?;
        let address = answer.as_str().and_then(|text| text.trim().rsplit_once(" is 0x"));
        let address = address.and_then(|(_, digits)| u64::from_str_radix(digits, 16).ok());
        let address =
            address.with_context(|| format!("the VMM gave no memory address: {answer}"))?;
        Ok(address..address.saturating_add(len))
    }

    /// The state of every device, without memory. Despite its name the command needs no Xen; an
    /// ordinary migration would write out all of a private mapping.
    pub async fn save_devices(&self, jail: &Path) -> anyhow::Result<Vec<u8>> {
        let devices = Loan::new(jail, "devices")?;
        let arguments = json!({"filename": "/devices", "live": false});
        self.qmp.execute("xen-save-devices-state", arguments).await?;
        devices.into_device_state()
    }

    pub async fn insert_disk(&self, position: usize, path: &Path) -> anyhow::Result<()> {
        let file = fs_err::File::options().read(true).write(true).open(path)?;
        let set = self.qmp.execute_with("add-fd", json!({}), Some(file.as_fd())).await?;
        let node = format!("{}-inserted", args::disk_node(position));
        let name = format!("/dev/fdset/{}", set["fdset-id"]);
        self.qmp.execute("blockdev-add", args::file(&node, &name, false)).await?;
        let options = json!({"options": [args::slot(position, json!(node))]});
        self.qmp.execute("blockdev-reopen", options).await?;
        self.resize_disk(position, file.metadata()?.len()).await
    }

    /// This is what tells the guest.
    pub async fn resize_disk(&self, position: usize, bytes: u64) -> anyhow::Result<()> {
        let size = json!({"node-name": args::disk_node(position), "size": bytes});
        self.qmp.execute("block_resize", size).await.map(drop)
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
