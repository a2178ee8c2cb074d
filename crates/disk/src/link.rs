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

use crate::control::{self, Envelope, Request};
use crate::error::{Context, Error, Result};

/// A connection that is good for one call.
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
        let mut line = serde_json::to_vec(&Envelope { version: control::VERSION, request })?;
        line.push(b'\n');
        let mut answer = Vec::new();
        if self.stream.write_all(&line).await.is_err()
            || self.stream.read_to_end(&mut answer).await.is_err()
        {
            return Ok(None);
        }
        match serde_json::from_slice::<Result<T>>(&answer) {
            Err(error) if error.is_eof() => Ok(None),
            result => result.context("the disk server's answer is malformed")?.map(Some),
        }
    }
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
