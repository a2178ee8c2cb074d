//! A patch: single blocks of a disk, for changes that are too scattered to be worth whole chunks.
//!
//! ```text
//! "glacpat1"  then for each chunk, in rising order:
//!     its number:u64  which blocks follow:u64  is whole:u8  4 KiB for each of those blocks
//! ```
//!
//! Integers are little-endian. Of an image's patches, the latest that has a block counts. Where one
//! says that a chunk *is whole*, what earlier ones have of that chunk is void.

use std::collections::{BTreeMap, BTreeSet};

use super::blocks::{BlockSet, Blocks};
use super::{BLOCK, CHUNK, MAX_SIZE};

const MAGIC: &[u8] = b"glacpat1";

/// A patch without its data.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Outline {
    pub blocks: BlockSet,
    pub whole: BTreeSet<u64>,
}

/// What a patch has of one chunk.
#[derive(Debug, PartialEq, Eq)]
pub struct Part<'a> {
    pub chunk: u64,
    pub blocks: Blocks,
    pub is_whole: bool,
    data: &'a [u8],
}

impl Outline {
    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty() && self.whole.is_empty()
    }

    /// `data` has each chunk's blocks, end to end.
    pub fn encode(&self, data: &BTreeMap<u64, Vec<u8>>) -> Vec<u8> {
        let mut bytes = MAGIC.to_vec();
        for chunk in BTreeSet::from_iter(data.keys().chain(&self.whole)) {
            bytes.extend_from_slice(&chunk.to_le_bytes());
            bytes.extend_from_slice(&self.blocks.get(*chunk).0.to_le_bytes());
            bytes.push(self.whole.contains(chunk).into());
            bytes.extend_from_slice(data.get(chunk).map_or(&[], Vec::as_slice));
        }
        bytes
    }

    pub fn of(parts: &[Part]) -> Self {
        Self {
            blocks: parts.iter().map(|part| (part.chunk, part.blocks)).collect(),
            whole: parts.iter().filter(|part| part.is_whole).map(|part| part.chunk).collect(),
        }
    }
}

impl<'a> Part<'a> {
    /// Each run of these of its blocks, with its offset in the disk.
    pub fn runs(&self, among: Blocks) -> impl Iterator<Item = (u64, &'a [u8])> {
        (self.blocks & among).runs(self.chunk).map(|run| {
            let before = self.blocks & Blocks((1 << (run.start % CHUNK / BLOCK)) - 1);
            let data = &self.data[(before.count() * BLOCK) as usize..];
            (run.start, &data[..(run.end - run.start) as usize])
        })
    }
}

pub fn decode(bytes: &[u8]) -> Option<Vec<Part<'_>>> {
    let (mut rest, mut parts) = (bytes.strip_prefix(MAGIC)?, Vec::<Part>::new());
    while !rest.is_empty() {
        let (chunk, after) = rest.split_first_chunk()?;
        let (blocks, after) = after.split_first_chunk()?;
        let (is_whole, after) = after.split_first()?;
        let (chunk, blocks) = (u64::from_le_bytes(*chunk), Blocks(u64::from_le_bytes(*blocks)));
        let (data, after) = after.split_at_checked((blocks.count() * BLOCK) as usize)?;
        if chunk >= MAX_SIZE / CHUNK || parts.last().is_some_and(|last| last.chunk >= chunk) {
            return None;
        }
        parts.push(Part { chunk, blocks, is_whole: *is_whole != 0, data });
        rest = after;
    }
    Some(parts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_fixed_and_one_that_is_cut_short_is_refused() {
        let outline =
            Outline { blocks: [(1, Blocks(0b101))].into_iter().collect(), whole: [2].into() };
        let data = [[7; 4096], [8; 4096]].concat();
        let stored = outline.encode(&[(1, data.clone())].into());
        let [one, five, two] = [1u64, 5, 2].map(u64::to_le_bytes);
        assert!(
            stored == [&b"glacpat1"[..], &one, &five, &[0], &data, &two, &[0; 8], &[1]].concat()
        );

        let parts = decode(&stored).unwrap();
        assert_eq!(Outline::of(&parts), outline);
        assert!(parts[0].runs(Blocks(0b110)).eq([(CHUNK + 2 * BLOCK, &[8; 4096][..])]));
        let whole_lengths = (0..stored.len()).filter(|end| decode(&stored[..*end]).is_some());
        assert!(whole_lengths.eq([8, stored.len() - 17]));
    }
}
