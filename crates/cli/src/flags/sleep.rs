//! The flags for when a sandbox sleeps.

use glac_types::Sandbox;

use super::Draft;
use crate::values::OrNever;

#[derive(Debug, clap::Args)]
pub(super) struct SleepFlags {
    /// How long it must be idle to sleep, or never [default: 30]
    #[arg(long, value_name = "SECONDS")]
    sleep_after_seconds: Option<OrNever>,
    /// How much warning of an idle sleep /run/sbx/awake gives [default: never]
    #[arg(long, value_name = "MS")]
    sleep_notice_ms: Option<OrNever>,
    /// How long holds on /run/sbx/awake can delay a sleep [default: 30000]
    #[arg(long, value_name = "MS")]
    sleep_hold_max_ms: Option<u64>,
    /// Which of its programs' timers wake it [default: owed]
    #[arg(long, value_parser = ["owed", "all", "none"])]
    wake_for_timers: Option<String>,
    /// Stay awake exactly while this port has a WebSocket through its link
    #[arg(long, alias = "awake-ports", value_name = "PORT", value_delimiter = ',')]
    awake_port: Vec<u16>,
    /// Close such a connection when it has been silent this long [default: never]
    #[arg(long, value_name = "SECONDS")]
    connection_idle_seconds: Option<OrNever>,
    /// Delete it when it has slept this long [default: never]
    #[arg(long, value_name = "MS")]
    delete_after_idle_ms: Option<OrNever>,
}

#[derive(Debug, clap::Args)]
pub(super) struct UnsetSleepFlags {
    /// Let a port's connections keep it awake no longer
    #[arg(long, value_name = "PORT", value_delimiter = ',')]
    unset_awake_port: Vec<u16>,
}

impl SleepFlags {
    pub(super) fn write(self, draft: &mut Draft) {
        draft.set("sleep_after_seconds", self.sleep_after_seconds);
        draft.set("sleep_notice_ms", self.sleep_notice_ms);
        draft.set("connection_idle_seconds", self.connection_idle_seconds);
        draft.set("delete_after_idle_ms", self.delete_after_idle_ms);
        draft.set("sleep_hold_max_ms", self.sleep_hold_max_ms);
        draft.set("wake_for_timers", self.wake_for_timers);
        draft.add("awake_ports", &self.awake_port);
    }
}

impl UnsetSleepFlags {
    /// Begins the list as it is now, less what is to be removed, if a flag changes it.
    pub(super) fn write(self, draft: &mut Draft, current: &Sandbox, set: &SleepFlags) {
        if !(self.unset_awake_port.is_empty() && set.awake_port.is_empty()) {
            draft.set("awake_ports", (!draft.has("awake_ports")).then_some(&current.awake_ports));
            draft.remove("awake_ports", &self.unset_awake_port);
        }
    }
}
