//! Reading and writing one disk: a layer file over a base manifest.
//!
//! A block that the map marks comes from the layer, where a hole reads as zeros; any other comes
//! from the base. Data is always written before its mark, so a write that fails or is cut short
//! can be made again.

use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use fs_err::File;
use parking_lot::Mutex;
use rustix::fs::{FallocateFlags, SeekFrom};
use rustix::io::Errno;

use super::block_map::BlockMap;
use super::blocks::{BlockSet, Blocks, chunks_of, part_in, pieces};
use super::digest::Digest;
use super::folder;
use super::header::{DATA_START, Epoch, Header};
use super::manifest::Manifest;
use super::objects::Objects;
use super::{BLOCK, CHUNK, ZEROS};
use crate::error::{Error, Result};

pub struct Layer {
    file: File,
    header: Header,
    base: Arc<Manifest>,
    objects: Arc<Objects>,
    /// Locked by flushes, which run beside reads.
    progress: Mutex<Progress>,
}

struct Progress {
    map: BlockMap,
    flushed: bool,
    name_is_durable: bool,
    /// A sync has failed. The kernel may have dropped the data, and the next sync would not say so.
    failed: bool,
}

impl Layer {
    pub fn open(file: File, header: Header, now: Epoch, objects: Arc<Objects>) -> Result<Self> {
        let base = objects.manifest(header.base)?;
        let map = BlockMap::new(&header);
        if header.epoch != now {
            // If the disk was never flushed, its header may have been stored without its length.
            file.set_len(header.file_length())?;
            map.roll_back(file.file())?;
            now.stamp(&file)?;
        }
        let progress = Progress { map, flushed: false, name_is_durable: false, failed: false };
        let header = Header { epoch: now, ..header };
        Ok(Self { file, header, base, objects, progress: progress.into() })
    }

    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        for piece in pieces(offset..offset + buffer.len() as u64) {
            let blocks = BlockMap::get(self.file.file(), piece.start / CHUNK)?;
            let mut at = piece.start;
            while at < piece.end {
                let (held, end) = blocks.run_at(at);
                let end = end.min(piece.end);
                let part = &mut buffer[(at - offset) as usize..(end - offset) as usize];
                if held {
                    self.file.file().read_exact_at(part, DATA_START + at)?;
                } else {
                    self.read_base(at, part)?;
                }
                at = end;
            }
        }
        Ok(())
    }

    pub fn write(&mut self, offset: u64, data: &[u8]) -> Result<()> {
        if let Err(full) = folder::ensure_room(&self.file, data.len()) {
            // Overwriting takes no more space.
            let start = DATA_START + offset;
            if rustix::fs::seek(&self.file, SeekFrom::Hole(start))? < start + data.len() as u64 {
                return Err(full);
            }
        }
        self.store(offset, data)
    }

    /// Makes `range` read as zeros, and gives back the space of the whole blocks in it.
    pub fn discard(&mut self, range: Range<u64>) -> Result<()> {
        let start = range.start.next_multiple_of(BLOCK).min(range.end);
        let whole = start..(range.end / BLOCK * BLOCK).max(start);
        if !whole.is_empty() {
            // Where the base is a hole, zeros show through with or without a mark.
            let marks = self.based(&whole)?;
            self.progress.get_mut().flushed = false;
            self.punch(whole.clone())?;
            for (chunk, blocks) in marks.iter() {
                self.progress.get_mut().map.add(self.file.file(), chunk, blocks)?;
            }
        }
        for edge in [range.start..whole.start, whole.end..range.end] {
            if !edge.is_empty() {
                self.write(edge.start, &ZEROS[..(edge.end - edge.start) as usize])?;
            }
        }
        Ok(())
    }

    /// Stores the data, then the map that points at it, then the file's name.
    pub fn flush(&self) -> Result<()> {
        let mut progress = self.progress.lock();
        if progress.flushed {
            return Ok(());
        }
        self.durably(&mut progress, || self.file.sync_data())?;
        if progress.map.commit(self.file.file())? {
            self.durably(&mut progress, || self.file.sync_data())?;
        }
        if !progress.name_is_durable {
            self.file.path().parent().map(folder::sync_directory).transpose()?;
            progress.name_is_durable = true;
        }
        progress.map.committed();
        progress.flushed = true;
        Ok(())
    }

    /// Changes the header, durably. It is one sector, and the file's length is set anew from it after
    /// a power cut.
    pub fn revise(&mut self, change: impl FnOnce(&mut Header)) -> Result<()> {
        let mut header = self.header;
        change(&mut header);
        if header.size > self.header.size {
            self.file.set_len(header.file_length())?;
        }
        let mut progress = self.progress.lock();
        let write = || folder::write_durably(self.file.file(), &header.encode(), 0);
        self.durably(&mut progress, write)?;
        progress.map.grow(&header);
        self.header = header;
        Ok(())
    }

    /// Changes to a base that differs from the old only in blocks that the layer holds.
    pub fn rebase(&mut self, base: Arc<Manifest>) -> Result<()> {
        self.revise(|header| (header.base, header.chunks) = (base.digest, base.count()))?;
        self.base = base;
        Ok(())
    }

    /// Lets go of blocks that the base has too. They lie in one page of the map.
    pub fn release(&mut self, blocks: &[(u64, Blocks)]) -> Result<()> {
        self.durably(&mut self.progress.lock(), || BlockMap::clear(self.file.file(), blocks))?;
        let mut runs = blocks.iter().flat_map(|(chunk, blocks)| blocks.runs(*chunk)).peekable();
        while let Some(mut run) = runs.next() {
            while let Some(next) = runs.next_if(|next| next.start == run.end) {
                run.end = next.end;
            }
            self.punch(run)?;
        }
        Ok(())
    }

    pub fn has_failed(&self) -> bool {
        self.progress.lock().failed
    }

    pub fn ensure_sound(&self) -> Result<()> {
        self.progress.lock().ensure_sound()
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    pub fn base(&self) -> &Arc<Manifest> {
        &self.base
    }

    /// Those blocks of these chunks that may differ from the base's.
    pub fn held(&self, chunks: Range<u64>) -> Result<BlockSet> {
        Ok(self.progress.lock().map.held(self.file.file(), chunks)?)
    }

    /// Those blocks of a range that the base has a chunk for.
    pub fn based(&self, bytes: &Range<u64>) -> Result<BlockSet> {
        let chunks = self.base.within(&self.objects, chunks_of(bytes))?.into_iter();
        Ok(chunks.map(|(chunk, _)| (chunk, Blocks::touched_by(&part_in(chunk, bytes)))).collect())
    }

    /// Whether the layer takes any space for this chunk.
    pub fn has_data(&self, chunk: u64) -> Result<bool> {
        match rustix::fs::seek(&self.file, SeekFrom::Data(DATA_START + chunk * CHUNK)) {
            Err(Errno::NXIO) => Ok(false),
            found => Ok(found? < DATA_START + (chunk + 1) * CHUNK),
        }
    }

    /// Puts a chunk, as it is now, among the objects. One of zeros needs no object.
    pub fn store_chunk(&self, chunk: u64) -> Result<Option<Digest>> {
        let mut buffer = vec![0; CHUNK as usize];
        self.read(chunk * CHUNK, &mut buffer)?;
        (buffer != ZEROS).then(|| self.objects.put(&buffer)).transpose()
    }

    fn store(&mut self, offset: u64, data: &[u8]) -> Result<()> {
        self.progress.get_mut().flushed = false;
        let end = offset + data.len() as u64;
        for edge in [offset, end] {
            if !edge.is_multiple_of(BLOCK) {
                self.copy_up(edge / BLOCK * BLOCK)?;
            }
        }
        self.file.file().write_all_at(data, DATA_START + offset)?;
        let map = &mut self.progress.get_mut().map;
        for piece in pieces(offset..end) {
            map.add(self.file.file(), piece.start / CHUNK, Blocks::touched_by(&piece))?;
        }
        Ok(())
    }

    fn punch(&self, Range { start, end }: Range<u64>) -> Result<()> {
        let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        Ok(rustix::fs::fallocate(&self.file, punch, DATA_START + start, end - start)?)
    }

    /// Prepares the block at `offset` for a write that covers only part of it.
    fn copy_up(&self, offset: u64) -> Result<()> {
        let (held, _) = BlockMap::get(self.file.file(), offset / CHUNK)?.run_at(offset);
        if !held {
            let mut block = [0; BLOCK as usize];
            self.read_base(offset, &mut block)?;
            self.file.file().write_all_at(&block, DATA_START + offset)?;
        }
        Ok(())
    }

    /// Reads within one chunk.
    fn read_base(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        match self.base.chunk(&self.objects, offset / CHUNK)? {
            Some(digest) => self.objects.read(digest, offset % CHUNK, buffer)?,
            None => buffer.fill(0),
        }
        Ok(())
    }

    /// Does something that syncs, and so uses up the kernel's one report of a failed write.
    fn durably(
        &self,
        progress: &mut Progress,
        sync: impl FnOnce() -> std::io::Result<()>,
    ) -> Result<()> {
        progress.ensure_sound()?;
        sync().map_err(|error| {
            progress.failed = true;
            // The next opening then falls back on the durable map, if this write can still be made.
            let _ = Epoch::NONE.stamp(&self.file);
            // Never "disk full", which would invite a retry.
            Error::other(error.to_string())
        })
    }
}

impl Progress {
    fn ensure_sound(&self) -> Result<()> {
        if self.failed {
            return Err(Error::other("the host failed to store earlier writes; restart the guest"));
        }
        Ok(())
    }
}
