//! Named templates.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use glac_types::{CreateTemplate, PageQuery, Template, TemplateList, Uploaded, WaitQuery};
use utoipa_axum::routes;

use super::{ById, Routes};
use crate::Shared;
use crate::answer::Answer;
use crate::extract::{Auth, IdempotencyKey, NoQuery, Path, Query, Valid, stream};
use crate::openapi::Binary;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_template, list_templates))
        .routes(routes!(get_template, delete_template))
        .routes(routes!(get_template_logs))
        .routes(routes!(create_upload))
        .routes(routes!(get_upload))
}

/// Build a template
///
/// Answers at once. Sandboxes that are made from it while it is `building` wait for it.
#[utoipa::path(post, path = "/v1/templates", tag = "templates", params(IdempotencyKey),
    request_body = CreateTemplate, responses((status = CREATED, body = Template)))]
async fn create_template(
    Auth(caller): Auth,
    State(control): State<Shared>,
    IdempotencyKey(key): IdempotencyKey,
    _: NoQuery,
    Valid(request): Valid<CreateTemplate>,
) -> Answer<(StatusCode, Json<Template>)> {
    Ok((StatusCode::CREATED, Json(control.create_template(&caller, request, key).await?)))
}

/// List templates, oldest first
#[utoipa::path(get, path = "/v1/templates", tag = "templates", params(PageQuery),
    responses((status = OK, body = TemplateList)))]
async fn list_templates(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Query(page): Query<PageQuery>,
) -> Answer<Json<TemplateList>> {
    Ok(Json(control.list_templates(&caller, page).await?))
}

/// Read a template
///
/// With `wait`, answers once it is no longer `building`.
#[utoipa::path(get, path = "/v1/templates/{id}", tag = "templates", params(ById, WaitQuery),
    responses((status = OK, body = Template)))]
async fn get_template(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(ById { id }): Path<ById>,
    Query(WaitQuery { wait }): Query<WaitQuery>,
) -> Answer<Json<Template>> {
    Ok(Json(control.get_template(&caller, &id, wait).await?))
}

/// Read a template's build log
///
/// A heading for each step so far, with at least the last 256 KiB that the steps wrote, and as much
/// of what its service wrote until it was ready.
#[utoipa::path(get, path = "/v1/templates/{id}/logs", tag = "templates", params(ById),
    responses((status = OK, body = String, content_type = "text/plain")))]
async fn get_template_logs(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(ById { id }): Path<ById>,
    _: NoQuery,
) -> Answer<impl IntoResponse> {
    Ok(([(header::X_CONTENT_TYPE_OPTIONS, "nosniff")], control.template_log(&caller, &id).await?))
}

/// Delete a template
///
/// Ends its build, if that is under way. Sandboxes that have started from it are not affected.
#[utoipa::path(delete, path = "/v1/templates/{id}", tag = "templates", params(ById),
    responses((status = NO_CONTENT)))]
async fn delete_template(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(ById { id }): Path<ById>,
    _: NoQuery,
) -> Answer<StatusCode> {
    control.delete_template(&caller, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Upload an archive for `copy` steps
///
/// The body is a tar archive, not compressed, of at most 8 GiB.
#[utoipa::path(post, path = "/v1/uploads", tag = "templates",
    request_body(content = inline(Binary), content_type = "application/octet-stream"),
    responses((status = CREATED, body = Uploaded)))]
async fn create_upload(
    Auth(caller): Auth,
    State(control): State<Shared>,
    _: NoQuery,
    body: Body,
) -> Answer<(StatusCode, Json<Uploaded>)> {
    Ok((StatusCode::CREATED, Json(control.add_upload(&caller, stream(body)).await?)))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Path)]
struct ByDigest {
    /// `sha256:` and the hash of its bytes, in hex.
    digest: String,
}

/// Check that an archive need not be uploaded again
#[utoipa::path(get, path = "/v1/uploads/{digest}", tag = "templates", params(ByDigest),
    responses((status = OK, body = Uploaded)))]
async fn get_upload(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(ByDigest { digest }): Path<ByDigest>,
    _: NoQuery,
) -> Answer<Json<Uploaded>> {
    Ok(Json(control.get_upload(&caller, &digest).await?))
}
