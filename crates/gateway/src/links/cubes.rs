//! Requests to cubes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::response::Response;
use glac_control::{Answered, Control, Cube, PortOf};
use glac_types::{Error, ErrorCode, SandboxId};
use hyper::Request;

use super::credentials::{self, Credentials};
use super::upstream::Unanswered;
use super::{Visitor, headers, passage};

/// A request that no instance has taken is offered again for this long, while a dead one is being noticed.
const OFFER_FOR: Duration = Duration::from_secs(3);
const OFFER_EVERY: Duration = Duration::from_millis(50);

/// A service that is exiting still takes connections for a moment. So the place of a request that it has
/// dropped is not at once given to the next.
const REST_AFTER_LOSS: Duration = Duration::from_millis(500);

impl Visitor {
    /// `port` is the one that a guest has connected to. Otherwise it is the cube's own.
    pub async fn call(
        &self,
        control: &Arc<Control>,
        cube: &Arc<Cube>,
        port: Option<u16>,
        request: Request<Body>,
    ) -> Response {
        let (since, mut by) = (Instant::now(), None);
        let (method, target) = (request.method().clone(), request.uri().clone());
        let answer = self.try_call(control, cube, port, request, &mut by).await;
        let response = answer.unwrap_or_else(crate::refusal);
        let (method, path, status) = (method.as_str(), target.path(), response.status().as_u16());
        cube.note(Answered { method, path, status, took: since.elapsed(), by });
        response
    }

    async fn try_call(
        &self,
        control: &Arc<Control>,
        cube: &Arc<Cube>,
        port: Option<u16>,
        mut request: Request<Body>,
        by: &mut Option<(SandboxId, u32)>,
    ) -> Result<Response, Error> {
        passage::refuse_connect(&request)?;
        let (site, host) =
            (control.site(), crate::authority(&request).unwrap_or_default().to_owned());
        Credentials::take(&mut request);
        let scheme = if port.is_some() { "http" } else { site.scheme() };
        headers::introduce(request.headers_mut(), &host, self.address, scheme);
        let (client, mut refused_at) = (passage::prepare(&mut request), None);

        let (mut response, mut lease, port) = loop {
            let (path, all) = (request.uri().path(), request.headers());
            let values = |name: &str| all.get_all(name).iter().map(|it| it.as_bytes()).collect();
            let lease = control.lease(cube, (self.region, port.is_some()), path, values).await?;
            let no_port =
                || Error::new(ErrorCode::PortClosed, "this instance's version has no `port`");
            let sandbox = by.insert(lease.instance()).0.clone();
            let link = PortOf { sandbox, port: port.or(lease.port).ok_or_else(no_port)? };
            let is_last = refused_at.is_some_and(|at: Instant| at.elapsed() > OFFER_FOR);
            request = match self.exchange(&link, &lease.ports, request).await {
                Ok(response) => break (response, lease, link.port),
                Err(Unanswered { request: Some(request), .. }) if !is_last => *request,
                Err(Unanswered { error, .. }) => {
                    tokio::spawn(async move {
                        tokio::time::sleep(REST_AFTER_LOSS).await;
                        drop(lease);
                    });
                    return Err(error);
                }
            };
            refused_at.get_or_insert_with(Instant::now);
            control.refused(lease);
            tokio::time::sleep(OFFER_EVERY).await;
        };

        credentials::settle_cookies(response.headers_mut(), None, site.is_https);
        let relay = passage::conclude(&mut response, client, lease.ports.clone(), port)?;
        lease.answered(relay.is_some());
        let Some(relay) = relay else { return Ok(passage::holding(response, lease)) };
        tokio::spawn(async move {
            relay.await;
            drop(lease);
        });
        Ok(response.map(Body::new))
    }
}
