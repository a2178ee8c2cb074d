//! One disk: its identity, the lock that orders its I/O, and its layer while that is open.
//!
//! All of a disk's state is in its file. So the layer can be closed at any time and is opened again
//! on demand, and a disk that is not in use costs no descriptor.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Mutex, RwLock, RwLockWriteGuard};

use super::capture::Debt;
use super::folder::{self, Folder};
use super::header::{Epoch, Header};
use super::layer::Layer;
use super::objects::Objects;
use crate::error::{Error, Result};

/// What all the disks of a store have in common.
#[derive(Clone)]
pub(super) struct Commons {
    pub folder: Arc<Folder>,
    pub objects: Arc<Objects>,
    pub epoch: Epoch,
}

pub struct Disk {
    pub name: String,
    pub id: u64,
    size: AtomicU64,
    commons: Commons,
    /// Held for the whole of a capture.
    pub(super) capturing: Mutex<()>,
    pub(super) debt: Mutex<Option<Debt>>,
    state: RwLock<State>,
}

enum State {
    Closed,
    Open(Layer),
    Removed,
}

impl Disk {
    pub(super) fn new(name: &str, header: &Header, commons: Commons) -> Self {
        let Header { id, size, .. } = *header;
        let (capturing, debt) = Default::default();
        Self {
            name: name.into(),
            id,
            size: size.into(),
            commons,
            capturing,
            debt,
            state: RwLock::new(State::Closed),
        }
    }

    pub fn size(&self) -> u64 {
        self.size.load(Ordering::Acquire)
    }

    /// Does nothing if it is that large already.
    pub(super) fn grow(&self, size: u64) -> Result<()> {
        self.change(0..0, |layer| {
            if size > self.size() {
                layer.grow(size)?;
                self.size.store(size, Ordering::Release);
            }
            Ok(())
        })
    }

    /// Readies the disk for a new user, who after a failed flush starts from what was stored.
    pub fn open(&self) -> Result<()> {
        let mut state = self.state.write();
        if matches!(&*state, State::Open(layer) if layer.has_failed()) {
            *state = State::Closed;
        }
        self.layer(&mut state).map(drop)
    }

    /// Gives up the descriptor, unless it has a failure to remember.
    pub fn close(&self) {
        let mut state = self.state.write();
        if matches!(&*state, State::Open(layer) if !layer.has_failed()) {
            *state = State::Closed;
        }
    }

    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.shared(|layer| layer.read(offset, buffer))
    }

    pub fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        self.change(offset..offset + data.len() as u64, |layer| layer.write(offset, data))
    }

    pub fn discard(&self, range: Range<u64>) -> Result<()> {
        self.change(range.clone(), |layer| layer.discard(range))
    }

    pub fn flush(&self) -> Result<()> {
        self.shared(|layer| layer.flush(&self.commons.folder.layers))
    }

    /// Runs `action` for a caller who will not close the disk afterwards.
    pub(super) fn visit<T>(&self, action: impl FnOnce(&Self) -> T) -> T {
        let was_closed = matches!(*self.state.read(), State::Closed);
        let outcome = action(self);
        if was_closed {
            self.close();
        }
        outcome
    }

    /// Runs `action` with all I/O held off. It may replace the disk's file with an equivalent one.
    pub(super) fn exclusive(&self, action: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut state = self.state.write();
        self.layer(&mut state)?.ensure_sound()?;
        action()?;
        *state = State::Closed;
        Ok(())
    }

    /// Fails all later I/O and lets go of the file, whose space then comes back at once.
    pub(super) fn retire(&self) {
        *self.state.write() = State::Removed;
    }

    fn change(
        &self,
        bytes: Range<u64>,
        action: impl FnOnce(&mut Layer) -> Result<()>,
    ) -> Result<()> {
        let mut state = self.state.write();
        let layer = self.layer(&mut state)?;
        if let Some(debt) = &mut *self.debt.lock() {
            debt.settle(layer, bytes);
        }
        action(layer)
    }

    /// Runs `action` with writes held off.
    pub(super) fn shared<T>(&self, action: impl FnOnce(&Layer) -> Result<T>) -> Result<T> {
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
            *state = State::Open(layer);
        }
        match state {
            State::Open(layer) => Ok(layer),
            State::Closed | State::Removed => Err(Error::not_found("disk", &self.name)),
        }
    }

    /// `None` if the name has just been removed, or given to another disk.
    fn load(&self) -> Result<Option<Layer>> {
        let Commons { folder, objects, epoch } = &self.commons;
        let path = folder.layer(&self.name)?;
        let file = fs_err::OpenOptions::new().read(true).write(true).open(path);
        let Some(file) = folder::if_present(file)? else { return Ok(None) };
        let header = Header::read(&file)?.filter(|header| header.id == self.id);
        header.map(|header| Layer::open(file, &header, *epoch, objects.clone())).transpose()
    }
}
