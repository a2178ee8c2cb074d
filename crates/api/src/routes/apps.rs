//! Cubes, their versions, and deployments.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use glac_types::{
    App, AppList, AppLog, AppLogList, AppLogQuery, AppMetrics, AppVersion, AppVersionList,
    CreateApp, CreateDeployment, CreateVersion, Deployment, PageQuery, Rollback, WaitQuery,
};
use utoipa_axum::routes;

use super::{ById, Routes};
use crate::Shared;
use crate::answer::{Answer, ndjson};
use crate::extract::{Auth, IdempotencyKey, NoQuery, Path, Query, Valid};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_app, list_apps))
        .routes(routes!(get_app, delete_app))
        .routes(routes!(create_version, list_versions))
        .routes(routes!(get_version))
        .routes(routes!(roll_back))
        .routes(routes!(app_logs))
        .routes(routes!(app_metrics))
        .routes(routes!(create_deployment))
        .routes(routes!(get_deployment))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Path)]
struct InVersion {
    /// The cube's id or name.
    id: String,
    /// The version's number.
    version: String,
}

/// Create a cube
///
/// It answers at once. The first version is deployed meanwhile, and requests to `url` wait for that.
#[utoipa::path(post, path = "/v1/apps", tag = "cubes", params(IdempotencyKey), request_body = CreateApp,
    responses((status = CREATED, body = App)))]
async fn create_app(
    Auth(caller): Auth,
    State(control): State<Shared>,
    IdempotencyKey(key): IdempotencyKey,
    _: NoQuery,
    Valid(request): Valid<CreateApp>,
) -> Answer<(StatusCode, Json<App>)> {
    Ok((StatusCode::CREATED, Json(control.create_app(&caller, request, key).await?)))
}

/// List cubes, oldest first
#[utoipa::path(get, path = "/v1/apps", tag = "cubes", params(PageQuery),
    responses((status = OK, body = AppList)))]
async fn list_apps(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Query(page): Query<PageQuery>,
) -> Answer<Json<AppList>> {
    Ok(Json(control.list_apps(&caller, page).await?))
}

/// Read a cube
#[utoipa::path(get, path = "/v1/apps/{id}", tag = "cubes", params(ById, WaitQuery),
    responses((status = OK, body = App)))]
async fn get_app(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(ById { id }): Path<ById>,
    Query(WaitQuery { wait }): Query<WaitQuery>,
) -> Answer<Json<App>> {
    Ok(Json(control.get_app(&caller, &id, wait).await?))
}

/// Delete a cube
///
/// Its versions and instances go with it, keyed ones too. Its drive stays.
#[utoipa::path(delete, path = "/v1/apps/{id}", tag = "cubes", params(ById),
    responses((status = NO_CONTENT)))]
async fn delete_app(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(ById { id }): Path<ById>,
    _: NoQuery,
) -> Answer<StatusCode> {
    control.delete_app(&caller, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Deploy a new version of a cube
///
/// It answers at once. Traffic moves to the version when that is ready, and if it fails the old one
/// goes on serving.
#[utoipa::path(post, path = "/v1/apps/{id}/versions", tag = "cubes", params(ById, IdempotencyKey), request_body = CreateVersion,
    responses((status = CREATED, body = AppVersion)))]
async fn create_version(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(ById { id }): Path<ById>,
    IdempotencyKey(key): IdempotencyKey,
    _: NoQuery,
    Valid(request): Valid<CreateVersion>,
) -> Answer<(StatusCode, Json<AppVersion>)> {
    Ok((StatusCode::CREATED, Json(control.create_version(&caller, &id, request, key).await?)))
}

/// List a cube's versions, oldest first
///
/// Twenty are kept.
#[utoipa::path(get, path = "/v1/apps/{id}/versions", tag = "cubes", params(ById, PageQuery),
    responses((status = OK, body = AppVersionList)))]
async fn list_versions(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(ById { id }): Path<ById>,
    Query(page): Query<PageQuery>,
) -> Answer<Json<AppVersionList>> {
    Ok(Json(control.list_versions(&caller, &id, page).await?))
}

/// Read a version
#[utoipa::path(get, path = "/v1/apps/{id}/versions/{version}", tag = "cubes", params(InVersion, WaitQuery),
    responses((status = OK, body = AppVersion)))]
async fn get_version(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(InVersion { id, version }): Path<InVersion>,
    Query(WaitQuery { wait }): Query<WaitQuery>,
) -> Answer<Json<AppVersion>> {
    Ok(Json(control.get_version(&caller, &id, &version, wait).await?))
}

/// Return a cube to an earlier version
///
/// It answers once that is serving, or with `deploy_failed`.
#[utoipa::path(post, path = "/v1/apps/{id}/rollback", tag = "cubes", params(ById, IdempotencyKey), request_body = Rollback,
    responses((status = OK, body = App)))]
async fn roll_back(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(ById { id }): Path<ById>,
    IdempotencyKey(key): IdempotencyKey,
    _: NoQuery,
    Valid(request): Valid<Rollback>,
) -> Answer<Json<App>> {
    Ok(Json(control.roll_back(&caller, &id, request, key).await?))
}

/// List or follow a cube's log, oldest first
///
/// It has the last 2,000 lines of its instances' output, and the last 2,000 requests.
#[utoipa::path(get, path = "/v1/apps/{id}/logs", tag = "cubes", params(ById, AppLogQuery),
    responses((status = OK,
        content((AppLogList = "application/json"), (AppLog = "application/x-ndjson")))))]
async fn app_logs(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(ById { id }): Path<ById>,
    Query(query): Query<AppLogQuery>,
) -> Answer<Response> {
    Ok(match query.follow {
        true => ndjson(control.follow_app_logs(caller, &id, query).await?),
        false => Json(control.list_app_logs(&caller, &id, query).await?).into_response(),
    })
}

/// Read a cube's metrics
#[utoipa::path(get, path = "/v1/apps/{id}/metrics", tag = "cubes", params(ById),
    responses((status = OK, body = AppMetrics)))]
async fn app_metrics(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(ById { id }): Path<ById>,
    _: NoQuery,
) -> Answer<Json<AppMetrics>> {
    Ok(Json(control.app_metrics(&caller, &id).await?))
}

/// Deploy several cubes together
///
/// It answers at once. Each is started after those that it depends on, and requests move to the new
/// versions only when all are ready. If one fails, every cube is as it was before.
#[utoipa::path(post, path = "/v1/deployments", tag = "cubes", params(IdempotencyKey), request_body = CreateDeployment,
    responses((status = CREATED, body = Deployment)))]
async fn create_deployment(
    Auth(caller): Auth,
    State(control): State<Shared>,
    IdempotencyKey(key): IdempotencyKey,
    _: NoQuery,
    Valid(request): Valid<CreateDeployment>,
) -> Answer<(StatusCode, Json<Deployment>)> {
    Ok((StatusCode::CREATED, Json(control.create_deployment(&caller, request, key).await?)))
}

/// Read a deployment
#[utoipa::path(get, path = "/v1/deployments/{id}", tag = "cubes", params(ById, WaitQuery),
    responses((status = OK, body = Deployment)))]
async fn get_deployment(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(ById { id }): Path<ById>,
    Query(WaitQuery { wait }): Query<WaitQuery>,
) -> Answer<Json<Deployment>> {
    Ok(Json(control.get_deployment(&caller, &id, wait).await?))
}
