//! A VM's memory and devices at one instant, as a folder.
//!
//! | File | Holds |
//! |---|---|
//! | `capture.json` | The format, what can restore it, when it was taken, and where `changes` belong |
//! | `devices` | The VMM's own account of its devices |
//! | `base` | The template's memory, as a hard link. Absent if the VM was booted |
//! | `changes` | The pages that differ from `base`, one after another |
//!
//! A template is a capture that is all base. Linking it means that a capture stays whole when the
//! template that it came from is deleted. A VM that is restored from changes has them as changes
//! of its own, so captures never form a chain.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use fs_err::File;
use serde::{Deserialize, Serialize};

use crate::memory::{Extent, GuestMemory};

const FORMAT: u32 = 1;
const MANIFEST: &str = "capture.json";
const DEVICES: &str = "devices";
const BASE: &str = "base";
const CHANGES: &str = "changes";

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
    changes: Vec<Extent>,
}

/// What a guest booted on. It stays with the guest's memory through every capture and restore.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Maker {
    pub fingerprint: String,
    /// The rate that an emulated guest was told its time-stamp counter has.
    pub tsc_khz: Option<u64>,
}

/// What a capture is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Its copies will share its memory. The VM must have been booted, not restored.
    Template,
    /// It holds only what differs from the VM's template.
    Changes,
}

/// A capture that has all it needs of its VM, but is not yet whole or durable.
#[derive(Debug)]
pub struct Draft {
    capture: Capture,
    devices: Vec<u8>,
}

impl Draft {
    /// Copies a paused VM's memory into the existing folder `dir`. `base` is what it maps.
    pub(crate) fn write(
        dir: PathBuf,
        purpose: Purpose,
        memory: &GuestMemory,
        base: Option<PathBuf>,
        maker: Maker,
        devices: Vec<u8>,
    ) -> anyhow::Result<Self> {
        let taken_at = SystemTime::now();
        let changes = if purpose == Purpose::Template {
            ensure!(base.is_none(), "a template can only be made of a VM that was booted");
            memory.save_whole(&File::create(dir.join(BASE))?)?;
            Vec::new()
        } else {
            base.iter().try_for_each(|base| fs_err::hard_link(base, dir.join(BASE)))?;
            memory.save_changes(&File::create(dir.join(CHANGES))?, base.is_some())?
        };
        let has_base = purpose == Purpose::Template || base.is_some();
        let manifest = Manifest { format: FORMAT, maker, taken_at, has_base, changes };
        Ok(Self { capture: Capture { dir, manifest }, devices })
    }

    /// Makes it whole and durable. Its VM may be running again meanwhile.
    pub async fn finish(self) -> anyhow::Result<Capture> {
        let Self { capture, devices } = self;
        tokio::task::spawn_blocking(move || {
            let dir = &capture.dir;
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

impl Capture {
    pub fn open(dir: &Path) -> anyhow::Result<Self> {
        let manifest: Manifest = serde_json::from_slice(&fs_err::read(dir.join(MANIFEST))?)
            .with_context(|| format!("reading the capture in {}", dir.display()))?;
        let format = manifest.format;
        ensure!(format == FORMAT, "it has format {format}, and this build reads {FORMAT}");
        Ok(Self { dir: dir.into(), manifest })
    }

    /// How much memory it holds apart from its template's.
    pub fn changed_bytes(&self) -> u64 {
        self.manifest.changes.iter().map(|extent| extent.end - extent.start).sum()
    }

    pub(crate) fn maker(&self) -> &Maker {
        &self.manifest.maker
    }

    pub(crate) fn age(&self) -> Duration {
        self.manifest.taken_at.elapsed().unwrap_or_default()
    }

    pub(crate) fn base(&self) -> Option<PathBuf> {
        self.manifest.has_base.then(|| self.dir.join(BASE))
    }

    pub(crate) fn devices(&self) -> std::io::Result<Vec<u8>> {
        fs_err::read(self.dir.join(DEVICES))
    }

    pub(crate) fn load_changes(&self, into: &GuestMemory) -> std::io::Result<()> {
        into.load_changes(&File::open(self.dir.join(CHANGES))?, &self.manifest.changes)
    }
}
