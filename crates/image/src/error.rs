//! The crate's one error: a message for people, and a kind for callers to branch on.

use std::fmt::Display;
use std::io;

use serde::{Deserialize, Serialize};

/// Whose fault an [`Error`] is, and so what a caller can do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// A bad reference or image, an image over a limit, or one for another platform.
    Invalid,
    /// The registry wants credentials, or other ones.
    Denied,
    /// The registry has no such repository, tag or blob.
    NotFound,
    /// The registry cannot be reached or is failing. Trying later may work.
    Unreachable,
    /// This machine's disk is full.
    DiskFull,
    /// Any other fault of this machine.
    Host,
}

/// A failure, with a message that names its cause and its remedy.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn host(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Host, message)
    }

    /// Says what was being done, and keeps the kind.
    pub(crate) fn context(self, what: impl Display) -> Self {
        Self::new(self.kind, format!("{what}: {}", self.message))
    }
}

/// An I/O error is this machine's fault, unless it only carries an [`Error`] out of a reader.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        match error.downcast::<Self>() {
            Ok(carried) => carried,
            Err(error) if matches!(error.kind(), StorageFull | QuotaExceeded) => Self::new(
                ErrorKind::DiskFull,
                format!("{error}; free some space on the host's disk and try again"),
            ),
            Err(error) => Self::host(error.to_string()),
        }
    }
}

impl From<rustix::io::Errno> for Error {
    fn from(errno: rustix::io::Errno) -> Self {
        io::Error::from(errno).into()
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// Text from an image or a registry, made fit for a message: quoted, escaped and short.
pub(crate) fn quoted(text: impl AsRef<[u8]>) -> String {
    const MOST: usize = 200;
    let text = text.as_ref();
    let shown = String::from_utf8_lossy(&text[..text.len().min(MOST)]);
    format!("{shown:?}{}", if text.len() > MOST { "…" } else { "" })
}
