//! What is done to a request on its way to a guest, and to the answer on its way back.

use axum::body::Body;
use axum::response::Response;
use glac_control::{Ports, Tunnel};
use glac_types::{Error, ErrorCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, StatusCode, Version};
use hyper_util::rt::TokioIo;
use tokio_util::io::{InspectReader, InspectWriter};

use super::headers;

pub fn refuse_connect(request: &Request<Body>) -> Result<(), Error> {
    let refusal = || Error::new(ErrorCode::MethodNotAllowed, "this address does not take CONNECT");
    (request.method() != Method::CONNECT).then_some(()).ok_or_else(refusal)
}

/// Gives the client's side of the upgrade that it asks for, if it does.
pub fn prepare(request: &mut Request<Body>) -> Option<OnUpgrade> {
    let upgrade = headers::strip_hop(request.headers_mut());
    let client = upgrade.is_some().then(|| hyper::upgrade::on(&mut *request));
    headers::ask_upgrade(request.headers_mut(), upgrade);
    client
}

/// If the guest has switched protocols, gives what then passes bytes each way.
pub fn conclude(
    response: &mut Response<Incoming>,
    client: Option<OnUpgrade>,
    ports: Ports,
    port: u16,
) -> Result<Option<impl Future<Output = ()> + use<>>, Error> {
    let upgrade = headers::strip_hop(response.headers_mut());
    *response.version_mut() = Version::default();
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        return Ok(None);
    }
    let unasked =
        || Error::new(ErrorCode::PortClosed, "the sandbox's server switched protocols unasked");
    headers::ask_upgrade(response.headers_mut(), upgrade);
    let (client, server) = (client.ok_or_else(unasked)?, hyper::upgrade::on(response));
    Ok(Some(relay(client, server, ports.tunnel(port), ports)))
}

/// Keeps `held` until the answer's last byte.
pub fn holding(response: Response<Incoming>, held: impl Send + 'static) -> Response {
    let hold = move |frame| {
        let _held = &held;
        frame
    };
    response.map(|body| Body::new(body.map_frame(hold)))
}

/// Each side begins with whatever came in behind its headers.
async fn relay(client: OnUpgrade, server: OnUpgrade, tunnel: Tunnel, ports: Ports) {
    let copy = async {
        let (client, server) = tokio::try_join!(client, server).ok()?;
        let note = |_: &[u8]| tunnel.carried();
        let mut server = InspectReader::new(InspectWriter::new(TokioIo::new(server), note), note);
        tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut server).await.ok()
    };
    tokio::select! {
        _ = copy => {}
        () = tunnel.expired() => {}
        () = ports.gone() => {}
    }
}
