//! Inodes, of 256 bytes each.
//!
//! | Offset | Field | Offset | Field |
//! |---|---|---|---|
//! | 0x00 | type and mode | 0x20 | flags |
//! | 0x02, 0x78 | uid | 0x28 | extent root, short symlink or device number |
//! | 0x04, 0x6c | size | 0x68 | block of extended attributes |
//! | 0x08 to 0x10, 0x90 | times | 0x7c, 0x82 | checksum |
//! | 0x18, 0x7a | gid | 0x80 | how many bytes past 0x80 are fields |
//! | 0x1a | links | 0x84 to 0x8c, 0x94 | the times' nanoseconds and high bits |
//! | 0x1c | 512-byte sectors in use | 0xa0 | extended attributes |

use super::bytes::{crc, put, put_halves, put16, put32};
use super::disk::Disk;
use super::extent::{self, Extent, ROOT_BYTES};
use super::layout::{BLOCK, Block, INODE_BYTES, offset};
use super::xattr;
use crate::error::{Error, Result};
use crate::tree::{Attributes, Device, Kind};

pub const REGULAR: u16 = 0o100_000;
pub const EXTRA_FIELD_BYTES: u16 = 32;
pub const MAP: usize = 0x28;
const XATTRS: usize = 0xa0;
const INDEXED: u32 = 0x1000;
const USES_EXTENTS: u32 = 0x8_0000;

/// The type as an inode's mode has it, and as a folder's entry has it.
pub fn file_type(kind: &Kind) -> (u16, u8) {
    match kind {
        Kind::File(_) => (REGULAR, 1),
        Kind::Directory(_) => (0o040_000, 2),
        Kind::Device(Device::Char(_)) => (0o020_000, 3),
        Kind::Device(Device::Block(_)) => (0o060_000, 4),
        Kind::Device(Device::Fifo) => (0o010_000, 5),
        Kind::Symlink(_) => (0o120_000, 7),
    }
}

pub struct Inode {
    pub bytes: [u8; INODE_BYTES],
    /// Seeds the checksums of this inode and of its extent and folder blocks.
    pub seed: u32,
    pub blocks: u32,
    number: u32,
    flags: u32,
}

impl Inode {
    pub fn new(disk: &Disk, number: u32, type_bits: u16, of: &Attributes, links: u16) -> Self {
        let mut bytes = [0; INODE_BYTES];
        put16(&mut bytes, 0x00, type_bits | of.mode);
        put_halves(&mut bytes, 0x02, 0x78, of.uid);
        put_halves(&mut bytes, 0x18, 0x7a, of.gid);
        put16(&mut bytes, 0x1a, links);
        put16(&mut bytes, 0x80, EXTRA_FIELD_BYTES);
        // Seconds are 32 signed bits, plus two bits that count spans of 2^32: 1901 to 2242 here.
        let seconds = of.mtime.seconds.clamp(i32::MIN.into(), 1 << 33);
        let spans = ((seconds - i64::from(seconds as i32)) >> 32) as u32;
        for (at, extra_at) in [(0x08, 0x8c), (0x0c, 0x84), (0x10, 0x88), (0x90, 0x94)] {
            put32(&mut bytes, at, seconds as u32);
            put32(&mut bytes, extra_at, of.mtime.nanos << 2 | spans);
        }
        // The number is followed by the generation, which is zero.
        let seed = crc(disk.checksum_seed, &u64::from(number).to_le_bytes());
        Self { bytes, seed, blocks: 0, number, flags: 0 }
    }

    pub fn set_size(&mut self, size: u64) {
        put32(&mut self.bytes, 0x04, size as u32);
        put32(&mut self.bytes, 0x6c, (size >> 32) as u32);
    }

    pub fn set_extents(&mut self, disk: &mut Disk, extents: &[Extent], size: u64) -> Result<()> {
        let (root, tree_blocks) = extent::write_tree(disk, extents, self.seed)?;
        put(&mut self.bytes, MAP, &root);
        self.blocks += tree_blocks + extents.iter().map(|e| u32::from(e.length)).sum::<u32>();
        self.flags |= USES_EXTENTS;
        self.set_size(size);
        Ok(())
    }

    pub fn set_directory(&mut self, disk: &mut Disk, blocks: &[Block]) -> Result<()> {
        disk.directories[disk.layout.group_of_inode(self.number) as usize] += 1;
        if blocks.len() > 1 {
            self.flags |= INDEXED;
        }
        self.set_blocks(disk, blocks, offset(blocks.len() as u32))
    }

    pub fn set_symlink(&mut self, disk: &mut Disk, target: &[u8]) -> Result<()> {
        if target.len() < ROOT_BYTES {
            put(&mut self.bytes, MAP, target);
            self.set_size(target.len() as u64);
            return Ok(());
        }
        let mut block = [0; BLOCK];
        put(&mut block, 0, target);
        self.set_blocks(disk, &[block], target.len() as u64)
    }

    pub fn set_device(&mut self, device: Device) -> Result<()> {
        let (Device::Char((major, minor)) | Device::Block((major, minor))) = device else {
            return Ok(());
        };
        match (major, minor) {
            (..0x100, ..0x100) => put32(&mut self.bytes, MAP, major << 8 | minor),
            (..0x1000, ..0x10_0000) => {
                put32(&mut self.bytes, MAP + 4, (minor & !0xff) << 12 | major << 8 | minor & 0xff);
            }
            _ => return Err(Error::invalid("its device number is out of range; leave it out")),
        }
        Ok(())
    }

    pub fn set_xattrs(&mut self, disk: &mut Disk, xattrs: &[(Vec<u8>, Vec<u8>)]) -> Result<()> {
        let xattrs = xattr::prepare(xattrs)?;
        if xattrs.is_empty() {
            return Ok(());
        }
        if xattr::place(&xattrs, &mut self.bytes[XATTRS + 4..], 0) {
            put32(&mut self.bytes, XATTRS, xattr::MAGIC);
            return Ok(());
        }
        // The header is the magic, a count of users, a count of blocks, a hash and a checksum.
        let mut block = [0; BLOCK];
        if !xattr::place(&xattrs, &mut block, 32) {
            return Err(Error::invalid(
                "its extended attributes are over ext4's limit of 4 KiB; remove some of them",
            ));
        }
        put(&mut block, 0, [xattr::MAGIC, 1, 1].map(u32::to_le_bytes).as_flattened());
        let number = disk.allocate()?;
        let checksum = crc(crc(disk.checksum_seed, &u64::from(number).to_le_bytes()), &block);
        put32(&mut block, 16, checksum);
        put32(&mut self.bytes, 0x68, number);
        self.blocks += 1;
        disk.write_block(number, &block)
    }

    pub fn write(&mut self, disk: &mut Disk) -> Result<()> {
        put32(&mut self.bytes, 0x1c, self.blocks * (BLOCK / 512) as u32);
        put32(&mut self.bytes, 0x20, self.flags);
        let checksum = crc(self.seed, &self.bytes);
        put_halves(&mut self.bytes, 0x7c, 0x82, checksum);
        disk.write_inode(self.number, &self.bytes)
    }

    fn set_blocks(&mut self, disk: &mut Disk, blocks: &[Block], size: u64) -> Result<()> {
        let mut extents = Vec::new();
        for (logical, block) in (0..).zip(blocks) {
            extent::extend(&mut extents, logical, disk.append(block)?);
        }
        self.set_extents(disk, &extents, size)
    }
}
