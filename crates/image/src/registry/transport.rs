//! HTTP for a registry: which URLs may be asked, and where credentials may go.
//!
//! A registry names further URLs, in redirects and as its token service. Each must be HTTPS,
//! except that a registry on loopback may name loopback. There, as plain HTTP is allowed anyway,
//! certificates are not checked.

use std::error::Error as _;
use std::net::IpAddr;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderMap, LOCATION};
use reqwest::{Client, Response, Url, redirect};
use tokio::sync::OnceCell;

use crate::error::{Error, ErrorKind, quoted};
use crate::{limits, manifest};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 10;

/// A failed attempt.
#[derive(Debug)]
pub struct Failure {
    pub error: Error,
    /// The registry is there and failed at once, so another attempt costs little and may work.
    pub fleeting: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, fleeting: false }
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let fleeting = !error.is_connect() && !error.is_timeout();
        // A redirect's URL can hold a signature.
        let error = error.without_url();
        let cause = std::iter::successors(error.source(), |&cause| cause.source())
            .last()
            .map_or_else(|| error.to_string(), ToString::to_string);
        Self { error: unreachable(&cause), fleeting }
    }
}

pub fn unreachable(cause: &str) -> Error {
    Error::new(
        ErrorKind::Unreachable,
        format!(
            "the connection to the registry failed ({cause}); \
             check its address and this host's network, then try again"
        ),
    )
}

pub fn is_loopback(url: &Url) -> bool {
    url.host_str().is_some_and(|host| {
        host == "localhost"
            || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}

#[derive(Debug)]
pub struct Transport {
    registry_is_local: bool,
    // Made on first use, since loading the system's certificates costs more than a local request.
    local: OnceCell<Client>,
    public: OnceCell<Client>,
}

impl Transport {
    pub fn new(registry: &Url) -> Self {
        let registry_is_local = is_loopback(registry);
        Self { registry_is_local, local: OnceCell::new(), public: OnceCell::new() }
    }

    /// Follows redirects. Once one leaves the origin, `Authorization` is gone for good.
    pub async fn get(&self, mut url: Url, mut headers: HeaderMap) -> Result<Response, Failure> {
        for _ in 0..=MAX_REDIRECTS {
            let client = self.client(&url).await?;
            let response = client.get(url.clone()).headers(headers.clone()).send().await?;
            let next = (response.headers().get(LOCATION))
                .filter(|_| response.status().is_redirection())
                .and_then(|location| url.join(location.to_str().ok()?).ok());
            let Some(next) = next else { return Ok(response) };
            if next.origin() != url.origin() {
                headers.remove(AUTHORIZATION);
            }
            url = next;
        }
        Err(unreachable("it redirects without end").into())
    }

    fn check(&self, url: &Url) -> Result<(), Error> {
        match (url.scheme(), is_loopback(url)) {
            ("https", false) => Ok(()),
            ("https" | "http", true) if self.registry_is_local => Ok(()),
            _ => Err(Error::invalid(format!(
                "the registry points to {}, which is refused; it must use HTTPS, \
                 and only a registry on loopback may point to loopback",
                quoted(url.origin().ascii_serialization())
            ))),
        }
    }

    async fn client(&self, url: &Url) -> Result<&Client, Error> {
        self.check(url)?;
        let local = is_loopback(url);
        let build = || async {
            let builder = Client::builder()
                .user_agent(concat!("glac/", env!("CARGO_PKG_VERSION")))
                .redirect(redirect::Policy::none())
                .connect_timeout(CONNECT_TIMEOUT)
                .read_timeout(STALL_TIMEOUT);
            if local { builder.no_proxy().tls_danger_accept_invalid_certs(true) } else { builder }
                .build()
        };
        let cell = if local { &self.local } else { &self.public };
        cell.get_or_try_init(build).await.map_err(|error| {
            let cause = error.source().unwrap_or(&error);
            Error::host(format!("cannot set up TLS ({cause}); install ca-certificates"))
        })
    }
}

/// The whole body of a response that should be a small document.
pub async fn read_document(mut response: Response) -> Result<Vec<u8>, Failure> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() as u64 > limits::MAX_DOCUMENT_BYTES {
            return Err(manifest::too_large().into());
        }
    }
    Ok(body)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_loopback_registry_may_use_plain_http_or_loopback() {
        let allowed = |registry: &str, url: &str| {
            Transport::new(&registry.parse().unwrap()).check(&url.parse().unwrap()).is_ok()
        };
        assert!(allowed("https://a.test", "https://cdn.test/x"));
        assert!(!allowed("https://a.test", "http://a.test/x"));
        assert!(!allowed("https://a.test", "https://localhost/x"));
        assert!(!allowed("https://localhost.test", "http://127.0.0.1/x"));
        assert!(allowed("https://localhost:5000", "http://[::1]:5001/x"));
        assert!(allowed("https://127.0.0.2", "https://cdn.test/x"));
        assert!(!allowed("https://127.0.0.1", "http://cdn.test/x"));
        assert!(!allowed("https://127.0.0.1", "file:///x"));
    }
}
