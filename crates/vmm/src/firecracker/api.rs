//! Firecracker's control protocol: HTTP with JSON, on a Unix socket.

use std::time::Duration;

use anyhow::{Context, bail};
use http_body_util::{BodyExt, Limited};
use hyper::{Method, Request};
use hyper_util::rt::TokioIo;
use serde_json::Value;

use crate::run_dir::{RunDir, Socket};

/// A guest that has taken over its VMM writes the answers.
const LONGEST_ANSWER: usize = 64 << 10;

/// Pausing waits for the disks, which may be slow but must not hang the caller for ever.
const PATIENCE: Duration = Duration::from_secs(60);

/// The slowest that memory is expected to be saved or loaded.
const BYTES_A_SECOND: u64 = 20 << 20;

#[derive(Debug, Clone, Copy)]
pub struct Api<'a> {
    dir: &'a RunDir,
    patience: Duration,
}

impl<'a> Api<'a> {
    pub fn new(dir: &'a RunDir) -> Self {
        Self { dir, patience: PATIENCE }
    }

    /// For a call that may have to move this much memory.
    pub fn moving(self, bytes: u64) -> Self {
        Self { patience: PATIENCE + Duration::from_secs(bytes / BYTES_A_SECOND), ..self }
    }

    pub async fn get(self, path: &str) -> anyhow::Result<()> {
        self.call(Method::GET, path, String::new()).await
    }

    pub async fn put(self, path: &str, body: Value) -> anyhow::Result<()> {
        self.call(Method::PUT, path, body.to_string()).await
    }

    pub async fn patch(self, path: &str, body: Value) -> anyhow::Result<()> {
        self.call(Method::PATCH, path, body.to_string()).await
    }

    /// Each has a connection of its own, so that one which is given up confuses no other.
    async fn call(self, method: Method, path: &str, body: String) -> anyhow::Result<()> {
        let request = Request::builder().method(&method).uri(path).body(body)?;
        let exchange = async {
            let stream = TokioIo::new(self.dir.connect(Socket::Control).await?);
            let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
            let answer = async move {
                let (head, body) = sender.send_request(request).await?.into_parts();
                let body = Limited::new(body, LONGEST_ANSWER).collect().await;
                anyhow::Ok((head.status, body.map_err(anyhow::Error::from_boxed)?.to_bytes()))
            };
            tokio::join!(answer, connection).0
        };
        let answer = tokio::time::timeout(self.patience, exchange).await;
        let answer = answer.with_context(|| format!("the VMM did not answer {method} {path}"))?;
        let (status, body) = answer.context("the VMM has exited")?;
        if !status.is_success() {
            let fault: Value = serde_json::from_slice(&body).unwrap_or_default();
            let reason = fault["fault_message"].as_str().unwrap_or(status.as_str());
            bail!("the VMM refused {method} {path}: {reason}");
        }
        Ok(())
    }
}
