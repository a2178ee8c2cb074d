//! The server itself, and its hosts.

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use glac_types::{HostList, PageQuery};
use serde::Serialize;
use utoipa_axum::routes;

use super::Routes;
use crate::Shared;
use crate::extract::{NoQuery, OperatorAuth, Query};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(health)).routes(routes!(metrics)).routes(routes!(list_hosts))
}

#[derive(Serialize, utoipa::ToSchema)]
struct Health {
    /// Always `ok`.
    status: &'static str,
    /// The server's version.
    version: &'static str,
}

/// Check that the server is up
#[utoipa::path(get, path = "/healthz", tag = "server", responses((status = OK, body = Health)))]
async fn health() -> Json<Health> {
    Json(Health { status: "ok", version: env!("CARGO_PKG_VERSION") })
}

/// Read the server's metrics, for Prometheus
#[utoipa::path(get, path = "/metrics", tag = "operator",
    responses((status = OK, body = String, content_type = "text/plain")))]
async fn metrics(
    OperatorAuth(operator): OperatorAuth,
    State(control): State<Shared>,
    _: NoQuery,
) -> impl IntoResponse {
    let text = [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
    (text, control.metrics_text(&operator))
}

/// List hosts, by name
#[utoipa::path(get, path = "/v1/hosts", tag = "operator", params(PageQuery),
    responses((status = OK, body = HostList)))]
async fn list_hosts(
    OperatorAuth(operator): OperatorAuth,
    State(control): State<Shared>,
    Query(page): Query<PageQuery>,
) -> Json<HostList> {
    Json(control.list_hosts(&operator, page))
}
