//! What describes the file system as a whole: the superblock, the groups' descriptors and bitmaps,
//! the journal, and the inode that reserves room for growing.
//!
//! The journal and the unused inodes stay holes in the file. They read as zeros and are marked as
//! zeroed, so a guest never spends writes on clearing them.

use super::bytes::{crc, put, put_halves, put16, put32};
use super::disk::Disk;
use super::extent::{self, ROOT_BYTES};
use super::hash;
use super::inode::{EXTRA_FIELD_BYTES, Inode, MAP, REGULAR};
use super::layout::{
    BACKUP_GROUPS, BLOCK, BLOCKS, BLOCKS_PER_GROUP, Block, DESCRIPTOR_BYTES, FIRST_INODE, GROUPS,
    INODE_BYTES, SPARE_DESCRIPTOR_BLOCKS, offset,
};
use crate::error::Result;
use crate::tree::Attributes;

const RESIZE_INODE: u32 = 7;
const JOURNAL_INODE: u32 = 8;
const JOURNAL_BLOCKS: u32 = 16_384;

/// `has_journal`, `ext_attr`, `resize_inode` and `dir_index`.
const COMPATIBLE_FEATURES: u32 = 0x4 | 0x8 | 0x10 | 0x20;
/// `filetype`, `extent`, `64bit` and `flex_bg`.
const INCOMPATIBLE_FEATURES: u32 = 0x2 | 0x40 | 0x80 | 0x200;
/// `sparse_super`, `large_file`, `huge_file`, `dir_nlink`, `extra_isize` and `metadata_csum`.
const READ_ONLY_FEATURES: u32 = 0x1 | 0x2 | 0x8 | 0x20 | 0x40 | 0x400;

const NO_INODE_BITMAP: u16 = 1;
const NO_BLOCK_BITMAP: u16 = 2;
const INODES_ZEROED: u16 = 4;

/// Returns the journal's inode, of which the superblock keeps a copy.
pub fn write_reserved_inodes(disk: &mut Disk) -> Result<Inode> {
    let private = Attributes { mode: 0o600, ..Attributes::default() };
    write_resize_inode(Inode::new(disk, RESIZE_INODE, REGULAR, &private, 1), disk)?;

    let mut extents = Vec::new();
    for logical in 0..JOURNAL_BLOCKS {
        extent::extend(&mut extents, logical, disk.allocate()?);
    }
    // Big-endian: magic, "superblock version 2", unused, block size, length, first block of the
    // log, first transaction. The next word stays zero, which means that the log is empty.
    let words = [0xc03b_3998, 4, 0, BLOCK as u32, JOURNAL_BLOCKS, 1, 1];
    let mut block = [0; BLOCK];
    put(&mut block, 0, words.map(u32::to_be_bytes).as_flattened());
    put(&mut block, 0x30, &disk.uuid);
    put(&mut block, 0x40, &1u32.to_be_bytes()); // file systems that use it
    disk.write_block(extents[0].physical, &block)?;

    let mut journal = Inode::new(disk, JOURNAL_INODE, REGULAR, &private, 1);
    journal.set_extents(disk, &extents, offset(JOURNAL_BLOCKS))?;
    journal.write(disk)?;
    Ok(journal)
}

/// This inode owns the spare descriptor blocks through an ext2 block map: its doubly indirect block
/// lists those of group 0, and each of them lists its own backups.
fn write_resize_inode(mut inode: Inode, disk: &mut Disk) -> Result<()> {
    const DIRECT: u32 = 12;
    const PER_BLOCK: u32 = BLOCK as u32 / 4;
    let mut list = [0; BLOCK];
    for spare in 2..2 + SPARE_DESCRIPTOR_BLOCKS {
        put32(&mut list, 4 * (spare as usize - 1), spare);
        let backups = BACKUP_GROUPS.map(|group| (group * BLOCKS_PER_GROUP + spare).to_le_bytes());
        let mut block = [0; BLOCK];
        put(&mut block, 0, backups.as_flattened());
        disk.write_block(spare, &block)?;
    }
    put32(&mut inode.bytes, MAP + 4 * (DIRECT as usize + 1), disk.append(&list)?);
    inode.blocks = 1 + SPARE_DESCRIPTOR_BLOCKS * (1 + BACKUP_GROUPS.len() as u32);
    inode.set_size(offset(DIRECT + PER_BLOCK + PER_BLOCK * PER_BLOCK));
    inode.write(disk)
}

/// Writes all that depends on how much of the disk is in use.
pub fn finish(mut disk: Disk, journal: &Inode) -> Result<()> {
    let (mut descriptors, mut free_blocks) = ([0; BLOCK], 0);
    for (group, descriptor) in (0..).zip(descriptors.chunks_mut(DESCRIPTOR_BYTES)) {
        free_blocks += write_group(&mut disk, group, descriptor)?;
    }
    for group in [0].into_iter().chain(BACKUP_GROUPS) {
        // The disk's first KiB is left to boot loaders.
        let at = if group == 0 { 1024 } else { 0 };
        let mut block = [0; BLOCK];
        put(&mut block, at, &superblock(&disk, group, free_blocks, journal));
        disk.write_block(group * BLOCKS_PER_GROUP, &block)?;
        disk.write_block(group * BLOCKS_PER_GROUP + 1, &descriptors)?;
    }
    disk.flush()
}

/// Writes a group's bitmaps, unless it is untouched, and fills in its descriptor. Returns how many
/// of its blocks are free.
fn write_group(disk: &mut Disk, group: u32, descriptor: &mut [u8]) -> Result<u32> {
    let (layout, seed, start) = (disk.layout, disk.checksum_seed, group * BLOCKS_PER_GROUP);
    let (bitmap_at, inodes) = (layout.block_bitmap(group), layout.inodes_per_group);
    let free_from = disk.next_block.clamp(layout.first_data_block(group), start + BLOCKS_PER_GROUP);
    let free_blocks = start + BLOCKS_PER_GROUP - free_from;
    let used_inodes = layout.used_inodes.saturating_sub(group * inodes).min(inodes);

    let mut flags = INODES_ZEROED;
    // The last group always has a block bitmap.
    if disk.next_block > start || used_inodes > 0 || group == GROUPS - 1 {
        let bitmap = bitmap(free_from - start, BLOCKS_PER_GROUP);
        put_halves(descriptor, 0x18, 0x38, crc(seed, &bitmap));
        disk.write_block(bitmap_at, &bitmap)?;
    } else {
        flags |= NO_BLOCK_BITMAP;
    }
    if used_inodes > 0 {
        let bitmap = bitmap(used_inodes, inodes);
        put_halves(descriptor, 0x1a, 0x3a, crc(seed, &bitmap[..inodes as usize / 8]));
        disk.write_block(bitmap_at + 1, &bitmap)?;
    } else {
        flags |= NO_INODE_BITMAP;
    }

    put32(descriptor, 0x00, bitmap_at);
    put32(descriptor, 0x04, bitmap_at + 1);
    put32(descriptor, 0x08, layout.inode_table(group));
    put16(descriptor, 0x0c, free_blocks as u16);
    put16(descriptor, 0x0e, (inodes - used_inodes) as u16); // free
    put16(descriptor, 0x10, disk.directories[group as usize]);
    put16(descriptor, 0x12, flags);
    put16(descriptor, 0x1c, (inodes - used_inodes) as u16); // never used
    let checksum = crc(crc(seed, &group.to_le_bytes()), descriptor);
    put16(descriptor, 0x1e, checksum as u16);
    Ok(free_blocks)
}

/// The first `used` bits are set, and so are those past `total`, which is a multiple of 8.
fn bitmap(used: u32, total: u32) -> Block {
    let mut bitmap = [0xff; BLOCK];
    if let [partial, free @ ..] = &mut bitmap[used as usize / 8..total as usize / 8] {
        *partial = (1 << (used % 8)) - 1;
        free.fill(0);
    }
    bitmap
}

fn superblock(disk: &Disk, group: u32, free_blocks: u32, journal: &Inode) -> [u8; 1024] {
    let inodes = disk.layout.inodes_per_group * GROUPS;
    // A backup is never clean, so that a repair from one checks everything.
    let clean = group == 0;
    let mut bytes = [0; 1024];
    for (at, value) in [
        (0x00, inodes),
        (0x04, BLOCKS),
        (0x0c, free_blocks),
        (0x10, inodes - disk.layout.used_inodes),
        (0x18, 2), // a block is 1 KiB << 2
        (0x1c, 2), // and so is a cluster
        (0x20, BLOCKS_PER_GROUP),
        (0x24, BLOCKS_PER_GROUP), // clusters per group
        (0x28, disk.layout.inodes_per_group),
        (0x4c, 1), // revision
        (0x54, FIRST_INODE),
        (0x5c, COMPATIBLE_FEATURES),
        (0x60, INCOMPATIBLE_FEATURES),
        (0x64, READ_ONLY_FEATURES),
        (0xe0, JOURNAL_INODE),
        (0x100, 0x4 | 0x8), // mount with user_xattr and acl
        (0x14c, offset(JOURNAL_BLOCKS) as u32),
        (0x160, 2), // names are hashed as unsigned bytes
    ] {
        put32(&mut bytes, at, value);
    }
    for (at, value) in [
        (0x36, u16::MAX), // no check after a number of mounts
        (0x38, 0xef53),   // magic
        (0x3a, clean.into()),
        (0x3c, 1), // carry on after errors
        (0x58, INODE_BYTES as u16),
        (0x5a, group as u16),
        (0xce, SPARE_DESCRIPTOR_BLOCKS as u16),
        (0xfe, DESCRIPTOR_BYTES as u16),
        (0x15c, EXTRA_FIELD_BYTES), // what every inode has
        (0x15e, EXTRA_FIELD_BYTES), // what a new one gets
    ] {
        put16(&mut bytes, at, value);
    }
    put(&mut bytes, 0x68, &disk.uuid);
    put(&mut bytes, 0xec, disk.hash_seed.map(u32::to_le_bytes).as_flattened());
    bytes[0xfc] = hash::VERSION;
    bytes[0xfd] = 1; // the journal's map and size are copied at 0x10c and 0x14c
    put(&mut bytes, 0x10c, &journal.bytes[MAP..MAP + ROOT_BYTES]);
    bytes[0x174] = 4; // the kernel allocates across 1 << 4 groups at a time
    bytes[0x175] = 1; // checksums are CRC-32C
    let checksum = crc(!0, &bytes[..0x3fc]);
    put32(&mut bytes, 0x3fc, checksum);
    bytes
}
