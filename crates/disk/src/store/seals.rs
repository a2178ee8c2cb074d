//! Checksums of the blocks of chunks that have been found to match their hashes.
//!
//! Checking a chunk against its hash means reading all of it. These let a later read check just the
//! blocks that it wants.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use super::digest::Digest;
use super::{BLOCK, CHUNK};

/// There are two generations. Together they stand for up to 4 GiB of chunks, in 9 MiB.
const GENERATION: usize = 8192;

pub struct Seal([u64; (CHUNK / BLOCK) as usize]);

impl Seal {
    pub fn of(chunk: &[u8; CHUNK as usize]) -> Self {
        let blocks = chunk.as_chunks::<{ BLOCK as usize }>().0;
        Self(std::array::from_fn(|block| xxh3_64(&blocks[block])))
    }

    /// Whether these whole blocks are what the chunk has at `offset`.
    pub fn covers(&self, offset: u64, blocks: &[u8]) -> bool {
        let sums = &self.0[(offset / BLOCK) as usize..];
        blocks.chunks(BLOCK as usize).zip(sums).all(|(block, sum)| xxh3_64(block) == *sum)
    }
}

/// Those that were used last, of all disks.
#[derive(Default)]
pub struct Seals(Mutex<Generations>);

#[derive(Default)]
struct Generations {
    young: HashMap<Digest, Arc<Seal>>,
    old: HashMap<Digest, Arc<Seal>>,
}

impl Seals {
    pub fn get(&self, digest: Digest) -> Option<Arc<Seal>> {
        let mut seals = self.0.lock();
        if let Some(seal) = seals.old.remove(&digest) {
            seals.add(digest, seal);
        }
        seals.young.get(&digest).cloned()
    }

    pub fn add(&self, digest: Digest, seal: Seal) {
        self.0.lock().add(digest, seal.into());
    }
}

impl Generations {
    fn add(&mut self, digest: Digest, seal: Arc<Seal>) {
        if self.young.len() >= GENERATION {
            self.old = mem::take(&mut self.young);
        }
        self.young.insert(digest, seal);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seal_is_kept_for_as_long_as_it_is_used() {
        let (seals, name) = (Seals::default(), |n: usize| Digest::of(&n.to_le_bytes()));
        for n in 0..3 * GENERATION {
            seals.add(name(n), Seal([0; _]));
            assert!(seals.get(name(0)).is_some());
        }
        assert!(seals.get(name(1)).is_none());
    }
}
