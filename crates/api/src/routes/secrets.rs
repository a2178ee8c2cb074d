//! Secrets. No route gives a value back.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use glac_types::{PageQuery, PutSecret, Secret, SecretList};
use utoipa_axum::routes;

use super::{Named, Routes};
use crate::Shared;
use crate::answer::Answer;
use crate::extract::{Auth, NoQuery, Path, Query, Valid};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_secrets)).routes(routes!(put_secret, delete_secret))
}

/// List secrets, by name
#[utoipa::path(get, path = "/v1/secrets", tag = "secrets", params(PageQuery),
    responses((status = OK, body = SecretList)))]
async fn list_secrets(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Query(page): Query<PageQuery>,
) -> Answer<Json<SecretList>> {
    Ok(Json(control.list_secrets(&caller, page).await?))
}

/// Set a secret
///
/// Commands that start from now on get the new value.
#[utoipa::path(put, path = "/v1/secrets/{name}", tag = "secrets", params(Named),
    request_body = PutSecret, responses((status = OK, body = Secret)))]
async fn put_secret(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(Named { name }): Path<Named>,
    _: NoQuery,
    Valid(PutSecret { value }): Valid<PutSecret>,
) -> Answer<Json<Secret>> {
    Ok(Json(control.put_secret(&caller, &name, &value).await?))
}

/// Delete a secret
#[utoipa::path(delete, path = "/v1/secrets/{name}", tag = "secrets", params(Named),
    responses((status = NO_CONTENT)))]
async fn delete_secret(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(Named { name }): Path<Named>,
    _: NoQuery,
) -> Answer<StatusCode> {
    control.delete_secret(&caller, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}
