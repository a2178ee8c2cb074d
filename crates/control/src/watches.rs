//! Watching files. Each watch is a command of the agent's, whose output `agent/src/files/watch.rs`
//! describes. So it lasts through sleep, restarts of the server and moves, as any command does.

use std::pin::pin;
use std::sync::Arc;

use futures_util::{Stream, StreamExt, stream};
use glac_host::AGENT_PROGRAM;
use glac_types::Stream::{Stderr, Stdout};
use glac_types::{
    CommandLine, CommandRequest, Encoding, Error, ErrorCode, ExecId, FileEvent, FileEventKind,
    OutputLine, Signal, WatchQuery,
};

use crate::{Caller, Command, Control};

/// A guest could otherwise send one without end.
const LONGEST_RECORD: usize = 64 << 10;

/// Dropping one that has been begun ends it, unless it is [left](Self::leave).
#[derive(Debug)]
pub struct Watch {
    command: Arc<Command>,
    /// The folder's absolute path.
    pub root: String,
    ends_when_dropped: bool,
}

#[derive(Debug)]
struct Reader {
    root: String,
    record: Vec<u8>,
    /// The start of the record that it is in has been lost.
    is_astray: bool,
}

impl Control {
    /// Returns once no change will be missed.
    pub async fn watch_files(
        &self,
        caller: &Caller,
        sandbox: &str,
        WatchQuery { path, user, recursive }: WatchQuery,
    ) -> Result<Watch, Error> {
        let root = self.files(caller, sandbox, user.clone()).await?.stat(&path).await?.path;
        let words = [AGENT_PROGRAM, "watch", if recursive { "deep" } else { "shallow" }, &root];
        let command = Some(CommandLine::Argv(words.map(Into::into).into()));
        let request = CommandRequest { command, user, cwd: Some("/".into()), ..Default::default() };
        let attended = self.start_command(caller, sandbox, request, None).await?;
        let watch = Watch { command: attended.shared(), root, ends_when_dropped: true };
        match pin!(attended.shared().output(0, true)).next().await {
            Some(OutputLine::Data { stream: Stdout, .. }) => Ok(watch),
            _ => Err(failure(&attended.result(Encoding::Utf8).await?.stderr)),
        }
    }

    /// One that has been left. This wakes nothing.
    pub async fn watch(&self, caller: &Caller, sandbox: &str, id: &str) -> Result<Watch, Error> {
        let command = self.command(caller, sandbox, id).await?;
        let root = match command.as_found().command.as_ref().map(CommandLine::words) {
            Some([program, verb, _, root]) if program == AGENT_PROGRAM && verb == "watch" => {
                root.clone()
            }
            _ => return Err(Error::not_found(format!("{id:.80} is not a watch"))),
        };
        Ok(Watch { command, root, ends_when_dropped: false })
    }
}

impl Watch {
    /// Lets it go on, to be found again by this id.
    pub fn leave(mut self) -> ExecId {
        self.ends_when_dropped = false;
        self.command.as_found().id.clone()
    }

    pub async fn end(&self) -> Result<(), Error> {
        self.command.kill(Signal::KILL).await
    }

    /// Those from a position on, each with the position after it. The first position is 0.
    pub fn events(
        self,
        from: u64,
        follow: bool,
    ) -> impl Stream<Item = Result<(FileEvent, u64), Error>> {
        let mut reader = Reader { root: self.root.clone(), record: Vec::new(), is_astray: false };
        self.command.clone().output(from, follow).flat_map(move |line| {
            let _ = &self;
            stream::iter(match line {
                OutputLine::Data { offset, stream: Stdout, data } => {
                    reader.read(offset, &data).into_iter().map(Ok).collect()
                }
                OutputLine::Data { stream: Stderr, data, .. } => {
                    vec![Err(failure(&String::from_utf8_lossy(&data)))]
                }
                OutputLine::Dropped { offset, dropped } => {
                    vec![Ok((reader.stray(), offset + dropped))]
                }
                OutputLine::Exit { exit } if exit.exit_code == 0 => Vec::new(),
                OutputLine::Exit { .. } => {
                    vec![Err(Error::new(ErrorCode::CommandEnded, "the watch has been ended"))]
                }
                OutputLine::Error { error } => vec![Err(error)],
            })
        })
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if self.ends_when_dropped
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let command = self.command.clone();
            runtime.spawn(async move { command.kill(Signal::KILL).await });
        }
    }
}

impl Reader {
    fn read(&mut self, mut position: u64, data: &[u8]) -> Vec<(FileEvent, u64)> {
        let mut events = Vec::new();
        for piece in data.split_inclusive(|byte| *byte == 0) {
            position += piece.len() as u64;
            if self.record.len() + piece.len() > LONGEST_RECORD && !self.is_astray {
                events.push((self.stray(), position));
            }
            self.record.extend(piece.iter().filter(|_| !self.is_astray));
            if piece.ends_with(&[0]) {
                self.is_astray = false;
                events.extend(event(&std::mem::take(&mut self.record)).map(|it| (it, position)));
            }
        }
        events
    }

    fn stray(&mut self) -> FileEvent {
        (self.record, self.is_astray) = (Vec::new(), true);
        FileEvent { kind: FileEventKind::Overflow, path: self.root.clone() }
    }
}

fn event(record: &[u8]) -> Option<FileEvent> {
    let [letter, path @ .., _] = record else { return None };
    let kind = match letter {
        b'C' => FileEventKind::Created,
        b'W' => FileEventKind::Written,
        b'D' => FileEventKind::Deleted,
        b'M' => FileEventKind::MovedAway,
        b'A' => FileEventKind::Attributes,
        b'O' => FileEventKind::Overflow,
        _ => return None,
    };
    Some(FileEvent { kind, path: String::from_utf8_lossy(path).into_owned() })
}

fn failure(said: &str) -> Error {
    let why = said.find("cannot watch").map_or(said, |at| &said[at..]).trim();
    Error::new(ErrorCode::InvalidField, format!("{why:.5000}")).with_field("path")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn records_are_read_alike_however_they_are_cut_and_reading_resumes_after_any(
            paths in prop::collection::vec("/[a-cé\n]{0,9}", 1..9),
            size in 1..30usize,
            after: prop::sample::Index,
        ) {
            let output = String::from_iter(paths.iter().map(|path| format!("W{path}\0")));
            let output = format!("B\0{output}").into_bytes();
            let read = |from: u64| {
                let mut reader = Reader { root: "/".into(), record: Vec::new(), is_astray: false };
                let pieces = output[from as usize..].chunks(size).zip((from..).step_by(size));
                Vec::from_iter(pieces.flat_map(|(piece, at)| reader.read(at, piece)))
            };
            let (all, after) = (read(0), after.index(paths.len()));
            prop_assert!(all.iter().map(|(event, _)| &event.path).eq(&paths));
            prop_assert_eq!(&read(all[after].1), &all[after + 1..]);
        }
    }
}
