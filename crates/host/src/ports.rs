//! TCP connections from the host into a running guest.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use glac_net::{Network, Place};
use glac_protocol::message::Relay;
use glac_types::{Error, ErrorCode};
use tokio::net::TcpStream;

use crate::session::Agent;
use crate::sleep::{Demand, Tunnel};

/// Long enough for a busy server's backlog to clear.
const PATIENCE: Duration = Duration::from_secs(30);

const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// The ports of one guest, through all its sleeps until it stops.
#[derive(Debug, Clone)]
pub struct Ports {
    pub(crate) agent: Agent,
    pub(crate) place: Arc<Place>,
    pub(crate) network: Arc<Network>,
    pub(crate) demand: Arc<Demand>,
}

impl Ports {
    /// Connects to whatever listens on a port: straight, or if it has only loopback, through the
    /// agent.
    pub async fn connect(&self, port: u16) -> Result<TcpStream, Error> {
        let connected = match self.dial(port).await {
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
                self.relay(&LOOPBACK, port).await
            }
            connected => connected,
        };
        connected.map_err(|error| {
            let message = match error.kind() {
                io::ErrorKind::ConnectionRefused => {
                    format!("nothing listens on port {port} of the sandbox; start a server there")
                }
                _ => format!("port {port} of the sandbox cannot be reached: {error}"),
            };
            Error::new(ErrorCode::PortClosed, message)
        })
    }

    /// Connects as a program in the guest would, and under the same rules.
    pub async fn connect_from_within(&self, host: &str, port: u16) -> io::Result<TcpStream> {
        let addresses = match host.parse() {
            Ok(address) => vec![address],
            Err(_) => self.network.look_up(&self.place, host).await,
        };
        if addresses.is_empty() {
            return Err(io::Error::other(format!("{host} has no address")));
        }
        self.relay(&addresses, port).await
    }

    /// Counts a connection to this port that has been upgraded, for as long as it is held.
    pub fn tunnel(&self, port: u16) -> Tunnel {
        self.demand.tunnel(port)
    }

    /// How often the guest has fallen asleep.
    pub fn sleeps(&self) -> u64 {
        self.agent.sleeps()
    }

    /// Resolves when this run of the guest is over. Its connections are then dead, though no packet
    /// says so.
    pub async fn gone(&self) {
        self.agent.gone.cancelled().await;
    }

    async fn relay(&self, to: &[IpAddr], port: u16) -> io::Result<TcpStream> {
        let to = to.iter().map(|address| (*address, port).into()).collect();
        match self.agent.call(Relay { to }).await {
            Ok(port) => self.dial(port).await,
            Err(error) if error.code == ErrorCode::NotFound => {
                Err(io::Error::new(io::ErrorKind::ConnectionRefused, error))
            }
            Err(error) => Err(io::Error::other(error)),
        }
    }

    async fn dial(&self, port: u16) -> io::Result<TcpStream> {
        let connect = tokio::time::timeout(PATIENCE, self.place.connect(port));
        let connected = self.agent.gone.run_until_cancelled(connect).await;
        connected.ok_or_else(|| io::Error::other("it has stopped"))??
    }
}
