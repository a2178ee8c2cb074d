//! Finding and deleting templates.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{delete, get};
use glac_types::{CreateSandbox, ImageSource, PageQuery, Query as _, Template};
use serde::Deserialize;
use serde_json::{Value, json};

use super::builds::progress;
use super::extract::{Member, Query};
use super::note::Note;
use super::refusal::if_found;
use super::{Answer, ENVD_VERSION, Edge, Routes, listing, names};

pub fn routes() -> Routes {
    Routes::new()
        .route("/templates/aliases/{name}", get(exists))
        .route("/v2/templates", get(list))
        .route("/templates/{id}", delete(remove))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    limit: Option<u32>,
    next_token: Option<String>,
}

async fn exists(
    Member(caller): Member,
    State(edge): State<Arc<Edge>>,
    Path(name): Path<String>,
) -> Answer<Json<Value>> {
    names::base_on(&edge, &caller, &name, &mut CreateSandbox::default()).await?;
    Ok(Json(json!({"templateID": names::own(&name), "public": false})))
}

async fn list(
    Member(caller): Member,
    State(edge): State<Arc<Edge>>,
    Query(page): Query<Page>,
) -> Answer<Response> {
    let page = PageQuery { limit: page.limit, cursor: page.next_token };
    page.validate()?;
    let describe = |it: &Template| {
        let (name, note) = (it.name.as_ref()?, Note::read(it.note.as_deref()));
        Some(json!({
            "templateID": name, "names": [name], "aliases": [name], "public": false,
            "buildID": note.map_or(it.id.to_string(), |note| note.build), "buildStatus": progress(it),
            "cpuCount": it.limits.vcpus, "memoryMB": it.limits.memory_bytes >> 20,
            "diskSizeMB": it.limits.disk_bytes >> 20, "envdVersion": ENVD_VERSION,
            "createdAt": it.created_at, "updatedAt": it.created_at, "createdBy": null,
            "lastSpawnedAt": null, "spawnCount": 0, "buildCount": 1,
        }))
    };
    let found = edge.control.list_templates(&caller, page).await?;
    Ok(listing::page(found.templates.iter().filter_map(describe), found.next_cursor))
}

async fn remove(
    Member(caller): Member,
    State(edge): State<Arc<Edge>>,
    Path(name): Path<String>,
) -> Answer<StatusCode> {
    let (control, name) = (&edge.control, names::own(&name));
    if if_found(control.delete_template(&caller, &name).await)?.is_none() {
        return Ok(control
            .delete_snapshot(&caller, &name)
            .await
            .map(|()| StatusCode::NO_CONTENT)?);
    }
    // Or its name would go on meaning the image that its steps have made.
    if control.get_image(&caller, &name).await.is_ok_and(|it| it.source == ImageSource::Built) {
        control.delete_image(&caller, &name).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}
