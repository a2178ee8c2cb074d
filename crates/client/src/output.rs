//! Reading a command's output, each byte once, over as many connections as it takes.

use glac_types::{ExecId, Exit, OutputLine, OutputQuery, Stream};
use reqwest::{Method, RequestBuilder};

use crate::lines::Lines;
use crate::retry::{Repeat, Retry};
use crate::transport::copy;
use crate::{Client, Error, Result};

/// A piece of a command's output.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Output {
    Data(Stream, Vec<u8>),
    /// This many bytes were no longer kept when the reader came to them.
    Dropped(u64),
}

/// A reader of a command's output.
#[derive(Debug)]
pub struct OutputReader {
    client: Client,
    request: RequestBuilder,
    query: OutputQuery,
    lines: Option<Lines>,
    retry: Retry,
    exit: Option<Exit>,
}

impl Client {
    /// Reads a command's output. Nothing is sent until the first [`OutputReader::next`].
    pub fn output(&self, sandbox: &str, exec: &ExecId, query: OutputQuery) -> Result<OutputReader> {
        Ok(OutputReader {
            client: self.clone(),
            request: self.exec_request(Method::GET, sandbox, exec, Some("output"))?,
            query,
            lines: None,
            retry: self.retry(Repeat::Harmless),
            exit: None,
        })
    }
}

impl OutputReader {
    /// The next piece, or `None` at the end. Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> Result<Option<Output>> {
        while self.exit.is_none() {
            match self.read().await {
                Ok(output) => {
                    self.retry.progressed();
                    return Ok(output);
                }
                Err(error) => {
                    self.lines = None;
                    self.retry.after(error).await?;
                }
            }
        }
        Ok(None)
    }

    /// How the command ended. A reader that follows knows this once it has reached the end.
    pub fn exit(&self) -> Option<Exit> {
        self.exit
    }

    /// The position of the next byte.
    pub fn offset(&self) -> u64 {
        self.query.offset
    }

    async fn read(&mut self) -> Result<Option<Output>> {
        let lines = match &mut self.lines {
            Some(lines) => lines,
            None => {
                let response = self.client.send(copy(&self.request).query(&self.query)).await?;
                self.lines.insert(Lines::new(response))
            }
        };
        match lines.next().await? {
            Some(OutputLine::Data { offset, stream, data }) => {
                self.query.offset = offset.saturating_add(data.len() as u64);
                Ok(Some(Output::Data(stream, data)))
            }
            Some(OutputLine::Dropped { offset, dropped }) => {
                self.query.offset = offset.saturating_add(dropped);
                Ok(Some(Output::Dropped(dropped)))
            }
            Some(OutputLine::Exit { exit }) => {
                self.exit = Some(exit);
                Ok(None)
            }
            Some(OutputLine::Error { error }) => Err(error.into()),
            None if self.query.follow => Err(Error::broken("the output ended before the command")),
            None => Ok(None),
        }
    }
}
