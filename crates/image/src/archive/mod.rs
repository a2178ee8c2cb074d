//! A streaming tar reader that bounds what it keeps and takes binary extended attributes.
//!
//! An archive is a series of 512-byte headers, each followed by its content, padded to 512, and
//! ends with a block of zeros. Some headers only extend the next: `x` holds PAX records, and `L`
//! and `K` hold GNU's long name and long link target.

mod header;
mod sparse;
mod stream;
#[cfg(test)]
mod tests;

use std::io::{self, Read};

use self::header::{BLOCK, Header, Records, decimal, number, text};
pub use self::stream::{Watched, decompress};
use crate::error::{Error, Result};
use crate::tree::{Attributes, Content, Device, Time};

const MAX_EXTENSION_BYTES: u64 = 1 << 20;
/// What an empty extension counts as, so that an endless run of them meets the limit too.
const MIN_EXTENSION_BYTES: u64 = 64;
/// Writers pad an archive to a whole record, which is rarely more than 10 KiB.
const MAX_TRAILER_BYTES: u64 = 16 << 20;
const MAX_PATH_BYTES: usize = 4095;
/// What keeping an extended attribute costs in memory, however short it is.
const XATTR_OVERHEAD_BYTES: u64 = 64;

#[derive(Debug)]
pub struct Entry {
    pub path: Vec<u8>,
    pub kind: EntryKind,
    pub attributes: Attributes,
    /// How much can be read from the archive before the next entry.
    pub stored_bytes: u64,
    /// The size of the names and of the headers that extend this entry.
    pub metadata_bytes: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum EntryKind {
    /// The pieces' sources count from the start of this entry's stored bytes.
    File(Content),
    Directory,
    Symlink(Vec<u8>),
    HardLink(Vec<u8>),
    Device(Device),
}

/// Reading from it gives the content of the latest entry.
pub struct Archive<R> {
    input: R,
    unread: u64,
    padding: u64,
    extension_bytes: u64,
}

fn damaged(why: &str) -> Error {
    Error::invalid(format!("the tar archive is damaged ({why}); build or save the image again"))
}

impl<R: Read> Archive<R> {
    pub fn new(input: R) -> Self {
        Self { input, unread: 0, padding: 0, extension_bytes: 0 }
    }

    pub fn next_entry(&mut self) -> Result<Option<Entry>> {
        let (mut records, mut long_name, mut long_target) = (Records::default(), None, None);
        self.extension_bytes = 0;
        loop {
            let Some(header) = self.header()? else { return Ok(None) };
            match header.0[156] {
                b'x' => records = Records::parse(&self.extension(&header)?)?,
                b'L' => long_name = Some(text(&self.extension(&header)?).to_vec()),
                b'K' => long_target = Some(text(&self.extension(&header)?).to_vec()),
                // Global records and volume labels, which container runtimes ignore too.
                b'g' | b'V' => drop(self.extension(&header)?),
                _ => return self.entry(&header, &records, long_name, long_target).map(Some),
            }
        }
    }

    /// Reads on from the last entry to the end of the input, so that checksums are checked.
    pub fn finish(mut self) -> Result<R> {
        let mut trailer = self.input.by_ref().take(MAX_TRAILER_BYTES);
        if io::copy(&mut trailer, &mut io::sink())? == MAX_TRAILER_BYTES {
            return Err(damaged("what follows its end is over the limit of 16 MiB"));
        }
        Ok(self.input)
    }

    fn entry(
        &mut self,
        header: &Header,
        records: &Records,
        long_name: Option<Vec<u8>>,
        long_target: Option<Vec<u8>>,
    ) -> Result<Entry> {
        let field = |start: usize, length: usize| &header.0[start..start + length];
        let record = |key| records.get(key).map(<[u8]>::to_vec);
        let path = record("GNU.sparse.name").or_else(|| record("path")).or(long_name);
        let path = path.unwrap_or_else(|| header.path());
        let target = record("linkpath").or(long_target);
        let target = target.unwrap_or_else(|| text(field(157, 100)).to_vec());
        if [&path, &target].iter().any(|name| name.len() > MAX_PATH_BYTES || name.contains(&0)) {
            return Err(damaged("a path holds a NUL or is over the limit of 4,095 bytes"));
        }
        let name_bytes = (path.len() + target.len()) as u64;

        let device = || Ok::<_, Error>((number(field(329, 8))?, number(field(337, 8))?));
        // Only files have content, whatever size the others state.
        let kind = match header.0[156] {
            b'1' => EntryKind::HardLink(target),
            b'2' => EntryKind::Symlink(target),
            b'3' => EntryKind::Device(Device::Char(device()?)),
            b'4' => EntryKind::Device(Device::Block(device()?)),
            b'5' => EntryKind::Directory,
            b'6' => EntryKind::Device(Device::Fifo),
            0 if path.ends_with(b"/") => EntryKind::Directory,
            0 | b'0' | b'7' | b'S' => {
                self.begin(records.get("size").map_or_else(|| number(field(124, 12)), decimal)?);
                EntryKind::File(self.content(header, records)?)
            }
            other => return Err(damaged(&format!("entry type {:?} is unknown", other as char))),
        };

        let id = |key, start| records.get(key).map_or_else(|| number(field(start, 8)), decimal);
        let attributes = Attributes {
            mode: (number::<u64>(field(100, 8))? & 0o7777) as u16,
            uid: id("uid", 108)?,
            gid: id("gid", 116)?,
            mtime: match records.get("mtime") {
                Some(value) => header::time(value)?,
                None => Time { seconds: number(field(136, 12))?, nanos: 0 },
            },
            xattrs: (records.0.iter())
                .filter_map(|(k, v)| Some((k.strip_prefix(b"SCHILY.xattr.")?.to_vec(), v.clone())))
                .collect(),
        };
        let xattr_overhead = XATTR_OVERHEAD_BYTES * attributes.xattrs.len() as u64;
        let metadata_bytes = name_bytes + self.extension_bytes + xattr_overhead;
        Ok(Entry { path, kind, attributes, stored_bytes: self.unread, metadata_bytes })
    }

    /// Skips what is left of the current entry and reads the next header.
    fn header(&mut self) -> Result<Option<Header>> {
        if self.unread > 0 {
            io::copy(self, &mut io::sink())?;
        }
        // Some tools stop right after the last file's content, with no padding and no end block.
        let padding = std::mem::take(&mut self.padding) as usize;
        self.fill(&mut [0; BLOCK][..padding])?;
        match self.block()?.filter(|block| *block != [0; BLOCK]).map(Header) {
            Some(header) if !header.is_valid() => Err(not_tar()),
            header => Ok(header),
        }
    }

    fn block(&mut self) -> Result<Option<[u8; BLOCK]>> {
        let mut block = [0; BLOCK];
        match self.fill(&mut block)? {
            0 => Ok(None),
            BLOCK => Ok(Some(block)),
            _ => Err(not_tar()),
        }
    }

    /// Reads until `buffer` is full or the input ends.
    fn fill(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.input.read(&mut buffer[filled..])? {
                0 => break,
                count => filled += count,
            }
        }
        Ok(filled)
    }

    fn extension(&mut self, header: &Header) -> Result<Vec<u8>> {
        let size: u64 = number(&header.0[124..136])?;
        self.count_extension(size.max(MIN_EXTENSION_BYTES))?;
        self.begin(size);
        let mut bytes = Vec::with_capacity(size as usize);
        self.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn count_extension(&mut self, bytes: u64) -> Result<()> {
        self.extension_bytes = self.extension_bytes.saturating_add(bytes);
        if self.extension_bytes > MAX_EXTENSION_BYTES {
            return Err(damaged("an entry's headers are over the limit of 1 MiB"));
        }
        Ok(())
    }

    fn begin(&mut self, size: u64) {
        (self.unread, self.padding) = (size, size.wrapping_neg() % BLOCK as u64);
    }
}

fn not_tar() -> Error {
    Error::invalid(
        "the data is damaged, or is no tar archive; save the image again, \
         plain or compressed with gzip or zstd",
    )
}

impl<R: Read> Read for Archive<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.unread.min(buffer.len() as u64) as usize;
        if wanted == 0 {
            return Ok(0);
        }
        match self.input.read(&mut buffer[..wanted])? {
            0 => Err(damaged("it ends early").into()),
            count => {
                self.unread -= count as u64;
                Ok(count)
            }
        }
    }
}
