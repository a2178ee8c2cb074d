//! Setting the guest's clock to the host's.

use std::time::{Duration, SystemTime};

use glac_protocol::message::Fault;
use rustix::time::{ClockId, Timespec};

use crate::fault::Context;

/// Each step of the clock stirs the programs that watch it, so small lags are let add up.
const TOLERATED_LAG: Duration = Duration::from_millis(200);

pub fn catch_up(unix_nanos: u64) -> Result<(), Fault> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let lags = Duration::from_nanos(unix_nanos) > now + TOLERATED_LAG;
    if lags { set(unix_nanos) } else { Ok(()) }
}

pub fn set(unix_nanos: u64) -> Result<(), Fault> {
    let (seconds, nanos) = (unix_nanos / 1_000_000_000, unix_nanos % 1_000_000_000);
    let now = Timespec { tv_sec: seconds as _, tv_nsec: nanos as _ };
    rustix::time::clock_settime(ClockId::Realtime, now).context("cannot set the clock")
}
