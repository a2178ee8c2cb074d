//! How a host stands with the control plane: its link, its lease, and the instances that it has for it.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use glac_host::Tenure;
use glac_types::{Error, ErrorCode, SandboxId};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::Relay;
use crate::talk::{Notice, Petition};
use crate::wire::Link;

/// How long a request waits for a lease that has run out to be granted again.
const HOLD_FOR: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub struct Uplink {
    pub overlay: SocketAddr,
    pub(super) standing: watch::Sender<Standing>,
    /// Rung to renew the lease now.
    pub(super) nudge: Notify,
    /// How many orders have yet to be carried out.
    pub(super) orders: watch::Sender<usize>,
    relays: Mutex<HashMap<SandboxId, Arc<Relay>>>,
    is_draining: AtomicBool,
}

#[derive(Debug, Clone)]
pub(super) struct Standing {
    /// From when it has been granted a lease by this link.
    pub link: Option<Arc<Link>>,
    pub tenure: Tenure,
    /// Why it has no link.
    pub setback: Option<Error>,
}

pub fn moved(id: &SandboxId) -> Error {
    Error::new(ErrorCode::Moved, format!("{id} has moved to another host; send the request again"))
}

pub(super) fn fenced() -> Error {
    let message = "this host has no lease from the control plane, and answers for nothing until it \
                   has; try again, or use another entry point";
    Error::new(ErrorCode::Fenced, message)
}

impl Uplink {
    pub(super) fn new(overlay: SocketAddr) -> Self {
        let tenure = Tenure { epoch: 0, until: Duration::ZERO };
        let standing = watch::Sender::new(Standing { link: None, tenure, setback: None });
        let (nudge, orders, relays, is_draining) = Default::default();
        Self { overlay, standing, nudge, orders, relays, is_draining }
    }

    pub fn has_lease(&self) -> bool {
        !self.standing.borrow().tenure.left().is_zero()
    }

    /// Returns at once if it has a lease, and otherwise waits a while for one.
    pub async fn leave_to_answer(&self) -> Result<(), Error> {
        if self.has_lease() {
            return Ok(());
        }
        let mut standing = self.standing.subscribe();
        let granted = standing.wait_for(|now| !now.tenure.left().is_zero());
        timeout(HOLD_FOR, granted).await.map(drop).map_err(|_| fenced())
    }

    /// Resolves when it has no lease.
    pub async fn fenced(&self) {
        while self.has_lease() {
            let left = self.standing.borrow().tenure.left();
            sleep(left).await;
        }
    }

    pub fn link(&self) -> Option<Arc<Link>> {
        self.standing.borrow().link.clone().filter(|link| !link.is_closed())
    }

    /// Waits for a link for as long as the lease lasts, unless only a standby is to be had.
    pub async fn passage(&self) -> Result<Arc<Link>, Error> {
        let mut standing = self.standing.subscribe();
        loop {
            self.leave_to_answer().await?;
            let Standing { tenure, setback, .. } = standing.borrow_and_update().clone();
            match (self.link(), setback) {
                (Some(link), _) => return Ok(link),
                (None, Some(error)) if error.code == ErrorCode::Standby => return Err(error),
                (None, _) => drop(timeout(tenure.left(), standing.changed()).await),
            }
        }
    }

    /// Asks until a control plane has answered.
    pub async fn insist<T: DeserializeOwned>(&self, petition: &Petition) -> Result<T, Error> {
        loop {
            if let Some(link) = self.link() {
                match link.open(petition).answer().await {
                    Err(_) if link.is_closed() => {}
                    answer => return answer,
                }
            }
            sleep(Duration::from_millis(200)).await;
        }
    }

    /// Says whether there was a link to send it by.
    pub fn notify(&self, notice: &Notice) -> bool {
        self.link().inspect(|link| link.notify(notice)).is_some()
    }

    pub async fn enter_epoch(&self, epoch: u64) {
        if self.standing.borrow().tenure.epoch < epoch {
            self.nudge.notify_one();
            drop(self.standing.subscribe().wait_for(|now| now.tenure.epoch >= epoch).await);
        }
    }

    /// Waits a while for the control plane to have an inventory of after this instant.
    pub async fn report_stock(&self) {
        let mut standing = self.standing.subscribe();
        // The first may have been on its way already.
        for _ in 0..2 {
            self.nudge.notify_one();
            drop(timeout(HOLD_FOR, standing.changed()).await);
        }
    }

    pub async fn orders_done(&self) {
        drop(self.orders.subscribe().wait_for(|left| *left == 0).await);
    }

    pub fn is_draining(&self) -> bool {
        self.is_draining.load(Ordering::Relaxed)
    }

    pub fn set_draining(&self, is_draining: bool) {
        self.is_draining.store(is_draining, Ordering::Relaxed);
    }

    pub fn relay(&self, id: &SandboxId) -> Option<Arc<Relay>> {
        self.relays.lock().get(id).cloned()
    }

    pub fn relays(&self) -> Vec<Arc<Relay>> {
        self.relays.lock().values().cloned().collect()
    }

    pub fn add_relay(self: &Arc<Self>, id: SandboxId, epoch: Option<u64>) -> Arc<Relay> {
        let relay = Arc::new(Relay::new(id.clone(), epoch, self.clone()));
        self.relays.lock().insert(id, relay.clone());
        relay
    }

    /// The control plane hears no more of it.
    pub fn remove_relay(&self, id: &SandboxId) {
        let relay = self.relays.lock().remove(id);
        relay.iter().for_each(|relay| relay.end());
    }
}
