//! Snapshots. To E2B each is a template too, and is deleted as one.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{get, post};
use glac_types::{CreateSnapshot, PageQuery, Query as _, Request, Snapshot};
use serde::Deserialize;
use serde_json::{Value, json};

use super::extract::{Asked, Member, Query};
use super::{Answer, Edge, Refusal, Routes, listing, names};

pub fn routes() -> Routes {
    Routes::new().route("/sandboxes/{id}/snapshots", post(create)).route("/snapshots", get(list))
}

#[derive(Deserialize)]
struct New {
    name: Option<String>,
    memory: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Filter {
    #[serde(rename = "sandboxID")]
    sandbox: Option<String>,
    name: Option<String>,
    limit: Option<u32>,
    next_token: Option<String>,
}

async fn create(
    Member(caller): Member,
    State(edge): State<Arc<Edge>>,
    Path(id): Path<String>,
    Asked(New { name, memory }): Asked<New>,
) -> Answer<(StatusCode, Json<Value>)> {
    if memory == Some(false) {
        return Err(Refusal::unsupported("snapshots without memory"));
    }
    let request = CreateSnapshot { name: name.as_deref().map(names::own) };
    request.validate()?;
    if let Some((name, own)) = name.zip(request.name.as_deref())
        && (names::stand_in(&name).is_some()
            || edge.control.get_template(&caller, own, false).await.is_ok())
    {
        return Err(names::taken("template", &name));
    }
    let snapshot = edge.control.create_snapshot(&caller, &id, request, None).await?;
    Ok((StatusCode::CREATED, Json(describe(&snapshot))))
}

async fn list(
    Member(caller): Member,
    State(edge): State<Arc<Edge>>,
    Query(Filter { sandbox, name, limit, next_token }): Query<Filter>,
) -> Answer<Response> {
    let (mut page, mut found) = (PageQuery { limit, cursor: next_token }, Vec::new());
    page.validate()?;
    let (size, name) = (page.size(), name.as_deref().map(names::own));
    let is_wanted = |it: &&Snapshot| {
        sandbox.as_ref().is_none_or(|id| id == it.sandbox.as_str())
            && (name.is_none() || name == it.name || name.as_deref() == Some(it.id.as_str()))
    };
    loop {
        let more = edge.control.list_snapshots(&caller, page).await?;
        found.extend(more.snapshots.iter().filter(is_wanted).map(describe));
        if found.len() == size || more.next_cursor.is_none() {
            return Ok(listing::page(found, more.next_cursor));
        }
        page = PageQuery { limit: Some((size - found.len()) as u32), cursor: more.next_cursor };
    }
}

fn describe(snapshot: &Snapshot) -> Value {
    json!({"snapshotID": snapshot.id, "names": snapshot.name.as_slice()})
}
