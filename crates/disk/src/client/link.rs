//! The client's end of the control socket, and its handle on the server's process.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags};
use serde::de::DeserializeOwned;
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::UnixStream;

use crate::control::{self, CUE, Envelope, Request};
use crate::error::{Context, Error, Result};

/// A connection that is good for one call.
#[derive(Debug)]
pub(crate) struct Link {
    stream: UnixStream,
    pub supervisor: Supervisor,
}

impl Link {
    /// Connects to the server of `dir`, if one runs.
    pub async fn connect(dir: &Path) -> Result<Option<Self>> {
        use io::ErrorKind::{ConnectionRefused, ConnectionReset, NotFound};

        let dir = fs_err::File::open(dir)?;
        let stream = match UnixStream::connect(control::socket_path(&dir)).await {
            Err(e) if matches!(e.kind(), NotFound | ConnectionRefused | ConnectionReset) => {
                return Ok(None);
            }
            result => result.context("cannot reach the disk server")?,
        };
        // The peer is whoever began to listen, so it is the supervisor even though workers answer.
        let pid = stream.peer_cred()?.pid().and_then(Pid::from_raw).ok_or_else(|| {
            Error::other("the disk server runs in another PID namespace; shut it down from there")
        })?;
        let supervisor = match rustix::process::pidfd_open(pid, PidfdFlags::empty()) {
            Err(Errno::SRCH) => return Ok(None),
            result => Supervisor(result.context("cannot watch the disk server")?),
        };
        Ok((!supervisor.has_ended()).then_some(Self { stream, supervisor }))
    }

    /// Makes the call. `None` means that the worker went away without answering.
    pub async fn call<T: DeserializeOwned>(&mut self, request: &Request) -> Result<Option<T>> {
        self.send(&encode(request)?).await;
        self.answer(Vec::new()).await
    }

    /// Sends the request of a call that has steps, or else the word to take the next, and waits
    /// until the server is before the step after that.
    pub async fn step(&mut self, request: Option<&Request>) -> Result<()> {
        self.send(&request.map_or(Ok(vec![CUE]), encode)?).await;
        match self.stream.read_u8().await {
            Ok(CUE) => Ok(()),
            first => self.answer::<()>(first.into_iter().collect()).await.and(Err(cut_short())),
        }
    }

    /// Has the server take the last step of such a call.
    pub async fn last_step(&mut self) -> Result<()> {
        self.send(&[CUE]).await;
        self.answer(Vec::new()).await?.ok_or_else(cut_short)
    }

    /// A worker that has gone is noticed when its answer is read.
    async fn send(&mut self, bytes: &[u8]) {
        let _ = self.stream.write_all(bytes).await;
    }

    async fn answer<T: DeserializeOwned>(&mut self, mut answer: Vec<u8>) -> Result<Option<T>> {
        if self.stream.read_to_end(&mut answer).await.is_err() {
            return Ok(None);
        }
        match serde_json::from_slice::<Result<T>>(&answer) {
            Err(error) if error.is_eof() => Ok(None),
            result => result.context("the disk server's answer is malformed")?.map(Some),
        }
    }
}

fn encode(request: &Request) -> Result<Vec<u8>> {
    let mut line = serde_json::to_vec(&Envelope { version: control::VERSION, request })?;
    line.push(b'\n');
    Ok(line)
}

fn cut_short() -> Error {
    Error::other("the disk server stopped in the middle of the call")
}

/// The process whose life is the mount's life.
#[derive(Debug)]
pub(crate) struct Supervisor(OwnedFd);

impl Supervisor {
    pub fn has_ended(&self) -> bool {
        let mut pidfd = [PollFd::new(&self.0, PollFlags::IN)];
        rustix::event::poll(&mut pidfd, Some(&Timespec::default())) == Ok(1)
    }

    pub async fn ended(&self) {
        // Each waiter registers a descriptor of its own. That fails only while descriptors or
        // memory are short, which says nothing about the server.
        while !self.has_ended() {
            match self.register() {
                Ok(pidfd) => drop(pidfd.readable().await),
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    }

    fn register(&self) -> io::Result<AsyncFd<OwnedFd>> {
        let pidfd = self.0.try_clone()?;
        // SAFETY: an `OwnedFd` keeps one descriptor open for as long as the `AsyncFd` owns it.
        Ok(unsafe { AsyncFd::register_with_interest(pidfd, Interest::READABLE) }?)
    }
}
