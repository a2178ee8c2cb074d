//! A host, as it answers [calls](crate::calls).

mod commands;
mod files;
mod images;
mod instances;
mod orders;
mod ports;
mod storage;

use std::any::Any;
use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use glac_host::{Host, Instance};
use glac_types::{Error, ErrorCode, SandboxId, random_bytes};
use parking_lot::Mutex;

use self::orders::Entrances;
use crate::calls::Hold;
use crate::member::{Relay, Uplink};

#[derive(Debug)]
pub struct Station {
    pub host: Host,
    /// Present in a cluster.
    uplink: Option<Arc<Uplink>>,
    held: Held,
    next_hold: AtomicU64,
    entrances: Entrances,
}

type Held = Arc<Mutex<HashMap<Hold, Arc<dyn Any + Send + Sync>>>>;

/// Ends a hold when it is dropped.
struct Holding(Hold, Held);

/// An instance that a call is at work on. The control plane is told how that has left it.
struct Attending {
    instance: Instance,
    relay: Option<Arc<Relay>>,
}

impl Station {
    /// For the control plane of the same process.
    pub fn new(host: Host) -> Arc<Self> {
        Self::with_uplink(host, None)
    }

    pub(crate) fn with_uplink(host: Host, uplink: Option<Arc<Uplink>>) -> Arc<Self> {
        // So that a number from before a restart means nothing.
        let first = u64::from_be_bytes(*random_bytes().first_chunk().expect("there are more"));
        let (held, entrances) = Default::default();
        Arc::new(Self { host, uplink, held, next_hold: first.into(), entrances })
    }

    fn hold(&self, it: Arc<impl Any + Send + Sync>) -> (Hold, Holding) {
        let hold = self.next_hold.fetch_add(1, Ordering::Relaxed);
        self.held.lock().insert(hold, it);
        (hold, Holding(hold, self.held.clone()))
    }

    fn held<T: Any + Send + Sync>(&self, hold: Hold) -> Result<Arc<T>, Error> {
        let held = self.held.lock().get(&hold).cloned();
        held.and_then(|it| it.downcast().ok()).ok_or_else(crate::wire::broken)
    }

    /// In a cluster it waits a while for a lease, and fails without one.
    async fn attend(&self, id: &SandboxId) -> Result<Attending, Error> {
        let mut relay = None;
        if let Some(uplink) = &self.uplink {
            uplink.leave_to_answer().await?;
            relay = Some(uplink.relay(id).ok_or_else(|| crate::member::moved(id))?);
        }
        let instance = self.host.instance(id);
        Ok(Attending {
            instance: instance.ok_or_else(|| Error::not_found("the sandbox has been deleted"))?,
            relay,
        })
    }

    /// Follows the making of something that instances will be placed by.
    async fn report_stock(&self) {
        if let Some(uplink) = &self.uplink {
            uplink.report_stock().await;
        }
    }

    fn uplink(&self) -> Result<&Arc<Uplink>, Error> {
        self.uplink
            .as_ref()
            .ok_or_else(|| Error::new(ErrorCode::Internal, "this host is in no cluster"))
    }
}

impl Drop for Holding {
    fn drop(&mut self) {
        let held = self.1.lock().remove(&self.0);
        drop(held);
    }
}

impl Deref for Attending {
    type Target = Instance;

    fn deref(&self) -> &Instance {
        &self.instance
    }
}

impl Drop for Attending {
    fn drop(&mut self) {
        self.relay.iter().for_each(|relay| relay.publish(&self.instance));
    }
}
