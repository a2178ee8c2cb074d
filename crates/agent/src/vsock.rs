//! The vsock listener, for VMMs that have no serial ports. Each connection replaces the last.

use std::convert::Infallible;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::{fs, io};

use glac_protocol::{Handler, Server, VSOCK_PORT};
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::net::UnixStream;
use tokio::sync::watch;

use crate::fault::check;
use crate::poll;

const ADDRESS_LEN: libc::socklen_t = size_of::<libc::sockaddr_vm>() as _;
const FLAGS: SocketFlags = SocketFlags::NONBLOCK.union(SocketFlags::CLOEXEC);

/// Whether the machine has a virtio socket device.
pub fn is_present() -> bool {
    let mut devices = fs::read_dir("/sys/bus/virtio/devices").into_iter().flatten().flatten();
    devices.any(|it| fs::read(it.path().join("device")).is_ok_and(|kind| kind == b"0x0013\n"))
}

pub async fn serve(
    server: &Server<impl Handler>,
    connected: watch::Sender<bool>,
) -> io::Result<Infallible> {
    let listener = listen()?;
    let mut stream = accept(&listener).await;
    loop {
        connected.send_replace(true);
        let until_cut = async {
            let (reader, writer) = stream.split();
            let _ = server.serve(reader, writer).await;
            connected.send_replace(false);
            std::future::pending().await
        };
        stream = tokio::select! {
            never = until_cut => never,
            next = accept(&listener) => next,
        };
    }
}

fn address(svm_port: u32) -> libc::sockaddr_vm {
    let (svm_family, svm_cid) = (libc::AF_VSOCK as _, libc::VMADDR_CID_ANY);
    libc::sockaddr_vm { svm_family, svm_reserved1: 0, svm_port, svm_cid, svm_zero: [0; 4] }
}

fn listen() -> io::Result<AsyncFd<OwnedFd>> {
    let socket = rustix::net::socket_with(AddressFamily::VSOCK, SocketType::STREAM, FLAGS, None)?;
    let address = address(VSOCK_PORT);
    // SAFETY: the kernel reads one address of that length.
    check(unsafe { libc::bind(socket.as_raw_fd(), (&raw const address).cast(), ADDRESS_LEN) })?;
    rustix::net::listen(&socket, 16)?;
    poll::register(socket, Interest::READABLE)
}

/// The host's next connection. One from inside the guest would let any user run commands as root.
async fn accept(listener: &AsyncFd<OwnedFd>) -> UnixStream {
    let take = |listener: &OwnedFd| {
        let (mut peer, mut len) = (address(0), ADDRESS_LEN);
        let (at, flags) = ((&raw mut peer).cast(), FLAGS.bits() as _);
        // SAFETY: the kernel writes at most `len` bytes of address.
        let socket = check(unsafe { libc::accept4(listener.as_raw_fd(), at, &mut len, flags) })?;
        // SAFETY: the descriptor is new, and nothing else owns it.
        let socket = unsafe { OwnedFd::from_raw_fd(socket) };
        if peer.svm_cid != libc::VMADDR_CID_HOST {
            return Ok(None);
        }
        // Reading and writing are the same for every kind of stream socket.
        UnixStream::from_std(socket.into()).map(Some)
    };
    loop {
        match listener.async_io(Interest::READABLE, take).await {
            Ok(Some(stream)) => return stream,
            Ok(None) => {}
            // Memory is short, which passes.
            Err(_) => tokio::time::sleep(std::time::Duration::from_millis(10)).await,
        }
    }
}
