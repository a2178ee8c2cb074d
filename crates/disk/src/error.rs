//! The one error type, which also crosses the control socket.

use std::{fmt, io};

use serde::{Deserialize, Serialize};

use crate::store::Digest;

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
    Unavailable,
    /// It needs an object that a sweep is holding, which is usually for a moment.
    Swept,
    Overtaken,
    /// An object is not in the object store, where it should be.
    Lost,
    /// Or it is not what it should be.
    Corrupt,
    /// This object has to be fetched first.
    Elsewhere(Digest),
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

    /// The object store could not be used. The same call can work once it is back.
    pub fn is_unavailable(&self) -> bool {
        matches!(self.kind, Kind::Unavailable | Kind::Swept)
    }

    /// A later head has been published under the same name.
    #[cfg(test)]
    pub(crate) fn is_overtaken(&self) -> bool {
        self.kind == Kind::Overtaken
    }

    /// Something in the object store is missing or corrupt. The message names it, and no path.
    pub fn is_damage(&self) -> bool {
        matches!(self.kind, Kind::Lost | Kind::Corrupt)
    }

    /// What it says, without the paths and addresses that are the operator's to know.
    pub fn for_users(&self) -> String {
        match self.kind {
            Kind::Lost | Kind::Corrupt => self.message.clone(),
            Kind::DiskFull => "the host's disk is full".into(),
            Kind::Unavailable | Kind::Swept => {
                "the object store cannot be used; the host's log has the cause".into()
            }
            _ => "the host's disk server failed; its log has the cause".into(),
        }
    }

    pub(crate) fn corrupt(message: String) -> Self {
        Self { kind: Kind::Corrupt, message }
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.kind == Kind::Lost
    }

    /// The object for want of which the call failed.
    pub(crate) fn wanted(&self) -> Option<Digest> {
        if let Kind::Elsewhere(digest) = self.kind { Some(digest) } else { None }
    }

    pub(crate) fn unavailable(message: impl Into<String>) -> Self {
        Self { kind: Kind::Unavailable, message: message.into() }
    }

    pub(crate) fn swept(what: impl fmt::Display) -> Self {
        Self { kind: Kind::Swept, message: format!("{what} must wait for a sweep to end") }
    }

    pub(crate) fn is_swept(&self) -> bool {
        self.kind == Kind::Swept
    }

    pub(crate) fn overtaken(name: &str) -> Self {
        Self { kind: Kind::Overtaken, message: format!("{name} has been replaced meanwhile") }
    }

    pub(crate) fn lost(message: String) -> Self {
        Self { kind: Kind::Lost, message }
    }

    pub(crate) fn elsewhere(digest: Digest) -> Self {
        Self { kind: Kind::Elsewhere(digest), message: format!("{digest} is not on this host") }
    }

    pub(crate) fn unreadable(what: impl fmt::Display) -> Self {
        Self::other(format!("{what} is corrupt, or from a newer Glac"))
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
