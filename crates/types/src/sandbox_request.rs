//! The request that creates a sandbox.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::access::check_public_ports;
use crate::check::{self, excerpt, require};
use crate::limits::check_not_smaller;
use crate::parse::{Fields, decode, is_default, lists_of_objects, objects_only, or_default};
use crate::{
    CheckpointRequest, CommandLine, DriveMount, Egress, Error, ErrorCode, Launch, LimitsRequest,
    OfCube, Patch, Ready, Region, Request, Runtime, Signal, Stop, VolumeMount, WakeForTimers,
    validate_name,
};

/// How long processes have to end, unless `stop.grace_ms` says otherwise.
const DEFAULT_GRACE_MS: u64 = 10_000;

const MAX_GRACE_MS: u64 = 600_000;

/// What a new sandbox is to be. Every field is optional.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateSandbox {
    /// An OCI reference, by tag or digest, or the name of an imported or built image. Default:
    /// `glac/default`, or with `init`, `glac/ubuntu`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// The name of a secret that holds `username:password` for the image's registry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_pull_secret: Option<String>,
    /// The id or name of a snapshot to carry on from, in place of an image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<String>,
    /// The id or name of a template to copy, in place of an image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
    /// 1 to 63 of `a-z`, `0-9` and `-`, unique in the project. It works wherever the id does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Variables for commands and the service. With `secret_env`, at most 256 KiB.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    /// Variables and the names of their secrets. A command gets the value current when it starts.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub secret_env: BTreeMap<String, String>,
    /// Up to 64 labels, with keys of up to 128 bytes and values of up to 4,096. `product` is
    /// reserved.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub metadata: BTreeMap<String, String>,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub limits: LimitsRequest,
    /// The guest's host name. Default: the id. It cannot be changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hostname: Option<String>,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub stop: StopRequest,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub runtime: Runtime,
    /// A service that is running, as root, before the sandbox takes its first call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_command: Option<CommandLine>,
    /// The service is the image's own `ENTRYPOINT` and `CMD`, run as its `USER`.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub start: bool,
    /// Default: the service is ready once it has run for a second.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready: Option<Ready>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub init: Option<Init>,
    /// Ports that are open to anyone, through their links and at `ipv6_address`. At most 256.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub public_ports: Option<Vec<u16>>,
    /// Whether the links of all its ports are open to anyone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub public_links: Option<bool>,
    /// Default: all of the outside is allowed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub egress: Option<Egress>,
    /// Whether it is on its project's private network. It cannot be changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project_network: Option<bool>,
    /// With `drives`, at most 8. They are mounted before any command or service runs.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub volumes: Vec<VolumeMount>,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub drives: Vec<DriveMount>,
    /// Default, or null: off.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = Option<CheckpointRequest>)]
    pub checkpoint: Patch<CheckpointRequest>,
    /// How long it must be idle to sleep: at least 1, or null for never. Default: 30.
    #[serde(default, skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = Option<u32>)]
    pub sleep_after_seconds: Patch<u32>,
    /// How much warning of an idle sleep `/run/sbx/awake` gives: 1 to 60,000. Default: none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sleep_notice_ms: Option<u32>,
    /// How long holds on `/run/sbx/awake` can delay a sleep: 0 to 900,000. Default: 30,000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sleep_hold_max_ms: Option<u32>,
    /// Default: `owed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wake_for_timers: Option<WakeForTimers>,
    /// Up to 16 ports whose upgraded connections keep it awake, in place of its own CPU use,
    /// traffic and timers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub awake_ports: Option<Vec<u16>>,
    /// How long such a connection may be silent before it is closed: 1 to 86,400.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection_idle_seconds: Option<u32>,
    /// How long it may sleep without waking before it is deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delete_after_idle_ms: Option<u64>,
    /// When to delete it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    /// From this time it is saved, whatever it is doing, and nothing wakes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspend_at: Option<Timestamp>,
    /// Where to make it. Default: where its drives and volumes are, else the control plane's region,
    /// or the next that has room.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<Region>,
    /// These two are the control plane's own, and no request has them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(ignore)]
    pub launch: Option<Launch>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(ignore)]
    pub cube: Option<OfCube>,
    /// What another API that the server speaks keeps about it. No request sets this.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(ignore)]
    pub note: Option<String>,
}

/// The image's own first process, which makes the sandbox a server rather than a container.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Init {
    Systemd,
}

/// How to stop a sandbox's processes before a restart or deletion.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct StopRequest {
    /// Default: the image's `STOPSIGNAL`, else SIGTERM.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<Signal>,
    /// How long they have to end before they are killed. Default: 10,000; at most 600,000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grace_ms: Option<u64>,
}

impl StopRequest {
    /// Fills in the defaults, given the image's `STOPSIGNAL`.
    pub fn effective(self, image_signal: Option<Signal>) -> Stop {
        Stop {
            signal: self.signal.or(image_signal).unwrap_or_default(),
            grace_ms: self.grace_ms.unwrap_or(DEFAULT_GRACE_MS),
        }
    }
}

impl Request for CreateSandbox {
    fn from_fields(fields: Fields) -> Result<Self, Error> {
        for name in ["launch", "cube", "note"] {
            require(!fields.contains_key(name), name, || format!("unknown field `{name}`"))?;
        }
        objects_only(&fields, &["limits", "stop", "runtime", "ready", "egress", "checkpoint"])?;
        lists_of_objects(&fields, &["volumes", "drives"])?;
        decode(fields)
    }

    fn validate(&self) -> Result<(), Error> {
        self.image.iter().try_for_each(|image| check::image("image", image))?;
        self.image_pull_secret.iter().try_for_each(|s| validate_name("image_pull_secret", s))?;
        self.name.iter().try_for_each(|name| validate_name("name", name))?;
        check::environment(&self.env, &self.secret_env)?;
        check::metadata(&self.metadata)?;
        self.limits.validate()?;
        self.hostname.as_deref().map_or(Ok(()), check_hostname)?;
        check_grace(self.stop.grace_ms)?;
        self.runtime.validate()?;
        self.start_command.iter().try_for_each(|command| command.validate("start_command"))?;
        self.ready.iter().try_for_each(Ready::validate)?;
        check_public_ports(self.public_ports.as_ref())?;
        self.egress.iter().try_for_each(Egress::validate)?;
        self.check_start()?;
        self.check_mounts(Vec::new())?;
        self.checkpoint.value().map_or(Ok(()), CheckpointRequest::validate)?;
        self.check_sleep()?;
        let is_ahead = self.suspend_at.is_none_or(|at| at > Timestamp::now());
        require(is_ahead, "suspend_at", || "has passed; give a time in the future")?;
        check::expires_at(self.expires_at.as_ref())
    }
}

impl CreateSandbox {
    pub fn has_service(&self) -> bool {
        self.start || self.start_command.is_some()
    }

    pub fn is_on_project_network(&self) -> bool {
        self.project_network == Some(true)
    }

    /// These settings on top of those of the template or snapshot that they name.
    pub fn based_on(self, base: &Self) -> Result<Self, Error> {
        let differs = |asked: Option<u64>, has: Option<u64>| asked.is_some() && asked != has;
        let (asked, has) = (self.limits, base.limits);
        for (field, differs) in [
            ("limits.vcpus", differs(asked.vcpus.map(u64::from), has.vcpus.map(u64::from))),
            ("limits.memory_bytes", differs(asked.memory_bytes, has.memory_bytes)),
            ("runtime", !is_default(&self.runtime) && self.runtime != base.runtime),
        ] {
            require(!differs, field, || "is fixed by the template or snapshot; leave it out")?;
        }

        check_not_smaller(asked.disk_bytes, has.disk_bytes)?;

        let mut settings = Self {
            limits: LimitsRequest { disk_bytes: asked.disk_bytes.or(has.disk_bytes), ..has },
            snapshot: self.snapshot,
            template: self.template,
            name: self.name,
            hostname: self.hostname.or_else(|| base.hostname.clone()),
            stop: StopRequest {
                signal: self.stop.signal.or(base.stop.signal),
                grace_ms: self.stop.grace_ms.or(base.stop.grace_ms),
            },
            public_ports: self.public_ports.or_else(|| base.public_ports.clone()),
            public_links: self.public_links,
            egress: self.egress.or_else(|| base.egress.clone()),
            project_network: self.project_network.or(base.project_network),
            volumes: self.volumes,
            drives: self.drives,
            checkpoint: self.checkpoint.or(base.checkpoint),
            sleep_after_seconds: self.sleep_after_seconds.or(base.sleep_after_seconds),
            sleep_notice_ms: self.sleep_notice_ms.or(base.sleep_notice_ms),
            sleep_hold_max_ms: self.sleep_hold_max_ms.or(base.sleep_hold_max_ms),
            wake_for_timers: self.wake_for_timers.or(base.wake_for_timers),
            awake_ports: self.awake_ports.or_else(|| base.awake_ports.clone()),
            connection_idle_seconds: self.connection_idle_seconds.or(base.connection_idle_seconds),
            delete_after_idle_ms: self.delete_after_idle_ms,
            expires_at: self.expires_at,
            suspend_at: self.suspend_at,
            note: self.note,
            region: self.region,
            cube: None,
            ..base.clone()
        };
        settings.env.retain(|name, _| !self.secret_env.contains_key(name));
        settings.secret_env.retain(|name, _| !self.env.contains_key(name));
        settings.env.extend(self.env);
        settings.secret_env.extend(self.secret_env);
        settings.metadata.extend(self.metadata);
        check::environment(&settings.env, &settings.secret_env)?;
        check::metadata(&settings.metadata)?;
        Ok(settings)
    }

    /// Refuses the fields that contradict one another about how the sandbox starts.
    fn check_start(&self) -> Result<(), Error> {
        let refuse = |field: &str, why: String| {
            Err(Error::new(ErrorCode::InvalidStart, format!("`{field}` {why}")).with_field(field))
        };
        let given = [
            ("snapshot", self.snapshot.is_some()),
            ("template", self.template.is_some()),
            ("image", self.image.is_some()),
            ("image_pull_secret", self.image_pull_secret.is_some()),
            ("start_command", self.start_command.is_some()),
            ("start", self.start),
            ("ready", self.ready.is_some()),
            ("init", self.init.is_some()),
        ];
        let mut given = given.into_iter().filter_map(|(name, given)| given.then_some(name));
        if let (Some(source @ ("snapshot" | "template")), Some(other)) =
            (given.next(), given.next())
        {
            let why = format!("cannot go with `{source}`, which brings its own image and service");
            return refuse(other, format!("{why}; keep one of the two"));
        }
        if self.init.is_some() && (self.has_service() || self.ready.is_some()) {
            let why = "cannot go with `start`, `start_command` or `ready`; make the service a unit";
            return refuse("init", why.into());
        }
        if self.start && self.start_command.is_some() {
            return refuse("start", "and `start_command` each name a service; keep one".into());
        }
        if self.ready.is_some() && !self.has_service() {
            return refuse("ready", "needs a service; add `start_command` or `start`".into());
        }
        Ok(())
    }
}

pub(crate) fn check_grace(grace_ms: Option<u64>) -> Result<(), Error> {
    require(grace_ms.is_none_or(|ms| ms <= MAX_GRACE_MS), "stop.grace_ms", || {
        format!("is at most {MAX_GRACE_MS}, which is 10 minutes")
    })
}

fn check_hostname(hostname: &str) -> Result<(), Error> {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
            && label.trim_matches('-') == label
    };
    require(hostname.len() <= 64 && hostname.split('.').all(is_label), "hostname", || {
        format!(
            "{} is not a host name; use up to 64 letters, digits, and inner dashes and dots",
            excerpt(hostname)
        )
    })
}
