//! Capturing a guest's memory, disk and commands at one instant: for a template, a snapshot or a
//! fork alike.
//!
//! The guest stands still only while its changed pages are copied. The rest is merely noted then,
//! and stored while it runs again.

use std::path::{Path, PathBuf};
use std::time::Instant;

use futures_util::future::try_join_all;
use glac_vmm::{Capture, Purpose};

use crate::commands::{Commands, Inheritance};
use crate::guest::Guest;
use crate::layout::{Run, commands_in, modules_in, names_in};
use crate::mounts::in_slot;
use crate::stored;

/// A finished capture, for instances to be copied from.
#[derive(Debug)]
pub struct Original {
    pub dir: PathBuf,
    /// Its disk's name among the chunk store's snapshots.
    pub disk: String,
    /// How many drives and volumes it has. Their snapshots are named after that one.
    pub mounts: usize,
}

impl Original {
    /// The names of those.
    pub fn slots(&self) -> impl Iterator<Item = String> {
        (0..self.mounts).map(|slot| in_slot(&self.disk, slot))
    }
}

/// A capture that needs nothing more of its guest.
#[derive(Debug)]
pub struct Shot {
    pub paused_at: Instant,
    dir: PathBuf,
    memory: glac_vmm::Draft,
    disks: Vec<glac_disk::TakenCapture>,
    commands: Inheritance,
}

impl Shot {
    /// Takes one into the existing folder `dir`. Whatever comes of it, the guest may be left paused.
    pub async fn take(
        guest: &Guest,
        run: &Run,
        disks: Vec<glac_disk::Capture>,
        commands: &Commands,
        dir: &Path,
        purpose: Purpose,
    ) -> anyhow::Result<Self> {
        fs_err::hard_link(modules_in(&run.0), modules_in(dir))?;
        let paused = guest.vm.pause().await?;
        paused.drain().await?;
        let disks = try_join_all(disks.into_iter().map(glac_disk::Capture::take));
        let (memory, disks) = tokio::join!(paused.capture(dir, purpose), disks);
        let (paused_at, commands) = (paused.since(), commands.inheritance()?);
        Ok(Self { paused_at, dir: dir.into(), memory: memory?, disks: disks?, commands })
    }

    /// Stores all of it, durably.
    pub async fn develop(self) -> anyhow::Result<Capture> {
        let folder = commands_in(&self.dir);
        let files = async {
            self.commands.write(folder.clone()).await?;
            for name in names_in(&folder)? {
                stored::sync(&folder.join(name)).await?;
            }
            stored::sync(&folder).await?;
            self.memory.finish().await
        };
        let disks = try_join_all(self.disks.into_iter().map(glac_disk::TakenCapture::store));
        let (capture, disks) = tokio::join!(files, disks);
        disks?;
        capture
    }
}
