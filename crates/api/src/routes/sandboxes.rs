//! Sandboxes themselves.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use glac_types::{
    CreateSandbox, Sandbox, SandboxList, SandboxQuery, SleepRequest, UpdateSandbox, WaitQuery,
};
use utoipa_axum::routes;

use super::{InSandbox, Routes};
use crate::Shared;
use crate::answer::Answer;
use crate::extract::{Auth, IdempotencyKey, NoQuery, Nothing, Path, Query, Valid};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_sandbox, list_sandboxes))
        .routes(routes!(get_sandbox, update_sandbox, delete_sandbox))
        .routes(routes!(restart_sandbox))
        .routes(routes!(sleep_sandbox))
}

/// Create a sandbox
///
/// Answers at once. Calls that are sent while the sandbox is `starting` wait for it.
#[utoipa::path(post, path = "/v1/sandboxes", tag = "sandboxes", params(IdempotencyKey),
    request_body = CreateSandbox, responses((status = CREATED, body = Sandbox)))]
async fn create_sandbox(
    Auth(caller): Auth,
    State(control): State<Shared>,
    IdempotencyKey(key): IdempotencyKey,
    _: NoQuery,
    Valid(request): Valid<CreateSandbox>,
) -> Answer<(StatusCode, Json<Sandbox>)> {
    Ok((StatusCode::CREATED, Json(control.create_sandbox(&caller, request, key).await?)))
}

/// List sandboxes, oldest first
#[utoipa::path(get, path = "/v1/sandboxes", tag = "sandboxes", params(SandboxQuery),
    responses((status = OK, body = SandboxList)))]
async fn list_sandboxes(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Query(query): Query<SandboxQuery>,
) -> Answer<Json<SandboxList>> {
    Ok(Json(control.list_sandboxes(&caller, query).await?))
}

/// Read a sandbox
///
/// With `wait`, answers once it is no longer `starting`.
#[utoipa::path(get, path = "/v1/sandboxes/{id}", tag = "sandboxes", params(InSandbox, WaitQuery),
    responses((status = OK, body = Sandbox)))]
async fn get_sandbox(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(InSandbox { id }): Path<InSandbox>,
    Query(WaitQuery { wait }): Query<WaitQuery>,
) -> Answer<Json<Sandbox>> {
    Ok(Json(control.get_sandbox(&caller, &id, wait).await?))
}

/// Change a sandbox
#[utoipa::path(patch, path = "/v1/sandboxes/{id}", tag = "sandboxes", params(InSandbox),
    request_body = UpdateSandbox, responses((status = OK, body = Sandbox)))]
async fn update_sandbox(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(InSandbox { id }): Path<InSandbox>,
    _: NoQuery,
    Valid(update): Valid<UpdateSandbox>,
) -> Answer<Json<Sandbox>> {
    Ok(Json(control.update_sandbox(&caller, &id, update).await?))
}

/// Delete a sandbox
///
/// Works in every state. Its processes are stopped as its `stop` says, and the answer comes when
/// nothing is left of it.
#[utoipa::path(delete, path = "/v1/sandboxes/{id}", tag = "sandboxes", params(InSandbox),
    responses((status = NO_CONTENT)))]
async fn delete_sandbox(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(InSandbox { id }): Path<InSandbox>,
    _: NoQuery,
) -> Answer<StatusCode> {
    control.delete_sandbox(&caller, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Boot a sandbox again from its disk
///
/// Processes go and written data stays. This is also how a failed start is tried again.
#[utoipa::path(post, path = "/v1/sandboxes/{id}/restart", tag = "sandboxes", params(InSandbox),
    responses((status = OK, body = Sandbox)))]
async fn restart_sandbox(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(InSandbox { id }): Path<InSandbox>,
    _: NoQuery,
    _: Valid<Nothing>,
) -> Answer<Json<Sandbox>> {
    Ok(Json(control.restart_sandbox(&caller, &id).await?))
}

/// Put a sandbox to sleep now
///
/// Answers when it is asleep. There is no call to wake it: using it does. The tier `disk` stops its
/// processes as a restart would.
#[utoipa::path(post, path = "/v1/sandboxes/{id}/sleep", tag = "sandboxes", params(InSandbox),
    request_body = SleepRequest, responses((status = OK, body = Sandbox)))]
async fn sleep_sandbox(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(InSandbox { id }): Path<InSandbox>,
    _: NoQuery,
    Valid(request): Valid<SleepRequest>,
) -> Answer<Json<Sandbox>> {
    Ok(Json(control.sleep_sandbox(&caller, &id, request).await?))
}
