//! The start of a layer file, which also fixes where the rest lies.
//!
//! ```text
//! 0      "glaclay3"  id:u64  size:u64  chunks:u64  inherited:u64  replication:u64
//! 48     base manifest:32 bytes  checksum of all these:32 bytes
//! 112    epoch:32 bytes
//! 4096   the live map, then the durable map, each with room for the largest disk
//! then, at a multiple of the chunk size, the data: a sparse image of the whole disk
//! ```
//!
//! Integers are little-endian. Nothing ever moves.

use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use fs_err::File;
use serde::{Deserialize, Serialize};

use super::digest::Digest;
use super::{BLOCK, CHUNK, MAX_SIZE, folder};
use crate::error::{Error, Result};

const MAGIC: &[u8] = b"glaclay3";
const FIELDS: usize = 80;
const EPOCH_AT: usize = FIELDS + 32;
const LENGTH: usize = EPOCH_AT + 32;

/// From the start of one map to that of the next. What a disk has no use for is a hole.
pub const MAP_ROOM: u64 = MAX_SIZE / CHUNK * 8;
pub const DATA_START: u64 = (BLOCK + 2 * MAP_ROOM).next_multiple_of(CHUNK);

/// A span of time in which what was written can be read back, synced or not: one boot of the host,
/// with the store on one device.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Epoch(pub [u8; 32]);

impl Epoch {
    /// Is never the current one.
    pub const NONE: Self = Self([0; 32]);

    pub fn current(dir: &Path) -> Result<Self> {
        let mut facts = fs_err::read("/proc/sys/kernel/random/boot_id")?;
        facts.extend(fs_err::metadata(dir)?.dev().to_le_bytes());
        Ok(Self(Digest::of(&facts).0))
    }

    pub fn stamp(self, layer: &File) -> Result<()> {
        Ok(layer.file().write_all_at(&self.0, EPOCH_AT as u64)?)
    }
}

/// How a disk is copied to the object store, if there is one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Replication {
    None,
    /// Soon after each write.
    Async,
    /// And a flush waits for that.
    Sync,
}

#[derive(Debug, Clone, Copy)]
pub struct Header {
    /// Tells this disk from any other that has had its name. It is also its inode number.
    pub id: u64,
    pub size: u64,
    pub base: Digest,
    /// How many chunks the base has, and how many it had when the disk was made.
    pub chunks: u64,
    pub inherited: u64,
    pub replication: Replication,
    /// When the live map was last in use.
    pub epoch: Epoch,
}

impl Header {
    pub fn new(size: u64, base: Digest, chunks: u64, epoch: Epoch) -> Result<Self> {
        if size > MAX_SIZE {
            return Err(Error::other("a disk is at most 8 TiB"));
        }
        // Ids serve as inode numbers, of which 1 is the root's, and as signed offsets.
        let id = (folder::random()? >> 1).max(2);
        Ok(Self {
            id,
            size,
            base,
            chunks,
            inherited: chunks,
            replication: Replication::None,
            epoch,
        })
    }

    /// `None` if the file is blank, as a power cut can leave a disk that was never flushed.
    pub fn read(layer: &File) -> Result<Option<Self>> {
        let mut bytes = [0; LENGTH];
        layer.file().read_at(&mut bytes, 0)?;
        if bytes == [0; LENGTH] {
            return Ok(None);
        }
        Self::decode(&bytes).map(Some).ok_or_else(|| Error::unreadable(layer.path().display()))
    }

    /// Turns an empty file into a layer in which nothing is written.
    pub fn format(&self, layer: &File) -> Result<()> {
        layer.set_len(self.file_length())?;
        Ok(layer.file().write_all_at(&self.encode(), 0)?)
    }

    pub fn encode(&self) -> Vec<u8> {
        let numbers = [self.id, self.size, self.chunks, self.inherited, self.replication as u64];
        let fields = [MAGIC, numbers.map(u64::to_le_bytes).as_flattened(), &self.base.0].concat();
        [&fields[..], &Digest::of(&fields).0, &self.epoch.0].concat()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (numbers, rest) = bytes.strip_prefix(MAGIC)?.split_at_checked(40)?;
        let numbers = <[[u8; 8]; 5]>::try_from(numbers.as_chunks().0).ok()?;
        let [id, size, chunks, inherited, replication] = numbers.map(u64::from_le_bytes);
        let [base, checksum, epoch] = rest.as_chunks().0.try_into().ok()?;
        let kinds = [Replication::None, Replication::Async, Replication::Sync];
        let replication = *kinds.get(replication as usize)?;
        let (base, epoch) = (Digest(base), Epoch(epoch));
        let header = Self { id, size, base, chunks, inherited, replication, epoch };
        (Digest(checksum) == Digest::of(&bytes[..FIELDS])).then_some(header)
    }

    /// The length of each map.
    pub fn map_length(&self) -> u64 {
        (self.size.div_ceil(CHUNK) * 8).next_multiple_of(BLOCK)
    }

    pub fn file_length(&self) -> u64 {
        DATA_START + self.size.next_multiple_of(CHUNK)
    }
}
