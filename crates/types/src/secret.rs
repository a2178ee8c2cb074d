//! Secrets. A value goes in and never comes out.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::check::{self, require};
use crate::parse::{Fields, decode};
use crate::{Error, Request};

/// The longest value of a secret. It must fit in one environment variable.
pub const MAX_SECRET_BYTES: usize = 64 << 10;

/// A secret's new value.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PutSecret {
    /// At most 64 KiB. For `image_pull_secret`, `username:password`.
    pub value: String,
}

impl fmt::Debug for PutSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PutSecret").finish_non_exhaustive()
    }
}

impl Request for PutSecret {
    fn from_fields(fields: Fields) -> Result<Self, Error> {
        // serde's own complaint would quote the value.
        let is_text = fields.get("value").is_none_or(|value| value.is_string());
        require(is_text, "value", || "must be a string")?;
        decode(fields)
    }

    fn validate(&self) -> Result<(), Error> {
        require(self.value.len() <= MAX_SECRET_BYTES, "value", || "a secret is at most 64 KiB")?;
        check::no_nul("value", &self.value)
    }
}

/// A secret, without its value.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Secret {
    pub name: String,
    pub created_at: Timestamp,
    /// When its value was last set.
    pub updated_at: Timestamp,
}

/// One page of secrets.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct SecretList {
    pub secrets: Vec<Secret>,
    /// The `cursor` of the next page, or null on the last.
    pub next_cursor: Option<String>,
}
