//! The pages of a guest's memory that have changed since the last time, for a copy that is kept
//! elsewhere and brought up to date again and again.
//!
//! The host's kernel may be unable to say what was written since when. So every page that differs
//! from the base is hashed, which is several times quicker than storing it. The hash need not stand
//! up to the guest, which could spoil only its own copy.

use std::io::{self, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use fs_err::File;
use fs_err::os::unix::fs::FileExt;
use xxhash_rust::xxh3::xxh3_64;

use crate::capture::Base;
use crate::memory::{Extent, PAGE, PIECE, Take, extend, read_extents};

/// What a copy holds. It is of use only with memory that has carried on from what was copied.
#[derive(Debug, Default)]
pub struct PageHashes {
    /// Tells its base from any other, or from none. Absent if there is no copy yet.
    base: Option<[u64; 4]>,
    /// The offset and hash of each page that differs from the base, in rising order.
    pages: Vec<(u64, u64)>,
}

#[derive(Debug)]
pub struct Increment {
    /// Whether the copy has to begin anew, as `base`, or as zeros if that is absent.
    pub is_first: bool,
    pub base: Option<PathBuf>,
    /// How much of the memory is not a template's.
    pub own_bytes: u64,
    pages: PathBuf,
    extents: Vec<Extent>,
    /// Memory that has no base leaves out its pages of zeros.
    zeroed: Vec<u64>,
    hashes: PageHashes,
}

impl Increment {
    /// Keeps in the folder `dir` the base, and those pages that `read` gives and `before` lacks.
    pub(crate) fn sift(
        dir: &Path,
        base: Option<Base>,
        before: PageHashes,
        read: impl FnOnce(Take) -> io::Result<()>,
    ) -> io::Result<Self> {
        let (link, mut identity, mut own_bytes) = (dir.join("base"), [0; 4], 0);
        if let Some(Base { path, is_own }) = &base {
            fs_err::hard_link(path, &link)?;
            let it = fs_err::metadata(&link)?;
            identity = [it.dev(), it.ino(), it.mtime() as u64, it.mtime_nsec() as u64];
            own_bytes = if *is_own { it.blocks() * 512 } else { 0 };
        }
        let is_first = before.base != Some(identity);
        let mut known = before.pages.into_iter().filter(|_| !is_first).peekable();

        let path = dir.join("pages");
        let mut file = BufWriter::with_capacity(PIECE as usize, File::create(&path)?);
        let (mut pages, mut extents, mut zeroed) = (Vec::new(), Vec::new(), Vec::new());
        read(&mut |start, bytes| {
            for (at, page) in (start..).step_by(PAGE as usize).zip(bytes.chunks(PAGE as usize)) {
                zeroed.extend(std::iter::from_fn(|| known.next_if(|it| it.0 < at)).map(|it| it.0));
                let hash = xxh3_64(page);
                pages.push((at, hash));
                if known.next_if(|it| it.0 == at) != Some((at, hash)) {
                    extend(&mut extents, at..at + PAGE);
                    file.write_all(page)?;
                }
            }
            Ok(())
        })?;
        file.flush()?;
        zeroed.extend(known.map(|it| it.0));
        if base.is_some() && !zeroed.is_empty() {
            return Err(io::Error::other("the memory is not what its copy was made of"));
        }
        own_bytes += pages.len() as u64 * PAGE;
        let (base, hashes) = (base.map(|_| link), PageHashes { base: Some(identity), pages });
        Ok(Self { is_first, base, own_bytes, pages: path, extents, zeroed, hashes })
    }

    /// Brings the copy up to date, and gives what it then holds.
    pub fn apply(self, copy: &File) -> io::Result<PageHashes> {
        let write = &mut |at, bytes: &[u8]| copy.write_all_at(bytes, at);
        self.zeroed.iter().try_for_each(|at| write(*at, &[0; PAGE as usize]))?;
        read_extents(&File::open(self.pages)?, &self.extents, write)?;
        Ok(self.hashes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_is_given_only_the_pages_that_have_changed_and_those_that_have_become_zeros() {
        let dir = tempfile::tempdir().unwrap();
        let copy = File::create_new(dir.path().join("copy")).unwrap();
        let mut hashes = PageHashes::default();
        let rounds = [([1, 2, 3, 4], 4), ([1, 2, 3, 4], 0), ([0, 2, 9, 0], 1), ([1, 2, 9, 0], 1)];
        for (round, (memory, changed)) in rounds.into_iter().enumerate() {
            let read = |take: Take| {
                let mut pages = (0..).zip(memory).filter(|(_, byte)| *byte != 0);
                pages.try_for_each(|(number, byte)| take(number * PAGE, &[byte; PAGE as usize]))
            };
            let increment = Increment::sift(dir.path(), None, hashes, read).unwrap();
            assert_eq!(increment.is_first, round == 0);
            assert_eq!(fs_err::metadata(&increment.pages).unwrap().len(), changed * PAGE);
            hashes = increment.apply(&copy).unwrap();
            let whole = memory.map(|byte| [byte; PAGE as usize]).concat();
            assert!(fs_err::read(copy.path()).unwrap() == whole);
        }
    }
}
