//! A host as an entry point. It answers for the links of its own instances, and passes all else on.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use glac_host::Visit;
use glac_types::{Error, SandboxId, Token};

use super::uplink::fenced;
use super::{Member, moved};
use crate::handles::Ports;
use crate::site::{PortOf, Site};
use crate::station::Station;
use crate::talk::{Door, Petition};
use crate::wire::Duplex;

impl Member {
    /// Where links are, once it has joined.
    pub fn site(&self) -> Option<Arc<Site>> {
        self.site.lock().clone()
    }

    /// Holds a request while there is no lease. `about` is the sandbox that it names, if it does.
    pub async fn let_in(&self, about: Option<&SandboxId>) -> Result<(), Error> {
        let ours = about.filter(|id| self.uplink.relay(id).is_some());
        self.uplink.leave_to_answer().await?;
        ours.filter(|id| self.uplink.relay(id).is_none() && !self.uplink.is_draining())
            .map_or(Ok(()), |id| Err(moved(id)))
    }

    /// Gives up on a request that it has let in, if its lease runs out first.
    pub async fn while_leased<T>(&self, request: impl Future<Output = T>) -> Result<T, Error> {
        tokio::select! {
            biased;
            () = self.uplink.fenced() => Err(fenced()),
            answer = request => Ok(answer),
        }
    }

    /// Whether it answers for a sandbox's links by itself. A boot is the control plane's to begin.
    pub fn answers_for(&self, id: &SandboxId) -> bool {
        let instance = self.station.get().and_then(|station| station.host.instance(id));
        instance.is_some_and(|it| it.has_memory())
            && self.uplink.relay(id).is_some()
            && !self.uplink.is_draining()
    }

    /// `None` if the sandbox is not here.
    pub fn is_public(&self, link: &PortOf) -> Option<bool> {
        Some(self.station.get()?.host.instance(&link.sandbox)?.is_public(link.port))
    }

    /// The ports of one of those once it runs, with how long that took if it had to be woken. It
    /// stays awake, and here, while the rest is held.
    pub async fn ports(
        &self,
        id: &SandboxId,
    ) -> Result<(Ports, Option<Duration>, impl Send + use<>), Error> {
        let instance = self.station.get().and_then(|station| station.host.instance(id));
        let (instance, relay) = instance.zip(self.uplink.relay(id)).ok_or_else(|| moved(id))?;
        let (entered, running) = (relay.enter().await, instance.running().await?);
        Ok((
            Ports::here(running.ports().clone(), Some(self.uplink.clone())),
            running.waking,
            (entered, running),
        ))
    }

    pub async fn admit_to_links(&self, id: &SandboxId, credential: &str) -> Result<Token, Error> {
        let petition = Petition::AdmitToLinks(id.clone(), credential.into());
        self.uplink.passage().await?.open(&petition).answer().await
    }

    /// A connection to the control plane, as if `from` had made it there.
    pub async fn pass(&self, from: IpAddr, door: Door) -> Result<Box<dyn Duplex>, Error> {
        self.uplink.passage().await?.open(&Petition::Pass(from, door)).into_duplex().await
    }

    /// Passes one on whole, until either side ends it.
    pub async fn pass_on(self: Arc<Self>, mut stream: impl Duplex, from: IpAddr, door: Door) {
        if let Ok(mut onward) = self.pass(from, door).await {
            let _ = tokio::io::copy_bidirectional(&mut stream, &mut onward).await;
        }
    }

    /// Passes on the connections that its guests make to keyed cubes.
    pub(super) async fn pass_visits_on(self: Arc<Self>, station: Arc<Station>) {
        loop {
            let Visit { stream, from, cube, port, turn } = station.host.next_visit().await;
            let Ok(cube) = cube.parse() else { continue };
            let passing = self.clone().pass_on(stream, from, Door::Cube(cube, port));
            tokio::spawn(async move {
                passing.await;
                drop(turn);
            });
        }
    }
}
