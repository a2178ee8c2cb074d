//! A command's standard input. The pipe is the only buffer: what does not fit stays with the host.

use bytes::Bytes;
use glac_protocol::message::Fed;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::termios::SpecialCodeIndex;
use tokio::sync::Notify;

use super::stdio::Endpoint;

pub struct Input {
    state: Mutex<State>,
    closed: Notify,
    terminal: bool,
}

struct State {
    sink: Option<Endpoint>,
    position: u64,
    /// The last byte given did not end a line.
    mid_line: bool,
}

impl Input {
    pub fn new(sink: Option<Endpoint>, terminal: bool) -> Self {
        let state = Mutex::new(State { sink, position: 0, mid_line: false });
        Self { state, closed: Notify::new(), terminal }
    }

    pub async fn feed(&self, position: Option<u64>, data: Bytes, close: bool) -> Fed {
        if let Some(position) = position {
            let (complete, empty) = (self.offer(position, &data), data.is_empty());
            drop(data);
            if complete && close {
                while !self.try_close() {
                    self.room().await;
                }
            } else if empty {
                self.room().await;
            }
        }
        let state = self.state.lock();
        Fed { position: state.position, closed: state.sink.is_none() }
    }

    /// Writes what fits, and says whether the command has now had all of `data`.
    fn offer(&self, position: u64, data: &[u8]) -> bool {
        let mut state = self.state.lock();
        // Data from beyond the position follows some that did not fit.
        let Some(had) = state.position.checked_sub(position) else { return false };
        let fresh = data.get(had as usize..).unwrap_or_default();
        let (Some(sink), false) = (&state.sink, fresh.is_empty()) else { return true };
        match rustix::io::write(sink, fresh) {
            Ok(len @ 1..) => {
                state.position += len as u64;
                state.mid_line = !matches!(fresh[len - 1], b'\n' | b'\r');
                len == fresh.len()
            }
            Ok(0) | Err(Errno::AGAIN) => false,
            Err(_) => {
                drop(state);
                self.abort();
                true
            }
        }
    }

    /// Ends the input, unless it is a terminal with no room for the character that says so.
    pub fn try_close(&self) -> bool {
        if self.terminal {
            let mut state = self.state.lock();
            while let Some(master) = &state.sink {
                let Ok(modes) = rustix::termios::tcgetattr(master) else { break };
                let eof = modes.special_codes[SpecialCodeIndex::VEOF];
                if let Ok(0) | Err(Errno::AGAIN) = rustix::io::write(master, &[eof]) {
                    return false;
                }
                // In the middle of a line, the first only hands over that line.
                if !std::mem::take(&mut state.mid_line) {
                    break;
                }
            }
        }
        self.abort();
        true
    }

    pub fn abort(&self) {
        self.state.lock().sink = None;
        self.closed.notify_waiters();
    }

    /// Waits until a write would make progress, or the input is closed.
    async fn room(&self) {
        let closed = self.closed.notified();
        let Some(sink) = self.state.lock().sink.clone() else { return };
        let writable = async {
            // Writes go around tokio, so what it remembers of the pipe may be stale.
            while let Ok(mut ready) = sink.writable().await {
                let mut probe = [PollFd::new(&sink, PollFlags::OUT)];
                if rustix::event::poll(&mut probe, Some(&Default::default())) != Ok(0) {
                    return probe[0].revents() == PollFlags::OUT;
                }
                ready.clear_ready();
            }
            false
        };
        tokio::select! {
            () = closed => {}
            open = writable => if !open { self.abort() },
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::io::Read;

    use tokio::io::Interest;

    use super::super::stdio::endpoint;
    use super::*;

    fn pipe() -> (File, Input) {
        let (reader, writer) = rustix::pipe::pipe().unwrap();
        (reader.into(), Input::new(Some(endpoint(writer, Interest::WRITABLE).unwrap()), false))
    }

    #[tokio::test]
    async fn each_byte_arrives_once_however_often_it_is_offered() {
        let (mut reader, input) = pipe();
        for (position, data, close, expected) in
            [(0, "abc", false, 3), (1, "bcde", false, 5), (0, "ab", false, 5), (7, "h", true, 5)]
        {
            let fed = input.feed(Some(position), data.into(), close).await;
            assert_eq!(fed, Fed { position: expected, closed: false });
        }
        assert_eq!(input.feed(Some(5), "f".into(), true).await, Fed { position: 6, closed: true });
        let mut received = String::new();
        reader.read_to_string(&mut received).unwrap();
        assert_eq!(received, "abcdef");
    }

    #[tokio::test]
    async fn a_full_pipe_takes_part_and_a_waiter_learns_that_its_reader_left() {
        let (reader, input) = pipe();
        let fed = input.feed(Some(0), vec![0; 1 << 20].into(), true).await;
        assert!(fed.position < 1 << 20 && !fed.closed);
        let waiter = input.feed(Some(fed.position), Bytes::new(), false);
        let (after, ()) = tokio::join!(biased; waiter, async { drop(reader) });
        assert_eq!(after, Fed { closed: true, ..fed });
    }
}
