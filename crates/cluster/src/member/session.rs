//! One link of a host's, from dialling it to its end.

use std::sync::Arc;
use std::time::Duration;

use glac_host::{Host, Inventory, Tenure, Wanted};
use glac_types::{Error, ErrorCode};
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::Member;
use crate::calls;
use crate::lease::Lease;
use crate::station::Station;
use crate::talk::{Grant, Hello, Order, Petition, Renewal, VERSION, Welcome};
use crate::wire::{Incoming, Link, Side, decode, dial, encode};

const PATIENCE_FOR_WELCOME: Duration = Duration::from_secs(10);

/// A lease is renewed without an inventory rather than late.
const PATIENCE_FOR_INVENTORY: Duration = Duration::from_millis(200);

pub enum Ending {
    Setback(Error),
    /// The host itself could not take up this lease.
    Unfit(Error, Lease),
    Fatal(anyhow::Error),
}

impl From<Error> for Ending {
    fn from(error: Error) -> Self {
        Self::Setback(error)
    }
}

impl Member {
    pub(super) async fn converse(self: &Arc<Self>) -> Ending {
        let stream = match dial(&self.settings.urls, &self.settings.key).await {
            Ok(stream) => stream,
            Err(error) => return error.into(),
        };
        let ((orders, ordered), member) = (mpsc::unbounded_channel(), self.clone());
        let link = Link::start(stream, Side::Host, move |link, incoming| match incoming {
            Incoming::Notice(bytes) => {
                member.uplink.orders.send_modify(|left| *left += 1);
                let _ = orders.send(decode(&bytes));
            }
            Incoming::Channel(_, channel) => {
                let (member, link) = (member.clone(), link.clone());
                tokio::spawn(async move {
                    // A call may overtake the grant that has let the control plane make it.
                    let mut standing = member.uplink.standing.subscribe();
                    let is_granted = |now: &super::uplink::Standing| {
                        now.link.as_ref().is_some_and(|it| Arc::ptr_eq(it, &link))
                    };
                    let granted =
                        channel.sender.unless_reset(standing.wait_for(is_granted)).await.is_some();
                    if let Some(station) = member.station.get().filter(|_| granted) {
                        calls::serve(station.clone(), channel).await;
                    }
                });
            }
        });
        self.uplink.orders.send_replace(0);
        let Err(ending) = self.attend(&link, ordered).await;
        link.close();
        ending
    }

    async fn attend(
        self: &Arc<Self>,
        link: &Arc<Link>,
        mut orders: mpsc::UnboundedReceiver<Result<Order, Error>>,
    ) -> Result<std::convert::Infallible, Ending> {
        let welcome = timeout(PATIENCE_FOR_WELCOME, self.join(link)).await.map_err(|_| silent())?;
        let Welcome { lease, site, wanted, neighbours, entrances } = welcome?;
        *self.site.lock() = Some(site.into());
        let (ready, is_ready) = watch::channel(false);
        let renewals =
            AbortOnDropHandle::new(tokio::spawn(self.clone().renew(link.clone(), lease, is_ready)));
        let images = wanted.images.clone();
        let station = self.keep_only(wanted, lease).await?;
        if let Err(error) = station.learn(neighbours, entrances).await {
            tracing::error!("learning of the projects' networks: {error}");
        }
        ready.send_replace(true);
        self.uplink.nudge.notify_one();
        tracing::info!("it has joined the cluster as {:?}", self.settings.name);

        let _sharing = AbortOnDropHandle::new(tokio::spawn(
            self.clone().share_images(station.clone(), images),
        ));
        while let Some(order) = orders.recv().await {
            if let Err(error) = async { station.obey(order?).await }.await {
                tracing::warn!("carrying out an order: {error}");
            }
            self.uplink.orders.send_modify(|left| *left = left.saturating_sub(1));
        }
        self.uplink.nudge.notify_one();
        Err(renewals.await.unwrap_or_else(|error| Ending::Fatal(error.into())))
    }

    async fn join(&self, link: &Arc<Link>) -> Result<Welcome, Error> {
        let membership = self.membership.lock().clone();
        let hello = Hello {
            name: self.settings.name.clone(),
            region: self.settings.region,
            overlay: self.settings.overlay,
            store: self.store.clone(),
            identity: membership.identity,
            installation: membership.installation,
            was_alone: membership.was_alone,
        };
        let channel = link.open(&Petition::Join { version: VERSION });
        // If it is refused at once, the answer says why.
        let _ = channel.sender.send(encode(&hello)).await;
        channel.answer().await
    }

    /// Opens the host's folder if this is its first link.
    async fn keep_only(
        self: &Arc<Self>,
        wanted: Wanted,
        lease: Lease,
    ) -> Result<Arc<Station>, Ending> {
        if let Some(station) = self.station.get() {
            let mut relays = self.uplink.relays();
            relays.retain(|relay| !wanted.sandboxes.contains(&relay.id));
            relays.iter().for_each(|relay| self.uplink.remove_relay(&relay.id));
            station.host.retain(&wanted).await.map_err(|error| Ending::Unfit(error, lease))?;
            return Ok(station.clone());
        }
        let config = self.config.lock().take().expect("it is taken once, or the server ends");
        let membership = {
            let mut membership = self.membership.lock();
            membership.installation = Some(wanted.installation.clone());
            membership.clone()
        };
        membership.write(&self.dir).map_err(Ending::Fatal)?;
        let host = Host::open(config, wanted).await.map_err(Ending::Fatal)?;
        let station =
            self.station.get_or_init(|| Station::with_uplink(host, Some(self.uplink.clone())));
        self.begin_rounds(station);
        Ok(station.clone())
    }

    /// Shares what it alone has, which after the first time is nothing.
    async fn share_images(
        self: Arc<Self>,
        station: Arc<Station>,
        images: Vec<(glac_types::ProjectId, glac_host::RootImage)>,
    ) {
        while self.uplink.link().is_none() || station.host.share_all(&images).await.is_err() {
            sleep(Duration::from_secs(1)).await;
        }
    }

    /// Ends the link if the lease cannot be renewed by it.
    async fn renew(
        self: Arc<Self>,
        link: Arc<Link>,
        lease: Lease,
        is_ready: watch::Receiver<bool>,
    ) -> Ending {
        let ending = loop {
            let is_ready = *is_ready.borrow();
            if let Err(ending) = self.renew_once(&link, lease, is_ready).await {
                break ending;
            }
            let _ = timeout(lease.renew_every(), self.uplink.nudge.notified()).await;
        };
        link.close();
        ending
    }

    async fn renew_once(
        &self,
        link: &Arc<Link>,
        lease: Lease,
        is_ready: bool,
    ) -> Result<(), Ending> {
        let station = self.station.get().filter(|_| is_ready);
        let renewal =
            Renewal { is_ready, inventory: inventory(station, self.uplink.link().is_none()).await };
        let (asked_at, channel) = (Tenure::now(), link.open(&Petition::Renew));
        let ask = async {
            channel.sender.send(encode(&renewal)).await?;
            channel.answer().await
        };
        let Grant { epoch, mut stores } =
            timeout(lease.patience(), ask).await.map_err(|_| silent())??;
        let Some(station) = station else { return Ok(()) };
        stores.remove(&self.settings.region);
        station.host.set_stores_abroad(stores);
        let tenure = Tenure { epoch, until: lease.held_until(asked_at) };
        self.fence
            .grant(tenure)
            .map_err(|error| Ending::Unfit(glac_host::internal(error), lease))?;
        self.uplink.standing.send_modify(|now| {
            (now.link, now.tenure, now.setback) = (Some(link.clone()), tenure, None)
        });
        Ok(())
    }
}

/// The first by a link is waited for, since nothing is placed on a host without one.
async fn inventory(station: Option<&Arc<Station>>, is_first: bool) -> Option<Inventory> {
    let patience = if is_first { 5 * PATIENCE_FOR_INVENTORY } else { PATIENCE_FOR_INVENTORY };
    timeout(patience, station?.host.inventory()).await.ok()?.ok()
}

fn silent() -> Error {
    Error::new(ErrorCode::NodeUnavailable, "the control plane does not answer")
}
