//! Glac's HTTP API. It translates and authorises; the control plane decides.
//!
//! Each route is declared once, beside its handler, and that gives both the router and the OpenAPI
//! document. A handler's doc comment is its description there.

mod abandon;
mod answer;
mod console;
mod cors;
mod download;
mod e2b;
mod extract;
mod linger;
mod mcp;
mod observe;
mod openapi;
mod routes;

use std::sync::Arc;

use axum::Router;
use axum::http::{Method, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use glac_control::Control;
use glac_types::{Error, ErrorCode};

pub use crate::answer::Failure;
pub use crate::e2b::{E2B_PORTS, E2B_SANDBOX_HEADER};

type Shared = Arc<Control>;

pub fn router(control: Arc<Control>) -> Router {
    let document = bytes::Bytes::from(openapi_json());
    let json = [(header::CONTENT_TYPE, "application/json")];
    Router::from(routes::all())
        .route("/openapi.json", get((json, document)))
        .route("/mcp", any(mcp::serve))
        .merge(console::routes())
        .merge(e2b::routes(control.clone()))
        .fallback(no_such_route)
        .method_not_allowed_fallback(no_such_method)
        .layer(axum::middleware::map_request(linger::wrap))
        .layer(axum::middleware::from_fn_with_state(control.clone(), observe::observe))
        .layer(axum::middleware::from_fn(cors::allow_any_origin))
        .with_state(control)
}

/// The OpenAPI document.
pub fn openapi_json() -> String {
    let document = openapi::complete(routes::all().into_openapi());
    document.to_pretty_json().expect("the document is plain data") + "\n"
}

async fn no_such_route(method: Method, uri: Uri) -> Response {
    let message = format!("there is no route {}; /openapi.json lists them", uri.path());
    e2b::refuse(&method, &uri)
        .unwrap_or_else(|| Failure::from(Error::not_found(message)).into_response())
}

async fn no_such_method(method: Method, uri: Uri) -> Failure {
    let message = format!("{} does not take {method}; /openapi.json lists what does", uri.path());
    Error::new(ErrorCode::MethodNotAllowed, message).into()
}
