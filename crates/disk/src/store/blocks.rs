//! Sets of blocks: of one chunk, and of a whole disk.

use std::collections::BTreeMap;
use std::ops::{BitAnd, BitOr, Not, Range};

use super::{BLOCK, CHUNK};

/// A set of the blocks of one chunk.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Blocks(pub u64);

impl Blocks {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(u64::MAX);

    /// Those that `bytes` touches: a range of the disk that is not empty and lies in one chunk.
    pub fn touched_by(bytes: &Range<u64>) -> Self {
        let (first, last) = (bytes.start % CHUNK / BLOCK, (bytes.end - 1) % CHUNK / BLOCK);
        Self((u64::MAX << first) & (u64::MAX >> (63 - last)))
    }

    pub fn count(self) -> u64 {
        self.0.count_ones().into()
    }

    /// Whether the block at `offset` is in the set, and the offset at which that answer ends.
    pub fn run_at(self, offset: u64) -> (bool, u64) {
        let block = offset % CHUNK / BLOCK;
        let rest = self.0 >> block;
        let held = rest & 1 == 1;
        let length = if held { rest.trailing_ones() } else { rest.trailing_zeros() };
        (held, (offset / BLOCK + u64::from(length).min(64 - block)) * BLOCK)
    }

    /// The ranges of the disk that they cover, if they are those of this chunk.
    pub fn runs(self, chunk: u64) -> impl Iterator<Item = Range<u64>> {
        let mut at = chunk * CHUNK;
        std::iter::from_fn(move || {
            while at < (chunk + 1) * CHUNK {
                let (held, end) = self.run_at(at);
                let run = std::mem::replace(&mut at, end)..end;
                if held {
                    return Some(run);
                }
            }
            None
        })
    }
}

impl BitOr for Blocks {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Blocks {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Not for Blocks {
    type Output = Self;

    fn not(self) -> Self {
        Self(!self.0)
    }
}

/// A set of a disk's blocks, by chunk.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct BlockSet {
    /// No value is empty.
    chunks: BTreeMap<u64, Blocks>,
    count: u64,
}

impl BlockSet {
    pub fn get(&self, chunk: u64) -> Blocks {
        self.chunks.get(&chunk).copied().unwrap_or_default()
    }

    pub fn add(&mut self, chunk: u64, blocks: Blocks) {
        if blocks != Blocks::NONE {
            let held = self.chunks.entry(chunk).or_default();
            self.count += (blocks & !*held).count();
            *held = *held | blocks;
        }
    }

    pub fn remove(&mut self, chunk: u64) -> Blocks {
        let blocks = self.chunks.remove(&chunk).unwrap_or_default();
        self.count -= blocks.count();
        blocks
    }

    /// How many blocks it has.
    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// In rising order of chunk.
    pub fn iter(&self) -> impl Iterator<Item = (u64, Blocks)> {
        self.chunks.iter().map(|(chunk, blocks)| (*chunk, *blocks))
    }

    /// Those of its blocks that `other` has too.
    pub fn within(&self, other: &Self) -> impl Iterator<Item = (u64, Blocks)> {
        self.iter().map(|(chunk, blocks)| (chunk, blocks & other.get(chunk)))
    }
}

impl Extend<(u64, Blocks)> for BlockSet {
    fn extend<I: IntoIterator<Item = (u64, Blocks)>>(&mut self, more: I) {
        more.into_iter().for_each(|(chunk, blocks)| self.add(chunk, blocks));
    }
}

impl FromIterator<(u64, Blocks)> for BlockSet {
    fn from_iter<I: IntoIterator<Item = (u64, Blocks)>>(blocks: I) -> Self {
        let mut set = Self::default();
        set.extend(blocks);
        set
    }
}

/// The chunks that a range of the disk touches.
pub fn chunks_of(bytes: &Range<u64>) -> Range<u64> {
    bytes.start / CHUNK..bytes.end.div_ceil(CHUNK)
}

/// The part of a range that lies in one chunk.
pub fn part_in(chunk: u64, bytes: &Range<u64>) -> Range<u64> {
    bytes.start.max(chunk * CHUNK)..bytes.end.min((chunk + 1) * CHUNK)
}

/// Cuts a range where chunks meet.
pub fn pieces(bytes: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    chunks_of(&bytes).map(move |chunk| part_in(chunk, &bytes)).filter(|piece| !piece.is_empty())
}
