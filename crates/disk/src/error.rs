//! The one error type, which also crosses the control socket.

use std::{fmt, io};

use serde::{Deserialize, Serialize};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
#[derive(Debug, Clone, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: Kind,
    message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    DiskFull,
    NotFound,
    #[serde(other)]
    Other,
}

impl Error {
    /// The host's file system is out of space. The same call can work once some is freed.
    pub fn is_disk_full(&self) -> bool {
        self.kind == Kind::DiskFull
    }

    /// The disk or snapshot that the call names does not exist.
    pub fn is_not_found(&self) -> bool {
        self.kind == Kind::NotFound
    }

    pub(crate) fn other(message: impl Into<String>) -> Self {
        Self { kind: Kind::Other, message: message.into() }
    }

    pub(crate) fn disk_full(message: impl Into<String>) -> Self {
        Self { kind: Kind::DiskFull, message: message.into() }
    }

    pub(crate) fn not_found(what: &str, name: &str) -> Self {
        Self { kind: Kind::NotFound, message: format!("there is no {what} named {name}") }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        // A missing file is damage or a bad path, never an answer to "does this disk exist".
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Self::disk_full(error.to_string())
            }
            _ => Self::other(error.to_string()),
        }
    }
}

impl From<rustix::io::Errno> for Error {
    fn from(errno: rustix::io::Errno) -> Self {
        io::Error::from(errno).into()
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::other(error.to_string())
    }
}

pub(crate) trait Context<T> {
    /// Puts one more fact in front of the error.
    fn context(self, fact: impl fmt::Display) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context(self, fact: impl fmt::Display) -> Result<T> {
        self.map_err(|error| {
            let Error { kind, message } = error.into();
            Error { kind, message: format!("{fact}: {message}") }
        })
    }
}
