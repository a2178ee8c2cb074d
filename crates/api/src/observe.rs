//! Giving each request an id, a line in the log and its place in the metrics.

use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderValue, Method};
use axum::middleware::Next;
use axum::response::Response;
use tracing::Instrument;

use crate::Shared;

const REQUEST_ID: &str = "x-request-id";

/// Monitoring asks for these all day.
const QUIET: [&str; 2] = ["/healthz", "/metrics"];

pub async fn observe(State(control): State<Shared>, request: Request, next: Next) -> Response {
    let given = request.headers().get(REQUEST_ID).and_then(|id| id.to_str().ok());
    let id = given.filter(|id| is_plain(id)).map(String::from);
    let id = id.unwrap_or_else(|| hex::encode(&glac_types::random_bytes()[..12]));
    let route = request.extensions().get::<MatchedPath>().cloned();
    let (method, uri, since) = (request.method().clone(), request.uri().clone(), Instant::now());

    // At this level it is attached to whatever else is logged.
    let span = tracing::error_span!("request", request_id = %id, project = tracing::field::Empty);
    let mut response = next.run(request).instrument(span.clone()).await;
    let (status, took) = (response.status(), since.elapsed());

    // A caller can make up any method, and must not be able to make up a series.
    let usual = [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];
    let counted = if usual.contains(&method) { method.as_str() } else { "other" };
    let route = route.as_ref().map_or("unknown", MatchedPath::as_str);
    control.count_request(counted, route, status.as_str(), took);
    if !(QUIET.contains(&route) && status.is_success()) {
        // Without the query, which may hold a token or a file's name.
        let path = &uri.path()[..uri.path().floor_char_boundary(256)];
        let (status, ms) = (status.as_u16(), (took.as_secs_f64() * 1e4).round() / 10.0);
        span.in_scope(|| tracing::info!(method = %counted, path, status, ms, "answered"));
    }
    response.headers_mut().insert(REQUEST_ID, HeaderValue::try_from(id).expect("it is plain text"));
    response
}

fn is_plain(id: &str) -> bool {
    (1..=64).contains(&id.len())
        && id.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b))
}
