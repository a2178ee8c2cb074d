//! The warden: the process that fences a host of a cluster, and so needs nothing of its server.
//!
//! The server writes each lease that it is granted to a file. Three things go by that alone:
//!
//! | Who | Without a lease | If it is frozen or dead itself |
//! |---|---|---|
//! | The kernel | Passes no guest's packet | |
//! | The disk server | Stores no head | Its late ones are of an older epoch |
//! | The warden | Stops exclusive instances | The kernel's leave, which it renews, runs out |

use std::collections::HashSet;
use std::fs::TryLockError;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::Context;
use glac_disk::{Launcher, Tenure};
use glac_types::SandboxId;
use glac_vmm::Vm;
use tokio::time::sleep;

use crate::layout::{Layout, ids_in};
use crate::stored;

/// So it acts at most this long after a lease has begun or run out.
pub const LOOK_EVERY: Duration = Duration::from_millis(50);

/// The server's side of it.
#[derive(Debug)]
pub struct Fence {
    dir: PathBuf,
    layout: Layout,
    warden: Launcher,
}

impl Fence {
    /// Makes the host folder `dir` that of a cluster's host for good. It has whatever lease it had.
    pub fn open(dir: &Path, warden: Launcher) -> anyhow::Result<Self> {
        let layout = Layout::create(dir)?;
        if Tenure::read(&layout.disks())?.is_none() {
            Tenure { epoch: 0, until: Duration::ZERO }.write(&layout.disks())?;
        }
        // An upgrade replaces the warden too.
        stored::remove_file(&layout.warden_lock())?;
        let fence = Self { dir: dir.into(), layout, warden };
        fence.post_warden()?;
        Ok(fence)
    }

    pub fn grant(&self, tenure: Tenure) -> anyhow::Result<()> {
        self.post_warden()?;
        Ok(tenure.write(&self.layout.disks())?)
    }

    /// Unless there is one. It inherits the lock, and stays until that file is removed.
    fn post_warden(&self) -> anyhow::Result<()> {
        let lock =
            fs_err::File::options().create(true).append(true).open(self.layout.warden_lock())?;
        match lock.file().try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(()),
            locked => locked?,
        }
        let mut command = std::process::Command::new(&self.warden.program);
        command.args(&self.warden.args).arg(&self.dir).process_group(0);
        command.stdin(lock.into_file()).stdout(Stdio::null()).stderr(Stdio::null());
        // The runtime reaps it, should it end first.
        tokio::process::Command::from(command).spawn().context("starting the warden")?;
        Ok(())
    }
}

/// The warden of the host folder `dir`. Its standard input is its lock.
pub async fn watch(dir: &Path) -> anyhow::Result<()> {
    let layout = Layout::create(dir)?;
    let (mut granted, mut was_fenced, mut were_awake) = (None, false, HashSet::new());
    while rustix::fs::fstat(std::io::stdin())?.st_nlink > 0 {
        let tenure = Tenure::read(&layout.disks())?.context("this host is in no cluster")?;
        let is_fenced = tenure.left().is_zero();
        // Again and again, since a server that has yet to notice may be starting or thawing one.
        if is_fenced || std::mem::replace(&mut was_fenced, is_fenced) || granted.is_none() {
            set_suspended(&layout, is_fenced, &mut were_awake)?;
            was_fenced = is_fenced;
        }
        if granted != Some(tenure.until)
            && glac_net::grant_passage(&layout.network(), tenure.left()).await.is_ok()
        {
            granted = Some(tenure.until);
        }
        sleep(LOOK_EVERY).await;
    }
    Ok(())
}

/// Returns once there is no warden.
pub(crate) async fn end(layout: &Layout) -> anyhow::Result<()> {
    let Some(lock) = stored::if_present(fs_err::File::open(layout.warden_lock()))? else {
        return Ok(());
    };
    stored::remove_file(&layout.warden_lock())?;
    Ok(stored::blocking(move || lock.file().lock()).await?)
}

/// So the next server begins fenced, and the control plane need not wait.
pub(crate) fn give_up_lease(layout: &Layout) -> anyhow::Result<()> {
    let Some(tenure) = Tenure::read(&layout.disks())? else { return Ok(()) };
    Ok(Tenure { until: Duration::ZERO, ..tenure }.write(&layout.disks())?)
}

/// `were_awake` are those that it has stopped while they were.
fn set_suspended(
    layout: &Layout,
    is_suspended: bool,
    were_awake: &mut HashSet<SandboxId>,
) -> std::io::Result<()> {
    for id in ids_in(&layout.exclusive())? {
        let dir = layout.instance(&id);
        if !dir.nap().exists() {
            were_awake.insert(id.clone());
        }
        // One that was asleep has been frozen by its owner, who will thaw it.
        if is_suspended || were_awake.contains(&id) {
            // Its VM may be ending just now, and must not keep the others from being stopped.
            let _ = Vm::set_suspended(&dir.run().vm(), is_suspended);
        }
    }
    were_awake.retain(|_| is_suspended);
    Ok(())
}
