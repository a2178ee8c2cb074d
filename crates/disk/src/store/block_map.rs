//! Which blocks a layer holds: one bit for each, so one little-endian `u64` for each chunk.
//!
//! The layer file has two copies of the bits.
//!
//! - The *live* map is written with each write, before that is acknowledged. It outlives the
//!   process, but the kernel may store it ahead of the data it describes, so it means nothing after
//!   a power cut.
//! - The *durable* map catches up in a flush, after the data is stored. Every bit in it is true at
//!   every instant, even if its own write is torn.
//!
//! A bit is cleared only when the base has the same data, and in the durable map first. Neither map
//! is kept in memory: the page cache does that.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::BLOCK;
use super::blocks::{BlockSet, Blocks};
use super::folder::write_durably;
use super::header::{Header, MAP_ROOM};

const PAGE: u64 = BLOCK;
pub const WORDS_PER_PAGE: u64 = PAGE / 8;
const LIVE: u64 = PAGE;
const DURABLE: u64 = LIVE + MAP_ROOM;

type Page = [u8; PAGE as usize];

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
        let held = Self::get(file, chunk)?;
        if held | blocks == held {
            return Ok(());
        }
        if let Some(behind) = &mut self.behind {
            behind.insert(chunk / WORDS_PER_PAGE);
        }
        file.write_all_at(&(held | blocks).0.to_le_bytes(), LIVE + chunk * 8)
    }

    /// Clears bits, which all lie in one page of the map.
    pub fn clear(file: &File, blocks: &[(u64, Blocks)]) -> io::Result<()> {
        let Some(page) = blocks.first().map(|(chunk, _)| chunk / WORDS_PER_PAGE) else {
            return Ok(());
        };
        for map in [DURABLE, LIVE] {
            let before = read(file, map, page)?;
            let mut after = before;
            for (chunk, blocks) in blocks {
                let word = &mut after.as_chunks_mut().0[(chunk % WORDS_PER_PAGE) as usize];
                *word = (u64::from_le_bytes(*word) & !blocks.0).to_le_bytes();
            }
            match map {
                _ if after == before => {}
                DURABLE => write_durably(file, &after, map + page * PAGE)?,
                _ => file.write_all_at(&after, map + page * PAGE)?,
            }
        }
        Ok(())
    }

    /// The blocks that the layer holds of these chunks.
    pub fn held(&self, file: &File, chunks: Range<u64>) -> io::Result<BlockSet> {
        let mut held = BlockSet::default();
        let end = chunks.end.div_ceil(WORDS_PER_PAGE).min(self.pages().end);
        for page in chunks.start / WORDS_PER_PAGE..end {
            let words = read(file, LIVE, page)?;
            if words != [0; PAGE as usize] {
                let blocks = words.as_chunks().0.iter().map(|it| Blocks(u64::from_le_bytes(*it)));
                let numbered = (page * WORDS_PER_PAGE..).zip(blocks);
                held.extend(numbered.filter(|(chunk, _)| chunks.contains(chunk)));
            }
        }
        Ok(held)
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
