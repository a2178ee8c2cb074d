//! Feeding a command its input.

use std::io;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use glac_protocol::message::{Fed, Feed};
use glac_protocol::{CallError, Client};
use glac_types::{Error, ErrorCode, ExecId};
use tokio::sync::OwnedMutexGuard;

use super::command::Command;
use crate::error::from_guest;

/// What a pipe holds. Offering more would only have the rest sent twice.
const PIECE: usize = 64 << 10;

impl Command {
    /// Feeds it `body`, as fast as it reads. With `close`, its input ends after that.
    ///
    /// `offset` places the body in the input, and what the command has had of it is skipped.
    pub async fn feed(
        &self,
        offset: Option<u64>,
        mut body: impl Stream<Item = io::Result<Bytes>> + Unpin,
        close: bool,
    ) -> Result<(), Error> {
        let _turn = self.input.lock().await;
        let agent = self.agent().await;
        let mut feeder = None;
        if let Some(agent) = &agent {
            let asking = Feeder { id: self.id(), client: &agent.client, position: 0 };
            if let Some(fed) = agent.unless_stalled(asking.call(None, Bytes::new(), false)).await? {
                let position = offset.unwrap_or(fed.position);
                if position > fed.position && !fed.closed {
                    let remedy = format!("would leave a gap; send from {}", fed.position);
                    return Err(Error::invalid_field("offset", remedy));
                }
                feeder = Some(Feeder { position, ..asking });
            }
        }
        while let Some(data) = body.next().await {
            let data = data.map_err(|error| {
                Error::new(ErrorCode::InvalidField, format!("the input was cut short: {error}"))
            })?;
            let taken = match agent.as_ref().zip(feeder.as_mut()) {
                Some((agent, feeder)) => agent.unless_stalled(feeder.write(data)).await?,
                None => data.is_empty(),
            };
            if !taken {
                let message = format!(
                    "{} takes no more input: it has ended, closed its input, or lacks `open_stdin`",
                    self.id()
                );
                return Err(Error::new(ErrorCode::CommandEnded, message));
            }
        }
        match feeder.filter(|_| close) {
            Some(mut feeder) => feeder.close().await.map_err(from_guest),
            None => Ok(()),
        }
    }

    /// Feeds it the input that came with its request, or what a previous server had not yet fed.
    pub(super) async fn feed_stored(&self, client: &Client, _turn: Option<OwnedMutexGuard<()>>) {
        let Ok(input) = std::fs::read(self.input_path()) else { return };
        let mut feeder = Feeder { id: self.id(), client, position: 0 };
        let fed = async {
            feeder.write(input.into()).await?;
            if self.record.open_stdin { Ok(()) } else { feeder.close().await }
        };
        if fed.await.is_ok() {
            let _ = std::fs::remove_file(self.input_path());
        }
    }
}

pub(super) struct Feeder<'a> {
    pub id: &'a ExecId,
    pub client: &'a Client,
    pub position: u64,
}

impl Feeder<'_> {
    /// Says whether the command took it all.
    pub async fn write(&mut self, mut data: Bytes) -> Result<bool, CallError> {
        while !data.is_empty() {
            let piece = data.slice(..data.len().min(PIECE));
            let Some(reached) = self.send(piece.clone(), false).await? else {
                return Ok(false);
            };
            let taken = reached.saturating_sub(self.position).min(data.len() as u64) as usize;
            self.position += taken as u64;
            data = data.slice(taken..);
            if taken < piece.len() {
                // Waits for room in the pipe.
                self.send(Bytes::new(), false).await?;
            }
        }
        Ok(true)
    }

    pub async fn close(&mut self) -> Result<(), CallError> {
        self.send(Bytes::new(), true).await.map(drop)
    }

    /// The position that the input has reached, or `None` if it takes no more.
    async fn send(&self, data: Bytes, close: bool) -> Result<Option<u64>, CallError> {
        let end = self.position.saturating_add(data.len() as u64);
        let fed = self.call(Some(self.position), data, close).await?;
        // A command may end the moment that it has read its last byte.
        Ok(fed.filter(|fed| !fed.closed || fed.position >= end).map(|fed| fed.position))
    }

    /// `None` if the guest no longer knows the command.
    async fn call(
        &self,
        position: Option<u64>,
        data: Bytes,
        close: bool,
    ) -> Result<Option<Fed>, CallError> {
        let feed = Feed { id: self.id.to_string(), position, close };
        match self.client.send(feed, data).await {
            Ok((fed, _)) => Ok(Some(fed)),
            Err(CallError::Fault(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }
}
