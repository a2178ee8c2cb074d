//! The file being written: hands out its blocks, and gathers small writes into large ones.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use sha2::{Digest, Sha256};

use super::bytes::crc;
use super::layout::{BLOCKS, BLOCKS_PER_GROUP, Block, GROUPS, Layout, offset};
use crate::error::Result;
use crate::limits::{self, ROOT_DISK_BYTES};

pub struct Disk<'a> {
    pub layout: Layout,
    pub uuid: [u8; 16],
    /// Seeds the hashes of names.
    pub hash_seed: [u32; 4],
    /// Seeds every checksum but the superblock's.
    pub checksum_seed: u32,
    /// How many folders each group's inodes hold.
    pub directories: [u16; GROUPS as usize],
    /// All blocks before this one are in use.
    pub next_block: u32,
    // Data and inodes are each written in order, but in turns.
    data: Run<'a>,
    inodes: Run<'a>,
}

impl<'a> Disk<'a> {
    pub fn new(file: &'a File, layout: Layout, identity: &[u8]) -> Result<Self> {
        file.set_len(ROOT_DISK_BYTES)?;
        let random = Sha256::digest(identity);
        let uuid: [u8; 16] = std::array::from_fn(|i| random[i]);
        let words = random[16..].as_chunks().0;
        let run = || Run { file, start: 0, bytes: Vec::new() };
        Ok(Self {
            layout,
            uuid,
            hash_seed: std::array::from_fn(|i| u32::from_le_bytes(words[i])),
            checksum_seed: crc(!0, &uuid),
            directories: [0; GROUPS as usize],
            next_block: 0,
            data: run(),
            inodes: run(),
        })
    }

    /// Takes the next free block. It reads as zeros until it is written.
    pub fn allocate(&mut self) -> Result<u32> {
        if self.next_block == BLOCKS {
            return Err(limits::too_many_bytes());
        }
        if self.next_block.is_multiple_of(BLOCKS_PER_GROUP) {
            self.next_block = self.layout.first_data_block(self.next_block / BLOCKS_PER_GROUP);
        }
        self.next_block += 1;
        Ok(self.next_block - 1)
    }

    /// Writes `block` to the next free place, and says which that was.
    pub fn append(&mut self, block: &Block) -> Result<u32> {
        let number = self.allocate()?;
        self.write_block(number, block)?;
        Ok(number)
    }

    pub fn write_block(&mut self, number: u32, block: &Block) -> Result<()> {
        Ok(self.data.write(offset(number), block)?)
    }

    pub fn write_inode(&mut self, number: u32, inode: &[u8]) -> Result<()> {
        Ok(self.inodes.write(self.layout.inode_offset(number), inode)?)
    }

    pub fn flush(mut self) -> Result<()> {
        self.data.flush()?;
        Ok(self.inodes.flush()?)
    }
}

/// Bytes that wait to be written at `start`.
struct Run<'a> {
    file: &'a File,
    start: u64,
    bytes: Vec<u8>,
}

impl Run<'_> {
    fn write(&mut self, at: u64, bytes: &[u8]) -> io::Result<()> {
        if at != self.start + self.bytes.len() as u64 || self.bytes.len() >= 1 << 20 {
            self.flush()?;
            self.start = at;
        }
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.write_all_at(&self.bytes, self.start)?;
        self.bytes.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn running_out_of_blocks_names_the_limit() {
        let file = tempfile::tempfile().unwrap();
        let mut disk = Disk::new(&file, Layout::new(11).unwrap(), b"").unwrap();
        let last = std::iter::from_fn(|| disk.allocate().ok()).last();
        assert_eq!(last, Some(BLOCKS - 1));
        assert!(disk.allocate().unwrap_err().to_string().contains("8 GiB"));
    }
}
