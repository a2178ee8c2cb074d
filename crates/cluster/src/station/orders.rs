//! Carrying out what every host is told, and the calls that concern the host itself.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use glac_host::{Entrance, Neighbour, internal};
use glac_types::{AppId, Error};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::Station;
use crate::talk::{self, Notice, Order};

/// How often the control plane is reminded of a connection that is waiting for a cube.
const KNOCK_EVERY: Duration = Duration::from_millis(250);

/// Each with the task that listens for knocks.
pub type Entrances = Mutex<HashMap<AppId, (Arc<Entrance>, AbortOnDropHandle<()>)>>;

impl Station {
    pub async fn obey(&self, order: Order) -> Result<(), Error> {
        let host = &self.host;
        match order {
            Order::KeepTemplate(id) => host.keep_template(id),
            Order::ReleaseTemplate(id) => host.release_template(&id),
            Order::ReleaseSnapshot(id) => host.release_snapshot(&id).await?,
            Order::RemoveImage(project, image, kept) => {
                host.remove_image(&project, &image, &kept).await?
            }
            Order::TrimLayers(project, kept) => host.trim_layers(&project, kept.iter())?,
            Order::PutNeighbour(it) => {
                let (put, remove) =
                    if self.is_abroad(&it) { (vec![it], vec![]) } else { (vec![], vec![it.id]) };
                host.network().change_neighbours(put, remove).await.map_err(internal)?;
            }
            Order::RemoveNeighbour(id) => {
                host.network().change_neighbours(vec![], vec![id]).await.map_err(internal)?
            }
            Order::Lead(entrance) => self.lead(entrance).await?,
            Order::TurnAway(id) => {
                self.entrances.lock().get(&id).iter().for_each(|it| it.0.turn_away())
            }
            Order::RemoveEntrance(id) => {
                self.entrances.lock().remove(&id);
                host.network().release(id.as_str()).await.map_err(internal)?;
            }
        }
        Ok(())
    }

    /// Puts these in place of all that it knew of the projects' networks.
    pub(crate) async fn learn(
        &self,
        mut neighbours: Vec<Neighbour>,
        entrances: Vec<talk::Entrance>,
    ) -> Result<(), Error> {
        let mut gone = Vec::from_iter(self.entrances.lock().keys().cloned());
        gone.retain(|id| entrances.iter().all(|it| it.id != *id));
        for id in gone {
            self.obey(Order::RemoveEntrance(id)).await?;
        }
        neighbours.retain(|it| self.is_abroad(it));
        self.host.network().set_neighbours(neighbours).await.map_err(internal)?;
        for entrance in entrances {
            self.lead(entrance).await?;
        }
        Ok(())
    }

    pub(crate) async fn catch_up(&self) -> Result<(), Error> {
        self.uplink()?.orders_done().await;
        Ok(())
    }

    pub(crate) async fn carry_on(&self) -> Result<(), Error> {
        let relays = self.uplink()?.relays();
        let instances =
            Vec::from_iter(relays.iter().filter_map(|relay| self.host.instance(&relay.id)));
        join_all(instances.iter().map(|it| it.wait_for(glac_host::Status::is_recovered))).await;
        self.host.carry_on();
        Ok(())
    }

    pub(crate) async fn enter_epoch(&self, epoch: u64) -> Result<(), Error> {
        self.uplink()?.enter_epoch(epoch).await;
        Ok(())
    }

    pub(crate) async fn set_draining(&self, is_draining: bool) -> Result<(), Error> {
        self.uplink().map(|uplink| uplink.set_draining(is_draining))
    }

    fn is_abroad(&self, neighbour: &Neighbour) -> bool {
        self.uplink.as_ref().is_some_and(|uplink| uplink.overlay != neighbour.host)
    }

    async fn lead(&self, it: talk::Entrance) -> Result<(), Error> {
        let known = self.entrances.lock().get(&it.id).map(|(entrance, _)| entrance.clone());
        let entrance = match known {
            Some(entrance) => entrance,
            None => {
                self.host.network().place_at(it.id.as_str(), it.address).await.map_err(internal)?;
                let entrance = Arc::new(self.host.entrance(&it.id, &it.project, &it.name));
                let (watched, uplink, id) =
                    (entrance.clone(), self.uplink()?.clone(), it.id.clone());
                let listener = AbortOnDropHandle::new(tokio::spawn(async move {
                    loop {
                        watched.wanted().await;
                        uplink.notify(&Notice::Knock(id.clone()));
                        tokio::time::sleep(KNOCK_EVERY).await;
                    }
                }));
                self.entrances.lock().insert(it.id, (entrance.clone(), listener));
                entrance
            }
        };
        match it.forward {
            Some(forward) => entrance.lead(forward).await,
            None => Ok(()),
        }
    }
}
