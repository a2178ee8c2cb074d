//! The pipes or terminal of a command, and the reading of its output.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use glac_protocol::message::{Stream, WindowSize};
use rustix::buffer::spare_capacity;
use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::pipe::PipeFlags;
use rustix::pty::OpenptFlags;
use rustix::termios::{InputModes, OptionalActions, Winsize};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::task::yield_now;

use super::command::Command;
use crate::accounts::User;
use crate::poll;
use crate::port::Presence;

/// What a pipe holds by default, and more than a terminal does.
pub const MAX_READ: usize = 64 << 10;

const SMALL_PIPE: usize = 4 << 10;

/// The agent's end of a pipe or terminal.
pub type Endpoint = Arc<AsyncFd<OwnedFd>>;

pub struct Stdio {
    /// The command's standard input, output and error.
    pub child: [OwnedFd; 3],
    pub input: Option<Endpoint>,
    pub outputs: [Option<Output>; 2],
}

impl Stdio {
    pub fn pipes(open_stdin: bool, null: &File, user: &User, small: bool) -> io::Result<Self> {
        let pipe = || {
            let (reader, writer) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC)?;
            if small {
                rustix::pipe::fcntl_setpipe_size(&reader, SMALL_PIPE)?;
            }
            hand_over(&reader, user)?;
            io::Result::Ok((reader, writer))
        };
        let output = |stream| {
            let (reader, writer) = pipe()?;
            let source = endpoint(reader, Interest::READABLE)?;
            io::Result::Ok((Some(Output { source, stream, terminal: false }), writer))
        };
        let (stdin, input) = if open_stdin {
            let (reader, writer) = pipe()?;
            (reader, Some(endpoint(writer, Interest::WRITABLE)?))
        } else {
            (null.try_clone()?.into(), None)
        };
        let ((out, stdout), (err, stderr)) = (output(Stream::Stdout)?, output(Stream::Stderr)?);
        Ok(Self { child: [stdin, stdout, stderr], input, outputs: [out, err] })
    }

    pub fn terminal(size: WindowSize, user: &User) -> io::Result<Self> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = rustix::pty::openpt(flags)?;
        rustix::pty::unlockpt(&master)?;
        let slave = rustix::pty::ioctl_tiocgptpeer(&master, flags)?;
        hand_over(&slave, user)?;
        resize(&master, size)?;
        // So that erasing takes a whole character.
        let mut modes = rustix::termios::tcgetattr(&slave)?;
        modes.input_modes |= InputModes::IUTF8;
        rustix::termios::tcsetattr(&slave, OptionalActions::Now, &modes)?;

        let master = endpoint(master, Interest::READABLE | Interest::WRITABLE)?;
        let output = Output { source: master.clone(), stream: Stream::Stdout, terminal: true };
        let child = [slave.try_clone()?, slave.try_clone()?, slave];
        Ok(Self { child, input: Some(master), outputs: [Some(output), None] })
    }
}

pub fn resize(master: impl AsFd, WindowSize { cols, rows }: WindowSize) -> io::Result<()> {
    let size = Winsize { ws_col: cols, ws_row: rows, ws_xpixel: 0, ws_ypixel: 0 };
    Ok(rustix::termios::tcsetwinsize(master, size)?)
}

pub fn endpoint(fd: OwnedFd, interest: Interest) -> io::Result<Endpoint> {
    rustix::fs::fcntl_setfl(&fd, OFlags::NONBLOCK)?;
    poll::register(fd, interest).map(Arc::new)
}

/// Opening `/dev/stdout` opens the pipe or terminal anew, which only its owner may do.
fn hand_over(fd: &OwnedFd, user: &User) -> io::Result<()> {
    if user.uid == 0 { Ok(()) } else { std::os::unix::fs::fchown(fd, Some(user.uid), None) }
}

/// One stream of a command's output.
pub struct Output {
    source: Endpoint,
    stream: Stream,
    terminal: bool,
}

impl Output {
    /// Records output until every writer has closed it. Dropping the future loses nothing.
    pub async fn pump(&self, command: &Command, host: &Presence) {
        while let Ok(mut ready) = self.source.readable().await {
            match self.read(command.room(host).await) {
                Ok(data) if !data.is_empty() => {
                    command.record(self.stream, data);
                    yield_now().await;
                }
                Err(Errno::AGAIN) if !ready.ready().is_read_closed() => ready.clear_ready(),
                _ => return,
            }
        }
    }

    /// At least as many bytes as have been written and not read.
    pub fn backlog(&self) -> usize {
        // A terminal counts only what has reached its line discipline.
        if self.terminal {
            return MAX_READ;
        }
        rustix::io::ioctl_fionread(&self.source).unwrap_or(0) as usize
    }

    /// Records up to `owed` bytes that are there already.
    pub async fn drain(&self, mut owed: usize, command: &Command, host: &Presence) {
        while owed > 0 {
            let room = command.room(host).await;
            let Some(data) = self.read(room.min(owed)).ok().filter(|data| !data.is_empty()) else {
                return;
            };
            owed -= data.len();
            command.record(self.stream, data);
        }
    }

    /// Reads on for the sake of background children, which would otherwise block or get SIGPIPE.
    pub async fn discard(self) {
        while let Ok(mut ready) = self.source.readable().await {
            match self.read(MAX_READ).map(|data| data.len()) {
                Ok(1..) => yield_now().await,
                Err(Errno::AGAIN) if !ready.ready().is_read_closed() => ready.clear_ready(),
                _ => return,
            }
        }
    }

    fn read(&self, limit: usize) -> Result<Vec<u8>, Errno> {
        let mut data = Vec::with_capacity(limit.min(MAX_READ));
        rustix::io::read(&self.source, spare_capacity(&mut data))?;
        data.shrink_to_fit();
        Ok(data)
    }
}
