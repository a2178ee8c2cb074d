//! The connections into guests that one client's connection has.
//!
//! No other client uses them, and they end with the client's, or with the run of their guest. So
//! none can lead to an earlier VM, whoever has its address now. None is used again after a sleep,
//! since a server that wakes finds them idle for too long and closes them under the next request.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use glac_control::{Duplex, PortOf, Ports};
use glac_types::{Error, ErrorCode};
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1, http2};
use hyper::{Request, Response, Version, header};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const MOST_KEPT: usize = 32;

/// HTTP/2's greeting, and then a `SETTINGS` frame with nothing in it.
const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
const PATIENCE_FOR_PREFACE: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Http1,
    Http2,
}

#[derive(Debug, Default)]
pub struct Upstream {
    kept: Mutex<Vec<Kept>>,
    discovered: Mutex<Option<(PortOf, Protocol)>>,
}

#[derive(Debug)]
pub struct Unanswered {
    pub error: Error,
    /// Present if no server has acted on it.
    pub request: Option<Box<Request<Body>>>,
}

impl From<Error> for Unanswered {
    fn from(error: Error) -> Self {
        Self { error, request: None }
    }
}

#[derive(Debug)]
struct Kept {
    link: PortOf,
    /// How often its guest had fallen asleep.
    sleeps: u64,
    sender: Sender,
}

#[derive(Debug)]
enum Sender {
    Http1(http1::SendRequest<Body>),
    Http2(http2::SendRequest<Body>),
}

impl Upstream {
    /// Asks a server whether it speaks HTTP/2, on a connection that carries no request.
    pub async fn discover(&self, link: &PortOf, ports: &Ports) -> Result<Protocol, Error> {
        if let Some((_, protocol)) = self.discovered.lock().as_ref().filter(|it| it.0 == *link) {
            return Ok(*protocol);
        }
        let (mut stream, mut start) = (ports.connect(link.port).await?, [0; 4]);
        let greet =
            async { stream.write_all(PREFACE).await.and(stream.read_exact(&mut start).await) };
        let _ = tokio::time::timeout(PATIENCE_FOR_PREFACE, greet).await;
        let protocol =
            if matches!(start, [0, _, _, 4]) { Protocol::Http2 } else { Protocol::Http1 };
        *self.discovered.lock() = Some((link.clone(), protocol));
        Ok(protocol)
    }

    pub async fn send(
        &self,
        link: &PortOf,
        ports: &Ports,
        protocol: Protocol,
        mut request: Request<Body>,
    ) -> Result<Response<Incoming>, Unanswered> {
        // It may be sent to another instance, in another protocol.
        let (target, host) = (request.uri().clone(), request.headers().get(header::HOST).cloned());
        let version = request.version();
        let unsent = |error, mut request: Request<Body>| {
            (*request.uri_mut(), *request.version_mut()) = (target, version);
            request.headers_mut().extend(host.map(|host| (header::HOST, host)));
            Unanswered { error, request: Some(request.into()) }
        };
        adapt(&mut request, protocol);
        let broken = |error: hyper::Error| {
            // Another server may have the port by now.
            *self.discovered.lock() = None;
            let message =
                format!("port {} of the sandbox gave no answer in HTTP: {error}", link.port);
            Error::new(ErrorCode::PortClosed, message)
        };
        if let Some(sender) = self.take(link, ports, protocol) {
            // The server may be closing it just now. What it may have acted on is never sent twice.
            let spare = (request.method().is_safe() && request.body().is_end_stream())
                .then(|| copy(&request));
            match self.send_on(link, ports, sender, request).await {
                Ok(response) => return Ok(response),
                Err(mut failure) => match failure.take_message().or(spare) {
                    Some(again) => request = again,
                    None => return Err(broken(failure.into_error()).into()),
                },
            }
        }
        let open = async {
            Sender::open(ports, ports.connect(link.port).await?, protocol).await.map_err(broken)
        };
        let sender = match open.await {
            Ok(sender) => sender,
            Err(error) => return Err(unsent(error, request)),
        };
        self.send_on(link, ports, sender, request).await.map_err(|mut failure| {
            match (failure.take_message(), broken(failure.into_error())) {
                (Some(request), error) => unsent(error, request),
                (None, error) => error.into(),
            }
        })
    }

    async fn send_on(
        &self,
        link: &PortOf,
        ports: &Ports,
        mut sender: Sender,
        request: Request<Body>,
    ) -> Result<Response<Incoming>, TrySendError<Request<Body>>> {
        let response = match &mut sender {
            Sender::Http1(sender) => sender.try_send_request(request).await,
            Sender::Http2(sender) => sender.try_send_request(request).await,
        }?;
        let mut kept = self.kept.lock();
        if kept.len() == MOST_KEPT {
            kept.remove(0);
        }
        kept.push(Kept { link: link.clone(), sleeps: ports.sleeps(), sender });
        Ok(response)
    }

    fn take(&self, link: &PortOf, ports: &Ports, protocol: Protocol) -> Option<Sender> {
        let mut kept = self.kept.lock();
        kept.retain(|it| it.link != *link || it.sleeps == ports.sleeps());
        let at =
            kept.iter().rposition(|it| it.link == *link && it.sender.is_ready_for(protocol))?;
        Some(kept.remove(at).sender)
    }
}

impl Sender {
    async fn open(
        ports: &Ports,
        stream: Box<dyn Duplex>,
        protocol: Protocol,
    ) -> hyper::Result<Self> {
        let (stream, ports) = (TokioIo::new(stream), ports.clone());
        Ok(match protocol {
            Protocol::Http1 => {
                let (sender, connection) = http1::handshake(stream).await?;
                tokio::spawn(drive(connection.with_upgrades(), ports));
                Self::Http1(sender)
            }
            Protocol::Http2 => {
                let (sender, connection) =
                    http2::handshake(WhileItRuns(ports.clone()), stream).await?;
                tokio::spawn(drive(connection, ports));
                Self::Http2(sender)
            }
        })
    }

    /// One of HTTP/1 is not, until its last answer has been passed on.
    fn is_ready_for(&self, protocol: Protocol) -> bool {
        match self {
            Self::Http1(sender) => protocol == Protocol::Http1 && sender.is_ready(),
            Self::Http2(sender) => protocol == Protocol::Http2 && sender.is_ready(),
        }
    }
}

/// Runs the tasks of an HTTP/2 connection, which hyper starts by itself.
#[derive(Clone)]
struct WhileItRuns(Ports);

impl<F: Future + Send + 'static> hyper::rt::Executor<F> for WhileItRuns {
    fn execute(&self, task: F) {
        tokio::spawn(drive(task, self.0.clone()));
    }
}

async fn drive(task: impl Future, ports: Ports) {
    tokio::select! {
        biased;
        _ = task => {}
        () = ports.gone() => {}
    }
}

/// It has a path and a `Host`. HTTP/2 wants both in the URI.
fn adapt(request: &mut Request<Body>, protocol: Protocol) {
    *request.version_mut() = Version::HTTP_11;
    if protocol == Protocol::Http2 {
        let host = request.headers_mut().remove(header::HOST);
        let host = host.as_ref().and_then(|host| host.to_str().ok()).unwrap_or_default();
        *request.uri_mut() = format!("http://{host}{}", request.uri()).parse().unwrap_or_default();
        *request.version_mut() = Version::HTTP_2;
    }
}

fn copy(request: &Request<Body>) -> Request<Body> {
    let mut copy = Request::new(Body::empty());
    *copy.method_mut() = request.method().clone();
    *copy.uri_mut() = request.uri().clone();
    *copy.version_mut() = request.version();
    *copy.headers_mut() = request.headers().clone();
    copy
}
