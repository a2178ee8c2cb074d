//! Commands and terminals, which E2B knows by the ids of their processes.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::http::StatusCode;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{StreamExt, stream};
use glac_control::{Attended, Command};
use glac_types::{
    CommandLine, CommandRequest, Error, Exec, ExecStatus, Exit, MAX_PAGE, OutputLine, PageQuery,
    Request, Scope, Signal, Stream, TtySize,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::connect::{Call, Messages, kept_alive, streaming, unary};
use super::extract::Guest;
use super::{Answer, Refusal, Routes};

/// How the programs begin that watch files and run code.
const OURS: [&str; 2] = ["/proc/self/", "/opt/glac/"];

pub fn routes() -> Routes {
    Routes::new()
        .route("/process.Process/Start", streaming(Scope::Exec, start))
        .route("/process.Process/Connect", streaming(Scope::Exec, connect))
        .route("/process.Process/StreamInput", streaming(Scope::Exec, stream_input))
        .route("/process.Process/List", unary(Scope::Exec, list))
        .route("/process.Process/SendInput", unary(Scope::Exec, send_input))
        .route("/process.Process/CloseStdin", unary(Scope::Exec, close_stdin))
        .route("/process.Process/SendSignal", unary(Scope::Exec, send_signal))
        .route("/process.Process/Update", unary(Scope::Exec, update))
}

#[derive(Deserialize)]
struct Start {
    process: Config,
    pty: Option<Pty>,
    stdin: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    cmd: String,
    args: Vec<String>,
    envs: BTreeMap<String, String>,
    cwd: String,
}

#[derive(Deserialize)]
struct Pty {
    size: TtySize,
}

/// A call about a process that has been started.
#[derive(Default, Deserialize)]
#[serde(default)]
struct About {
    process: Selector,
    input: Input,
    signal: String,
    pty: Option<Pty>,
}

#[derive(Default, Deserialize)]
struct Selector {
    pid: Option<u32>,
}

/// In base64.
#[derive(Default, Deserialize)]
struct Input {
    stdin: Option<String>,
    pty: Option<String>,
}

/// One with neither keeps the connection alive.
#[derive(Deserialize)]
struct InputMessage {
    start: Option<About>,
    data: Option<About>,
}

async fn start(mut call: Call<Start>) -> Answer<Messages> {
    let Start { process: Config { cmd, args, mut envs, cwd }, pty, stdin } = call.first().await?;
    let Call { guest, timeout_ms, .. } = call;
    let (id, user, template) = (guest.id(), &*guest.user, &*guest.note.template);
    let usual = [
        ("USER", user),
        ("LOGNAME", user),
        ("E2B_SANDBOX", "true"),
        ("E2B_SANDBOX_ID", id),
        ("E2B_TEMPLATE_ID", template),
    ];
    for (name, value) in
        usual.into_iter().filter(|(name, _)| !guest.sandbox.env.contains_key(*name))
    {
        envs.entry(name.into()).or_insert_with(|| value.into());
    }
    let request = CommandRequest {
        command: Some(CommandLine::Argv([cmd].into_iter().chain(args).collect())),
        cwd: Some(guest.path(&cwd)),
        env: envs,
        user: Some(user.into()),
        open_stdin: stdin != Some(false) || pty.is_some(),
        tty: pty.map(|pty| pty.size),
        timeout_ms,
        ..CommandRequest::default()
    };
    request.validate()?;
    Ok(attend(guest.edge.control.start_command(&guest.caller, id, request, None).await?, 0))
}

/// It tells only what comes from now on.
async fn connect(mut call: Call<About>) -> Answer<Messages> {
    let (selector, guest) = (call.first().await?.process, &call.guest);
    let exec = find(guest, &selector).await?;
    let command = guest.edge.control.live_command(&guest.caller, guest.id(), exec.id.as_str());
    Ok(attend(command.await?, exec.output_bytes))
}

/// Whoever waits for a command keeps its sandbox awake. A terminal is woken by its next key.
fn attend(command: Attended, from: u64) -> Messages {
    let events = events(command.shared(), from);
    let held = command.as_found().tty.is_none().then_some(command);
    events.inspect(move |_| _ = &held).boxed()
}

fn events(command: Arc<Command>, from: u64) -> Messages {
    let Exec { pid, tty, .. } = *command.as_found();
    let data = move |stream, bytes: &[u8]| {
        let name = match (tty, stream) {
            (Some(_), _) => "pty",
            (None, Stream::Stdout) => "stdout",
            (None, Stream::Stderr) => "stderr",
        };
        json!({"data": {name: BASE64_STANDARD.encode(bytes)}})
    };
    let rest = command.output(from, true).map(move |line| match line {
        OutputLine::Data { stream, data: bytes, .. } => Ok(data(stream, &bytes)),
        OutputLine::Dropped { dropped, .. } => {
            let notice = format!(
                "\nglac: {dropped} bytes of output were not read in time, and are missing\n"
            );
            Ok(data(Stream::Stderr, notice.as_bytes()))
        }
        OutputLine::Exit { exit } => end(exit),
        OutputLine::Error { error } => Err(error.into()),
    });
    let all = stream::iter([Ok(json!({"start": {"pid": pid}}))]).chain(rest);
    kept_alive(all.map(|event| Ok(json!({"event": event?}))), json!({"event": {"keepalive": {}}}))
}

/// As Go's `ProcessState` tells it.
fn end(Exit { exit_code, signal, timed_out }: Exit) -> Answer<Value> {
    if timed_out {
        return Err(Refusal::new(
            StatusCode::GATEWAY_TIMEOUT,
            "the command was killed at its timeout",
        ));
    }
    let (code, status) = match signal {
        None => (exit_code, format!("exit status {exit_code}")),
        Some(9) => (-1, "signal: killed".into()),
        Some(15) => (-1, "signal: terminated".into()),
        Some(number) => (-1, format!("signal: {number}")),
    };
    let error = Some(&status).filter(|_| code != 0);
    Ok(
        json!({"end": {"exitCode": code, "exited": signal.is_none(), "status": status, "error": error}}),
    )
}

async fn list(guest: Guest, _: About) -> Answer<Value> {
    let describe = |exec: &Exec| {
        let (cmd, args) = exec.command.as_ref()?.words().split_first()?;
        let is_users = !exec.service && !OURS.iter().any(|it| cmd.starts_with(it));
        (is_users && exec.status == ExecStatus::Running)
            .then(|| json!({"pid": exec.pid, "config": {"cmd": cmd, "args": args}}))
    };
    Ok(json!({"processes": Vec::from_iter(all(&guest).await?.iter().filter_map(describe))}))
}

async fn send_input(guest: Guest, about: About) -> Answer<Value> {
    feed(&live(&guest, &about.process).await?, about.input).await.map(|()| json!({}))
}

async fn stream_input(mut call: Call<InputMessage>) -> Answer<Messages> {
    let selector = call.first().await?.start.unwrap_or_default().process;
    let command = live(&call.guest, &selector).await?;
    while let Some(message) = call.next().await? {
        if let Some(data) = message.data {
            feed(&command, data.input).await?;
        }
    }
    Ok(stream::iter([Ok(json!({}))]).boxed())
}

async fn close_stdin(guest: Guest, about: About) -> Answer<Value> {
    live(&guest, &about.process).await?.feed(None, stream::empty(), true).await?;
    Ok(json!({}))
}

async fn send_signal(guest: Guest, about: About) -> Answer<Value> {
    let signal = match about.signal.as_str() {
        "SIGNAL_SIGKILL" => Signal::KILL,
        "SIGNAL_SIGTERM" => Signal::default(),
        other => return Err(Refusal::unsupported(format!("signal {other:.80?}"))),
    };
    let command = live(&guest, &about.process).await?;
    command.kill(signal).await?;
    if signal == Signal::KILL {
        // So that it is no longer listed. One that is stuck in the kernel is not waited for.
        let _ = tokio::time::timeout(std::time::Duration::from_secs(5), command.wait()).await;
    }
    Ok(json!({}))
}

async fn update(guest: Guest, about: About) -> Answer<Value> {
    let command = live(&guest, &about.process).await?;
    if let Some(Pty { size }) = about.pty {
        command.resize(size).await?;
    }
    Ok(json!({}))
}

async fn feed(command: &Attended, Input { stdin, pty }: Input) -> Answer<()> {
    let bytes = BASE64_STANDARD.decode(stdin.or(pty).unwrap_or_default());
    let bytes = bytes.map_err(|why| Refusal::invalid(format!("the input is not base64: {why}")))?;
    Ok(command.feed(None, stream::iter([Ok(bytes.into())]), false).await?)
}

/// Oldest first.
async fn all(guest: &Guest) -> Answer<Vec<Exec>> {
    let (mut all, mut cursor) = (Vec::new(), None);
    loop {
        let page = PageQuery { limit: Some(MAX_PAGE), cursor };
        let mut page = guest.edge.control.list_commands(&guest.caller, guest.id(), page).await?;
        all.append(&mut page.execs);
        cursor = page.next_cursor;
        if cursor.is_none() {
            return Ok(all);
        }
    }
}

/// It may have ended.
async fn find(guest: &Guest, selector: &Selector) -> Answer<Exec> {
    let pid = selector.pid.ok_or_else(|| Refusal::unsupported("tags of processes"))?;
    let mut all = all(guest).await?;
    all.retain(|exec| exec.pid == Some(pid) && exec.status != ExecStatus::Lost);
    // The ids of processes are used again.
    all.into_iter()
        .max_by_key(|exec| exec.status == ExecStatus::Running)
        .ok_or_else(|| missing(pid))
}

async fn live(guest: &Guest, selector: &Selector) -> Answer<Attended> {
    let Exec { id, pid, status, .. } = find(guest, selector).await?;
    if status != ExecStatus::Running {
        return Err(missing(pid.unwrap_or_default()));
    }
    Ok(guest.edge.control.live_command(&guest.caller, guest.id(), id.as_str()).await?)
}

fn missing(pid: u32) -> Refusal {
    Error::not_found(format!("process with pid {pid} not found")).into()
}
