//! Whether the host has room for another instance to run, and when it wants memory back.
//!
//! A guest takes memory only as it touches it, so more is promised than there is. What keeps the
//! host from running out is its reserve:
//!
//! | Available memory is below | Then |
//! |---|---|
//! | The reserve | Paused instances are saved, one at a time |
//! | Half of it | No VM is started |
//! | A quarter of it | None is thawed, and running ones are saved, the largest first |

use std::sync::Arc;
use std::time::{Duration, Instant};

use glac_types::{Error, ErrorCode};
use tokio::sync::{Mutex, OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, sleep_until};

use crate::layout::{Layout, ROOM_BYTES};
use crate::memory::HostMemory;

pub const CHECK_EVERY: Duration = Duration::from_secs(1);

/// What a VM that is starting is about to take, and the host's figures do not show yet.
const START_BYTES: u64 = 64 << 20;

const OVERCOMMIT: u64 = 4;
const LARGEST_DISK_RESERVE: u64 = 4 << 30;

#[derive(Debug, Clone, Copy)]
pub struct RoomSettings {
    /// How long an instance stays paused before it is saved.
    pub save_after: Duration,
    /// Absent: a tenth of the host's memory.
    pub memory_reserve: Option<u64>,
    /// The most that the sizes of running instances may come to. Absent: four times the host's.
    pub memory_capacity: Option<u64>,
    /// With less free, no instance is made. Absent: a twentieth of the disk, up to 4 GiB.
    pub disk_reserve: Option<u64>,
}

#[derive(Debug)]
pub struct Room {
    pub settings: RoomSettings,
    layout: Layout,
    booked: Arc<parking_lot::Mutex<Booked>>,
    /// Paused instances queue for it. So only the one that has slept longest watches the host's
    /// memory, and it has given its own back before the next one looks.
    watch: Arc<Mutex<()>>,
    saves: Arc<Semaphore>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Booked {
    pub instances: u32,
    pub bytes: u64,
    starting: u64,
}

/// What an instance has still to get from the host before it runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Everything,
    Vm,
    Thaw,
}

/// Room for one instance to run in, until this is dropped.
#[derive(Debug)]
pub struct Booking {
    booked: Arc<parking_lot::Mutex<Booked>>,
    bytes: u64,
    is_starting: bool,
}

/// Is held for as long as a save takes.
#[derive(Debug)]
pub struct Turn {
    _watch: Option<OwnedMutexGuard<()>>,
    _save: Option<OwnedSemaphorePermit>,
}

impl RoomSettings {
    pub fn capacity(&self, memory: HostMemory) -> u64 {
        self.memory_capacity.unwrap_or(OVERCOMMIT * memory.total)
    }

    fn reserve(&self, memory: HostMemory) -> u64 {
        self.memory_reserve.unwrap_or(memory.total / 10)
    }

    /// Why an instance of this size cannot run beside those that are booked, if it cannot.
    fn lack(&self, memory: HostMemory, booked: Booked, bytes: u64, need: Need) -> Option<String> {
        let (capacity, mib) = (self.capacity(memory), bytes >> 20);
        let least = match need {
            Need::Thaw => self.reserve(memory) / 4,
            _ => self.reserve(memory) / 2 + (booked.starting + 1) * START_BYTES,
        };
        if bytes > capacity.min(memory.total) {
            Some(format!("the host is too small for a sandbox of {mib} MiB; ask for less"))
        } else if booked.bytes + bytes > capacity || memory.available < least {
            Some(format!(
                "the host has no memory left for a sandbox of {mib} MiB; try again, or put \
                 sandboxes to sleep"
            ))
        } else {
            None
        }
    }
}

impl Room {
    pub fn new(settings: RoomSettings, layout: Layout, cores: usize) -> Self {
        let saves = Semaphore::new(cores.div_ceil(2)).into();
        Self { settings, layout, booked: Arc::default(), watch: Arc::default(), saves }
    }

    pub fn book(&self, bytes: u64, need: Need) -> Result<Booking, Error> {
        let disk = self.layout.space().map_err(crate::internal)?;
        let usual_reserve = (disk.total / 20).min(LARGEST_DISK_RESERVE);
        let least_disk = match need {
            Need::Everything => self.settings.disk_reserve.unwrap_or(usual_reserve).max(ROOM_BYTES),
            Need::Vm => ROOM_BYTES,
            Need::Thaw => 0,
        };
        if disk.available < least_disk {
            let message = "the host's disk is too full to start a sandbox; delete sandboxes or \
                           images, or have the operator free space";
            return Err(Error::new(ErrorCode::NoCapacity, message));
        }
        let memory = HostMemory::read().map_err(crate::internal)?;
        let mut booked = self.booked.lock();
        match self.settings.lack(memory, *booked, bytes, need) {
            Some(message) => Err(Error::new(ErrorCode::NoCapacity, message)),
            None => Ok(self.add(&mut booked, bytes, need != Need::Thaw)),
        }
    }

    /// For an instance that runs already, whether there is room or not.
    pub fn overbook(&self, bytes: u64) -> Booking {
        self.add(&mut self.booked.lock(), bytes, false)
    }

    pub fn booked(&self) -> Booked {
        *self.booked.lock()
    }

    pub fn is_running_out(&self) -> bool {
        self.is_below(4)
    }

    /// Waits until `ripe_at`, or until the host is short of memory.
    pub async fn turn_to_save(&self, ripe_at: Instant) -> Turn {
        let shortage = async {
            let watch = self.watch.clone().lock_owned().await;
            while !self.is_below(1) {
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

    fn add(&self, booked: &mut Booked, bytes: u64, is_starting: bool) -> Booking {
        booked.instances += 1;
        booked.bytes += bytes;
        booked.starting += u64::from(is_starting);
        Booking { booked: self.booked.clone(), bytes, is_starting }
    }

    /// Whether the host has less than the reserve divided by `divisor`.
    fn is_below(&self, divisor: u64) -> bool {
        HostMemory::read().is_ok_and(|it| it.available < self.settings.reserve(it) / divisor)
    }
}

impl Booking {
    pub(crate) fn has_started(&mut self) {
        self.booked.lock().starting -= u64::from(std::mem::take(&mut self.is_starting));
    }
}

impl Drop for Booking {
    fn drop(&mut self) {
        self.has_started();
        let mut booked = self.booked.lock();
        booked.instances -= 1;
        booked.bytes -= self.bytes;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;

    #[test]
    fn memory_is_promised_only_while_the_host_has_some_and_starts_under_way_count() {
        let settings = RoomSettings {
            save_after: Duration::ZERO,
            memory_reserve: Some(4 * GIB),
            memory_capacity: None,
            disk_reserve: None,
        };
        let fits = |available, booked, starting, bytes, need| {
            let memory = HostMemory { total: 10 * GIB, available };
            let booked = Booked { instances: 1, bytes: booked, starting };
            settings.lack(memory, booked, bytes, need).is_none()
        };
        assert!(fits(3 * GIB, 30 * GIB, 15, 10 * GIB, Need::Vm));
        assert!(!fits(3 * GIB, 31 * GIB, 15, 10 * GIB, Need::Vm));
        assert!(!fits(3 * GIB, 30 * GIB, 16, 10 * GIB, Need::Vm));
        assert!(!fits(9 * GIB, 0, 0, 11 * GIB, Need::Vm));
        assert!(fits(GIB, 0, 99, GIB, Need::Thaw) && !fits(GIB - 1, 0, 0, GIB, Need::Thaw));
    }
}
