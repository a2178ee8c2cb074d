//! What each FUSE request does to the store.

use std::sync::Arc;

use rustix::fs::FallocateFlags;
use rustix::io::Errno;

use super::outage::Outage;
use super::wire::{self, Attributes, Body, Operation, Request};
use crate::error::Error;
use crate::log;
use crate::store::{Disk, Store};
use crate::waits::Waiting;

pub enum Reply {
    None,
    Body(Body),
    /// To be [`read`] into the buffer that holds the request, once that is free.
    Data {
        offset: u64,
        length: usize,
    },
}

/// The handle of a file whose writes wait for room. See [`crate::waits`].
const PATIENT: u64 = 1;

/// What a request is about, and who makes it.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub store: &'a Store,
    pub outage: &'a Outage,
    pub node: u64,
    pub thread: u32,
}

pub fn perform(target: Target, waiting: &Waiting, request: Request<'_>) -> Result<Reply, Errno> {
    let (Target { store, node, .. }, handle) = (target, request.handle);
    match attempt(target, request) {
        Err(Errno::NOSPC) if handle == PATIENT => Err(waiting.put_off(&find(store, node)?.name)),
        outcome => outcome,
    }
}

fn attempt(target: Target, request: Request<'_>) -> Result<Reply, Errno> {
    let Target { store, node, .. } = target;
    let body = match request.operation {
        Operation::Lookup { name } => {
            let name = str::from_utf8(name).map_err(|_| Errno::NOENT)?;
            let disk = store.disk(name).map_err(|error| errno(name, &error, Errno::NOENT))?;
            Body::entry(&attributes(&disk))
        }
        Operation::GetAttributes if node == wire::ROOT => {
            Body::attributes(&Attributes { node, size: 0, mode: libc::S_IFDIR | 0o700 })
        }
        Operation::GetAttributes => Body::attributes(&attributes(&*find(store, node)?)),
        // QEMU truncates a disk to the size that it has, when it is told that size.
        Operation::SetAttributes(size) => match attributes(&*find(store, node)?) {
            same if Some(same.size) == size => Body::attributes(&same),
            _ => return Err(Errno::PERM),
        },
        Operation::Open { user } => {
            target.on_disk(Disk::open)?;
            let is_own = user == rustix::process::geteuid().as_raw();
            Body::opened(if is_own { 0 } else { PATIENT }, true)
        }
        Operation::Read { offset, length } => return Ok(Reply::Data { offset, length }),
        Operation::Write { offset, data } => {
            // Not ENOSPC, at which a VMM would pause its guest and wait for room.
            if offset.saturating_add(data.len() as u64) > find(store, node)?.size() {
                return Err(Errno::FBIG);
            }
            target.on_disk(|disk| disk.write(offset, data))?;
            Body::written(data.len())
        }
        Operation::Allocate { offset, length, mode } => {
            let mode = FallocateFlags::from_bits_retain(mode) - FallocateFlags::KEEP_SIZE;
            if mode != FallocateFlags::PUNCH_HOLE && mode != FallocateFlags::ZERO_RANGE {
                return Err(Errno::OPNOTSUPP);
            }
            target.on_disk(|disk| {
                disk.discard(
                    offset.min(disk.size())..offset.saturating_add(length).min(disk.size()),
                )
            })?;
            Body::default()
        }
        Operation::Sync => {
            target.on_disk(Disk::flush)?;
            target.on_disk(|disk| {
                let wait_for_room = |error: Error| match error.is_disk_full() {
                    true => Error::unavailable(error.to_string()),
                    false => error,
                };
                store.sync(disk).map_err(wait_for_room)
            })?;
            Body::default()
        }
        Operation::Release => {
            find(store, node)?.close();
            Body::default()
        }
        Operation::OpenDirectory => Body::opened(0, false),
        Operation::ReadDirectory { offset, length } => list(store, offset, length),
        Operation::ReleaseDirectory => Body::default(),
        Operation::StatFileSystem => Body::file_system(),
        Operation::Advice => return Ok(Reply::None),
        // The kernel then stops asking, or does the job itself as it does for `lseek`.
        Operation::Init | Operation::Unsupported => return Err(Errno::NOSYS),
    };
    Ok(Reply::Body(body))
}

/// Fills as much of `buffer` as lies before the disk's end, and returns that part.
pub fn read<'a>(target: Target, offset: u64, buffer: &'a mut [u8]) -> Result<&'a [u8], Errno> {
    let length = target.on_disk(|disk| {
        let length = disk.size().saturating_sub(offset).min(buffer.len() as u64) as usize;
        disk.read(offset, &mut buffer[..length]).map(|()| length)
    })?;
    Ok(&buffer[..length])
}

/// Entries come in order of id, and the offset is the last id listed, so that disks which come
/// and go do not disturb a listing.
fn list(store: &Store, after: u64, limit: usize) -> Body {
    let mut body = Body::default();
    for disk in store.disks_after(after) {
        let entry = Body::directory_entry(disk.id, disk.id, &disk.name).0;
        if body.0.len() + entry.len() > limit {
            break;
        }
        body.0.extend(entry);
    }
    body
}

fn attributes(disk: &Disk) -> Attributes {
    Attributes { node: disk.id, size: disk.size(), mode: libc::S_IFREG | 0o666 }
}

fn find(store: &Store, node: u64) -> Result<Arc<Disk>, Errno> {
    store.disk_by_id(node).ok_or(Errno::STALE)
}

impl Target<'_> {
    fn on_disk<T>(self, mut action: impl FnMut(&Disk) -> Result<T, Error>) -> Result<T, Errno> {
        let disk = find(self.store, self.node)?;
        self.outage.outlast(self.thread, || action(&disk)).map_err(|error| {
            let errno = errno(&disk.name, &error, Errno::STALE);
            if errno == Errno::IO && !error.is_unavailable() {
                *disk.fault.lock() = Some(error.for_users());
            }
            errno
        })
    }
}

fn errno(disk: &str, error: &Error, if_missing: Errno) -> Errno {
    if error.is_not_found() {
        if_missing
    } else if error.is_disk_full() {
        Errno::NOSPC
    } else {
        log::line(format_args!("disk {disk}: {error}"));
        Errno::IO
    }
}
