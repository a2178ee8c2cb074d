//! One command, as requests see it.

use std::os::fd::OwnedFd;
use std::time::Instant;

use bytes::Bytes;
use glac_protocol::message::{Exit, Fault, Progress, Stream, WindowSize};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::sync::Notify;

use super::cgroup::Cgroup;
use super::input::Input;
use super::spool::Spool;
use super::stdio::{self, Endpoint};
use crate::fault::{Context, invalid};
use crate::port::Presence;

pub struct Command {
    pub pid: u32,
    pub input: Input,
    pub is_login: bool,
    pub deadline: Option<Instant>,
    state: Mutex<State>,
    /// There is more output, or the command has ended.
    progressed: Notify,
    /// The spool has let go of output.
    drained: Notify,
}

struct State {
    spool: Spool,
    /// Nobody will ask for its output.
    is_unheard: bool,
    /// Present until the process is reaped, when its id may become another's.
    process: Option<Process>,
    /// How it ended, or why it never began. No output follows it.
    end: Option<Result<Exit, Fault>>,
}

pub struct Process {
    pub pid: Pid,
    pub cgroup: Cgroup,
    /// The master and the slave. Holding the slave keeps the master from reading as closed while
    /// the program has the terminal closed for a moment.
    pub terminal: Option<(Endpoint, OwnedFd)>,
}

impl Command {
    pub fn new(
        process: Process,
        input: Input,
        spool: Spool,
        is_login: bool,
        deadline: Option<Instant>,
    ) -> Self {
        let pid = process.pid.as_raw_pid().unsigned_abs();
        let state =
            Mutex::new(State { spool, is_unheard: false, process: Some(process), end: None });
        Self {
            pid,
            input,
            is_login,
            deadline,
            state,
            progressed: Notify::new(),
            drained: Notify::new(),
        }
    }

    pub async fn watch(&self, from: u64) -> Result<(Progress, Bytes), Fault> {
        loop {
            let progressed = self.progressed.notified();
            if let Some(news) = self.news(from)? {
                return Ok(news);
            }
            progressed.await;
        }
    }

    fn news(&self, from: u64) -> Result<Option<(Progress, Bytes)>, Fault> {
        let mut state = self.state.lock();
        let (exit, written) = (state.end.clone().transpose()?, state.spool.end());
        if from > written {
            return Err(invalid(format_args!(
                "the command has written {written} bytes, not {from}"
            )));
        }
        state.spool.acknowledge(from);
        self.drained.notify_waiters();
        if state.spool.is_empty() && exit.is_none() {
            return Ok(None);
        }
        let page =
            state.spool.read().context("cannot read the command's output back from the disk")?;
        let exit = exit.filter(|_| page.offset + page.data.len() as u64 == written);
        Ok(Some((Progress { offset: page.offset, runs: page.runs, exit }, page.data.into())))
    }

    /// Waits until the spool can take more, and says how much.
    ///
    /// A connected host makes room by acknowledging. Without one the spool moves to the disk.
    pub async fn room(&self, host: &Presence) -> usize {
        let mut host = host.clone();
        loop {
            let drained = self.drained.notified();
            let connected = *host.borrow_and_update();
            {
                let spool = &mut self.state.lock().spool;
                if spool.room() == 0 && !connected {
                    // If the disk is full too, the command waits for the host.
                    let _ = spool.spill();
                }
                if let room @ 1.. = spool.room() {
                    return room;
                }
            }
            tokio::select! {
                () = drained => {}
                Ok(()) = host.changed() => {}
            }
        }
    }

    pub fn record(&self, stream: Stream, data: Vec<u8>) {
        let mut state = self.state.lock();
        if !state.is_unheard {
            state.spool.push(stream, data);
            self.progressed.notify_waiters();
        }
    }

    pub fn hang_up(&self) {
        self.signal(Signal::HUP);
        self.input.abort();
        let mut state = self.state.lock();
        let end = state.spool.end();
        state.spool.acknowledge(end);
        state.is_unheard = true;
        self.drained.notify_waiters();
    }

    /// Adds the agent's own words to the command's output.
    pub fn complain(&self, line: &str) {
        if self.has_terminal() {
            self.record(Stream::Stdout, line.replace('\n', "\r\n").into());
        } else {
            self.record(Stream::Stderr, line.into());
        }
    }

    pub fn signal(&self, signal: Signal) {
        let Some(process) = &mut self.state.lock().process else { return };
        // A process that is only just starting has no group of its own yet.
        let _ =
            kill_process_group(process.pid, signal).or_else(|_| kill_process(process.pid, signal));
        if signal == Signal::KILL {
            process.cgroup.kill();
        }
    }

    pub fn resize(&self, size: WindowSize) -> Result<(), Fault> {
        match &self.state.lock().process {
            Some(Process { terminal: Some((master, _)), .. }) => {
                stdio::resize(master, size).context("cannot resize the terminal")
            }
            Some(_) => Err(invalid("the command has no terminal; start it with `tty`")),
            None => Ok(()),
        }
    }

    pub fn has_terminal(&self) -> bool {
        self.state.lock().process.as_ref().is_some_and(|process| process.terminal.is_some())
    }

    pub fn take_process(&self) -> Option<Process> {
        self.state.lock().process.take()
    }

    /// The first call decides.
    pub fn end(&self, end: Result<Exit, Fault>) {
        self.state.lock().end.get_or_insert(end);
        self.progressed.notify_waiters();
    }

    pub fn has_ended(&self) -> bool {
        self.state.lock().end.is_some()
    }
}
