//! Reading an answer that has one JSON value on each line.

use bytes::BytesMut;
use reqwest::Response;
use serde::de::DeserializeOwned;

use crate::transport::{decode, next_chunk};
use crate::{Error, Result};

/// Room for all the output that a command keeps, in base64, on one line.
const MAX_LINE_BYTES: usize = 32 << 20;

/// An NDJSON answer.
#[derive(Debug)]
pub(crate) struct Lines {
    response: Response,
    buffer: BytesMut,
    /// How much of the buffer is known to hold no line's end.
    searched: usize,
}

impl Lines {
    pub(crate) fn new(response: Response) -> Self {
        Self { response, buffer: BytesMut::new(), searched: 0 }
    }

    /// The next line. Nothing is lost if this is cancelled.
    pub(crate) async fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        loop {
            if let Some(end) = self.buffer[self.searched..].iter().position(|&b| b == b'\n') {
                let line = self.buffer.split_to(self.searched + end + 1);
                self.searched = 0;
                if line.trim_ascii().is_empty() {
                    continue;
                }
                return decode(&line).map(Some);
            }
            self.searched = self.buffer.len();
            if self.searched > MAX_LINE_BYTES {
                return Err(Error::bad_answer("a line is longer than 32 MiB"));
            }
            match next_chunk(&mut self.response).await? {
                Some(chunk) => self.buffer.extend_from_slice(&chunk),
                None if self.buffer.is_empty() => return Ok(None),
                None => return Err(Error::broken("the answer ended in the middle of a line")),
            }
        }
    }
}
