//! What a version of a cube is made of.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::check::{self, excerpt, require, within};
use crate::drive::check_size;
use crate::parse::{Fields, decode, objects_only};
use crate::sleep::TEN_YEARS_MS;
use crate::{
    CheckpointRequest, CommandLine, CreateSandbox, DriveMount, Durability, Egress, Error, Launch,
    LimitsRequest, Patch, Ready, Region, Request, Runtime, StopRequest,
};

/// The longest key of an instance.
pub const MAX_KEY_BYTES: usize = 256;

const HOUR_MS: u64 = 3_600_000;
const OBJECTS: [&str; 9] =
    ["ready", "limits", "runtime", "stop", "egress", "scale", "keys", "drive", "checkpoint"];

/// The settings of a cube. Null means the default.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AppSettings {
    /// An OCI reference, or the name of an imported or built image. A new cube must have one.
    pub image: String,
    /// The name of a secret that holds `username:password` for the image's registry.
    pub image_pull_secret: Option<String>,
    /// Runs in place of the image's `ENTRYPOINT` and `CMD`.
    pub command: Option<CommandLine>,
    /// Given to the image's `ENTRYPOINT`, or to a `command` that is a list, in place of `CMD`.
    pub args: Option<Vec<String>>,
    /// Default: the image's `USER`.
    pub user: Option<String>,
    /// Default: the image's `WORKDIR`.
    pub workdir: Option<String>,
    /// Where requests to its `url` go. A public cube must have one.
    pub port: Option<u16>,
    /// Default: it takes connections on `port` or, without one, has run for a second.
    pub ready: Option<Ready>,
    pub env: BTreeMap<String, String>,
    /// Variables and the names of their secrets. An instance gets the values current when it is made.
    pub secret_env: BTreeMap<String, String>,
    /// Default: 1 vCPU and 256 MiB.
    pub limits: LimitsRequest,
    pub runtime: Runtime,
    pub stop: StopRequest,
    /// Default: all of the outside is allowed.
    pub egress: Option<Egress>,
    /// Whether it has a `url`, which anyone may use. Default: true.
    pub public: bool,
    pub scale: Scale,
    /// How long an instance without a key or a drive may go unused before it is deleted. Default and
    /// maximum: 3,600,000.
    pub delete_after_ms: u64,
    /// Gives each key an instance of its own.
    pub keys: Option<Keys>,
    /// Gives it exactly one instance, which has this drive.
    pub drive: Option<AppDrive>,
    /// For keyed instances, and the one that has a drive. Default: off.
    pub checkpoint: Option<CheckpointRequest>,
    /// Where it runs, with `scale` for each. A request is answered in the region where it arrives, if
    /// that is one of these, and else in the first. Default: the control plane's.
    pub regions: Vec<Region>,
}

/// How many instances a cube has, and when they sleep.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Scale {
    /// How many never sleep. Default: 0.
    pub min: u32,
    /// The most instances without a key, up to 1,000. Default: 10, or `min` if that is more. With a
    /// drive there is one.
    pub max: Option<u32>,
    /// How many requests an instance without a key is given at once. Default: 100.
    pub concurrency: u32,
    /// How many more may wait, from 1 to 10,000. Default: 256.
    pub queue: u32,
    /// How long an instance must go unused to sleep. Default: 30.
    pub sleep_after_seconds: u32,
    /// How long holds on `/run/sbx/awake` can delay a sleep: 0 to 900,000. Default: 30,000.
    pub sleep_hold_max_ms: u32,
}

/// Where a request has its key, of up to 256 bytes: in `header`, or in `path_segment`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Keys {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<String>,
    /// Counted from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path_segment: Option<u32>,
    /// How long an instance may sleep before it is deleted. Default: for ever.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delete_after_idle_ms: Option<u64>,
    /// How many keys may have instances, up to 100,000. Default: 10,000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<u32>,
}

/// A cube's drive. If the project has none of this name, it is made, and starts with what the image
/// has at `path`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AppDrive {
    pub name: String,
    pub path: String,
    /// Of a drive that has to be made. Default: 10 GiB.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_bytes: Option<u64>,
    /// The same. Default: `async`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub durability: Option<Durability>,
}

impl Default for AppSettings {
    fn default() -> Self {
        let (image_pull_secret, command, args, user, workdir, port, ready) = Default::default();
        let (image, env, secret_env, limits, runtime, stop, egress, scale) = Default::default();
        let (keys, drive, checkpoint, regions) = Default::default();
        Self {
            image,
            image_pull_secret,
            command,
            args,
            user,
            workdir,
            port,
            ready,
            env,
            secret_env,
            limits,
            runtime,
            stop,
            egress,
            public: true,
            scale,
            delete_after_ms: HOUR_MS,
            keys,
            drive,
            checkpoint,
            regions,
        }
    }
}

impl Default for Scale {
    fn default() -> Self {
        Self {
            min: 0,
            max: None,
            concurrency: 100,
            queue: 256,
            sleep_after_seconds: 30,
            sleep_hold_max_ms: 30_000,
        }
    }
}

impl Request for AppSettings {
    fn from_fields(mut fields: Fields) -> Result<Self, Error> {
        fields.retain(|_, value| !value.is_null());
        objects_only(&fields, &OBJECTS)?;
        if let Some(Value::Object(scale)) = fields.get_mut("scale") {
            scale.retain(|_, value| !value.is_null());
        }
        decode(fields)
    }

    fn validate(&self) -> Result<(), Error> {
        require(!self.image.is_empty(), "image", || "is required")?;
        self.check_launch()?;
        within("port", self.port, 1..=65_535)?;
        require(
            self.port.is_some() || !self.public,
            "port",
            || "is required; give the one that the service listens on, or set `public` to false",
        )?;
        within("delete_after_ms", Some(self.delete_after_ms), 1..=HOUR_MS)?;
        self.check_scale()?;
        self.keys.iter().try_for_each(Keys::validate)?;
        check_size("drive.size_bytes", self.drive.as_ref().and_then(|it| it.size_bytes))?;
        require(
            self.keys.is_none() || self.drive.is_none(),
            "drive",
            || "cannot go with `keys`: a drive has one writer, and each key has a disk of its own",
        )?;
        require(
            self.checkpoint.is_none() || !self.is_stateless(),
            "checkpoint",
            || "needs `keys` or `drive`: other instances are stateless",
        )?;
        require(
            self.regions.len() <= 1 || self.drive.is_none(),
            "regions",
            || "can name only one with a `drive`, which is in one region",
        )?;
        let distinct = BTreeSet::from_iter(&self.regions).len();
        require(distinct == self.regions.len(), "regions", || "names a region twice")?;
        self.of_an_instance().validate().map_err(|error| error.moved("drives[0]", "drive"))
    }
}

impl AppSettings {
    pub fn is_stateless(&self) -> bool {
        self.keys.is_none() && self.drive.is_none()
    }

    /// The most instances without a key.
    pub fn most_instances(&self) -> u32 {
        if self.drive.is_some() { 1 } else { self.scale.max.unwrap_or(self.scale.min.max(10)) }
    }

    /// The sandbox that each of its instances is, but for how that sleeps and ends.
    pub fn of_an_instance(&self) -> CreateSandbox {
        let Self { command, args, user, workdir, .. } = self.clone();
        let on_its_port = self.port.map(|port| Ready { port: Some(port), ..Ready::default() });
        let ready = match (self.ready.clone(), on_its_port) {
            (Some(ready), Some(default)) if ready.command.is_none() => {
                Some(Ready { port: ready.port.or(default.port), ..ready })
            }
            (ready, default) => ready.or(default),
        };
        let mount = |AppDrive { name, path, .. }| DriveMount { name, path, read_only: false };
        CreateSandbox {
            image: Some(self.image.clone()),
            image_pull_secret: self.image_pull_secret.clone(),
            env: self.env.clone(),
            secret_env: self.secret_env.clone(),
            limits: LimitsRequest {
                vcpus: self.limits.vcpus.or(Some(1)),
                memory_bytes: self.limits.memory_bytes.or(Some(256 << 20)),
                ..self.limits
            },
            stop: self.stop,
            runtime: self.runtime.clone(),
            start: command.is_none(),
            start_command: command,
            launch: Some(Launch { args, user, workdir }),
            ready,
            egress: self.egress.clone(),
            project_network: Some(true),
            drives: Vec::from_iter(self.drive.clone().map(mount)),
            checkpoint: self.checkpoint.map_or(Patch::Absent, Patch::Value),
            ..CreateSandbox::default()
        }
    }

    fn check_launch(&self) -> Result<(), Error> {
        self.command.iter().try_for_each(|command| command.validate("command"))?;
        for arg in self.args.iter().flatten() {
            check::no_nul("args", arg)?;
            check::exec_string("args", arg.len())?;
        }
        let is_a_line = matches!(self.command, Some(CommandLine::Line(_)));
        require(
            self.args.is_none() || !is_a_line,
            "args",
            || "cannot go with a `command` that is a line for the shell; put them in that line",
        )?;
        check::user(self.user.as_deref())?;
        self.workdir.iter().try_for_each(|workdir| check::path("workdir", workdir))
    }

    fn check_scale(&self) -> Result<(), Error> {
        let Scale { min, max, concurrency, queue, sleep_after_seconds, sleep_hold_max_ms } =
            self.scale;
        within("scale.max", max, 1..=1000)?;
        within("scale.min", Some(min), 0..=self.most_instances().min(1000).into())?;
        require(
            min == 0 || self.keys.is_none(),
            "scale.min",
            || "cannot go with `keys`: an instance is made when its key is first asked for",
        )?;
        within("scale.concurrency", Some(concurrency), 1..=100_000)?;
        within("scale.queue", Some(queue), 1..=10_000)?;
        within("scale.sleep_after_seconds", Some(sleep_after_seconds), 1..=86_400)?;
        within("scale.sleep_hold_max_ms", Some(sleep_hold_max_ms), 0..=900_000)
    }
}

impl Keys {
    pub fn most(&self) -> usize {
        self.max.unwrap_or(10_000) as usize
    }

    fn validate(&self) -> Result<(), Error> {
        require(
            self.header.is_some() != self.path_segment.is_some(),
            "keys",
            || "needs exactly one of `header` and `path_segment`",
        )?;
        if let Some(name) = &self.header {
            let is_plain =
                name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.".contains(&it));
            require(is_plain && (1..=128).contains(&name.len()), "keys.header", || {
                format!("{} is not a header's name; give one such as X-Room", excerpt(name))
            })?;
        }
        within("keys.max", self.max, 1..=100_000)?;
        within("keys.path_segment", self.path_segment, 1..=32)?;
        within("keys.delete_after_idle_ms", self.delete_after_idle_ms, 1..=TEN_YEARS_MS)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::parse_request;

    fn parse(more: Value) -> Result<AppSettings, Error> {
        let mut body = json!({"image": "web", "port": 80});
        body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        parse_request(body.to_string().as_bytes())
    }

    #[test]
    fn settings_that_cannot_work_are_refused_by_name() {
        let drive = json!({"name": "data", "path": "/data"});
        for (more, field) in [
            (json!({"image": null}), "image"),
            (json!({"port": null}), "port"),
            (json!({"prot": 80}), "prot"),
            (json!({"regions": ["eu", "eu"]}), "regions"),
            (json!({"command": "a", "args": ["b"]}), "args"),
            (json!({"scale": {"min": 3, "max": 2}}), "scale.min"),
            (json!({"scale": {"min": 2}, "drive": drive}), "scale.min"),
            (json!({"scale": {"concurrency": 0}}), "scale.concurrency"),
            (json!({"scale": [1]}), "scale"),
            (json!({"delete_after_ms": 3_600_001}), "delete_after_ms"),
            (json!({"keys": {}}), "keys"),
            (json!({"keys": {"header": "a b"}}), "keys.header"),
            (json!({"keys": {"path_segment": 0}}), "keys.path_segment"),
            (json!({"keys": {"path_segment": 1}, "drive": drive}), "drive"),
            (json!({"drive": {"name": "data", "path": "data"}}), "drive.path"),
            (json!({"checkpoint": {}}), "checkpoint"),
            (json!({"limits": {"memory_bytes": 1}}), "limits.memory_bytes"),
        ] {
            let error = parse(more).unwrap_err();
            assert_eq!(error.field.as_deref(), Some(field), "{error}");
            assert!(error.message.starts_with(&format!("`{field}`")), "{error}");
        }
    }

    #[test]
    fn readiness_is_asked_on_its_port_unless_it_says_otherwise() {
        let port =
            |ready| parse(json!({"ready": ready})).unwrap().of_an_instance().ready.unwrap().port;
        assert_eq!(port(json!(null)), Some(80));
        assert_eq!(port(json!({"path": "/up", "timeout_ms": 9})), Some(80));
        assert_eq!(port(json!({"port": 81})), Some(81));
        assert_eq!(port(json!({"command": "true"})), None);
    }
}
