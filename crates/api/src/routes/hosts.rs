//! Hosts.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use glac_types::{Host, HostList, PageQuery};
use utoipa_axum::routes;

use super::Routes;
use crate::Shared;
use crate::answer::Answer;
use crate::extract::{NoQuery, OperatorAuth, Path, Query};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_hosts))
        .routes(routes!(get_host, remove_host))
        .routes(routes!(drain_host))
        .routes(routes!(readmit_host))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Path)]
struct InHost {
    /// The host's name.
    id: String,
}

/// List hosts, by name
#[utoipa::path(get, path = "/v1/hosts", tag = "operator", params(PageQuery),
    responses((status = OK, body = HostList)))]
async fn list_hosts(
    OperatorAuth(operator): OperatorAuth,
    State(control): State<Shared>,
    Query(page): Query<PageQuery>,
) -> Answer<Json<HostList>> {
    Ok(Json(control.list_hosts(&operator, page).await?))
}

/// Read a host
#[utoipa::path(get, path = "/v1/hosts/{id}", tag = "operator", params(InHost),
    responses((status = OK, body = Host)))]
async fn get_host(
    OperatorAuth(operator): OperatorAuth,
    State(control): State<Shared>,
    Path(InHost { id }): Path<InHost>,
    _: NoQuery,
) -> Answer<Json<Host>> {
    Ok(Json(control.get_host(&operator, &id).await?))
}

/// Move a host's instances away, with their processes
///
/// Answers once they have moved, and goes on if the caller hangs up. Sandboxes with volumes stay, and
/// so do all on a host with no object store. It is given no new ones until it is readmitted.
#[utoipa::path(post, path = "/v1/hosts/{id}/drain", tag = "operator", params(InHost),
    responses((status = OK, body = Host)))]
async fn drain_host(
    OperatorAuth(operator): OperatorAuth,
    State(control): State<Shared>,
    Path(InHost { id }): Path<InHost>,
    _: NoQuery,
) -> Answer<Json<Host>> {
    Ok(Json(control.drain_host(&operator, &id).await?))
}

/// Let a lost or drained host back in
///
/// A lost one must connect within a lease, or is lost again. It ends what has been taken over from it.
#[utoipa::path(post, path = "/v1/hosts/{id}/readmit", tag = "operator", params(InHost),
    responses((status = OK, body = Host)))]
async fn readmit_host(
    OperatorAuth(operator): OperatorAuth,
    State(control): State<Shared>,
    Path(InHost { id }): Path<InHost>,
    _: NoQuery,
) -> Answer<Json<Host>> {
    Ok(Json(control.readmit_host(&operator, &id).await?))
}

/// Forget a lost or stopped host
///
/// Nothing may be left that is only on it.
#[utoipa::path(delete, path = "/v1/hosts/{id}", tag = "operator", params(InHost),
    responses((status = NO_CONTENT)))]
async fn remove_host(
    OperatorAuth(operator): OperatorAuth,
    State(control): State<Shared>,
    Path(InHost { id }): Path<InHost>,
    _: NoQuery,
) -> Answer<StatusCode> {
    control.remove_host(&operator, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}
