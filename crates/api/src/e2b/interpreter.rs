//! The code interpreter. A context's language is the start of its name.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequest, Path, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use axum::routing::{delete, post};
use futures_util::{StreamExt, stream};
use glac_control::{CodeRun, CodeTerms};
use glac_types::{
    CodeContext, CodeEnd, CodeLine, CodeRequest, DEFAULT_CONTEXT, Error, PageQuery, Request as _,
    RichResult, Scope, Signal, Timestamp, random_bytes,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::extract::{Asked, Guest};
use super::{Answer, Edge, Refusal, Routes};
use crate::abandon::KillOnDrop;
use crate::answer::ndjson;

const BASH: &str = "bash";

/// The fields of a result, by media type. Any other goes in `extra`.
const FORMS: [(&str, &str); 10] = [
    ("text/plain", "text"),
    ("text/html", "html"),
    ("text/markdown", "markdown"),
    ("text/latex", "latex"),
    ("image/svg+xml", "svg"),
    ("image/png", "png"),
    ("image/jpeg", "jpeg"),
    ("application/pdf", "pdf"),
    ("application/json", "json"),
    ("application/javascript", "javascript"),
];

pub fn routes() -> Routes {
    Routes::new()
        .route("/execute", post(execute))
        .route("/contexts", post(create).get(list))
        .route("/contexts/{id}", delete(remove))
        .route("/contexts/{id}/restart", post(restart))
}

#[derive(Deserialize)]
struct Cell {
    code: String,
    context_id: Option<String>,
    language: Option<String>,
    env_vars: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
struct NewContext {
    language: Option<String>,
    cwd: Option<String>,
}

async fn execute(
    State(edge): State<Arc<Edge>>,
    headers: HeaderMap,
    request: Request,
) -> Answer<Response> {
    let guest = Guest::named_in(&edge, &headers, Scope::Exec).await?;
    let Asked(Cell { mut code, context_id, language, env_vars }) =
        Asked::from_request(request, &()).await?;
    if context_id.as_deref().map_or_else(|| known(language.as_deref()), |id| Ok(language_of(id)))?
        == BASH
    {
        code = format!("%%bash\n{code}");
    }
    let request = CodeRequest {
        code,
        context: context_id,
        env: env_vars.unwrap_or_default(),
        ..Default::default()
    };
    let must_exist = request.context.as_ref().is_some_and(|name| name != DEFAULT_CONTEXT);
    let run = begin(&guest, request, must_exist).await?;
    // Hanging up is all that an SDK's timeout does.
    let mut abandoned = KillOnDrop::new(run.command(), Signal::KILL);
    Ok(ndjson(run.lines().await?.flat_map(move |line| {
        if matches!(line, CodeLine::End(_) | CodeLine::Error(_)) {
            abandoned.disarm();
        }
        stream::iter(translate(line))
    })))
}

async fn begin(guest: &Guest, request: CodeRequest, must_exist: bool) -> Result<CodeRun, Error> {
    request.validate()?;
    // An SDK's timeout for the code runs from when the answer begins.
    let terms = CodeTerms { first_cwd: Some(home(guest)), must_exist, greets: true };
    guest.edge.control.run_code_on(&guest.caller, guest.id(), request, terms, None).await
}

/// Where files with relative paths are. Code runs as root, so `~` would not do.
fn home(guest: &Guest) -> String {
    let (account, name) = (&guest.note.account, &guest.note.account.name);
    account
        .workdir
        .clone()
        .unwrap_or_else(|| if name == "user" { "/home/user" } else { "~" }.into())
}

fn translate(line: CodeLine) -> Vec<Value> {
    let printed = |kind, text| json!({"type": kind, "text": text, "timestamp": Timestamp::now().as_nanosecond() as i64});
    let failed = |name: &str, value: &str, traceback: &str| json!({"type": "error", "name": name, "value": value, "traceback": traceback});
    match line {
        CodeLine::Stdout(text) if text.is_empty() => Vec::new(),
        CodeLine::Stdout(text) => vec![printed("stdout", text)],
        CodeLine::Stderr(text) => vec![printed("stderr", text)],
        CodeLine::Result(shown) => vec![result(&shown)],
        CodeLine::Error(error) => vec![failed("UnexpectedEndOfExecution", &error.message, "")],
        CodeLine::End(CodeEnd { error, execution_count, truncated, .. }) => {
            let cut = truncated
                .then(|| printed("stderr", "glac: the rest of the output is missing\n".into()));
            let error = error.map(|it| failed(&it.name, &it.value, &it.traceback));
            let count = execution_count
                .map(|it| json!({"type": "number_of_executions", "execution_count": it}));
            [cut, error, count, Some(json!({"type": "end_of_execution"}))]
                .into_iter()
                .flatten()
                .collect()
        }
    }
}

fn result(shown: &RichResult) -> Value {
    let mut result = json!({"type": "result", "is_main_result": shown.main, "extra": {}});
    for (media_type, form) in &shown.data {
        match FORMS.iter().find(|(known, _)| known == media_type) {
            Some((_, field)) => result[field] = json!(form),
            None => result["extra"][media_type] = json!(form),
        }
    }
    // E2B shows a string without its quotes.
    let unquoted = |text: &str| {
        ['\'', '"']
            .iter()
            .find_map(|quote| Some(text.strip_prefix(*quote)?.strip_suffix(*quote)?.to_owned()))
    };
    if let Some(text) = result.get("text").and_then(Value::as_str).and_then(unquoted) {
        result["text"] = text.into();
    }
    result
}

async fn create(
    State(edge): State<Arc<Edge>>,
    headers: HeaderMap,
    request: Request,
) -> Answer<Json<Value>> {
    let guest = Guest::named_in(&edge, &headers, Scope::Ports).await?;
    let Asked(NewContext { language, cwd }) = Asked::from_request(request, &()).await?;
    let language = known(language.as_deref())?;
    let name = format!("{language}-{}", hex::encode(&random_bytes()[..8]));
    let cwd = guest.files().await?.stat(&guest.path(&cwd.unwrap_or_default())).await?.path;
    open(&guest, &name, Some(cwd.clone())).await?;
    Ok(Json(json!({"id": name, "language": language, "cwd": cwd})))
}

async fn list(State(edge): State<Arc<Edge>>, headers: HeaderMap) -> Answer<Json<Value>> {
    let guest = Guest::named_in(&edge, &headers, Scope::Ports).await?;
    let describe = |CodeContext { name, cwd, .. }| json!({"language": language_of(&name), "id": name, "cwd": cwd});
    Ok(Json(contexts(&guest).await?.into_iter().map(describe).collect()))
}

async fn remove(
    State(edge): State<Arc<Edge>>,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Answer<StatusCode> {
    let guest = Guest::named_in(&edge, &headers, Scope::Ports).await?;
    edge.control.delete_context(&guest.caller, guest.id(), &name).await?;
    Ok(StatusCode::OK)
}

async fn restart(
    State(edge): State<Arc<Edge>>,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Answer<StatusCode> {
    let guest = Guest::named_in(&edge, &headers, Scope::Ports).await?;
    let old = contexts(&guest).await?.into_iter().find(|it| it.name == name);
    edge.control.delete_context(&guest.caller, guest.id(), &name).await?;
    open(&guest, &name, old.and_then(|it| it.cwd)).await.map(|()| StatusCode::OK)
}

async fn contexts(guest: &Guest) -> Answer<Vec<CodeContext>> {
    let mut all = guest
        .edge
        .control
        .list_contexts(&guest.caller, guest.id(), PageQuery::default())
        .await?
        .contexts;
    for context in &mut all {
        if context.cwd.is_none()
            || (context.name == DEFAULT_CONTEXT && context.execution_count == 0)
        {
            context.cwd = Some(home(guest));
        }
    }
    Ok(all)
}

/// Running nothing in a context makes it.
async fn open(guest: &Guest, name: &str, cwd: Option<String>) -> Answer<()> {
    let request = CodeRequest { context: Some(name.into()), cwd, ..Default::default() };
    Ok(begin(guest, request, false).await?.result().await.map(drop)?)
}

fn known(language: Option<&str>) -> Answer<&'static str> {
    match language.map(str::to_lowercase).as_deref() {
        None | Some("python") => Ok("python"),
        Some(BASH) => Ok(BASH),
        Some(other) => Err(Refusal::unsupported(format!("language {other:.80?}"))),
    }
}

fn language_of(context: &str) -> &'static str {
    known(context.split('-').next()).unwrap_or("python")
}
