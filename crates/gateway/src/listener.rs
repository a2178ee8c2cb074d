//! Taking connections, and speaking HTTP on them.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use glac_control::{Duplex, timing_wakes};
use hyper::Request;
use hyper::body::Incoming;
use hyper::header::HeaderValue;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use rustix::net::sockopt;
use tokio::net::{TcpListener, TcpStream};

use crate::Tls;

/// For a handshake, and for the head of a request. Bodies have no deadline.
const PATIENCE: Duration = Duration::from_secs(120);

/// A client that has vanished is found after four of these.
const PROBE_EVERY: Duration = Duration::from_secs(15);

#[derive(Debug)]
pub struct Listener {
    pub socket: TcpListener,
    pub tls: Option<Arc<Tls>>,
}

/// Answers the requests of one connection.
pub trait Desk: Send + Sync + 'static {
    fn answer(&self, request: Request<Body>) -> impl Future<Output = Response> + Send;
}

impl Listener {
    /// `desk_for` is told each client's address, and whether that uses TLS.
    pub(crate) async fn serve<D: Desk>(&self, desk_for: impl Fn(IpAddr, bool) -> D) -> Infallible {
        loop {
            let (stream, peer) = accept(&self.socket).await;
            let (desk, tls) =
                (desk_for(peer.ip().to_canonical(), self.tls.is_some()), self.tls.clone());
            tokio::spawn(async move {
                let Some(tls) = tls else { return converse(stream, desk).await };
                if let Ok(Ok(stream)) = tokio::time::timeout(PATIENCE, tls.accept(stream)).await {
                    converse(stream, desk).await;
                }
            });
        }
    }
}

/// The next connection, set to send at once and to notice when its client has gone.
pub async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => {
                // These fail only if the connection has ended already.
                let _ = stream.set_nodelay(true);
                let _ = sockopt::set_socket_keepalive(&stream, true);
                let _ = sockopt::set_tcp_keepidle(&stream, PROBE_EVERY);
                let _ = sockopt::set_tcp_keepintvl(&stream, PROBE_EVERY);
                let _ = sockopt::set_tcp_keepcnt(&stream, 3);
                return (stream, peer);
            }
            Err(error) => {
                tracing::warn!("taking a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

pub async fn converse(stream: impl Duplex, desk: impl Desk) {
    let desk = Arc::new(desk);
    let service = hyper::service::service_fn(move |request: Request<Incoming>| {
        let (desk, request) = (desk.clone(), request.map(Body::new));
        async move {
            let (mut response, waking) = timing_wakes(desk.answer(request)).await;
            let timing = waking.map(|took| format!("wake;dur={:.1}", took.as_secs_f64() * 1000.0));
            if let Some(Ok(timing)) = timing.map(HeaderValue::try_from) {
                response.headers_mut().append("server-timing", timing);
            }
            Ok::<_, Infallible>(response)
        }
    });
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(PATIENCE);
    // How a client ends its connection is its own affair.
    let _ = builder.serve_connection_with_upgrades(TokioIo::new(stream), service).await;
}
