//! The task that follows one command from its launch to its end.

use std::future::pending;
use std::sync::Arc;
use std::time::Instant;

use glac_protocol::message::{Exit, Fault, FaultKind};
use rustix::process::{Signal, WaitStatus};
use tokio::sync::oneshot;

use super::Commands;
use super::command::{Command, Process};
use super::launch::{Launch, Step};
use super::stdio::Output;
use crate::fault::{describe, fault};

/// What that task owns.
pub struct Run {
    pub id: String,
    pub command: Arc<Command>,
    pub launch: Launch,
    pub status: oneshot::Receiver<WaitStatus>,
    pub outputs: [Option<Output>; 2],
    pub started: Instant,
}

impl Commands {
    /// `verdict` is told whether it has started.
    pub(super) async fn follow(
        self: Arc<Self>,
        run: Run,
        verdict: oneshot::Sender<Result<(), Fault>>,
    ) {
        let Run { id, command, launch, status, outputs, started } = run;
        let life = async {
            let outcome = self.judge(&id, &command, launch).await;
            let _ = verdict.send(outcome);
            status.await.ok()
        };
        let mut timed_out = false;
        let limit = async {
            if let Some(deadline) = command.deadline {
                tokio::time::sleep_until(deadline.into()).await;
                timed_out = true;
                command.signal(Signal::KILL);
            }
        };
        let pump = async |output: &Option<Output>| {
            if let Some(output) = output {
                output.pump(&command, &self.host).await;
            }
        };
        let meanwhile = async {
            tokio::join!(biased; pump(&outputs[0]), pump(&outputs[1]), limit);
            pending().await
        };
        let status = tokio::select! {
            biased;
            status = life => status,
            never = meanwhile => never,
        };
        let duration_ms = started.elapsed().as_millis() as u64;
        let process = command.take_process();
        command.input.abort();

        // What background children write from here on is not the command's output.
        let owed = outputs.each_ref().map(|output| output.as_ref().map_or(0, Output::backlog));
        for (output, owed) in outputs.iter().zip(owed) {
            if let Some(output) = output {
                output.drain(owed, &command, &self.host).await;
            }
        }
        let signal = status.and_then(WaitStatus::terminating_signal);
        let code = status.and_then(WaitStatus::exit_status).unwrap_or(128 + signal.unwrap_or(0));
        // It may have ended by itself just as its time ran out.
        let timed_out = timed_out && signal.is_some();
        {
            let mut table = self.table.lock();
            table.live -= 1;
            if !table.abandoned {
                command.end(Ok(Exit { code, signal, timed_out, duration_ms }));
            }
        }
        drop(command);

        // The host's answer goes out before the clearing up.
        tokio::task::yield_now().await;
        if let Some(Process { cgroup, .. }) = process {
            self.cgroups.give_back(cgroup);
        }
        for output in outputs.into_iter().flatten() {
            tokio::spawn(output.discard());
        }
    }

    /// Waits until the program runs, and deals with its failing to.
    async fn judge(&self, id: &str, command: &Command, launch: Launch) -> Result<(), Fault> {
        let Some((plan, step, error)) = launch.failure().await else { return Ok(()) };
        let cause = describe(&error);
        let refusal = match step {
            Step::Exec => {
                let missing = error.kind() == std::io::ErrorKind::NotFound && plan.searched;
                let cause = if missing { "command not found" } else { &cause };
                command.complain(&format!("glac: {}: {cause}\n", plan.args[0].to_string_lossy()));
                return Ok(());
            }
            Step::Workdir | Step::Cwd => {
                let folder = if step == Step::Cwd { plan.cwd } else { plan.workdir };
                let folder = folder.unwrap_or_default().to_string_lossy().into_owned();
                fault(FaultKind::BadCwd, format_args!("cannot enter the folder {folder}: {cause}"))
            }
            Step::Setup => {
                fault(FaultKind::Other, format_args!("cannot set up the process: {cause}"))
            }
        };
        self.table.lock().known.remove(id);
        command.end(Err(refusal.clone()));
        Err(refusal)
    }
}
