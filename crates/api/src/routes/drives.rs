//! Drives and volumes.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use glac_types::{
    CreateDrive, Drive, DriveList, ForkDrive, PageQuery, UpdateDrive, Volume, VolumeList,
};
use utoipa_axum::routes;

use super::{ById, Routes};
use crate::Shared;
use crate::answer::Answer;
use crate::extract::{Auth, IdempotencyKey, NoQuery, Path, Query, Valid};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_drive, list_drives))
        .routes(routes!(get_drive, update_drive, delete_drive))
        .routes(routes!(fork_drive))
        .routes(routes!(list_volumes))
        .routes(routes!(get_volume, delete_volume))
}

/// Create a drive
#[utoipa::path(post, path = "/v1/drives", tag = "drives", params(IdempotencyKey), request_body = CreateDrive,
    responses((status = CREATED, body = Drive)))]
async fn create_drive(
    Auth(caller): Auth,
    State(control): State<Shared>,
    IdempotencyKey(key): IdempotencyKey,
    _: NoQuery,
    Valid(request): Valid<CreateDrive>,
) -> Answer<(StatusCode, Json<Drive>)> {
    Ok((StatusCode::CREATED, Json(control.create_drive(&caller, request, key).await?)))
}

/// Enlarge a drive
///
/// Its file system grows too, even while it is mounted.
#[utoipa::path(patch, path = "/v1/drives/{id}", tag = "drives", params(ById), request_body = UpdateDrive,
    responses((status = OK, body = Drive)))]
async fn update_drive(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(ById { id }): Path<ById>,
    _: NoQuery,
    Valid(update): Valid<UpdateDrive>,
) -> Answer<Json<Drive>> {
    Ok(Json(control.update_drive(&caller, &id, update).await?))
}

/// Fork a drive
///
/// Makes a drive that holds what this one does now. The two share what neither has changed since.
#[utoipa::path(post, path = "/v1/drives/{id}/fork", tag = "drives", params(ById, IdempotencyKey), request_body = ForkDrive,
    responses((status = CREATED, body = Drive)))]
async fn fork_drive(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(ById { id }): Path<ById>,
    IdempotencyKey(key): IdempotencyKey,
    _: NoQuery,
    Valid(request): Valid<ForkDrive>,
) -> Answer<(StatusCode, Json<Drive>)> {
    Ok((StatusCode::CREATED, Json(control.fork_drive(&caller, &id, request, key).await?)))
}

/// List drives, oldest first
#[utoipa::path(get, path = "/v1/drives", tag = "drives", params(PageQuery),
    responses((status = OK, body = DriveList)))]
async fn list_drives(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Query(page): Query<PageQuery>,
) -> Answer<Json<DriveList>> {
    Ok(Json(control.list_drives(&caller, page).await?))
}

/// Read a drive
#[utoipa::path(get, path = "/v1/drives/{id}", tag = "drives", params(ById),
    responses((status = OK, body = Drive)))]
async fn get_drive(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(ById { id }): Path<ById>,
    _: NoQuery,
) -> Answer<Json<Drive>> {
    Ok(Json(control.get_drive(&caller, &id).await?))
}

/// Delete a drive
///
/// All of its data goes. It is refused while any sandbox has the drive.
#[utoipa::path(delete, path = "/v1/drives/{id}", tag = "drives", params(ById),
    responses((status = NO_CONTENT)))]
async fn delete_drive(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(ById { id }): Path<ById>,
    _: NoQuery,
) -> Answer<StatusCode> {
    control.delete_drive(&caller, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List volumes, oldest first
#[utoipa::path(get, path = "/v1/volumes", tag = "volumes", params(PageQuery),
    responses((status = OK, body = VolumeList)))]
async fn list_volumes(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Query(page): Query<PageQuery>,
) -> Answer<Json<VolumeList>> {
    Ok(Json(control.list_volumes(&caller, page).await?))
}

/// Read a volume
#[utoipa::path(get, path = "/v1/volumes/{id}", tag = "volumes", params(ById),
    responses((status = OK, body = Volume)))]
async fn get_volume(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(ById { id }): Path<ById>,
    _: NoQuery,
) -> Answer<Json<Volume>> {
    Ok(Json(control.get_volume(&caller, &id).await?))
}

/// Delete a volume
///
/// All of its data goes. It is refused while any sandbox has the volume.
#[utoipa::path(delete, path = "/v1/volumes/{id}", tag = "volumes", params(ById),
    responses((status = NO_CONTENT)))]
async fn delete_volume(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(ById { id }): Path<ById>,
    _: NoQuery,
) -> Answer<StatusCode> {
    control.delete_volume(&caller, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}
