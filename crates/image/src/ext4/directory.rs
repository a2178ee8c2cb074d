//! The blocks of a folder.
//!
//! An entry is an inode number, a record length, a name length, a file type and the name, padded to
//! 4 bytes. A block's last record stretches to a 12-byte tail, which holds the checksum.
//!
//! A folder of more than one block is indexed. Its names are sorted by hash, and its first block
//! holds only `.` and `..`, with the root of the index hidden in the slack of `..`. An index is a
//! list of (lowest hash, block) pairs whose first hash is replaced by a capacity and a count. Two
//! levels of it cover more names than an image may have.

use super::bytes::{crc, put, put16, put32};
use super::hash;
use super::layout::{BLOCK, Block};

const TAIL: usize = BLOCK - 12;
/// Where the pairs start in the index's root, and in a node below it.
const ROOT_PAIRS: usize = 32;
const NODE_PAIRS: usize = 8;

#[derive(Clone, Copy)]
pub struct Name<'a> {
    pub bytes: &'a [u8],
    pub inode: u32,
    pub file_type: u8,
}

impl Name<'_> {
    fn length(&self) -> usize {
        8 + self.bytes.len().next_multiple_of(4)
    }

    fn put(&self, block: &mut Block, at: usize, record_length: usize) {
        put32(block, at, self.inode);
        put16(block, at + 4, record_length as u16);
        put(block, at + 6, &[self.bytes.len() as u8, self.file_type]);
        put(block, at + 8, self.bytes);
    }
}

/// `dots` are `.` and `..`, and `seed` is the folder's checksum seed.
pub fn encode(dots: [Name; 2], names: Vec<Name>, hash_seed: [u32; 4], seed: u32) -> Vec<Block> {
    if dots.iter().chain(&names).map(Name::length).sum::<usize>() <= TAIL {
        return vec![leaf(dots.iter().chain(&names), seed)];
    }
    let mut hashed: Vec<_> =
        names.into_iter().map(|name| (hash::hash(name.bytes, hash_seed), name)).collect();
    hashed.sort_by_key(|(hash, _)| *hash);

    let (mut blocks, mut pairs) = (vec![[0; BLOCK]], Vec::new());
    let (mut rest, mut previous) = (&hashed[..], None);
    while let Some(&(lowest, _)) = rest.first() {
        let mut used = 0;
        let fitting = rest.iter().take_while(|(_, name)| {
            used += name.length();
            used <= TAIL
        });
        let (taken, left) = rest.split_at(fitting.count());
        pairs.push((lowest | u32::from(previous == Some(lowest)), blocks.len() as u32));
        blocks.push(leaf(taken.iter().map(|(_, name)| name), seed));
        (rest, previous) = (left, taken.last().map(|(hash, _)| *hash));
    }

    let two_levels = pairs.len() > capacity(ROOT_PAIRS);
    if two_levels {
        let add_node = |pairs: &[(u32, u32)]| {
            // To a reader that knows no indexes, the block is one unused record.
            let mut block = [0; BLOCK];
            put16(&mut block, 4, BLOCK as u16);
            put_index(&mut block, NODE_PAIRS, pairs, seed);
            blocks.push(block);
            (pairs[0].0, blocks.len() as u32 - 1)
        };
        pairs = pairs.chunks(capacity(NODE_PAIRS)).map(add_node).collect();
    }
    let root = &mut blocks[0];
    dots[0].put(root, 0, 12);
    dots[1].put(root, 12, BLOCK - 12);
    // The hash, the length of this header, and the number of levels below the root.
    put(root, 28, &[hash::VERSION, 8, two_levels.into()]);
    put_index(root, ROOT_PAIRS, &pairs, seed);
    blocks
}

fn leaf<'a>(names: impl Iterator<Item = &'a Name<'a>>, seed: u32) -> Block {
    let (mut block, mut at, mut names) = ([0; BLOCK], 0, names.peekable());
    while let Some(name) = names.next() {
        let length = if names.peek().is_some() { name.length() } else { TAIL - at };
        name.put(&mut block, at, length);
        at += length;
    }
    Name { bytes: &[], inode: 0, file_type: 0xde }.put(&mut block, TAIL, BLOCK - TAIL);
    let checksum = crc(seed, &block[..TAIL]);
    put32(&mut block, BLOCK - 4, checksum);
    block
}

/// The last 8 bytes of an index block are kept for its checksum.
fn capacity(start: usize) -> usize {
    (BLOCK - start) / 8 - 1
}

fn put_index(block: &mut Block, start: usize, pairs: &[(u32, u32)], seed: u32) {
    for (index, &(hash, child)) in pairs.iter().enumerate() {
        put32(block, start + 8 * index, hash);
        put32(block, start + 8 * index + 4, child);
    }
    put16(block, start, capacity(start) as u16);
    put16(block, start + 2, pairs.len() as u16);
    let checksum = crc(crc(seed, &block[..start + 8 * pairs.len()]), &[0; 8]);
    put32(block, BLOCK - 4, checksum);
}
