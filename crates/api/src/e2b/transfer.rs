//! Reading and writing files, and asking whether a sandbox runs.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_compression::tokio::bufread::GzipDecoder;
use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::Response;
use axum::routing::get;
use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use glac_types::{Entry, MAX_JSON_BYTES, Scope};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::AsyncBufRead;
use tokio_util::io::{ReaderStream, StreamReader};

use super::extract::{Guest, Query, text};
use super::signatures::Signed;
use super::{Answer, Edge, Refusal, Routes};
use crate::download;

pub type Pieces = BoxStream<'static, io::Result<Bytes>>;

pub fn routes() -> Routes {
    Routes::new().route("/health", get(health)).route("/files", get(read).post(write))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Place {
    path: String,
    username: String,
    signature: Option<String>,
    signature_expiration: Option<i64>,
}

async fn health(State(edge): State<Arc<Edge>>, headers: HeaderMap) -> Answer<StatusCode> {
    Guest::named_in(&edge, &headers, Scope::Files).await.map(|_| StatusCode::NO_CONTENT)
}

async fn read(
    State(edge): State<Arc<Edge>>,
    Query(place): Query<Place>,
    headers: HeaderMap,
) -> Answer<Response> {
    let guest = admit(&edge, &place, "read", &headers).await?;
    Ok(download::respond(guest.files().await?.open(&guest.path(&place.path)).await?, &headers))
}

async fn write(
    State(edge): State<Arc<Edge>>,
    Query(place): Query<Place>,
    headers: HeaderMap,
    body: Body,
) -> Answer<Json<Vec<Value>>> {
    let guest = admit(&edge, &place, "write", &headers).await?;
    if headers.keys().any(|name| name.as_str().starts_with("x-metadata-")) {
        return Err(Refusal::unsupported("`metadata` of files"));
    }
    let body = match text(&headers, header::CONTENT_ENCODING.as_str()) {
        None | Some("identity") => crate::extract::stream(body).boxed(),
        Some("gzip") => gunzip(StreamReader::new(crate::extract::stream(body))),
        Some(other) => return Err(Refusal::unsupported(format!("encoding {other:.80?}"))),
    };
    let files = guest.files().await?;
    let store = async |path: &str, content: Pieces| {
        if path.is_empty() {
            return Err(Refusal::invalid(
                "the file has no path; give one in the query, or as its name",
            ));
        }
        let Entry { name, path, .. } = files.write(&guest.path(path), None, None, content).await?;
        Ok(json!({"name": name, "type": "file", "path": path}))
    };

    let kind = text(&headers, header::CONTENT_TYPE.as_str()).unwrap_or_default();
    let Ok(boundary) = multer::parse_boundary(kind) else {
        return Ok(Json(vec![store(&place.path, body).await?]));
    };
    let (unread, mut written) = (Arc::new(AtomicUsize::new(0)), Vec::new());
    let mut parts = multer::Multipart::new(paced(body, unread.clone()), boundary);
    while let Some(part) = parts.next_field().await.map_err(unreadable)? {
        // A path in the query is the only one, which is what a signature allows.
        let path = match (place.path.as_str(), part.name()) {
            ("", Some("file")) => part.file_name().unwrap_or_default().to_owned(),
            (path, Some("file")) if written.is_empty() => path.into(),
            (_, Some("file")) => {
                return Err(Refusal::invalid("a `path` in the query is for one file"));
            }
            _ => continue,
        };
        let unread = unread.clone();
        let content = part.inspect(move |_| unread.store(0, Ordering::Relaxed));
        written.push(store(&path, content.map_err(io::Error::other).boxed()).await?);
    }
    Ok(Json(written))
}

fn unreadable(error: multer::Error) -> Refusal {
    match error {
        multer::Error::StreamReadFailed(cause) => Refusal::invalid(cause),
        error => Refusal::invalid(error),
    }
}

pub fn gunzip(compressed: impl AsyncBufRead + Send + 'static) -> Pieces {
    ReaderStream::with_capacity(GzipDecoder::new(compressed), 64 << 10).boxed()
}

/// Waits before each piece, and before the end. The parser of forms takes all that is ready, however
/// much, and refuses a form whose first piece comes together with its end. It also keeps all that is no
/// file's content, so that is counted in `unread`.
fn paced(pieces: Pieces, unread: Arc<AtomicUsize>) -> Pieces {
    let next = async |mut pieces: Pieces| {
        tokio::task::yield_now().await;
        Some((pieces.next().await?, pieces))
    };
    let count = move |piece: io::Result<Bytes>| {
        let (piece, why) =
            (piece?, "the form has over 4 MiB that is no file's; is its boundary right?");
        let is_within = unread.fetch_add(piece.len(), Ordering::Relaxed) <= MAX_JSON_BYTES;
        is_within.then_some(piece).ok_or_else(|| io::Error::other(why))
    };
    stream::unfold(pieces, next).map(count).boxed()
}

async fn admit(
    edge: &Arc<Edge>,
    place: &Place,
    operation: &str,
    headers: &HeaderMap,
) -> Answer<Guest> {
    let Place { path, username: user, signature, signature_expiration } = place;
    let Some(signature) = signature else {
        let guest = Guest::named_in(edge, headers, Scope::Files).await?;
        return Ok(if user.is_empty() { guest } else { Guest { user: user.clone(), ..guest } });
    };
    let url = Signed { path, operation, user, expires_at: *signature_expiration, signature };
    let (id, token) = edge.signers.find(&edge.control, &url).await?;
    Guest::open(edge, id.as_str(), &token, Scope::Files, Some(user.clone())).await
}
