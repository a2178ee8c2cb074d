//! What all of a host's instances draw on. Other modules add the methods of their own subjects.

use std::collections::BTreeMap;
use std::sync::Arc;

use glac_disk::Disks;
use glac_net::Network;
use glac_types::Region;
use glac_vmm::{Vm, Vmm};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, watch};
use tokio_util::sync::CancellationToken;

use crate::guest::Guest;
use crate::images::Images;
use crate::kernel::GuestKernel;
use crate::layout::Layout;
use crate::locks::Locks;
use crate::pool::Pool;
use crate::room::Room;
use crate::session::Session;
use crate::snapshots::Snapshots;
use crate::templates::Templates;

#[derive(Debug)]
pub(crate) struct Shared {
    pub layout: Layout,
    pub vmm: Vmm,
    pub kernel: GuestKernel,
    pub disks: Disks,
    pub has_object_store: bool,
    pub is_in_a_cluster: bool,
    /// The object stores of the other regions.
    pub abroad: Mutex<BTreeMap<Region, glac_disk::Location>>,
    /// Held for writing to remove a drive.
    pub drives: Locks,
    pub network: Arc<Network>,
    pub images: Images,
    pub templates: Templates,
    pub snapshots: Snapshots,
    pub pool: Pool,
    pub room: Room,
    pub cores: usize,
    /// A boot takes a whole core for seconds. Too many at once would all miss their deadline.
    pub boots: Semaphore,
    /// In a burst the first copies are ready early, rather than all of them late.
    pub copies: Semaphore,
    /// Rung when something has been removed whose chunks may now be free.
    pub garbage: Arc<Notify>,
    pub disks_lost: watch::Sender<()>,
    /// No sleeper wakes by itself before this, or it could take the seat of one that is running.
    pub recovered: CancellationToken,
}

impl Shared {
    pub fn guest(&self, vm: Vm, disk: &str) -> Guest {
        self.guest_in(Session::default(), vm, disk)
    }

    pub fn guest_in(&self, session: Session, vm: Vm, disk: &str) -> Guest {
        Guest::new(session, vm, &self.layout, self.disks.waits(disk), self.disks_lost.subscribe())
    }
}
