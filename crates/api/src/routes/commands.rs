//! Commands.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use glac_control::{Attended, Caller};
use glac_types::{
    CommandRequest, Exec, ExecList, ExecStatus, KillRequest, OutputLine, OutputQuery, PageQuery,
    RunOnce, RunResult, StdinQuery, WaitQuery,
};
use utoipa_axum::routes;

use super::{InCommand, InSandbox, Routes};
use crate::Shared;
use crate::answer::{Answer, ndjson};
use crate::extract::{Auth, ExecAuth, IdempotencyKey, NoQuery, Path, Query, Valid, stream};
use crate::openapi::Binary;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(run_once))
        .routes(routes!(run))
        .routes(routes!(exec, list_execs))
        .routes(routes!(get_exec))
        .routes(routes!(read_output))
        .routes(routes!(write_stdin))
        .routes(routes!(kill_exec))
}

/// Run a command in a sandbox of its own
///
/// The sandbox lives for this request only, and goes too if the caller hangs up.
#[utoipa::path(post, path = "/v1/run", tag = "commands", params(IdempotencyKey),
    request_body = RunOnce, responses((status = OK, body = RunResult)))]
async fn run_once(
    Auth(caller): Auth,
    State(control): State<Shared>,
    IdempotencyKey(key): IdempotencyKey,
    _: NoQuery,
    Valid(request): Valid<RunOnce>,
) -> Answer<Json<RunResult>> {
    Ok(Json(control.run_once(&caller, request, key).await?))
}

/// Run a command and wait for its result
///
/// The command carries on if the caller hangs up.
#[utoipa::path(post, path = "/v1/sandboxes/{id}/run", tag = "commands",
    params(InSandbox, IdempotencyKey),
    request_body = CommandRequest, responses((status = OK, body = RunResult)))]
async fn run(
    ExecAuth(caller): ExecAuth,
    State(control): State<Shared>,
    Path(InSandbox { id }): Path<InSandbox>,
    IdempotencyKey(key): IdempotencyKey,
    _: NoQuery,
    Valid(request): Valid<CommandRequest>,
) -> Answer<Json<RunResult>> {
    let encoding = request.encoding;
    let command = control.start_command(&caller, &id, request, key.as_deref()).await?;
    Ok(Json(command.result(encoding).await?))
}

/// Start a command
///
/// With `tty` it is a terminal, whose input stays open.
#[utoipa::path(post, path = "/v1/sandboxes/{id}/exec", tag = "commands",
    params(InSandbox, IdempotencyKey),
    request_body = CommandRequest, responses((status = CREATED, body = Exec)))]
async fn exec(
    ExecAuth(caller): ExecAuth,
    State(control): State<Shared>,
    Path(InSandbox { id }): Path<InSandbox>,
    IdempotencyKey(key): IdempotencyKey,
    _: NoQuery,
    Valid(mut request): Valid<CommandRequest>,
) -> Answer<(StatusCode, Json<Exec>)> {
    request.open_stdin |= request.tty.is_some();
    let command = control.start_command(&caller, &id, request, key.as_deref()).await?;
    Ok((StatusCode::CREATED, Json(command.describe().await?)))
}

/// List a sandbox's commands, oldest first
#[utoipa::path(get, path = "/v1/sandboxes/{id}/exec", tag = "commands",
    params(InSandbox, PageQuery), responses((status = OK, body = ExecList)))]
async fn list_execs(
    ExecAuth(caller): ExecAuth,
    State(control): State<Shared>,
    Path(InSandbox { id }): Path<InSandbox>,
    Query(page): Query<PageQuery>,
) -> Answer<Json<ExecList>> {
    Ok(Json(control.list_commands(&caller, &id, page).await?))
}

/// Read a command
///
/// With `wait`, answers once it has ended, or with `command_lost` if its sandbox stops first.
#[utoipa::path(get, path = "/v1/sandboxes/{id}/exec/{exec}", tag = "commands",
    params(InCommand, WaitQuery), responses((status = OK, body = Exec)))]
async fn get_exec(
    ExecAuth(caller): ExecAuth,
    State(control): State<Shared>,
    Path(at): Path<InCommand>,
    Query(WaitQuery { wait }): Query<WaitQuery>,
) -> Answer<Json<Exec>> {
    if !wait {
        return Ok(Json(control.command(&caller, &at.id, &at.exec).await?.as_found().clone()));
    }
    let command = live(&control, &caller, &at).await?;
    command.wait().await?;
    Ok(Json(command.describe().await?))
}

/// Read a command's output
///
/// One JSON value on each line. The last tells of the command's end, if it has ended.
#[utoipa::path(get, path = "/v1/sandboxes/{id}/exec/{exec}/output", tag = "commands",
    params(InCommand, OutputQuery),
    responses((status = OK, body = OutputLine, content_type = "application/x-ndjson")))]
async fn read_output(
    ExecAuth(caller): ExecAuth,
    State(control): State<Shared>,
    Path(at): Path<InCommand>,
    Query(OutputQuery { offset, follow }): Query<OutputQuery>,
) -> Answer<Response> {
    Ok(ndjson(control.command(&caller, &at.id, &at.exec).await?.output(offset, follow)))
}

/// Feed a command its input
///
/// Answers when the command has taken all of the body.
#[utoipa::path(post, path = "/v1/sandboxes/{id}/exec/{exec}/stdin", tag = "commands",
    params(InCommand, StdinQuery),
    request_body(content = inline(Binary), content_type = "application/octet-stream"),
    responses((status = OK, body = Exec)))]
async fn write_stdin(
    ExecAuth(caller): ExecAuth,
    State(control): State<Shared>,
    Path(at): Path<InCommand>,
    Query(StdinQuery { close, offset }): Query<StdinQuery>,
    body: Body,
) -> Answer<Json<Exec>> {
    let command = live(&control, &caller, &at).await?;
    command.feed(offset, stream(body), close).await?;
    Ok(Json(command.describe().await?))
}

/// Signal a command's process group
///
/// SIGKILL also reaches the processes that have left the group.
#[utoipa::path(post, path = "/v1/sandboxes/{id}/exec/{exec}/kill", tag = "commands",
    params(InCommand), request_body = KillRequest, responses((status = OK, body = Exec)))]
async fn kill_exec(
    ExecAuth(caller): ExecAuth,
    State(control): State<Shared>,
    Path(at): Path<InCommand>,
    _: NoQuery,
    Valid(KillRequest { signal }): Valid<KillRequest>,
) -> Answer<Json<Exec>> {
    let command = live(&control, &caller, &at).await?;
    command.kill(signal).await?;
    Ok(Json(command.describe().await?))
}

/// The command, unless it has been lost.
async fn live(control: &Shared, caller: &Caller, at: &InCommand) -> Answer<Attended> {
    let command = control.live_command(caller, &at.id, &at.exec).await?;
    if command.describe().await?.status == ExecStatus::Lost {
        command.wait().await?;
    }
    Ok(command)
}
