//! Projects and their keys.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use glac_types::{
    ApiKey, ApiKeyList, CreateApiKey, CreateProject, PageQuery, Project, ProjectList, UpdateProject,
};
use utoipa_axum::routes;

use super::{ById, Routes};
use crate::Shared;
use crate::answer::Answer;
use crate::extract::{Auth, IdempotencyKey, NoQuery, OperatorAuth, Path, Query, Valid};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_own_project, update_own_project))
        .routes(routes!(create_project, list_projects))
        .routes(routes!(get_project, update_project, delete_project))
        .routes(routes!(create_key, list_keys))
        .routes(routes!(revoke_key))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Path)]
struct AtKey {
    /// The project's id or name.
    id: String,
    /// The key's id or name.
    key: String,
}

/// Read the key's project
#[utoipa::path(get, path = "/v1/project", tag = "project", responses((status = OK, body = Project)))]
async fn get_own_project(
    Auth(caller): Auth,
    State(control): State<Shared>,
    _: NoQuery,
) -> Answer<Json<Project>> {
    Ok(Json(control.get_project(&caller)?))
}

/// Change the key's project
#[utoipa::path(patch, path = "/v1/project", tag = "project", request_body = UpdateProject,
    responses((status = OK, body = Project)))]
async fn update_own_project(
    Auth(caller): Auth,
    State(control): State<Shared>,
    _: NoQuery,
    Valid(update): Valid<UpdateProject>,
) -> Answer<Json<Project>> {
    Ok(Json(control.update_project(&caller, update).await?))
}

/// Create a project
#[utoipa::path(post, path = "/v1/projects", tag = "operator", params(IdempotencyKey),
    request_body = CreateProject, responses((status = CREATED, body = Project)))]
async fn create_project(
    OperatorAuth(operator): OperatorAuth,
    State(control): State<Shared>,
    IdempotencyKey(key): IdempotencyKey,
    _: NoQuery,
    Valid(request): Valid<CreateProject>,
) -> Answer<(StatusCode, Json<Project>)> {
    Ok((StatusCode::CREATED, Json(control.create_project(operator, request, key).await?)))
}

/// List projects, by name
#[utoipa::path(get, path = "/v1/projects", tag = "operator", params(PageQuery),
    responses((status = OK, body = ProjectList)))]
async fn list_projects(
    OperatorAuth(operator): OperatorAuth,
    State(control): State<Shared>,
    Query(page): Query<PageQuery>,
) -> Json<ProjectList> {
    Json(control.list_projects(&operator, page))
}

/// Read a project
#[utoipa::path(get, path = "/v1/projects/{id}", tag = "operator", params(ById),
    responses((status = OK, body = Project)))]
async fn get_project(
    OperatorAuth(operator): OperatorAuth,
    State(control): State<Shared>,
    Path(ById { id }): Path<ById>,
    _: NoQuery,
) -> Answer<Json<Project>> {
    Ok(Json(control.get_project(&control.member(&operator, &id)?)?))
}

/// Change a project
#[utoipa::path(patch, path = "/v1/projects/{id}", tag = "operator", params(ById),
    request_body = UpdateProject, responses((status = OK, body = Project)))]
async fn update_project(
    OperatorAuth(operator): OperatorAuth,
    State(control): State<Shared>,
    Path(ById { id }): Path<ById>,
    _: NoQuery,
    Valid(update): Valid<UpdateProject>,
) -> Answer<Json<Project>> {
    Ok(Json(control.update_project(&control.member(&operator, &id)?, update).await?))
}

/// Delete a project that has no sandboxes, cubes, drives, volumes, snapshots, templates or images
///
/// Its keys, secrets, usage and events go with it.
#[utoipa::path(delete, path = "/v1/projects/{id}", tag = "operator", params(ById),
    responses((status = NO_CONTENT)))]
async fn delete_project(
    OperatorAuth(operator): OperatorAuth,
    State(control): State<Shared>,
    Path(ById { id }): Path<ById>,
    _: NoQuery,
) -> Answer<StatusCode> {
    control.delete_project(&operator, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Create a key to a project
///
/// `key` is in this answer alone. A request that is sent again gets the rest without it.
#[utoipa::path(post, path = "/v1/projects/{id}/keys", tag = "operator",
    params(ById, IdempotencyKey),
    request_body = CreateApiKey, responses((status = CREATED, body = ApiKey)))]
async fn create_key(
    OperatorAuth(operator): OperatorAuth,
    State(control): State<Shared>,
    Path(ById { id }): Path<ById>,
    IdempotencyKey(key): IdempotencyKey,
    _: NoQuery,
    Valid(request): Valid<CreateApiKey>,
) -> Answer<(StatusCode, Json<ApiKey>)> {
    Ok((StatusCode::CREATED, Json(control.create_key(operator, id, request, key).await?)))
}

/// List a project's keys, oldest first
#[utoipa::path(get, path = "/v1/projects/{id}/keys", tag = "operator", params(ById, PageQuery),
    responses((status = OK, body = ApiKeyList)))]
async fn list_keys(
    OperatorAuth(operator): OperatorAuth,
    State(control): State<Shared>,
    Path(ById { id }): Path<ById>,
    Query(page): Query<PageQuery>,
) -> Answer<Json<ApiKeyList>> {
    Ok(Json(control.list_keys(&operator, &id, page).await?))
}

/// Revoke a key
///
/// The tokens that it has made stop working too. Calls that are under way carry on.
#[utoipa::path(delete, path = "/v1/projects/{id}/keys/{key}", tag = "operator", params(AtKey),
    responses((status = NO_CONTENT)))]
async fn revoke_key(
    OperatorAuth(operator): OperatorAuth,
    State(control): State<Shared>,
    Path(AtKey { id, key }): Path<AtKey>,
    _: NoQuery,
) -> Answer<StatusCode> {
    control.revoke_key(&operator, &id, key).await?;
    Ok(StatusCode::NO_CONTENT)
}
