//! Hashes files in a time that follows their data, not their length: root disks are mostly holes.
//!
//! A file is hashed as its length, then the offset and bytes of each 4 KiB block that is not all
//! zeros. So a hole and written zeros are the same, as they are to a reader.

use std::path::Path;

use anyhow::Result;
use fs_err::File;
use fs_err::os::unix::fs::FileExt;
use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;
use sha2::{Digest, Sha256};

const BLOCK: u64 = 4096;
const READ: u64 = 256 * BLOCK;
const ZEROS: &[u8] = &[0; BLOCK as usize];

/// The SHA-256 of `bytes`, in hex.
pub(crate) fn of_bytes(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// A hash of the file's contents, in hex.
pub(crate) fn of_file(path: &Path) -> Result<String> {
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    let mut hasher = Sha256::new_with_prefix(length.to_le_bytes());
    let mut buffer = vec![0; READ as usize];
    let mut offset = 0;
    while offset < length {
        offset = match seek(&file, SeekFrom::Data(offset)) {
            Ok(data) => data - data % BLOCK,
            Err(Errno::NXIO) => break,
            Err(error) => return Err(error.into()),
        };
        let data = &mut buffer[..READ.min(length - offset) as usize];
        file.read_exact_at(data, offset)?;
        for block in data.chunks(BLOCK as usize) {
            if block != &ZEROS[..block.len()] {
                hasher.update(offset.to_le_bytes());
                hasher.update(block);
            }
            offset += BLOCK;
        }
    }
    Ok(hex::encode(hasher.finalize()))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    fn digest(length: u64, writes: &[(u64, &[u8])]) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(length).unwrap();
        for (offset, data) in writes {
            file.as_file().write_all_at(data, *offset).unwrap();
        }
        of_file(file.path()).unwrap()
    }

    #[test]
    fn holes_hash_like_written_zeros() {
        let length = 3 * READ + 5;
        let zeros = vec![0; length as usize];
        let data = (2 * READ + 1, &b"x"[..]);
        assert_eq!(digest(length, &[data]), digest(length, &[(0, &zeros), data]));
    }

    #[test]
    fn length_position_and_content_all_count() {
        let length = 8 * READ + 1;
        let digests = std::collections::HashSet::from([
            digest(length, &[]),
            digest(length + 1, &[]),
            digest(length, &[(0, b"x")]),
            digest(length, &[(0, b"y")]),
            digest(length, &[(BLOCK, b"x")]),
            digest(length, &[(length - 1, b"x")]),
        ]);
        assert_eq!(digests.len(), 6);
    }
}
