//! Several cubes that are deployed together.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::check::{excerpt, require};
use crate::parse::{Fields, decode, is_default, or_default};
use crate::{
    AppId, CreateApp, DeployStatus, DeploymentId, Error, FailureCode, Request, validate_name,
};

const MAX_APPS: usize = 64;

/// Cubes to create or change: all of them, or none.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateDeployment {
    /// Marks the cubes as belonging together. A cube that has another, or none, is not taken over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// From 1 to 64, each with all of its settings.
    pub apps: Vec<DeploymentApp>,
}

/// One cube of a deployment.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DeploymentApp {
    /// The names of others in the deployment that must be ready before it is started.
    #[serde(default, skip_serializing_if = "is_default")]
    pub depends_on: Vec<String>,
    #[serde(flatten)]
    pub app: CreateApp,
}

/// How a deployment stands. It is kept for a week.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Deployment {
    pub id: DeploymentId,
    pub name: Option<String>,
    pub created_at: Timestamp,
    pub status: DeployStatus,
    /// Which cube failed, and why. Every cube is then as it was before.
    pub failure: Option<String>,
    pub failure_code: Option<FailureCode>,
    pub apps: Vec<DeployedApp>,
}

/// What a deployment does to one cube.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct DeployedApp {
    pub id: AppId,
    pub name: String,
    pub version: u32,
    /// False if that version was serving already, with the same settings and image.
    pub changed: bool,
}

impl Request for CreateDeployment {
    fn from_fields(fields: Fields) -> Result<Self, Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Outline {
            name: Option<String>,
            apps: Vec<Fields>,
        }
        let Outline { name, apps } = decode(fields)?;
        let app = |(index, fields)| DeploymentApp::from_fields(fields).map_err(of_app(index));
        Ok(Self { name, apps: apps.into_iter().enumerate().map(app).collect::<Result<_, _>>()? })
    }

    fn validate(&self) -> Result<(), Error> {
        self.name.iter().try_for_each(|name| validate_name("name", name))?;
        require((1..=MAX_APPS).contains(&self.apps.len()), "apps", || {
            format!("must have from 1 to {MAX_APPS} cubes")
        })?;
        (0..self.apps.len()).try_for_each(|index| self.check_app(index).map_err(of_app(index)))?;
        self.check_order()
    }
}

impl CreateDeployment {
    fn check_app(&self, index: usize) -> Result<(), Error> {
        let (DeploymentApp { app, depends_on }, before) = (&self.apps[index], &self.apps[..index]);
        app.validate()?;
        let is_first = before.iter().all(|other| other.app.name != app.name);
        require(is_first, "name", || format!("{:?} is given twice", app.name))?;
        let drive = |app: &CreateApp| Some(app.settings.drive.as_ref()?.name.clone());
        if let Some(other) =
            before.iter().find(|it| drive(app).is_some() && drive(&it.app) == drive(app))
        {
            let why = format!("is {:?}'s too, and a drive has one writer", other.app.name);
            return Err(Error::invalid_field("drive.name", why));
        }
        require(depends_on.len() <= MAX_APPS, "depends_on", || {
            format!("must have at most {MAX_APPS} names")
        })?;
        depends_on.iter().try_for_each(|name| {
            require(self.apps.iter().any(|it| it.app.name == *name), "depends_on", || {
                format!("{} is not a cube of this deployment", excerpt(name))
            })
        })
    }

    fn check_order(&self) -> Result<(), Error> {
        let mut left = Vec::from_iter(&self.apps);
        let names =
            |apps: &[&DeploymentApp]| Vec::from_iter(apps.iter().map(|it| it.app.name.clone()));
        while !left.is_empty() {
            let waiting = names(&left);
            left.retain(|it| it.depends_on.iter().any(|name| waiting.contains(name)));
            require(left.len() < waiting.len(), "apps", || {
                format!(
                    "`depends_on` goes in a circle, so these cannot start: {}",
                    waiting.join(", ")
                )
            })?;
        }
        Ok(())
    }
}

impl DeploymentApp {
    fn from_fields(fields: Fields) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Order {
            #[serde(default, deserialize_with = "or_default")]
            depends_on: Vec<String>,
        }
        let (own, app) = fields.into_iter().partition(|(field, _)| field == "depends_on");
        let Order { depends_on } = decode(own)?;
        Ok(Self { depends_on, app: CreateApp::from_fields(app)? })
    }
}

/// Makes an error about a cube's field one about that cube of a deployment.
pub fn of_app(index: usize) -> impl Fn(Error) -> Error {
    move |error| error.moved("", &format!("apps[{index}]."))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::parse_request;

    #[test]
    fn a_fault_is_named_by_its_place_in_the_deployment() {
        let app = |name: &str, depends_on: &[&str]| json!({"name": name, "image": "a", "public": false, "depends_on": depends_on});
        let refusal = |apps: Value| {
            parse_request::<CreateDeployment>(json!({"apps": apps}).to_string().as_bytes()).err()
        };
        assert_eq!(refusal(json!([app("a", &["b", "c"]), app("b", &["c"]), app("c", &[])])), None);
        for (apps, words) in [
            (json!([]), "`apps`: must have"),
            (json!([app("a", &[]), app("a", &[])]), "`apps[1].name`"),
            (json!([app("a", &["b"])]), "`apps[0].depends_on`"),
            (json!([app("a", &[]), {"name": "b", "image": "a", "prot": 1}]), "`apps[1].prot`"),
            (json!([app("a", &["b"]), app("b", &["a"]), app("c", &[])]), "cannot start: a, b"),
        ] {
            let error = refusal(apps).unwrap();
            assert!(error.message.contains(words), "{error}");
        }
    }
}
