//! The hosts of a cluster, as the control plane has them in memory.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use glac_cluster::lease::Lease;
use glac_cluster::talk::Order;
use glac_cluster::{JoinKey, Mirror, Node};
use glac_host::{Catalogue, Inventory, Location, Locks, Tenure};
use glac_types::{Error, ErrorCode, ProjectId, Region, SandboxId};
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, Semaphore, mpsc, watch};
use tokio::time::timeout;

use super::berth::Berth;
use super::directory::Directory;
use super::placement::{Need, Offer, rank};
use super::{Leadership, Passed};
use crate::refusals::no_such;
use crate::store::{self, Standing, Store};

/// How long a call waits for a first host to connect to a control plane that has just become active.
const PATIENCE_FOR_HOSTS: Duration = Duration::from_secs(3);

/// How long a call waits for every host to have heard of what it has done. A frozen one never does.
const PATIENCE_FOR_ORDERS: Duration = Duration::from_secs(1);

const MOST_REREAD_AT_ONCE: usize = 16;

#[derive(Debug)]
pub struct Settings {
    pub leadership: Arc<Leadership>,
    pub key: JoinKey,
    pub lease: Lease,
}

#[derive(Debug)]
pub struct Cluster {
    pub(super) settings: Settings,
    /// The control plane's own.
    pub(super) region: Region,
    pub(super) store: Store,
    pub(super) berths: RwLock<BTreeMap<String, Arc<Berth>>>,
    pub(super) mirrors: RwLock<HashMap<SandboxId, Arc<Mirror>>>,
    pub(super) stores: Mutex<BTreeMap<Region, Location>>,
    epoch: AtomicU64,
    pub(super) directory: Mutex<Directory>,
    /// Held to add a host, and for each batch of a sweep, which must be known to all.
    pub(super) enrolling: tokio::sync::Mutex<()>,
    /// Held to move a drive, and shared to use it where it is.
    pub(super) drives: Locks,
    /// Shared by each sandbox that is starting from a snapshot, which its host may have yet to fetch.
    pub(super) snapshots: Locks,
    /// Few rows are read for deliveries at once, or hosts that are joining would queue behind them all.
    pub(super) rereading: Semaphore,
    /// Changes when a host has come or gone.
    pub(super) changed: watch::Sender<()>,
    /// Rung when something has been removed from an object store.
    pub garbage: Notify,
    pub(super) passed:
        (mpsc::UnboundedSender<Passed>, tokio::sync::Mutex<mpsc::UnboundedReceiver<Passed>>),
}

impl Cluster {
    /// `berths` are those on record.
    pub(super) async fn new(
        settings: Settings,
        region: Region,
        berths: Vec<Berth>,
    ) -> store::Result<Self> {
        let store = settings.leadership.store();
        store.tidy_homes().await?;
        let stores = berths
            .iter()
            .filter_map(|it| Some((it.node.region, it.state.lock().store.clone()?)))
            .collect();
        let (sender, passed) = mpsc::unbounded_channel();
        Ok(Self {
            epoch: store.raise_epoch().await?.into(),
            directory: Directory::new(store.addresses().await?).into(),
            berths: RwLock::new(
                berths.into_iter().map(|it| (it.node.name.clone(), it.into())).collect(),
            ),
            stores: Mutex::new(stores),
            passed: (sender, passed.into()),
            mirrors: RwLock::default(),
            enrolling: Default::default(),
            drives: Locks::default(),
            snapshots: Locks::default(),
            rereading: Semaphore::new(MOST_REREAD_AT_ONCE),
            changed: watch::Sender::new(()),
            garbage: Notify::new(),
            settings,
            region,
            store,
        })
    }

    pub fn berths(&self) -> Vec<Arc<Berth>> {
        self.berths.read().values().cloned().collect()
    }

    pub(super) fn berth(&self, name: &str) -> Result<Arc<Berth>, Error> {
        self.berths.read().get(name).cloned().ok_or_else(|| no_such("host", name))
    }

    /// One that is not known, as a single machine is until it has joined, can never be reached.
    pub(super) fn node(&self, name: &str) -> Arc<Node> {
        let unknown = |_| Node::there(name.into(), self.region).into();
        self.berth(name).map_or_else(unknown, |berth| berth.node.clone())
    }

    /// Whether it is given new work.
    pub(super) fn is_open(&self, node: &Node) -> bool {
        node.is_connected()
            && self.berth(&node.name).is_ok_and(|it| it.standing() == Standing::Active)
    }

    pub fn mirror(&self, id: &SandboxId) -> Option<Arc<Mirror>> {
        self.mirrors.read().get(id).cloned()
    }

    /// Of those that are connected.
    pub fn inventories(&self) -> Vec<Arc<Inventory>> {
        let berths = self.berths.read();
        let connected = berths.values().filter(|berth| berth.node.is_connected());
        connected.filter_map(|berth| berth.state.lock().inventory.clone()).collect()
    }

    pub(super) fn epoch(&self) -> u64 {
        self.epoch.load(Ordering::SeqCst)
    }

    pub(super) async fn raise_epoch(&self) -> store::Result<u64> {
        let epoch = self.store.raise_epoch().await?;
        self.epoch.fetch_max(epoch, Ordering::SeqCst);
        Ok(epoch)
    }

    pub fn order(&self, order: &Order) {
        self.berths
            .read()
            .values()
            .filter_map(|berth| berth.link())
            .for_each(|link| link.notify(order));
    }

    /// Returns once the hosts have carried out their orders, or should have.
    pub async fn catch_up(&self) {
        let connected =
            Vec::from_iter(self.berths().into_iter().filter(|berth| berth.node.is_connected()));
        let _ =
            timeout(PATIENCE_FOR_ORDERS, join_all(connected.iter().map(|it| it.node.catch_up())))
                .await;
    }

    /// Waits a while for the hosts to be such that `find` finds something.
    pub(super) async fn once_hosts_allow<T>(&self, find: impl Fn() -> Option<T>) -> Option<T> {
        let mut changes = self.changed.subscribe();
        let found = async {
            loop {
                if let Some(found) = find() {
                    return found;
                }
                let _ = changes.changed().await;
            }
        };
        timeout(PATIENCE_FOR_HOSTS, found).await.ok()
    }

    pub async fn catalogue(&self) -> Result<Catalogue, Error> {
        let gather = || {
            let (mut images, berths) = (BTreeMap::new(), self.berths.read());
            let reported = berths.values().filter_map(|berth| berth.state.lock().inventory.clone());
            for inventory in reported {
                for image in &inventory.platform_images {
                    if !images.contains_key(&image.name) {
                        images.insert(image.name.clone(), image.clone());
                    }
                }
            }
            (!images.is_empty()).then(|| Catalogue::Reported(images.into_values().collect()))
        };
        self.once_hosts_allow(gather).await.ok_or_else(no_host)
    }

    /// By rendezvous, among those that others can best have the result from. It has the project's
    /// uploads, so one that is only restarting is waited for.
    pub async fn workshop(&self, project: &ProjectId) -> Result<Arc<Node>, Error> {
        let choose = || {
            let rank = |berth: &Arc<Berth>| {
                let lot = blake3::hash(format!("{project} {}", berth.node.name).as_bytes());
                (berth.has_store(), berth.node.region == self.region, *lot.as_bytes())
            };
            let active = self.berths().into_iter().filter(|it| it.standing() == Standing::Active);
            Some(active.max_by_key(rank)?.node.clone())
        };
        self.once_hosts_allow(choose).await.ok_or_else(no_host)
    }

    /// The hosts to try, the best first.
    pub(super) fn place(&self, need: &Need) -> Vec<Arc<Node>> {
        // One that is late with its renewal is likely to be frozen or cut off.
        let lately = Tenure::now().saturating_sub(self.settings.lease.patience());
        let berths = self.berths.read();
        let open = Vec::from_iter(berths.values().filter_map(|berth| {
            let state = berth.state.lock();
            let is_open = state.row.standing == Standing::Active && state.seen_at?.0 >= lately;
            let inventory =
                state.inventory.clone().filter(|_| is_open && berth.node.is_connected())?;
            Some((&berth.node, inventory, state.store.is_some(), state.promised_bytes))
        }));
        let offers =
            Vec::from_iter(open.iter().map(|(node, inventory, has_store, promised_bytes)| Offer {
                name: &node.name,
                region: node.region,
                has_store: *has_store,
                inventory,
                promised_bytes: *promised_bytes,
            }));
        rank(need, &offers).into_iter().map(|at| open[at].0.clone()).collect()
    }

    /// The same, but if there are none and one in those regions is about to connect, it waits for that.
    pub async fn place_soon(&self, need: &Need<'_>) -> Vec<Arc<Node>> {
        let is_awaited = |berth: &Arc<Berth>| {
            need.regions.contains(&berth.node.region)
                && berth.standing() == Standing::Active
                && !berth.node.is_connected()
        };
        let place = || {
            Some(self.place(need))
                .filter(|nodes| !nodes.is_empty() || !self.berths().iter().any(is_awaited))
        };
        self.once_hosts_allow(place).await.unwrap_or_default()
    }

    /// Refuses unless this host, or with none any host, has an object store.
    pub fn check_for_checkpoints(&self, host: Option<&Node>) -> Result<(), Error> {
        let (can, whose) = match host {
            Some(host) => (self.berth(&host.name)?.has_store(), "the sandbox's host does not"),
            None => (self.berths.read().values().any(|it| it.has_store()), "none does"),
        };
        let message = format!("checkpoints need a host that has an --object-store, and {whose}");
        let refusal = Error::new(ErrorCode::CheckpointsUnavailable, message);
        can.then_some(()).ok_or(refusal.with_field("checkpoint"))
    }

    /// Counts memory against a host until its next inventory.
    pub fn promise(&self, node: &Node, memory_bytes: u64) {
        self.berth(&node.name)
            .iter()
            .for_each(|berth| berth.state.lock().promised_bytes += memory_bytes);
    }

    /// The VMM of a host, if it has said.
    pub fn vmm_of(&self, node: &Node) -> Option<String> {
        Some(self.berth(&node.name).ok()?.state.lock().inventory.as_ref()?.figures.vmm.clone())
    }
}

fn no_host() -> Error {
    Error::new(
        ErrorCode::NoCapacity,
        "no host is ready; the operator can see why with `glac hosts list`",
    )
}
