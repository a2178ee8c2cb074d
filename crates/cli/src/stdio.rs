//! Standard input and output, each on a thread of its own.
//!
//! A read from a pipe that never closes, or a write to one that is never read, cannot be
//! cancelled. The runtime would wait for it at exit, but nothing waits for these threads.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::thread;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::{Stream as Chunks, stream};
use glac_client::Output;
use glac_types::Stream;
use rustix::termios::{self, LocalModes, OptionalActions};
use tokio::sync::{mpsc, oneshot};

use crate::signals::{Interrupted, Signals};

const CHUNK_BYTES: usize = 64 << 10;

/// How many chunks may wait in either direction.
pub(crate) const QUEUE: usize = 16;

pub(crate) fn read_stdin() -> mpsc::Receiver<io::Result<Vec<u8>>> {
    read(io::stdin())
}

/// The chunks of something that can be read only once, such as a pipe.
pub(crate) fn chunks(
    source: impl Read + Send + 'static,
) -> impl Chunks<Item = io::Result<Bytes>> + Send {
    let mut receiver = read(source);
    stream::poll_fn(move |cx| receiver.poll_recv(cx).map_ok(Bytes::from))
}

fn read(mut source: impl Read + Send + 'static) -> mpsc::Receiver<io::Result<Vec<u8>>> {
    let (sender, receiver) = mpsc::channel(QUEUE);
    thread::spawn(move || {
        let mut buffer = vec![0; CHUNK_BYTES];
        loop {
            let chunk = match source.read(&mut buffer) {
                Ok(0) => return,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                result => result.map(|len| buffer[..len].to_vec()),
            };
            let failed = chunk.is_err();
            if sender.blocking_send(chunk).is_err() || failed {
                return;
            }
        }
    });
    receiver
}

/// Whether reading standard input could give anything.
///
/// `/dev/null` gives nothing, and a background job that reads its terminal is stopped.
pub(crate) fn has_input() -> bool {
    let stdin = io::stdin();
    if stdin.is_terminal() {
        return termios::tcgetpgrp(&stdin).map_or(true, |job| job == rustix::process::getpgrp());
    }
    let device = |stat: rustix::fs::Stat| stat.st_rdev;
    rustix::fs::fstat(&stdin).map(device) != rustix::fs::stat("/dev/null").map(device)
}

/// Runs `produce` while printing what it sends. Gives its result, once all is printed, and how
/// many bytes were dropped before they could be read.
pub(crate) async fn print<T, F: Future<Output = Result<T>>>(
    produce: impl FnOnce(mpsc::Sender<Output>) -> F,
) -> Result<(T, u64)> {
    let (sender, receiver) = mpsc::channel(QUEUE);
    let (done, printed) = oneshot::channel();
    thread::spawn(move || done.send(write_out(receiver)));
    // What came before a failure of `produce` is still printed.
    let (result, dropped) = tokio::try_join!(async { Ok(produce(sender).await) }, async {
        printed.await?.context("cannot write the output")
    })?;
    Ok((result?, dropped))
}

fn write_out(mut receiver: mpsc::Receiver<Output>) -> io::Result<u64> {
    // These bypass the buffer and the lock of the standard library's handles.
    let mut stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut stderr = File::from(io::stderr().as_fd().try_clone_to_owned()?);
    let mut dropped = 0u64;
    while let Some(output) = receiver.blocking_recv() {
        match output {
            Output::Data(Stream::Stdout, data) => stdout.write_all(&data)?,
            Output::Data(Stream::Stderr, data) => stderr.write_all(&data)?,
            Output::Dropped(len) => dropped = dropped.saturating_add(len),
        }
    }
    Ok(dropped)
}

/// Whether the failure is that whoever read our output has finished, as `head` does.
pub(crate) fn is_reader_gone(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Reads a value that must not be shown: a line typed without echo, or all of a pipe or file.
pub(crate) async fn read_secret(prompt: &str) -> Result<String> {
    let mut signals = Signals::catch()?;
    let quiet = TerminalMode::change(|mode| {
        mode.local_modes.remove(LocalModes::ECHO);
        mode.local_modes.insert(LocalModes::ECHONL);
    })?;
    if quiet.is_some() {
        write!(io::stderr(), "{prompt}: ")?;
    }
    let (mut input, mut bytes) = (read_stdin(), Vec::new());
    // The input is cut off past the limit, so that the caller's check of it can refuse quickly.
    while bytes.len() <= 2 * glac_types::MAX_SECRET_BYTES
        && !(quiet.is_some() && bytes.ends_with(b"\n"))
    {
        tokio::select! {
            chunk = input.recv() => match chunk {
                Some(chunk) => bytes.extend(chunk.context("cannot read standard input")?),
                None => break,
            },
            signal = signals.next() => anyhow::bail!(Interrupted(signal)),
        }
    }
    let text =
        String::from_utf8(bytes).ok().context("the value is not UTF-8; encode it as base64")?;
    // `echo` and editors add a newline to a single line. One of several lines is meant.
    let line = text.strip_suffix("\r\n").or(text.strip_suffix('\n'));
    Ok(line.filter(|line| !line.contains('\n')).unwrap_or(&text).to_owned())
}

/// A change to the terminal on standard input, which is undone when this is dropped.
#[derive(Debug)]
pub(crate) struct TerminalMode(termios::Termios);

impl TerminalMode {
    /// Gives `None` if standard input is no terminal.
    pub(crate) fn change(change: impl FnOnce(&mut termios::Termios)) -> io::Result<Option<Self>> {
        if !io::stdin().is_terminal() {
            return Ok(None);
        }
        let before = termios::tcgetattr(io::stdin())?;
        let mut after = before.clone();
        change(&mut after);
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &after)?;
        Ok(Some(Self(before)))
    }
}

impl Drop for TerminalMode {
    fn drop(&mut self) {
        // This fails only if the terminal has gone.
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
    }
}
