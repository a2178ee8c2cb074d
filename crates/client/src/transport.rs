//! Sending a call and reading its answer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use glac_types::{ErrorBody, ErrorCode, MAX_PAGE, PageQuery};
use reqwest::header::RETRY_AFTER;
use reqwest::{Method, RequestBuilder, Response, StatusCode, redirect};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::root_cause;
use crate::retry::{Repeat, Retry};
use crate::{Error, Result, Settings};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const KEEPALIVE: Duration = Duration::from_secs(15);
const DEFAULT_PATIENCE: Duration = Duration::from_secs(30);

/// A connection pool to one server. Clones share it.
#[derive(Debug, Clone)]
pub struct Client {
    http: reqwest::Client,
    settings: Arc<Settings>,
    server_seen: Arc<AtomicBool>,
    patience: Duration,
}

impl Client {
    pub fn new(settings: Settings) -> Result<Self> {
        // Calls have no deadline, since a command may run for days. Keepalive finds a dead peer.
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("glac/", env!("CARGO_PKG_VERSION")))
            .http1_only()
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .tcp_keepalive(KEEPALIVE)
            // That timeout would also end an upload that a slow command is holding back.
            .tcp_user_timeout(None);
        if settings.is_loopback() {
            builder = builder.no_proxy();
            if settings.url.scheme() == "http" {
                // Loading the system's certificates would cost more than a whole local call.
                builder = builder.tls_certs_only([]);
            }
        }
        let http = builder.build().map_err(|error| {
            Error::Settings(format!("cannot set up the HTTP client: {}", root_cause(&error)))
        })?;
        let (settings, server_seen) = (Arc::new(settings), Arc::default());
        Ok(Self { http, settings, server_seen, patience: DEFAULT_PATIENCE })
    }

    /// Sets how long an outage is waited out. The default is 30 s; zero turns retries off.
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// A request for `/v1/` and these segments, each of which is percent-encoded.
    pub(crate) fn request(&self, method: Method, segments: &[&str]) -> Result<RequestBuilder> {
        // These would vanish from the path, and the call would go to another route.
        if let Some(odd) = segments.iter().find(|segment| matches!(**segment, "" | "." | "..")) {
            return Err(glac_types::Error::not_found(format!("{odd:?} is no id or name")).into());
        }
        Ok(self.request_at(method, ["v1"].iter().chain(segments)))
    }

    pub(crate) fn request_at(
        &self,
        method: Method,
        segments: impl IntoIterator<Item: AsRef<str>>,
    ) -> RequestBuilder {
        let mut url = self.settings.url.clone();
        let mut path = url.path_segments_mut().expect("an HTTP URL has a path");
        path.pop_if_empty().extend(segments);
        drop(path);
        self.http.request(method, url).bearer_auth(&self.settings.key)
    }

    pub(crate) fn retry(&self, repeat: Repeat) -> Retry {
        Retry::new(repeat, self.patience, self.server_seen.load(Ordering::Relaxed))
    }

    /// One attempt, up to the headers of a successful answer.
    pub(crate) async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().await.map_err(|error| {
            let source = root_cause(&error);
            if error.is_connect() {
                Error::Unreachable { url: self.settings.url().into(), source }
            } else {
                Error::Broken(source)
            }
        })?;
        self.server_seen.store(true, Ordering::Relaxed);
        let status = response.status();
        if status.is_success() || status == StatusCode::SWITCHING_PROTOCOLS {
            return Ok(response);
        }
        let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| {
            let seconds = value.to_str().ok()?.parse().ok()?;
            Some(Duration::from_secs(seconds))
        });
        Err(match serde_json::from_slice(&body(response).await?) {
            Ok(ErrorBody { error }) => Error::Api { error, retry_after },
            // A reverse proxy says this while the server behind it restarts.
            Err(_) if matches!(status.as_u16(), 502..=504) => Error::broken(status.to_string()),
            Err(_) => Error::bad_answer(status.to_string()),
        })
    }

    /// One attempt, with its whole answer.
    pub(crate) async fn exchange(&self, request: RequestBuilder) -> Result<Bytes> {
        body(self.send(request).await?).await
    }

    /// Sends a call, as often as `repeat` allows, and reads its JSON answer.
    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        repeat: Repeat,
        request: RequestBuilder,
    ) -> Result<T> {
        decode(&self.fetch(repeat, request).await?)
    }

    /// The same, for an answer that is not JSON.
    pub(crate) async fn fetch(&self, repeat: Repeat, request: RequestBuilder) -> Result<Bytes> {
        let mut retry = self.retry(repeat);
        loop {
            match self.exchange(copy(&request)).await {
                Ok(body) => return Ok(body),
                Err(error) => retry.after(error).await?,
            }
        }
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, segments: &[&str]) -> Result<T> {
        self.call(Repeat::Harmless, self.request(Method::GET, segments)?).await
    }

    pub(crate) async fn patch<T: DeserializeOwned>(
        &self,
        segments: &[&str],
        body: &impl Serialize,
    ) -> Result<T> {
        self.call(Repeat::Harmless, self.request(Method::PATCH, segments)?.json(body)).await
    }

    /// A POST with a new idempotency key, which makes repeating it harmless.
    pub(crate) fn post_once(&self, segments: &[&str]) -> Result<RequestBuilder> {
        let key: String = glac_types::random_bytes().iter().map(|b| format!("{b:02x}")).collect();
        Ok(self.request(Method::POST, segments)?.header("Idempotency-Key", key))
    }

    pub(crate) async fn create<T: DeserializeOwned>(
        &self,
        segments: &[&str],
        body: &impl Serialize,
    ) -> Result<T> {
        self.call(Repeat::Harmless, self.post_once(segments)?.json(body)).await
    }

    /// `not_found` is a success after an attempt whose answer was lost.
    pub(crate) async fn delete(&self, segments: &[&str]) -> Result<()> {
        let request = self.request(Method::DELETE, segments)?;
        let mut retry = self.retry(Repeat::Harmless);
        let mut perhaps_done = false;
        loop {
            match self.exchange(copy(&request)).await {
                Ok(_) => return Ok(()),
                Err(error) if perhaps_done && error.code() == Some(ErrorCode::NotFound) => {
                    return Ok(());
                }
                Err(error) => {
                    perhaps_done |= error.is_in_doubt();
                    retry.after(error).await?;
                }
            }
        }
    }

    /// Reads every page of a list. `split` takes a page apart into its items and the next cursor.
    pub(crate) async fn list<P: DeserializeOwned, T>(
        &self,
        request: RequestBuilder,
        split: impl Fn(P) -> (Vec<T>, Option<String>),
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        let mut page = PageQuery { limit: Some(MAX_PAGE), cursor: None };
        loop {
            let (items, cursor) =
                split(self.call(Repeat::Harmless, copy(&request).query(&page)).await?);
            all.extend(items);
            if cursor.is_none() {
                return Ok(all);
            }
            page.cursor = cursor;
        }
    }
}

pub(crate) fn copy(request: &RequestBuilder) -> RequestBuilder {
    request.try_clone().expect("a streamed body is added only to a copy")
}

pub(crate) fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(Error::bad_answer)
}

pub(crate) async fn next_chunk(response: &mut Response) -> Result<Option<Bytes>> {
    response.chunk().await.map_err(|error| Error::Broken(root_cause(&error)))
}

async fn body(response: Response) -> Result<Bytes> {
    response.bytes().await.map_err(|error| Error::Broken(root_cause(&error)))
}
