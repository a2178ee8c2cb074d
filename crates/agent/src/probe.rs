//! Asking a service in this guest whether it is ready.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use glac_protocol::message::{Fault, Probe};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::fault::{describe, invalid};
use crate::relay::connect;

/// A service that is still starting may take a request and never answer it.
const PATIENCE: Duration = Duration::from_secs(10);

/// The most of an answer that is read, so that the service is not cut off in the middle of a page.
const LONGEST_ANSWER: u64 = 1 << 20;

pub async fn probe(Probe { port, path }: Probe) -> Result<(), Fault> {
    let attempt = async {
        let addresses: [SocketAddr; 2] =
            [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
        let stream = connect(&addresses).await.ok();
        let mut stream = stream.ok_or_else(|| format!("nothing listens on port {port}"))?;
        let Some(path) = &path else { return Ok(()) };
        match get(&mut stream, port, path).await {
            Ok(..400) => Ok(()),
            Ok(status) => Err(format!("GET {path} on port {port} answers {status}")),
            Err(error) => Err(format!("GET {path} on port {port} fails: {}", describe(&error))),
        }
    };
    let outcome = tokio::time::timeout(PATIENCE, attempt).await;
    outcome.unwrap_or_else(|_| Err(format!("port {port} does not answer"))).map_err(invalid)
}

/// Gives the status of the answer.
async fn get(stream: &mut TcpStream, port: u16, path: &str) -> io::Result<u16> {
    let request =
        format!("GET {path} HTTP/1.1\r\nHost: localhost:{port}\r\nConnection: close\r\n\r\n");
    stream.write_all(request.as_bytes()).await?;
    let mut start = [0; "HTTP/1.1 200".len()];
    stream.read_exact(&mut start).await?;
    let (mut rest, mut nowhere) = (stream.take(LONGEST_ANSWER), tokio::io::sink());
    let _ = tokio::time::timeout(Duration::from_secs(1), tokio::io::copy(&mut rest, &mut nowhere))
        .await;
    let status =
        start.strip_prefix(b"HTTP/").and_then(|rest| str::from_utf8(&rest[4..]).ok()?.parse().ok());
    status.ok_or_else(|| io::Error::other("the answer is not HTTP"))
}
