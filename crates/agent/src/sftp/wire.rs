//! SFTP's encoding, in version 3, which is the one that OpenSSH speaks. Numbers are big-endian.
//!
//! ```text
//! packet       length:u32 type:u8 id:u32 fields
//! string       length:u32 bytes
//! attributes   flags:u32 [size:u64] [uid:u32 gid:u32] [mode:u32] [accessed:u32 modified:u32]
//! ```

use std::ffi::OsStr;
use std::fs::Metadata;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const HAS_SIZE: u32 = 1;
const HAS_OWNER: u32 = 2;
const HAS_MODE: u32 = 4;
const HAS_TIMES: u32 = 8;

/// The types of packets: requests, and then answers.
#[rustfmt::skip]
pub mod kind {
    pub const INIT: u8 = 1;      pub const OPEN: u8 = 3;      pub const CLOSE: u8 = 4;
    pub const READ: u8 = 5;      pub const WRITE: u8 = 6;     pub const LSTAT: u8 = 7;
    pub const FSTAT: u8 = 8;     pub const SETSTAT: u8 = 9;   pub const FSETSTAT: u8 = 10;
    pub const OPENDIR: u8 = 11;  pub const READDIR: u8 = 12;  pub const REMOVE: u8 = 13;
    pub const MKDIR: u8 = 14;    pub const RMDIR: u8 = 15;    pub const REALPATH: u8 = 16;
    pub const STAT: u8 = 17;     pub const RENAME: u8 = 18;   pub const READLINK: u8 = 19;
    pub const SYMLINK: u8 = 20;  pub const EXTENDED: u8 = 200;

    pub const VERSION: u8 = 2;   pub const STATUS: u8 = 101;  pub const HANDLE: u8 = 102;
    pub const DATA: u8 = 103;    pub const NAME: u8 = 104;    pub const ATTRS: u8 = 105;
    pub const EXTENDED_REPLY: u8 = 201;
}

#[derive(Clone, Copy)]
pub enum Status {
    Ok = 0,
    End = 1,
    NoSuchFile = 2,
    PermissionDenied = 3,
    Failure = 4,
    BadMessage = 5,
    Unsupported = 8,
}

#[derive(Debug, Default, PartialEq)]
pub struct Attributes {
    pub size: Option<u64>,
    pub owner: Option<[u32; 2]>,
    pub mode: Option<u32>,
    pub times: Option<[u32; 2]>,
}

/// The fields of a request that have yet to be read.
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn u32(&mut self) -> io::Result<u32> {
        Ok(self.take(4)?.iter().fold(0, |number, byte| number << 8 | u32::from(*byte)))
    }

    pub fn u64(&mut self) -> io::Result<u64> {
        Ok(u64::from(self.u32()?) << 32 | u64::from(self.u32()?))
    }

    pub fn string(&mut self) -> io::Result<&'a [u8]> {
        let len = self.u32()?;
        self.take(len as usize)
    }

    /// The empty one is the user's home.
    pub fn path(&mut self) -> io::Result<&'a Path> {
        let bytes = self.string()?;
        Ok(Path::new(OsStr::from_bytes(if bytes.is_empty() { b"." } else { bytes })))
    }

    pub fn attributes(&mut self) -> io::Result<Attributes> {
        let flags = self.u32()?;
        let has = |flag| flags & flag != 0;
        Ok(Attributes {
            size: has(HAS_SIZE).then(|| self.u64()).transpose()?,
            owner: has(HAS_OWNER).then(|| self.pair()).transpose()?,
            mode: has(HAS_MODE).then(|| self.u32()).transpose()?,
            times: has(HAS_TIMES).then(|| self.pair()).transpose()?,
        })
    }

    fn pair(&mut self) -> io::Result<[u32; 2]> {
        Ok([self.u32()?, self.u32()?])
    }

    fn take(&mut self, len: usize) -> io::Result<&'a [u8]> {
        self.0.split_off(..len).ok_or_else(|| io::Error::from_raw_os_error(libc::EBADMSG))
    }
}

/// An answer being written.
pub struct Packet(Vec<u8>);

impl Packet {
    pub fn new(kind: u8) -> Self {
        Self(vec![0, 0, 0, 0, kind, 0, 0, 0, 0])
    }

    pub fn u32(mut self, number: u32) -> Self {
        self.0.extend(number.to_be_bytes());
        self
    }

    pub fn u64(self, number: u64) -> Self {
        self.u32((number >> 32) as u32).u32(number as u32)
    }

    pub fn string(self, bytes: impl AsRef<[u8]>) -> Self {
        let mut packet = self.u32(bytes.as_ref().len() as u32);
        packet.0.extend_from_slice(bytes.as_ref());
        packet
    }

    pub fn attributes(self, file: &Metadata) -> Self {
        let numbers = [file.uid(), file.gid(), file.mode(), file.atime() as _, file.mtime() as _];
        let packet = self.u32(HAS_SIZE | HAS_OWNER | HAS_MODE | HAS_TIMES).u64(file.len());
        numbers.into_iter().fold(packet, Self::u32)
    }

    pub fn finish(self, id: u32) -> Vec<u8> {
        let Self(mut bytes) = self;
        let length = bytes.len() as u32 - 4;
        bytes[..4].copy_from_slice(&length.to_be_bytes());
        bytes[5..9].copy_from_slice(&id.to_be_bytes());
        bytes
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn fields_read_back_whole_or_are_refused(number: u64, text: Vec<u8>, cut in 1..12usize) {
            let bytes = Packet::new(1).u64(number).string(&text).finish(0);
            let read = |bytes| {
                let mut fields = Fields(bytes);
                io::Result::Ok((fields.u64()?, fields.string()?))
            };
            prop_assert_eq!(read(&bytes[9..]).unwrap(), (number, &text[..]));
            prop_assert!(read(&bytes[9..bytes.len() - cut]).is_err());
        }
    }
}
