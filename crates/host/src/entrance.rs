//! A cube's address on its project's network.

use std::sync::Arc;

use glac_net::{Forward, Member, Network, Place, Policy, Visit};
use glac_types::{AppId, Error, ProjectId};

use crate::Host;
use crate::error::internal;

/// It stays while the cube's instances come and go.
#[derive(Debug)]
pub struct Entrance {
    id: AppId,
    member: Member,
    network: Arc<Network>,
    place: Arc<Place>,
}

impl Host {
    /// One that an earlier server had leads where it did. A new one has no name until it is led.
    pub fn entrance(&self, id: &AppId, project: &ProjectId, name: &str) -> Entrance {
        let network = self.shared.network.clone();
        let place = network.place(id.as_str());
        place.porter().stand_in(None);
        let (project, name) = (project.clone(), Some(name.to_owned()));
        Entrance {
            id: id.clone(),
            member: Member { project, cube: name.clone(), name },
            network,
            place,
        }
    }

    /// The next connection to an entrance that leads to the router.
    pub async fn next_visit(&self) -> Visit {
        self.shared.network.next_visit().await
    }
}

impl Entrance {
    /// Connections that are open stay where they are.
    pub async fn lead(&self, forward: Forward) -> Result<(), Error> {
        let is_open = forward != Forward::To(Vec::new());
        let member = Some(self.member.clone());
        self.place.want(0, Policy { member, forward: Some(forward), ..Policy::default() });
        self.place.enforce().await.map_err(internal)?;
        if is_open {
            self.place.porter().forward_mail();
        }
        Ok(())
    }

    /// Whether a connection is waiting for it to lead somewhere.
    pub fn is_wanted(&self) -> bool {
        self.place.porter().has_mail()
    }

    pub async fn wanted(&self) {
        self.place.porter().mail().await;
    }

    /// Those who still want it will try again.
    pub fn turn_away(&self) {
        self.place.porter().drop_mail();
    }

    pub async fn remove(&self) -> Result<(), Error> {
        self.network.release(self.id.as_str()).await.map_err(internal)
    }
}
