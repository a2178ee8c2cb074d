//! Copying a memory file, most of which is holes.

use std::io;
use std::os::fd::AsFd;

use rustix::fs::SeekFrom;
use rustix::io::Errno;

const PIECE: u64 = 8 << 20;

/// `go_on` is asked before each piece, and its error ends the copy.
pub fn copy(
    from: &fs_err::File,
    to: impl AsFd,
    go_on: impl Fn() -> io::Result<()>,
) -> io::Result<()> {
    rustix::fs::ftruncate(&to, from.metadata()?.len())?;
    let mut at = 0;
    loop {
        at = match rustix::fs::seek(from, SeekFrom::Data(at)) {
            Err(Errno::NXIO) => return Ok(()),
            found => found?,
        };
        let end = rustix::fs::seek(from, SeekFrom::Hole(at))?;
        rustix::fs::seek(&to, SeekFrom::Start(at))?;
        while at < end {
            go_on()?;
            let len = PIECE.min(end - at) as usize;
            if rustix::fs::sendfile(&to, from, Some(&mut at), len)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }
}
