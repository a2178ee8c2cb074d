//! Giving each request an id, a line in the log and its place in the metrics.

use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderValue, Method, Uri};
use axum::middleware::Next;
use axum::response::Response;
use tracing::{Instrument, Span};

use crate::Shared;

const REQUEST_ID: &str = "x-request-id";

/// Monitoring asks for these all day.
const QUIET: [&str; 2] = ["/healthz", "/metrics"];

/// The status of a call whose client hung up before it was answered, as nginx has it.
const HUNG_UP: u16 = 499;

/// Dropping it logs and counts the call.
struct Call {
    control: Shared,
    span: Span,
    method: Method,
    uri: Uri,
    route: Option<MatchedPath>,
    since: Instant,
    status: u16,
}

pub async fn observe(State(control): State<Shared>, request: Request, next: Next) -> Response {
    let given = request.headers().get(REQUEST_ID).and_then(|id| id.to_str().ok());
    let id = given.filter(|id| is_plain(id)).map(String::from);
    let id = id.unwrap_or_else(|| hex::encode(&glac_types::random_bytes()[..12]));
    // At this level it is attached to whatever else is logged.
    let span = tracing::error_span!("request", request_id = %id, project = tracing::field::Empty);
    let mut call = Call {
        control,
        span: span.clone(),
        method: request.method().clone(),
        uri: request.uri().clone(),
        route: request.extensions().get().cloned(),
        since: Instant::now(),
        status: HUNG_UP,
    };
    let mut response = next.run(request).instrument(span).await;
    call.status = response.status().as_u16();
    response.headers_mut().insert(REQUEST_ID, HeaderValue::try_from(id).expect("it is plain text"));
    response
}

impl Drop for Call {
    fn drop(&mut self) {
        let (Self { control, span, method, uri, status, .. }, took) =
            (&*self, self.since.elapsed());
        // A caller can make up any method, and must not be able to make up a series.
        let usual = [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];
        let method = if usual.contains(method) { method.as_str() } else { "other" };
        let route = self.route.as_ref().map_or("unknown", MatchedPath::as_str);
        control.count_request(method, route, &status.to_string(), took);
        if !(QUIET.contains(&route) && *status == 200) {
            // Without the query, which may hold a token or a file's name.
            let path = &uri.path()[..uri.path().floor_char_boundary(256)];
            let ms = (took.as_secs_f64() * 1e4).round() / 10.0;
            span.in_scope(|| tracing::info!(%method, path, status, ms, "answered"));
        }
    }
}

fn is_plain(id: &str) -> bool {
    (1..=64).contains(&id.len())
        && id.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b))
}
