//! A sandbox as the API shows it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::check::excerpt;
use crate::parse::decode_pairs;
use crate::{
    Checkpoint, CommandLine, Egress, Error, Limits, MountedDrive, MountedVolume, PageQuery, Query,
    Ready, Region, Runtime, SandboxId, Signal, SnapshotId, TemplateId, WakeForTimers,
};

/// A microVM that is addressed by its id or name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Sandbox {
    pub id: SandboxId,
    pub name: Option<String>,
    pub status: SandboxStatus,
    pub created_at: Timestamp,
    /// The image that it was made from.
    pub image: String,
    /// The digest of the image's manifest, once it is known.
    pub image_digest: Option<String>,
    pub image_pull_secret: Option<String>,
    /// The snapshot that it was made from, which may have been deleted since.
    pub snapshot: Option<SnapshotId>,
    /// The named template that it was made from, which may have been deleted since.
    pub template: Option<TemplateId>,
    /// The sandbox that it is a fork of, which may have been deleted since.
    pub forked_from: Option<SandboxId>,
    pub env: BTreeMap<String, String>,
    /// Variables and the names of their secrets. The values are never shown.
    pub secret_env: BTreeMap<String, String>,
    /// Its labels, and the platform's `product`.
    pub metadata: BTreeMap<String, String>,
    pub limits: Limits,
    pub hostname: String,
    pub stop: Stop,
    #[serde(deserialize_with = "Runtime::from_answer")]
    pub runtime: Runtime,
    pub start_command: Option<CommandLine>,
    #[serde(default)]
    pub start: bool,
    pub ready: Option<Ready>,
    pub init: Option<crate::Init>,
    #[serde(default)]
    pub public_ports: Vec<u16>,
    /// Whether the links of all its ports are open to anyone.
    #[serde(default)]
    pub public_links: bool,
    #[serde(default)]
    pub egress: Egress,
    #[serde(default)]
    pub project_network: bool,
    #[serde(default)]
    pub volumes: Vec<MountedVolume>,
    #[serde(default)]
    pub drives: Vec<MountedDrive>,
    /// Null: checkpoints are off.
    pub checkpoint: Option<Checkpoint>,
    /// Null: it never sleeps by itself.
    pub sleep_after_seconds: Option<u32>,
    pub sleep_notice_ms: Option<u32>,
    #[serde(default)]
    pub sleep_hold_max_ms: u32,
    #[serde(default)]
    pub wake_for_timers: WakeForTimers,
    #[serde(default)]
    pub awake_ports: Vec<u16>,
    pub connection_idle_seconds: Option<u32>,
    pub delete_after_idle_ms: Option<u64>,
    /// When it is deleted.
    pub expires_at: Option<Timestamp>,
    /// From when it is kept asleep.
    pub suspend_at: Option<Timestamp>,
    /// How far it has come, while it is `starting`.
    pub progress: Option<Progress>,
    /// Why it did not start, when it is `failed`.
    pub failure: Option<String>,
    pub failure_code: Option<FailureCode>,
    /// Why it last booted from its disk, though it had saved memory to carry on from.
    pub memory_lost: Option<String>,
    /// How deeply it sleeps, when it is `sleeping`.
    pub sleep_tier: Option<SleepTier>,
    /// When its sleep began, when it is `sleeping`.
    pub sleeping_since: Option<Timestamp>,
    /// What keeps it from sleeping, in words, when it is `running`.
    pub awake_because: Option<String>,
    /// How many upgraded connections its `awake_ports` have.
    pub awake_connections: u32,
    /// Its address on the project's network, if it is a member.
    pub project_address: Option<String>,
    /// Where its public ports take TCP connections.
    pub ipv6_address: Option<String>,
    /// That of its host.
    pub region: Region,
    /// The name of its host.
    pub host: String,
    /// See [`CreateSandbox::note`](crate::CreateSandbox::note).
    #[serde(skip)]
    pub note: Option<String>,
}

/// Where a sandbox is in its life.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SandboxStatus {
    Starting,
    Running,
    Sleeping,
    Failed,
}

/// What is left of a sleeping sandbox: frozen memory, saved memory, or only its disk.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SleepTier {
    Paused,
    Saved,
    Disk,
}

/// Why a sandbox did not start, for programs. New codes may be added.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FailureCode {
    InvalidImage,
    ImagePullFailed,
    StartFailed,
    ReadyTimeout,
    BootFailed,
    /// Only of a template.
    StepFailed,
    /// What a client makes of a code that is newer than it is. A server never sends this.
    #[serde(other)]
    Unknown,
}

/// How a sandbox's processes are stopped before a restart or deletion.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Stop {
    pub signal: Signal,
    /// How long they have to end before they are killed.
    pub grace_ms: u64,
}

/// How far a start or a pull has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    pub stage: Stage,
    pub done_bytes: u64,
    /// 0 where the stage has no known size.
    pub total_bytes: u64,
}

impl Progress {
    /// In a stage that has no size.
    pub const fn at(stage: Stage) -> Self {
        Self { stage, done_bytes: 0, total_bytes: 0 }
    }
}

/// A step of a start or a pull.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Pulling,
    Unpacking,
    Booting,
    StartingService,
}

/// One page of sandboxes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SandboxList {
    pub sandboxes: Vec<Sandbox>,
    /// The `cursor` of the next page, or null on the last.
    pub next_cursor: Option<String>,
}

/// Which sandboxes to list.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SandboxQuery {
    /// Only those with this status.
    #[param(inline)]
    pub status: Option<SandboxStatus>,
    /// Only those with this label, as `KEY=VALUE`. If it is repeated, all must match.
    #[serde(default)]
    #[param(value_type = Option<Vec<String>>)]
    pub label: Vec<(String, String)>,
    /// The most sandboxes to answer with, from 1 to 1,000. Default: 100.
    pub limit: Option<u32>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
}

impl SandboxQuery {
    pub fn page(&self) -> PageQuery {
        PageQuery { limit: self.limit, cursor: self.cursor.clone() }
    }

    /// Whether a sandbox passes the filters.
    pub fn matches(&self, status: SandboxStatus, metadata: &BTreeMap<String, String>) -> bool {
        self.status.is_none_or(|wanted| wanted == status)
            && self.label.iter().all(|(key, value)| metadata.get(key) == Some(value))
    }
}

impl Query for SandboxQuery {
    fn from_pairs(pairs: Vec<(String, String)>) -> Result<Self, Error> {
        let (labels, rest): (Vec<_>, Vec<_>) = pairs.into_iter().partition(|(k, _)| k == "label");
        let mut query: Self = decode_pairs(&rest)?;
        for (_, label) in labels {
            let (key, value) = label.split_once('=').ok_or_else(|| {
                Error::invalid_field("label", format!("{} is not KEY=VALUE", excerpt(&label)))
            })?;
            query.label.push((key.to_owned(), value.to_owned()));
        }
        Ok(query)
    }

    fn validate(&self) -> Result<(), Error> {
        self.page().validate()
    }
}
