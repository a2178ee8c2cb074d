//! The shapes of answers that are not plain JSON.

use std::convert::Infallible;

use axum::Json;
use axum::body::Body;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt};
use glac_types::{Error, ErrorBody, ErrorCode};
use serde::Serialize;

pub type Answer<T> = Result<T, Failure>;

/// An error, as an answer.
#[derive(Debug)]
pub struct Failure(Error);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let Self(error) = self;
        let status =
            StatusCode::from_u16(error.code.status()).expect("each code has a real status");
        let hint = match error.code {
            ErrorCode::Unauthorized => Some((header::WWW_AUTHENTICATE, "Bearer")),
            _ if error.retryable => Some((header::RETRY_AFTER, "1")),
            _ => None,
        };
        let mut response = (status, Json(ErrorBody { error })).into_response();
        response.headers_mut().extend(hint.map(|(name, it)| (name, HeaderValue::from_static(it))));
        response
    }
}

/// One JSON value on each line, each sent as soon as it is ready.
pub fn ndjson<T: Serialize + Send>(values: impl Stream<Item = T> + Send + 'static) -> Response {
    let lines = values.ready_chunks(8).map(|values| {
        let mut text = Vec::new();
        for value in values {
            serde_json::to_writer(&mut text, &value).expect("answers are plain data");
            text.push(b'\n');
        }
        Ok::<_, Infallible>(text)
    });
    ([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)).into_response()
}
