//! Which blocks a layer holds: one bit for each, so one little-endian `u64` for each chunk.
//!
//! Bits are only ever set, and the layer file has two copies of them.
//!
//! - The *live* map is written with each write, before that is acknowledged. It outlives the
//!   process, but the kernel may store it ahead of the data it describes, so it means nothing after
//!   a power cut.
//! - The *durable* map catches up in a flush, after the data is stored. Every bit in it is true at
//!   every instant, even if its own write is torn.
//!
//! Neither is kept in memory: the page cache does that.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::header::{Header, MAP_ROOM};
use super::{BLOCK, CHUNK};

const PAGE: u64 = BLOCK;
const WORDS_PER_PAGE: u64 = PAGE / 8;
const LIVE: u64 = PAGE;
const DURABLE: u64 = LIVE + MAP_ROOM;

type Page = [u8; PAGE as usize];

/// A set of the blocks of one chunk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Blocks(u64);

impl Blocks {
    /// Those that `bytes` touches: a range of the disk that is not empty and lies in one chunk.
    pub fn touched_by(bytes: &Range<u64>) -> Self {
        let (first, last) = (bytes.start % CHUNK / BLOCK, (bytes.end - 1) % CHUNK / BLOCK);
        Self((u64::MAX << first) & (u64::MAX >> (63 - last)))
    }

    /// Whether the block at `offset` is in the set, and the offset at which that answer ends.
    pub fn run_at(self, offset: u64) -> (bool, u64) {
        let block = offset % CHUNK / BLOCK;
        let rest = self.0 >> block;
        let held = rest & 1 == 1;
        let length = if held { rest.trailing_ones() } else { rest.trailing_zeros() };
        (held, (offset / BLOCK + u64::from(length).min(64 - block)) * BLOCK)
    }
}

pub struct BlockMap {
    length: u64,
    /// The pages in which the durable map may be behind. `None` means any: an earlier process may
    /// have left writes unflushed.
    behind: Option<BTreeSet<u64>>,
}

impl BlockMap {
    pub fn new(header: &Header) -> Self {
        Self { length: header.map_length(), behind: None }
    }

    pub fn grow(&mut self, header: &Header) {
        self.length = header.map_length();
    }

    pub fn get(file: &File, chunk: u64) -> io::Result<Blocks> {
        let mut word = [0; 8];
        file.read_exact_at(&mut word, LIVE + chunk * 8)?;
        Ok(Blocks(u64::from_le_bytes(word)))
    }

    pub fn add(&mut self, file: &File, chunk: u64, blocks: Blocks) -> io::Result<()> {
        let held = Self::get(file, chunk)?.0;
        if held | blocks.0 == held {
            return Ok(());
        }
        if let Some(behind) = &mut self.behind {
            behind.insert(chunk / WORDS_PER_PAGE);
        }
        file.write_all_at(&(held | blocks.0).to_le_bytes(), LIVE + chunk * 8)
    }

    /// The chunks of which the layer holds any block, in rising order.
    pub fn changed_chunks(&self, file: &File) -> io::Result<Vec<u64>> {
        let mut chunks = Vec::new();
        for page in self.pages() {
            let words = read(file, LIVE, page)?;
            if words != [0; PAGE as usize] {
                let numbered = (page * WORDS_PER_PAGE..).zip(words.as_chunks::<8>().0);
                chunks
                    .extend(numbered.filter(|(_, word)| **word != [0; 8]).map(|(chunk, _)| chunk));
            }
        }
        Ok(chunks)
    }

    /// Brings the durable map up to date, and tells whether that wrote anything. The data must be
    /// stored already.
    pub fn commit(&self, file: &File) -> io::Result<bool> {
        match &self.behind {
            Some(pages) => copy(file, LIVE, DURABLE, pages.iter().copied()),
            None => copy(file, LIVE, DURABLE, self.pages()),
        }
    }

    /// Notes that a commit is stored.
    pub fn committed(&mut self) {
        self.behind = Some(BTreeSet::new());
    }

    /// Forgets every block that was never committed.
    pub fn roll_back(&self, file: &File) -> io::Result<()> {
        copy(file, DURABLE, LIVE, self.pages()).map(drop)
    }

    fn pages(&self) -> Range<u64> {
        0..self.length / PAGE
    }
}

fn read(file: &File, map: u64, page: u64) -> io::Result<Page> {
    let mut bytes = [0; PAGE as usize];
    file.read_exact_at(&mut bytes, map + page * PAGE)?;
    Ok(bytes)
}

/// Copies only the pages that differ, so that the maps stay sparse.
fn copy(file: &File, from: u64, to: u64, pages: impl Iterator<Item = u64>) -> io::Result<bool> {
    let mut wrote = false;
    for page in pages {
        let bytes = read(file, from, page)?;
        if bytes != read(file, to, page)? {
            file.write_all_at(&bytes, to + page * PAGE)?;
            wrote = true;
        }
    }
    Ok(wrote)
}
