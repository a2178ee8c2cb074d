//! The caller's own project.

use axum::Json;
use axum::extract::State;
use glac_types::{Project, UpdateProject};
use utoipa_axum::routes;

use super::Routes;
use crate::Shared;
use crate::answer::Answer;
use crate::extract::{Auth, NoQuery, Valid};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_project, update_project))
}

/// Read the key's project
#[utoipa::path(get, path = "/v1/project", tag = "project", responses((status = OK, body = Project)))]
async fn get_project(
    Auth(caller): Auth,
    State(control): State<Shared>,
    _: NoQuery,
) -> Answer<Json<Project>> {
    Ok(Json(control.get_project(&caller).await?))
}

/// Change the key's project
#[utoipa::path(patch, path = "/v1/project", tag = "project", request_body = UpdateProject,
    responses((status = OK, body = Project)))]
async fn update_project(
    Auth(caller): Auth,
    State(control): State<Shared>,
    _: NoQuery,
    Valid(update): Valid<UpdateProject>,
) -> Answer<Json<Project>> {
    Ok(Json(control.update_project(&caller, update).await?))
}
