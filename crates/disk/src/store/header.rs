//! The start of a layer file, which also fixes where the rest lies.
//!
//! ```text
//! 0      "glaclay2"  id:u64  size:u64  base manifest:32 bytes  checksum of these:32 bytes
//! 88     epoch:32 bytes
//! 4096   the live map, then the durable map, each with room for the largest disk
//! then, at a multiple of the chunk size, the data: a sparse image of the whole disk
//! ```
//!
//! Integers are little-endian. Only the epoch and the size ever change, and nothing moves.

use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use fs_err::File;

use super::objects::Digest;
use super::{BLOCK, CHUNK, MAX_SIZE};
use crate::error::{Error, Result};

const MAGIC: &[u8] = b"glaclay2";
const FIELDS: usize = 56;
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

#[derive(Debug, Clone, Copy)]
pub struct Header {
    /// Tells this disk from any other that has had its name. It is also its inode number.
    pub id: u64,
    pub size: u64,
    pub base: Digest,
    /// When the live map was last in use.
    pub epoch: Epoch,
}

impl Header {
    /// `None` if the file is blank, as a power cut can leave a disk that was never flushed.
    pub fn read(layer: &File) -> Result<Option<Self>> {
        let mut bytes = [0; LENGTH];
        layer.file().read_at(&mut bytes, 0)?;
        if bytes == [0; LENGTH] {
            return Ok(None);
        }
        Self::decode(&bytes).map(Some).ok_or_else(|| {
            Error::other(format!("{} is corrupt, or from a newer Glac", layer.path().display()))
        })
    }

    /// Turns an empty file into a layer in which nothing is written, or enlarges a layer.
    pub fn format(&self, layer: &File) -> Result<()> {
        let fields =
            [MAGIC, &self.id.to_le_bytes(), &self.size.to_le_bytes(), &self.base.0].concat();
        let bytes = [&fields[..], &Digest::of(&fields).0, &self.epoch.0].concat();
        layer.set_len(self.file_length())?;
        Ok(layer.file().write_all_at(&bytes, 0)?)
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (id, rest) = bytes.strip_prefix(MAGIC)?.split_first_chunk()?;
        let (size, rest) = rest.split_first_chunk()?;
        let (base, rest) = rest.split_first_chunk()?;
        let (checksum, rest) = rest.split_first_chunk()?;
        (Digest(*checksum) == Digest::of(&bytes[..FIELDS])).then_some(Self {
            id: u64::from_le_bytes(*id),
            size: u64::from_le_bytes(*size),
            base: Digest(*base),
            epoch: Epoch(*rest.first_chunk()?),
        })
    }

    /// The length of each map.
    pub fn map_length(&self) -> u64 {
        (self.size.div_ceil(CHUNK) * 8).next_multiple_of(BLOCK)
    }

    pub fn file_length(&self) -> u64 {
        DATA_START + self.size.next_multiple_of(CHUNK)
    }
}
