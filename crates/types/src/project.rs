//! The caller's own project.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::check::require;
use crate::parse::{Fields, decode};
use crate::sleep::within;
use crate::{Error, Patch, ProjectId, Request};

/// What sandboxes, images, secrets and keys belong to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Project {
    pub id: ProjectId,
    pub name: String,
    pub created_at: Timestamp,
    /// How long a sandbox that has no `delete_after_idle_ms` may sleep before it is deleted.
    pub delete_after_idle_days: Option<u16>,
}

/// Changes to a project. An absent key leaves its value alone, and null removes it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UpdateProject {
    /// From 1 to 3,650. Sandboxes that have slept this long already are deleted at once.
    #[serde(skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = Option<u16>)]
    pub delete_after_idle_days: Patch<u16>,
}

impl Request for UpdateProject {
    fn from_fields(fields: Fields) -> Result<Self, Error> {
        let later = "spend_cap_usd";
        require(!fields.contains_key(later), later, || "is not supported yet; leave it out")?;
        decode(fields)
    }

    fn validate(&self) -> Result<(), Error> {
        within("delete_after_idle_days", self.delete_after_idle_days.value().copied(), 1..=3650)
    }
}
