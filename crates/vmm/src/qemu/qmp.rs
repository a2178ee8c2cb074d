//! QEMU's control protocol: lines of JSON, with events mixed among the replies.

use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, bail};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Interest};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinSet;

use crate::passing;

/// A guest that has taken over its VMM writes these lines.
const LONGEST_LINE: u64 = 64 << 10;

/// Pausing waits for the disks, which may be slow but must not hang the caller for ever.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub struct Qmp {
    channel: Mutex<(OwnedWriteHalf, mpsc::Receiver<Value>)>,
    next_id: AtomicU64,
    _reader: JoinSet<()>,
}

impl Qmp {
    /// `on_event` is given each event's name and data.
    pub async fn connect(
        stream: UnixStream,
        on_event: impl Fn(&str, &Value) + Send + 'static,
    ) -> anyhow::Result<Self> {
        let (reader, writer) = stream.into_split();
        let (replies, receiver) = mpsc::channel(1);
        let mut tasks = JoinSet::new();
        tasks.spawn(read(reader, replies, on_event));
        // A reply meant for the previous server may still arrive, so ids must differ from its.
        let next_id = AtomicU64::new(u64::from(std::process::id()) << 24);
        let qmp = Self { channel: Mutex::new((writer, receiver)), next_id, _reader: tasks };
        qmp.execute("qmp_capabilities", json!({})).await?;
        Ok(qmp)
    }

    pub async fn execute(&self, command: &str, arguments: Value) -> anyhow::Result<Value> {
        self.execute_with(command, arguments, None).await
    }

    pub async fn execute_with(
        &self,
        command: &str,
        arguments: Value,
        descriptor: Option<BorrowedFd<'_>>,
    ) -> anyhow::Result<Value> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let request = json!({"execute": command, "arguments": arguments, "id": id}).to_string();
        let exchange = async {
            let (writer, replies) = &mut *self.channel.lock().await;
            if let Some(descriptor) = descriptor {
                let socket = writer.as_ref();
                socket.async_io(Interest::WRITABLE, || passing::send(socket, descriptor)).await?;
            }
            writer.write_all(request.as_bytes()).await.context("the VMM has exited")?;
            while let Some(mut reply) = replies.recv().await {
                if reply["id"] != id {
                    continue;
                }
                if let Some(reason) = reply["error"]["desc"].as_str() {
                    bail!("the VMM refused {command}: {reason}");
                }
                return Ok(reply["return"].take());
            }
            bail!("the VMM has exited")
        };
        let answer = tokio::time::timeout(PATIENCE, exchange).await;
        answer.with_context(|| format!("the VMM did not answer {command}"))?
    }
}

async fn read(
    reader: OwnedReadHalf,
    replies: mpsc::Sender<Value>,
    on_event: impl Fn(&str, &Value),
) {
    let mut reader = BufReader::with_capacity(1024, reader);
    let mut line = Vec::new();
    while let Ok(1..) = (&mut reader).take(LONGEST_LINE).read_until(b'\n', &mut line).await {
        let message: Value = serde_json::from_slice(&line).unwrap_or_default();
        line.clear();
        if let Some(event) = message["event"].as_str() {
            on_event(event, &message["data"]);
        } else if message.get("id").is_some() && replies.send(message).await.is_err() {
            return;
        }
    }
}
