//! Describing sandboxes, listing them, and their metrics.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::get;
use glac_types::{PRODUCT_LABEL, Query as _, Sample, Sandbox, SandboxQuery, Timestamp};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::{Value, json};

use super::extract::{Member, Query};
use super::note::{Note, after};
use super::{Answer, ENVD_VERSION, Edge, Refusal, Routes, names};

pub fn routes() -> Routes {
    Routes::new()
        .route("/v2/sandboxes", get(list))
        .route("/sandboxes/{id}", get(show))
        .route("/sandboxes/{id}/metrics", get(metrics))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Filter {
    metadata: Option<String>,
    state: Option<String>,
    order: Option<String>,
    started_after: Option<Timestamp>,
    template: Option<String>,
    limit: Option<u32>,
    next_token: Option<String>,
}

/// In seconds since the Unix epoch.
#[derive(Deserialize)]
struct Period {
    start: Option<i64>,
    end: Option<i64>,
}

pub fn describe(edge: &Edge, sandbox: &Sandbox) -> Value {
    let (note, site, mut metadata) =
        (Note::of(sandbox), edge.control.site(), sandbox.metadata.clone());
    metadata.remove(PRODUCT_LABEL);
    let never = after(sandbox.created_at, u32::MAX);
    json!({
        "sandboxID": sandbox.id, "clientID": sandbox.host, "envdVersion": ENVD_VERSION,
        "templateID": note.template, "alias": note.template,
        "domain": site.port.map_or(site.domain.clone(), |port| format!("{}:{port}", site.domain)),
        "state": state(sandbox, &note), "metadata": metadata,
        "startedAt": sandbox.created_at, "endAt": note.paused_at.or(note.ends_at).unwrap_or(never),
        "cpuCount": sandbox.limits.vcpus, "memoryMB": sandbox.limits.memory_bytes >> 20,
        "diskSizeMB": sandbox.limits.disk_bytes >> 20,
        "pausedRetentionSeconds": note.retention,
        "expiresAt": sandbox.expires_at.filter(|_| note.is_paused(sandbox)),
        "lifecycle": {"autoResume": note.resumes, "onTimeout": if note.pauses { "pause" } else { "kill" }},
        "allowInternetAccess": note.network.allow_internet_access,
        "network": {
            "allowOut": note.network.allow_out, "denyOut": note.network.deny_out,
            "allowPublicTraffic": sandbox.public_links,
        },
    })
}

/// One that has fallen asleep by itself is running, as far as anyone can tell.
fn state(sandbox: &Sandbox, note: &Note) -> &'static str {
    if note.is_paused(sandbox) { "paused" } else { "running" }
}

pub fn page(items: impl IntoIterator<Item = Value>, next: Option<String>) -> Response {
    (AppendHeaders(next.map(|it| ("x-next-token", it))), Json(Value::from_iter(items)))
        .into_response()
}

async fn show(
    Member(caller): Member,
    State(edge): State<Arc<Edge>>,
    Path(id): Path<String>,
) -> Answer<Json<Value>> {
    Ok(Json(describe(&edge, &edge.control.get_sandbox(&caller, &id, false).await?)))
}

async fn list(
    Member(caller): Member,
    State(edge): State<Arc<Edge>>,
    Query(filter): Query<Filter>,
) -> Answer<Response> {
    let mut label = labels(filter.metadata.as_deref().unwrap_or_default())?;
    label.push((PRODUCT_LABEL.into(), "sandbox".into()));
    let query =
        SandboxQuery { status: None, label, limit: filter.limit, cursor: filter.next_token };
    query.validate()?;
    let template = filter.template.as_deref().map(names::own);
    let is_wanted = |sandbox: &Sandbox| {
        let note = Note::of(sandbox);
        filter.state.as_ref().is_none_or(|all| all.split(',').any(|it| it == state(sandbox, &note)))
            && filter.started_after.is_none_or(|at| sandbox.created_at >= at)
            && template.as_ref().is_none_or(|name| *name == names::own(&note.template))
    };
    let newest_first = filter.order.as_deref() != Some("asc");
    let found = edge.control.search_sandboxes(&caller, query, newest_first, is_wanted).await?;
    Ok(page(found.sandboxes.iter().map(|it| describe(&edge, it)), found.next_cursor))
}

/// They come as a form, whose keys and values have been percent-encoded once more.
fn labels(form: &str) -> Answer<Vec<(String, String)>> {
    let pairs: Vec<(String, String)> =
        serde_urlencoded::from_str(form).map_err(Refusal::invalid)?;
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Ok(pairs.iter().map(|(key, value)| (decode(key), decode(value))).collect())
}

async fn metrics(
    Member(caller): Member,
    State(edge): State<Arc<Edge>>,
    Path(id): Path<String>,
    Query(Period { start, end }): Query<Period>,
) -> Answer<Json<Value>> {
    let limits = edge.control.get_sandbox(&caller, &id, false).await?.limits;
    let period = start.unwrap_or(i64::MIN)..=end.unwrap_or(i64::MAX);
    let samples = edge.control.sandbox_metrics(&caller, &id).await?.samples;
    let describe = |Sample { at, cpu_percent, memory_bytes, disk_bytes }: &Sample| {
        json!({
            "timestamp": at, "timestampUnix": at.as_second(), "cpuCount": limits.vcpus,
            "cpuUsedPct": (cpu_percent / f64::from(limits.vcpus)).min(100.0),
            "memUsed": limits.memory_bytes.min(*memory_bytes), "memTotal": limits.memory_bytes, "memCache": 0,
            "diskUsed": disk_bytes, "diskTotal": limits.disk_bytes,
        })
    };
    Ok(Json(
        samples.iter().filter(|it| period.contains(&it.at.as_second())).map(describe).collect(),
    ))
}
