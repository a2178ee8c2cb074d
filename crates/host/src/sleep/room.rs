//! When the host wants a paused instance's memory back, and whether it has room to wake one.

use std::sync::Arc;
use std::time::{Duration, Instant};

use glac_types::{Error, ErrorCode};
use tokio::sync::{Mutex, OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, sleep_until};

use crate::memory::HostMemory;

const CHECK_EVERY: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy)]
pub struct SleepSettings {
    /// How long an instance stays paused before it is saved.
    pub save_after: Duration,
    /// With less available than this, paused instances are saved at once, and with less than half
    /// of it saved ones are not woken. Absent: a tenth of the host's memory.
    pub memory_reserve: Option<u64>,
}

#[derive(Debug)]
pub struct Room {
    pub settings: SleepSettings,
    /// Paused instances queue for it. So only the one that has slept longest watches the host's
    /// memory, and it has given its own back before the next one looks.
    watch: Arc<Mutex<()>>,
    saves: Arc<Semaphore>,
}

/// Is held for as long as a save takes.
#[derive(Debug)]
pub struct Turn {
    _watch: Option<OwnedMutexGuard<()>>,
    _save: Option<OwnedSemaphorePermit>,
}

impl Room {
    pub fn new(settings: SleepSettings, cores: usize) -> Self {
        Self { settings, watch: Arc::default(), saves: Semaphore::new(cores.div_ceil(2)).into() }
    }

    /// Waits until `ripe_at`, or until the host is short of memory.
    pub async fn turn_to_save(&self, ripe_at: Instant) -> Turn {
        let shortage = async {
            let watch = self.watch.clone().lock_owned().await;
            while self.has_available(1) {
                sleep(CHECK_EVERY).await;
            }
            watch
        };
        let watch = tokio::select! {
            watch = shortage => Some(watch),
            () = sleep_until(ripe_at.into()) => None,
        };
        Turn { _watch: watch, _save: self.saves.clone().acquire_owned().await.ok() }
    }

    pub fn check_wake(&self) -> Result<(), Error> {
        let message = "the host has too little memory to wake the sandbox; try again, or delete \
                       sandboxes that are running";
        self.has_available(2).then_some(()).ok_or(Error::new(ErrorCode::NoCapacity, message))
    }

    /// Whether the host has at least the reserve divided by `divisor`.
    fn has_available(&self, divisor: u64) -> bool {
        HostMemory::read().ok().is_none_or(|HostMemory { total, available }| {
            available >= self.settings.memory_reserve.unwrap_or(total / 10) / divisor
        })
    }
}
