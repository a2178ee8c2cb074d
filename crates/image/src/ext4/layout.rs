//! Where things are on the disk.
//!
//! It has 64 groups of 32,768 blocks of 4 KiB, and each group is laid out alike:
//!
//! ```text
//! [superblock, descriptors, room for more descriptors] block bitmap, inode bitmap, inodes, data
//! ```
//!
//! The bracketed part is only in group 0 and, as a backup, in [`BACKUP_GROUPS`]. Blocks and inodes
//! are handed out in order and never freed, so what is in use in a group is always a prefix of it.

use crate::error::{Error, Result};
use crate::limits::ROOT_DISK_BYTES;

pub const BLOCK: usize = 4096;
pub type Block = [u8; BLOCK];

pub const BLOCKS: u32 = (ROOT_DISK_BYTES / BLOCK as u64) as u32;
/// As many as one block of bitmap covers, which also bounds a group's inodes.
pub const BLOCKS_PER_GROUP: u32 = 8 * BLOCK as u32;
pub const GROUPS: u32 = BLOCKS / BLOCKS_PER_GROUP;
/// Group 1 and the powers of 3, 5 and 7.
pub const BACKUP_GROUPS: [u32; 8] = [1, 3, 5, 7, 9, 25, 27, 49];
pub const DESCRIPTOR_BYTES: usize = 64;
/// Each lets the mounted disk grow by 8 GiB. Past 2 TiB the kernel switches to `meta_bg`.
pub const SPARE_DESCRIPTOR_BLOCKS: u32 = 255;
const _: () = assert!(GROUPS as usize * DESCRIPTOR_BYTES == BLOCK, "descriptors fill one block");

pub const INODE_BYTES: usize = 256;
pub const ROOT_INODE: u32 = 2;
/// The numbers below this one are reserved.
pub const FIRST_INODE: u32 = 11;
const INODES_PER_BLOCK: u32 = (BLOCK / INODE_BYTES) as u32;
/// Left for the user, whatever the image takes: one for each 16 KiB of the disk.
const SPARE_INODES: u32 = (ROOT_DISK_BYTES >> 14) as u32;

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub inodes_per_group: u32,
    pub used_inodes: u32,
}

impl Layout {
    pub fn new(used_inodes: u32) -> Result<Self> {
        if used_inodes > GROUPS * BLOCKS_PER_GROUP {
            return Err(Error::invalid(
                "there are more than 2 million entries, which is the limit; leave some files out",
            ));
        }
        let wanted = (used_inodes + SPARE_INODES).div_ceil(GROUPS);
        let inodes_per_group = wanted.next_multiple_of(INODES_PER_BLOCK).min(BLOCKS_PER_GROUP);
        Ok(Self { inodes_per_group, used_inodes })
    }

    /// The inode bitmap and the inode table follow it.
    pub fn block_bitmap(self, group: u32) -> u32 {
        let has_superblock = group == 0 || BACKUP_GROUPS.contains(&group);
        group * BLOCKS_PER_GROUP + if has_superblock { 2 + SPARE_DESCRIPTOR_BLOCKS } else { 0 }
    }

    pub fn inode_table(self, group: u32) -> u32 {
        self.block_bitmap(group) + 2
    }

    pub fn first_data_block(self, group: u32) -> u32 {
        self.inode_table(group) + self.inodes_per_group / INODES_PER_BLOCK
    }

    pub fn group_of_inode(self, number: u32) -> u32 {
        (number - 1) / self.inodes_per_group
    }

    pub fn inode_offset(self, number: u32) -> u64 {
        let index = u64::from((number - 1) % self.inodes_per_group);
        offset(self.inode_table(self.group_of_inode(number))) + index * INODE_BYTES as u64
    }
}

pub fn offset(block: u32) -> u64 {
    u64::from(block) * BLOCK as u64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::limits::MAX_ENTRIES;

    #[test]
    fn every_image_within_the_limit_leaves_inodes_to_spare() {
        let spare = |used| Layout::new(used).unwrap().inodes_per_group * GROUPS - used;
        for used in [FIRST_INODE, 600_000, 1_500_000] {
            assert!(spare(used) >= SPARE_INODES);
        }
        assert!(spare(MAX_ENTRIES as u32 + FIRST_INODE) > 90_000);
        assert!(Layout::new(3_000_000).unwrap_err().to_string().contains("2 million"));
    }
}
