//! What an instance asks of the control plane, and tells it.

use std::fmt::Debug;
use std::time::{Duration, SystemTime};

use futures_util::future::BoxFuture;
use glac_types::{Cause, Error, FailureCode};
use serde::{Deserialize, Serialize};

use crate::transit::Move;

/// Answers for one instance. None of its methods may call the instance.
pub trait Sponsor: Debug + Send + Sync {
    /// Whether it may run, or go on being used. If so it counts as running, until [`Self::vacate`].
    fn admit(&self) -> BoxFuture<'_, Result<(), Error>>;

    /// It runs, whether it was admitted or not.
    fn occupy(&self);

    fn vacate(&self);

    fn hear(&self, news: News);
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum News {
    /// A job has ended, perhaps in the state that it began in.
    Reached(Arrival),
    Reading(Reading),
    /// For this reason.
    MemoryLost(String),
    /// It has come back from its replica: with its processes as they were at this time, or without.
    Restored(Option<SystemTime>),
    /// It has come from another host, as it was at `state_at`. Without that, nothing of it was stored.
    Moved {
        how: Move,
        with_processes: bool,
        state_at: Option<SystemTime>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arrival {
    pub state: State,
    pub cause: Cause,
    pub took: Duration,
    pub failure: Option<FailureCode>,
}

/// Where an instance rests between jobs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Its first job has not ended.
    Starting,
    Running,
    Paused,
    Saved,
    Disk,
    Failed,
}

/// What an instance has of its host at one instant.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading {
    pub at: SystemTime,
    pub holding: Holding,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Holding {
    /// Running or paused.
    Vm {
        /// Tells this VM from the instance's others.
        started_at: SystemTime,
        /// In all.
        cpu: Duration,
        /// The part of that which it used as a spare, before it was anyone's.
        spare_cpu: Duration,
        /// What its newest checkpoint holds, while it runs.
        checkpoint_bytes: u64,
    },
    /// This many, on the host's disk.
    Bytes(u64),
}
