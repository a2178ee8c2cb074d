//! Staying with a command: its input, its output, Ctrl-C and its exit code.

use std::future::pending;

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use glac_client::{Client, Error, Output, OutputReader};
use glac_types::{
    CommandRequest, Encoding, ErrorCode, ExecId, Exit, OutputQuery, RunResult, Signal, Stream,
};
use tokio::sync::watch;

use crate::signals::{self, Signals};
use crate::terminal::{self, Seat};
use crate::{OWN_FAILURE, show, stdio};

/// How far the output may run ahead of its reader before input is held back. It is well within
/// what the server keeps, so a filter loses nothing to a slow reader.
const MAX_UNREAD_BYTES: u64 = 4 << 20;

/// A command to start and stay with.
#[derive(Debug)]
pub(crate) struct Job {
    pub request: CommandRequest,
    fixed_size: bool,
    json: bool,
}

/// A command that has been started.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Attached<'a> {
    pub client: &'a Client,
    pub sandbox: &'a str,
    pub exec: &'a ExecId,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Ending {
    Exited {
        exit: Exit,
        dropped: u64,
    },
    /// The command may still run. We left on a signal, or on the user's escape keys.
    Left(Option<Signal>),
}

impl Job {
    pub(crate) fn new(mut request: CommandRequest, fixed_size: bool, json: bool) -> Self {
        request.open_stdin |=
            request.tty.is_some() || request.stdin.is_none() && stdio::has_input();
        Self { request, fixed_size, json }
    }

    pub(crate) async fn follow(&self, to: Attached<'_>, signals: &mut Signals) -> Result<Ending> {
        if self.request.tty.is_some() && !self.json {
            let fixed_size = self.request.tty.filter(|_| self.fixed_size);
            let seat = Seat { offset: 0, fixed_size, pass_end_on: true };
            return terminal::connect(to, seat, signals).await;
        }
        let (read_to, reading) = watch::channel(0);
        let output = async {
            if self.json {
                // Nothing is read until the end, so the input must not wait for that.
                drop(read_to);
                return to.print_result(self.request.encoding).await;
            }
            to.print(|offset| _ = read_to.send(offset)).await
        };
        let input = async {
            if self.request.open_stdin {
                to.feed(self.request.stdin_bytes()?.len() as u64, reading).await?;
            }
            pending().await
        };
        tokio::select! {
            ending = output => ending,
            failure = input => failure,
            signal = to.interrupt(signals) => Ok(Ending::Left(Some(signal))),
        }
    }
}

impl Attached<'_> {
    async fn print(self, on_read: impl Fn(u64)) -> Result<Ending> {
        let query = OutputQuery { offset: 0, follow: true };
        match print_output(self.client.output(self.sandbox, self.exec, query)?, on_read).await {
            Ok((exit, dropped)) => {
                Ok(Ending::Exited { exit: exit.expect("a followed command has ended"), dropped })
            }
            Err(error) => {
                if stdio::is_reader_gone(&error) {
                    // A local command would have been sent this by the kernel.
                    self.signal(Signal::PIPE).await;
                }
                Err(error)
            }
        }
    }

    /// Waits for the end and then reads what is kept, which bounds the memory that this takes.
    async fn print_result(self, encoding: Encoding) -> Result<Ending> {
        let exec = self.client.wait_for_exec(self.sandbox, self.exec).await?;
        let query = OutputQuery { offset: 0, follow: true };
        let mut reader = self.client.output(self.sandbox, self.exec, query)?;
        let (mut stdout, mut stderr, mut truncated) = (Vec::new(), Vec::new(), false);
        while let Some(output) = reader.next().await? {
            match output {
                Output::Data(Stream::Stdout, data) => stdout.extend(data),
                Output::Data(Stream::Stderr, data) => stderr.extend(data),
                Output::Dropped(_) => truncated = true,
            }
        }
        let exit = reader.exit().expect("a followed command has ended");
        show::json(&RunResult {
            id: exec.id,
            exit_code: exit.exit_code,
            signal: exit.signal,
            timed_out: exit.timed_out,
            stdout: encoding.encode(&stdout),
            stderr: encoding.encode(&stderr),
            truncated,
            duration_ms: exec.duration_ms.unwrap_or_default(),
        })?;
        Ok(Ending::Exited { exit, dropped: 0 })
    }

    /// Passes standard input on until it ends, or the command takes no more.
    async fn feed(self, mut offset: u64, mut reading: watch::Receiver<u64>) -> Result<()> {
        let mut input = stdio::read_stdin();
        loop {
            let mut chunks = Vec::new();
            let close = input.recv_many(&mut chunks, stdio::QUEUE).await == 0;
            let chunks: Result<Vec<_>, _> = chunks.into_iter().collect();
            let data = Bytes::from(chunks.context("cannot read standard input")?.concat());
            match self.client.feed(self.sandbox, self.exec, offset, data.clone(), close).await {
                Ok(_) if close => return Ok(()),
                Ok(exec) => {
                    offset += data.len() as u64;
                    let enough = exec.output_bytes.saturating_sub(MAX_UNREAD_BYTES);
                    let _ = reading.wait_for(|read| *read >= enough).await;
                }
                Err(error) if takes_no_more(&error) => return Ok(()),
                // A server that refuses the rest of a body may hang up before it is heard.
                Err(Error::Broken(_)) if self.refuses(offset, &data).await => return Ok(()),
                Err(error) => {
                    let context = format!("{} may have missed some of its input", self.exec);
                    return Err(anyhow!(error).context(context));
                }
            }
        }
    }

    /// Offers just the first byte, which is short enough for a refusal to be heard.
    async fn refuses(self, offset: u64, data: &Bytes) -> bool {
        let first = data.slice(..data.len().min(1));
        let fed = self.client.feed(self.sandbox, self.exec, offset, first, false).await;
        fed.is_err_and(|error| takes_no_more(&error))
    }

    /// Passes the first Ctrl-C on. Returns the signal on which to leave.
    async fn interrupt(self, signals: &mut Signals) -> Signal {
        let first = signals.next().await;
        if first != Signal::INT {
            return first;
        }
        tokio::select! {
            () = self.signal(Signal::INT) => signals.next().await,
            second = signals.next() => second,
        }
    }

    async fn signal(self, signal: Signal) {
        match self.client.kill(self.sandbox, self.exec, signal).await {
            Err(error) if !takes_no_more(&error) => {
                show::note(format_args!("cannot send {signal} to {}: {error}", self.exec));
            }
            _ => {}
        }
    }
}

/// Whether the command is past taking input or signals. How it ended is told with its output.
fn takes_no_more(error: &Error) -> bool {
    matches!(
        error.code(),
        Some(ErrorCode::CommandEnded | ErrorCode::CommandLost | ErrorCode::NotFound)
    )
}

/// Prints output, each stream to its own. Gives the exit and the number of bytes dropped.
pub(crate) async fn print_output(
    mut reader: OutputReader,
    on_read: impl Fn(u64),
) -> Result<(Option<Exit>, u64)> {
    stdio::print(|screen| async move {
        while let Some(output) = reader.next().await? {
            // A send fails only when printing has, which is reported there.
            let _ = screen.send(output).await;
            on_read(reader.offset());
        }
        Ok(reader.exit())
    })
    .await
}

pub(crate) fn note_dropped(bytes: u64) {
    if bytes > 0 {
        show::note(format_args!(
            "{} of the output is missing, since only the last 16 MiB is kept for a reader; \
             write it to a file and use `glac sandboxes cp`",
            show::size(bytes)
        ));
    }
}

impl Ending {
    /// Says what the exit code alone would not, and gives that code.
    pub(crate) fn conclude(self) -> u8 {
        match self {
            Self::Left(signal) => signal.map_or(0, signals::exit_code),
            Self::Exited { exit, dropped } => {
                if exit.timed_out {
                    show::note("the command ran out of time and was killed");
                }
                note_dropped(dropped);
                match exit.exit_code {
                    // A script must not take output with a hole in it for a success.
                    0 if dropped > 0 => OWN_FAILURE,
                    code => code.try_into().unwrap_or(u8::MAX),
                }
            }
        }
    }
}
