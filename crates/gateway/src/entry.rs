//! A host of a cluster as an entry point. It answers for its own sandboxes' links, and passes every
//! other request on to the control plane as it came.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use axum::body::Body;
use axum::response::Response;
use glac_api::E2B_PORTS;
use glac_cluster::Member;
use glac_cluster::talk::Door;
use glac_types::{Error, ErrorCode, Region, SandboxId};
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1, http2};
use hyper::{Request, StatusCode, Version, header};
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;

use crate::authority;
use crate::links::{Office, Visitor};
use crate::listener::{Desk, Listener};

struct Client {
    member: Arc<Member>,
    region: Region,
    from: IpAddr,
    uses_tls: bool,
    visitor: OnceLock<Visitor>,
    /// Its connection to the control plane, between requests.
    onward: Mutex<Option<Onward>>,
}

enum Onward {
    Http1(http1::SendRequest<Body>),
    Http2(http2::SendRequest<Body>),
}

pub async fn serve_as_host(listener: &Listener, member: Arc<Member>, region: Region) -> Infallible {
    let client = |from, uses_tls| {
        let (visitor, onward) = Default::default();
        Client { member: member.clone(), region, from, uses_tls, visitor, onward }
    };
    listener.serve(client).await
}

impl Desk for Client {
    async fn answer(&self, request: Request<Body>) -> Response {
        self.try_to_answer(request).await.unwrap_or_else(crate::refusal)
    }
}

impl Client {
    async fn try_to_answer(&self, request: Request<Body>) -> Result<Response, Error> {
        let (member, site) = (&self.member, self.member.site());
        let link = site.as_ref().and_then(|site| site.link(authority(&request)?));
        let about = link
            .as_ref()
            .map(|link| link.sandbox.clone())
            .or_else(|| sandbox_in(request.uri().path()));
        member.let_in(about.as_ref()).await?;
        let link = link.filter(|link| !E2B_PORTS.contains(&link.port));
        match link.zip(site).filter(|(link, _)| member.answers_for(&link.sandbox)) {
            Some((link, site)) => {
                let office = Office::Host(member.clone(), site);
                let visitor = self
                    .visitor
                    .get_or_init(|| Visitor::new(office, self.region, self.from, self.uses_tls));
                member.while_leased(visitor.visit(link, request)).await
            }
            None => self.pass_on(request).await,
        }
    }

    async fn pass_on(&self, mut request: Request<Body>) -> Result<Response, Error> {
        let client = request
            .headers()
            .contains_key(header::UPGRADE)
            .then(|| hyper::upgrade::on(&mut request));
        let mut response = match self.send(self.take(), request).await? {
            Ok(response) => response,
            // The connection that was kept had ended.
            Err(mut failure) => match failure.take_message() {
                Some(request) => {
                    self.send(None, request).await?.map_err(|it| cut_off(it.into_error()))?
                }
                None => return Err(cut_off(failure.into_error())),
            },
        };
        if let Some(client) =
            client.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS)
        {
            let server = hyper::upgrade::on(&mut response);
            tokio::spawn(async move {
                let (client, server) = tokio::try_join!(client, server).ok()?;
                tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut TokioIo::new(server))
                    .await
                    .ok()
            });
        }
        Ok(response.map(Body::new))
    }

    /// One of HTTP/2 carries many requests at once, and so stays.
    fn take(&self) -> Option<Onward> {
        match &mut *self.onward.lock() {
            Some(Onward::Http2(sender)) => Some(Onward::Http2(sender.clone())),
            kept => kept.take(),
        }
    }

    async fn send(
        &self,
        kept: Option<Onward>,
        request: Request<Body>,
    ) -> Result<Result<Response<Incoming>, TrySendError<Request<Body>>>, Error> {
        let mut onward = match kept {
            Some(onward) => onward,
            None => self.connect(request.version()).await?,
        };
        let response = match &mut onward {
            Onward::Http1(sender) => sender.try_send_request(request).await,
            Onward::Http2(sender) => sender.try_send_request(request).await,
        };
        *self.onward.lock() = response.is_ok().then_some(onward);
        Ok(response)
    }

    async fn connect(&self, version: Version) -> Result<Onward, Error> {
        let stream = TokioIo::new(
            self.member.pass(self.from, Door::Http { uses_tls: self.uses_tls }).await?,
        );
        Ok(if version == Version::HTTP_2 {
            let (sender, connection) =
                http2::handshake(TokioExecutor::new(), stream).await.map_err(cut_off)?;
            tokio::spawn(connection);
            Onward::Http2(sender)
        } else {
            let (sender, connection) = http1::handshake(stream).await.map_err(cut_off)?;
            tokio::spawn(connection.with_upgrades());
            Onward::Http1(sender)
        })
    }
}

fn sandbox_in(path: &str) -> Option<SandboxId> {
    path.strip_prefix("/v1/sandboxes/")?.split('/').next()?.parse().ok()
}

fn cut_off(error: hyper::Error) -> Error {
    let message =
        format!("this host lost its link to the control plane during the request: {error}");
    Error::new(ErrorCode::NodeUnavailable, message)
}
