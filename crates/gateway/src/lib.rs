//! The server's listener. A request whose host name is a port link or a cube's goes there, and any
//! other to the API.

mod links;
mod tls;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use glac_api::Failure;
use glac_control::{Control, Cube, Visit, timing_wakes};
use hyper::body::Incoming;
use hyper::header::HeaderValue;
use hyper::{Request, header};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use rustix::net::sockopt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tower_service::Service;

use crate::links::Visitor;
pub use crate::tls::Tls;

/// For a handshake, and for the head of a request. Bodies have no deadline.
const PATIENCE: Duration = Duration::from_secs(120);

/// A client that has vanished is found after four of these.
const PROBE_EVERY: Duration = Duration::from_secs(15);

/// Where a connection has come in.
#[derive(Clone)]
enum Door {
    Outside(Router),
    /// From a guest, to this port of a cube.
    Inside(Arc<Cube>, u16),
}

pub async fn serve(listener: TcpListener, tls: Option<Tls>, control: Arc<Control>) -> Infallible {
    let (api, tls) = (glac_api::router(control.clone()), tls.map(Arc::new));
    tokio::spawn(serve_guests(control.clone()));
    loop {
        let (stream, peer) = accept(&listener).await;
        let visitor =
            Arc::new(Visitor::new(control.clone(), peer.ip().to_canonical(), tls.is_some()));
        let (door, tls) = (Door::Outside(api.clone()), tls.clone());
        tokio::spawn(async move {
            let Some(tls) = tls else { return converse(stream, visitor, door).await };
            if let Ok(Ok(stream)) = tokio::time::timeout(PATIENCE, tls.accept(stream)).await {
                converse(stream, visitor, door).await;
            }
        });
    }
}

/// Takes the connections that guests make to their projects' keyed cubes.
async fn serve_guests(control: Arc<Control>) -> Infallible {
    loop {
        let (cube, Visit { stream, from, port, turn, .. }) = control.next_visit().await;
        let visitor = Arc::new(Visitor::new(control.clone(), from, false));
        tokio::spawn(async move {
            converse(stream, visitor, Door::Inside(cube, port)).await;
            drop(turn);
        });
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

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    visitor: Arc<Visitor>,
    door: Door,
) {
    let service = hyper::service::service_fn(move |request: Request<Incoming>| {
        let (visitor, door, request) = (visitor.clone(), door.clone(), request.map(Body::new));
        async move {
            let (mut response, waking) = timing_wakes(answer(&visitor, door, request)).await;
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

async fn answer(visitor: &Visitor, door: Door, request: Request<Body>) -> Response {
    let mut api = match door {
        Door::Inside(cube, port) => return visitor.call(&cube, Some(port), request).await,
        Door::Outside(api) => api,
    };
    let authority = authority(&request).unwrap_or_default();
    if let Some(link) = visitor.control.site().link(authority) {
        return visitor.visit(link, request).await;
    }
    match visitor.control.cube_at(authority) {
        Some(Ok(cube)) => visitor.call(&cube, None, request).await,
        Some(Err(error)) => Failure::from(error).into_response(),
        None => api.call(request).await.into_response(),
    }
}

fn authority(request: &Request<Body>) -> Option<&str> {
    let in_header = || request.headers().get(header::HOST)?.to_str().ok();
    request.uri().authority().map(|authority| authority.as_str()).or_else(in_header)
}
