//! Requests to one repository of a registry, with logging in.
//!
//! The first request goes without credentials. A 401 carries a challenge, which is answered once;
//! the answer is kept for later requests until it too gets a 401, as an expired token does.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use reqwest::header::{ACCEPT, AUTHORIZATION, HeaderMap, HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Response, StatusCode, Url};
use serde_json::Value;

use super::challenge::{self, Challenge};
use super::transport::{self, Failure, Transport, read_document};
use crate::credentials::Credentials;
use crate::error::{Error, ErrorKind, Result, quoted};
use crate::manifest;
use crate::reference::Reference;

/// A registry that trickles bytes never trips the stall timeout.
const DOCUMENT_TIMEOUT: Duration = Duration::from_secs(60);
/// Short, because a caller with a cached copy is waiting to fall back on it.
const DOCUMENT_BACKOFF_MS: [u64; 3] = [50, 200, 800];

#[derive(Debug)]
pub struct Repository {
    transport: Transport,
    /// Ends in `/v2/`.
    api: Url,
    name: String,
    credentials: Option<Credentials>,
    authorization: Mutex<Option<HeaderValue>>,
}

impl Repository {
    pub async fn open(reference: &Reference, credentials: Option<&Credentials>) -> Result<Self> {
        let url = |scheme| {
            Url::parse(&format!("{scheme}://{}/v2/", reference.authority()))
                .map_err(|error| Error::invalid(format!("the registry's address is bad: {error}")))
        };
        let (plain, secure) = (url("http")?, url("https")?);
        let transport = Transport::new(&secure);
        let api = if transport::is_loopback(&secure) {
            // A TLS server answers plain HTTP with a 400, or hangs up.
            let suspect = match transport.get(plain.clone(), HeaderMap::new()).await {
                Ok(response) => response.status() == StatusCode::BAD_REQUEST,
                Err(failure) if failure.fleeting || plain.port().is_none() => true,
                Err(failure) => return Err(failure.error),
            };
            let tls = suspect && transport.get(secure.clone(), HeaderMap::new()).await.is_ok();
            if tls { secure } else { plain }
        } else {
            secure
        };
        let (name, credentials) = (reference.repository().into(), credentials.cloned());
        Ok(Self { transport, api, name, credentials, authorization: Mutex::default() })
    }

    /// Fetches a manifest or a config, with retries.
    pub async fn document(&self, path: &str) -> Result<Vec<u8>> {
        let accept = HeaderValue::from_static(manifest::MEDIA_TYPES);
        let mut backoff = DOCUMENT_BACKOFF_MS.into_iter();
        loop {
            let headers = HeaderMap::from_iter([(ACCEPT, accept.clone())]);
            let attempt = async { read_document(self.get(path, headers).await?).await };
            let failure = match tokio::time::timeout(DOCUMENT_TIMEOUT, attempt).await {
                Ok(Ok(body)) => return Ok(body),
                Ok(Err(failure)) => failure,
                Err(_) => return Err(transport::unreachable("it answers too slowly")),
            };
            match backoff.next().filter(|_| failure.fleeting) {
                Some(wait) => tokio::time::sleep(Duration::from_millis(wait)).await,
                None => return Err(failure.error),
            }
        }
    }

    /// One attempt at `path` under the repository. Any status but success is a failure.
    pub async fn get(&self, path: &str, headers: HeaderMap) -> Result<Response, Failure> {
        let mut url = self.api.clone();
        url.set_path(&format!("/v2/{}/{path}", self.name));
        let send = || {
            let mut headers = headers.clone();
            headers.extend(self.authorization.lock().clone().map(|value| (AUTHORIZATION, value)));
            self.transport.get(url.clone(), headers)
        };
        let mut response = send().await?;
        // A host reached by a redirect does not get to ask for the registry's credentials.
        if response.status() == StatusCode::UNAUTHORIZED
            && response.url().origin() == self.api.origin()
            && let Some(answer) = self.answer(response.headers()).await?
        {
            *self.authorization.lock() = Some(answer);
            response = send().await?;
        }
        self.successful(response).await
    }

    async fn answer(&self, headers: &HeaderMap) -> Result<Option<HeaderValue>, Failure> {
        let offered: Vec<_> =
            headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|v| v.to_str().ok()).collect();
        match challenge::parse(&offered.join(",")) {
            Some(Challenge::Bearer { realm, service }) => {
                self.token(&realm, service).await.map(Some)
            }
            Some(Challenge::Basic) => Ok(self.basic()),
            None => Ok(None),
        }
    }

    fn basic(&self) -> Option<HeaderValue> {
        let Credentials { username, password } = self.credentials.as_ref()?;
        secret(&format!("Basic {}", BASE64_STANDARD.encode(format!("{username}:{password}"))))
    }

    async fn token(&self, realm: &str, service: Option<String>) -> Result<HeaderValue, Failure> {
        let broken = || {
            let realm = quoted(realm);
            let message = format!("the token service {realm} gave no token; tell its operator");
            Failure::from(Error::new(ErrorKind::Unreachable, message))
        };
        let mut url = Url::parse(realm).map_err(|_| broken())?;
        url.query_pairs_mut()
            .extend_pairs(service.map(|service| ("service", service)))
            .append_pair("scope", &format!("repository:{}:pull", self.name));
        let headers = self.basic().map(|value| (AUTHORIZATION, value)).into_iter().collect();
        let response = self.successful(self.transport.get(url, headers).await?).await?;
        let body: Value =
            serde_json::from_slice(&read_document(response).await?).map_err(|_| broken())?;
        ["token", "access_token"]
            .iter()
            .find_map(|key| body[key].as_str().filter(|token| !token.is_empty()))
            .and_then(|token| secret(&format!("Bearer {token}")))
            .ok_or_else(broken)
    }

    async fn successful(&self, response: Response) -> Result<Response, Failure> {
        let status = response.status();
        let (kind, remedy) = match status.as_u16() {
            200..300 => return Ok(response),
            401 | 403 if self.credentials.is_some() => (
                ErrorKind::Denied,
                "check the username and password in image_pull_secret, and the image's name",
            ),
            401 | 403 => (
                ErrorKind::Denied,
                "check the image's name, and give image_pull_secret if it is private",
            ),
            404 => (ErrorKind::NotFound, "check the image's name and its tag or digest"),
            429 => (ErrorKind::Unreachable, "try later, or log in with image_pull_secret"),
            408 | 500.. => (ErrorKind::Unreachable, "try again later"),
            _ => (ErrorKind::Invalid, "check that the reference names an OCI registry"),
        };
        let body = read_document(response).await.unwrap_or_default();
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let said =
            body["errors"][0]["message"].as_str().filter(|said| !self.reveals_password(said));
        let said = said.map(|said| format!(" ({})", quoted(said))).unwrap_or_default();
        Err(Failure {
            error: Error::new(kind, format!("the registry answered {status}{said}; {remedy}")),
            fleeting: kind == ErrorKind::Unreachable,
        })
    }

    fn reveals_password(&self, text: &str) -> bool {
        let password = self.credentials.as_ref().map(|login| &login.password);
        password.is_some_and(|password| !password.is_empty() && text.contains(password))
    }
}

/// A header value that `Debug` hides.
fn secret(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}
