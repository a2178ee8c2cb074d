//! The code interpreter.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use glac_types::{
    CodeContext, CodeContextList, CodeLine, CodeQuery, CodeRequest, CodeResult, PageQuery,
};
use utoipa_axum::routes;

use super::{InSandbox, Routes};
use crate::Shared;
use crate::answer::{Answer, ndjson};
use crate::extract::{ExecAuth, IdempotencyKey, NoQuery, Path, Query, Valid};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(run_code))
        .routes(routes!(list_contexts))
        .routes(routes!(delete_context))
        .routes(routes!(interrupt_context))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Path)]
struct InContext {
    /// The sandbox's id or name.
    id: String,
    /// The context's name.
    name: String,
}

/// Run Python in the sandbox's Jupyter kernel
///
/// It needs the image `glac/code`. The code carries on if the caller hangs up, and the same
/// `Idempotency-Key` gets the same answer again, from its start.
#[utoipa::path(post, path = "/v1/sandboxes/{id}/code", tag = "code",
    params(InSandbox, IdempotencyKey, CodeQuery), request_body = CodeRequest,
    responses((status = OK,
        content((CodeResult = "application/json"), (CodeLine = "application/x-ndjson")))))]
async fn run_code(
    ExecAuth(caller): ExecAuth,
    State(control): State<Shared>,
    Path(InSandbox { id }): Path<InSandbox>,
    IdempotencyKey(key): IdempotencyKey,
    Query(CodeQuery { stream }): Query<CodeQuery>,
    Valid(request): Valid<CodeRequest>,
) -> Answer<Response> {
    let run = control.run_code(&caller, &id, request, key.as_deref()).await?;
    Ok(match stream {
        true => ndjson(run.lines().await?),
        false => Json(run.result().await?).into_response(),
    })
}

/// List a sandbox's contexts, by name
#[utoipa::path(get, path = "/v1/sandboxes/{id}/contexts", tag = "code",
    params(InSandbox, PageQuery), responses((status = OK, body = CodeContextList)))]
async fn list_contexts(
    ExecAuth(caller): ExecAuth,
    State(control): State<Shared>,
    Path(InSandbox { id }): Path<InSandbox>,
    Query(page): Query<PageQuery>,
) -> Answer<Json<CodeContextList>> {
    Ok(Json(control.list_contexts(&caller, &id, page).await?))
}

/// Delete a context, with its kernel and variables
#[utoipa::path(delete, path = "/v1/sandboxes/{id}/contexts/{name}", tag = "code",
    params(InContext), responses((status = NO_CONTENT)))]
async fn delete_context(
    ExecAuth(caller): ExecAuth,
    State(control): State<Shared>,
    Path(InContext { id, name }): Path<InContext>,
    _: NoQuery,
) -> Answer<StatusCode> {
    control.delete_context(&caller, &id, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Interrupt the code that is running in a context, if any is
#[utoipa::path(post, path = "/v1/sandboxes/{id}/contexts/{name}/interrupt", tag = "code",
    params(InContext), responses((status = OK, body = CodeContext)))]
async fn interrupt_context(
    ExecAuth(caller): ExecAuth,
    State(control): State<Shared>,
    Path(InContext { id, name }): Path<InContext>,
    _: NoQuery,
) -> Answer<Json<CodeContext>> {
    Ok(Json(control.interrupt_context(&caller, &id, &name).await?))
}
