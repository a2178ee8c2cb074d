//! A guest's memory, reached from outside through its VMM's `/proc` files.
//!
//! It is a private mapping, of a template or of nothing. So the pages that the guest has changed
//! are exactly those that the kernel lists as anonymous or swapped.

use std::io::{self, BufReader, BufWriter, Read, Write};
use std::ops::Range;
use std::os::fd::AsRawFd;

use fs_err::File;
use fs_err::os::unix::fs::FileExt;
use rustix::process::Pid;

pub const PAGE: u64 = 4096;
pub const PIECE: u64 = 256 << 10;

/// A range of bytes in a guest's memory.
pub type Extent = Range<u64>;

/// Is given runs of pages, each with its offset, in rising order.
pub type Take<'a> = &'a mut dyn FnMut(u64, &[u8]) -> io::Result<()>;

#[derive(Debug)]
pub struct GuestMemory {
    mem: File,
    pagemap: File,
    /// Addresses in the VMM. Laid end to end, they are the guest's memory.
    regions: Vec<Range<u64>>,
}

impl GuestMemory {
    pub fn open(pid: Pid, regions: Vec<Range<u64>>) -> io::Result<Self> {
        let mem = File::options().read(true).write(true).open(format!("/proc/{pid}/mem"))?;
        Ok(Self { mem, pagemap: File::open(format!("/proc/{pid}/pagemap"))?, regions })
    }

    pub fn changed_bytes(&self) -> io::Result<u64> {
        Ok(self.changed()?.iter().map(|extent| extent.end - extent.start).sum())
    }

    /// Writes all of the memory to a sparse file, for a VM to map. `base` is what this one maps.
    /// `go_on` is asked again and again, and its error ends the writing.
    pub fn save_whole(
        &self,
        to: &File,
        base: Option<&File>,
        go_on: impl Fn() -> io::Result<()>,
    ) -> io::Result<()> {
        to.set_len(self.regions.iter().map(|region| region.end - region.start).sum())?;
        base.iter().try_for_each(|base| crate::sparse::copy(base, to, &go_on))?;
        self.read_changes(base.is_some(), |offset, bytes| {
            go_on().and_then(|()| to.write_all_at(bytes, offset))
        })
    }

    /// Writes the changed pages one after another, and lists them.
    ///
    /// Over a template a page of zeros is a change like any other. Over nothing it is left out.
    pub fn save_changes(&self, to: &File, over_template: bool) -> io::Result<Vec<Extent>> {
        let (mut to, mut saved) = (BufWriter::with_capacity(PIECE as usize, to), Vec::new());
        self.read_changes(over_template, |offset, bytes| {
            extend(&mut saved, offset..offset + bytes.len() as u64);
            to.write_all(bytes)
        })?;
        to.flush().map(|()| saved)
    }

    /// Puts back what [`Self::save_changes`] wrote.
    pub fn load_changes(&self, from: &File, extents: &[Extent]) -> io::Result<()> {
        read_extents(from, extents, &mut |at, bytes| {
            self.mem.write_all_at(bytes, self.address_of(&(at..at + bytes.len() as u64))?)
        })
    }

    /// Gives `take` each run of changed pages, with its offset.
    pub(crate) fn read_changes(
        &self,
        with_zeros: bool,
        mut take: impl FnMut(u64, &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        static ZEROS: [u8; PAGE as usize] = [0; _];
        let mut buffer = vec![0; PIECE as usize];
        for piece in self.changed()?.into_iter().flat_map(pieces) {
            let bytes = &mut buffer[..(piece.end - piece.start) as usize];
            self.mem.read_exact_at(bytes, self.address_of(&piece)?)?;
            let mut kept = Vec::new();
            for (index, page) in (0..).zip(bytes.chunks(PAGE as usize)) {
                if with_zeros || page != ZEROS {
                    extend(&mut kept, index * PAGE..(index + 1) * PAGE);
                }
            }
            for Extent { start, end } in kept {
                take(piece.start + start, &bytes[start as usize..end as usize])?;
            }
        }
        Ok(())
    }

    fn address_of(&self, piece: &Extent) -> io::Result<u64> {
        let mut offset = piece.start;
        for region in &self.regions {
            match offset.checked_sub(region.end - region.start) {
                Some(beyond) => offset = beyond,
                None if offset + (piece.end - piece.start) > region.end - region.start => break,
                None => return Ok(region.start + offset),
            }
        }
        Err(io::Error::other("the saved memory does not fit the guest's"))
    }

    fn changed(&self) -> io::Result<Vec<Extent>> {
        let (mut changed, mut before) = (Vec::new(), 0);
        for region in &self.regions {
            let found = match self.scan(region) {
                Err(error) if error.raw_os_error() == Some(libc::ENOTTY) => self.walk(region),
                scanned => scanned,
            };
            changed.extend(found?.into_iter().map(|it| before + it.start..before + it.end));
            before += region.end - region.start;
        }
        Ok(changed)
    }

    /// Lists a region's changed pages with `PAGEMAP_SCAN`, which skips what was never touched. Linux
    /// has it from 6.7.
    fn scan(&self, region: &Range<u64>) -> io::Result<Vec<Extent>> {
        #[repr(C)]
        #[derive(Default)]
        struct Scan {
            size: u64,
            flags: u64,
            start: u64,
            end: u64,
            walk_end: u64,
            vec: u64,
            vec_len: u64,
            max_pages: u64,
            category_inverted: u64,
            category_mask: u64,
            category_anyof_mask: u64,
            return_mask: u64,
        }
        const PAGEMAP_SCAN: u32 = rustix::ioctl::opcode::read_write::<Scan>(b'f', 16);
        const FILE_BACKED: u64 = 1 << 2;
        const PRESENT: u64 = 1 << 3;
        const SWAPPED: u64 = 1 << 4;

        // Each is a start, an end and categories. The kernel fills at most 512 in one walk.
        let mut regions = [[0u64; 3]; 512];
        let mut scan = Scan {
            size: size_of::<Scan>() as u64,
            start: region.start,
            end: region.end,
            vec_len: regions.len() as u64,
            category_inverted: FILE_BACKED,
            category_mask: FILE_BACKED,
            category_anyof_mask: PRESENT | SWAPPED,
            ..Scan::default()
        };
        let mut changed = Vec::new();
        while scan.start < scan.end {
            scan.vec = regions.as_mut_ptr() as u64;
            // SAFETY: the kernel writes to `scan`, and to at most `vec_len` regions at `vec`.
            let found =
                unsafe { libc::ioctl(self.pagemap.as_raw_fd(), PAGEMAP_SCAN as _, &mut scan) };
            let found = usize::try_from(found).map_err(|_| io::Error::last_os_error())?;
            for [start, end, _] in &regions[..found] {
                extend(&mut changed, start - region.start..end - region.start);
            }
            scan.start = scan.walk_end;
        }
        Ok(changed)
    }

    /// Lists them by reading an entry for every page.
    fn walk(&self, region: &Range<u64>) -> io::Result<Vec<Extent>> {
        const FILE_BACKED: u64 = 1 << 61;
        const SWAPPED: u64 = 1 << 62;
        const PRESENT: u64 = 1 << 63;
        const SPAN: u64 = 16 << 20;

        let mut changed = Vec::new();
        let mut buffer = vec![0; (SPAN / PAGE * 8) as usize];
        let len = region.end - region.start;
        for start in (0..len).step_by(SPAN as usize) {
            let entries = &mut buffer[..(SPAN.min(len - start) / PAGE * 8) as usize];
            self.pagemap.read_exact_at(entries, (region.start + start) / PAGE * 8)?;
            for (at, entry) in (start..).step_by(PAGE as usize).zip(entries.as_chunks().0) {
                let entry = u64::from_ne_bytes(*entry);
                if entry & (PRESENT | SWAPPED) != 0 && entry & FILE_BACKED == 0 {
                    extend(&mut changed, at..at + PAGE);
                }
            }
        }
        Ok(changed)
    }
}

/// Reads a file that has these extents one after another.
pub fn read_extents(from: &File, extents: &[Extent], take: Take) -> io::Result<()> {
    let mut from = BufReader::with_capacity(PIECE as usize, from);
    let mut buffer = vec![0; PIECE as usize];
    for piece in extents.iter().cloned().flat_map(pieces) {
        let bytes = &mut buffer[..(piece.end - piece.start) as usize];
        from.read_exact(bytes)?;
        take(piece.start, bytes)?;
    }
    Ok(())
}

/// Cuts at multiples of [`PIECE`], and so wherever two regions meet.
fn pieces(Extent { start, end }: Extent) -> impl Iterator<Item = Extent> {
    let indexes = start / PIECE..end.div_ceil(PIECE);
    indexes.map(move |index| start.max(index * PIECE)..end.min((index + 1) * PIECE))
}

pub fn extend(extents: &mut Vec<Extent>, next: Extent) {
    match extents.last_mut() {
        Some(last) if last.end == next.start => last.end = next.end,
        _ => extents.push(next),
    }
}

#[cfg(test)]
mod tests {
    use rustix::mm::{MapFlags, ProtFlags, mmap};

    use super::*;

    const LEN: usize = 20 << 20;

    fn map_privately(file: &File) -> (&'static mut [u8], GuestMemory) {
        let both = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice, which is never unmapped.
        let bytes = unsafe {
            let at = mmap(std::ptr::null_mut(), LEN, both, MapFlags::PRIVATE, file, 0).unwrap();
            std::slice::from_raw_parts_mut(at.cast::<u8>(), LEN)
        };
        let (start, meeting) = (bytes.as_ptr() as u64, 2 << 20);
        let regions = vec![start..start + meeting, start + meeting..start + LEN as u64];
        (bytes, GuestMemory::open(rustix::process::getpid(), regions).unwrap())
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
        let extents = memory.save_changes(&saved, true).unwrap();
        assert_eq!(extents, [4096..8192, (1 << 20) - 4096..(2 << 20) + 4096]);

        let (copy, memory) = map_privately(&template);
        memory.load_changes(&File::open(saved.path()).unwrap(), &extents).unwrap();
        assert!(copy == source);

        let whole = File::create_new(dir.path().join("whole")).unwrap();
        memory.save_whole(&whole, Some(&template), || Ok(())).unwrap();
        assert!(fs_err::read(whole.path()).unwrap() == source);
    }

    #[test]
    fn scattered_changes_are_all_found_on_old_kernels_and_new() {
        let dir = tempfile::tempdir().unwrap();
        fs_err::write(dir.path().join("template"), vec![7; LEN]).unwrap();
        let (source, memory) = map_privately(&File::open(dir.path().join("template")).unwrap());
        let written: Vec<_> = (0..LEN as u64).step_by(3 * 4096).map(|at| at..at + PAGE).collect();
        written.iter().for_each(|page| source[page.start as usize] = 1);
        let saved = File::create_new(dir.path().join("saved")).unwrap();
        assert_eq!(memory.save_changes(&saved, true).unwrap(), written);
        let whole = memory.regions[0].start..memory.regions[1].end;
        assert_eq!(memory.walk(&whole).unwrap(), written);
    }
}
