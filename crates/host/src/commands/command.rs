//! One command, and its files.
//!
//! `ID` holds a line of JSON that is written before it starts, then one with its process's id, and
//! one more once it has ended.
//! `ID.out` is its [`Log`], and `ID.in` the input that came with its request, until that is fed.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use glac_protocol::MAX_DATA;
use glac_protocol::message::{self, KEPT_OUTPUT, WindowSize};
use glac_types::{
    CommandLine, Error, ErrorCode, Exec, ExecId, ExecStatus, Signal, Timestamp, TtySize,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::log::{Log, Size};
use super::pump::is_unknown;
use crate::error::HostDiskFull;
use crate::session::Agent;
use crate::stored;

const LOG_SIZE: Size = Size { kept: KEPT_OUTPUT, largest_write: MAX_DATA as u64 };

#[derive(Debug)]
pub struct Command {
    id: ExecId,
    path: PathBuf,
    pub(super) record: Record,
    pub(super) pid: OnceLock<u32>,
    pub(super) log: Mutex<Log>,
    /// Also marked as changed when the log grows.
    pub(super) state: watch::Sender<State>,
    /// Held by whoever is feeding it, so that two inputs never mix.
    pub(super) input: Arc<tokio::sync::Mutex<()>>,
    /// It has output that the host's disk has no room for.
    choked: AtomicBool,
    doomed: AtomicBool,
    discarded: AtomicBool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Record {
    /// Counts an instance's commands.
    pub number: u64,
    pub command: Option<CommandLine>,
    pub tty: Option<TtySize>,
    pub open_stdin: bool,
    pub started_at: Timestamp,
    pub request_hash: Option<String>,
    pub is_service: bool,
}

#[derive(Debug, Clone)]
pub(super) enum State {
    Spawning,
    Refused(Error),
    /// It has no agent until it has been picked up from the last server, or from an original.
    Running(Option<Agent>),
    Ended(End),
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum End {
    Exited(message::Exit),
    Lost,
}

impl Command {
    pub(super) fn create(dir: &Path, id: ExecId, record: Record, input: &[u8]) -> io::Result<Self> {
        let line = [stored::encode(&record), b"\n".into()].concat();
        let command = Self::new(dir, id, record, State::Spawning);
        let written = fs_err::write(&command.path, line).and_then(|()| match input {
            [] => Ok(()),
            input => fs_err::write(command.input_path(), input),
        });
        written.inspect_err(|_| command.discard())?;
        Ok(command)
    }

    /// A record that a power cut left unreadable is removed.
    pub(super) fn load(dir: &Path, id: ExecId) -> Option<Self> {
        let path = dir.join(id.as_str());
        let text = std::fs::read(&path).ok()?;
        let mut lines = text.split(|byte| *byte == b'\n');
        let Ok(record) = stored::decode(lines.next()?) else {
            remove_files(&path);
            return None;
        };
        let end = lines.clone().find_map(|line| serde_json::from_slice(line).ok());
        let mut command =
            Self::new(dir, id, record, end.map_or(State::Running(None), State::Ended));
        if let Some([pid]) = lines.find_map(|line| serde_json::from_slice::<[u32; 1]>(line).ok()) {
            command.pid = pid.into();
        }
        Some(command)
    }

    fn new(dir: &Path, id: ExecId, record: Record, state: State) -> Self {
        let path = dir.join(id.as_str());
        Self {
            log: Mutex::new(Log::open(path.with_extension("out"), LOG_SIZE)),
            state: watch::Sender::new(state),
            pid: OnceLock::new(),
            input: Arc::default(),
            choked: AtomicBool::new(false),
            doomed: AtomicBool::new(false),
            discarded: AtomicBool::new(false),
            id,
            path,
            record,
        }
    }

    pub fn id(&self) -> &ExecId {
        &self.id
    }

    /// Its place among the instance's commands.
    pub fn number(&self) -> u64 {
        self.record.number
    }

    pub fn request_hash(&self) -> Option<&str> {
        self.record.request_hash.as_deref()
    }

    pub fn is_running(&self) -> bool {
        matches!(*self.state.borrow(), State::Spawning | State::Running(_))
    }

    pub fn describe(&self) -> Exec {
        let (status, exit) = match *self.state.borrow() {
            State::Spawning | State::Running(_) => (ExecStatus::Running, None),
            State::Ended(End::Exited(exit)) => (ExecStatus::Exited, Some(exit)),
            State::Ended(End::Lost) | State::Refused(_) => (ExecStatus::Lost, None),
        };
        Exec {
            id: self.id.clone(),
            status,
            pid: self.pid.get().copied(),
            command: self.record.command.clone(),
            service: self.record.is_service,
            tty: self.record.tty,
            started_at: self.record.started_at,
            exit_code: exit.map(|exit| exit.code),
            signal: exit.and_then(|exit| exit.signal),
            timed_out: exit.is_some_and(|exit| exit.timed_out),
            duration_ms: exit.map(|exit| exit.duration_ms),
            output_bytes: self.log.lock().kept().end,
        }
    }

    /// Waits for its end. Fails if it is lost, or held up by a full host disk.
    pub async fn wait(&self) -> Result<message::Exit, Error> {
        let stalled = async {
            let Some(agent) = self.agent().await else { return std::future::pending().await };
            tokio::select! {
                full = agent.stalled() => full,
                _ = self.state_once(|_| self.choked.load(Ordering::Relaxed)) => HostDiskFull,
            }
        };
        tokio::select! {
            biased;
            end = self.ended() => match end {
                End::Exited(exit) => Ok(exit),
                End::Lost => Err(self.lost()),
            },
            full = stalled => Err(full.meanwhile(format_args!("{} carries on", self.id))),
        }
    }

    /// Signals its process group. One that has ended needs no signal, so that is no error.
    pub async fn kill(&self, signal: Signal) -> Result<(), Error> {
        let Some(agent) = self.agent().await else { return Ok(()) };
        let call = message::Signal { id: self.id.to_string(), signal: signal.number() };
        unless_ended(agent.call(call).await)
    }

    pub async fn resize(&self, TtySize { cols, rows }: TtySize) -> Result<(), Error> {
        let Some(agent) = self.agent().await else { return Ok(()) };
        let call = message::Resize { id: self.id.to_string(), size: WindowSize { cols, rows } };
        unless_ended(agent.resize(call).await)
    }

    /// Waits until the guest has accepted or refused it.
    pub async fn started(self: Arc<Self>) -> Result<Arc<Self>, Error> {
        match self.state_once(|state| !matches!(state, State::Spawning)).await {
            State::Refused(error) => Err(error),
            _ => Ok(self),
        }
    }

    /// Whether it is withdrawn, because an earlier server recorded it and died before sending it.
    pub async fn was_never_sent(&self) -> bool {
        if let Some(agent) = self.agent().await {
            let ask = message::Feed { id: self.id.to_string(), position: None, close: false };
            if is_unknown(&agent.client.call(ask).await) {
                self.ended().await;
            }
        }
        matches!(*self.state.borrow(), State::Refused(_))
    }

    /// The way to its guest, once there is one. `None` if it has ended.
    pub(super) async fn agent(&self) -> Option<Agent> {
        let settled = |state: &State| !matches!(state, State::Spawning | State::Running(None));
        match self.state_once(settled).await {
            State::Running(agent) => agent,
            _ => None,
        }
    }

    /// Waits for its end. `None` if it is lost.
    pub async fn exited(&self) -> Option<message::Exit> {
        match self.ended().await {
            End::Exited(exit) => Some(exit),
            End::Lost => None,
        }
    }

    async fn ended(&self) -> End {
        match self.state_once(|state| matches!(state, State::Ended(_) | State::Refused(_))).await {
            State::Ended(end) => end,
            _ => End::Lost,
        }
    }

    async fn state_once(&self, wanted: impl FnMut(&State) -> bool) -> State {
        self.state.subscribe().wait_for(wanted).await.expect("the sender is ours").clone()
    }

    pub(super) fn lost(&self) -> Error {
        let message = format!("the sandbox stopped while {} ran, and the command with it", self.id);
        Error::new(ErrorCode::CommandLost, message)
    }

    pub(super) fn input_path(&self) -> PathBuf {
        self.path.with_extension("in")
    }

    pub(super) fn kept_bytes(&self) -> u64 {
        let kept = self.log.lock().kept();
        kept.end - kept.start
    }

    pub(super) fn set_choked(&self, choked: bool) {
        self.state.send_if_modified(|_| self.choked.swap(choked, Ordering::Relaxed) != choked);
    }

    pub(super) fn doom(&self) {
        self.doomed.store(true, Ordering::Relaxed);
    }

    /// Ends it, whether or not that can be stored.
    pub(super) fn finish(&self, end: End) -> io::Result<()> {
        let end = if self.doomed.load(Ordering::Relaxed) { End::Lost } else { end };
        let stored = self.append(&end);
        self.state.send_replace(State::Ended(end));
        stored
    }

    /// If that cannot be stored, the next server does without.
    pub(super) fn note_pid(&self, pid: Option<u32>) {
        if let Some(pid) = pid.filter(|pid| self.pid.set(*pid).is_ok()) {
            // In a list, so that half of it is not taken for the whole.
            let _ = self.append(&[pid]);
        }
    }

    fn append(&self, value: &impl Serialize) -> io::Result<()> {
        // The newline in front parts it from an earlier attempt that a full disk cut short.
        let line = [b"\n".into(), serde_json::to_vec(value)?].concat();
        fs_err::OpenOptions::new().append(true).open(&self.path)?.write_all(&line)
    }

    pub(super) fn refuse(&self, error: Error) {
        // At once, since a retry may use the id again.
        remove_files(&self.path);
        self.state.send_replace(State::Refused(error));
    }

    /// Has its files removed once its last reader has finished.
    pub(super) fn discard(&self) {
        self.discarded.store(true, Ordering::Relaxed);
    }
}

impl Drop for Command {
    fn drop(&mut self) {
        if *self.discarded.get_mut() {
            remove_files(&self.path);
        }
    }
}

fn unless_ended(told: Result<(), Error>) -> Result<(), Error> {
    told.or_else(|error| if error.code == ErrorCode::NotFound { Ok(()) } else { Err(error) })
}

/// The record goes last, because it is how the others are found.
fn remove_files(record: &Path) {
    for extension in ["out", "in", ""] {
        let _ = std::fs::remove_file(record.with_extension(extension));
    }
}
