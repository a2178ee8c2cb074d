//! A manifest: the size of a disk image, and its chunks that are not all zeros.
//!
//! ```text
//! "glacman1"  size:u64  then, in rising order of index:  index:u64  hash:32 bytes
//! ```
//!
//! Integers are little-endian. Chunks are 256 KiB, the last one padded with zeros.

use std::ops::Range;

use super::objects::Digest;

const MAGIC: &[u8] = b"glacman1";
const ENTRY: usize = 40;

#[derive(Debug, PartialEq, Eq)]
pub struct Manifest {
    pub size: u64,
    /// In rising order of index.
    pub chunks: Vec<(u64, Digest)>,
}

impl Manifest {
    pub fn chunk(&self, index: u64) -> Option<Digest> {
        self.within(index..index + 1).first().map(|&(_, digest)| digest)
    }

    pub fn within(&self, indices: Range<u64>) -> &[(u64, Digest)] {
        let position = |index| self.chunks.partition_point(|&(other, _)| other < index);
        &self.chunks[position(indices.start)..position(indices.end)]
    }

    /// This manifest with some chunks replaced. `changes` rise by index, and `None` is a hole.
    pub fn with(&self, changes: &[(u64, Option<Digest>)]) -> Self {
        let mut chunks = Vec::with_capacity(self.chunks.len());
        let mut next = 0;
        for &(index, digest) in changes {
            chunks.extend_from_slice(self.within(next..index));
            chunks.extend(digest.map(|digest| (index, digest)));
            next = index + 1;
        }
        chunks.extend_from_slice(self.within(next..u64::MAX));
        Self { size: self.size, chunks }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = [MAGIC, &self.size.to_le_bytes()].concat();
        for (index, digest) in &self.chunks {
            bytes.extend_from_slice(&index.to_le_bytes());
            bytes.extend_from_slice(&digest.0);
        }
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (size, entries) = bytes.strip_prefix(MAGIC)?.split_first_chunk()?;
        let (entries, []) = entries.as_chunks::<ENTRY>() else { return None };
        let chunks = entries
            .iter()
            .map(|entry| {
                Some((u64::from_le_bytes(*entry.first_chunk()?), Digest(*entry.last_chunk()?)))
            })
            .collect::<Option<Vec<_>>>()?;
        let rising = chunks.is_sorted_by(|a, b| a.0 < b.0);
        rising.then_some(Self { size: u64::from_le_bytes(*size), chunks })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_fixed() {
        let manifest = Manifest { size: 0x10_0000, chunks: vec![(3, Digest([7; 32]))] };
        let stored = [&b"glacman1\0\0\x10\0\0\0\0\0\x03\0\0\0\0\0\0\0"[..], &[7; 32]].concat();
        assert_eq!(manifest.encode(), stored);
        assert_eq!(Manifest::decode(&stored), Some(manifest));
    }

    #[test]
    fn other_versions_partial_entries_and_disorder_are_refused() {
        let entry = (1, Digest([0; 32]));
        let good = Manifest { size: 1, chunks: vec![entry] }.encode();
        assert_eq!(Manifest::decode(&[b"glacman2", &good[8..]].concat()), None);
        assert_eq!(Manifest::decode(&good[..good.len() - 1]), None);
        assert_eq!(Manifest::decode(&Manifest { size: 1, chunks: vec![entry; 2] }.encode()), None);
    }
}
