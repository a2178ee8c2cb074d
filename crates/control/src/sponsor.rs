//! Standing for an instance before its host: its seat in its account, and its meter in the ledger.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::future::BoxFuture;
use glac_cluster::{Flow, Taken, Ticket};
use glac_host::{News, Sponsor};
use glac_types::Error;
use parking_lot::Mutex;

use crate::ledger::Ledger;
use crate::store::SandboxRow;
use crate::suspension::Suspensions;
use crate::tenants::{Claimant, Tenants};
use crate::{Control, view};

/// Dropping it gives up its seat.
#[derive(Debug)]
struct Tab {
    claimant: Claimant,
    tenants: Arc<Mutex<Tenants>>,
    ledger: Arc<Ledger>,
    suspensions: Arc<Suspensions>,
}

/// What a sandbox is launched with.
pub(crate) struct Leave {
    pub sponsor: Arc<dyn Sponsor>,
    /// The room that was found for it, if it is new.
    pub ticket: Option<Ticket>,
    /// Keeps the snapshot that it is a fork of.
    pub source: Option<Arc<Flow<Taken, ()>>>,
    /// An earlier server had it, and it has not been deleted.
    pub is_to_carry_on: bool,
}

impl Control {
    /// For a sandbox that an earlier server recorded, and that may be running or not.
    pub(crate) fn leave_to_carry_on(&self, row: &SandboxRow, is_to_carry_on: bool) -> Leave {
        Leave { sponsor: Arc::new(self.tab(row)), ticket: None, source: None, is_to_carry_on }
    }

    /// Finds a seat for a new sandbox. That is given up if this is dropped.
    pub(crate) fn admit(&self, row: &SandboxRow) -> Result<Leave, Error> {
        let tab = self.tab(row);
        tab.seat()?;
        Ok(Leave { sponsor: Arc::new(tab), ticket: None, source: None, is_to_carry_on: false })
    }

    fn tab(&self, row: &SandboxRow) -> Tab {
        static CLAIMANTS: AtomicU64 = AtomicU64::new(0);
        let claimant = Claimant {
            number: CLAIMANTS.fetch_add(1, Ordering::Relaxed),
            sandbox: row.id.clone(),
            project: row.project.clone(),
            limits: view::limits(&row.settings),
        };
        Tab {
            claimant,
            tenants: self.tenants.clone(),
            ledger: self.ledger.clone(),
            suspensions: self.suspensions.clone(),
        }
    }
}

impl Tab {
    fn seat(&self) -> Result<(), Error> {
        self.suspensions.check(&self.claimant.sandbox)?;
        self.tenants.lock().seat(&self.claimant)
    }
}

impl Sponsor for Tab {
    fn admit(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(std::future::ready(self.seat()))
    }

    fn occupy(&self) {
        self.tenants.lock().force_seat(&self.claimant);
    }

    fn vacate(&self) {
        self.tenants.lock().unseat(&self.claimant);
    }

    fn hear(&self, news: News) {
        self.ledger.hear(&self.claimant.project, &self.claimant.sandbox, news);
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        self.vacate();
    }
}
