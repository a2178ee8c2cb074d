//! A command's output, as NDJSON and on a terminal's WebSocket.
//!
//! Every byte that a command writes has a position, counted from 0 across both streams. A reader
//! that is cut off asks again from the position after the last byte it has had or been told was
//! dropped, and so sees each byte at most once and misses none unawares.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use utoipa::{IntoParams, ToSchema};

use crate::parse::{Fields, decode};
use crate::{Error, Query, Request, TtySize};

/// One line of a command's output.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum OutputLine {
    /// Bytes that the command wrote.
    Data {
        /// The position of the first of them.
        offset: u64,
        stream: Stream,
        /// In base64.
        #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
        #[schema(value_type = String)]
        data: Vec<u8>,
    },
    /// `dropped` bytes from `offset` on are no longer kept.
    Dropped { offset: u64, dropped: u64 },
    /// The last line, once the command has ended.
    Exit { exit: Exit },
    /// The last line, if the command was lost.
    Error { error: Error },
}

/// Which of its streams a command wrote to. A terminal has only `stdout`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stream {
    Stdout,
    Stderr,
}

/// How a command ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Exit {
    /// The exit code, or 128 plus the number of the signal that ended it.
    pub exit_code: i32,
    /// The number of the signal that ended it.
    pub signal: Option<i32>,
    pub timed_out: bool,
}

/// Which part of a command's output to read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct OutputQuery {
    /// The position to start from, counted across both streams.
    pub offset: u64,
    /// Carry on until the command ends.
    pub follow: bool,
}

impl Query for OutputQuery {}

/// Where to join a terminal.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TtyQuery {
    /// The position in its output to start from.
    pub offset: u64,
    /// A token with the `tty` scope, for a web page, which cannot send a header here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox_token: Option<String>,
}

impl Query for TtyQuery {}

/// A text frame to a terminal. Keys go in binary frames.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TtyControl {
    pub resize: TtySize,
}

impl Request for TtyControl {
    fn from_fields(fields: Fields) -> Result<Self, Error> {
        TtySize::screen(&fields, "resize")?;
        decode(fields)
    }

    fn validate(&self) -> Result<(), Error> {
        self.resize.validate("resize")
    }
}

/// A text frame from a terminal. Its output comes in binary frames.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TtyEvent {
    /// This many bytes, from the reader's position on, are no longer kept.
    Dropped(u64),
    /// The last frame, once the command has ended.
    Exit(Exit),
    /// The last frame, if the command was lost or a frame was not understood.
    Error(Error),
}

fn to_base64<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(de::Error::custom)
}
