//! The task that brings one command's output and end from the guest to the host.
//!
//! It belongs to no caller, so a caller who hangs up or reads slowly makes no difference to it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use glac_protocol::message::{self, FaultKind, Forget, Progress, Watch};
use glac_protocol::{CallError, Client, Pending};
use glac_types::{Error, ErrorCode, Stream};

use super::Commands;
use super::command::{Command, End, State};
use crate::error::from_guest;
use crate::session::Agent;

/// No honest command gets this far, and arithmetic below it cannot overflow.
const LAST_POSITION: u64 = 1 << 62;

/// `spawned` is the guest's answer to come, for a command that is only now being started.
pub fn start(
    commands: Arc<Commands>,
    command: Arc<Command>,
    agent: &Agent,
    spawned: Option<Pending<Option<u32>>>,
) {
    // Asked for without waiting for that answer, which saves a short command a round trip.
    let first = watch(&command, &agent.client);
    // Taken before anyone can know of the command, so the request's own input comes first.
    let turn = command.input.clone().try_lock_owned().ok();
    let agent = agent.clone();
    tokio::spawn(async move {
        if let Some(spawned) = spawned {
            match spawned.await {
                Ok((pid, _)) => command.note_pid(pid),
                Err(error) => return commands.withdraw(&command, from_guest(error)),
            }
        }
        command.state.send_if_modified(|state| {
            let is_running = matches!(state, State::Spawning | State::Running(_));
            if is_running {
                *state = State::Running(Some(agent.clone()));
            }
            is_running
        });
        let feed = async {
            command.feed_stored(&agent.client, turn).await;
            std::future::pending().await
        };
        let follow = async {
            let first = first.await;
            if is_unknown(&first) && command.kept_bytes() == 0 {
                let message = "the server stopped before the command had started; send it again";
                commands.withdraw(&command, Error::new(ErrorCode::CommandLost, message));
                return None;
            }
            pump(&command, &agent.client, first).await
        };
        let end = tokio::select! {
            end = follow => end,
            never = feed => never,
        };
        // Until its end is stored the guest keeps it, and can tell the next server.
        if end.is_some_and(|end| commands.finish(&command, end)) {
            drop(agent.client.send(Forget { id: command.id().to_string() }, Bytes::new()));
        }
    });
}

fn watch(command: &Command, client: &Client) -> Pending<Progress> {
    let from = command.log.lock().kept().end;
    client.send(Watch { id: command.id().to_string(), from }, Bytes::new())
}

/// A guest knows each command that it was sent, until the host has stored its end.
pub(super) fn is_unknown<T>(answer: &Result<T, CallError>) -> bool {
    matches!(answer, Err(CallError::Fault(fault)) if fault.kind == FaultKind::NotFound)
}

/// `None` if the session ends first. Only the instance's owner knows what that means.
async fn pump(
    command: &Command,
    client: &Client,
    mut answer: Result<(Progress, Bytes), CallError>,
) -> Option<End> {
    loop {
        let (progress, data) = match answer {
            Ok(answer) => answer,
            Err(CallError::Closed) => return None,
            Err(_) => return Some(End::Lost),
        };
        let from = command.log.lock().kept().end;
        let Some(runs) = check(&progress, from, data.len()) else {
            tracing::warn!("the guest's account of {} makes no sense", command.id());
            return Some(End::Lost);
        };
        // While the host's disk is full the guest holds the output, and at worst the command waits.
        while !data.is_empty() && command.log.lock().append(progress.offset, &runs, &data).is_err()
        {
            command.set_choked(true);
            tokio::time::sleep(Duration::from_millis(250)).await;
            if !command.is_running() {
                return None;
            }
        }
        command.set_choked(false);
        if let Some(exit) = progress.exit {
            return Some(End::Exited(exit));
        }
        let next = watch(command, client);
        command.state.send_modify(|_| {});
        answer = next.await;
    }
}

/// The runs of an answer, if it is one that an honest agent could have given.
pub(super) fn check(progress: &Progress, from: u64, len: usize) -> Option<Vec<(Stream, usize)>> {
    let runs = progress.runs.iter().map(|&(stream, len)| match stream {
        message::Stream::Stdout => (Stream::Stdout, len as usize),
        message::Stream::Stderr => (Stream::Stderr, len as usize),
    });
    let sound = (from..LAST_POSITION).contains(&progress.offset)
        && runs.clone().map(|(_, len)| len).sum::<usize>() == len
        && (len > 0 || progress.exit.is_some());
    sound.then(|| runs.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_that_goes_back_overflows_miscounts_or_says_nothing_is_refused() {
        let progress = |offset, len| Progress {
            offset,
            runs: vec![(message::Stream::Stderr, len)],
            exit: None,
        };
        assert_eq!(check(&progress(10, 3), 10, 3), Some(vec![(Stream::Stderr, 3)]));
        assert_eq!(check(&progress(9, 3), 10, 3), None);
        assert_eq!(check(&progress(u64::MAX, 3), 10, 3), None);
        assert_eq!(check(&progress(10, u32::MAX), 10, 3), None);
        assert_eq!(check(&progress(10, 0), 10, 0), None);
    }
}
