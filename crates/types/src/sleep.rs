//! When a sandbox sleeps, and the request that makes it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::check::{require, within};
use crate::{CreateSandbox, Error, Patch, Request, SleepTier};

const DEFAULT_AFTER_SECONDS: u32 = 30;
const DEFAULT_HOLD_MAX_MS: u32 = 30_000;
const MOST_AWAKE_PORTS: usize = 16;
pub(crate) const TEN_YEARS_MS: u64 = 3650 * 24 * 3600 * 1000;

/// Which of its programs' timers a sleeping sandbox is woken for. A timer is `owed` if it was
/// pending when the sandbox fell quiet or a process last started, or was set for over 65 seconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum WakeForTimers {
    #[default]
    Owed,
    All,
    None,
}

/// How to put a sandbox to sleep.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SleepRequest {
    /// Default: `paused`. A sandbox that sleeps more deeply already stays as it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tier: Option<SleepTier>,
}

impl Request for SleepRequest {
    fn validate(&self) -> Result<(), Error> {
        Ok(())
    }
}

/// A sandbox's settings for sleep, with the defaults filled in.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SleepRules {
    /// Absent: never.
    pub after: Option<Duration>,
    pub notice: Option<Duration>,
    pub hold_max: Duration,
    pub timers: WakeForTimers,
    pub awake_ports: Vec<u16>,
    pub connection_idle: Option<Duration>,
    pub delete_after: Option<Duration>,
    /// It is a cube's instance, so data on any connection made to it is a use.
    pub is_served: bool,
}

impl SleepRules {
    /// Whether its own CPU use, traffic and timers count.
    pub fn heeds_guest(&self) -> bool {
        self.awake_ports.is_empty() && !self.is_served
    }
}

impl CreateSandbox {
    pub fn sleep_rules(&self) -> SleepRules {
        let seconds = |count: u32| Duration::from_secs(count.into());
        let millis = |count: u32| Duration::from_millis(count.into());
        let mut after = Some(DEFAULT_AFTER_SECONDS);
        self.sleep_after_seconds.apply(&mut after);
        SleepRules {
            after: after.map(seconds),
            notice: self.sleep_notice_ms.map(millis),
            hold_max: millis(self.sleep_hold_max_ms.unwrap_or(DEFAULT_HOLD_MAX_MS)),
            timers: self.wake_for_timers.unwrap_or_default(),
            awake_ports: self.awake_ports.clone().unwrap_or_default(),
            connection_idle: self.connection_idle_seconds.map(seconds),
            delete_after: self.delete_after_idle_ms.map(Duration::from_millis),
            is_served: self.cube.is_some(),
        }
    }

    pub(crate) fn check_sleep(&self) -> Result<(), Error> {
        require(
            self.sleep_after_seconds != Patch::Value(0),
            "sleep_after_seconds",
            || "must be at least 1, or null for never",
        )?;
        within("sleep_notice_ms", self.sleep_notice_ms, 1..=60_000)?;
        within("sleep_hold_max_ms", self.sleep_hold_max_ms, 0..=900_000)?;
        within("connection_idle_seconds", self.connection_idle_seconds, 1..=86_400)?;
        within("delete_after_idle_ms", self.delete_after_idle_ms, 1..=TEN_YEARS_MS)?;
        let ports = self.awake_ports.as_deref().unwrap_or_default();
        require(ports.len() <= MOST_AWAKE_PORTS && !ports.contains(&0), "awake_ports", || {
            format!("takes up to {MOST_AWAKE_PORTS} ports, each from 1 to 65535")
        })
    }
}
