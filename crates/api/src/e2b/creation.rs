//! Making a sandbox.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use glac_types::{CreateSandbox, LimitsRequest, Request, StopRequest, WakeForTimers};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::extract::{Asked, Member};
use super::network::{Network, Rules};
use super::note::{Note, USUAL_TIMEOUT};
use super::refusal::refuse_others;
use super::{Answer, Edge, Routes, names};
use crate::extract::IdempotencyKey;

pub fn routes() -> Routes {
    Routes::new().route("/sandboxes", post(create)).route("/v2/sandboxes", post(create))
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct New {
    #[serde(rename = "templateID")]
    template: String,
    timeout: Option<u32>,
    metadata: Option<BTreeMap<String, String>>,
    env_vars: Option<BTreeMap<String, String>>,
    cpu_count: Option<u32>,
    #[serde(rename = "memoryMB")]
    memory_mb: Option<u32>,
    auto_pause: Option<bool>,
    auto_pause_memory: Option<bool>,
    auto_resume: Option<Switch>,
    paused_retention_seconds: Option<u32>,
    #[serde(rename = "allow_internet_access")]
    allow_internet_access: Option<bool>,
    network: Option<NewNetwork>,
    /// Every sandbox is.
    secure: Option<bool>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
struct Switch {
    enabled: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NewNetwork {
    allow_public_traffic: Option<bool>,
    dns_servers: Vec<IpAddr>,
    /// They always are.
    expose_localhost_ports: Option<bool>,
    #[serde(flatten)]
    rules: Rules,
}

async fn create(
    Member(caller): Member,
    State(edge): State<Arc<Edge>>,
    headers: HeaderMap,
    Asked(asked): Asked<New>,
) -> Answer<(StatusCode, Json<Value>)> {
    let (began, timeout) = (Instant::now(), asked.timeout.unwrap_or(USUAL_TIMEOUT));
    let (mut request, mut note) = translate(&asked)?;
    let account = names::base_on(&edge, &caller, &asked.template, &mut request).await?;
    note.account = account.clone().unwrap_or_default();
    // A short timeout must not run out while it starts.
    note.run_for(timeout.max(USUAL_TIMEOUT));
    let mut request = note.update().applied_to(&request)?;
    // Or it would have those of a snapshot that was taken in a pause.
    request.wake_for_timers = account.as_ref().map(|_| WakeForTimers::default());
    request.validate()?;

    let (IdempotencyKey(key), written) = (IdempotencyKey::of(&headers)?, request.note.clone());
    let made = edge.control.create_sandbox_for(&caller, &asked, request, key).await?;
    let mut sandbox = edge.until_started(&caller, made).await?;
    let is_exact = timeout >= USUAL_TIMEOUT && began.elapsed() < Duration::from_secs(1);
    // A retry leaves what the first request has made alone.
    if sandbox.note == written && !(is_exact && account.is_some()) {
        if account.is_none() {
            note.account = edge.find_account(&caller, &sandbox).await?;
        }
        note.run_for(timeout);
        sandbox = edge.revise(&caller, &sandbox, note.update()).await?;
    }
    Ok((StatusCode::CREATED, Json(edge.introduce(&caller, &sandbox))))
}

fn translate(asked: &New) -> Answer<(CreateSandbox, Note)> {
    let usual = NewNetwork::default();
    let network = asked.network.as_ref().unwrap_or(&usual);
    refuse_others(&asked.others).and(refuse_others(&network.rules.others))?;
    let note = Note {
        template: asked.template.clone(),
        pauses: asked.auto_pause == Some(true),
        resumes: asked.auto_resume.as_ref().is_some_and(|it| it.enabled),
        reboots: [asked.auto_pause_memory == Some(false), false],
        retention: asked.paused_retention_seconds,
        network: Network {
            allow_internet_access: asked.allow_internet_access,
            ..network.rules.known.clone()
        },
        ..Note::default()
    };
    let mut request = CreateSandbox {
        env: asked.env_vars.clone().unwrap_or_default(),
        metadata: asked.metadata.clone().unwrap_or_default(),
        limits: size(asked.cpu_count, asked.memory_mb),
        stop: StopRequest { signal: None, grace_ms: Some(0) },
        public_links: Some(network.allow_public_traffic != Some(false)),
        // With none of its own it has those of its template or snapshot.
        egress: (note.network != Network::default()).then(|| note.network.egress()).transpose()?,
        ..CreateSandbox::default()
    };
    request.runtime.dns.clone_from(&network.dns_servers);
    Ok((request, note))
}

pub fn size(vcpus: Option<u32>, memory_mb: Option<u32>) -> LimitsRequest {
    LimitsRequest { vcpus, memory_bytes: memory_mb.map(|it| u64::from(it) << 20), disk_bytes: None }
}
