//! Building templates.
//!
//! E2B asks for a build and then starts it, and nothing is recorded until then. So a build's id holds
//! the size that was asked for: `VCPUS-MEGABYTES-RANDOM`.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use glac_control::Caller;
use glac_types::{
    BuildRequest, CreateSandbox, CreateTemplate, Error, MAX_PAGE, PageQuery, Request, Template,
    TemplateStatus, Timestamp, random_bytes, validate_name,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::extract::{Asked, Member, Query};
use super::note::{Account, Note};
use super::refusal::{if_found, refuse_others};
use super::steps::{Instruction, Plan};
use super::{Answer, Edge, Refusal, Routes, creation, names};

pub fn routes() -> Routes {
    Routes::new()
        .route("/v3/templates", post(request_build))
        .route("/v2/templates/{id}/builds/{build}", post(start_build))
        .route("/templates/{id}/builds/{build}/status", get(status))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct New {
    #[serde(alias = "alias")]
    name: String,
    tags: Vec<String>,
    cpu_count: Option<u32>,
    #[serde(rename = "memoryMB")]
    memory_mb: Option<u32>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Recipe {
    from_image: Option<String>,
    from_template: Option<String>,
    from_image_registry: Option<Registry>,
    steps: Vec<Instruction>,
    start_cmd: Option<String>,
    ready_cmd: Option<String>,
    force: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Registry {
    #[serde(rename = "type")]
    kind: String,
    username: String,
    password: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LogQuery {
    logs_offset: Option<usize>,
}

async fn request_build(
    Member(caller): Member,
    State(edge): State<Arc<Edge>>,
    Asked(asked): Asked<New>,
) -> Answer<(StatusCode, Json<Value>)> {
    refuse_others(&asked.others)?;
    let name = match (&asked.tags[..], asked.name.contains(':')) {
        ([], _) => asked.name,
        ([tag], false) => format!("{}:{tag}", asked.name),
        _ => return Err(Refusal::unsupported("several `tags` on one build")),
    };
    let (id, tag) = (names::own(&name), name.split_once(':').map_or("default", |(_, tag)| tag));
    validate_name("name", &id)?;
    if edge.control.get_snapshot(&caller, &id).await.is_ok() {
        return Err(names::taken("snapshot", &name));
    }
    let [vcpus, megabytes] = [asked.cpu_count, asked.memory_mb].map(Option::unwrap_or_default);
    let build = format!("{vcpus}-{megabytes}-{}", hex::encode(&random_bytes()[..8]));
    let answer = json!({"templateID": id, "buildID": build, "public": false, "names": [name], "aliases": [name], "tags": [tag]});
    Ok((StatusCode::ACCEPTED, Json(answer)))
}

async fn start_build(
    Member(caller): Member,
    State(edge): State<Arc<Edge>>,
    Path((name, build)): Path<(String, String)>,
    Asked(recipe): Asked<Recipe>,
) -> Answer<StatusCode> {
    let number = |at| build.split('-').nth(at)?.parse().ok().filter(|it| *it > 0);
    let (image, account) = base(&edge, &caller, &recipe).await?;
    let known = edge.control.get_image(&caller, image.as_deref().unwrap_or("glac/default")).await;
    let mut plan = Plan::new(account, known.map(|it| it.config.env).unwrap_or_default());
    for step in &recipe.steps {
        plan.add(step, |hash| edge.uploads.digest(&caller, hash))?;
    }
    let start = recipe.start_cmd.is_some() || recipe.ready_cmd.is_some();
    let line = recipe.start_cmd.as_deref().unwrap_or("true");
    let ready = start.then(|| plan.start(line, recipe.ready_cmd.as_deref())).flatten();

    let note = Note {
        template: name.clone(),
        account: plan.account,
        build: build.clone(),
        ..Note::default()
    };
    let (name, limits, note) =
        (Some(name), creation::size(number(0), number(1)), Some(note.write()));
    let settings =
        CreateSandbox { name, image, limits, start, ready, note, ..CreateSandbox::default() };
    let no_cache =
        recipe.steps.iter().map(|step| step.force).chain([recipe.force]).any(|it| it == Some(true));
    let steps =
        BuildRequest { steps: Some(plan.steps), stages: plan.stages, replace: true, no_cache };
    let mut request = CreateTemplate { settings, build: steps };
    request.validate()?;
    if let Some(Registry { kind, username, password }) = recipe.from_image_registry {
        if kind != "registry" {
            return Err(Refusal::unsupported(format!("registries of the type {kind:.80?}")));
        }
        let secret =
            names::own(&format!("pull/{}", request.settings.name.as_deref().unwrap_or_default()));
        edge.control.put_secret(&caller, &secret, &format!("{username}:{password}")).await?;
        request.settings.image_pull_secret = Some(secret);
    }
    // A retry makes no second one.
    edge.control.create_template(&caller, request, Some(build)).await?;
    Ok(StatusCode::ACCEPTED)
}

/// The image to build on, and its account if it is known to have one.
async fn base(
    edge: &Edge,
    caller: &Caller,
    recipe: &Recipe,
) -> Answer<(Option<String>, Option<Account>)> {
    if let Some(name) = &recipe.from_template
        && let Some(template) =
            if_found(edge.control.get_template(caller, &names::own(name), true).await)?
    {
        // One that was built by steps is an image of the same name too.
        let built = edge.control.get_image(caller, &names::own(name)).await.ok().map(|it| it.name);
        let account = Note::read(template.note.as_deref()).map(|note| note.account);
        return Ok((built.or(Some(template.image)), account));
    }
    let name = recipe.from_template.as_deref().or(recipe.from_image.as_deref()).unwrap_or("base");
    match names::stand_in(name) {
        Some(image) => Ok((image, Some(Account::default()))),
        None if recipe.from_template.is_none() => Ok((Some(name.into()), None)),
        None => {
            Err(Error::not_found(format!("there is no template {name:.80?} to build on")).into())
        }
    }
}

async fn status(
    Member(caller): Member,
    State(edge): State<Arc<Edge>>,
    Path((name, build)): Path<(String, String)>,
    Query(log_query): Query<LogQuery>,
) -> Answer<Json<Value>> {
    // Until it is ready it does not have its name.
    let template = of_build(&edge, &caller, &build).await?;
    let log = edge.control.template_log(&caller, template.id.as_str()).await?;
    let is_whole =
        |line: &&str| line.ends_with('\n') || template.status != TemplateStatus::Building;
    let lines = log.split_inclusive('\n').filter(is_whole).skip(log_query.logs_offset.unwrap_or(0));
    let lines = Vec::from_iter(lines.map(str::trim_end));
    let entry = |line| json!({"timestamp": Timestamp::now(), "level": "info", "message": line});
    let mut answer = json!({
        "templateID": name, "buildID": build, "status": progress(&template),
        "logs": lines, "logEntries": Value::from_iter(lines.iter().map(entry)),
    });
    if let Some(message) = template.failure {
        answer["reason"] = json!({"message": message});
    }
    Ok(Json(answer))
}

async fn of_build(edge: &Edge, caller: &Caller, build: &str) -> Answer<Template> {
    let is_it =
        |it: &Template| Note::read(it.note.as_deref()).is_some_and(|note| note.build == build);
    let gone = || Error::not_found("this build has not begun, or a later one has replaced it");
    let mut cursor = None;
    loop {
        let page = edge
            .control
            .list_templates(caller, PageQuery { limit: Some(MAX_PAGE), cursor })
            .await?;
        if let Some(template) = page.templates.into_iter().find(is_it) {
            return Ok(template);
        }
        cursor = Some(page.next_cursor.ok_or_else(gone)?);
    }
}

pub fn progress(template: &Template) -> &'static str {
    match template.status {
        TemplateStatus::Building => "building",
        TemplateStatus::Ready => "ready",
        TemplateStatus::Failed => "error",
    }
}
