//! What a cube's visitors are told when it cannot answer. They may be anyone, so the details go
//! only to its log.

use glac_types::{Error, ErrorCode, FailureCode};

use super::{Cube, Inner};

impl Cube {
    /// Logs why it has no instance, and gives as much of that as anyone may be told.
    pub(super) fn for_visitors(&self, error: Error) -> Error {
        self.journal.tell_once(&error.message);
        match error.code {
            _ if error == self.deleted() => error,
            code if code.status() == 403 => {
                self.cannot(code, "its plan or its cap allows no instance")
            }
            code @ (ErrorCode::NodeUnavailable | ErrorCode::Fenced) => {
                self.cannot(code, "the host of its instance cannot be reached")
            }
            code if code.is_retryable() => {
                self.cannot(code, "there is no room for an instance now")
            }
            _ => self.cannot(ErrorCode::PortClosed, "no instance of it could be started"),
        }
    }

    pub(super) fn not_ready(&self, version: u32, code: FailureCode) -> Error {
        self.cannot(
            ErrorCode::PortClosed,
            &match code {
                FailureCode::ReadyTimeout => {
                    format!(
                        "version {version} never became ready, and may not be listening on its port"
                    )
                }
                FailureCode::InvalidImage | FailureCode::ImagePullFailed => {
                    format!("the image of version {version} could not be used")
                }
                _ => format!("version {version} failed to start"),
            },
        )
    }

    /// The answer to all requests, if it has no version and none is on its way.
    pub(super) fn without_a_version(&self, inner: &Inner) -> Option<Error> {
        let details = &inner.row.details;
        let latest = details.latest();
        let failure = latest.outcome.as_ref()?.as_ref().err()?;
        (details.serving.is_none() && inner.pending.is_empty())
            .then(|| self.not_ready(latest.number, failure.code))
    }

    pub(super) fn too_busy(&self, why: &str) -> Error {
        let remedy = "try again, or raise `scale.max` or `scale.concurrency`";
        Error::new(
            ErrorCode::NoCapacity,
            format!("the cube {:?} is busy: {why}; {remedy}", self.name),
        )
    }

    fn cannot(&self, code: ErrorCode, why: &str) -> Error {
        let name = &self.name;
        let message =
            format!("the cube {name:?} cannot answer: {why}; see `glac cubes logs {name}`");
        Error::new(code, message)
    }
}
