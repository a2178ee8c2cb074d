//! Output written while no host is listening, in a file without a name.
//!
//! The file is a ring of bytes, then a ring of bits that are set for the bytes of standard error:
//!
//! ```text
//! byte of position p:   at p % ring
//! its stream:           bit p % 8 of the byte at ring + (p % ring) / 8
//! ```
//!
//! So its size does not depend on how often the streams alternate. The ring is a little larger than
//! what is kept, so that a write that fails halfway damages nothing that will be read.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use glac_protocol::message::Stream;

use super::stdio::MAX_READ;

pub struct Overflow {
    file: File,
    ring: u64,
    /// The last byte of bits written, which the next write may share.
    last_bits: u8,
}

impl Overflow {
    pub fn new(folder: &Path, kept: u64) -> io::Result<Self> {
        let file = File::options()
            .read(true)
            .write(true)
            .custom_flags(libc::O_TMPFILE)
            .mode(0o600)
            .open(folder)?;
        Ok(Self { file, ring: (kept + MAX_READ as u64 + 8).next_multiple_of(8), last_bits: 0 })
    }

    /// Adds at most [`MAX_READ`] bytes at `position`, where the previous ones ended.
    pub fn append(&mut self, position: u64, stream: Stream, data: &[u8]) -> io::Result<()> {
        let at = position % self.ring;
        let (data, wrapped) = data.split_at(data.len().min((self.ring - at) as usize));
        let fill = if stream == Stream::Stderr { 0xff } else { 0 };
        let mut bits = vec![fill; (at as usize % 8 + data.len()).div_ceil(8)];
        let earlier = (1 << (at % 8)) - 1;
        bits[0] = self.last_bits & earlier | fill & !earlier;

        self.file.write_all_at(data, at)?;
        self.file.write_all_at(&bits, self.ring + at / 8)?;
        if !wrapped.is_empty() {
            return self.append(0, stream, wrapped);
        }
        self.last_bits = bits[bits.len() - 1];
        Ok(())
    }

    /// Gives `take` the runs of up to `len` bytes from `position`, until it returns false.
    pub fn read(
        &self,
        position: u64,
        len: usize,
        mut take: impl FnMut(Stream, &[u8]) -> bool,
    ) -> io::Result<()> {
        let at = position % self.ring;
        let (first, len) = (at as usize % 8, len.min((self.ring - at) as usize));
        let (mut data, mut bits) = (vec![0; len], vec![0; (first + len).div_ceil(8)]);
        self.file.read_exact_at(&mut data, at)?;
        self.file.read_exact_at(&mut bits, self.ring + at / 8)?;

        let is_stderr = |index: usize| bits[(first + index) / 8] >> ((first + index) % 8) & 1 == 1;
        let mut start = 0;
        while start < len {
            let stderr = is_stderr(start);
            let end = (start..len).find(|&index| is_stderr(index) != stderr).unwrap_or(len);
            if !take(if stderr { Stream::Stderr } else { Stream::Stdout }, &data[start..end]) {
                break;
            }
            start = end;
        }
        Ok(())
    }
}
