//! Named templates.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::Schema;

use crate::check::require;
use crate::parse::Fields;
use crate::run_once::object;
use crate::{
    CommandLine, CreateSandbox, Egress, Error, FailureCode, Limits, Progress, Ready, Request,
    Runtime, StopRequest, TemplateId,
};

/// The fields of a sandbox that a template has no use for, and why.
const NOT_TAKEN: [(&str, &str); 3] = [
    ("snapshot", "a template is built from an image; create sandboxes from the snapshot itself"),
    ("template", "a template is built from an image, not from another template"),
    ("expires_at", "a template stays until it is deleted; set this on its sandboxes"),
];

/// A booted image, kept under a name for sandboxes to be copied from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Template {
    pub id: TemplateId,
    pub name: Option<String>,
    pub status: TemplateStatus,
    pub created_at: Timestamp,
    pub image: String,
    /// The image that it keeps to wherever the tag moves, once that is known.
    pub image_digest: Option<String>,
    pub image_pull_secret: Option<String>,
    pub env: BTreeMap<String, String>,
    pub secret_env: BTreeMap<String, String>,
    pub metadata: BTreeMap<String, String>,
    pub limits: Limits,
    pub hostname: Option<String>,
    pub stop: StopRequest,
    #[serde(deserialize_with = "Runtime::from_answer")]
    pub runtime: Runtime,
    pub start_command: Option<CommandLine>,
    pub start: bool,
    pub ready: Option<Ready>,
    #[serde(default)]
    pub public_ports: Vec<u16>,
    #[serde(default)]
    pub egress: Egress,
    #[serde(default)]
    pub project_network: bool,
    /// How far it has come, while it is `building`.
    pub progress: Option<Progress>,
    /// Why it could not be built, when it is `failed`.
    pub failure: Option<String>,
    pub failure_code: Option<FailureCode>,
    /// How many running copies of it are waiting to be handed out.
    pub pooled: u32,
}

/// Where a template is in its life.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TemplateStatus {
    Building,
    Ready,
    Failed,
}

/// One page of templates.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TemplateList {
    pub templates: Vec<Template>,
    /// The `cursor` of the next page, or null on the last.
    pub next_cursor: Option<String>,
}

/// The fields of a sandbox, of which `name` is the template's.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CreateTemplate(pub CreateSandbox);

impl Request for CreateTemplate {
    fn from_fields(fields: Fields) -> Result<Self, Error> {
        require(!fields.contains_key("steps"), "steps", || "is not supported yet; leave it out")?;
        for (name, why) in NOT_TAKEN {
            require(fields.get(name).is_none_or(|value| value.is_null()), name, || why)?;
        }
        CreateSandbox::from_fields(fields).map(Self)
    }

    fn validate(&self) -> Result<(), Error> {
        self.0.validate()
    }
}

impl utoipa::PartialSchema for CreateTemplate {
    fn schema() -> RefOr<Schema> {
        let mut fields = object::<CreateSandbox>();
        fields.properties.retain(|name, _| NOT_TAKEN.iter().all(|(other, _)| other != name));
        fields.description = Some("The fields of a sandbox. `name` is the template's.".into());
        fields.into()
    }
}

impl ToSchema for CreateTemplate {
    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        CreateSandbox::schemas(schemas);
    }
}
