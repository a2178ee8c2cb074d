//! Terminals, over WebSocket. The command knows nothing of its sockets, so they can come and go.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::response::Response;
use futures_util::stream::{self, SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use glac_control::Command;
use glac_types::{Error, ErrorCode, OutputLine, TtyControl, TtyEvent, TtyQuery, parse_request};
use tokio::time::timeout;
use utoipa_axum::routes;

use super::{InCommand, Routes};
use crate::Shared;
use crate::answer::Answer;
use crate::extract::{Path, Query, TtyAuth};

/// Keeps proxies from dropping a quiet terminal, and finds a client that has vanished.
const PING_EVERY: Duration = Duration::from_secs(20);

const LARGEST_MESSAGE: usize = 1 << 20;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(attach_terminal))
}

/// Attach to a terminal
///
/// A WebSocket, for a command that was started with `tty`. Binary frames carry input and output.
/// Text frames carry a `TtyControl` in and a `TtyEvent` out. Attaching does not wake the sandbox,
/// and a key does.
#[utoipa::path(get, path = "/v1/sandboxes/{id}/exec/{exec}/tty", tag = "commands",
    params(InCommand, TtyQuery), responses((status = SWITCHING_PROTOCOLS)))]
async fn attach_terminal(
    TtyAuth(caller): TtyAuth,
    State(control): State<Shared>,
    Path(at): Path<InCommand>,
    Query(TtyQuery { offset, .. }): Query<TtyQuery>,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Answer<Response> {
    let command = control.command(&caller, &at.id, &at.exec).await?;
    if command.as_found().tty.is_none() {
        let message = "was started without `tty`; use its /output and /stdin instead";
        return Err(Error::invalid_field("exec", message).into());
    }
    let upgrade =
        upgrade.map_err(|refusal| Error::invalid_field("Upgrade", refusal.body_text()))?;
    let upgrade = upgrade.max_message_size(LARGEST_MESSAGE).read_buffer_size(4096);
    Ok(upgrade.on_upgrade(move |socket| relay(socket, command, offset)))
}

async fn relay(socket: WebSocket, command: Arc<Command>, offset: u64) {
    let (mut sender, mut receiver) = socket.split();
    let last = tokio::select! {
        last = send_output(&mut sender, command.clone(), offset) => last,
        refusal = take_input(&mut receiver, &command) => refusal.map(TtyEvent::Error),
    };
    let goodbye = async {
        if let Some(last) = last {
            sender.send(text(&last)).await?;
        }
        sender
            .send(Message::Close(Some(CloseFrame { code: close_code::NORMAL, reason: "".into() })))
            .await?;
        // Closing with input unread would reset the connection, and could lose the last frames.
        while let Some(Ok(_)) = receiver.next().await {}
        Ok::<_, axum::Error>(())
    };
    let _ = timeout(PING_EVERY, goodbye).await;
}

/// Gives the command's end, or `None` if the client goes first.
async fn send_output(
    sender: &mut SplitSink<WebSocket, Message>,
    command: Arc<Command>,
    offset: u64,
) -> Option<TtyEvent> {
    let mut lines = pin!(command.output(offset, true));
    loop {
        let message = match timeout(PING_EVERY, lines.next()).await {
            Err(_) => Message::Ping(Default::default()),
            Ok(line) => match line? {
                OutputLine::Data { data, .. } => Message::Binary(data.into()),
                OutputLine::Dropped { dropped, .. } => text(&TtyEvent::Dropped(dropped)),
                OutputLine::Exit { exit } => return Some(TtyEvent::Exit(exit)),
                OutputLine::Error { error } => return Some(TtyEvent::Error(error)),
            },
        };
        sender.send(message).await.ok()?;
    }
}

/// Gives the reason that a frame was not taken, or `None` when the client goes.
async fn take_input(receiver: &mut SplitStream<WebSocket>, command: &Command) -> Option<Error> {
    loop {
        let taken = match receiver.next().await?.ok()? {
            Message::Binary(keys) => command.feed(None, stream::iter([Ok(keys)]), false).await,
            Message::Text(text) => match parse_request::<TtyControl>(text.as_bytes()) {
                Ok(TtyControl { resize }) => command.resize(resize).await,
                Err(error) => return Some(error),
            },
            Message::Close(_) | Message::Ping(_) | Message::Pong(_) => Ok(()),
        };
        // After any other failure the command has ended or been lost, which its output will tell.
        if let Some(full) = taken.err().filter(|error| error.code == ErrorCode::DiskFull) {
            return Some(full);
        }
    }
}

fn text(event: &TtyEvent) -> Message {
    Message::Text(serde_json::to_string(event).expect("events are plain data").into())
}
