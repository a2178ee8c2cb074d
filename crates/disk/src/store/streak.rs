//! Telling a reader that goes straight through a disk from one that does not.

use std::ops::Range;

use super::CHUNK;

/// In chunks. Below that, a reader is given as much again as it has read in a row.
const MOST_AHEAD: u64 = 32;

#[derive(Default)]
pub struct Streak {
    read: Range<u64>,
    /// The chunk after the last that was foreseen.
    foreseen: u64,
}

impl Streak {
    /// Notes a read, and gives the chunks that are now likely to be next and were not before.
    pub fn extend(&mut self, bytes: Range<u64>) -> Range<u64> {
        if bytes.start == self.read.end {
            self.read.end = bytes.end;
        } else {
            *self = Self { read: bytes, foreseen: 0 };
        }
        let next = self.read.end.div_ceil(CHUNK);
        let ahead = ((self.read.end - self.read.start) / CHUNK).min(MOST_AHEAD);
        let start = self.foreseen.max(next);
        self.foreseen = start.max(next + ahead);
        start..self.foreseen
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_chunk_of_a_streak_is_foreseen_once_and_scattered_reads_foresee_none() {
        let mut streak = Streak::default();
        let foreseen = (0..100).flat_map(|n| streak.extend(n * CHUNK..(n + 1) * CHUNK));
        assert!(foreseen.eq(1..100 + MOST_AHEAD));
        assert!((0..100).all(|n| streak.extend(n * CHUNK..n * CHUNK + 4096).is_empty()));
    }
}
