//! The routes, by subject.

mod access;
mod accounts;
mod apps;
mod code;
mod commands;
mod drives;
mod events;
mod files;
mod hosts;
mod images;
mod projects;
mod sandboxes;
mod secrets;
mod server;
mod snapshots;
mod templates;
mod terminal;
mod usage;

use utoipa_axum::router::OpenApiRouter;

use crate::Shared;

type Routes = OpenApiRouter<Shared>;

pub fn all() -> Routes {
    server::routes()
        .merge(sandboxes::routes())
        .merge(commands::routes())
        .merge(terminal::routes())
        .merge(code::routes())
        .merge(files::routes())
        .merge(access::routes())
        .merge(snapshots::routes())
        .merge(templates::routes())
        .merge(drives::routes())
        .merge(apps::routes())
        .merge(images::routes())
        .merge(secrets::routes())
        .merge(projects::routes())
        .merge(accounts::routes())
        .merge(usage::routes())
        .merge(events::routes())
        .merge(hosts::routes())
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
