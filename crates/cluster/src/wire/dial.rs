//! Finding the control plane that is active.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use glac_types::{Error, ErrorBody, ErrorCode};
use reqwest::{Client, StatusCode, header};

use super::channel::Duplex;
use super::secure::JoinKey;

pub const PATH: &str = "/cluster";
pub const PROTOCOL: &str = "glac-cluster";

const PATIENCE: Duration = Duration::from_secs(3);

/// Tries all at once. If none will do, the error is `standby` if any has said that.
pub async fn dial(urls: &[String], key: &JoinKey) -> Result<Box<dyn Duplex>, Error> {
    let mut attempts = FuturesUnordered::from_iter(urls.iter().map(async |url| {
        let attempt = tokio::time::timeout(PATIENCE, upgrade(url, key)).await;
        (url, attempt.unwrap_or_else(|_| Err(anyhow::anyhow!("it does not answer"))))
    }));
    let (mut code, mut reasons) = (ErrorCode::NodeUnavailable, Vec::new());
    while let Some((url, attempt)) = attempts.next().await {
        let error = match attempt {
            Ok(stream) => return Ok(stream),
            Err(error) => error,
        };
        if error.downcast_ref().is_some_and(|it: &Error| it.code == ErrorCode::Standby) {
            code = ErrorCode::Standby;
        }
        reasons.push(format!("{url}: {}", error.root_cause()));
    }
    reasons.sort();
    Err(Error::new(code, reasons.join("; ")))
}

async fn upgrade(url: &str, key: &JoinKey) -> anyhow::Result<Box<dyn Duplex>> {
    let mut client = Client::builder().http1_only().no_proxy();
    if url.starts_with("http://") {
        // Reading the machine's certificates takes longer than all the rest.
        client = client.tls_certs_only([]);
    }
    let request = client.build()?.get(format!("{url}{PATH}")).header(header::CONNECTION, "upgrade");
    let response = request.header(header::UPGRADE, PROTOCOL).send().await?;
    match response.status() {
        StatusCode::SWITCHING_PROTOCOLS => {
            Ok(Box::new(key.connect(response.upgrade().await?).await?))
        }
        StatusCode::SERVICE_UNAVAILABLE => Err(response.json::<ErrorBody>().await?.error.into()),
        status => anyhow::bail!("it answers {status}, so it was not started with `--role control`"),
    }
}
