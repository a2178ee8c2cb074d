//! A registry on loopback that a test can make misbehave.

use std::sync::Arc;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::images::TestImage;

/// A request that the registry got.
#[derive(Clone, Debug)]
pub struct Seen {
    pub host: String,
    /// With its query.
    pub path: String,
    pub authorization: Option<String>,
}

pub struct Registry {
    pub host: String,
    seen: Arc<Mutex<Vec<Seen>>>,
    _server: AbortOnDropHandle<()>,
}

impl Registry {
    pub async fn plain(image: TestImage) -> Self {
        Self::start(image, |_| None).await
    }

    /// Serves `image` under any name and tag, except where `intercept` answers. It ignores `Range`.
    pub async fn start(
        image: TestImage,
        intercept: impl Fn(&Seen) -> Option<Response> + Send + Sync + 'static,
    ) -> Self {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let shared = Arc::new((image, intercept, seen.clone()));
        let app = axum::Router::new().fallback(move |request: Request| {
            let (image, intercept, log) = &*shared;
            let header = |name| request.headers().get(name).map(|v| v.to_str().unwrap().to_owned());
            let seen = Seen {
                host: header("host").unwrap(),
                path: request.uri().to_string(),
                authorization: header("authorization"),
            };
            log.lock().push(seen.clone());
            let name = seen.path.rsplit('/').next().unwrap();
            let blob =
                || image.blobs.get(if name == "latest" { &*image.top } else { name }).cloned();
            let serve = || blob().ok_or(StatusCode::NOT_FOUND).into_response();
            std::future::ready(intercept(&seen).unwrap_or_else(serve))
        });
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let host = listener.local_addr().unwrap().to_string();
        let server = tokio::spawn(async { axum::serve(listener, app).await.unwrap() });
        Self { host, seen, _server: AbortOnDropHandle::new(server) }
    }

    pub fn reference(&self) -> String {
        format!("{}/team/app", self.host)
    }

    /// The requests so far whose path has `part` in it.
    pub fn seen(&self, part: &str) -> Vec<Seen> {
        self.seen.lock().iter().filter(|seen| seen.path.contains(part)).cloned().collect()
    }
}
