//! The control plane's front: its own listener, and the connections that guests and hosts bring to it.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use glac_api::{E2B_PORTS, E2B_SANDBOX_HEADER};
use glac_cluster::talk::Door;
use glac_cluster::{PATH, PROTOCOL};
use glac_control::{Control, Cube, Duplex, Passed, Visit};
use glac_types::{Error, ErrorCode, Region};
use hyper::{Request, StatusCode, header};
use hyper_util::rt::TokioIo;
use tower_service::Service;

use crate::links::{Office, Visitor};
use crate::listener::{Desk, Listener, converse};
use crate::{authority, refusal};

#[derive(Clone)]
struct Front {
    control: Arc<Control>,
    api: Router,
}

struct Client {
    front: Front,
    from: IpAddr,
    visitor: Visitor,
    /// If it is a guest: the cube that it has connected to, and the port.
    cube: Option<(Arc<Cube>, u16)>,
}

/// `on_ssh` is given the SSH connections that hosts pass on.
pub async fn serve(
    listener: &Listener,
    control: Arc<Control>,
    on_ssh: impl Fn(Box<dyn Duplex>),
) -> Infallible {
    let (front, region) = (Front::new(&control), control.region());
    let guests = async {
        loop {
            let (cube, Visit { stream, from, port, turn, .. }) = control.next_visit().await;
            let client = front.guest(region, from, cube, port);
            tokio::spawn(async move {
                converse(stream, client).await;
                drop(turn);
            });
        }
    };
    let hosts = async {
        loop {
            let Passed { stream, from, door, region } = control.next_passed().await;
            match door {
                Door::Http { uses_tls } => {
                    drop(tokio::spawn(converse(stream, front.client(region, from, uses_tls))))
                }
                Door::Ssh => on_ssh(stream),
                Door::Cube(id, port) => {
                    let Some(cube) = control.cube_with(&id) else { continue };
                    tokio::spawn(converse(stream, front.guest(region, from, cube, port)));
                }
            }
        }
    };
    tokio::select! {
        never = listener.serve(|from, uses_tls| front.client(region, from, uses_tls)) => never,
        never = guests => never,
        never = hosts => never,
    }
}

/// Refuses every request. A connection that is still open when this is dropped goes by `active` then.
pub async fn stand_by(listener: &Listener, active: Arc<OnceLock<Arc<Control>>>) -> Infallible {
    listener
        .serve(|from, uses_tls| Waiting {
            active: active.clone(),
            from,
            uses_tls,
            client: Default::default(),
        })
        .await
}

struct Waiting {
    active: Arc<OnceLock<Arc<Control>>>,
    from: IpAddr,
    uses_tls: bool,
    client: OnceLock<Client>,
}

impl Desk for Waiting {
    async fn answer(&self, request: Request<Body>) -> Response {
        let Some(control) = self.active.get() else {
            let message =
                "this control plane is standing by; try again, or use the one that is active";
            return refusal(Error::new(ErrorCode::Standby, message));
        };
        let client = || Front::new(control).client(control.region(), self.from, self.uses_tls);
        self.client.get_or_init(client).answer(request).await
    }
}

impl Front {
    fn new(control: &Arc<Control>) -> Self {
        Self { control: control.clone(), api: glac_api::router(control.clone()) }
    }

    fn guest(&self, region: Region, from: IpAddr, cube: Arc<Cube>, port: u16) -> Client {
        Client { cube: Some((cube, port)), ..self.client(region, from, false) }
    }

    fn client(&self, region: Region, from: IpAddr, uses_tls: bool) -> Client {
        let visitor = Visitor::new(Office::Control(self.control.clone()), region, from, uses_tls);
        Client { front: self.clone(), from, visitor, cube: None }
    }
}

impl Desk for Client {
    async fn answer(&self, mut request: Request<Body>) -> Response {
        let Self { front: Front { control, api }, visitor, .. } = self;
        if let Some((cube, port)) = &self.cube {
            return visitor.call(control, cube, Some(*port), request).await;
        }
        let authority = authority(&request).unwrap_or_default();
        if let Some(link) = control.site().link(authority) {
            if !E2B_PORTS.contains(&link.port) {
                return visitor.visit(link, request).await;
            }
            let id = link.sandbox.as_str().try_into().expect("an id is plain text");
            request.headers_mut().insert(E2B_SANDBOX_HEADER, id);
            return api.clone().call(request).await.into_response();
        }
        let is_a_host = request.uri().path() == PATH
            && request.headers().get(header::UPGRADE).is_some_and(|it| it == PROTOCOL);
        match control.cube_at(authority) {
            Some(Ok(cube)) => visitor.call(control, &cube, None, request).await,
            Some(Err(error)) => refusal(error),
            None if is_a_host && control.takes_hosts() => {
                take_host(control.clone(), self.from, request)
            }
            None => api.clone().call(request).await.into_response(),
        }
    }
}

fn take_host(control: Arc<Control>, from: IpAddr, request: Request<Body>) -> Response {
    tokio::spawn(async move {
        if let Ok(stream) = hyper::upgrade::on(request).await {
            control.take_host(TokioIo::new(stream), from).await;
        }
    });
    (
        StatusCode::SWITCHING_PROTOCOLS,
        [(header::CONNECTION, "upgrade"), (header::UPGRADE, PROTOCOL)],
    )
        .into_response()
}
