//! Where a host keeps things.
//!
//! ```text
//! disks/                  the chunk store and its server
//! kernel/                 the initramfs and modules disk that new boots use
//! layers/PROJECT/         pulled layers
//! network/                the guests' network, and the place of each on it
//! scratch/                images, uploads and checkpoints on their way; emptied at each start
//! steps/NAME              how much the disk holds that a build's step left; dated by its last use
//! uploads/PROJECT-HASH    an archive for builds; dated likewise
//! templates/ID/           a capture with its modules disk and commands, and template.json
//! templates/ID.building/  one that is not finished, or a VM that runs steps
//! snapshots/ID/           the same, with snapshot.json once it is finished
//! volumes/ID              marks a volume that has been mounted, and so has its first content
//! spares/ID               marks an instance that was made for a pool, until it is handed out
//! exclusive/ID            marks one that the warden stops while the host has no lease
//! warden.lock             held by the warden, in a cluster
//! instances/ID/
//!     record.json         its image, once it has a disk; why it failed, if it did
//!     nap.json            exists while it sleeps: since when, and what is to wake it
//!     forced              exists while that sleep is one that was forced on it
//!     commands/           records and output
//!     run/                exists while a VM may: the VMM's own folder, and the marks of `Run`
//!     saved/              a capture that matches the disk
//! ```
//!
//! Each folder is made before the process or disk that belongs to it, and removed after. So the
//! folders are a complete list of what a crash can leave behind.

use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use glac_types::{ProjectId, SandboxId, VolumeId};

use crate::error::HostDiskFull;

/// Below this much free space nothing new is started, and paused guests stay so.
pub(crate) const ROOM_BYTES: u64 = 64 << 20;

/// What a backup leaves out: it is of one machine, and is made again where it is missing.
pub const OF_THE_MACHINE: [&str; 7] = [
    "disks/store.json",
    "disks/mnt",
    "disks/drafts",
    "disks/server.log",
    "network/namespace",
    "network/network.json",
    "scratch",
];

#[derive(Debug, Clone)]
pub(crate) struct Layout(PathBuf);

impl Layout {
    pub fn create(root: &Path) -> io::Result<Self> {
        let layout = Self(root.into());
        for dir in [
            layout.disks(),
            layout.kernel(),
            layout.steps(),
            layout.uploads(),
            layout.templates(),
            layout.snapshots(),
            layout.spares(),
            layout.exclusive(),
            layout.volumes(),
            layout.instances(),
        ] {
            fs_err::create_dir_all(dir)?;
        }
        Ok(layout)
    }

    pub fn disks(&self) -> PathBuf {
        self.0.join("disks")
    }

    pub fn kernel(&self) -> PathBuf {
        self.0.join("kernel")
    }

    pub fn layers(&self, project: &ProjectId) -> PathBuf {
        self.0.join("layers").join(project.as_str())
    }

    pub fn projects_with_layers(&self) -> io::Result<Vec<ProjectId>> {
        Ok(crate::stored::if_present(ids_in(&self.0.join("layers")))?.unwrap_or_default())
    }

    pub fn network(&self) -> PathBuf {
        self.0.join("network")
    }

    pub fn scratch(&self) -> PathBuf {
        self.0.join("scratch")
    }

    /// A new folder in there, which goes when this is dropped.
    pub fn scratch_folder(&self) -> io::Result<tempfile::TempDir> {
        fs_err::create_dir_all(self.scratch())?;
        tempfile::tempdir_in(self.scratch())
    }

    pub fn volumes(&self) -> PathBuf {
        self.0.join("volumes")
    }

    pub fn volume_mark(&self, id: &VolumeId) -> PathBuf {
        self.volumes().join(id.as_str())
    }

    pub fn steps(&self) -> PathBuf {
        self.0.join("steps")
    }

    pub fn uploads(&self) -> PathBuf {
        self.0.join("uploads")
    }

    pub fn templates(&self) -> PathBuf {
        self.0.join("templates")
    }

    pub fn snapshots(&self) -> PathBuf {
        self.0.join("snapshots")
    }

    pub fn spares(&self) -> PathBuf {
        self.0.join("spares")
    }

    pub fn spare_mark(&self, id: &SandboxId) -> PathBuf {
        self.spares().join(id.as_str())
    }

    pub fn exclusive(&self) -> PathBuf {
        self.0.join("exclusive")
    }

    pub fn warden_lock(&self) -> PathBuf {
        self.0.join("warden.lock")
    }

    pub fn instances(&self) -> PathBuf {
        self.0.join("instances")
    }

    pub fn instance(&self, id: &SandboxId) -> InstanceDir {
        InstanceDir(self.instances().join(id.as_str()))
    }

    pub fn check_room(&self) -> Result<(), HostDiskFull> {
        let is_full = self.space().is_ok_and(|space| space.available < ROOM_BYTES);
        if is_full { Err(HostDiskFull) } else { Ok(()) }
    }

    pub fn space(&self) -> io::Result<Space> {
        let it = rustix::fs::statvfs(&self.0)?;
        Ok(Space { total: it.f_blocks * it.f_frsize, available: it.f_bavail * it.f_frsize })
    }
}

/// Of the file system that the folder is on, in bytes.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Space {
    pub total: u64,
    pub available: u64,
}

#[derive(Debug, Clone)]
pub(crate) struct InstanceDir(pub PathBuf);

impl InstanceDir {
    pub fn record(&self) -> PathBuf {
        self.0.join("record.json")
    }

    pub fn nap(&self) -> PathBuf {
        self.0.join("nap.json")
    }

    pub fn forced(&self) -> PathBuf {
        self.0.join("forced")
    }

    pub fn commands(&self) -> PathBuf {
        commands_in(&self.0)
    }

    pub fn run(&self) -> Run {
        Run(self.0.join("run"))
    }

    pub fn saved(&self) -> PathBuf {
        self.0.join("saved")
    }
}

/// One run of a VM, from its start to its stop.
#[derive(Debug, Clone)]
pub(crate) struct Run(pub PathBuf);

impl Run {
    pub fn vm(&self) -> PathBuf {
        self.0.join("vm")
    }

    /// Written once the guest is this instance and may have been used. Until then it is expendable.
    pub fn ready(&self) -> PathBuf {
        self.0.join("ready")
    }

    /// Written before the guest is told to stop for a restart, after which it is of no more use.
    pub fn stopping(&self) -> PathBuf {
        self.0.join("stopping")
    }

    /// A capture that does not count: it is unfinished, or the guest has moved on from it.
    pub fn stale_capture(&self) -> PathBuf {
        self.0.join("capture")
    }

    /// Ends the VM as a power cut would, if there is one, and removes the run.
    pub async fn destroy(&self) -> anyhow::Result<()> {
        glac_vmm::Vm::destroy(&self.vm()).await?;
        Ok(crate::stored::remove_tree(&self.0).await?)
    }
}

/// A link to the disk of kernel modules, in a run or a capture. A guest needs the one that it
/// booted with for as long as its memory lasts.
pub(crate) fn modules_in(dir: &Path) -> PathBuf {
    dir.join("modules")
}

/// The records and output of commands, in an instance or a capture.
pub(crate) fn commands_in(dir: &Path) -> PathBuf {
    dir.join("commands")
}

/// Those names in a folder that are ids of one kind.
pub(crate) fn ids_in<Id: FromStr>(dir: &Path) -> io::Result<Vec<Id>> {
    Ok(names_in(dir)?.iter().filter_map(|name| name.parse().ok()).collect())
}

/// The names in a folder.
pub(crate) fn names_in(dir: &Path) -> io::Result<Vec<String>> {
    let name = |entry: fs_err::DirEntry| entry.file_name().to_string_lossy().into_owned();
    fs_err::read_dir(dir)?.map(|entry| entry.map(name)).collect()
}
