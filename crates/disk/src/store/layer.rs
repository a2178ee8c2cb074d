//! Reading and writing one disk: a layer file over a base manifest.
//!
//! A block that the map marks comes from the layer, where a hole reads as zeros; any other comes
//! from the base. Data is always written before its mark, so a write that fails or is cut short
//! can be made again.

use std::collections::BTreeSet;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use fs_err::File;
use parking_lot::Mutex;
use rustix::fs::{FallocateFlags, SeekFrom};

use super::block_map::{BlockMap, Blocks};
use super::folder;
use super::header::{DATA_START, Epoch, Header};
use super::manifest::Manifest;
use super::objects::{Digest, Objects};
use super::{BLOCK, CHUNK, ZEROS};
use crate::error::{Error, Result};

pub struct Layer {
    file: File,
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
    pub fn open(file: File, header: &Header, now: Epoch, objects: Arc<Objects>) -> Result<Self> {
        let base = objects.manifest(header.base)?;
        let map = BlockMap::new(header);
        if header.epoch != now {
            // If the disk was never flushed, its header may have been stored without its length.
            file.set_len(header.file_length())?;
            map.roll_back(file.file())?;
            now.stamp(&file)?;
        }
        let progress = Progress { map, flushed: false, name_is_durable: false, failed: false };
        Ok(Self { file, base, objects, progress: progress.into() })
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
        let end = (range.end / BLOCK * BLOCK).max(start);
        if start < end {
            self.progress.get_mut().flushed = false;
            let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            rustix::fs::fallocate(&self.file, punch, DATA_START + start, end - start)?;
            // Where the base is a hole, zeros show through with or without a mark.
            for &(chunk, _) in self.base.within(start / CHUNK..end.div_ceil(CHUNK)) {
                let piece = start.max(chunk * CHUNK)..end.min((chunk + 1) * CHUNK);
                self.progress.get_mut().map.add(
                    self.file.file(),
                    chunk,
                    Blocks::touched_by(&piece),
                )?;
            }
        }
        for edge in [range.start..start, end..range.end] {
            if !edge.is_empty() {
                self.write(edge.start, &ZEROS[..(edge.end - edge.start) as usize])?;
            }
        }
        Ok(())
    }

    /// Stores the data, then the map that points at it, then the file's name in `directory`.
    pub fn flush(&self, directory: &Path) -> Result<()> {
        let mut progress = self.progress.lock();
        if progress.flushed {
            return Ok(());
        }
        self.sync(&mut progress)?;
        if progress.map.commit(self.file.file())? {
            self.sync(&mut progress)?;
        }
        if !progress.name_is_durable {
            folder::sync_directory(directory)?;
            progress.name_is_durable = true;
        }
        progress.map.committed();
        progress.flushed = true;
        Ok(())
    }

    /// Durably. The header is one sector, and its length is set anew after a power cut.
    pub fn grow(&mut self, size: u64) -> Result<()> {
        let header = Header::read(&self.file)?.ok_or_else(|| Error::other("the layer is blank"))?;
        let header = Header { size, ..header };
        header.format(&self.file)?;
        let mut progress = self.progress.lock();
        progress.map.grow(&header);
        self.sync(&mut progress)
    }

    pub fn has_failed(&self) -> bool {
        self.progress.lock().failed
    }

    pub fn ensure_sound(&self) -> Result<()> {
        self.progress.lock().ensure_sound()
    }

    pub fn base(&self) -> Arc<Manifest> {
        self.base.clone()
    }

    /// The chunks that may differ from the base's.
    pub fn changed_chunks(&self) -> Result<BTreeSet<u64>> {
        let progress = self.progress.lock();
        progress.ensure_sound()?;
        Ok(progress.map.changed_chunks(self.file.file())?.into_iter().collect())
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
        let chunk = self.base.chunk(offset / CHUNK).map(|d| self.objects.chunk(d)).transpose()?;
        let bytes = chunk.as_ref().map_or(&ZEROS[..], |chunk| chunk);
        buffer.copy_from_slice(&bytes[(offset % CHUNK) as usize..][..buffer.len()]);
        Ok(())
    }

    fn sync(&self, progress: &mut Progress) -> Result<()> {
        progress.ensure_sound()?;
        self.file.sync_data().map_err(|error| {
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

/// Cuts a range where chunks meet.
fn pieces(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    (range.start / CHUNK..range.end.div_ceil(CHUNK))
        .map(move |chunk| range.start.max(chunk * CHUNK)..range.end.min((chunk + 1) * CHUNK))
        .filter(|piece| !piece.is_empty())
}
