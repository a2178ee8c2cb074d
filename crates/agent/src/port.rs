//! The virtio-serial port to the host, as a byte stream that never ends.
//!
//! While no host is connected the port reads 0 and polls as hung up. Tokio takes a hang-up to be
//! final, so it never sees the port itself: each direction has an edge-triggered epoll that holds
//! the port, and tokio waits on that. A missing host then looks like a quiet one.

use std::fs::{self, File};
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::pin::Pin;
use std::task::{self, Poll, ready};

use glac_protocol::PORT_NAME;
use glac_protocol::message::Fault;
use rustix::event::epoll::{self, EventFlags};
use rustix::io::Errno;
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::sync::watch;

use crate::fault::{Context, check};
use crate::machine::boot::await_device;
use crate::poll;

/// The driver moves at most this much for each element of a vectored read, or write.
const READ_UNIT: usize = 4 << 10;
const WRITE_UNIT: usize = 32 << 10;

/// Whether a host is connected.
pub type Presence = watch::Receiver<bool>;

#[derive(Debug)]
pub struct Port {
    file: File,
    readable: Edge,
    writable: Edge,
    connected: watch::Sender<bool>,
}

impl Port {
    pub fn open(connected: watch::Sender<bool>) -> Result<Self, Fault> {
        let file = await_device(&format!("the virtio-serial port {PORT_NAME}"), find)?;
        let edge = |flags| Edge::new(&file, flags).context("cannot poll the port to the host");
        let (readable, writable) = (edge(EventFlags::IN)?, edge(EventFlags::OUT)?);
        Ok(Self { file, readable, writable, connected })
    }

    fn note(&self, connected: bool) {
        self.connected.send_if_modified(|known| std::mem::replace(known, connected) != connected);
    }
}

fn find() -> Option<File> {
    let port = fs::read_dir("/sys/class/virtio-ports").ok()?.flatten().find(|port| {
        fs::read_to_string(port.path().join("name")).is_ok_and(|name| name.trim_end() == PORT_NAME)
    })?;
    let device = Path::new("/dev").join(port.file_name());
    File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(device).ok()
}

impl AsyncRead for &Port {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut task::Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            // A busy host must not keep the tasks that it has started from running.
            let turn = ready!(tokio::task::coop::poll_proceed(cx));
            match read(&self.file, buffer) {
                Ok(0) => self.note(false),
                Ok(_) => {
                    turn.made_progress();
                    self.note(true);
                    return Poll::Ready(Ok(()));
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) => return Poll::Ready(Err(error)),
            }
            ready!(self.readable.poll_next(cx))?;
        }
    }
}

fn read(port: &File, buffer: &mut ReadBuf<'_>) -> io::Result<usize> {
    // SAFETY: only the kernel writes to the space, and it de-initialises nothing.
    let space = unsafe { buffer.unfilled_mut() };
    let pieces: Vec<_> = (space.chunks_mut(READ_UNIT).take(64))
        .map(|piece| libc::iovec { iov_base: piece.as_mut_ptr().cast(), iov_len: piece.len() })
        .collect();
    // SAFETY: the pieces lie within `space`, which is still borrowed.
    let len = unsafe { libc::readv(port.as_raw_fd(), pieces.as_ptr(), pieces.len() as i32) };
    let len = check(len)? as usize;
    // SAFETY: `readv` fills each piece before the next, so these bytes have been written.
    unsafe { buffer.assume_init(len) };
    buffer.advance(len);
    Ok(len)
}

impl AsyncWrite for &Port {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut task::Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        let pieces: Vec<_> = data.chunks(WRITE_UNIT).take(16).map(IoSlice::new).collect();
        loop {
            match rustix::io::writev(&self.file, &pieces) {
                Err(Errno::AGAIN) => ready!(self.writable.poll_next(cx))?,
                written => return Poll::Ready(Ok(written?)),
            }
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

/// An epoll that becomes readable each time the port's state changes.
#[derive(Debug)]
struct Edge(AsyncFd<OwnedFd>);

impl Edge {
    fn new(port: &File, flags: EventFlags) -> io::Result<Self> {
        let inner = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        epoll::add(&inner, port, epoll::EventData::new_u64(0), flags | EventFlags::ET)?;
        poll::register(inner, Interest::READABLE).map(Self)
    }

    fn poll_next(&self, cx: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.0.poll_read_ready(cx))?.clear_ready();
        epoll::wait(&self.0, &mut [MaybeUninit::uninit()], Some(&Default::default()))?;
        Poll::Ready(Ok(()))
    }
}
