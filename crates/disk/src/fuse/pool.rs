//! The threads that take requests from the kernel.
//!
//! A request may block for seconds in a flush, so a thread that takes one first makes sure that
//! another is waiting for the next. The extra threads end when they have been idle for a while.

use std::mem;
use std::os::fd::OwnedFd;
use std::thread::{self, Scope};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use rustix::buffer::spare_capacity;
use rustix::event::{Timespec, epoll};
use rustix::io::Errno;

use super::device::Device;
use super::operations::{self, Reply, Target};
use super::outage::{Outage, Stranded};
use super::wire::{self, Request};
use crate::error::{Error, Result};
use crate::log;
use crate::store::Store;
use crate::waits::Waiting;

/// Each may be waiting for the object store, and other guests must still be served then.
const MAX_THREADS: usize = 4096;
const PAGE: usize = 4096;
const LINGER: Timespec = Timespec { tv_sec: 5, tv_nsec: 0 };

/// Otherwise each request would wake a second thread, to find nothing.
const WAKE_ONE: epoll::EventFlags = epoll::EventFlags::IN.union(epoll::EventFlags::ONESHOT);

pub struct Pool<'a> {
    device: &'a Device,
    store: &'a Store,
    waiting: Waiting,
    outage: Outage,
    /// Threads wait here and not in `read`, so that one which waits is sure to hold no request.
    epoll: OwnedFd,
    /// Held shared from before a request is read until it is answered.
    gate: RwLock<()>,
    threads: Mutex<Threads>,
}

struct Threads {
    all: usize,
    idle: usize,
}

impl<'a> Pool<'a> {
    pub fn new(device: &'a Device, store: &'a Store, waiting: Waiting) -> Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        epoll::add(&epoll, device, epoll::EventData::new_u64(0), WAKE_ONE)?;
        let threads = Mutex::new(Threads { all: 1, idle: 1 });
        Ok(Self {
            device,
            store,
            waiting,
            outage: Outage::default(),
            epoll,
            gate: RwLock::new(()),
            threads,
        })
    }

    /// Serves requests until the mount is gone.
    pub fn serve<'s>(&'s self, scope: &'s Scope<'s, '_>) {
        self.work(scope, None);
    }

    /// Waits for the requests under way, and takes no more. The kernel keeps the rest queued.
    pub fn drain(&self, stranded: Stranded) -> Result<()> {
        while self.outage.can_drain(stranded) {
            if let Some(closed) = self.gate.try_write_for(Duration::from_secs(1)) {
                mem::forget(closed);
                return Ok(());
            }
        }
        Err(Error::unavailable("guests are waiting for the object store"))
    }

    fn work<'s>(&'s self, scope: &'s Scope<'s, '_>, linger: Option<&Timespec>) {
        // Not zeros, so that the pages are present: the kernel fails a request outright if it must
        // fault them in for a process that is being killed.
        let mut room = vec![1; wire::BUFFER + PAGE];
        // On AMD's processors, a copy between pages that are a few bytes out of step is far slower.
        let start = room.as_ptr().align_offset(PAGE);
        let buffer = &mut room[start..];
        let mut events = Vec::with_capacity(1);
        loop {
            events.clear();
            if epoll::wait(&self.epoll, spare_capacity(&mut events), linger) == Ok(0)
                && self.retire()
            {
                return;
            }
            let _answering = self.gate.read();
            let received = self.device.receive(buffer);
            epoll::modify(&self.epoll, self.device, epoll::EventData::new_u64(0), WAKE_ONE)
                .expect("the device is being watched");
            let length = match received {
                Ok(length) => length,
                Err(Errno::AGAIN | Errno::INTR | Errno::NOENT) => continue,
                Err(Errno::NODEV | Errno::CONNABORTED) => return,
                Err(errno) => panic!("cannot read from the FUSE device: {errno}"),
            };
            self.become_busy(scope);
            self.answer(buffer, length);
            self.threads.lock().idle += 1;
        }
    }

    fn become_busy<'s>(&'s self, scope: &'s Scope<'s, '_>) {
        let mut threads = self.threads.lock();
        threads.idle -= 1;
        let extra = move || self.work(scope, Some(&LINGER));
        if threads.idle == 0
            && threads.all < MAX_THREADS
            && thread::Builder::new().spawn_scoped(scope, extra).is_ok()
        {
            *threads = Threads { all: threads.all + 1, idle: 1 };
        }
    }

    /// Lets the calling thread go, unless no other is waiting.
    fn retire(&self) -> bool {
        let mut threads = self.threads.lock();
        let is_spare = threads.idle > 1;
        if is_spare {
            *threads = Threads { all: threads.all - 1, idle: threads.idle - 1 };
        }
        is_spare
    }

    fn answer(&self, buffer: &mut [u8], length: usize) {
        let request = Request::parse(&buffer[..length]).expect("the kernel sends whole requests");
        let Request { unique, node, thread, .. } = request;
        let target = Target { store: self.store, outage: &self.outage, node, thread };
        let sent = match operations::perform(target, &self.waiting, request) {
            Ok(Reply::None) => Ok(()),
            Ok(Reply::Body(body)) => self.device.reply(unique, Ok(&body.0)),
            Ok(Reply::Data { offset, length }) => {
                let data = operations::read(target, offset, &mut buffer[..length]);
                let sent = self.device.reply(unique, data);
                if let Some(disk) = self.store.disk_by_id(node) {
                    disk.look_past(offset..offset + length as u64);
                }
                sent
            }
            Err(errno) => self.device.reply(unique, Err(errno)),
        };
        // ENOENT: nobody waits for the answer any longer.
        if let Err(errno) = sent
            && errno != Errno::NOENT
        {
            log::line(format_args!("cannot answer a FUSE request: {errno}"));
        }
    }
}
