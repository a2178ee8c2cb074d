//! Readers that sit under a tar archive.

use std::io::{self, BufReader, Read};

use flate2::bufread::MultiGzDecoder;

use crate::error::{Error, Result};

/// Decodes gzip or zstd, to the end of the last member, or passes other bytes through. The magic
/// number decides, since media types are often wrong.
///
/// Every error of the result carries an [`Error`] that blames the right party: a failure of
/// `input` keeps its kind, and only the decoder's own complaints blame the data.
pub fn decompress<'a>(input: impl Read + 'a) -> Result<Box<dyn Read + 'a>> {
    let mut input = Blaming(input, Error::from);
    let mut magic = Vec::new();
    input.by_ref().take(4).read_to_end(&mut magic)?;
    let input = BufReader::with_capacity(1 << 17, io::Cursor::new(magic.clone()).chain(input));
    Ok(match magic[..] {
        [0x1f, 0x8b, ..] => buffered(MultiGzDecoder::new(input)),
        // An ordinary frame, or a skippable one.
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
            buffered(zstd::Decoder::with_buffer(input)?)
        }
        _ => Box::new(input),
    })
}

fn buffered<'a>(decoder: impl Read + 'a) -> Box<dyn Read + 'a> {
    let blame = |error: io::Error| {
        error.downcast().unwrap_or_else(|error| super::damaged(&format!("decompressing: {error}")))
    };
    Box::new(BufReader::with_capacity(1 << 17, Blaming(decoder, blame)))
}

struct Blaming<R>(R, fn(io::Error) -> Error);

impl<R: Read> Read for Blaming<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| self.1(error).into())
    }
}

/// Tells `watch` the size of each read, and fails if it does.
pub struct Watched<R, F> {
    inner: R,
    watch: F,
}

impl<R: Read, F: FnMut(usize) -> Result<()>> Watched<R, F> {
    pub fn new(inner: R, watch: F) -> Self {
        Self { inner, watch }
    }
}

impl<R: Read, F: FnMut(usize) -> Result<()>> Read for Watched<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        (self.watch)(count)?;
        Ok(count)
    }
}
