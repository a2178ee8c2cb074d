//! Named templates.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, de};
use utoipa::ToSchema;
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::Schema;

use crate::check::require;
use crate::parse::{Fields, decode, is_default, or_default};
use crate::run_once::object;
use crate::step::check_steps;
use crate::{
    BuildStage, CommandLine, CreateSandbox, Egress, Error, FailureCode, Init, Limits, Progress,
    Ready, Request, Runtime, Step, StopRequest, TemplateId,
};

/// The fields of a sandbox that a template has no use for, and why.
const NOT_TAKEN: [(&str, &str); 8] = [
    ("snapshot", "a template is built from an image; create sandboxes from the snapshot itself"),
    ("template", "a template is built from an image, not from another template"),
    ("volumes", "a volume has one sandbox at a time; set this on the template's sandboxes"),
    ("region", "a template serves every region; set this on its sandboxes"),
    ("drives", "a drive has one writer at a time; set this on the template's sandboxes"),
    ("suspend_at", "a template does not run; set this on its sandboxes"),
    ("public_links", "a template has no links; set this on its sandboxes"),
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
    pub init: Option<Init>,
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
    /// See [`CreateSandbox::note`](crate::CreateSandbox::note).
    #[serde(skip)]
    pub note: Option<String>,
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

/// The fields of a sandbox, of which `name` is the template's, and how to build it.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct CreateTemplate {
    #[serde(flatten)]
    pub settings: CreateSandbox,
    #[serde(flatten)]
    pub build: BuildRequest,
}

/// The fields that only a template has.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct BuildRequest {
    /// What to do to `image`, which may be `scratch`. The result is kept as an image too, under
    /// `name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steps: Option<Vec<Step>>,
    /// Other builds, for `copy` steps to take files from. With `steps`, at most 1,000 steps.
    #[serde(deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub stages: Vec<BuildStage>,
    /// It gets `name` only once it is ready, and the template that has it then is deleted. If
    /// its steps and settings are that one's, the answer is that one.
    #[serde(deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub replace: bool,
    /// Runs every step anew.
    #[serde(deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub no_cache: bool,
}

const BUILD_FIELDS: [&str; 4] = ["steps", "stages", "replace", "no_cache"];

impl Request for CreateTemplate {
    fn from_fields(fields: Fields) -> Result<Self, Error> {
        for (name, why) in NOT_TAKEN {
            require(fields.get(name).is_none_or(|value| value.is_null()), name, || why)?;
        }
        let (build, settings) =
            fields.into_iter().partition(|(name, _)| BUILD_FIELDS.contains(&name.as_str()));
        Ok(Self { settings: CreateSandbox::from_fields(settings)?, build: decode(build)? })
    }

    fn validate(&self) -> Result<(), Error> {
        let BuildRequest { steps, stages, replace, .. } = &self.build;
        self.settings.validate()?;
        require(!replace || self.settings.name.is_some(), "replace", || "needs `name`")?;
        require(stages.is_empty() || steps.is_some(), "stages", || "needs `steps`")?;
        check_steps(stages, steps.as_deref().unwrap_or_default())
    }
}

impl<'de> Deserialize<'de> for CreateTemplate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_fields(Fields::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

impl utoipa::PartialSchema for CreateTemplate {
    fn schema() -> RefOr<Schema> {
        let mut fields = object::<CreateSandbox>();
        fields.properties.retain(|name, _| NOT_TAKEN.iter().all(|(other, _)| other != name));
        fields.properties.extend(object::<BuildRequest>().properties);
        let about = "The fields of a sandbox, and how to build it. `name` is the template's.";
        fields.description = Some(about.into());
        fields.into()
    }
}

impl ToSchema for CreateTemplate {
    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        CreateSandbox::schemas(schemas);
        BuildRequest::schemas(schemas);
    }
}
