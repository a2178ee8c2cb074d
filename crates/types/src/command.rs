//! Starting commands, and what is known of them.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::check::{self, require};
use crate::parse::{Fields, decode, is_default, objects_only, or_default};
use crate::{Error, ExecId, Query, Request, Signal};

/// A command to start.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CommandRequest {
    /// Required, except with `tty`, where it defaults to the user's shell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<CommandLine>,
    /// The working folder. Default: the image's `WORKDIR`, else the user's home.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    /// Variables on top of the image's and the sandbox's.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    /// `NAME`, `UID`, `NAME:GROUP` or `UID:GID`. Default: root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// The command's input, in `encoding`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdin: Option<String>,
    /// Keep the input open after `stdin`, for more to be sent.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub open_stdin: bool,
    /// Kill the command, and all that it started, after this long. Default: never.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub encoding: Encoding,
    /// Run it on a terminal of this size.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tty: Option<TtySize>,
}

/// A string runs under `sh -c`. A list is a program, looked up on the PATH, and its arguments.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
#[serde(expecting = "expected a string for the shell, or a list of strings")]
pub enum CommandLine {
    Line(String),
    Argv(Vec<String>),
}

/// How `stdin`, `stdout` and `stderr` are written in JSON. With `utf-8`, the default, bytes that are
/// not UTF-8 become U+FFFD.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub enum Encoding {
    #[default]
    #[serde(rename = "utf-8", alias = "utf8")]
    Utf8,
    #[serde(rename = "base64")]
    Base64,
}

impl Encoding {
    pub fn encode(self, bytes: &[u8]) -> String {
        match self {
            Self::Utf8 => String::from_utf8_lossy(bytes).into_owned(),
            Self::Base64 => BASE64_STANDARD.encode(bytes),
        }
    }
}

/// The size of a terminal, in characters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TtySize {
    pub cols: u16,
    pub rows: u16,
}

impl TtySize {
    pub(crate) fn screen(fields: &Fields, field: &str) -> Result<(), Error> {
        objects_only(fields, &[field])?;
        let mut names = fields.get(field).and_then(|size| size.as_object()).into_iter().flatten();
        names.try_for_each(|(name, _)| {
            require(
                name == "cols" || name == "rows",
                &check::member(field, name),
                || "unknown field, expected `cols` or `rows`",
            )
        })
    }

    pub(crate) fn validate(self, field: &str) -> Result<(), Error> {
        require(self.cols > 0, &format!("{field}.cols"), || "must be at least 1")?;
        require(self.rows > 0, &format!("{field}.rows"), || "must be at least 1")
    }
}

impl CommandRequest {
    /// The bytes of `stdin`. This cannot fail on a validated request.
    pub fn stdin_bytes(&self) -> Result<Vec<u8>, Error> {
        let text = self.stdin.as_deref().unwrap_or_default();
        match self.encoding {
            Encoding::Utf8 => Ok(text.into()),
            Encoding::Base64 => {
                // The `base64` program breaks its output into lines.
                let compact: Vec<u8> = text.bytes().filter(|b| !b.is_ascii_whitespace()).collect();
                BASE64_STANDARD.decode(compact).map_err(|error| {
                    Error::invalid_field("stdin", format!("is not base64: {error}"))
                })
            }
        }
    }
}

impl Request for CommandRequest {
    fn from_fields(fields: Fields) -> Result<Self, Error> {
        TtySize::screen(&fields, "tty")?;
        decode(fields)
    }

    fn validate(&self) -> Result<(), Error> {
        match &self.command {
            Some(command) => command.validate("command")?,
            None => require(
                self.tty.is_some(),
                "command",
                || "is required; give a string for the shell, or a list of a program and its arguments",
            )?,
        }
        self.cwd.iter().try_for_each(|cwd| check::path("cwd", cwd))?;
        check::environment(&self.env, &BTreeMap::new())?;
        check::user(self.user.as_deref())?;
        check::timeout(self.timeout_ms)?;
        self.tty.map_or(Ok(()), |size| size.validate("tty"))?;
        self.stdin_bytes().map(drop)
    }
}

impl CommandLine {
    /// The shell line as one word, or the program and its arguments.
    pub fn words(&self) -> &[String] {
        match self {
            Self::Line(line) => std::slice::from_ref(line),
            Self::Argv(argv) => argv,
        }
    }

    pub(crate) fn validate(&self, field: &str) -> Result<(), Error> {
        let words = self.words();
        require(
            words.first().is_some_and(|first| !first.trim().is_empty()),
            field,
            || "is empty; give something to run",
        )?;
        words.iter().try_for_each(|word| {
            check::no_nul(field, word)?;
            check::exec_string(field, word.len())
        })
    }
}

/// A command that has ended, with its output.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RunResult {
    pub id: ExecId,
    /// The exit code, or 128 plus the number of the signal that ended it.
    pub exit_code: i32,
    /// The number of the signal that ended it.
    pub signal: Option<i32>,
    pub timed_out: bool,
    /// In the request's `encoding`.
    pub stdout: String,
    /// In the request's `encoding`.
    pub stderr: String,
    /// Whether the start of the output is missing. The last 16 MiB are kept.
    pub truncated: bool,
    pub duration_ms: u64,
}

/// A command that has been started.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Exec {
    pub id: ExecId,
    pub status: ExecStatus,
    /// The id of its process in the guest.
    #[serde(default)]
    pub pid: Option<u32>,
    /// Null for the user's shell.
    pub command: Option<CommandLine>,
    /// Whether it is the sandbox's service.
    #[serde(default)]
    pub service: bool,
    /// The size of its terminal, if it has one.
    pub tty: Option<TtySize>,
    pub started_at: Timestamp,
    /// Once it has exited: the exit code, or 128 plus the number of the signal that ended it.
    pub exit_code: Option<i32>,
    /// The number of the signal that ended it.
    pub signal: Option<i32>,
    pub timed_out: bool,
    /// How long it ran, once it has exited.
    pub duration_ms: Option<u64>,
    /// How much it has written to both streams, which is the position of its next byte.
    pub output_bytes: u64,
}

/// Where a command is in its life. It is `lost` if its guest stopped while it ran.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ExecStatus {
    Running,
    Exited,
    Lost,
}

/// One page of commands.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ExecList {
    pub execs: Vec<Exec>,
    /// The `cursor` of the next page, or null on the last.
    pub next_cursor: Option<String>,
}

/// A signal for a command's process group.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct KillRequest {
    /// Default: SIGTERM.
    #[serde(default, deserialize_with = "or_default")]
    pub signal: Signal,
}

impl Request for KillRequest {
    fn validate(&self) -> Result<(), Error> {
        Ok(())
    }
}

/// Where a body belongs in a command's input, and what to do after it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct StdinQuery {
    /// End the command's input after the body.
    pub close: bool,
    /// The position of the body's first byte in all of the command's input, `stdin` included. What
    /// the command has already had is skipped, so the call can be repeated. Default: the end.
    pub offset: Option<u64>,
}

impl Query for StdinQuery {}
