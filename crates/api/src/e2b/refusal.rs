//! Errors, as E2B's SDKs expect them.

use std::fmt::Display;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use glac_types::{Error, ErrorCode};
use serde_json::{Map, Value, json};

#[derive(Debug, PartialEq, Eq)]
pub struct Refusal {
    pub status: StatusCode,
    pub message: String,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message.to_string())
    }

    pub fn unsupported(what: impl Display) -> Self {
        Self::new(StatusCode::NOT_IMPLEMENTED, format!("Glac does not support E2B's {what}"))
    }

    /// For a call to a guest. The SDKs go by the words "was not found".
    pub fn not_running(why: impl Display) -> Self {
        Self::new(StatusCode::BAD_GATEWAY, format!("the sandbox was not found running: {why}"))
    }

    /// Its code in the Connect protocol.
    pub fn code(&self) -> &'static str {
        match self.status.as_u16() {
            400 | 413 => "invalid_argument",
            401 => "unauthenticated",
            403 => "permission_denied",
            404 => "not_found",
            409 => "already_exists",
            412 => "failed_precondition",
            429 | 507 => "resource_exhausted",
            501 => "unimplemented",
            502 | 503 => "unavailable",
            504 => "deadline_exceeded",
            _ => "internal",
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error.code {
            ErrorCode::Suspended => return Self::not_running("it is paused; connect to it"),
            // To the SDKs a 409 means that there was nothing to do, and a 502 that the sandbox has gone.
            ErrorCode::CommandLost | ErrorCode::CommandEnded | ErrorCode::SandboxFailed => 412,
            ErrorCode::Moved => 503,
            ErrorCode::ImagePullFailed => 400,
            code => code.status(),
        };
        Self::new(StatusCode::from_u16(status).expect("these are real ones"), error.message)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self { status, message } = self;
        (status, Json(json!({"code": status.as_u16(), "message": message}))).into_response()
    }
}

/// Takes the fields of a request that are not known here, and refuses the first that asks for anything.
pub fn refuse_others(fields: &Map<String, Value>) -> Result<(), Refusal> {
    let is_nothing =
        |value: &Value| [json!(null), json!(false), json!([]), json!({})].contains(value);
    let asked = fields.iter().find(|(_, value)| !is_nothing(value));
    asked.map_or(Ok(()), |(name, _)| Err(Refusal::unsupported(format!("`{name:.80}`"))))
}

pub fn if_found<T>(outcome: Result<T, Error>) -> Result<Option<T>, Refusal> {
    match outcome {
        Err(error) if error.code == ErrorCode::NotFound => Ok(None),
        outcome => Ok(Some(outcome?)),
    }
}
