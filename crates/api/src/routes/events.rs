//! Events.

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use glac_types::{Event, EventList, EventQuery};
use utoipa_axum::routes;

use super::Routes;
use crate::Shared;
use crate::answer::{Answer, ndjson};
use crate::extract::{Auth, Query};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_events))
}

/// List or follow the project's events, oldest first
///
/// With `follow`, there is one event on each line. Events are kept for 30 days.
#[utoipa::path(get, path = "/v1/events", tag = "project", params(EventQuery),
    responses((status = OK,
        content((EventList = "application/json"), (Event = "application/x-ndjson")))))]
async fn list_events(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Query(query): Query<EventQuery>,
) -> Answer<Response> {
    Ok(match query.follow {
        true => ndjson(control.follow_events(caller, query).await?),
        false => Json(control.list_events(&caller, query).await?).into_response(),
    })
}
