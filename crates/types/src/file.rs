//! Files in a sandbox.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use utoipa::{IntoParams, ToSchema};

use crate::check::{self, require};
use crate::parse::{decode, fields, pairs};
use crate::{Error, Query, Request};

/// Permission bits, with setuid, setgid and sticky, as an octal string such as `0644`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ToSchema)]
#[schema(value_type = String, example = "0644")]
pub struct Mode(u32);

/// Text that is not a mode.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a mode is a string of octal digits up to 7777, such as \"644\"")]
pub struct InvalidMode;

impl Mode {
    /// Keeps the permission bits of an `st_mode`.
    pub fn from_bits(bits: u32) -> Self {
        Self(bits & 0o7777)
    }

    pub fn bits(self) -> u32 {
        self.0
    }
}

impl FromStr for Mode {
    type Err = InvalidMode;

    fn from_str(text: &str) -> Result<Self, InvalidMode> {
        let digits = text.strip_prefix("0o").unwrap_or(text);
        match u32::from_str_radix(digits, 8) {
            Ok(bits @ ..=0o7777) if !digits.starts_with('+') => Ok(Self(bits)),
            _ => Err(InvalidMode),
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04o}", self.0)
    }
}

impl Serialize for Mode {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Mode {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // A number is refused, since 644 could be meant as octal or as decimal.
        let text = String::deserialize(deserializer).map_err(|_| de::Error::custom(InvalidMode))?;
        text.parse().map_err(de::Error::custom)
    }
}

/// A file's description. Bytes of a name that are not UTF-8 appear as U+FFFD.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Entry {
    pub name: String,
    /// The absolute path.
    pub path: String,
    #[serde(rename = "type")]
    pub kind: EntryKind,
    pub size_bytes: u64,
    pub mode: Mode,
    /// A name, or the number where there is none.
    pub owner: String,
    /// A name, or the number where there is none.
    pub group: String,
    pub modified_at: Timestamp,
    /// What a symlink points to.
    pub target: Option<String>,
}

/// What kind of thing a path is. Devices, pipes and sockets are `other`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EntryKind {
    File,
    Directory,
    Symlink,
    Other,
}

/// All that a folder holds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct EntryList {
    pub entries: Vec<Entry>,
}

/// A path, and whose rights to use on it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct FileQuery {
    /// A relative path starts in the folder where commands start.
    pub path: String,
    /// Whose rights to use. Default: root.
    pub user: Option<String>,
}

impl Query for FileQuery {
    fn validate(&self) -> Result<(), Error> {
        check_place(&self.path, self.user.as_deref())
    }
}

/// Where and how to write a file.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WriteFileQuery {
    /// A relative path starts in the folder where commands start. The folders above are made.
    pub path: String,
    /// Whose rights to use. Default: root.
    pub user: Option<String>,
    /// In octal. Default: the existing file's, else 0644.
    #[param(value_type = Option<String>)]
    pub mode: Option<Mode>,
    /// Write into the file at this position. Without it, the file is replaced in one step.
    pub offset: Option<u64>,
}

impl Query for WriteFileQuery {
    fn validate(&self) -> Result<(), Error> {
        check_place(&self.path, self.user.as_deref())?;
        check_size("offset", self.offset)
    }
}

/// What to remove.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DeleteFileQuery {
    /// A relative path starts in the folder where commands start.
    pub path: String,
    /// Whose rights to use. Default: root.
    pub user: Option<String>,
    /// Remove a folder with all that it holds.
    #[serde(default)]
    pub recursive: bool,
}

impl Query for DeleteFileQuery {
    fn validate(&self) -> Result<(), Error> {
        check_place(&self.path, self.user.as_deref())
    }
}

/// Whose rights to use.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct UserQuery {
    /// Whose rights to use. Default: root.
    pub user: Option<String>,
}

impl Query for UserQuery {
    fn validate(&self) -> Result<(), Error> {
        check::user(self.user.as_deref())
    }
}

/// Changes to a file. On a symlink, `modified_at` alone changes the link itself.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct UpdateFile {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// Cut the file to this size, or fill it up with zeros.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub modified_at: Option<Timestamp>,
}

impl Request for UpdateFile {
    fn validate(&self) -> Result<(), Error> {
        check_size("size_bytes", self.size_bytes)
    }
}

/// A folder to make, with those above it. The fields may come in the query or in the body.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct MakeDir {
    /// A relative path starts in the folder where commands start.
    #[param(required = false)]
    pub path: String,
    /// Whose rights to use. Default: root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// In octal. Default: 0755.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[param(value_type = Option<String>)]
    pub mode: Option<Mode>,
}

impl MakeDir {
    /// Reads and validates it from a call's query string and body together.
    pub fn parse(query: &str, body: &[u8]) -> Result<Self, Error> {
        let mut fields = fields(body)?;
        for (name, value) in pairs(query)? {
            require(!fields.contains_key(&name), &name, || "is given twice")?;
            fields.insert(name, value.into());
        }
        let request: Self = decode(fields)?;
        check_place(&request.path, request.user.as_deref())?;
        Ok(request)
    }
}

/// A file or folder to rename.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MoveFile {
    pub from: String,
    /// The new path. The folders above it are made.
    pub to: String,
}

impl Request for MoveFile {
    fn validate(&self) -> Result<(), Error> {
        check::path("from", &self.from)?;
        check::path("to", &self.to)
    }
}

/// A symlink to make. It replaces anything but a folder.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MakeSymlink {
    /// What it points to, which need not exist.
    pub target: String,
}

impl Request for MakeSymlink {
    fn validate(&self) -> Result<(), Error> {
        check::path("target", &self.target)
    }
}

/// A folder to watch.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WatchQuery {
    /// Absolute, or from where a command would start.
    pub path: String,
    /// Whose rights to use. Default: root's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// Watch the folders below it too, new ones included.
    #[serde(default)]
    pub recursive: bool,
}

impl Query for WatchQuery {
    fn validate(&self) -> Result<(), Error> {
        check_place(&self.path, self.user.as_deref())
    }
}

/// A change in a folder that is watched.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct FileEvent {
    #[serde(rename = "type")]
    pub kind: FileEventKind,
    /// Absolute.
    pub path: String,
}

/// A move is `moved_away` at the old path and `created` at the new. `overflow` says that some were missed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FileEventKind {
    Created,
    Written,
    Deleted,
    MovedAway,
    Attributes,
    Overflow,
}

/// A line of a watch. An `error` is the last.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum WatchLine {
    Event(FileEvent),
    Error(Error),
}

fn check_place(path: &str, user: Option<&str>) -> Result<(), Error> {
    check::path("path", path)?;
    check::user(user)
}

fn check_size(field: &str, size: Option<u64>) -> Result<(), Error> {
    require(
        size.is_none_or(|size| i64::try_from(size).is_ok()),
        field,
        || "is more than any file can hold",
    )
}
