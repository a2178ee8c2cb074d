//! Standing for an instance before its host: its seat in its account, and its meter in the ledger.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use glac_host::{Backing, News, Sponsor};
use glac_types::Error;
use parking_lot::Mutex;

use crate::ledger::Ledger;
use crate::store::SandboxRow;
use crate::tenants::{Claimant, Tenants};
use crate::{Control, view};

/// Dropping it gives up its seat.
#[derive(Debug)]
struct Tab {
    claimant: Claimant,
    tenants: Arc<Mutex<Tenants>>,
    ledger: Arc<Ledger>,
}

impl Control {
    /// For a sandbox that an earlier server recorded, and that may be running or not.
    pub(crate) fn backing(&self, row: &SandboxRow) -> Backing {
        static CLAIMANTS: AtomicU64 = AtomicU64::new(0);
        let claimant = Claimant {
            number: CLAIMANTS.fetch_add(1, Ordering::Relaxed),
            sandbox: row.id.clone(),
            project: row.project.clone(),
            limits: view::limits(&row.settings),
        };
        let tab = Tab { claimant, tenants: self.tenants.clone(), ledger: self.ledger.clone() };
        Backing { sponsor: Arc::new(tab), booking: None, is_to_carry_on: false }
    }

    /// Finds seats and room for all of these new sandboxes, or for none.
    pub(crate) fn admit(
        &self,
        rows: Vec<SandboxRow>,
    ) -> Result<(Vec<SandboxRow>, Vec<Backing>), Error> {
        let mut backings = Vec::from_iter(rows.iter().map(|row| self.backing(row)));
        backings.iter().try_for_each(|backing| backing.sponsor.admit())?;
        for (row, backing) in rows.iter().zip(&mut backings) {
            backing.booking = Some(self.host.book(view::limits(&row.settings).memory_bytes)?);
        }
        Ok((rows, backings))
    }
}

impl Sponsor for Tab {
    fn admit(&self) -> Result<(), Error> {
        self.tenants.lock().seat(&self.claimant)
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
