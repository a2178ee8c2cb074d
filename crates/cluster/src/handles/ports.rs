//! TCP connections into a guest. On its own host they are plain sockets, with nothing in between.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use glac_types::{Error, ErrorCode, SandboxId};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::member::Uplink;
use crate::node::Node;
use crate::wire::{Duplex, pipe};

/// How often, at most, another host is told that a tunnel has carried data.
const TELL_EVERY: Duration = Duration::from_millis(200);

/// The ports of one guest, through all its sleeps until it stops or moves.
#[derive(Debug, Clone)]
pub struct Ports(Way);

#[derive(Debug, Clone)]
enum Way {
    /// With its host's lease, if no control plane is in between.
    Here(glac_host::Ports, Option<Arc<Uplink>>),
    There {
        node: Arc<Node>,
        id: SandboxId,
        sleeps: u64,
    },
}

/// An upgraded connection, which counts for as long as this is held.
#[derive(Debug)]
pub struct Tunnel(TunnelWay);

#[derive(Debug)]
enum TunnelWay {
    Here(glac_host::Tunnel),
    /// Its token is cancelled by whichever side ends it.
    There(Arc<Notify>, CancellationToken),
}

impl Ports {
    pub(crate) fn here(ports: glac_host::Ports, uplink: Option<Arc<Uplink>>) -> Self {
        Self(Way::Here(ports, uplink))
    }

    pub(super) fn there(node: Arc<Node>, id: SandboxId, sleeps: u64) -> Self {
        Self(Way::There { node, id, sleeps })
    }

    /// Connects to whatever listens on a port.
    pub async fn connect(&self, port: u16) -> Result<Box<dyn Duplex>, Error> {
        match &self.0 {
            Way::Here(ports, _) => Ok(Box::new(ports.connect(port).await?)),
            Way::There { node, id, .. } => connect(node, id, None, port).await,
        }
    }

    /// Connects as a program in the guest would, and under the same rules.
    pub async fn connect_from_within(
        &self,
        host: &str,
        port: u16,
    ) -> Result<Box<dyn Duplex>, Error> {
        let closed = |error: std::io::Error| Error::new(ErrorCode::PortClosed, error.to_string());
        match &self.0 {
            Way::Here(ports, _) => {
                Ok(Box::new(ports.connect_from_within(host, port).await.map_err(closed)?))
            }
            Way::There { node, id, .. } => connect(node, id, Some(host.into()), port).await,
        }
    }

    pub fn tunnel(&self, port: u16) -> Tunnel {
        let (node, id) = match &self.0 {
            Way::Here(ports, _) => return Tunnel(TunnelWay::Here(ports.tunnel(port))),
            Way::There { node, id, .. } => (node.clone(), id.clone()),
        };
        let (carried, ended) = (Arc::new(Notify::new()), CancellationToken::new());
        let ticks = stream::unfold((carried.clone(), Duration::ZERO), async |(carried, rest)| {
            tokio::time::sleep(rest).await;
            carried.notified().await;
            Some((Ok(Bytes::new()), (carried, TELL_EVERY)))
        });
        let token = ended.clone();
        tokio::spawn(async move {
            token.run_until_cancelled(node.tunnel(id, port, ticks.boxed())).await;
            token.cancel();
        });
        Tunnel(TunnelWay::There(carried, ended))
    }

    /// How often the guest has fallen asleep.
    pub fn sleeps(&self) -> u64 {
        match &self.0 {
            Way::Here(ports, _) => ports.sleeps(),
            Way::There { sleeps, .. } => *sleeps,
        }
    }

    /// Resolves when its connections are dead, though they do not say so. Another host ends them itself.
    pub async fn gone(&self) {
        match &self.0 {
            Way::Here(ports, None) => ports.gone().await,
            Way::Here(ports, Some(uplink)) => tokio::select! {
                () = ports.gone() => {}
                () = uplink.fenced() => {}
            },
            Way::There { .. } => pending().await,
        }
    }
}

async fn connect(
    node: &Node,
    id: &SandboxId,
    to: Option<String>,
    port: u16,
) -> Result<Box<dyn Duplex>, Error> {
    pipe(|written| async move {
        Ok(node.connect(id.clone(), to, port, written).await?.map_ok(|it| it.0))
    })
    .await
}

impl Tunnel {
    /// Notes that data has passed, either way.
    pub fn carried(&self) {
        match &self.0 {
            TunnelWay::Here(tunnel) => tunnel.carried(),
            TunnelWay::There(carried, _) => carried.notify_one(),
        }
    }

    /// Resolves when it has been silent for longer than its sandbox allows.
    pub async fn expired(&self) {
        match &self.0 {
            TunnelWay::Here(tunnel) => tunnel.expired().await,
            TunnelWay::There(_, ended) => ended.cancelled().await,
        }
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        if let TunnelWay::There(_, ended) = &self.0 {
            ended.cancel();
        }
    }
}
