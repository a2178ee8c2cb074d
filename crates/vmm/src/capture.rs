//! A VM's memory and devices at one instant, as a folder.
//!
//! | File | Holds |
//! |---|---|
//! | `capture.json` | The format, what can restore it, when it was taken, and where `changes` belong |
//! | `devices` | The VMM's own account of its devices |
//! | `base` | The template's memory, as a hard link, or the VM's own. Absent if the VM was booted |
//! | `changes` | The pages that differ from `base`, one after another |
//!
//! A template is a capture that is all base. Linking it means that a capture stays whole when the
//! template that it came from is deleted. A VM that is restored from changes has them as changes
//! of its own, so captures never form a chain.
//!
//! A base is read as the guest touches it, but changes must all be put back before it runs. So a
//! sleeper that has changed much is saved as a base of its own, and wakes as fast as any other.

use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use fs_err::File;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::increment::{Increment, PageHashes};
use crate::memory::{Extent, GuestMemory, Take, read_extents};

const FORMAT: u32 = 1;
const MANIFEST: &str = "capture.json";
const DEVICES: &str = "devices";
const BASE: &str = "base";
const CHANGES: &str = "changes";

/// A sleeper's changes are folded into a base once they pass this, and an eighth of its old base.
/// The second bounds what is written by a multiple of what has changed.
const FOLD_ABOVE_BYTES: u64 = 64 << 20;

#[derive(Debug, Clone)]
pub struct Capture {
    dir: PathBuf,
    manifest: Manifest,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Manifest {
    format: u32,
    maker: Maker,
    taken_at: SystemTime,
    has_base: bool,
    #[serde(default)]
    base_is_own: bool,
    changes: Vec<Extent>,
}

/// A file of memory for a VM to map.
#[derive(Debug)]
pub(crate) struct Base {
    pub path: PathBuf,
    /// No other guest is ever given it, because an old QEMU could write to it.
    pub is_own: bool,
}

/// What a guest booted on. It stays with the guest's memory through every capture and restore.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Maker {
    pub fingerprint: String,
    /// The rate that an emulated guest was told its time-stamp counter has.
    pub tsc_khz: Option<u64>,
}

/// What a capture is for.
#[derive(Debug, Clone)]
pub enum Purpose {
    /// Its copies will share its memory. The VM must have been booted, not restored.
    Template,
    /// It holds only what differs from the VM's base, for any number of copies.
    Changes,
    /// This VM alone will carry on from it. A long one is given up when the token is cancelled.
    Sleep(CancellationToken),
}

/// A capture that has all it needs of its VM, but is not yet whole or durable.
#[derive(Debug)]
pub struct Draft {
    capture: Capture,
    devices: Vec<u8>,
    /// A base that cannot be shared, and is still to be copied.
    to_copy: Option<File>,
}

impl Draft {
    /// Copies a paused VM's memory into the existing folder `dir`. `base` is what it maps.
    pub(crate) fn write(
        dir: PathBuf,
        purpose: Purpose,
        memory: &GuestMemory,
        base: Option<Base>,
        maker: Maker,
        taken_at: SystemTime,
        devices: Vec<u8>,
    ) -> anyhow::Result<Self> {
        let (has_base, changes) = (true, Vec::new());
        let mut manifest =
            Manifest { format: FORMAT, maker, taken_at, has_base, base_is_own: false, changes };
        let mut file = base.as_ref().map(|base| File::open(&base.path)).transpose()?;
        let mut to_copy = None;
        match &purpose {
            Purpose::Template => {
                ensure!(base.is_none(), "a template can only be made of a VM that was booted");
                memory.save_whole(&File::create(dir.join(BASE))?, None, || Ok(()))?;
            }
            Purpose::Sleep(give_up) if is_worth_folding(memory, file.as_ref())? => {
                let go_on = || match give_up.is_cancelled() {
                    true => Err(io::Error::other("the capture was given up")),
                    false => Ok(()),
                };
                memory.save_whole(&File::create(dir.join(BASE))?, file.as_ref(), go_on)?;
                manifest.base_is_own = true;
            }
            Purpose::Sleep(_) | Purpose::Changes => {
                manifest.has_base = base.is_some();
                match base {
                    Some(base) if base.is_own && matches!(purpose, Purpose::Changes) => {
                        to_copy = file.take();
                    }
                    Some(base) => {
                        fs_err::hard_link(base.path, dir.join(BASE))?;
                        manifest.base_is_own = base.is_own;
                    }
                    None => {}
                }
                let to = File::create(dir.join(CHANGES))?;
                manifest.changes = memory.save_changes(&to, manifest.has_base)?;
            }
        }
        Ok(Self { capture: Capture { dir, manifest }, devices, to_copy })
    }

    /// Makes it whole and durable. Its VM may be running again meanwhile.
    pub async fn finish(self) -> anyhow::Result<Capture> {
        let Self { capture, devices, to_copy } = self;
        tokio::task::spawn_blocking(move || {
            let dir = &capture.dir;
            if let Some(base) = to_copy {
                crate::sparse::copy(&base, File::create(dir.join(BASE))?, || Ok(()))?;
            }
            fs_err::write(dir.join(DEVICES), devices)?;
            fs_err::write(dir.join(MANIFEST), serde_json::to_vec(&capture.manifest)?)?;
            for name in [BASE, CHANGES, DEVICES, MANIFEST] {
                if let Some(file) = crate::if_present(File::open(dir.join(name)))? {
                    file.set_permissions(PermissionsExt::from_mode(0o444))?;
                    file.sync_all()?;
                }
            }
            File::open(dir)?.sync_all()?;
            Ok(capture)
        })
        .await?
    }
}

/// Writes into the folder `dir` all of a capture but its memory, which is to be a base of its own.
pub(crate) fn write_outline(
    dir: &Path,
    maker: Maker,
    taken_at: SystemTime,
    devices: &[u8],
) -> io::Result<()> {
    let (has_base, base_is_own, changes) = (true, true, Vec::new());
    let manifest = Manifest { format: FORMAT, maker, taken_at, has_base, base_is_own, changes };
    fs_err::write(dir.join(DEVICES), devices)?;
    fs_err::write(dir.join(MANIFEST), serde_json::to_vec(&manifest)?)
}

fn is_worth_folding(memory: &GuestMemory, base: Option<&File>) -> io::Result<bool> {
    let base_bytes = base.map(File::metadata).transpose()?.map_or(0, |it| it.blocks() * 512);
    Ok(memory.changed_bytes()? > FOLD_ABOVE_BYTES.max(base_bytes / 8))
}

impl Capture {
    /// The name under which a copy of the memory makes an outline a whole capture.
    pub const MEMORY: &str = BASE;

    pub fn open(dir: &Path) -> anyhow::Result<Self> {
        let manifest: Manifest = serde_json::from_slice(&fs_err::read(dir.join(MANIFEST))?)
            .with_context(|| format!("reading the capture in {}", dir.display()))?;
        let format = manifest.format;
        ensure!(format == FORMAT, "it has format {format}, and this build reads {FORMAT}");
        Ok(Self { dir: dir.into(), manifest })
    }

    /// How much memory it holds apart from its base.
    pub fn changed_bytes(&self) -> u64 {
        self.manifest.changes.iter().map(|extent| extent.end - extent.start).sum()
    }

    /// The space that it takes, without a base that it shares.
    pub fn own_bytes(&self) -> u64 {
        let names = [CHANGES, DEVICES].into_iter().chain(self.manifest.base_is_own.then_some(BASE));
        let files = names.filter_map(|name| self.dir.join(name).metadata().ok());
        files.map(|file| file.blocks() * 512).sum()
    }

    pub fn taken_at(&self) -> SystemTime {
        self.manifest.taken_at
    }

    /// Like [`crate::Paused::increment`]. It blocks.
    pub fn increment(
        &self,
        dir: &Path,
        outline: &Path,
        since: PageHashes,
    ) -> io::Result<Increment> {
        let Manifest { maker, taken_at, changes, .. } = &self.manifest;
        write_outline(outline, maker.clone(), *taken_at, &self.devices()?)?;
        Increment::sift(dir, self.base(), since, |take: Take| match changes.is_empty() {
            true => Ok(()),
            false => read_extents(&File::open(self.dir.join(CHANGES))?, changes, take),
        })
    }

    pub(crate) fn maker(&self) -> &Maker {
        &self.manifest.maker
    }

    pub(crate) fn age(&self) -> Duration {
        self.manifest.taken_at.elapsed().unwrap_or_default()
    }

    pub(crate) fn base(&self) -> Option<Base> {
        let Manifest { has_base, base_is_own: is_own, .. } = self.manifest;
        has_base.then(|| Base { path: self.dir.join(BASE), is_own })
    }

    pub(crate) fn devices(&self) -> io::Result<Vec<u8>> {
        fs_err::read(self.dir.join(DEVICES))
    }

    pub(crate) fn load_changes(&self, into: &GuestMemory) -> io::Result<()> {
        into.load_changes(&File::open(self.dir.join(CHANGES))?, &self.manifest.changes)
    }
}
