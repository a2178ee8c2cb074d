//! What has happened to a project's sandboxes.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::check::require;
use crate::{Error, FailureCode, PageQuery, Query, SandboxId, SleepTier};

/// Something that happened.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Event {
    /// A cursor for `after`. A later event's sorts after it.
    pub id: String,
    /// `sandbox.` and then `created`, `started`, `slept`, `saved`, `woke`, `stopped`,
    /// `memory_lost`, `restored`, `moved`, `failed` or `deleted`. New types may be added.
    #[serde(rename = "type")]
    pub kind: String,
    pub at: Timestamp,
    pub sandbox: SandboxId,
    pub data: EventData,
}

/// Those details that an event's type has.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct EventData {
    /// The tier that it went to, or woke from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tier: Option<SleepTier>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// How long a wake took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_code: Option<FailureCode>,
    /// Why its saved memory could not be loaded. Or why it moved: `host_lost`, `host_stopped` or `drain`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Whether it moved, or came back from its host's loss or reboot, with its processes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub with_processes: Option<bool>,
    /// The instant that it carries on from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state_at: Option<Timestamp>,
    /// The host that it has left.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// The host that it has come to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    /// A new sandbox's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// A new sandbox's image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
}

/// Why a sandbox slept, woke or stopped. New causes may be added.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// A call to the API, a request to a link, or SSH.
    Call,
    Timer,
    Packet,
    /// A key in a terminal, or more of a transfer.
    Input,
    Idle,
    Plan,
    SpendCap,
    /// Its `suspend_at` has come.
    Suspension,
    /// The host was running out of memory.
    NoCapacity,
    Restart,
    /// The guest stopped by itself, or its VMM died.
    Guest,
    FailedSave,
    /// Its host was drained.
    Drain,
    /// The server found it so, or woke it, when it started.
    Recovery,
    /// What a client makes of a cause that is newer than it is. A server never sends this.
    #[serde(other)]
    Unknown,
}

/// One page of events.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct EventList {
    pub events: Vec<Event>,
    /// The `cursor` of the next page, or null on the last.
    pub next_cursor: Option<String>,
}

/// Which events to answer with.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EventQuery {
    /// Only those after the one with this id. Default: all that are kept.
    pub after: Option<String>,
    /// Only those of this sandbox, by its id or, while it exists, its name.
    pub sandbox: Option<String>,
    /// Answer with NDJSON, and go on with new events as they happen.
    pub follow: bool,
    /// The most events to answer with, from 1 to 1,000. Default: 100.
    pub limit: Option<u32>,
    /// The `next_cursor` of the page before, which takes the place of `after`.
    pub cursor: Option<String>,
}

impl EventQuery {
    pub fn page(&self) -> PageQuery {
        PageQuery { limit: self.limit, cursor: self.cursor.clone() }
    }
}

impl Query for EventQuery {
    fn validate(&self) -> Result<(), Error> {
        require(!self.follow || self.limit.is_none(), "limit", || "does not go with `follow`")?;
        self.page().validate()
    }
}
