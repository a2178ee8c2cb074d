//! Port links, tokens and SSH keys.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use glac_types::{CreateSshKey, CreateToken, PageQuery, PortLink, SshKey, SshKeyList, Token};
use utoipa_axum::routes;

use super::{ById, InSandbox, Routes};
use crate::Shared;
use crate::answer::Answer;
use crate::extract::{Auth, IdempotencyKey, NoQuery, Path, PortsAuth, Query, Valid};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_port_link))
        .routes(routes!(create_token))
        .routes(routes!(create_ssh_key, list_ssh_keys))
        .routes(routes!(get_ssh_key, delete_ssh_key))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Path)]
struct AtPort {
    /// The sandbox's id or name.
    id: String,
    #[param(value_type = u16, minimum = 1, maximum = 65535)]
    port: String,
}

/// Get the link to a port
///
/// Unless the port is public, a request to the link needs a key, or a token with the `ports` scope:
/// in the `Glac-Token` header, or once as `?sandbox_token=`, which sets a cookie.
#[utoipa::path(get, path = "/v1/sandboxes/{id}/ports/{port}", tag = "network", params(AtPort),
    responses((status = OK, body = PortLink)))]
async fn get_port_link(
    PortsAuth(caller): PortsAuth,
    State(control): State<Shared>,
    Path(AtPort { id, port }): Path<AtPort>,
    _: NoQuery,
) -> Answer<Json<PortLink>> {
    Ok(Json(control.port_link(&caller, &id, &port).await?))
}

/// Make a token for one sandbox
///
/// It is sent in place of a key, and works until it expires, the sandbox is deleted or the key
/// that made it is revoked.
#[utoipa::path(post, path = "/v1/sandboxes/{id}/tokens", tag = "network", params(InSandbox),
    request_body = CreateToken, responses((status = CREATED, body = Token)))]
async fn create_token(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(InSandbox { id }): Path<InSandbox>,
    _: NoQuery,
    Valid(request): Valid<CreateToken>,
) -> Answer<(StatusCode, Json<Token>)> {
    Ok((StatusCode::CREATED, Json(control.create_token(&caller, &id, request).await?)))
}

/// Add an SSH key
#[utoipa::path(post, path = "/v1/ssh-keys", tag = "network", params(IdempotencyKey),
    request_body = CreateSshKey, responses((status = CREATED, body = SshKey)))]
async fn create_ssh_key(
    Auth(caller): Auth,
    State(control): State<Shared>,
    IdempotencyKey(key): IdempotencyKey,
    _: NoQuery,
    Valid(request): Valid<CreateSshKey>,
) -> Answer<(StatusCode, Json<SshKey>)> {
    Ok((StatusCode::CREATED, Json(control.create_ssh_key(&caller, request, key).await?)))
}

/// List SSH keys, oldest first
#[utoipa::path(get, path = "/v1/ssh-keys", tag = "network", params(PageQuery),
    responses((status = OK, body = SshKeyList)))]
async fn list_ssh_keys(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Query(page): Query<PageQuery>,
) -> Answer<Json<SshKeyList>> {
    Ok(Json(control.list_ssh_keys(&caller, page).await?))
}

/// Read an SSH key
#[utoipa::path(get, path = "/v1/ssh-keys/{id}", tag = "network", params(ById),
    responses((status = OK, body = SshKey)))]
async fn get_ssh_key(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(ById { id }): Path<ById>,
    _: NoQuery,
) -> Answer<Json<SshKey>> {
    Ok(Json(control.get_ssh_key(&caller, &id).await?))
}

/// Delete an SSH key
///
/// Its open connections can start nothing more. What they are running carries on.
#[utoipa::path(delete, path = "/v1/ssh-keys/{id}", tag = "network", params(ById),
    responses((status = NO_CONTENT)))]
async fn delete_ssh_key(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(ById { id }): Path<ById>,
    _: NoQuery,
) -> Answer<StatusCode> {
    control.delete_ssh_key(&caller, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}
