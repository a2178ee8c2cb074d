//! Keeping sandboxes asleep from their `suspend_at` on. Each is refused its seat, so calls, links,
//! timers and packets all meet one check.

use std::collections::HashMap;

use glac_types::{Cause, Error, ErrorCode, SandboxId, SleepTier, Timestamp};
use parking_lot::Mutex;

use crate::Control;
use crate::store::SandboxRow;

/// Of those that have ever had a time, each with the generation that last said what it is.
#[derive(Debug, Default)]
pub struct Suspensions(Mutex<HashMap<SandboxId, (i64, Option<Timestamp>)>>);

impl Suspensions {
    pub fn follow(&self, SandboxRow { id, generation, settings, .. }: &SandboxRow) {
        let mut all = self.0.lock();
        if all.get(id).map_or(settings.suspend_at.is_some(), |(known, _)| known < generation) {
            all.insert(id.clone(), (*generation, settings.suspend_at));
        }
    }

    pub fn forget(&self, id: &SandboxId) {
        self.0.lock().remove(id);
    }

    pub fn check(&self, id: &SandboxId) -> Result<(), Error> {
        let at = self.0.lock().get(id).and_then(|(_, at)| *at);
        at.filter(|at| *at <= Timestamp::now()).map_or(Ok(()), |at| {
            let message = format!(
                "{id} has been suspended since {at:.0}; change its `suspend_at` to let it wake"
            );
            Err(Error::new(ErrorCode::Suspended, message))
        })
    }
}

impl Control {
    /// Saves those whose time has come. A host logs a failure, and is told again.
    pub(crate) fn enforce_suspensions(&self) {
        let due =
            self.ledger.live(None).into_iter().filter(|id| self.suspensions.check(id).is_err());
        for instance in due.filter_map(|id| self.hosts.instance(&id)) {
            tokio::spawn(async move { instance.sleep(SleepTier::Saved, Cause::Suspension).await });
        }
    }
}
