//! Extent trees, which map a file's blocks to the disk's.
//!
//! A node is a 12-byte header (magic, entries, capacity, depth) and 12-byte entries. A leaf's entry
//! is a file block, a length, and a 48-bit disk block with its high half first. Any other node's is
//! a file block and the disk block of the node below. The root is in the inode and has room for
//! four. The others fill a block, and end in a checksum.

use super::bytes::{crc, put, put16, put32};
use super::disk::Disk;
use super::layout::BLOCK;
use crate::error::Result;

pub const ROOT_BYTES: usize = 60;
const ENTRY: usize = 12;
const MAGIC: u16 = 0xf30a;

/// No run of data blocks is as long as a group, so a length always fits its 15 bits.
#[derive(Debug)]
pub struct Extent {
    logical: u32,
    pub physical: u32,
    pub length: u16,
}

/// Adds one block, which comes after all that `extents` has.
pub fn extend(extents: &mut Vec<Extent>, logical: u32, physical: u32) {
    match extents.last_mut() {
        Some(last)
            if last.logical + u32::from(last.length) == logical
                && last.physical + u32::from(last.length) == physical =>
        {
            last.length += 1;
        }
        _ => extents.push(Extent { logical, physical, length: 1 }),
    }
}

/// Writes the nodes below the root. Returns the root and how many blocks they took.
pub fn write_tree(
    disk: &mut Disk,
    extents: &[Extent],
    inode_seed: u32,
) -> Result<([u8; ROOT_BYTES], u32)> {
    let leaf_entry = |extent: &Extent| {
        let mut entry = [0; ENTRY];
        put32(&mut entry, 0, extent.logical);
        put16(&mut entry, 4, extent.length);
        put32(&mut entry, 8, extent.physical);
        entry
    };
    let mut level: Vec<_> = extents.iter().map(leaf_entry).collect();
    let (mut depth, mut blocks) = (0, 0);
    while level.len() > capacity(ROOT_BYTES) {
        let write_node = |entries: &[[u8; ENTRY]]| {
            let mut block = node::<BLOCK>(entries, depth);
            let checksum = crc(inode_seed, &block[..BLOCK - 4]);
            put32(&mut block, BLOCK - 4, checksum);
            let mut entry = [0; ENTRY];
            put(&mut entry, 0, &entries[0][..4]);
            put32(&mut entry, 4, disk.append(&block)?);
            Ok(entry)
        };
        level = level.chunks(capacity(BLOCK)).map(write_node).collect::<Result<_>>()?;
        blocks += level.len() as u32;
        depth += 1;
    }
    Ok((node(&level, depth), blocks))
}

fn capacity(node_bytes: usize) -> usize {
    node_bytes / ENTRY - 1
}

fn node<const BYTES: usize>(entries: &[[u8; ENTRY]], depth: u16) -> [u8; BYTES] {
    let mut node = [0; BYTES];
    put16(&mut node, 0, MAGIC);
    put16(&mut node, 2, entries.len() as u16);
    put16(&mut node, 4, capacity(BYTES) as u16);
    put16(&mut node, 6, depth);
    put(&mut node, ENTRY, entries.as_flattened());
    node
}
