//! Tools for commands. One that outlasts its call runs on, and is followed by its id.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;

use futures_util::StreamExt;
use glac_control::Command;
use glac_types::{CommandLine, CommandRequest, Exec, ExecStatus, OutputLine, Signal};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::schemars::{self, JsonSchema};
use rmcp::{tool, tool_router};
use serde::Deserialize;
use tokio::time::timeout;

use super::excerpt::{MOST_BYTES, as_text, whole_characters};
use super::{Outcome, Tools, checked, seconds};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Run {
    /// The sandbox's id or name.
    sandbox: String,
    /// A line for `sh -c`.
    command: String,
    /// The working folder.
    cwd: Option<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    /// Its input. Default: none.
    stdin: Option<String>,
    /// How long to wait for its end. Default: 50. Give 1 or so for a server.
    wait_seconds: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Output {
    /// The sandbox's id or name.
    sandbox: String,
    command_id: String,
    /// The byte to read from. Default: the first.
    #[serde(default)]
    offset: u64,
    /// How long to wait for its end first. Default: 0.
    #[serde(default)]
    wait_seconds: u32,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Kill {
    /// The sandbox's id or name.
    sandbox: String,
    command_id: String,
}

#[tool_router(router = command_tools, vis = "pub")]
impl Tools {
    /// Run a shell command as root, and get its output, of both streams, and its exit code. One
    /// that has not ended when the wait is over runs on. Long output is cut in the middle.
    #[tool]
    async fn sandbox_run(&self, Parameters(given): Parameters<Run>) -> Outcome {
        let Run { sandbox, command, cwd, env, stdin, wait_seconds } = given;
        let (wait, command) = (seconds("wait_seconds", wait_seconds)?, CommandLine::Line(command));
        let request =
            CommandRequest { command: Some(command), cwd, env, stdin, ..Default::default() };
        let started =
            self.control.start_command(&self.caller, &sandbox, checked(request)?, None).await?;
        timeout(wait, started.wait()).await.ok().transpose()?;

        let (command, now) = (started.shared(), started.describe().await?);
        let end = now.output_bytes;
        if end <= MOST_BYTES as u64 {
            let all = Page::read(command, &now, 0, end).await;
            return Ok(all.text + &verdict(&now, all.next));
        }
        let third = MOST_BYTES as u64 / 3;
        let head = Page::read(command.clone(), &now, 0, third).await;
        let tail = Page::read(command, &now, end - 2 * third, end).await;
        let (id, from, cut) = (&now.id, head.next, (end - 2 * third).saturating_sub(head.next));
        let note =
            format!("[{cut} bytes were cut; sandbox_output reads {id} from offset {from}]\n");
        Ok([head.text, note, tail.text, verdict(&now, tail.next)].concat())
    }

    /// Read more of a command's output, or wait longer for its end.
    #[tool(annotations(read_only_hint = true))]
    async fn sandbox_output(&self, Parameters(given): Parameters<Output>) -> Outcome {
        let Output { sandbox, command_id, offset, wait_seconds } = given;
        let wait = seconds("wait_seconds", Some(wait_seconds))?;
        if !wait.is_zero() {
            let live = self.control.live_command(&self.caller, &sandbox, &command_id).await?;
            // If it is lost, the verdict says so.
            drop(timeout(wait, live.wait()).await);
        }
        let command = self.control.command(&self.caller, &sandbox, &command_id).await?;
        let now = command.as_found().clone();
        let until = now.output_bytes.min(offset.saturating_add(MOST_BYTES as u64));
        let Page { mut text, next } = Page::read(command, &now, offset, until).await;
        if until < now.output_bytes {
            let rest = now.output_bytes.saturating_sub(next);
            text += &format!("[The output was cut; {rest} more bytes are at offset {next}]\n");
        }
        Ok(text + &verdict(&now, next))
    }

    /// Kill a command, and all that it started.
    #[tool]
    async fn sandbox_kill(&self, Parameters(given): Parameters<Kill>) -> Outcome {
        let command =
            self.control.live_command(&self.caller, &given.sandbox, &given.command_id).await?;
        command.kill(Signal::KILL).await?;
        command.wait().await?;
        Ok(verdict(&command.describe().await?, 0))
    }
}

/// A stretch of output, which ends in a new line.
struct Page {
    text: String,
    next: u64,
}

impl Page {
    async fn read(command: Arc<Command>, now: &Exec, from: u64, until: u64) -> Self {
        let (mut text, mut start, mut bytes) = (String::new(), from, Vec::new());
        let is_last = now.status != ExecStatus::Running && until >= now.output_bytes;
        let mut lines = pin!(command.output(from, false));
        while start + (bytes.len() as u64) < until {
            match lines.next().await {
                Some(OutputLine::Data { data, .. }) => bytes.extend(data),
                Some(OutputLine::Dropped { dropped, .. }) if bytes.is_empty() => {
                    text += &format!("[{dropped} bytes are no longer kept]\n");
                    start += dropped;
                }
                _ => break,
            }
        }
        bytes.truncate(until.saturating_sub(start) as usize);
        let bytes = if is_last { &bytes } else { whole_characters(&bytes) };
        text += &as_text(bytes);
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        Self { text, next: start + bytes.len() as u64 }
    }
}

fn verdict(Exec { id, status, exit_code, .. }: &Exec, next: u64) -> String {
    match (status, exit_code) {
        (_, Some(code)) => format!("[exit code {code}]"),
        (ExecStatus::Lost, _) => "[lost: the sandbox stopped while it ran]".into(),
        _ => format!("[still running; sandbox_output follows {id} from offset {next}]"),
    }
}
