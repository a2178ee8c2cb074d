//! The archives that a template copies. E2B names each by a hash of its own, and sends it with no key to
//! a URL that it is given. Both are known only to this server, so after a restart they are sent again.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::routing::{get, put};
use futures_util::StreamExt;
use glac_control::Caller;
use glac_types::{Error, ProjectId, random_bytes};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio_util::io::{ReaderStream, StreamReader};

use super::extract::{Member, text};
use super::transfer::gunzip;
use super::{Answer, Edge, Refusal, Routes};

const KEPT_FOR: Duration = Duration::from_hours(24);
const URL_LASTS: Duration = Duration::from_hours(1);
const MOST_OF_A_PROJECT: usize = 4096;
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

/// By project and hash.
#[derive(Debug, Default)]
pub struct Uploads(Mutex<HashMap<ProjectId, HashMap<String, Upload>>>);

#[derive(Debug)]
struct Upload {
    /// What its URL ends with, and who was given that.
    secret: blake3::Hash,
    caller: Caller,
    asked_at: Instant,
    digest: Option<String>,
}

pub fn routes() -> Routes {
    Routes::new()
        .route("/templates/{id}/files/{hash}", get(offer))
        .route("/v2/uploads/{project}/{hash}/{secret}", put(receive))
}

impl Uploads {
    pub fn digest(&self, caller: &Caller, hash: &str) -> Option<String> {
        self.0.lock().get(caller.project())?.get(hash)?.digest.clone()
    }
}

async fn offer(
    Member(caller): Member,
    State(edge): State<Arc<Edge>>,
    Path((_, hash)): Path<(String, String)>,
    uri: Uri,
    headers: HeaderMap,
) -> Answer<(StatusCode, Json<Value>)> {
    if hash.len() > 128 || !hash.bytes().all(|it| it.is_ascii_alphanumeric()) {
        return Err(Refusal::invalid("that is not a hash"));
    }
    let mut digest = edge.uploads.digest(&caller, &hash);
    if let Some(known) = &digest
        && edge.control.get_upload(&caller, known).await.is_err()
    {
        digest = None;
    }
    let (project, present, mut all) =
        (caller.project().clone(), digest.is_some(), edge.uploads.0.lock());
    let is_kept = |upload: &Upload| upload.asked_at.elapsed() < KEPT_FOR;
    // A project may never ask again, or have been deleted.
    all.retain(|_, theirs| theirs.values().any(is_kept));
    let ours = all.entry(project.clone()).or_default();
    ours.retain(|_, upload| is_kept(upload));
    if ours.len() >= MOST_OF_A_PROJECT {
        let oldest = ours.values().map(|upload| upload.asked_at).min();
        ours.retain(|_, upload| Some(upload.asked_at) != oldest);
    }
    // Another build may be about to use the URL that it has.
    let usable = ours.get(&hash).filter(|upload| upload.asked_at.elapsed() < URL_LASTS);
    let secret = usable.map_or_else(|| random_bytes().into(), |upload| upload.secret);
    let host = uri.authority().map(|it| it.as_str()).or(text(&headers, header::HOST.as_str()));
    let url = format!(
        "{}://{}/v2/uploads/{project}/{hash}/{secret}",
        edge.control.site().scheme(),
        host.unwrap_or_default()
    );
    ours.insert(hash, Upload { secret, caller, asked_at: Instant::now(), digest });
    Ok((StatusCode::CREATED, Json(json!({"present": present, "url": url}))))
}

async fn receive(
    State(edge): State<Arc<Edge>>,
    Path((project, hash, secret)): Path<(String, String, String)>,
    body: Body,
) -> Answer<StatusCode> {
    let find = || {
        let all = edge.uploads.0.lock();
        let upload = all.get(&project.parse().ok()?)?.get(&hash)?;
        let is_valid = upload.secret == blake3::Hash::from_hex(&secret).ok()?
            && upload.asked_at.elapsed() < URL_LASTS;
        is_valid.then(|| upload.caller.clone())
    };
    let caller = find().ok_or_else(|| Error::not_found("this URL has run out; build again"))?;

    // Whether it is compressed is the builder's choice, and nothing else says.
    let (mut rest, mut start) = (StreamReader::new(crate::extract::stream(body)), [0; 2]);
    rest.read_exact(&mut start)
        .await
        .map_err(|why| Refusal::invalid(format!("the archive is cut short: {why}")))?;
    let whole = std::io::Cursor::new(start).chain(rest);
    let archive = if start == GZIP_MAGIC {
        gunzip(whole)
    } else {
        ReaderStream::with_capacity(whole, 64 << 10).boxed()
    };
    let digest = edge.control.add_upload(&caller, archive).await?.digest;
    if let Some(upload) =
        edge.uploads.0.lock().get_mut(caller.project()).and_then(|it| it.get_mut(&hash))
    {
        upload.digest = Some(digest);
    }
    Ok(StatusCode::OK)
}
