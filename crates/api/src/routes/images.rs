//! Images.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use futures_util::FutureExt;
use glac_types::{Image, ImageList, ImportQuery, PageQuery, PullImage, PullLine};
use tokio::sync::watch;
use tokio::time::timeout;
use utoipa_axum::routes;

use super::{Named, Routes};
use crate::Shared;
use crate::answer::{Answer, ndjson};
use crate::extract::{Auth, NoQuery, Path, Query, Valid, stream};
use crate::openapi::Binary;

const PROGRESS_EVERY: Duration = Duration::from_millis(100);

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_images, import_image))
        .routes(routes!(pull_image))
        .routes(routes!(get_image, delete_image))
}

/// List images, by name
#[utoipa::path(get, path = "/v1/images", tag = "images", params(PageQuery),
    responses((status = OK, body = ImageList)))]
async fn list_images(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Query(page): Query<PageQuery>,
) -> Answer<Json<ImageList>> {
    Ok(Json(control.list_images(&caller, page).await?))
}

/// Import an image
///
/// The body is an OCI archive or the output of `docker save`. An image of that name is replaced.
#[utoipa::path(post, path = "/v1/images", tag = "images", params(ImportQuery),
    request_body(content = inline(Binary), content_type = "application/octet-stream"),
    responses((status = CREATED, body = Image)))]
async fn import_image(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Query(ImportQuery { name }): Query<ImportQuery>,
    body: Body,
) -> Answer<(StatusCode, Json<Image>)> {
    Ok((StatusCode::CREATED, Json(control.import_image(&caller, &name, stream(body)).await?)))
}

/// Pull an image
///
/// One JSON value on each line: progress, and last the image or an error. Hanging up cancels it.
#[utoipa::path(post, path = "/v1/images/pull", tag = "images", request_body = PullImage,
    responses((status = OK, body = PullLine, content_type = "application/x-ndjson")))]
async fn pull_image(
    Auth(caller): Auth,
    State(control): State<Shared>,
    _: NoQuery,
    Valid(request): Valid<PullImage>,
) -> Answer<Response> {
    let (report, latest) = watch::channel(None);
    let on_progress = Arc::new(move |progress| _ = report.send(Some(progress)));
    let pull = control.pull_image(&caller, request, on_progress).await?.boxed();
    Ok(ndjson(futures_util::stream::unfold(Some((pull, latest)), |going| async {
        let (mut pull, latest) = going?;
        loop {
            let line = match timeout(PROGRESS_EVERY, &mut pull).await {
                Ok(Ok(image)) => return Some((PullLine::Image { image: image.into() }, None)),
                Ok(Err(error)) => return Some((PullLine::Error { error }, None)),
                Err(_) => latest.borrow().map(|progress| PullLine::Progress { progress }),
            };
            if let Some(line) = line {
                return Some((line, Some((pull, latest))));
            }
        }
    })))
}

/// Read an image
#[utoipa::path(get, path = "/v1/images/{name}", tag = "images", params(Named),
    responses((status = OK, body = Image)))]
async fn get_image(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(Named { name }): Path<Named>,
    _: NoQuery,
) -> Answer<Json<Image>> {
    Ok(Json(control.get_image(&caller, &name).await?))
}

/// Delete an image
///
/// Sandboxes that have started from it are not affected.
#[utoipa::path(delete, path = "/v1/images/{name}", tag = "images", params(Named),
    responses((status = NO_CONTENT)))]
async fn delete_image(
    Auth(caller): Auth,
    State(control): State<Shared>,
    Path(Named { name }): Path<Named>,
    _: NoQuery,
) -> Answer<StatusCode> {
    control.delete_image(&caller, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}
