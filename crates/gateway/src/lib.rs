//! The server's listener. A request whose host name is a port link or a cube's goes there, and any
//! other to the API. A host of a cluster is an [`entry`] point to all of these.

mod entry;
mod front;
mod links;
mod listener;
mod tls;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use glac_api::Failure;
use glac_types::Error;
use hyper::{Request, header};

pub use crate::entry::serve_as_host;
pub use crate::front::{serve, stand_by};
pub use crate::listener::{Listener, accept};
pub use crate::tls::Tls;

fn authority(request: &Request<Body>) -> Option<&str> {
    let in_header = || request.headers().get(header::HOST)?.to_str().ok();
    request.uri().authority().map(|authority| authority.as_str()).or_else(in_header)
}

/// An error, as the API would answer with it.
fn refusal(error: Error) -> Response {
    Failure::from(error).into_response()
}
