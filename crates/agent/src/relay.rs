//! Joining a connection from the host to one that only the guest can make, such as to its loopback.

use std::io;
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use glac_protocol::message::{Fault, FaultKind, Relay};
use glac_protocol::network::GATEWAY;
use rustix::net::{RecvFlags, Shutdown};
use tokio::io::Interest;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use crate::fault::{Context, describe, fault};

/// For the connection to be made, and then for the host to come.
const PATIENCE: Duration = Duration::from_secs(30);

const PIECE: usize = 64 << 10;

pub async fn relay(Relay { to }: Relay) -> Result<u16, Fault> {
    let near = timeout(PATIENCE, connect(&to)).await.unwrap_or_else(|late| Err(late.into()));
    let near = near.map_err(|error| fault(FaultKind::NotFound, describe(&error)))?;
    let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, 0)).await.context("cannot listen")?;
    let port = listener.local_addr().context("cannot listen")?.port();
    tokio::spawn(async move {
        let Ok(Ok(far)) = timeout(PATIENCE, the_host(listener)).await else { return };
        let _ = (near.set_nodelay(true), far.set_nodelay(true));
        if tokio::try_join!(pass(&near, &far), pass(&far, &near)).is_err() {
            // Or the other end would take a broken stream for a whole one.
            let _ = (near.set_zero_linger(), far.set_zero_linger());
        }
    });
    Ok(port)
}

/// To the first that takes a connection.
pub async fn connect(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    with_a_peer(TcpStream::connect(addresses).await?)
}

/// A socket that is given the very port that it asks for connects to itself.
fn with_a_peer(stream: TcpStream) -> io::Result<TcpStream> {
    if stream.local_addr().ok() != stream.peer_addr().ok() {
        return Ok(stream);
    }
    // Or the port would be in TIME_WAIT when the service comes for it.
    stream.set_zero_linger()?;
    Err(io::ErrorKind::ConnectionRefused.into())
}

async fn the_host(listener: TcpListener) -> io::Result<TcpStream> {
    loop {
        if let (stream, peer) = listener.accept().await?
            && peer.ip() == GATEWAY
        {
            return Ok(stream);
        }
    }
}

/// Bytes leave `from` only once `to` has taken them, so a connection costs the agent no buffer.
async fn pass(from: &TcpStream, to: &TcpStream) -> io::Result<()> {
    let step = || {
        let mut buffer = [MaybeUninit::uninit(); PIECE];
        let room = &mut buffer;
        let peek = move || {
            // Moving it makes this a closure that runs once, and so may give back a part of it.
            let room = room;
            Ok(rustix::net::recv(from, room, RecvFlags::PEEK)?.0.0)
        };
        let data = from.try_io(Interest::READABLE, peek)?;
        if data.is_empty() {
            return Ok(false);
        }
        let taken = to.try_write(data)?;
        rustix::net::recv(from, &mut data[..taken], RecvFlags::TRUNC)?;
        io::Result::Ok(true)
    };
    loop {
        from.readable().await?;
        to.writable().await?;
        match step() {
            Ok(false) => return Ok(rustix::net::shutdown(to, Shutdown::Write)?),
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
            _ => tokio::task::coop::consume_budget().await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_connection_to_itself_is_no_service() {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        let address = socket.local_addr().unwrap();
        assert!(with_a_peer(socket.connect(address).await.unwrap()).is_err());
    }
}
