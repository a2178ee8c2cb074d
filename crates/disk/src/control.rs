//! The control protocol, spoken on the Unix socket `DIR/control.sock`.
//!
//! A connection carries one call. The client sends an [`Envelope`] as a line of JSON; the server
//! answers with a JSON `Result<_, Error>` and closes. Every request may be sent twice, so a client
//! whose connection breaks simply asks again.
//!
//! A capture or a checkpoint is the exception, since it has to meet the pause of a guest. Before
//! each of its three steps the server sends [`CUE`] and waits for one in return, and it gives up if the client goes.
//!
//! `hello`, `upgrade` and `shutdown` are served whatever the version and must keep their shape:
//! they are how two different binaries come to agree.

use std::ffi::OsString;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::location::Location;
use crate::store::{Contents, Replication};

pub(crate) const VERSION: u32 = 2;
pub(crate) const CUE: u8 = b'\n';
pub(crate) const SOCKET: &str = "control.sock";

/// A path to the socket that fits in `sun_path` however deep the folder is. It is good for as long
/// as `dir` stays open.
pub(crate) fn socket_path(dir: &impl AsRawFd) -> String {
    format!("/proc/self/fd/{}/{SOCKET}", dir.as_raw_fd())
}

/// A command that calls [`server_main`](crate::server_main) with the folder appended to `args`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Launcher {
    /// The path of the binary itself, by which a running server is known to be the same or not.
    pub program: PathBuf,
    pub args: Vec<OsString>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Envelope<R> {
    pub version: u32,
    pub request: R,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request {
    Hello,
    Upgrade(Launcher),
    Shutdown,
    Import { snapshot: String, file: OsString },
    Create { disk: String, snapshot: String },
    Flush { disk: String },
    Grow { disk: String, size: u64 },
    Capture { disk: String, snapshot: String },
    RemoveDisk { disk: String },
    RemoveSnapshot { snapshot: String },
    HasDisk { disk: String },
    HasSnapshot { snapshot: String },
    List,
    Collect,
    CreateFromFile { disk: String, file: OsString },
    Copy { from: String, to: String },
    Tie { location: Option<Location>, owner: String },
    Replicate { disk: String, replication: Replication },
    CatchUp { name: String },
    Standing { name: String },
    Checkpoint { head: String, contents: Contents },
    Supersede { head: String, folder: OsString },
    RecallFiles { head: String, folder: OsString },
    RollBack { head: String },
    RecallDisk { disk: String },
    Forget { head: String },
    TakeOver { name: String, elsewhere: Vec<Location> },
    LetGo { name: String },
    ForgetElsewhere { name: String, elsewhere: Vec<Location> },
    Share { head: String, snapshots: Vec<String>, folder: Option<OsString> },
    RecallShared { head: String, folder: Option<OsString>, elsewhere: Vec<Location> },
    ListGarbage,
    Condemn { digests: Vec<String> },
    DeleteCondemned { digests: Vec<String> },
    Pardon,
}

/// The answer to [`Request::Hello`].
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Hello {
    pub version: u32,
    pub executable: FileId,
}

/// Tells one binary from another: a running one cannot be rewritten, nor its inode reused.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    pub fn of(path: &Path) -> io::Result<Self> {
        let metadata = fs_err::metadata(path)?;
        Ok(Self { device: metadata.dev(), inode: metadata.ino() })
    }
}
