//! The routes, by subject.

mod access;
mod commands;
mod files;
mod images;
mod project;
mod sandboxes;
mod secrets;
mod snapshots;
mod templates;
mod terminal;

use axum::Json;
use serde::Serialize;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Shared;

type Routes = OpenApiRouter<Shared>;

pub fn all() -> Routes {
    Routes::new()
        .routes(routes!(health))
        .merge(sandboxes::routes())
        .merge(commands::routes())
        .merge(terminal::routes())
        .merge(files::routes())
        .merge(access::routes())
        .merge(snapshots::routes())
        .merge(templates::routes())
        .merge(images::routes())
        .merge(secrets::routes())
        .merge(project::routes())
}

/// A route's sandbox.
#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Path)]
struct InSandbox {
    /// The sandbox's id or name.
    id: String,
}

/// A route's command.
#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Path)]
struct InCommand {
    /// The sandbox's id or name.
    id: String,
    /// The command's id, or `service` for the latest run of the sandbox's service.
    exec: String,
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Path)]
struct ById {
    /// Its id or name.
    id: String,
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Path)]
struct Named {
    /// Its name, percent-encoded as one segment.
    name: String,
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
