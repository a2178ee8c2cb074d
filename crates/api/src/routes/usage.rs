//! Usage, prices and samples.

use axum::Json;
use axum::extract::State;
use glac_types::{Prices, SandboxMetrics, UpdatePrices, UsageQuery, UsageReport};
use utoipa_axum::routes;

use super::{ById, InSandbox, Routes};
use crate::Shared;
use crate::answer::Answer;
use crate::extract::{Auth, NoQuery, OperatorAuth, Path, Query, Valid};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_usage))
        .routes(routes!(get_project_usage))
        .routes(routes!(get_prices, update_prices))
        .routes(routes!(get_sandbox_metrics))
}

/// Add up the project's usage
///
/// Deleted sandboxes count. Grouping by a label leaves out those that lack it.
#[utoipa::path(get, path = "/v1/usage", tag = "project", params(UsageQuery),
    responses((status = OK, body = UsageReport)))]
async fn get_usage(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Query(query): Query<UsageQuery>,
) -> Answer<Json<UsageReport>> {
    Ok(Json(control.usage(&caller, query).await?))
}

/// Add up any project's usage
#[utoipa::path(get, path = "/v1/projects/{id}/usage", tag = "operator", params(ById, UsageQuery),
    responses((status = OK, body = UsageReport)))]
async fn get_project_usage(
    OperatorAuth(operator): OperatorAuth,
    State(control): State<Shared>,
    Path(ById { id }): Path<ById>,
    Query(query): Query<UsageQuery>,
) -> Answer<Json<UsageReport>> {
    Ok(Json(control.usage(&control.member(&operator, &id)?, query).await?))
}

/// Read the prices
#[utoipa::path(get, path = "/v1/prices", tag = "project", responses((status = OK, body = Prices)))]
async fn get_prices(_: Auth, State(control): State<Shared>, _: NoQuery) -> Json<Prices> {
    Json(control.prices())
}

/// Change the prices
#[utoipa::path(patch, path = "/v1/prices", tag = "operator", request_body = UpdatePrices,
    responses((status = OK, body = Prices)))]
async fn update_prices(
    OperatorAuth(operator): OperatorAuth,
    State(control): State<Shared>,
    _: NoQuery,
    Valid(update): Valid<UpdatePrices>,
) -> Answer<Json<Prices>> {
    Ok(Json(control.update_prices(&operator, update).await?))
}

/// Read a sandbox's recent CPU, memory and disk samples
///
/// This does not wake it.
#[utoipa::path(get, path = "/v1/sandboxes/{id}/metrics", tag = "sandboxes", params(InSandbox),
    responses((status = OK, body = SandboxMetrics)))]
async fn get_sandbox_metrics(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(InSandbox { id }): Path<InSandbox>,
    _: NoQuery,
) -> Answer<Json<SandboxMetrics>> {
    Ok(Json(control.sandbox_metrics(&caller, &id).await?))
}
