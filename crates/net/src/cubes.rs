//! What the server hears of connections to cubes: that an instance is being served, and those that
//! the router must read.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::time::{Duration, Instant};

use glac_protocol::network::GATEWAY;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::OwnedSemaphorePermit;

use crate::{Fabric, Network};

pub const ROUTER_PORT: u16 = 7;

/// How long the kernel remembers an address's last packet.
pub const SERVED_FOR: Duration = Duration::from_secs(60);

/// It counts in ticks, so two readings of one packet differ.
const JITTER: Duration = Duration::from_millis(50);

/// A member's connection to a cube of its project that is [routed](crate::Forward::Router).
#[derive(Debug)]
pub struct Visit {
    pub stream: TcpStream,
    pub from: IpAddr,
    /// The id of the cube's place.
    pub cube: String,
    pub port: u16,
    /// To be held for as long as the stream is.
    pub turn: OwnedSemaphorePermit,
}

pub fn listen() -> io::Result<TcpListener> {
    let listener = std::net::TcpListener::bind((GATEWAY, ROUTER_PORT))?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

/// When the address was last served, if that is later than `known`.
pub fn served_after(fabric: &Fabric, address: Ipv4Addr, known: Option<Instant>) -> Option<Instant> {
    let left = fabric.sets.lock().time_left("glac", "served", &address.octets());
    let left =
        left.inspect_err(|error| tracing::error!("asking after {address}: {error}")).ok()??;
    let at = Instant::now().checked_sub(SERVED_FOR.saturating_sub(left))?;
    known.is_none_or(|known| at > known + JITTER).then_some(at)
}

impl Network {
    pub async fn next_visit(&self) -> Visit {
        loop {
            match self.router.accept().await {
                Ok((stream, from)) => match self.admit(stream, from.ip()) {
                    Some(visit) => return visit,
                    None => continue,
                },
                Err(error) => tracing::warn!("taking a guest's connection: {error}"),
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    fn admit(&self, stream: TcpStream, from: IpAddr) -> Option<Visit> {
        let to = rustix::net::sockopt::ip_original_dst(&stream).ok()?;
        let (visitor, cube) = (self.at(from)?, self.at((*to.ip()).into())?);
        let [ours, theirs] = [&visitor, &cube].map(|it| it.policy());
        if ours.member.as_ref()?.project != theirs.member.as_ref()?.project {
            return None;
        }
        stream.set_nodelay(true).ok()?;
        let turn = visitor.visits.clone().try_acquire_owned().ok()?;
        Some(Visit { stream, from, cube: cube.id().into(), port: to.port(), turn })
    }
}
