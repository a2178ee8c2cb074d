//! The end of one command's output, in a file.
//!
//! ```text
//! 0       first kept position u64, end position u64        (little-endian)
//! 4096    one bit for each byte of the ring: set if it came from standard error
//! after   the ring: the byte at position P is at P modulo its size
//! ```
//!
//! The file is sparse, so a short output costs three pages. Any position is found by arithmetic,
//! and however the two streams interleave, the log takes no memory. The ring is one write larger
//! than what is kept, and the positions are updated last, so a write that is cut short spoils
//! nothing. Nothing is flushed: output outlives the server, but not the host's power.

use std::io;
use std::ops::Range;
use std::path::PathBuf;

use fs_err::File;
use fs_err::os::unix::fs::FileExt;
use glac_types::Stream;

const BITS_AT: u64 = 4096;

#[derive(Debug)]
pub struct Log {
    /// Opened for each use: a thousand commands would otherwise hold a thousand descriptors.
    path: PathBuf,
    pinned: Option<File>,
    size: Size,
    kept: Range<u64>,
}

/// Both are multiples of 8.
#[derive(Debug, Clone, Copy)]
pub struct Size {
    pub kept: u64,
    pub largest_write: u64,
}

impl Log {
    /// A file that is missing or makes no sense is an empty log.
    pub fn open(path: PathBuf, size: Size) -> Self {
        let mut positions = [[0; 8]; 2];
        let read =
            File::open(&path).and_then(|it| it.read_exact_at(positions.as_flattened_mut(), 0));
        let [start, end] = positions.map(u64::from_le_bytes);
        let sound = read.is_ok() && start <= end && end - start <= size.kept;
        Self { path, pinned: None, size, kept: if sound { start..end } else { 0..0 } }
    }

    /// Keeps it readable after its file has been removed.
    pub fn pin(&mut self) {
        self.pinned = self.for_reading().ok();
    }

    /// The positions that can be read.
    pub fn kept(&self) -> Range<u64> {
        self.kept.clone()
    }

    /// Adds `data`, whose pieces `runs` describes, at `offset`: the end, or past it after a gap.
    pub fn append(&mut self, offset: u64, runs: &[(Stream, usize)], data: &[u8]) -> io::Result<()> {
        let mut options = File::options();
        let file = options.read(true).write(true).create(true).open(&self.path)?;
        if offset > self.kept.end {
            self.set_kept(&file, offset..offset)?;
        }
        let mut bits = self.read_bits(&file, offset, data.len())?;
        let mut at = (offset % 8) as usize;
        for &(stream, len) in runs {
            fill(&mut bits, at..at + len, stream == Stream::Stderr);
            at += len;
        }
        for (at, part) in self.bit_spans(offset, bits.len()) {
            file.write_all_at(&bits[part], at)?;
        }
        for (at, part) in self.data_spans(offset, data.len()) {
            file.write_all_at(&data[part], at)?;
        }
        let end = offset + data.len() as u64;
        self.set_kept(&file, self.kept.start.max(end.saturating_sub(self.size.kept))..end)
    }

    /// Up to `most` bytes from the kept position `offset`, cut where the stream changes.
    pub fn read(&self, offset: u64, most: usize) -> io::Result<Vec<(Stream, Vec<u8>)>> {
        let len = (self.kept.end - offset).min(most as u64) as usize;
        if len == 0 {
            return Ok(Vec::new());
        }
        let file = self.for_reading()?;
        let mut data = vec![0; len];
        for (at, part) in self.data_spans(offset, len) {
            file.read_exact_at(&mut data[part], at)?;
        }
        let bits = self.read_bits(&file, offset, len)?;

        let (skew, mut runs) = ((offset % 8) as usize, Vec::new());
        let mut start = 0;
        while start < len {
            let is_stderr = bit(&bits, skew + start);
            let end = run_end(&bits, skew + start..skew + len, is_stderr) - skew;
            let stream = if is_stderr { Stream::Stderr } else { Stream::Stdout };
            runs.push((stream, data[start..end].to_vec()));
            start = end;
        }
        Ok(runs)
    }

    fn for_reading(&self) -> io::Result<File> {
        self.pinned.as_ref().map_or_else(|| File::open(&self.path), File::try_clone)
    }

    fn set_kept(&mut self, file: &File, kept: Range<u64>) -> io::Result<()> {
        file.write_all_at([kept.start, kept.end].map(u64::to_le_bytes).as_flattened(), 0)?;
        self.kept = kept;
        Ok(())
    }

    /// The whole bytes that hold the bits of `len` positions from `offset`.
    fn read_bits(&self, file: &File, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bits = vec![0; ((offset % 8) as usize + len).div_ceil(8)];
        for (at, part) in self.bit_spans(offset, bits.len()) {
            // Short only at the end of a new file, where zeros are right.
            file.read_at(&mut bits[part], at)?;
        }
        Ok(bits)
    }

    fn ring(&self) -> u64 {
        self.size.kept + self.size.largest_write
    }

    fn bit_spans(&self, offset: u64, len: usize) -> [(u64, Range<usize>); 2] {
        spans(BITS_AT, self.ring() / 8, offset / 8, len)
    }

    fn data_spans(&self, offset: u64, len: usize) -> [(u64, Range<usize>); 2] {
        spans(BITS_AT + self.ring() / 8, self.ring(), offset, len)
    }
}

/// Where in the file, and which part of a buffer, before and after a ring at `base` wraps.
fn spans(base: u64, ring: u64, position: u64, len: usize) -> [(u64, Range<usize>); 2] {
    let at = position % ring;
    let first = len.min((ring - at) as usize);
    [(base + at, 0..first), (base, first..len)]
}

fn bit(bits: &[u8], index: usize) -> bool {
    bits[index / 8] >> (index % 8) & 1 == 1
}

fn fill(bits: &mut [u8], Range { mut start, end }: Range<usize>, value: bool) {
    while start < end {
        if start % 8 == 0 && end - start >= 8 {
            bits[start / 8..end / 8].fill(if value { 0xff } else { 0 });
            start = end / 8 * 8;
        } else {
            bits[start / 8] =
                bits[start / 8] & !(1 << (start % 8)) | u8::from(value) << (start % 8);
            start += 1;
        }
    }
}

fn run_end(bits: &[u8], Range { mut start, end }: Range<usize>, value: bool) -> usize {
    let whole = if value { 0xff } else { 0 };
    while start < end && bit(bits, start) == value {
        start += if start % 8 == 0 && bits[start / 8] == whole { 8 } else { 1 };
    }
    start.min(end)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    const SIZE: Size = Size { kept: 200, largest_write: 96 };

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn it_reads_back_the_end_of_what_was_written_even_after_reopening(
            writes in vec((0..12u64, vec((any::<bool>(), 1..32usize), 1..4)), 1..30),
            most in 1..150usize,
        ) {
            let dir = tempfile::tempdir().unwrap();
            let path = dir.path().join("log");
            let (mut first, mut model) = (0, Vec::new());
            for (gap, runs) in writes {
                if gap == 0 {
                    first += model.len() as u64 + 333;
                    model.clear();
                }
                let offset = first + model.len() as u64;
                let stream = |is_stderr| if is_stderr { Stream::Stderr } else { Stream::Stdout };
                let runs: Vec<_> = runs.into_iter().map(|(it, len)| (stream(it), len)).collect();
                let streams = runs.iter().flat_map(|&(stream, len)| vec![stream; len]);
                let new: Vec<_> = streams.zip((offset..).map(|at| (at % 251) as u8)).collect();
                let data: Vec<_> = new.iter().map(|(_, byte)| *byte).collect();
                Log::open(path.clone(), SIZE).append(offset, &runs, &data).unwrap();
                model.extend(new);

                let log = Log::open(path.clone(), SIZE);
                let mut read = Vec::new();
                while log.kept().start + (read.len() as u64) < log.kept().end {
                    for (stream, bytes) in log.read(log.kept().start + read.len() as u64, most)? {
                        read.extend(bytes.into_iter().map(|byte| (stream, byte)));
                    }
                }
                prop_assert_eq!(log.kept().end, first + model.len() as u64);
                prop_assert_eq!(&read[..], &model[model.len().saturating_sub(200)..]);
            }
        }
    }
}
