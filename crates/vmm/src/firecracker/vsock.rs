//! Reaching the agent. Firecracker shows a guest's vsock ports as one Unix socket:
//!
//! ```text
//! host    CONNECT PORT\n
//! VMM     OK NUMBER\n       or it closes the connection, if the guest is not listening yet
//! ```

use std::io;
use std::time::Duration;

use glac_protocol::VSOCK_PORT;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use crate::run_dir::{RunDir, Socket};

const RETRY_AFTER: Duration = Duration::from_millis(5);
const LONGEST_ANSWER: usize = "OK 4294967295\n".len();

/// Waits for as long as the VMM lives. The caller sets the deadline.
pub async fn connect_agent(dir: &RunDir) -> io::Result<UnixStream> {
    loop {
        let mut stream = dir.connect(Socket::Agent).await?;
        if knock(&mut stream).await.is_ok() {
            return Ok(stream);
        }
        tokio::time::sleep(RETRY_AFTER).await;
    }
}

async fn knock(stream: &mut UnixStream) -> io::Result<()> {
    stream.write_all(format!("CONNECT {VSOCK_PORT}\n").as_bytes()).await?;
    // A byte at a time, since what follows is the agent's.
    for _ in 0..LONGEST_ANSWER {
        if stream.read_u8().await? == b'\n' {
            return Ok(());
        }
    }
    Err(io::ErrorKind::InvalidData.into())
}
