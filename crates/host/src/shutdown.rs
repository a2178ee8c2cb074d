//! Leaving a machine with nothing of a host's running on it.

use std::path::Path;

use anyhow::{Context, ensure};
use glac_disk::{Disks, Launcher};
use glac_protocol::message::Shutdown;
use glac_types::SandboxId;
use rustix::process::Signal;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::guest::{Guest, PATIENCE};
use crate::instance::{adopt, save_memory};
use crate::layout::{InstanceDir, Layout, ids_in};
use crate::session::Session;
use crate::stored;
use crate::templates::end_builds;

/// Saves every instance in the host folder `dir`, then ends the disk server and the network, and says how many it
/// saved. No server may be using the folder.
///
/// If an instance cannot be saved it goes on running, and so does the disk server.
pub async fn shut_down(
    dir: &Path,
    disk_server: Launcher,
    on_progress: impl Fn(usize, usize),
) -> anyhow::Result<usize> {
    let layout = Layout::create(dir)?;
    // It would stop guests that are being saved. The kernel's fence stays shut without it.
    crate::warden::end(&layout).await.context("ending the warden")?;
    end_builds(&layout.templates()).await?;

    let mut running = ids_in(&layout.instances())?;
    running.retain(|id| layout.instance(id).run().0.exists());
    let (mut saved, mut failures) = (0, Vec::new());
    if !running.is_empty() {
        let disks = Disks::open(&layout.disks(), disk_server).await?;
        for (done, id) in running.iter().enumerate() {
            on_progress(done, running.len());
            let dir = layout.instance(id);
            let Some(vm) = adopt(&disks, id, &dir).await? else { continue };
            let guest = Guest::new(
                Session::asleep(),
                vm,
                &layout,
                disks.waits(id.as_str()),
                watch::channel(()).1,
            );
            match save(&disks, id, &dir, guest).await {
                Ok(()) => saved += 1,
                Err(error) => failures.push(format!("{id}: {error:#}")),
            }
        }
    }
    ensure!(
        failures.is_empty(),
        "these could not be saved and are still running; mend the cause and try again:\n{}",
        failures.join("\n")
    );
    Disks::shutdown(&layout.disks()).await.context("ending the disk server")?;
    glac_net::Network::close(&layout.network()).await.context("removing the network")?;
    crate::warden::give_up_lease(&layout)?;
    Ok(saved)
}

/// Fetches all that the host folder `dir` has in its object store alone. It must be shut down.
pub async fn gather(dir: &Path) -> anyhow::Result<()> {
    let disks = Layout::create(dir)?.disks();
    let gathered = tokio::task::spawn_blocking(move || glac_disk::gather(&disks)).await?;
    gathered.context("fetching what is only in the object store")
}

/// Saves a guest's memory and ends its VM. If that fails, it goes on running.
async fn save(
    disks: &Disks,
    id: &SandboxId,
    dir: &InstanceDir,
    mut guest: Guest,
) -> anyhow::Result<()> {
    let run = dir.run();
    if !dir.nap().exists() {
        guest.resume().await?;
        if run.stopping().exists() {
            let end = Shutdown { signal: Signal::KILL.as_raw(), grace_ms: 0, flush: true };
            guest.ask(end, PATIENCE).await?;
            return run.destroy().await;
        }
        guest.agent().flush().await;
    }
    if let Err(error) =
        save_memory(disks, &[id.to_string()], dir, &guest, &CancellationToken::new()).await
    {
        stored::remove_file(&dir.nap())?;
        stored::remove_tree(&run.stale_capture()).await?;
        guest.resume().await?;
        return Err(error);
    }
    run.destroy().await
}
