//! The one shape of every failure.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The body of every answer that reports a failure.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ErrorBody {
    pub error: Error,
}

/// Why a call failed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: ErrorCode,
    /// The cause and the remedy, for people.
    pub message: String,
    /// Whether the same call may succeed if it is sent again later.
    pub retryable: bool,
    /// The field at fault, as a dotted path such as `limits.vcpus`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
}

impl Error {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), retryable: code.is_retryable(), field: None }
    }

    /// The message becomes "`field`: message", so that it can be shown alone.
    pub fn invalid_field(field: impl Into<String>, message: impl Into<String>) -> Self {
        let field = field.into();
        Self::new(ErrorCode::InvalidField, format!("`{field}`: {}", message.into()))
            .with_field(field)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::NotFound, message)
    }

    pub fn with_field(self, field: impl Into<String>) -> Self {
        Self { field: Some(field.into()), ..self }
    }

    /// If its field begins with `from`, has it begin with `to`.
    pub fn moved(self, from: &str, to: &str) -> Self {
        let Some(rest) = self.field.as_ref().and_then(|it| it.strip_prefix(from)) else {
            return self;
        };
        let message =
            self.message.replacen(&format!("`{from}{rest}`"), &format!("`{to}{rest}`"), 1);
        Self { message, field: Some(format!("{to}{rest}")), ..self }
    }
}

impl From<Error> for ErrorBody {
    fn from(error: Error) -> Self {
        Self { error }
    }
}

/// The kind of a failure, for programs. New codes may be added.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ErrorCode {
    InvalidJson,
    InvalidField,
    InvalidStart,
    InvalidImage,
    ReservedMetadata,
    Unauthorized,
    Forbidden,
    PermissionDenied,
    PlanSizeExceeded,
    PlanLimitReached,
    SpendCapReached,
    NotFound,
    MethodNotAllowed,
    NameTaken,
    InUse,
    CommandLost,
    CommandEnded,
    SandboxFailed,
    /// The sandbox's `suspend_at` has passed.
    Suspended,
    DeployFailed,
    DriveInUse,
    CheckpointsUnavailable,
    Moved,
    TooLarge,
    RangeNotSatisfiable,
    RateLimited,
    Internal,
    PortClosed,
    ImagePullFailed,
    NoCapacity,
    NodeUnavailable,
    Fenced,
    Standby,
    DiskFull,
    /// What a client makes of a code that is newer than it is. A server never sends this.
    #[serde(other)]
    Unknown,
}

impl ErrorCode {
    /// The HTTP status that goes with this code.
    pub fn status(self) -> u16 {
        match self {
            Self::InvalidJson
            | Self::InvalidField
            | Self::InvalidStart
            | Self::InvalidImage
            | Self::ReservedMetadata => 400,
            Self::Unauthorized => 401,
            Self::Forbidden
            | Self::PermissionDenied
            | Self::PlanSizeExceeded
            | Self::PlanLimitReached
            | Self::SpendCapReached => 403,
            Self::NotFound => 404,
            Self::MethodNotAllowed => 405,
            Self::NameTaken
            | Self::InUse
            | Self::CommandLost
            | Self::CommandEnded
            | Self::SandboxFailed
            | Self::Suspended
            | Self::DeployFailed
            | Self::DriveInUse
            | Self::CheckpointsUnavailable
            | Self::Moved => 409,
            Self::TooLarge => 413,
            Self::RangeNotSatisfiable => 416,
            Self::RateLimited => 429,
            Self::Internal | Self::Unknown => 500,
            Self::PortClosed | Self::ImagePullFailed => 502,
            Self::NoCapacity | Self::NodeUnavailable | Self::Fenced | Self::Standby => 503,
            Self::DiskFull => 507,
        }
    }

    pub fn is_retryable(self) -> bool {
        matches!(self.status(), 429 | 503)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_from_a_newer_server_is_still_understood() {
        let text = r#"{"error": {"code": "new", "message": "m", "retryable": true, "more": 1}}"#;
        let ErrorBody { error } = serde_json::from_str(text).unwrap();
        assert_eq!((error.code, error.retryable), (ErrorCode::Unknown, true));
    }
}
