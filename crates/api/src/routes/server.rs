//! The server itself.

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use serde::Serialize;
use utoipa_axum::routes;

use super::Routes;
use crate::Shared;
use crate::extract::{NoQuery, OperatorAuth};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(health)).routes(routes!(metrics))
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
