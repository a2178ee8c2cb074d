//! Writes the `newc` cpio format, which the kernel unpacks as its first root.
//!
//! An entry is a header, a name ending in NUL, and the data; the name and the data are each
//! followed by zeros up to a multiple of four bytes from the start of the archive. The header is
//! `070701` and thirteen numbers of eight hex digits:
//!
//! ```text
//! inode mode uid gid links mtime size dev-major dev-minor rdev-major rdev-minor name-size checksum
//! ```
//!
//! A folder must come before what it holds, and an entry named `TRAILER!!!` ends the archive.

use anyhow::{Context, Result};

const CHARACTER_DEVICE: u32 = 0o020_000;
const DIRECTORY: u32 = 0o040_000;
const REGULAR: u32 = 0o100_000;

/// An archive whose entries all belong to root and carry no time, so equal input gives equal bytes.
#[derive(Debug, Default)]
pub(crate) struct Cpio {
    bytes: Vec<u8>,
    entries: u32,
}

impl Cpio {
    pub(crate) fn directory(&mut self, name: &str) -> Result<()> {
        self.entry(name, DIRECTORY | 0o755, (0, 0), &[])
    }

    pub(crate) fn file(&mut self, name: &str, permissions: u32, data: &[u8]) -> Result<()> {
        self.entry(name, REGULAR | permissions, (0, 0), data)
    }

    pub(crate) fn character_device(&mut self, name: &str, major: u32, minor: u32) -> Result<()> {
        self.entry(name, CHARACTER_DEVICE | 0o600, (major, minor), &[])
    }

    pub(crate) fn finish(mut self) -> Result<Vec<u8>> {
        self.entry("TRAILER!!!", 0, (0, 0), &[])?;
        Ok(self.bytes)
    }

    fn entry(&mut self, name: &str, mode: u32, device: (u32, u32), data: &[u8]) -> Result<()> {
        let size = u32::try_from(data.len()).with_context(|| format!("{name} is over 4 GiB"))?;
        let name_size = u32::try_from(name.len() + 1)?;
        self.entries += 1;

        self.bytes.extend(b"070701");
        for field in [self.entries, mode, 0, 0, 1, 0, size, 0, 0, device.0, device.1, name_size, 0]
        {
            self.bytes.extend(format!("{field:08x}").bytes());
        }
        self.bytes.extend(name.bytes().chain([0]));
        self.pad();
        self.bytes.extend(data);
        self.pad();
        Ok(())
    }

    fn pad(&mut self) {
        self.bytes.resize(self.bytes.len().next_multiple_of(4), 0);
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::MetadataExt;
    use std::process::Command;

    use super::*;

    #[test]
    fn another_program_unpacks_names_and_data_of_every_alignment() {
        let files = || (1..=4).flat_map(|name| (0..=4).map(move |data| (name, data)));
        let path = |name, data| format!("d/{data}{}", "n".repeat(name));
        let mut cpio = Cpio::default();
        cpio.directory("d").unwrap();
        for (name, data) in files() {
            cpio.file(&path(name, data), 0o750, &b"data"[..data]).unwrap();
        }
        cpio.character_device("d/null", 1, 3).unwrap();

        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("archive"), cpio.finish().unwrap()).unwrap();
        let unpack = ["cpio", "-i", "-F", "archive"];
        let output = Command::new("busybox").args(unpack).current_dir(&dir).output().unwrap();
        assert!(output.status.success(), "{output:?}");

        for (name, data) in files() {
            let path = dir.path().join(path(name, data));
            assert_eq!(fs::read(&path).unwrap(), b"data"[..data]);
            assert_eq!(path.metadata().unwrap().mode(), REGULAR | 0o750);
        }
        let device = dir.path().join("d/null").metadata().unwrap();
        assert_eq!(device.mode(), CHARACTER_DEVICE | 0o600);
        assert_eq!(device.rdev(), rustix::fs::makedev(1, 3));
    }
}
