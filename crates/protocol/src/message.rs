//! What the host may ask of the agent, and what it gets back.
//!
//! A request or an answer is a JSON header, with raw bytes beside it where its description speaks
//! of "data". Fields may be added with a default; anything else needs a new [`crate::VERSION`].

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::idleness::{Awake, Look, Notice, Report};
pub use crate::network::Addresses;

/// A request, tied to the type of its answer.
pub trait Call: Into<Request> {
    type Reply: Serialize + DeserializeOwned;
}

macro_rules! requests {
    ($($name:ident -> $reply:ty,)*) => {
        /// Any request.
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
        pub enum Request {
            $($name($name),)*
        }

        $(
            impl Call for $name {
                type Reply = $reply;
            }

            impl From<$name> for Request {
                fn from(call: $name) -> Self {
                    Self::$name(call)
                }
            }
        )*
    };
}

requests! {
    Prepare -> (),
    Adopt -> (),
    Resume -> (),
    Addresses -> (),
    Flush -> (),
    Grow -> (),
    Mount -> (),
    CatchUp -> (),
    Quiesce -> u64,
    Probe -> (),
    Relay -> u16,
    Shutdown -> (),
    Look -> Report,
    Notice -> (),
    Awake -> (),
    Spawn -> Option<u32>,
    Watch -> Progress,
    Feed -> Fed,
    Resize -> (),
    Signal -> (),
    Forget -> (),
    HangUp -> (),
    OpenRead -> Opened,
    Read -> (),
    OpenWrite -> Opened,
    Write -> (),
    Commit -> Entry,
    Close -> (),
    Stat -> Entry,
    OpenDir -> Opened,
    ReadDir -> Vec<Entry>,
    SetAttributes -> Entry,
    MakeDir -> Entry,
    MakeSymlink -> Entry,
    Move -> Entry,
    Remove -> (),
}

impl Request {
    /// Whether carrying it out again has the same effect and an equally good answer.
    ///
    /// The answers to all other requests are kept until the host has them.
    pub fn is_repeatable(&self) -> bool {
        matches!(
            self,
            Self::Watch(_) | Self::Feed(_) | Self::Read(_) | Self::Stat(_) | Self::Probe(_)
        )
    }

    /// Whether it is a use of the guest, which must be awake for it. The rest are the platform's own
    /// affair, or only wait, and keep until the guest next runs.
    pub fn is_use(&self, data: &[u8]) -> bool {
        match self {
            Self::Feed(feed) => !data.is_empty() || feed.close || feed.position.is_none(),
            Self::Resume(_) | Self::CatchUp(_) | Self::Addresses(_) | Self::Flush(_) => false,
            Self::Look(_) | Self::Notice(_) | Self::Awake(_) => false,
            Self::Watch(_) | Self::Resize(_) => false,
            Self::Forget(_) | Self::HangUp(_) | Self::Close(_) => false,
            _ => true,
        }
    }
}

/// Why the agent refused a request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub kind: FaultKind,
    /// For the user: names the path, account or setting, and what is wrong with it.
    pub message: String,
}

impl Fault {
    pub fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum FaultKind {
    /// No such file, command or handle.
    NotFound,
    PermissionDenied,
    DiskFull,
    /// The account named by `user` does not exist.
    BadUser,
    /// The working folder does not exist or cannot be entered.
    BadCwd,
    /// The image lacks what it is to be booted with.
    BadImage,
    /// The request cannot apply: a folder where a file is needed, a sysctl that does not exist.
    Invalid,
    /// The guest is out of memory, processes or descriptors, or has too many live commands.
    Exhausted,
    #[serde(other)]
    Other,
}

// The machine.

/// Readies a guest to be saved as a template: does ahead of time whatever would slow each copy's
/// first calls, and flushes the disk. It comes after the boot, and again once a service is ready.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Prepare {}

/// Makes a booted or copied guest into one particular instance. It comes before any command, and
/// includes all that [`Resume`] does. A copy of such a guest is adopted again, and its `runtime` is
/// then applied only if that differs from the last.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Adopt {
    pub hostname: String,
    /// 32 hexadecimal digits.
    pub machine_id: String,
    pub addresses: Addresses,
    pub runtime: Runtime,
    pub resume: Resume,
}

/// Sets the wall clock and reseeds the kernel's random state, after a restore.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Resume {
    pub unix_nanos: u64,
    pub entropy: [u8; 32],
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Runtime {
    /// By Docker's names: `nofile`, `nproc`, `core`. They apply to each command.
    pub ulimits: BTreeMap<String, Ulimit>,
    pub sysctls: BTreeMap<String, String>,
    /// Mount point to Docker-style options, such as `size=64m,exec`.
    pub tmpfs: BTreeMap<String, String>,
    pub dns: Vec<String>,
    pub shm_size_bytes: Option<u64>,
}

/// A resource limit; `None` is unlimited.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Ulimit {
    pub soft: Option<u64>,
    pub hard: Option<u64>,
}

/// Writes out what the guest has cached, so that its disk is of use even without its memory.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Flush {}

/// Waits until the root disk is this large, and makes its file system fill that.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Grow {
    pub bytes: u64,
}

/// Waits for the disk in a slot to be this large, and mounts its ext4 unless that has been done. Then
/// makes the file system fill the disk.
///
/// One that has never been mounted takes the owner and mode of the folder that it covers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Mount {
    /// 0 is the third disk.
    pub slot: u8,
    pub bytes: u64,
    /// What the file system must have, as a check that it is the right one.
    pub uuid: [u8; 16],
    pub path: String,
    pub read_only: bool,
    /// One that has never been mounted takes that folder's content too.
    pub copy: bool,
}

/// Moves the wall clock on to this time if it has fallen well behind, and does nothing else.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CatchUp {
    pub unix_nanos: u64,
}

/// Kills every process and writes out what they left. It answers with the bytes in use on the disk.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Quiesce {}

/// Connects to a TCP port on the guest's loopback and, with `path`, asks for that by HTTP. Anything
/// but a connection, or an answer below 400, is a fault that says what happened.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Probe {
    pub port: u16,
    pub path: Option<String>,
}

/// Connects to the first of these that takes a connection, and answers with a port of the guest's.
/// The one connection that the gateway makes to that port is joined to it. If nothing listens, the
/// fault is `NotFound`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Relay {
    pub to: Vec<SocketAddr>,
}

/// Sends `signal` to every process (and SIGHUP to terminals), waits up to `grace_ms` for them to
/// end, kills the rest and, with `flush`, leaves the disk clean. The host then ends the VMM.
///
/// Under systemd the units are stopped too, and if that is done in time the guest ends unanswered.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Shutdown {
    pub signal: i32,
    pub grace_ms: u64,
    pub flush: bool,
}

// Commands. They outlive connections and sessions.

/// The most commands that may be running at once in one guest.
pub const MAX_LIVE_COMMANDS: usize = 1024;

/// How much of the end of a command's output is kept.
pub const KEPT_OUTPUT: u64 = 16 << 20;

/// Starts a command, unless one with this id is known already. The answer is its process's id.
///
/// A program that is missing or not executable is no fault: the command exists, says so on its
/// standard error, and has exited with 127 or 126.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Spawn {
    pub id: String,
    pub program: Program,
    /// The whole environment. The agent adds `PATH`, `HOME`, `HOSTNAME` and, on a terminal,
    /// `TERM` where they are absent.
    pub env: BTreeMap<String, String>,
    /// `name`, `uid`, `name:group` or `uid:gid`. Absent: root.
    pub user: Option<String>,
    /// The caller's folder, which must exist. A relative one starts from the default folder, and
    /// `~` is the user's home.
    pub cwd: Option<String>,
    /// The image's `WORKDIR`: the default folder, made if it is missing. Absent: the user's home,
    /// or `/` if that cannot be entered.
    pub workdir: Option<String>,
    /// Whether [`Feed`] will follow. If not, input is at its end from the start.
    pub open_stdin: bool,
    pub tty: Option<WindowSize>,
    /// After this long, every process that the command started is killed, `setsid` ones too.
    pub timeout_ms: Option<u64>,
    /// As under sshd: a line goes to the user's own shell, `USER`, `LOGNAME` and `SHELL` are set,
    /// and it gets a [`HangUp`] when the session ends.
    #[serde(default)]
    pub is_login: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Program {
    /// A line for `/bin/sh -c`.
    Line(String),
    /// A program, looked up on the `PATH` of `env`, and its arguments.
    Argv(Vec<String>),
    /// The user's own shell.
    #[default]
    UserShell,
    /// The agent's own SFTP server.
    Sftp,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct WindowSize {
    pub cols: u16,
    pub rows: u16,
}

/// Waits until a command has output at or after `from`, or has ended. The agent may drop all
/// output before `from`: the host has stored it. The answer's data is the output.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    pub id: String,
    pub from: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// The position of the data's first byte. It is past `from` only if more than
    /// [`KEPT_OUTPUT`] bytes were written while no host was listening.
    pub offset: u64,
    /// The stream and length of each piece of the data, in order.
    pub runs: Vec<(Stream, u32)>,
    /// Present when the command has ended and the data reaches the end of its output.
    pub exit: Option<Exit>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    /// The exit code, or 128 plus the signal.
    pub code: i32,
    pub signal: Option<i32>,
    pub timed_out: bool,
    pub duration_ms: u64,
}

/// Offers the data, which starts at `position` in a command's input. The agent takes what the
/// command's pipe has room for, skipping what it has had before, and never holds the rest.
///
/// Without data it waits until the pipe has room. Without `position` it takes nothing and answers
/// at once, which is how a new host learns the position.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Feed {
    pub id: String,
    pub position: Option<u64>,
    /// Ends the input once all of the data has been taken. A terminal is sent its EOF character.
    pub close: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Fed {
    /// How many bytes of input the command has been given in all.
    pub position: u64,
    /// It takes no more: its input was closed, by either side, or it has ended.
    pub closed: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Resize {
    pub id: String,
    pub size: WindowSize,
}

/// Signals a command's process group. SIGKILL also reaches processes that have left the group.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Signal {
    pub id: String,
    pub signal: i32,
}

/// Says that the host has stored an ended command's result. Unknown ids are fine.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Forget {
    pub id: String,
}

/// Forgets a command, whether or not it has ended. If it has not, it gets SIGHUP and the end of its
/// input, and its output is thrown away.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HangUp {
    pub id: String,
}

// Files. Every change is on the disk before it is answered, and handles end with the session.

/// A path, and whose rights to use on it. A relative path starts where a command would.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub path: String,
    /// After a `+`, the user owns what is made and has the home, but the rights are root's.
    pub user: Option<String>,
    pub workdir: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Handle(pub u64);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Opened {
    pub handle: Handle,
    /// How many bytes there are to read.
    pub size: u64,
}

/// Opens a regular file, following symlinks. One that cannot tell its size, as in `/proc`, is
/// read whole first, up to a bound.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OpenRead {
    pub place: Place,
}

/// Reads up to [`crate::MAX_DATA`] bytes. The answer's data is short only at the file's end.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Read {
    pub handle: Handle,
    pub offset: u64,
    pub len: u32,
}

/// Begins a write, making the folders above and following a symlink at the path.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OpenWrite {
    pub place: Place,
    /// Absent: an existing file keeps its mode, and a new one gets 0644.
    pub mode: Option<u32>,
    /// Write into the file itself. Otherwise nothing changes until [`Commit`], which replaces the
    /// file in one step and keeps its owner.
    pub in_place: bool,
}

/// Writes the data. Several may be in flight, and be carried out in any order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Write {
    pub handle: Handle,
    pub offset: u64,
}

/// Finishes a write and closes its handle, whether or not that succeeds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Commit {
    pub handle: Handle,
}

/// Closes a handle, abandoning a write. Unknown handles are fine.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Close {
    pub handle: Handle,
}

/// Describes the path itself, not what a symlink there points to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stat {
    pub place: Place,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OpenDir {
    pub place: Place,
}

/// The next entries of a folder, in no order. None are left when the answer is empty.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ReadDir {
    pub handle: Handle,
}

/// Changes a file. On a symlink, a time alone is set on the link; the rest follows it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SetAttributes {
    pub place: Place,
    pub mode: Option<u32>,
    pub size: Option<u64>,
    pub modified: Option<Time>,
}

/// Makes a folder and those above it. One that exists already is fine.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MakeDir {
    pub place: Place,
    pub mode: Option<u32>,
}

/// Makes a symlink and the folders above it, replacing anything but a folder.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MakeSymlink {
    pub place: Place,
    pub target: String,
}

/// Renames, making the folders above `to`. Between file systems it copies and then removes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Move {
    pub place: Place,
    pub to: String,
}

/// Removes a file, a symlink or an empty folder; with `recursive`, any folder.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Remove {
    pub place: Place,
    pub recursive: bool,
}

/// A file's description. Bytes of a name that are not UTF-8 appear as U+FFFD.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    /// Absolute.
    pub path: String,
    pub kind: EntryKind,
    pub size: u64,
    /// The permission bits, with setuid, setgid and sticky.
    pub mode: u32,
    /// A name, or the number where there is none.
    pub owner: String,
    pub group: String,
    pub modified: Time,
    pub target: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum EntryKind {
    File,
    Directory,
    Symlink,
    Other,
}

/// A time since the Unix epoch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Time {
    pub seconds: i64,
    pub nanos: u32,
}
