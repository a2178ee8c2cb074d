//! The maps of sparse files, which store only some pieces of themselves.
//!
//! A map is a list of offsets and lengths, and GNU tar has kept it in four places:
//!
//! - Type `S`: four pairs in the header at 386, then blocks of 21 more while a flag is set.
//! - PAX 0.0: repeated records `GNU.sparse.offset` and `GNU.sparse.numbytes`.
//! - PAX 0.1: one record `GNU.sparse.map`, with commas.
//! - PAX 1.0: at the start of the content, a count and the numbers on a line each, padded to a block.

use std::io::Read;

use super::header::{BLOCK, Header, Records, decimal, number};
use super::{Archive, damaged};
use crate::error::Result;
use crate::tree::{Content, Piece};

impl<R: Read> Archive<R> {
    /// Works out where the current entry's stored bytes belong in its file.
    pub(super) fn content(&mut self, header: &Header, records: &Records) -> Result<Content> {
        let size = records.get("GNU.sparse.realsize").or_else(|| records.get("GNU.sparse.size"));
        let (size, map) = match size {
            _ if header.0[156] == b'S' => (number(&header.0[483..495])?, self.gnu_map(header)?),
            Some(size) if records.get("GNU.sparse.major") == Some(b"1") => {
                (decimal(size)?, self.inline_map()?)
            }
            Some(size) => (decimal(size)?, pax_map(records)?),
            None => (self.unread, vec![0, self.unread]),
        };

        let (mut pieces, mut end, mut stored) = (Vec::with_capacity(map.len() / 2), 0, 0);
        for &[offset, length] in map.as_chunks().0 {
            if offset < end || offset.checked_add(length).is_none_or(|end| end > size) {
                return Err(damaged("a sparse file's pieces overlap or pass its end"));
            }
            if length > 0 {
                pieces.push(Piece { offset, length, source: stored });
            }
            (end, stored) = (offset + length, stored + length);
        }
        if stored != self.unread {
            return Err(damaged("a sparse file's map does not match its content"));
        }
        Ok(Content { size, pieces })
    }

    fn gnu_map(&mut self, header: &Header) -> Result<Vec<u64>> {
        let mut fields = header.0[386..482].to_vec();
        let mut more = header.0[482] != 0;
        while more {
            let block = self.block()?.ok_or_else(|| damaged("it ends early"))?;
            fields.extend_from_slice(&block[..504]);
            self.count_extension(BLOCK as u64)?;
            more = block[504] != 0;
        }
        let pairs = fields.chunks(24).filter(|pair| pair[0] != 0);
        pairs.flat_map(|pair| pair.chunks(12)).map(number).collect()
    }

    fn inline_map(&mut self) -> Result<Vec<u64>> {
        let (mut count, mut map, mut line) = (None::<u64>, Vec::new(), Vec::new());
        loop {
            let mut block = Vec::new();
            if self.take(BLOCK as u64).read_to_end(&mut block)? < BLOCK {
                return Err(damaged("a sparse file's map ends early"));
            }
            self.count_extension(BLOCK as u64)?;
            for byte in block {
                if byte != b'\n' {
                    line.push(byte);
                    continue;
                }
                let value = decimal(&std::mem::take(&mut line))?;
                match count {
                    None => count = Some(value),
                    Some(_) => map.push(value),
                }
                if count.map(|count| count.saturating_mul(2)) == Some(map.len() as u64) {
                    return Ok(map);
                }
            }
        }
    }
}

fn pax_map(records: &Records) -> Result<Vec<u64>> {
    let keys: [&[u8]; 3] = [b"GNU.sparse.map", b"GNU.sparse.offset", b"GNU.sparse.numbytes"];
    (records.0.iter())
        .filter(|(key, value)| keys.contains(&&key[..]) && !value.is_empty())
        .flat_map(|(_, value)| value.split(|&byte| byte == b','))
        .map(decimal)
        .collect()
}
