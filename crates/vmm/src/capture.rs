//! A VM's memory and devices at one instant, as a folder.
//!
//! | File | Holds |
//! |---|---|
//! | `capture.json` | The format, what can restore it, and which parts of `changes` count |
//! | `devices` | The VMM's own account of its devices |
//! | `base` | The template's memory, as a hard link. Absent if the VM was booted |
//! | `changes` | The pages that differ from `base`, each at its own offset in a sparse file |
//!
//! A template is a capture that is all base. Linking it means that a capture stays whole when the
//! template that it came from is deleted.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use fs_err::File;
use serde::{Deserialize, Serialize};

use crate::memory::{Extent, GuestMemory};

const FORMAT: u32 = 1;
const MANIFEST: &str = "capture.json";

#[derive(Debug, Clone)]
pub struct Capture {
    dir: PathBuf,
    manifest: Manifest,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Manifest {
    format: u32,
    fingerprint: String,
    has_base: bool,
    changes: Vec<Extent>,
}

/// What a capture is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Its copies will share its memory. The VM must have been booted, not restored.
    Template,
    /// One VM will carry on from it.
    Save,
}

/// A paused VM, as its driver presents it for capture.
#[derive(Debug)]
pub(crate) struct Paused {
    pub fingerprint: String,
    pub devices: Vec<u8>,
    pub memory: GuestMemory,
    pub base: Option<PathBuf>,
}

impl Capture {
    pub fn open(dir: &Path) -> anyhow::Result<Self> {
        let manifest: Manifest = serde_json::from_slice(&fs_err::read(dir.join(MANIFEST))?)
            .with_context(|| format!("reading the capture in {}", dir.display()))?;
        let format = manifest.format;
        ensure!(format == FORMAT, "it has format {format}, and this build reads {FORMAT}");
        Ok(Self { dir: dir.into(), manifest })
    }

    /// Writes a capture into the existing folder `dir`, durably.
    pub(crate) fn write(dir: &Path, vm: &Paused, purpose: Purpose) -> anyhow::Result<()> {
        let is_template = purpose == Purpose::Template;
        if let Some(base) = &vm.base {
            ensure!(!is_template, "a template can only be made of a VM that was booted");
            fs_err::hard_link(base, dir.join("base"))?;
        }
        let pages = File::create(dir.join(if is_template { "base" } else { "changes" }))?;
        let saved = vm.memory.save(&pages, vm.base.is_some())?;
        pages.set_permissions(PermissionsExt::from_mode(0o400))?;
        pages.sync_all()?;

        let manifest = Manifest {
            format: FORMAT,
            fingerprint: vm.fingerprint.clone(),
            has_base: is_template || vm.base.is_some(),
            changes: if is_template { Vec::new() } else { saved },
        };
        for (name, bytes) in [("devices", &vm.devices), (MANIFEST, &serde_json::to_vec(&manifest)?)]
        {
            let mut file = File::create(dir.join(name))?;
            file.write_all(bytes)?;
            file.sync_all()?;
        }
        Ok(File::open(dir)?.sync_all()?)
    }

    pub(crate) fn fingerprint(&self) -> &str {
        &self.manifest.fingerprint
    }

    pub(crate) fn base(&self) -> Option<PathBuf> {
        self.manifest.has_base.then(|| self.dir.join("base"))
    }

    pub(crate) fn devices(&self) -> std::io::Result<Vec<u8>> {
        fs_err::read(self.dir.join("devices"))
    }

    pub(crate) fn has_changes(&self) -> bool {
        !self.manifest.changes.is_empty()
    }

    pub(crate) fn load_changes(&self, into: &GuestMemory) -> std::io::Result<()> {
        into.load(&File::open(self.dir.join("changes"))?, &self.manifest.changes)
    }
}
