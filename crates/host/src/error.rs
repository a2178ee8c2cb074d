//! Turning what went wrong on a host into what its user is told.

use std::io;

use glac_protocol::CallError;
use glac_protocol::message::{Fault, FaultKind};
use glac_types::{Error, ErrorCode, FailureCode};
use serde::{Deserialize, Serialize};

/// The longest message that is passed on from a guest.
const LONGEST_FAULT: usize = 4096;

const BEFORE_OUTPUT: &str = "; its last output:\n";

/// The host's own disk has no room.
#[derive(Debug, thiserror::Error)]
#[error("the host's disk is full; delete sandboxes or images, or have the operator free space")]
pub struct HostDiskFull;

impl HostDiskFull {
    /// For a call that is given up on, though the guest has had it and will carry on.
    pub fn meanwhile(self, consequence: impl std::fmt::Display) -> Error {
        Error::new(ErrorCode::DiskFull, format!("{self}; {consequence} once there is room"))
    }
}

impl From<HostDiskFull> for Error {
    fn from(full: HostDiskFull) -> Self {
        Self::new(ErrorCode::DiskFull, full.to_string())
    }
}

/// Why an instance did not start, or a template was not built.
///
/// It displays without the service's output, which is the user's and has no place in a log.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{}", message.split(BEFORE_OUTPUT).next().unwrap_or_default())]
pub struct Failure {
    pub code: FailureCode,
    pub message: String,
}

impl Failure {
    pub fn to_start(message: impl ToString) -> Self {
        Self { code: FailureCode::StartFailed, message: message.to_string() }
    }

    pub(crate) fn with_output(mut self, output: &str) -> Self {
        match output.trim() {
            "" => self.message += "; it wrote nothing",
            output => self.message.extend([BEFORE_OUTPUT, output]),
        }
        self
    }

    /// What a user may be told of an error.
    pub fn of(error: &anyhow::Error) -> Self {
        if let Some(failure) = error.downcast_ref::<Self>() {
            return failure.clone();
        }
        if is_disk_full(error) {
            return Self::to_start(HostDiskFull);
        }
        let code = match (error.downcast_ref::<Error>().map(|it| it.code), error.downcast_ref()) {
            (Some(ErrorCode::InvalidImage), _) => FailureCode::InvalidImage,
            (Some(_), _) => FailureCode::ImagePullFailed,
            (_, Some(CallError::Fault(Fault { kind: FaultKind::BadImage, .. }))) => {
                FailureCode::InvalidImage
            }
            (_, Some(CallError::Fault(_))) => FailureCode::StartFailed,
            _ => FailureCode::BootFailed,
        };
        // These name the host's paths.
        if error.chain().any(|cause| cause.is::<io::Error>() || cause.is::<glac_disk::Error>()) {
            let message = "the host could not start it; the server's log has the cause".into();
            return Self { code, message };
        }
        let mut message = format!("{error:#}");
        message.truncate(message.floor_char_boundary(2000));
        Self { code, message }
    }
}

/// A fault of the platform's. Its details name the host's paths, so they go to the log alone.
pub fn internal(error: impl Into<anyhow::Error>) -> Error {
    let error = error.into();
    if is_disk_full(&error) {
        return HostDiskFull.into();
    }
    tracing::error!("{error:#}");
    match error.downcast_ref::<glac_disk::Error>() {
        Some(it) if it.is_damage() => return Error::new(ErrorCode::Internal, it.for_users()),
        Some(it) if it.is_unavailable() => {
            return Error::new(ErrorCode::NodeUnavailable, it.for_users());
        }
        _ => {}
    }
    Error::new(ErrorCode::Internal, "the server failed; its log has the cause")
}

pub fn is_disk_full(error: &anyhow::Error) -> bool {
    use io::ErrorKind::{QuotaExceeded, StorageFull};
    error.chain().any(|cause| {
        cause.is::<HostDiskFull>()
            || cause.downcast_ref().is_some_and(glac_disk::Error::is_disk_full)
            || matches!(
                cause.downcast_ref().map(io::Error::kind),
                Some(StorageFull | QuotaExceeded)
            )
    })
}

pub fn deleted() -> Error {
    Error::not_found("the sandbox has been deleted")
}

pub fn from_guest(error: CallError) -> Error {
    match error {
        CallError::Fault(fault) => from_fault(fault),
        CallError::Closed => Error::new(
            ErrorCode::CommandLost,
            "the sandbox stopped during this call; the next call boots it from its disk",
        ),
        CallError::TooLarge => Error::new(ErrorCode::TooLarge, error.to_string()),
        CallError::Garbage => Error::new(ErrorCode::Internal, format!("{error}; restart it")),
    }
}

fn from_fault(Fault { kind, mut message }: Fault) -> Error {
    message.truncate(message.floor_char_boundary(LONGEST_FAULT));
    let (code, field) = match kind {
        FaultKind::NotFound => (ErrorCode::NotFound, None),
        FaultKind::PermissionDenied => (ErrorCode::PermissionDenied, None),
        FaultKind::DiskFull => (ErrorCode::DiskFull, None),
        FaultKind::BadUser => (ErrorCode::InvalidField, Some("user")),
        FaultKind::BadCwd => (ErrorCode::InvalidField, Some("cwd")),
        FaultKind::BadImage => (ErrorCode::InvalidImage, None),
        FaultKind::Invalid => (ErrorCode::InvalidField, None),
        FaultKind::Exhausted => (ErrorCode::NoCapacity, None),
        FaultKind::Other => (ErrorCode::Internal, None),
    };
    Error { field: field.map(Into::into), ..Error::new(code, message) }
}
