//! The limits on an image, and the count that is kept against them while it is read.

use crate::error::{Error, Result};

/// The size of every root disk when it is made.
pub const ROOT_DISK_BYTES: u64 = 8 << 30;

pub const MAX_LAYERS: usize = 256;
pub const MAX_ENTRIES: u64 = 2_000_000;
/// The most that a manifest, an index or a config may hold.
pub const MAX_DOCUMENT_BYTES: u64 = 4 << 20;
/// Paths, link targets, extended attributes and sparse maps are kept in memory.
const MAX_METADATA_BYTES: u64 = 512 << 20;

/// What an image's layers have used so far. What an upper layer hides still counts, because it
/// has cost time and scratch space.
#[derive(Debug, Default)]
pub struct Budget {
    entries: u64,
    bytes: u64,
    metadata_bytes: u64,
}

impl Budget {
    /// Counts one entry before its content is read, so that a bomb is refused from its header.
    pub fn spend(&mut self, content_bytes: u64, metadata_bytes: u64) -> Result<()> {
        self.entries += 1;
        self.bytes = self.bytes.saturating_add(content_bytes);
        self.metadata_bytes += metadata_bytes;
        if self.entries > MAX_ENTRIES {
            Err(Error::invalid(
                "the image has more than 2 million entries, which is the limit; leave some files out",
            ))
        } else if self.bytes > ROOT_DISK_BYTES {
            Err(too_many_bytes())
        } else if self.metadata_bytes > MAX_METADATA_BYTES {
            Err(Error::invalid(
                "the image has more than 512 MiB of names, link targets and extended attributes, \
                 which is the limit; leave some files out",
            ))
        } else {
            Ok(())
        }
    }
}

/// Refuses an image from the stored sizes of its layers alone. Returns their sum.
pub fn check_layers(sizes: impl ExactSizeIterator<Item = u64>) -> Result<u64> {
    let count = sizes.len();
    if count > MAX_LAYERS {
        return Err(Error::invalid(format!(
            "the image has {count} layers and the limit is {MAX_LAYERS}; squash some of them"
        )));
    }
    let total = sizes.fold(0, u64::saturating_add);
    if total > ROOT_DISK_BYTES { Err(too_many_bytes()) } else { Ok(total) }
}

pub fn too_many_bytes() -> Error {
    Error::invalid(
        "the image needs more bytes than its 8 GiB root disk has, which is the limit; \
         leave large files out and copy them in later",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_entry_after_two_million_is_refused() {
        let mut budget = Budget::default();
        (0..MAX_ENTRIES).for_each(|_| budget.spend(1, 1).unwrap());
        assert!(budget.spend(0, 0).unwrap_err().to_string().contains("2 million entries"));
    }

    #[test]
    fn sizes_add_up_without_wrapping() {
        let mut budget = Budget::default();
        budget.spend(ROOT_DISK_BYTES, 0).unwrap();
        assert!(budget.spend(u64::MAX, 0).unwrap_err().to_string().contains("8 GiB"));
        assert!(check_layers([u64::MAX, 2].into_iter()).is_err());
    }

    #[test]
    fn metadata_is_bounded() {
        let error = Budget::default().spend(0, MAX_METADATA_BYTES + 1).unwrap_err();
        assert!(error.to_string().contains("512 MiB"));
    }
}
