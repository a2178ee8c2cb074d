//! Files.

use axum::Json;
use axum::body::Body;
use axum::extract::{RawQuery, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use futures_util::StreamExt;
use glac_types::{
    DeleteFileQuery, Entry, EntryList, FileQuery, MakeDir, MakeSymlink, MoveFile, UpdateFile,
    UserQuery, WatchLine, WatchQuery, WriteFileQuery,
};
use utoipa_axum::routes;

use super::{InSandbox, Routes};
use crate::answer::{Answer, ndjson};
use crate::extract::{FilesAuth, Path, Query, SmallBody, Valid, stream};
use crate::openapi::Binary;
use crate::{Shared, download};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(read_file, write_file, update_file, delete_file))
        .routes(routes!(stat_file))
        .routes(routes!(list_files))
        .routes(routes!(watch_files))
        .routes(routes!(make_dir))
        .routes(routes!(make_symlink))
        .routes(routes!(move_file))
}

/// Read a file
#[utoipa::path(get, path = "/v1/sandboxes/{id}/files", tag = "files",
    params(InSandbox, FileQuery,
        ("Range" = Option<String>, Header, description = "One range, such as `bytes=0-99`.")),
    responses(
        (status = OK, body = inline(Binary), content_type = "application/octet-stream"),
        (status = PARTIAL_CONTENT, body = inline(Binary), content_type = "application/octet-stream")))]
async fn read_file(
    FilesAuth(caller): FilesAuth,
    State(control): State<Shared>,
    Path(InSandbox { id }): Path<InSandbox>,
    Query(FileQuery { path, user }): Query<FileQuery>,
    headers: HeaderMap,
) -> Answer<Response> {
    Ok(download::respond(control.files(&caller, &id, user).await?.open(&path).await?, &headers))
}

/// Write a file
///
/// Makes the folders above it. Without `offset` the file is replaced in one step, and a write that
/// is cut short changes nothing. The data is on the disk when the answer comes.
#[utoipa::path(put, path = "/v1/sandboxes/{id}/files", tag = "files",
    params(InSandbox, WriteFileQuery),
    request_body(content = inline(Binary), content_type = "application/octet-stream"),
    responses((status = OK, body = Entry)))]
async fn write_file(
    FilesAuth(caller): FilesAuth,
    State(control): State<Shared>,
    Path(InSandbox { id }): Path<InSandbox>,
    Query(WriteFileQuery { path, user, mode, offset }): Query<WriteFileQuery>,
    body: Body,
) -> Answer<Json<Entry>> {
    let files = control.files(&caller, &id, user).await?;
    Ok(Json(files.write(&path, mode, offset, stream(body)).await?))
}

/// Change a file's mode, size or time
#[utoipa::path(patch, path = "/v1/sandboxes/{id}/files", tag = "files", params(InSandbox, FileQuery),
    request_body = UpdateFile, responses((status = OK, body = Entry)))]
async fn update_file(
    FilesAuth(caller): FilesAuth,
    State(control): State<Shared>,
    Path(InSandbox { id }): Path<InSandbox>,
    Query(FileQuery { path, user }): Query<FileQuery>,
    Valid(update): Valid<UpdateFile>,
) -> Answer<Json<Entry>> {
    Ok(Json(control.files(&caller, &id, user).await?.update(&path, update).await?))
}

/// Remove a file or a folder
#[utoipa::path(delete, path = "/v1/sandboxes/{id}/files", tag = "files",
    params(InSandbox, DeleteFileQuery), responses((status = NO_CONTENT)))]
async fn delete_file(
    FilesAuth(caller): FilesAuth,
    State(control): State<Shared>,
    Path(InSandbox { id }): Path<InSandbox>,
    Query(DeleteFileQuery { path, user, recursive }): Query<DeleteFileQuery>,
) -> Answer<StatusCode> {
    control.files(&caller, &id, user).await?.remove(&path, recursive).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Describe a path
///
/// A symlink is described itself, not followed.
#[utoipa::path(get, path = "/v1/sandboxes/{id}/files/stat", tag = "files",
    params(InSandbox, FileQuery), responses((status = OK, body = Entry)))]
async fn stat_file(
    FilesAuth(caller): FilesAuth,
    State(control): State<Shared>,
    Path(InSandbox { id }): Path<InSandbox>,
    Query(FileQuery { path, user }): Query<FileQuery>,
) -> Answer<Json<Entry>> {
    Ok(Json(control.files(&caller, &id, user).await?.stat(&path).await?))
}

/// List a folder, by name
#[utoipa::path(get, path = "/v1/sandboxes/{id}/files/list", tag = "files",
    params(InSandbox, FileQuery), responses((status = OK, body = EntryList)))]
async fn list_files(
    FilesAuth(caller): FilesAuth,
    State(control): State<Shared>,
    Path(InSandbox { id }): Path<InSandbox>,
    Query(FileQuery { path, user }): Query<FileQuery>,
) -> Answer<Json<EntryList>> {
    Ok(Json(EntryList { entries: control.files(&caller, &id, user).await?.list(&path).await? }))
}

/// Watch a folder
///
/// The answer begins once no change will be missed, and ends when the folder has gone. It does not
/// keep the sandbox awake.
#[utoipa::path(get, path = "/v1/sandboxes/{id}/files/watch", tag = "files",
    params(InSandbox, WatchQuery),
    responses((status = OK, body = WatchLine, content_type = "application/x-ndjson")))]
async fn watch_files(
    FilesAuth(caller): FilesAuth,
    State(control): State<Shared>,
    Path(InSandbox { id }): Path<InSandbox>,
    Query(query): Query<WatchQuery>,
) -> Answer<Response> {
    let events = control.watch_files(&caller, &id, query).await?.events(0, true);
    Ok(ndjson(events.scan(false, |has_failed, event| {
        let is_over = std::mem::replace(has_failed, event.is_err());
        let line = event.map_or_else(WatchLine::Error, |(event, _)| WatchLine::Event(event));
        std::future::ready((!is_over).then_some(line))
    })))
}

/// Make a folder and those above it
///
/// The parameters may also be sent as a JSON body.
#[utoipa::path(post, path = "/v1/sandboxes/{id}/files/mkdir", tag = "files",
    params(InSandbox, MakeDir), request_body = Option<MakeDir>,
    responses((status = OK, body = Entry)))]
async fn make_dir(
    FilesAuth(caller): FilesAuth,
    State(control): State<Shared>,
    Path(InSandbox { id }): Path<InSandbox>,
    RawQuery(query): RawQuery,
    SmallBody(body): SmallBody,
) -> Answer<Json<Entry>> {
    let MakeDir { path, user, mode } = MakeDir::parse(&query.unwrap_or_default(), &body)?;
    Ok(Json(control.files(&caller, &id, user).await?.make_dir(&path, mode).await?))
}

/// Make a symlink
#[utoipa::path(post, path = "/v1/sandboxes/{id}/files/symlink", tag = "files",
    params(InSandbox, FileQuery), request_body = MakeSymlink,
    responses((status = OK, body = Entry)))]
async fn make_symlink(
    FilesAuth(caller): FilesAuth,
    State(control): State<Shared>,
    Path(InSandbox { id }): Path<InSandbox>,
    Query(FileQuery { path, user }): Query<FileQuery>,
    Valid(MakeSymlink { target }): Valid<MakeSymlink>,
) -> Answer<Json<Entry>> {
    Ok(Json(control.files(&caller, &id, user).await?.make_symlink(&path, target).await?))
}

/// Move a file or a folder
#[utoipa::path(post, path = "/v1/sandboxes/{id}/files/move", tag = "files",
    params(InSandbox, UserQuery), request_body = MoveFile, responses((status = OK, body = Entry)))]
async fn move_file(
    FilesAuth(caller): FilesAuth,
    State(control): State<Shared>,
    Path(InSandbox { id }): Path<InSandbox>,
    Query(UserQuery { user }): Query<UserQuery>,
    Valid(MoveFile { from, to }): Valid<MoveFile>,
) -> Answer<Json<Entry>> {
    Ok(Json(control.files(&caller, &id, user).await?.rename(&from, to).await?))
}
