//! Calls about an instance as a whole.

use std::sync::Arc;
use std::time::Duration;

use glac_host::{
    Backing, Booking, Instance, InstanceSpec, Mount, Origin, Reservation, Sponsor, Status,
};
use glac_types::{Cause, Error, Region, Sample, SandboxId, SleepTier, StopRequest};
use parking_lot::Mutex;

use super::Station;
use crate::calls::{Flow, Launch, Roused, Taken, Ticket};

/// What a ticket holds, until it is used.
type Booked = Mutex<Option<(Booking, Option<Reservation>)>>;

impl Station {
    pub(crate) async fn book(
        &self,
        memory_bytes: u64,
        origin: Option<Origin>,
        takes_a_spare: bool,
    ) -> Result<Ticket, Error> {
        let origin =
            origin.map(|origin| self.host.hold(self.own_origin(origin)).usable()).transpose()?;
        let booking = self.host.book(memory_bytes)?;
        let spare = origin.as_ref().filter(|_| takes_a_spare).and_then(|it| self.host.reserve(it));
        let id = spare.as_ref().map(|spare| spare.id().clone());
        let (hold, holding) = self.hold(Arc::new(Booked::new(Some((booking, spare)))));
        Ok(Flow::holding((hold, id), (holding, origin)))
    }

    /// Gives an instance its owner, who answers to this sponsor.
    pub fn launch_for(&self, launch: Launch, sponsor: Arc<dyn Sponsor>) -> Instance {
        let Launch { spec, origin, ticket, is_to_carry_on, moved, .. } = launch;
        let booked = ticket.and_then(|hold| self.held::<Booked>(hold).ok()?.lock().take());
        let (booking, spare) = booked.unzip();
        let backing = Backing { sponsor, booking, is_to_carry_on, moved };
        self.host.launch(spec, self.own_origin(origin), spare.flatten(), backing)
    }

    /// It may have been launched already, for an earlier link.
    pub(crate) async fn launch(&self, launch: Box<Launch>) -> Result<(), Error> {
        let (uplink, id) = (self.uplink()?, launch.spec.id.clone());
        let epoch = launch.moved.as_ref().map(|moved| moved.epoch);
        if uplink.relay(&id).is_some_and(|relay| relay.epoch != epoch) {
            // It has been elsewhere since.
            self.evict(id.clone()).await?;
        }
        if let Some((relay, instance)) = uplink.relay(&id).zip(self.host.instance(&id)) {
            relay.begin_anew(&instance);
            instance.revise(launch.spec.clone());
            return enforce(&instance, launch.spec).await;
        }
        self.host.expect(&launch.spec, launch.address).await?;
        let relay = uplink.add_relay(id, epoch);
        relay.follow(self.launch_for(*launch, relay.clone()));
        Ok(())
    }

    pub(crate) async fn remove(&self, id: SandboxId, stop: StopRequest) -> Result<(), Error> {
        self.host.remove(&id, stop).await?;
        self.uplink.iter().for_each(|uplink| uplink.remove_relay(&id));
        Ok(())
    }

    pub(crate) async fn status(&self, id: SandboxId) -> Result<Status, Error> {
        Ok(self.attend(&id).await?.status())
    }

    pub(crate) async fn samples(&self, id: SandboxId) -> Result<Vec<Sample>, Error> {
        Ok(self.attend(&id).await?.samples())
    }

    pub(crate) async fn rouse(&self, id: SandboxId) -> Result<Flow<Roused, ()>, Error> {
        let running = self.attend(&id).await?.running().await?;
        let (waking, sleeps) = (running.waking, running.ports().sleeps());
        let (hold, holding) = self.hold(Arc::new(running));
        Ok(Flow::holding(Roused { hold, waking, sleeps }, holding))
    }

    pub(crate) async fn sleep(
        &self,
        id: SandboxId,
        tier: SleepTier,
        cause: Cause,
    ) -> Result<Status, Error> {
        self.attend(&id).await?.sleep(tier, cause).await
    }

    pub(crate) async fn overslept(
        &self,
        id: SandboxId,
        otherwise: Option<Duration>,
    ) -> Result<bool, Error> {
        Ok(self.attend(&id).await?.overslept(otherwise).await.is_some())
    }

    pub(crate) async fn revise(&self, spec: InstanceSpec) -> Result<(), Error> {
        self.attend(&spec.id).await.map(|instance| instance.revise(spec))
    }

    pub(crate) async fn enforce(&self, spec: InstanceSpec) -> Result<(), Error> {
        enforce(&*self.attend(&spec.id).await?, spec).await
    }

    pub(crate) async fn restart(&self, spec: InstanceSpec, origin: Origin) -> Result<(), Error> {
        let instance = self.attend(&spec.id).await?;
        instance.revise(spec);
        instance.restart(self.host.hold(self.own_origin(origin))).await
    }

    pub(crate) async fn flush(&self, id: SandboxId) -> Result<(), Error> {
        self.attend(&id).await?.flush().await;
        Ok(())
    }

    pub(crate) async fn grow_disk(&self, id: SandboxId, bytes: u64) -> Result<(), Error> {
        self.attend(&id).await?.grow_disk(bytes).await
    }

    pub(crate) async fn refit_drives(&self, id: SandboxId) -> Result<(), Error> {
        self.attend(&id).await?.refit_drives().await
    }

    pub(crate) async fn has_visitors(&self, id: SandboxId) -> Result<bool, Error> {
        Ok(self.attend(&id).await?.has_visitors().await)
    }

    pub(crate) async fn take_snapshot(
        &self,
        id: SandboxId,
        is_kept: bool,
    ) -> Result<Flow<Taken, ()>, Error> {
        let instance = self.attend(&id).await?;
        if is_kept {
            // Before the flush, at which a guest with nowhere to write would be paused.
            self.host.check_room()?;
            instance.flush().await;
        }
        let glac_host::Taken { snapshot, pause, memory_bytes } =
            self.host.take_snapshot(&instance).await?;
        if is_kept {
            if let Err(error) = self.host.share_snapshot(&snapshot).await {
                let _ = self.host.release_snapshot(&snapshot.id).await;
                return Err(error);
            }
            self.host.keep_snapshot(snapshot.clone());
            self.report_stock().await;
        }
        let (id, image_digest) = (snapshot.id.clone(), snapshot.image.digest.clone());
        Ok(Flow::holding(Taken { id, image_digest, pause, memory_bytes }, snapshot))
    }

    pub(crate) async fn hand_over(&self, id: SandboxId) -> Result<(), Error> {
        let instance = self.attend(&id).await?;
        // It would be refused its first start too.
        instance.wait_for(|now| now.status != glac_types::SandboxStatus::Starting).await;
        if let Some(relay) = &instance.relay {
            relay.seal().await;
        }
        self.host.hand_over(&instance).await
    }

    pub(crate) async fn evict(&self, id: SandboxId) -> Result<(), Error> {
        self.uplink()?.remove_relay(&id);
        self.host.evict(&id).await
    }

    pub(crate) async fn erase_for_another(
        &self,
        id: SandboxId,
        mounts: Vec<Mount>,
        regions: Vec<Region>,
    ) -> Result<(), Error> {
        self.host.erase_for_another(&id, &mounts, &regions).await
    }

    fn own_origin(&self, mut origin: Origin) -> Origin {
        if let Origin::Template(recipe) = &mut origin {
            self.make_own(&mut recipe.image);
        }
        origin
    }
}

async fn enforce(instance: &Instance, spec: InstanceSpec) -> Result<(), Error> {
    instance.set_sleep_rules(spec.generation, spec.sleep);
    instance.set_checkpoints(spec.generation, spec.checkpoint_every).await?;
    instance.enforce(spec.generation, spec.policy).await
}
