//! A cube's log and its metrics.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Error, InstanceCounts, PageQuery, Query, SandboxId};

/// One line of a cube's log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AppLog {
    /// Later lines have greater ids. It serves as a `cursor`.
    pub id: String,
    pub at: Timestamp,
    pub source: LogSource,
    pub version: Option<u32>,
    pub instance: Option<SandboxId>,
    /// Without its line end, and cut at 8 KiB. For a request, the same as `request` in words.
    pub text: String,
    pub request: Option<LoggedRequest>,
}

/// Who wrote a line. `platform` tells of deploys and crashes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum LogSource {
    Stdout,
    Stderr,
    Request,
    Platform,
}

/// A request that has been answered.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LoggedRequest {
    pub method: String,
    /// Without the query, which may hold secrets.
    pub path: String,
    pub status: u16,
    /// Until the head of the answer.
    pub duration_ms: f64,
    /// The part of that for which it waited for an instance to start or wake, if it did.
    pub wake_ms: Option<f64>,
}

/// One page of a cube's log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AppLogList {
    pub logs: Vec<AppLog>,
    /// The `cursor` of the next page, or null on the last.
    pub next_cursor: Option<String>,
}

/// Which lines of a cube's log to answer with.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AppLogQuery {
    /// Send one on each line, and go on until the cube is deleted.
    pub follow: bool,
    /// Without `cursor`, begin this many lines before the end. Default: with the oldest that is kept.
    pub tail: Option<u32>,
    /// Without `follow`, the most to answer with, from 1 to 1,000. Default: 1,000.
    pub limit: Option<u32>,
    /// Begin after the line with this id.
    pub cursor: Option<String>,
}

/// What a cube has done since the server started.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AppMetrics {
    pub since: Timestamp,
    /// Those that have been answered, by the cube or with an error of Glac's.
    pub requests: u64,
    /// Those of them with a status of 500 or more.
    pub errors: u64,
    /// Those that waited for an instance to start or wake.
    pub wakes: u64,
    /// Those that instances have now, upgraded connections among them.
    pub in_flight: u32,
    pub queued: u32,
    /// Of the last 1,024 requests. Null until there is one.
    pub latency_ms: Option<Latencies>,
    pub instances: InstanceCounts,
    /// Those minutes of the last hour that had requests, oldest first.
    pub minutes: Vec<AppMinute>,
}

/// Percentiles of the time until the head of an answer.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Latencies {
    pub p50: f64,
    pub p95: f64,
    pub p99: f64,
}

/// The requests of the minute that begins `at`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct AppMinute {
    pub at: Timestamp,
    pub requests: u64,
    pub errors: u64,
}

impl Query for AppLogQuery {
    fn validate(&self) -> Result<(), Error> {
        PageQuery { limit: self.limit, cursor: None }.validate()
    }
}
