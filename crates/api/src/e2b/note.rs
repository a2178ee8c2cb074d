//! What is kept for E2B in the `note` of a sandbox, a snapshot or a template, as JSON.
//!
//! A sandbox's deadlines follow from its note, and are always written together with it.

use std::time::Duration;

use glac_types::{Patch, Sandbox, SandboxStatus, Timestamp, UpdateSandbox, WakeForTimers};
use serde::{Deserialize, Serialize};

use super::network::Network;

/// A new field needs a default. Any other change needs a new version.
const VERSION: u32 = 1;

/// In seconds, as is the next.
pub const USUAL_TIMEOUT: u32 = 300;
const LONGEST_IDLE: u64 = 3650 * 24 * 3600;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Note {
    pub version: u32,
    /// As it was asked for.
    pub template: String,
    pub account: Account,
    /// When its timeout runs out.
    pub ends_at: Option<Timestamp>,
    /// It is then paused, and not killed.
    pub pauses: bool,
    /// When it was paused by a call.
    pub paused_at: Option<Timestamp>,
    /// Any use ends a pause.
    pub resumes: bool,
    /// Whether a timeout, and a call that has paused it, give up its memory.
    pub reboots: [bool; 2],
    /// For how many seconds it is kept once it is paused.
    pub retention: Option<u32>,
    pub network: Network,
    /// The id of the build that a template came of.
    pub build: String,
}

/// Whom a call acts as unless it names another, and where.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account {
    pub name: String,
    /// Absent: the home of whoever it acts as.
    pub workdir: Option<String>,
}

impl Default for Account {
    fn default() -> Self {
        Self { name: "user".into(), workdir: None }
    }
}

impl Note {
    pub fn read(text: Option<&str>) -> Option<Self> {
        serde_json::from_str(text?).ok().filter(|it: &Self| it.version == VERSION)
    }

    /// Its deadlines may have been set by Glac's own API, and are then taken as they are.
    pub fn of(sandbox: &Sandbox) -> Self {
        let note = Self::read(sandbox.note.as_deref());
        let note =
            note.unwrap_or_else(|| Self { template: sandbox.image.clone(), ..Self::default() });
        let Sandbox { suspend_at, expires_at, .. } = *sandbox;
        if note.resumes || note.deadlines() == [suspend_at, expires_at] {
            return note;
        }
        let kept_for =
            suspend_at.zip(expires_at).map(|(from, to)| to.duration_since(from).as_secs());
        Self {
            ends_at: suspend_at.or(expires_at),
            pauses: suspend_at.is_some(),
            paused_at: None,
            retention: kept_for.map(|it| it.clamp(0, u32::MAX.into()) as u32),
            ..note
        }
    }

    pub fn write(&self) -> String {
        serde_json::to_string(&Self { version: VERSION, ..self.clone() }).expect("it is plain data")
    }

    /// Begins a new stretch of running.
    pub fn run_for(&mut self, seconds: u32) {
        (self.ends_at, self.paused_at) = (Some(after(Timestamp::now(), seconds)), None);
    }

    pub fn is_paused(&self, sandbox: &Sandbox) -> bool {
        has_passed(sandbox.suspend_at)
            || (self.is_to_resume() && sandbox.status == SandboxStatus::Sleeping)
    }

    /// Whether its next use is to begin a new stretch of running.
    pub fn is_to_resume(&self) -> bool {
        self.resumes && has_passed(self.pause_at())
    }

    pub fn loses_memory(&self) -> bool {
        self.reboots[usize::from(self.paused_at.is_some())]
    }

    /// One that resumes is never suspended. It sleeps and wakes as any of Glac's does.
    pub fn update(&self) -> UpdateSandbox {
        let mut update = UpdateSandbox { note: Patch::Value(self.write()), ..Default::default() };
        if self.resumes {
            // That counts from any sleep, so it includes the time until it counts as paused.
            let left =
                self.pause_at().map_or(0, |at| at.duration_since(Timestamp::now()).as_secs());
            let idle = |it| (u64::from(it) + left.max(1).unsigned_abs()).min(LONGEST_IDLE) * 1000;
            update.delete_after_idle_ms = self.retention.map(idle).into();
            update.wake_for_timers = self.paused_at.map(|_| WakeForTimers::None).into();
        } else {
            [update.suspend_at, update.expires_at] = self.deadlines().map(Patch::from);
        }
        update
    }

    /// Its `suspend_at` and its `expires_at`.
    fn deadlines(&self) -> [Option<Timestamp>; 2] {
        let pause_at = self.pause_at();
        [pause_at, pause_at.map_or(self.ends_at, |at| Some(after(at, self.retention?)))]
    }

    fn pause_at(&self) -> Option<Timestamp> {
        self.paused_at.or(self.ends_at.filter(|_| self.pauses))
    }
}

fn has_passed(time: Option<Timestamp>) -> bool {
    time.is_some_and(|at| at <= Timestamp::now())
}

pub fn after(time: Timestamp, seconds: u32) -> Timestamp {
    // A `suspend_at` may be the last time that there is.
    time.checked_add(Duration::from_secs(seconds.into())).unwrap_or(Timestamp::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_retention_that_outlasts_the_calendar_ends_with_it() {
        let note = Note { paused_at: Some(Timestamp::MAX), retention: Some(1), ..Note::default() };
        assert_eq!(note.update().expires_at, Patch::Value(Timestamp::MAX));
    }

    #[test]
    fn a_sandbox_is_deleted_at_its_timeout_unless_it_is_paused_and_then_after_its_retention() {
        let at = |seconds| Some(after(Timestamp::UNIX_EPOCH, seconds));
        for (pauses, paused_at, retention, suspended, deleted) in [
            (false, None, Some(5), None, at(100)),
            (false, at(10), None, at(10), None),
            (false, at(10), Some(5), at(10), at(15)),
            (true, None, None, at(100), None),
            (true, None, Some(5), at(100), at(105)),
        ] {
            let note = Note { ends_at: at(100), pauses, paused_at, retention, ..Note::default() };
            let update = note.update();
            assert_eq!([update.suspend_at, update.expires_at], [suspended.into(), deleted.into()]);
            assert_eq!(Note::read(Some(&note.write())), Some(Note { version: VERSION, ..note }));
        }
    }
}
