//! One disk: its identity, the lock that orders its I/O, and its layer while that is open.
//!
//! All that matters of a disk is in its file. So the layer can be closed at any time and is opened
//! again on demand, and a disk that is not in use costs no descriptor.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Mutex, RwLock, RwLockWriteGuard};

use super::blocks::{BlockSet, Blocks, chunks_of, part_in, pieces};
use super::capture::Debt;
use super::header::{Header, Replication};
use super::layer::Layer;
use super::streak::Streak;
use super::trail::Trail;
use super::{CHUNK, Commons, folder};
use crate::error::{Error, Result};

/// How many chunks are fetched at once for a reader that goes straight through the disk.
const READ_AHEAD: u64 = 16;

/// Its locks are taken in the order that they have here.
pub struct Disk {
    pub name: String,
    pub id: u64,
    size: AtomicU64,
    /// Where the last fetch for a read ended.
    fetched_until: AtomicU64,
    streak: Mutex<Streak>,
    pub(super) commons: Commons,
    /// Held from before a capture's guest is paused, so that no long one is under way then. A flush
    /// does without it, since pausing a guest waits for its flushes.
    pub(super) turn: Mutex<()>,
    /// Held from a capture's instant until that is stored.
    pub(super) trail: Mutex<Trail>,
    state: RwLock<State>,
    pub(super) changes: Mutex<Changes>,
    replication: Mutex<Replication>,
    /// Why a guest's request last failed.
    pub fault: Mutex<Option<String>>,
}

enum State {
    Closed,
    Open(Box<Layer>),
    Removed,
}

#[derive(Default)]
pub(super) struct Changes {
    /// The blocks that have been written since the trail's instant. `None` if it is of no use.
    pub fresh: Option<BlockSet>,
    pub debt: Option<Debt>,
    /// Chunks whose base is lost or corrupt.
    pub damaged: BTreeSet<u64>,
    /// The backlog knows that the disk has changed since its last instant.
    pub is_noted: bool,
}

impl Disk {
    pub(super) fn new(name: &str, header: &Header, commons: Commons) -> Self {
        let (streak, turn, trail, changes, fault) = Default::default();
        Self {
            name: name.into(),
            id: header.id,
            size: header.size.into(),
            fetched_until: u64::MAX.into(),
            streak,
            commons,
            turn,
            trail,
            state: RwLock::new(State::Closed),
            changes,
            replication: header.replication.into(),
            fault,
        }
    }

    pub fn size(&self) -> u64 {
        self.size.load(Ordering::Acquire)
    }

    /// What is in force, which without an object store is nothing.
    pub(super) fn replication(&self) -> Replication {
        let has_store = self.commons.objects.remote.bucket().is_some();
        if has_store { *self.replication.lock() } else { Replication::None }
    }

    pub(super) fn replicate(&self, replication: Replication) -> Result<()> {
        if *self.replication.lock() == replication {
            return Ok(());
        }
        self.exclusive(|layer| {
            layer.revise(|header| header.replication = replication)?;
            *self.replication.lock() = replication;
            self.note(&mut self.changes.lock());
            Ok(())
        })
    }

    /// Does nothing if it is that large already.
    pub(super) fn grow(&self, size: u64) -> Result<()> {
        self.exclusive(|layer| {
            if size > self.size() {
                layer.revise(|header| header.size = size)?;
                self.size.store(size, Ordering::Release);
                self.note(&mut self.changes.lock());
            }
            Ok(())
        })
    }

    /// Readies the disk for a new user, who after a failed flush starts from what was stored.
    pub fn open(&self) -> Result<()> {
        let mut state = self.state.write();
        if matches!(&*state, State::Open(layer) if layer.has_failed()) {
            *state = State::Closed;
            let mut changes = self.changes.lock();
            changes.fresh = None;
            self.note(&mut changes);
        }
        drop(state);
        self.shared(|_| Ok(()))
    }

    /// Gives up the descriptor, unless it has a failure to remember.
    pub fn close(&self) {
        let mut state = self.state.write();
        if matches!(&*state, State::Open(layer) if !layer.has_failed()) {
            *state = State::Closed;
        }
    }

    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        match self.try_shared(|layer| layer.read(offset, buffer)) {
            Err(error) if error.wanted().is_some() => {
                self.fetch_ahead(chunks_of(&(offset..offset + buffer.len() as u64)));
                self.shared(|layer| layer.read(offset, buffer))
            }
            read => read,
        }
    }

    /// Prepares for what is likely to follow a read that has been answered.
    pub fn look_past(&self, read: Range<u64>) {
        let (chunks, objects) = (self.streak.lock().extend(read), &self.commons.objects);
        if !chunks.is_empty()
            && let Ok(entries) = self.try_shared(|layer| layer.base().within(objects, chunks))
        {
            objects.expect(&Vec::from_iter(entries.into_iter().map(|(_, digest)| digest)));
        }
    }

    pub fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        let bytes = offset..offset + data.len() as u64;
        self.exclusive(|layer| {
            let touched =
                pieces(bytes.clone()).map(|it| (it.start / CHUNK, Blocks::touched_by(&it)));
            self.before_change(layer, &bytes, touched)?;
            let crowded = &self.commons.objects.remote.crowded;
            layer
                .write(offset, data)
                .inspect_err(|it| _ = it.is_disk_full().then(|| crowded.ring()))
        })
    }

    pub fn discard(&self, bytes: Range<u64>) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        self.exclusive(|layer| {
            let (based, held) = (layer.based(&bytes)?, layer.held(chunks_of(&bytes))?);
            let touched = |(chunk, _)| (chunk, Blocks::touched_by(&part_in(chunk, &bytes)));
            self.before_change(layer, &bytes, based.iter().chain(held.iter()).map(touched))?;
            if !based.is_empty() {
                self.commons.backlog.note_write(&self.name);
            }
            layer.discard(bytes.clone())
        })
    }

    /// Makes its writes durable on this host.
    pub fn flush(&self) -> Result<()> {
        self.shared(Layer::flush)
    }

    /// Runs `action` for a caller who will not close the disk afterwards.
    pub(super) fn visit<T>(&self, action: impl FnOnce(&Self) -> T) -> T {
        let was_closed = self.is_closed();
        let outcome = action(self);
        if was_closed {
            self.close();
        }
        outcome
    }

    pub(super) fn ensure_present(&self) -> Result<()> {
        match *self.state.read() {
            State::Removed => Err(Error::not_found("disk", &self.name)),
            State::Closed | State::Open(_) => Ok(()),
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        matches!(*self.state.read(), State::Closed)
    }

    /// Fails all later I/O and lets go of the file, whose space then comes back at once. When this
    /// returns, no capture of it can still succeed.
    pub(super) fn retire(&self) {
        *self.state.write() = State::Removed;
        drop(self.trail.lock());
    }

    /// Runs `action` with all I/O held off, and again if it needs something to be fetched.
    pub(super) fn exclusive<T>(
        &self,
        mut action: impl FnMut(&mut Layer) -> Result<T>,
    ) -> Result<T> {
        self.commons.objects.fetching(|| action(self.layer(&mut self.state.write())?))
    }

    /// The same, with only writes held off.
    pub(super) fn shared<T>(&self, mut action: impl FnMut(&Layer) -> Result<T>) -> Result<T> {
        self.commons.objects.fetching(|| self.try_shared(&mut action))
    }

    pub(super) fn note(&self, changes: &mut Changes) {
        if !changes.is_noted && self.replication() != Replication::None {
            changes.is_noted = true;
            self.commons.backlog.note_write(&self.name);
        }
    }

    fn before_change(
        &self,
        layer: &Layer,
        bytes: &Range<u64>,
        touched: impl Iterator<Item = (u64, Blocks)>,
    ) -> Result<()> {
        let mut changes = self.changes.lock();
        if let Some(debt) = &mut changes.debt {
            while debt.pay_one(layer, chunks_of(bytes))? {}
        }
        if let Some(fresh) = &mut changes.fresh {
            fresh.extend(touched);
        }
        self.note(&mut changes);
        Ok(())
    }

    /// Fetches the chunks of a read side by side. If that fails, the read will say why.
    fn fetch_ahead(&self, mut chunks: Range<u64>) {
        if (chunks.start..=chunks.end).contains(&self.fetched_until.load(Ordering::Relaxed)) {
            chunks.end += READ_AHEAD;
        }
        self.fetched_until.store(chunks.end, Ordering::Relaxed);
        let objects = &self.commons.objects;
        if let Ok(entries) = self.shared(|layer| layer.base().within(objects, chunks.clone())) {
            let _ = objects.fetch(&Vec::from_iter(entries.into_iter().map(|(_, digest)| digest)));
        }
    }

    fn try_shared<T>(&self, action: impl FnOnce(&Layer) -> Result<T>) -> Result<T> {
        let mut state = self.state.read();
        loop {
            if let State::Open(layer) = &*state {
                return action(layer);
            }
            drop(state);
            let mut opening = self.state.write();
            self.layer(&mut opening)?;
            state = RwLockWriteGuard::downgrade(opening);
        }
    }

    fn layer<'a>(&self, state: &'a mut State) -> Result<&'a mut Layer> {
        if matches!(state, State::Closed)
            && let Some(layer) = self.load()?
        {
            *state = State::Open(layer.into());
        }
        match state {
            State::Open(layer) => Ok(layer),
            State::Closed | State::Removed => Err(Error::not_found("disk", &self.name)),
        }
    }

    /// `None` if the name has just been removed, or given to another disk.
    fn load(&self) -> Result<Option<Layer>> {
        let Commons { objects, epoch, .. } = &self.commons;
        let path = objects.folder.layer(&self.name)?;
        let file = fs_err::OpenOptions::new().read(true).write(true).open(path);
        let Some(file) = folder::if_present(file)? else { return Ok(None) };
        let header = Header::read(&file)?.filter(|header| header.id == self.id);
        header.map(|header| Layer::open(file, header, *epoch, objects.clone())).transpose()
    }
}
