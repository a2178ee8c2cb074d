//! The chunk store: snapshots, disks and heads in a folder, with no processes or protocols.
//!
//! Every change is one rename or one unlink of a file that is already whole, or one write of a
//! sector, so the process may die at any instant.
//!
//! ```text
//! write ── layer ── capture ── objects + head ── replicate ── object store
//!            └──────── base ─────── cache ─────── fetch ───────────┘
//! ```

mod adopt;
mod backlog;
mod block_map;
mod blocks;
mod cache;
mod capture;
mod checkpoint;
mod chores;
mod collect;
mod condemned;
mod digest;
mod disk;
mod fence;
mod folder;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod handover;
mod head;
mod header;
mod image;
mod index;
mod joint_sweep;
mod layer;
mod manifest;
mod objects;
mod patch;
mod remote;
mod replicate;
mod seals;
mod share;
mod snapshot;
mod standing;
mod streak;
mod sweep;
#[cfg(test)]
mod tests;
mod trail;

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fs_err::File;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};

use self::adopt::Pins;
use self::backlog::Backlog;
pub use self::checkpoint::{Contents, NOTE};
use self::chores::Chores;
pub(crate) use self::digest::Digest;
pub(crate) use self::disk::Disk;
use self::folder::Folder;
pub(crate) use self::folder::{if_present, random, remove_if_present};
use self::handover::Grips;
use self::head::{Heads, Tickets};
pub(crate) use self::header::Epoch;
use self::header::Header;
pub use self::header::Replication;
use self::image::{FileVersion, Image};
use self::index::Index;
use self::joint_sweep::Lead;
use self::objects::Objects;
use self::remote::Remote;
use self::replicate::Line;
pub use self::standing::Standing;
use crate::bucket::Bucket;
use crate::error::{Error, Result};
use crate::location::{self, Location, Tie};
use crate::log;

/// The unit of copy-on-write.
const BLOCK: u64 = 4096;
/// The unit of hashing and sharing: as many blocks as a `u64` has bits.
const CHUNK: u64 = 64 * BLOCK;
/// A layer is one file a little longer than its disk, and ext4 ends files at 16 TiB.
const MAX_SIZE: u64 = 8 << 40;

static ZEROS: [u8; CHUNK as usize] = [0; CHUNK as usize];

/// The names of all disks and snapshots, sorted.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listing {
    pub disks: Vec<String>,
    pub snapshots: Vec<String>,
    /// The names that this host has a head of, whether or not it has their disks.
    pub heads: Vec<String>,
}

/// What a disk takes, before compression and sharing.
pub(crate) struct Usage {
    pub all: u64,
    /// Beyond what it was made from.
    pub own: u64,
    /// That is not in chunks.
    pub layer: u64,
}

/// Locks are taken in this order: `lead`, `sentencing`, a line, `unreferenced`, a disk's own,
/// `names`, `index`.
pub(crate) struct Store {
    dir: PathBuf,
    commons: Commons,
    /// Held shared while objects are stored that nothing refers to yet, and alone by the collector.
    unreferenced: RwLock<()>,
    /// Held to change or list the names of disks and snapshots, and never across a sync.
    names: Mutex<()>,
    index: RwLock<Index>,
    lines: Mutex<HashMap<String, Line>>,
    /// The names whose last head may or may not have arrived, and may yet.
    in_doubt: Mutex<HashSet<String>>,
    /// Read-only files that have been stored.
    files: Mutex<HashMap<FileVersion, Image>>,
    pins: Pins,
    grips: Grips,
    /// The joint sweep whose garbage this host has listed.
    lead: Mutex<Option<Lead>>,
    /// Held to change what is condemned.
    sentencing: Mutex<()>,
}

/// What all the disks of a store have in common.
#[derive(Clone)]
struct Commons {
    objects: Arc<Objects>,
    backlog: Arc<Backlog>,
    tickets: Arc<Tickets>,
    chores: Arc<Chores>,
    epoch: Epoch,
}

impl Commons {
    fn heads(&self) -> Heads<'_> {
        Heads { folder: &self.objects.folder, backlog: &self.backlog, tickets: &self.tickets }
    }
}

impl Store {
    /// Makes the store's folders, if they are missing.
    pub fn prepare(dir: &Path) -> Result<()> {
        Ok(Folder::at(dir)?.make()?)
    }

    /// Any process may ask.
    pub fn usage(dir: &Path, name: &str) -> Result<Usage> {
        let file = File::open(Folder::at(dir)?.layer(name)?)?;
        let layer = file.metadata()?.blocks() * 512;
        let (chunks, inherited) =
            Header::read(&file)?.map_or((0, 0), |it| (it.chunks, it.inherited));
        Ok(Usage {
            layer,
            all: layer + chunks * CHUNK,
            own: layer + chunks.saturating_sub(inherited) * CHUNK,
        })
    }

    pub fn open(dir: &Path, epoch: Epoch) -> Result<Self> {
        let objects = Arc::new(Objects::new(Folder::at(dir)?, Remote::default()));
        objects.remote.condemned.load(dir)?;
        let (backlog, tickets, chores) = Default::default();
        let commons = Commons { objects, backlog, tickets, chores, epoch };
        let mut index = Index::default();
        for name in folder::names(&commons.objects.folder.layers)? {
            let path = commons.objects.folder.layer(&name)?;
            match Header::read(&File::open(&path)?) {
                Ok(Some(header)) => {
                    index.assign(&name, Some(Disk::new(&name, &header, commons.clone()).into()));
                }
                Ok(None) => fs_err::remove_file(&path)?,
                // One damaged disk must not keep the others from being served.
                Err(error) => log::line(error),
            }
        }
        let (unreferenced, names, lines, in_doubt, files) = Default::default();
        let (pins, grips, lead, sentencing) = Default::default();
        let (dir, index) = (dir.into(), index.into());
        let store = Self {
            dir,
            commons,
            unreferenced,
            names,
            index,
            lines,
            in_doubt,
            files,
            pins,
            grips,
            lead,
            sentencing,
        };
        match Tie::read(&store.dir)? {
            Some(tie) => store.use_bucket(tie.bucket()?)?,
            None => cache::disown_store(store.folder())?,
        }
        Ok(store)
    }

    /// Ties the folder to an object store, on behalf of the installation `owner`, or makes sure that
    /// it needs none.
    pub fn tie(&self, location: Option<Location>, owner: &str) -> Result<()> {
        let old = Tie::read(&self.dir)?;
        let new = Tie::make(old.clone(), location, owner, self.is_shared()?)?;
        let Some(tie) = new.filter(|new| Some(new) != old.as_ref()) else { return Ok(()) };
        let (bucket, record) = (tie.bucket()?, serde_json::to_vec(&tie)?);
        self.folder().durable_draft(&record)?.place(&self.dir.join(location::FILE))?;
        folder::sync_directory(&self.dir)?;
        self.use_bucket(bucket)
    }

    pub fn list(&self) -> Result<Listing> {
        let _names = self.names.lock();
        let Folder { layers, snapshots, .. } = self.folder();
        let mut heads = Vec::new();
        for dir in self.folder().of_heads() {
            heads.extend(folder::names(dir)?);
        }
        Ok(Listing { disks: folder::names(layers)?, snapshots: folder::names(snapshots)?, heads })
    }

    /// Runs `job` with the collector held off.
    fn storing<T>(&self, job: impl FnOnce() -> Result<T>) -> Result<T> {
        // This does not queue behind a waiting collector, which may itself wait for a long import
        // while the caller has a guest paused.
        let unreferenced = self.unreferenced.read_recursive();
        let outcome = job();
        drop(unreferenced);
        // What the job did store must not go on filling the disk.
        outcome.inspect_err(|error| self.make_room_after(error))
    }

    /// It never waits for the collector's turn, which could be waiting for this very caller.
    fn make_room_after(&self, error: &Error) {
        if error.is_disk_full() {
            self.commons.objects.remote.crowded.ring();
            match self.unreferenced.try_write() {
                Some(alone) => drop(self.collect_alone(&alone).map_err(log::line)),
                None => self.commons.chores.garbage.ring(),
            }
        }
    }

    /// Nothing says what had been sent before, so all that is replicated is looked at again.
    fn use_bucket(&self, bucket: Bucket) -> Result<()> {
        self.commons.objects.remote.set_bucket(Some(bucket));
        self.disks_after(0).for_each(|disk| disk.note(&mut disk.changes.lock()));
        for name in folder::names(&self.folder().outbox)? {
            let head = self.commons.heads().newest(&name).ok().flatten();
            self.commons.backlog.note_head(&name, head.is_some_and(|head| head.is_urgent));
        }
        Ok(())
    }

    fn bucket(&self) -> Option<Arc<Bucket>> {
        self.commons.objects.remote.bucket()
    }

    fn folder(&self) -> &Folder {
        &self.commons.objects.folder
    }
}
