//! An instance's sponsor on a host of a cluster. It passes all on to the real one, and while there
//! is no link, keeps what the next control plane must hear.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use glac_host::{Arrival, Holding, Instance, News, Reading, Sponsor, State, Status};
use glac_types::{Cause, Error, SandboxId};
use parking_lot::Mutex;
use tokio::sync::{OwnedRwLockReadGuard, RwLock};
use tokio::time::timeout;

use super::uplink::{Uplink, fenced, moved};
use crate::talk::{Notice, Petition};

const MOST_UNSENT: usize = 64;

/// A control plane that takes longer than this is not waited for. It is told afterwards.
const PATIENCE_FOR_SEAT: Duration = Duration::from_secs(1);

/// How long a drain waits for the requests that this host has let in by itself.
const PATIENCE_FOR_REQUESTS: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub struct Relay {
    pub id: SandboxId,
    /// That of the move which brought it here.
    pub epoch: Option<u64>,
    uplink: Arc<Uplink>,
    /// Held while a notice is sent, which keeps them in order.
    known: Mutex<Known>,
    requests: Arc<RwLock<()>>,
}

#[derive(Debug, Default)]
struct Known {
    seat: Seat,
    /// It is being handed over, and must not wake.
    is_sealed: bool,
    has_ended: bool,
    status: Option<Status>,
    weight: Option<Reading>,
    arrival: Option<Arrival>,
    unsent: Vec<News>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Seat {
    /// The control plane may be keeping one for it.
    #[default]
    InDoubt,
    Taken,
    Vacant,
}

impl Relay {
    pub(super) fn new(id: SandboxId, epoch: Option<u64>, uplink: Arc<Uplink>) -> Self {
        Self { id, epoch, uplink, known: Mutex::default(), requests: Arc::default() }
    }

    /// Passes on each change of its status from now on.
    pub fn follow(self: &Arc<Self>, instance: Instance) {
        let (relay, mut statuses) = (self.clone(), instance.statuses());
        self.publish(&instance);
        tokio::spawn(async move {
            while statuses.changed().await.is_ok() {
                relay.publish(&instance);
            }
        });
    }

    pub fn publish(&self, instance: &Instance) {
        let mut known = self.known.lock();
        let status = instance.status();
        if known.status.as_ref() != Some(&status)
            && self.tell(&known, Notice::Status(self.id.clone(), status.clone().into()))
        {
            known.status = Some(status);
        }
    }

    /// Whether it has a VM, which is to be read now and then.
    pub(super) fn has_vm(&self) -> bool {
        self.known
            .lock()
            .arrival
            .is_some_and(|it| matches!(it.state, State::Running | State::Paused))
    }

    /// Tells a control plane that may know nothing of it how it stands.
    pub fn begin_anew(&self, instance: &Instance) {
        let mut known = self.known.lock();
        (known.is_sealed, known.status) = (false, None);
        let last = known.arrival.map(|it| News::Reached(Arrival { cause: Cause::Recovery, ..it }));
        for news in std::mem::take(&mut known.unsent)
            .into_iter()
            .chain(known.weight.map(News::Reading))
            .chain(last)
        {
            self.tell(&known, Notice::News(self.id.clone(), news));
        }
        self.tell(&known, Notice::Seat(self.id.clone(), known.seat == Seat::Taken));
        drop(known);
        self.publish(instance);
    }

    pub async fn seal(&self) {
        let _finished = timeout(PATIENCE_FOR_REQUESTS, self.requests.write()).await;
        self.known.lock().is_sealed = true;
    }

    /// Counts a request that the control plane knows nothing of.
    pub(super) async fn enter(&self) -> OwnedRwLockReadGuard<()> {
        self.requests.clone().read_owned().await
    }

    pub(super) fn end(&self) {
        self.known.lock().has_ended = true;
    }

    fn tell(&self, known: &Known, notice: Notice) -> bool {
        !known.has_ended && self.uplink.notify(&notice)
    }

    fn set_seat(&self, seat: Seat) {
        let mut known = self.known.lock();
        if std::mem::replace(&mut known.seat, seat) != seat {
            self.tell(&known, Notice::Seat(self.id.clone(), seat == Seat::Taken));
        }
    }

    async fn ask_for_seat(&self) -> Result<(), Error> {
        let question = {
            let mut known = self.known.lock();
            if known.is_sealed || known.has_ended {
                return Err(moved(&self.id));
            }
            self.uplink.has_lease().then_some(()).ok_or_else(fenced)?;
            if known.seat == Seat::Taken {
                return Ok(());
            }
            known.seat = Seat::InDoubt;
            self.uplink.link().map(|link| (link.open(&Petition::Admit(self.id.clone())), link))
        };
        if let Some((channel, link)) = question
            && let Ok(Err(refusal)) = timeout(PATIENCE_FOR_SEAT, channel.answer::<()>()).await
            && !link.is_closed()
        {
            return Err(refusal);
        }
        self.occupy();
        Ok(())
    }
}

impl Sponsor for Relay {
    fn admit(&self) -> BoxFuture<'_, Result<(), Error>> {
        self.ask_for_seat().boxed()
    }

    fn occupy(&self) {
        self.set_seat(Seat::Taken);
    }

    fn vacate(&self) {
        self.set_seat(Seat::Vacant);
    }

    fn hear(&self, news: News) {
        let mut known = self.known.lock();
        let is_sent = self.tell(&known, Notice::News(self.id.clone(), news.clone()));
        match news {
            // A reading is a total, so the next makes up for any that is lost.
            News::Reading(reading) => {
                known.weight = matches!(reading.holding, Holding::Bytes(_)).then_some(reading);
                return;
            }
            News::Reached(arrival) => known.arrival = Some(arrival),
            _ => {}
        }
        if !is_sent && known.unsent.len() < MOST_UNSENT {
            known.unsent.push(news);
        }
    }
}
