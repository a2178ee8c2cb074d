//! Projects and their keys.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::check::{self, within};
use crate::{ApiKeyId, Error, Patch, ProjectId, Request, validate_name};

/// What sandboxes, images, secrets and keys belong to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Project {
    pub id: ProjectId,
    pub name: String,
    pub account: String,
    /// Its account's plan.
    pub plan: String,
    pub created_at: Timestamp,
    /// How long a sandbox that has no `delete_after_idle_ms` may sleep before it is deleted.
    pub delete_after_idle_days: Option<u16>,
    /// Once `spent_usd` reaches this, its sandboxes are put to sleep and stay so.
    pub spend_cap_usd: Option<f64>,
    /// What it has cost in this calendar month, in UTC.
    pub spent_usd: f64,
}

/// One page of projects.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ProjectList {
    pub projects: Vec<Project>,
    /// The `cursor` of the next page, or null on the last.
    pub next_cursor: Option<String>,
}

/// A project to make.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateProject {
    /// Unique among all projects. It works wherever the id does.
    pub name: String,
    /// Default: the first account, which is named `default`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
}

impl Request for CreateProject {
    fn validate(&self) -> Result<(), Error> {
        validate_name("name", &self.name)
    }
}

/// Changes to a project. An absent key leaves its value alone, and null removes it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UpdateProject {
    /// From 1 to 3,650. Sandboxes that have slept this long already are deleted at once.
    #[serde(skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = Option<u16>)]
    pub delete_after_idle_days: Patch<u16>,
    /// For each calendar month, in UTC.
    #[serde(skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = Option<f64>)]
    pub spend_cap_usd: Patch<f64>,
}

impl Request for UpdateProject {
    fn validate(&self) -> Result<(), Error> {
        within("delete_after_idle_days", self.delete_after_idle_days.value().copied(), 1..=3650)?;
        check::dollars("spend_cap_usd", self.spend_cap_usd.value().copied())
    }
}

/// A key to one project.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ApiKey {
    pub id: ApiKeyId,
    pub name: Option<String>,
    pub project: ProjectId,
    pub created_at: Timestamp,
    /// What to send as `Authorization: Bearer KEY`. Only the answer that made it has this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

/// One page of keys.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ApiKeyList {
    pub keys: Vec<ApiKey>,
    /// The `cursor` of the next page, or null on the last.
    pub next_cursor: Option<String>,
}

/// A key to make.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateApiKey {
    /// Unique among the project's keys. It works wherever the id does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

impl Request for CreateApiKey {
    fn validate(&self) -> Result<(), Error> {
        self.name.iter().try_for_each(|name| validate_name("name", name))
    }
}
