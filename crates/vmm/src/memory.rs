//! A guest's memory, reached from outside through its VMM's `/proc` files.
//!
//! It is a private mapping, of a template or of nothing. So the pages that the guest has changed
//! are exactly those that the kernel lists as anonymous or swapped.

use std::io;
use std::ops::Range;

use fs_err::File;
use fs_err::os::unix::fs::FileExt;
use rustix::process::Pid;

const PAGE: u64 = 4096;
const PIECE: u64 = 1 << 20;

// Bits of a `pagemap` entry.
const PRESENT: u64 = 1 << 63;
const SWAPPED: u64 = 1 << 62;
const FILE_BACKED: u64 = 1 << 61;

/// A range of bytes in a guest's memory.
pub type Extent = Range<u64>;

#[derive(Debug)]
pub struct GuestMemory {
    mem: File,
    pagemap: File,
    address: u64,
    len: u64,
}

impl GuestMemory {
    pub fn open(pid: Pid, address: u64, len: u64) -> io::Result<Self> {
        let mem = File::options().read(true).write(true).open(format!("/proc/{pid}/mem"))?;
        Ok(Self { mem, pagemap: File::open(format!("/proc/{pid}/pagemap"))?, address, len })
    }

    /// Writes the changed pages to a sparse file, each at its own offset, and lists them.
    ///
    /// Over a template a page of zeros is a change like any other. Over nothing it is left out.
    pub fn save(&self, to: &File, over_template: bool) -> io::Result<Vec<Extent>> {
        static ZEROS: [u8; PAGE as usize] = [0; _];
        to.set_len(self.len)?;
        let mut saved = Vec::new();
        let mut buffer = vec![0; PIECE as usize];
        for piece in self.changed()?.into_iter().flat_map(pieces) {
            let bytes = &mut buffer[..(piece.end - piece.start) as usize];
            self.mem.read_exact_at(bytes, self.address + piece.start)?;
            let mut kept = Vec::new();
            for (index, page) in (0..).zip(bytes.chunks(PAGE as usize)) {
                if over_template || page != ZEROS {
                    extend(&mut kept, index * PAGE..(index + 1) * PAGE);
                }
            }
            for Extent { start, end } in kept {
                to.write_all_at(&bytes[start as usize..end as usize], piece.start + start)?;
                extend(&mut saved, piece.start + start..piece.start + end);
            }
        }
        Ok(saved)
    }

    /// Puts back what [`Self::save`] wrote.
    pub fn load(&self, from: &File, extents: &[Extent]) -> io::Result<()> {
        if extents.iter().any(|extent| extent.end > self.len) {
            return Err(io::Error::other("the saved memory is larger than the guest's"));
        }
        let mut buffer = vec![0; PIECE as usize];
        for piece in extents.iter().cloned().flat_map(pieces) {
            let bytes = &mut buffer[..(piece.end - piece.start) as usize];
            from.read_exact_at(bytes, piece.start)?;
            self.mem.write_all_at(bytes, self.address + piece.start)?;
        }
        Ok(())
    }

    fn changed(&self) -> io::Result<Vec<Extent>> {
        let mut changed = Vec::new();
        let mut buffer = [0; (PIECE / PAGE * 8) as usize];
        for piece in pieces(0..self.len) {
            let entries = &mut buffer[..((piece.end - piece.start) / PAGE * 8) as usize];
            self.pagemap.read_exact_at(entries, (self.address + piece.start) / PAGE * 8)?;
            for (at, entry) in piece.step_by(PAGE as usize).zip(entries.as_chunks().0) {
                let entry = u64::from_ne_bytes(*entry);
                if entry & (PRESENT | SWAPPED) != 0 && entry & FILE_BACKED == 0 {
                    extend(&mut changed, at..at + PAGE);
                }
            }
        }
        Ok(changed)
    }
}

fn pieces(Extent { start, end }: Extent) -> impl Iterator<Item = Extent> {
    (start..end).step_by(PIECE as usize).map(move |at| at..end.min(at + PIECE))
}

fn extend(extents: &mut Vec<Extent>, next: Extent) {
    match extents.last_mut() {
        Some(last) if last.end == next.start => last.end = next.end,
        _ => extents.push(next),
    }
}

#[cfg(test)]
mod tests {
    use rustix::mm::{MapFlags, ProtFlags, mmap};

    use super::*;

    const LEN: usize = 4 << 20;

    fn map_privately(file: &File) -> (&'static mut [u8], GuestMemory) {
        let both = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice, which is never unmapped.
        let bytes = unsafe {
            let at = mmap(std::ptr::null_mut(), LEN, both, MapFlags::PRIVATE, file, 0).unwrap();
            std::slice::from_raw_parts_mut(at.cast::<u8>(), LEN)
        };
        let own = rustix::process::getpid();
        let memory = GuestMemory::open(own, bytes.as_ptr() as u64, LEN as u64).unwrap();
        (bytes, memory)
    }

    #[test]
    fn only_written_pages_are_saved_zeroed_ones_included_and_they_load_back() {
        let dir = tempfile::tempdir().unwrap();
        fs_err::write(dir.path().join("template"), vec![7; LEN]).unwrap();
        let template = File::open(dir.path().join("template")).unwrap();
        let (source, memory) = map_privately(&template);
        assert!(source.iter().step_by(4096).all(|byte| *byte == 7));
        source[4096..8192].fill(0);
        source[(1 << 20) - 1..(2 << 20) + 1].fill(9);

        let saved = File::create_new(dir.path().join("saved")).unwrap();
        let extents = memory.save(&saved, true).unwrap();
        assert_eq!(extents, [4096..8192, (1 << 20) - 4096..(2 << 20) + 4096]);

        let (copy, memory) = map_privately(&template);
        memory.load(&saved, &extents).unwrap();
        assert!(copy == source);
    }
}
