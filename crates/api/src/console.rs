//! The console's files. They are built from `console/` and committed, so that Cargo needs no Node.

use std::sync::LazyLock;

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;

use crate::Shared;

/// The page holds a key, so it may run no script but its own, and talk to nobody but this server.
/// xterm.js makes style sheets as it goes.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; \
    img-src 'self' data: blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'";

struct File {
    path: &'static str,
    media_type: &'static str,
    content: &'static [u8],
    tag: String,
}

macro_rules! file {
    ($name:literal, $media_type:literal) => {{
        let content = include_bytes!(concat!("../../../console/dist/", $name));
        let tag = format!("\"{}\"", &blake3::hash(content).to_hex()[..32]);
        File { path: concat!("/console/", $name), media_type: $media_type, content, tag }
    }};
}

static FILES: LazyLock<[File; 4]> = LazyLock::new(|| {
    [
        file!("index.html", "text/html; charset=utf-8"),
        file!("console.js", "text/javascript; charset=utf-8"),
        file!("console.css", "text/css; charset=utf-8"),
        file!("icon.svg", "image/svg+xml"),
    ]
});

pub fn routes() -> Router<Shared> {
    Router::new()
        .route("/", get(Redirect::temporary("/console")))
        .route("/console", get(serve))
        .route("/console/", get(serve))
        .route("/console/{*page}", get(serve))
}

/// Any path that is no file's is a page, which the script draws.
async fn serve(uri: Uri, request: HeaderMap) -> Response {
    let file = FILES.iter().find(|file| file.path == uri.path()).unwrap_or(&FILES[0]);
    let headers = [
        (header::CONTENT_TYPE, file.media_type),
        (header::ETAG, &file.tag),
        (header::CACHE_CONTROL, "no-cache"),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
    ];
    match request.get(header::IF_NONE_MATCH).is_some_and(|tag| *tag == file.tag) {
        true => (StatusCode::NOT_MODIFIED, headers).into_response(),
        false => (headers, file.content).into_response(),
    }
}
