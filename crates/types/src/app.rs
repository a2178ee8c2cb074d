//! Cubes, which the API calls apps, and their versions.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::Schema;
use utoipa::{PartialSchema, ToSchema};

use crate::parse::{Fields, decode};
use crate::run_once::object;
use crate::{AppId, AppSettings, Error, FailureCode, Progress, Request, validate_name};

/// An image that is run as a service. Its settings are those of `version` or, while it has none, of
/// `latest`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct App {
    pub id: AppId,
    /// Also its name on the project network.
    pub name: String,
    /// Null unless it is public.
    pub url: Option<String>,
    pub created_at: Timestamp,
    /// `deploying` while any deploy or rollback is, then `ready` if a version is serving.
    pub status: DeployStatus,
    /// The number of the version that is serving.
    pub version: Option<u32>,
    /// The number of its newest version.
    pub latest: u32,
    /// Why that version could not be deployed.
    pub failure: Option<String>,
    pub failure_code: Option<FailureCode>,
    /// The `name` of the deployment that it belongs to.
    pub deployment: Option<String>,
    pub instances: InstanceCounts,
    #[serde(flatten)]
    pub settings: AppSettings,
}

/// How a deploy stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DeployStatus {
    Deploying,
    Ready,
    Failed,
}

/// A cube's instances, of all its versions.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct InstanceCounts {
    pub starting: u32,
    pub running: u32,
    pub sleeping: u32,
}

/// One page of cubes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AppList {
    pub apps: Vec<App>,
    /// The `cursor` of the next page, or null on the last.
    pub next_cursor: Option<String>,
}

/// One deploy of a cube. Its settings never change.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AppVersion {
    pub app: AppId,
    /// Counts from 1.
    pub number: u32,
    pub created_at: Timestamp,
    pub status: DeployStatus,
    /// Whether it is the one that gets the cube's requests.
    pub serving: bool,
    /// The image that it keeps to wherever the tag moves, once that is known.
    pub image_digest: Option<String>,
    /// How far it has come, while it is `deploying`.
    pub progress: Option<Progress>,
    /// Why it is `failed`.
    pub failure: Option<String>,
    pub failure_code: Option<FailureCode>,
    #[serde(flatten)]
    pub settings: AppSettings,
}

/// One page of a cube's versions.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AppVersionList {
    pub versions: Vec<AppVersion>,
    /// The `cursor` of the next page, or null on the last.
    pub next_cursor: Option<String>,
}

/// What a new cube is to be.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CreateApp {
    /// 1 to 63 of `a-z`, `0-9` and `-`, unique among the project's cubes.
    pub name: String,
    #[serde(flatten)]
    pub settings: AppSettings,
}

/// Changes to a cube's settings, as fields of [`AppSettings`].
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct CreateVersion(pub serde_json::Map<String, Value>);

/// Which version to return to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rollback {
    /// Default: the newest that is `ready` and older than the one that is serving.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u32>,
}

impl Request for CreateApp {
    fn from_fields(fields: Fields) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Named {
            name: String,
        }
        let (own, settings) = fields.into_iter().partition(|(field, _)| field == "name");
        let settings = AppSettings::from_fields(settings)?;
        Ok(Self { name: decode::<Named>(own)?.name, settings })
    }

    fn validate(&self) -> Result<(), Error> {
        validate_name("name", &self.name)?;
        self.settings.validate()
    }
}

impl Request for Rollback {
    fn validate(&self) -> Result<(), Error> {
        Ok(())
    }
}

impl Request for CreateVersion {
    fn from_fields(fields: Fields) -> Result<Self, Error> {
        AppSettings::from_fields(fields.clone()).map(|_| Self(fields))
    }

    /// Only the settings that it comes to can be judged.
    fn validate(&self) -> Result<(), Error> {
        Ok(())
    }
}

impl CreateVersion {
    pub fn applied_to(self, base: &AppSettings) -> Result<AppSettings, Error> {
        let Ok(Value::Object(mut fields)) = serde_json::to_value(base) else {
            unreachable!("settings are a struct")
        };
        for (name, value) in self.0 {
            match (fields.get_mut(&name), value) {
                (Some(Value::Object(parts)), Value::Object(changed))
                    if ["scale", "limits", "stop"].contains(&name.as_str()) =>
                {
                    parts.extend(changed);
                }
                (_, value) => _ = fields.insert(name, value),
            }
        }
        let settings = AppSettings::from_fields(fields)?;
        settings.validate().map(|()| settings)
    }
}

impl<'de> Deserialize<'de> for CreateVersion {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_fields(Fields::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

impl PartialSchema for CreateVersion {
    fn schema() -> RefOr<Schema> {
        let mut fields = object::<AppSettings>();
        let about = "The settings to change. Null restores a default. `scale`, `limits` and `stop` \
                     are changed field by field, and any other is replaced whole.";
        fields.description = Some(about.into());
        fields.into()
    }
}

impl ToSchema for CreateVersion {
    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        AppSettings::schemas(schemas);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::parse_request;

    #[test]
    fn a_version_changes_only_what_it_names() {
        let settings = |body: Value| parse_request::<AppSettings>(body.to_string().as_bytes());
        let base = json!({
            "image": "a", "port": 80, "user": "u", "env": {"A": "1"},
            "scale": {"min": 1, "max": 2, "queue": 3},
        });
        let changes = json!({"user": null, "env": {"B": "2"}, "scale": {"max": 5, "queue": null}});
        let changes: CreateVersion = parse_request(changes.to_string().as_bytes()).unwrap();
        let expected =
            json!({"image": "a", "port": 80, "env": {"B": "2"}, "scale": {"min": 1, "max": 5}});
        assert_eq!(changes.applied_to(&settings(base).unwrap()), settings(expected));
    }
}
