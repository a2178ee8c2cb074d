//! The request that changes a sandbox.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::access::check_public_ports;
use crate::check::{self, require};
use crate::limits::{check_disk, check_not_smaller};
use crate::parse::{Fields, decode, is_default, objects_only, or_default};
use crate::sandbox_request::check_grace;
use crate::{
    CheckpointRequest, CreateSandbox, Egress, Error, Patch, Request, Signal, StopRequest,
    UpdateLimits, WakeForTimers, validate_name,
};

const FIXED: [&str; 16] = [
    "image",
    "image_pull_secret",
    "snapshot",
    "template",
    "hostname",
    "runtime",
    "start_command",
    "start",
    "ready",
    "init",
    "project_network",
    "volumes",
    "drives",
    "region",
    "limits.vcpus",
    "limits.memory_bytes",
];

/// Changes to a sandbox. An absent key leaves its value alone, and null removes it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UpdateSandbox {
    #[serde(skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = Option<String>)]
    pub name: Patch<String>,
    /// Replaces all the variables. Running commands keep theirs.
    #[serde(skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = Option<BTreeMap<String, String>>)]
    pub env: Patch<BTreeMap<String, String>>,
    /// Replaces all the variables that come from secrets.
    #[serde(skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = Option<BTreeMap<String, String>>)]
    pub secret_env: Patch<BTreeMap<String, String>>,
    /// Replaces all the labels.
    #[serde(skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = Option<BTreeMap<String, String>>)]
    pub metadata: Patch<BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = Option<UpdateStop>)]
    pub stop: Patch<UpdateStop>,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub limits: UpdateLimits,
    /// Replaces all the public ports, at once.
    #[serde(skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = Option<Vec<u16>>)]
    pub public_ports: Patch<Vec<u16>>,
    /// Whether the links of all its ports are open to anyone.
    #[serde(skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = Option<bool>)]
    pub public_links: Patch<bool>,
    /// Replaces all the rules, at once and for open connections too.
    #[serde(skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = Option<Egress>)]
    pub egress: Patch<Egress>,
    /// Null turns checkpoints off, and removes them.
    #[serde(skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = Option<CheckpointRequest>)]
    pub checkpoint: Patch<CheckpointRequest>,
    /// Null: never.
    #[serde(skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = Option<u32>)]
    pub sleep_after_seconds: Patch<u32>,
    /// Null: no warning.
    #[serde(skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = Option<u32>)]
    pub sleep_notice_ms: Patch<u32>,
    /// Null restores the default.
    #[serde(skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = Option<u32>)]
    pub sleep_hold_max_ms: Patch<u32>,
    /// Null restores the default.
    #[serde(skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = Option<WakeForTimers>)]
    pub wake_for_timers: Patch<WakeForTimers>,
    /// Replaces all the ports, for open connections too.
    #[serde(skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = Option<Vec<u16>>)]
    pub awake_ports: Patch<Vec<u16>>,
    /// Null: no limit.
    #[serde(skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = Option<u32>)]
    pub connection_idle_seconds: Patch<u32>,
    /// A sleep that has begun counts from its beginning.
    #[serde(skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = Option<u64>)]
    pub delete_after_idle_ms: Patch<u64>,
    /// When to delete it.
    #[serde(skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = Option<Timestamp>)]
    pub expires_at: Patch<Timestamp>,
    /// From this time it is saved, whatever it is doing, and nothing wakes it. Null lets it wake again.
    #[serde(skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = Option<Timestamp>)]
    pub suspend_at: Patch<Timestamp>,
    #[serde(skip)]
    pub note: Patch<String>,
}

/// Changes to how a sandbox is stopped. Null restores the default.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UpdateStop {
    #[serde(skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = Option<Signal>)]
    pub signal: Patch<Signal>,
    #[serde(skip_serializing_if = "Patch::is_absent")]
    #[schema(value_type = Option<u64>)]
    pub grace_ms: Patch<u64>,
}

impl UpdateSandbox {
    /// The settings after these changes, or why the result would break a rule.
    pub fn applied_to(self, settings: &CreateSandbox) -> Result<CreateSandbox, Error> {
        let mut settings = settings.clone();
        self.name.apply(&mut settings.name);
        self.env.apply_or_default(&mut settings.env);
        self.secret_env.apply_or_default(&mut settings.secret_env);
        self.metadata.apply_or_default(&mut settings.metadata);
        self.public_ports.apply(&mut settings.public_ports);
        self.egress.apply(&mut settings.egress);
        settings.checkpoint = self.checkpoint.or(settings.checkpoint);
        settings.sleep_after_seconds = self.sleep_after_seconds.or(settings.sleep_after_seconds);
        self.sleep_notice_ms.apply(&mut settings.sleep_notice_ms);
        self.sleep_hold_max_ms.apply(&mut settings.sleep_hold_max_ms);
        self.wake_for_timers.apply(&mut settings.wake_for_timers);
        self.awake_ports.apply(&mut settings.awake_ports);
        self.connection_idle_seconds.apply(&mut settings.connection_idle_seconds);
        self.delete_after_idle_ms.apply(&mut settings.delete_after_idle_ms);
        self.expires_at.apply(&mut settings.expires_at);
        self.suspend_at.apply(&mut settings.suspend_at);
        self.public_links.apply(&mut settings.public_links);
        self.note.apply(&mut settings.note);
        check_not_smaller(self.limits.disk_bytes, settings.limits.disk_bytes)?;
        settings.limits.disk_bytes = self.limits.disk_bytes.or(settings.limits.disk_bytes);
        match self.stop {
            Patch::Absent => {}
            Patch::Null => settings.stop = StopRequest::default(),
            Patch::Value(stop) => {
                stop.signal.apply(&mut settings.stop.signal);
                stop.grace_ms.apply(&mut settings.stop.grace_ms);
            }
        }
        // The one rule that spans two fields, of which a change may hold only one.
        check::environment(&settings.env, &settings.secret_env)?;
        Ok(settings)
    }
}

impl Request for UpdateSandbox {
    fn from_fields(fields: Fields) -> Result<Self, Error> {
        objects_only(&fields, &["limits", "stop", "egress", "checkpoint"])?;
        for path in FIXED {
            let value = match path.split_once('.') {
                Some((outer, inner)) => fields.get(outer).and_then(|value| value.get(inner)),
                None => fields.get(path),
            };
            require(
                value.is_none(),
                path,
                || "is fixed when a sandbox is created; create a new one to change it",
            )?;
        }
        decode(fields)
    }

    fn validate(&self) -> Result<(), Error> {
        let none = BTreeMap::new();
        self.name.value().map_or(Ok(()), |name| validate_name("name", name))?;
        check::environment(
            self.env.value().unwrap_or(&none),
            self.secret_env.value().unwrap_or(&none),
        )?;
        check::metadata(self.metadata.value().unwrap_or(&none))?;
        check_grace(self.stop.value().and_then(|stop| stop.grace_ms.value().copied()))?;
        check_public_ports(self.public_ports.value())?;
        self.egress.value().map_or(Ok(()), Egress::validate)?;
        self.checkpoint.value().map_or(Ok(()), CheckpointRequest::validate)?;
        check_disk(self.limits.disk_bytes)?;
        self.clone().applied_to(&CreateSandbox::default())?.check_sleep()?;
        check::expires_at(self.expires_at.value())
    }
}
