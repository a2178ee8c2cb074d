//! A terminal's WebSocket, joined again from its position whenever it breaks.
//!
//! Output arrives exactly once. A key arrives at most once: one that is under way when the
//! connection breaks is not sent again.

use std::future::pending;

use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use glac_types::{ExecId, Exit, Stream, TtyControl, TtyEvent, TtyQuery, TtySize};
use reqwest::header::{CONNECTION, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE};
use reqwest::{Method, RequestBuilder, Upgraded};
use tokio::sync::{mpsc, watch};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_tungstenite::tungstenite::{self, Message};

use crate::retry::{Repeat, Retry};
use crate::transport::{copy, decode};
use crate::{Client, Error, Output, Result};

type Socket = WebSocketStream<Upgraded>;

/// The caller's end of a terminal.
#[derive(Debug)]
pub struct Terminal {
    /// The position in the output to start from.
    pub offset: u64,
    /// Sent on each joining and each change.
    pub size: watch::Receiver<TtySize>,
    pub keys: mpsc::Receiver<Vec<u8>>,
    /// Output is discarded if the receiver has gone.
    pub screen: mpsc::Sender<Output>,
}

impl Client {
    /// Connects a terminal until its command ends. Cancelling this leaves the command running.
    pub async fn attach(&self, sandbox: &str, exec: &ExecId, terminal: Terminal) -> Result<Exit> {
        let Terminal { mut offset, mut size, mut keys, screen } = terminal;
        let request = self.exec_request(Method::GET, sandbox, exec, Some("tty"))?;
        let mut retry = self.retry(Repeat::Harmless);
        loop {
            let session = async {
                let socket = self
                    .upgrade(copy(&request).query(&TtyQuery { offset, sandbox_token: None }))
                    .await?;
                let (sink, stream) = socket.split();
                // A write fails when the server has closed, perhaps after saying how the command
                // ended. So only the reading half decides how the session ends.
                let typing = async {
                    let _ = type_into(sink, &mut size, &mut keys).await;
                    pending().await
                };
                tokio::select! {
                    end = show(stream, &mut offset, &screen, &mut retry) => end,
                    never = typing => never,
                }
            };
            match session.await {
                Ok(exit) => return Ok(exit),
                Err(error) => retry.after(error).await?,
            }
        }
    }

    /// Opens the socket through the HTTP client, so that it has the same TLS, proxy and errors.
    async fn upgrade(&self, request: RequestBuilder) -> Result<Socket> {
        let request = request
            .header(CONNECTION, "Upgrade")
            .header(UPGRADE, "websocket")
            .header(SEC_WEBSOCKET_VERSION, "13")
            .header(SEC_WEBSOCKET_KEY, generate_key());
        let stream = self.send(request).await?.upgrade().await.map_err(Error::broken)?;
        Ok(WebSocketStream::from_raw_socket(stream, Role::Client, None).await)
    }
}

async fn type_into(
    mut sink: SplitSink<Socket, Message>,
    size: &mut watch::Receiver<TtySize>,
    keys: &mut mpsc::Receiver<Vec<u8>>,
) -> Result<(), tungstenite::Error> {
    let resize = |size: &mut watch::Receiver<TtySize>| {
        let control = TtyControl { resize: *size.borrow_and_update() };
        Message::text(serde_json::to_string(&control).expect("a size can be written as JSON"))
    };
    sink.send(resize(size)).await?;
    loop {
        let message = tokio::select! {
            biased;
            Ok(()) = size.changed() => resize(size),
            Some(keys) = keys.recv() => Message::binary(keys),
            else => return Ok(()),
        };
        sink.send(message).await?;
    }
}

async fn show(
    mut stream: SplitStream<Socket>,
    offset: &mut u64,
    screen: &mpsc::Sender<Output>,
    retry: &mut Retry,
) -> Result<Exit> {
    while let Some(message) = stream.next().await {
        let (len, output) = match message.map_err(Error::broken)? {
            Message::Binary(data) => (data.len() as u64, Output::Data(Stream::Stdout, data.into())),
            Message::Text(text) => match decode(text.as_bytes()) {
                Ok(TtyEvent::Dropped(len)) => (len, Output::Dropped(len)),
                Ok(TtyEvent::Exit(exit)) => return Ok(exit),
                Ok(TtyEvent::Error(error)) => return Err(error.into()),
                // A newer server may have more to tell.
                Err(_) => continue,
            },
            _ => continue,
        };
        *offset = offset.saturating_add(len);
        retry.progressed();
        let _ = screen.send(output).await;
    }
    Err(Error::broken("the terminal closed before its command ended"))
}
