//! Tools for cubes.

use std::collections::BTreeMap;

use glac_types::{
    App, AppLogQuery, AppSettings, CreateApp, CreateVersion, Error, ErrorCode, PageQuery, Request,
    Rollback,
};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::schemars::{self, JsonSchema};
use rmcp::{tool, tool_router};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::excerpt::{self, MOST_BYTES, ends_of};
use super::{Outcome, Tools, USUAL_WAIT, checked};

const PAGE: u32 = 50;
const STILL_DEPLOYING: &str =
    "It is still being deployed; cube_list and cube_logs tell how that ends.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Deploy {
    /// 1 to 63 of a-z, 0-9 and -. Other cubes reach it by this name.
    name: String,
    /// Any OCI image. A new cube needs one.
    image: Option<String>,
    /// A shell line that runs the service in the foreground. Default: the image's own.
    command: Option<String>,
    /// Where the service takes HTTP.
    port: Option<u16>,
    /// In place of all the variables that it has.
    env: Option<BTreeMap<String, String>>,
    /// Variables whose values are the project's secrets of these names.
    secret_env: Option<BTreeMap<String, String>>,
    /// Whether anyone who has its URL may use it. Default: true.
    public: Option<bool>,
    /// Default: 256.
    memory_mib: Option<u32>,
    /// A folder whose files are kept, on a drive of the cube's name. It then has one instance.
    data_path: Option<String>,
    /// Where it runs: any of `na`, `eu` and `ap`. Default: the server's own.
    regions: Option<Vec<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct List {
    /// Where an earlier list stopped.
    cursor: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Logs {
    /// The cube's id or name.
    cube: String,
    /// How many of the last lines, up to 1,000. Default: 100.
    lines: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Return {
    /// The cube's id or name.
    cube: String,
    /// Default: the one before.
    version: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Delete {
    /// The cube's id or name.
    cube: String,
}

#[tool_router(router = cube_tools, vis = "pub")]
impl Tools {
    /// Run an image as a service with a URL of its own, which sleeps when nobody uses it. For a cube
    /// that exists, this changes the settings that are given; if that fails, the old version goes on.
    #[tool]
    async fn cube_deploy(&self, Parameters(given): Parameters<Deploy>) -> Outcome {
        let (control, caller, name) = (&self.control, &self.caller, given.name.clone());
        let changes = given.changes()?;
        let number = match control.get_app(caller, &name, false).await {
            Err(error) if error.code == ErrorCode::NotFound => {
                let settings = changes.applied_to(&AppSettings::default())?;
                let request = checked(CreateApp { name: name.clone(), settings })?;
                control.create_app(caller, request, None).await?.latest
            }
            app => control.create_version(caller, app?.id.as_str(), changes, None).await?.number,
        };
        let number = number.to_string();
        let ended = timeout(USUAL_WAIT, control.get_version(caller, &name, &number, true)).await;
        let app = summary(&control.get_app(caller, &name, false).await?);
        match ended.ok().transpose()?.map(|version| version.failure) {
            None => Ok(format!("{app}\n{STILL_DEPLOYING}")),
            Some(None) => Ok(app),
            Some(Some(failure)) => {
                let message = format!("version {number} was not deployed: {failure}");
                Err(Error::new(ErrorCode::DeployFailed, message).into())
            }
        }
    }

    /// List the project's cubes, oldest first.
    #[tool(annotations(read_only_hint = true))]
    async fn cube_list(&self, Parameters(List { cursor }): Parameters<List>) -> Outcome {
        let page =
            self.control.list_apps(&self.caller, PageQuery { cursor, limit: Some(PAGE) }).await?;
        Ok(excerpt::page(page.apps.iter().map(summary), page.next_cursor))
    }

    /// Read the end of a cube's log: its service's output, its requests, deploys and crashes.
    #[tool(annotations(read_only_hint = true))]
    async fn cube_logs(&self, Parameters(Logs { cube, lines }): Parameters<Logs>) -> Outcome {
        let query =
            AppLogQuery { tail: Some(lines.unwrap_or(100).min(1000)), ..Default::default() };
        let logs = self.control.list_app_logs(&self.caller, &cube, query).await?.logs;
        let text = String::from_iter(logs.iter().map(|it| format!("{:.0} {}\n", it.at, it.text)));
        Ok(if text.is_empty() { "It is empty.".into() } else { ends_of(&text, MOST_BYTES) })
    }

    /// Return a cube to an earlier version.
    #[tool]
    async fn cube_rollback(
        &self,
        Parameters(Return { cube, version }): Parameters<Return>,
    ) -> Outcome {
        let rollback = self.control.roll_back(&self.caller, &cube, Rollback { version }, None);
        let Ok(app) = timeout(USUAL_WAIT, rollback).await else {
            return Ok(STILL_DEPLOYING.into());
        };
        Ok(summary(&app?))
    }

    /// Delete a cube and all of its instances. Its drive stays.
    #[tool]
    async fn cube_delete(&self, Parameters(Delete { cube }): Parameters<Delete>) -> Outcome {
        self.control.delete_app(&self.caller, &cube).await?;
        Ok("It has been deleted.".into())
    }
}

impl Deploy {
    fn changes(self) -> Result<CreateVersion, Error> {
        let fields = [
            ("image", json!(self.image)),
            ("command", json!(self.command)),
            ("port", json!(self.port)),
            ("env", json!(self.env)),
            ("secret_env", json!(self.secret_env)),
            ("public", json!(self.public)),
            ("regions", json!(self.regions)),
            (
                "limits",
                self.memory_mib.map(|mib| json!({"memory_bytes": u64::from(mib) << 20})).into(),
            ),
            ("drive", self.data_path.map(|path| json!({"name": self.name, "path": path})).into()),
        ];
        let given = fields.into_iter().filter(|(_, value)| *value != Value::Null);
        CreateVersion::from_fields(given.map(|(name, value)| (name.into(), value)).collect())
    }
}

fn summary(
    App { name, status, url, version, latest, failure_code, instances, .. }: &App,
) -> String {
    let failed = failure_code.map(|_| latest);
    json!({
        "name": name, "status": status, "url": url, "version": version, "failed_version": failed,
        "instances": instances,
    })
    .to_string()
}
