//! Snapshots and forks.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use glac_types::{CreateSnapshot, Fork, Forks, PageQuery, Snapshot, SnapshotList};
use utoipa_axum::routes;

use super::{ById, InSandbox, Routes};
use crate::Shared;
use crate::answer::Answer;
use crate::extract::{Auth, IdempotencyKey, NoQuery, Path, Query, Valid};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_snapshot))
        .routes(routes!(fork_sandbox))
        .routes(routes!(list_snapshots))
        .routes(routes!(get_snapshot, delete_snapshot))
}

/// Take a snapshot
///
/// Saves the sandbox's memory, processes and disk at one instant, and answers once they are stored.
/// The sandbox keeps running.
#[utoipa::path(post, path = "/v1/sandboxes/{id}/snapshots", tag = "snapshots",
    params(InSandbox, IdempotencyKey), request_body = CreateSnapshot,
    responses((status = CREATED, body = Snapshot)))]
async fn create_snapshot(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(InSandbox { id }): Path<InSandbox>,
    IdempotencyKey(key): IdempotencyKey,
    _: NoQuery,
    Valid(request): Valid<CreateSnapshot>,
) -> Answer<(StatusCode, Json<Snapshot>)> {
    Ok((StatusCode::CREATED, Json(control.create_snapshot(&caller, &id, request, key).await?)))
}

/// Fork a sandbox
///
/// Makes copies that each carry on from one instant. The sandbox keeps running, and calls to the
/// copies wait while they are `starting`.
#[utoipa::path(post, path = "/v1/sandboxes/{id}/fork", tag = "sandboxes",
    params(InSandbox, IdempotencyKey), request_body = Fork,
    responses((status = CREATED, body = Forks)))]
async fn fork_sandbox(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(InSandbox { id }): Path<InSandbox>,
    IdempotencyKey(key): IdempotencyKey,
    _: NoQuery,
    Valid(request): Valid<Fork>,
) -> Answer<(StatusCode, Json<Forks>)> {
    Ok((StatusCode::CREATED, Json(control.fork_sandbox(&caller, &id, request, key).await?)))
}

/// List snapshots, oldest first
#[utoipa::path(get, path = "/v1/snapshots", tag = "snapshots", params(PageQuery),
    responses((status = OK, body = SnapshotList)))]
async fn list_snapshots(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Query(page): Query<PageQuery>,
) -> Answer<Json<SnapshotList>> {
    Ok(Json(control.list_snapshots(&caller, page).await?))
}

/// Read a snapshot
#[utoipa::path(get, path = "/v1/snapshots/{id}", tag = "snapshots", params(ById),
    responses((status = OK, body = Snapshot)))]
async fn get_snapshot(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(ById { id }): Path<ById>,
    _: NoQuery,
) -> Answer<Json<Snapshot>> {
    Ok(Json(control.get_snapshot(&caller, &id).await?))
}

/// Delete a snapshot
///
/// Sandboxes that were made from it are not affected.
#[utoipa::path(delete, path = "/v1/snapshots/{id}", tag = "snapshots", params(ById),
    responses((status = NO_CONTENT)))]
async fn delete_snapshot(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(ById { id }): Path<ById>,
    _: NoQuery,
) -> Answer<StatusCode> {
    control.delete_snapshot(&caller, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}
