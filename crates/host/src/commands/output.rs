//! Reading a command's output. Readers only ever read its log, so none can slow it.

use std::sync::Arc;

use futures_util::{Stream, StreamExt, stream};
use glac_types::{Encoding, Error, Exit, OutputLine, RunResult};

use super::command::{Command, End, State};
use crate::error::internal;

const PIECE: usize = 64 << 10;

impl Command {
    /// Its output from `offset` on, and last its end, if it has ended. With `follow`, waits for that.
    pub fn output(self: Arc<Self>, offset: u64, follow: bool) -> impl Stream<Item = OutputLine> {
        // Without a bound, a reader who does not follow could trail a chatty command for ever.
        let until = (!follow && self.is_running()).then(|| self.log.lock().kept().end);
        let batches = stream::unfold(Some(offset), move |offset| {
            let command = self.clone();
            async move {
                let offset = offset.filter(|offset| until.is_none_or(|until| *offset < until))?;
                Some(command.next_lines(offset).await)
            }
        });
        batches.flat_map(stream::iter)
    }

    /// Waits for its end, and gives all of its output that is kept.
    pub async fn result(&self, encoding: Encoding) -> Result<RunResult, Error> {
        let exit = self.wait().await?;
        let log = self.log.lock();
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        for offset in log.kept().step_by(PIECE) {
            for (stream, data) in log.read(offset, PIECE).map_err(internal)? {
                match stream {
                    glac_types::Stream::Stdout => stdout.extend(data),
                    glac_types::Stream::Stderr => stderr.extend(data),
                }
            }
        }
        Ok(RunResult {
            id: self.id().clone(),
            exit_code: exit.code,
            signal: exit.signal,
            timed_out: exit.timed_out,
            stdout: encoding.encode(&stdout),
            stderr: encoding.encode(&stderr),
            truncated: log.kept().start > 0,
            duration_ms: exit.duration_ms,
        })
    }

    /// Up to `most` bytes from the end of its output so far, as text.
    pub(crate) fn last_output(&self, most: usize) -> String {
        let log = self.log.lock();
        let kept = log.kept();
        let runs = log.read(kept.start.max(kept.end.saturating_sub(most as u64)), most);
        let bytes: Vec<_> = runs.into_iter().flatten().flat_map(|(_, data)| data).collect();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Waits for the lines at `offset`, and gives the offset after them unless they are the last.
    async fn next_lines(&self, offset: u64) -> (Vec<OutputLine>, Option<u64>) {
        let mut changes = self.state.subscribe();
        loop {
            // The state first: once it has ended, the log is complete.
            let last = match *changes.borrow_and_update() {
                State::Spawning | State::Running(_) => None,
                State::Ended(End::Lost) | State::Refused(_) => {
                    Some(OutputLine::Error { error: self.lost() })
                }
                State::Ended(End::Exited(exit)) => {
                    let (exit_code, signal, timed_out) = (exit.code, exit.signal, exit.timed_out);
                    Some(OutputLine::Exit { exit: Exit { exit_code, signal, timed_out } })
                }
            };
            match (self.read(offset), last) {
                (Err(error), _) => return (vec![OutputLine::Error { error }], None),
                (Ok((lines, next)), _) if next > offset => return (lines, Some(next)),
                (Ok(_), Some(last)) => return (vec![last], None),
                (Ok(_), None) => drop(changes.changed().await),
            }
        }
    }

    fn read(&self, mut offset: u64) -> Result<(Vec<OutputLine>, u64), Error> {
        let log = self.log.lock();
        let (kept, mut lines) = (log.kept(), Vec::new());
        if offset < kept.start {
            lines.push(OutputLine::Dropped { offset, dropped: kept.start - offset });
            offset = kept.start;
        }
        if offset < kept.end {
            for (stream, data) in log.read(offset, PIECE).map_err(internal)? {
                let len = data.len() as u64;
                lines.push(OutputLine::Data { offset, stream, data });
                offset += len;
            }
        }
        Ok((lines, offset))
    }
}
