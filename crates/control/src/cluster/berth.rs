//! One host's place in a cluster, whether or not that is connected.

use std::sync::Arc;
use std::time::Duration;

use glac_cluster::lease::Promise;
use glac_cluster::{Link, Node};
use glac_host::{Inventory, Location, MoveReason, Tenure};
use glac_types::{HostStatus, Timestamp};
use parking_lot::Mutex;
use tokio::sync::RwLock;

use crate::store::{self, HostRow, Standing, Store};

#[derive(Debug)]
pub struct Berth {
    pub node: Arc<Node>,
    pub(super) state: Mutex<State>,
    /// Held to change its row or to let it in, and shared to take something from it in its absence. So
    /// a host is never told to keep what is just being given to another.
    pub(super) door: RwLock<()>,
}

#[derive(Debug)]
pub(super) struct State {
    pub row: HostRow,
    pub store: Option<Location>,
    pub promise: Promise,
    /// Its promise has been revoked, that is on record, and the epoch has been raised since.
    pub is_vacant: bool,
    /// From its welcome on. Its node has this only once it is ready.
    pub link: Option<Arc<Link>>,
    /// The link by which it has said that it is shutting down, and whether it is still being seen off.
    pub farewell: Option<(Arc<Link>, bool)>,
    pub inventory: Option<Arc<Inventory>>,
    /// The memory of what has been placed on it since that inventory.
    pub promised_bytes: u64,
    /// On the monotonic clock, and on the wall's.
    pub seen_at: Option<(Duration, Timestamp)>,
}

impl Berth {
    pub(super) fn new(row: HostRow, store: Option<Location>) -> Self {
        let is_lost = row.standing == Standing::Lost;
        Self {
            node: Node::there(row.name.clone(), row.region).into(),
            door: RwLock::default(),
            state: Mutex::new(State {
                promise: Promise::inherited(Tenure::now(), row.lease, is_lost),
                is_vacant: is_lost,
                link: None,
                farewell: None,
                inventory: None,
                promised_bytes: 0,
                seen_at: None,
                store,
                row,
            }),
        }
    }

    pub(super) fn link(&self) -> Option<Arc<Link>> {
        self.state.lock().link.clone().filter(|link| !link.is_closed())
    }

    /// It will connect again if it can, and be told afresh what to keep.
    pub(super) fn hang_up(&self) {
        self.link().iter().for_each(|link| link.close());
    }

    pub(super) fn has_store(&self) -> bool {
        self.state.lock().store.is_some()
    }

    pub(super) fn standing(&self) -> Standing {
        self.state.lock().row.standing
    }

    /// Why what it has may be given to others without its word, if it may.
    pub(super) fn vacancy(&self) -> Option<MoveReason> {
        let state = self.state.lock();
        let is_stopped = state.row.standing == Standing::Stopped;
        state.is_vacant.then_some(if is_stopped {
            MoveReason::HostStopped
        } else {
            MoveReason::HostLost
        })
    }

    /// For whoever holds its door.
    pub(super) async fn rewrite(
        &self,
        store: &Store,
        change: impl FnOnce(&mut HostRow),
    ) -> store::Result<()> {
        let mut row = self.state.lock().row.clone();
        change(&mut row);
        store.put_host(&row).await?;
        self.state.lock().row = row;
        Ok(())
    }

    pub fn describe(&self) -> glac_types::Host {
        let state = self.state.lock();
        glac_types::Host {
            name: self.node.name.clone(),
            region: self.node.region,
            status: match state.row.standing {
                Standing::Lost => HostStatus::Lost,
                Standing::Stopped => HostStatus::Stopped,
                _ if !self.node.is_connected() => HostStatus::Unreachable,
                Standing::Draining => HostStatus::Draining,
                Standing::Active => HostStatus::Ready,
            },
            last_seen_at: state.seen_at.map(|(_, at)| at),
            object_store: state.store.as_ref().map(|store| store.url.clone()),
            ..state.inventory.as_ref().map(|it| it.figures.clone()).unwrap_or_default()
        }
    }
}
