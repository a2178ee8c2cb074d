//! The ways in which a call fails.

use std::time::Duration;

use glac_types::ErrorCode;

pub type Result<T, E = Error> = std::result::Result<T, E>;

pub(crate) type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The server refused it.
    #[error("{error}")]
    Api { error: glac_types::Error, retry_after: Option<Duration> },
    /// The call was not sent.
    #[error("cannot reach the server at {url}; start it with `glac serve`, or set GLAC_API_URL")]
    Unreachable { url: String, source: Cause },
    /// The call may or may not have been carried out.
    #[error("the connection to the server broke")]
    Broken(#[source] Cause),
    #[error("the answer is not one of Glac's; check the server's URL")]
    BadAnswer(#[source] Cause),
    /// Reading what was to be uploaded, or the client's own settings, failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("{0}")]
    Settings(String),
}

impl Error {
    /// The API's code, if the server refused the call.
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Api { error, .. } => Some(error.code),
            _ => None,
        }
    }

    /// Whether the call may have been carried out. A host may be lost in the middle of one.
    pub(crate) fn is_in_doubt(&self) -> bool {
        matches!(self, Self::Broken(_)) || self.code() == Some(ErrorCode::NodeUnavailable)
    }

    pub(crate) fn broken(cause: impl Into<Cause>) -> Self {
        Self::Broken(cause.into())
    }

    pub(crate) fn bad_answer(cause: impl Into<Cause>) -> Self {
        Self::BadAnswer(cause.into())
    }
}

impl From<glac_types::Error> for Error {
    fn from(error: glac_types::Error) -> Self {
        Self::Api { error, retry_after: None }
    }
}

/// The innermost cause. The HTTP library's layers around it add no fact.
pub(crate) fn root_cause(mut error: &(dyn std::error::Error + 'static)) -> Cause {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string().into()
}
