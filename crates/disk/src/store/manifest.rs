//! A manifest: the chunks of a disk image that are not all zeros.
//!
//! It has two levels, so that opening one, or changing a chunk of it, costs next to nothing whatever
//! the size of the disk. A page lists the chunks of 128 MiB, and is read when one of them is wanted.
//!
//! ```text
//! root  "glacman2"  then for each page:   its number:u64  hash:32 bytes  its count of chunks:u64
//! page  "glacpag1"  then for each chunk:  its number:u64  hash:32 bytes
//! ```
//!
//! Numbers rise, and integers are little-endian. Chunks are 256 KiB, the last one padded with zeros.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::digest::Digest;
use super::objects::{Batch, Objects};
use crate::error::{Error, Result};

const ROOT_MAGIC: &[u8] = b"glacman2";
const PAGE_MAGIC: &[u8] = b"glacpag1";
const CHUNKS_PER_PAGE: u64 = 512;

/// A chunk's number, and its content.
pub type Entry = (u64, Digest);

#[derive(Debug)]
pub struct Manifest {
    pub digest: Digest,
    pub pages: Vec<Page>,
}

#[derive(Debug, Clone)]
pub struct Page {
    number: u64,
    pub digest: Digest,
    count: u64,
    entries: OnceLock<Arc<[Entry]>>,
}

/// What a root or a page refers to.
#[derive(Debug, PartialEq, Eq)]
pub enum References {
    Pages(Vec<Digest>),
    Chunks(Vec<Digest>),
}

impl Manifest {
    /// Stores the manifest of these chunks. `changes` rise by number, and `None` is a hole.
    pub fn store(
        base: &[Page],
        changes: &[(u64, Option<Digest>)],
        batch: &mut Batch,
    ) -> Result<Arc<Self>> {
        let (mut pages, mut rest) = (Vec::with_capacity(base.len()), base);
        for changes in changes.chunk_by(|a, b| a.0 / CHUNKS_PER_PAGE == b.0 / CHUNKS_PER_PAGE) {
            let number = changes[0].0 / CHUNKS_PER_PAGE;
            let (before, after) = rest.split_at(rest.partition_point(|it| it.number < number));
            pages.extend_from_slice(before);
            let old = after.first().filter(|page| page.number == number);
            rest = &after[usize::from(old.is_some())..];
            let old = old.map(|page| batch.objects.fetching(|| page.entries(batch.objects)));
            let entries = merge(old.transpose()?.unwrap_or_default(), changes);
            if !entries.is_empty() {
                let digest = batch.put_index(&encode_page(&entries))?;
                let (count, entries) = (entries.len() as u64, Arc::<[_]>::from(entries).into());
                pages.push(Page { number, digest, count, entries });
            }
        }
        pages.extend_from_slice(rest);
        let digest = batch.put_index(&encode_root(&pages))?;
        Ok(batch.objects.share(Self { digest, pages }))
    }

    pub fn decode(digest: Digest, bytes: &[u8]) -> Result<Self> {
        Ok(Self { digest, pages: decode_root(bytes).ok_or_else(|| unknown(digest))? })
    }

    /// How many chunks it has.
    pub fn count(&self) -> u64 {
        self.pages.iter().map(|page| page.count).sum()
    }

    pub fn chunk(&self, objects: &Objects, number: u64) -> Result<Option<Digest>> {
        let Some(page) = self.pages_of(&(number..number + 1)).first() else { return Ok(None) };
        let entries = page.entries(objects)?;
        Ok(entries.binary_search_by_key(&number, |it| it.0).ok().map(|at| entries[at].1))
    }

    pub fn within(&self, objects: &Objects, numbers: Range<u64>) -> Result<Vec<Entry>> {
        let mut found = Vec::new();
        for page in self.pages_of(&numbers) {
            found.extend(page.entries(objects)?.iter().filter(|it| numbers.contains(&it.0)));
        }
        Ok(found)
    }

    fn pages_of(&self, chunks: &Range<u64>) -> &[Page] {
        let position = |number| self.pages.partition_point(|page| page.number < number);
        let end = position(chunks.end.div_ceil(CHUNKS_PER_PAGE));
        &self.pages[position(chunks.start / CHUNKS_PER_PAGE).min(end)..end]
    }
}

impl Page {
    pub fn entries(&self, objects: &Objects) -> Result<&[Entry]> {
        if let Some(entries) = self.entries.get() {
            return Ok(entries);
        }
        let entries = decode_page(&objects.load(self.digest)?);
        let entries = entries.ok_or_else(|| unknown(self.digest))?;
        Ok(self.entries.get_or_init(|| entries.into()))
    }
}

impl References {
    pub fn decode(digest: Digest, bytes: &[u8]) -> Result<Self> {
        let pages = decode_root(bytes).map(|it| Self::Pages(it.iter().map(|p| p.digest).collect()));
        let chunks = || decode_page(bytes).map(|it| Self::Chunks(it.iter().map(|c| c.1).collect()));
        pages.or_else(chunks).ok_or_else(|| unknown(digest))
    }
}

fn merge(old: &[Entry], changes: &[(u64, Option<Digest>)]) -> Vec<Entry> {
    let is_kept = |entry: &&Entry| changes.binary_search_by_key(&entry.0, |it| it.0).is_err();
    let new = changes.iter().filter_map(|(number, digest)| Some((*number, (*digest)?)));
    let mut entries = Vec::from_iter(old.iter().filter(is_kept).copied().chain(new));
    entries.sort_by_key(|entry| entry.0);
    entries
}

fn encode_root(pages: &[Page]) -> Vec<u8> {
    let mut bytes = ROOT_MAGIC.to_vec();
    for Page { number, digest, count, .. } in pages {
        bytes.extend([&number.to_le_bytes()[..], &digest.0, &count.to_le_bytes()].concat());
    }
    bytes
}

fn encode_page(entries: &[Entry]) -> Vec<u8> {
    let mut bytes = PAGE_MAGIC.to_vec();
    for (number, digest) in entries {
        bytes.extend_from_slice(&number.to_le_bytes());
        bytes.extend_from_slice(&digest.0);
    }
    bytes
}

fn decode_root(bytes: &[u8]) -> Option<Vec<Page>> {
    decode_rows::<48, _>(ROOT_MAGIC, bytes, |(number, digest), row| {
        let count = u64::from_le_bytes(*row.last_chunk()?);
        (count <= CHUNKS_PER_PAGE).then(|| Page { number, digest, count, entries: OnceLock::new() })
    })
}

fn decode_page(bytes: &[u8]) -> Option<Vec<Entry>> {
    decode_rows::<40, _>(PAGE_MAGIC, bytes, |entry, _| Some(entry))
}

/// Each row has `N` bytes, and begins with a number and a hash.
fn decode_rows<const N: usize, T>(
    magic: &[u8],
    bytes: &[u8],
    decode: impl Fn(Entry, &[u8; N]) -> Option<T>,
) -> Option<Vec<T>> {
    let (rows, []) = bytes.strip_prefix(magic)?.as_chunks::<N>() else { return None };
    let mut last = None;
    let decode_row = |row: &[u8; N]| {
        let (number, rest) = row.split_first_chunk()?;
        let number = u64::from_le_bytes(*number);
        let rises = last.replace(number) < Some(number);
        decode((number, Digest(*rest.first_chunk()?)), row).filter(|_| rises)
    };
    rows.iter().map(decode_row).collect()
}

fn unknown(digest: Digest) -> Error {
    Error::other(format!("manifest {digest} is in an unknown format; upgrade Glac"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_forms_are_fixed() {
        let (digest, three) = (Digest([7; 32]), &3u64.to_le_bytes()[..]);
        let stored = [b"glacpag1", three, &[7; 32]].concat();
        assert_eq!(encode_page(&[(3, digest)]), stored);
        assert_eq!(References::decode(digest, &stored).unwrap(), References::Chunks(vec![digest]));

        let stored = [b"glacman2", three, &[7; 32], three].concat();
        assert_eq!(encode_root(&Manifest::decode(digest, &stored).unwrap().pages), stored);
        assert_eq!(References::decode(digest, &stored).unwrap(), References::Pages(vec![digest]));
    }

    #[test]
    fn other_versions_partial_entries_and_disorder_are_refused() {
        let entry = (1, Digest([0; 32]));
        let good = encode_page(&[entry]);
        assert_eq!(decode_page(&[b"glacpag2", &good[8..]].concat()), None);
        assert_eq!(decode_page(&good[..good.len() - 1]), None);
        assert_eq!(decode_page(&encode_page(&[entry; 2])), None);
    }
}
