//! A cube's address on its project's network: the one host's, or an entry in the
//! [directory](super::directory) that every host of a cluster follows.

use std::sync::Arc;

use glac_cluster::talk::{self, Order};
use glac_host::Forward;
use glac_types::{AppId, Error, ProjectId};
use tokio::sync::watch;

use super::Cluster;
use crate::hosts::Hosts;

#[derive(Debug)]
pub enum Entrance {
    Here(glac_host::Entrance),
    Everywhere(Arc<Cluster>, AppId, watch::Sender<bool>),
}

impl Entrance {
    /// One that an earlier server had leads where it did. A new one has no name until it is led.
    pub(crate) fn open(
        hosts: &Hosts,
        id: &AppId,
        project: &ProjectId,
        name: &str,
    ) -> Result<Self, Error> {
        let cluster = match hosts {
            Hosts::One(_, station) => {
                return Ok(Self::Here(station.host.entrance(id, project, name)));
            }
            Hosts::Many(cluster) => cluster,
        };
        let (mut directory, knock) = (cluster.directory.lock(), watch::Sender::new(false));
        let (address, project) = (directory.address(id.as_str())?, project.clone());
        let entrance =
            talk::Entrance { id: id.clone(), project, name: name.into(), address, forward: None };
        directory.entrances.insert(id.clone(), (entrance, knock.clone()));
        Ok(Self::Everywhere(cluster.clone(), id.clone(), knock))
    }

    /// Connections that are open stay where they are.
    pub async fn lead(&self, forward: Forward) -> Result<(), Error> {
        let (cluster, id, knock) = match self {
            Self::Here(entrance) => return entrance.lead(forward).await,
            Self::Everywhere(cluster, id, knock) => (cluster, id, knock),
        };
        cluster.record_address(id.as_str()).await?;
        let is_open = forward != Forward::To(Vec::new());
        if let Some((entrance, _)) = cluster.directory.lock().entrances.get_mut(id) {
            entrance.forward = Some(forward);
            cluster.order(&Order::Lead(entrance.clone()));
        }
        cluster.catch_up().await;
        if is_open {
            knock.send_replace(false);
        }
        Ok(())
    }

    /// Whether a connection is waiting for it to lead somewhere.
    pub fn is_wanted(&self) -> bool {
        match self {
            Self::Here(entrance) => entrance.is_wanted(),
            Self::Everywhere(.., knock) => *knock.borrow(),
        }
    }

    pub async fn wanted(&self) {
        match self {
            Self::Here(entrance) => entrance.wanted().await,
            Self::Everywhere(.., knock) => drop(knock.subscribe().wait_for(|is| *is).await),
        }
    }

    /// Those who still want it will try again.
    pub fn turn_away(&self) {
        match self {
            Self::Here(entrance) => entrance.turn_away(),
            Self::Everywhere(cluster, id, knock) => {
                cluster.order(&Order::TurnAway(id.clone()));
                knock.send_replace(false);
            }
        }
    }

    pub async fn remove(&self) -> Result<(), Error> {
        let (cluster, id) = match self {
            Self::Here(entrance) => return entrance.remove().await,
            Self::Everywhere(cluster, id, _) => (cluster, id),
        };
        {
            let mut directory = cluster.directory.lock();
            directory.entrances.remove(id);
            cluster.order(&Order::RemoveEntrance(id.clone()));
        }
        cluster.unlist(id.as_str()).await;
        Ok(())
    }
}
