//! A host, as the control plane reaches it.

use std::sync::Arc;
use std::time::Duration;

use glac_types::{Error, ErrorCode, Region};
use tokio::sync::watch;

use crate::station::Station;
use crate::wire::Link;

/// How long a call waits for a host that is not connected. One that is restarting takes less.
pub(crate) const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub struct Node {
    pub name: String,
    pub region: Region,
    pub(crate) way: Way,
}

#[derive(Debug)]
pub(crate) enum Way {
    Here(Arc<Station>),
    There(watch::Sender<Option<Arc<Link>>>),
}

impl Node {
    /// The one in this process.
    pub fn here(name: String, region: Region, station: Arc<Station>) -> Self {
        Self { name, region, way: Way::Here(station) }
    }

    /// One that has yet to connect.
    pub fn there(name: String, region: Region) -> Self {
        Self { name, region, way: Way::There(watch::Sender::new(None)) }
    }

    pub(crate) fn station(&self) -> Option<&Arc<Station>> {
        match &self.way {
            Way::Here(station) => Some(station),
            Way::There(_) => None,
        }
    }

    /// Has calls go by this link from now on.
    pub fn connect_by(&self, link: Arc<Link>) {
        if let Way::There(current) = &self.way {
            current.send_replace(Some(link));
        }
    }

    pub fn is_connected(&self) -> bool {
        self.station().is_some() || self.open_link().is_some()
    }

    pub fn open_link(&self) -> Option<Arc<Link>> {
        let Way::There(link) = &self.way else { return None };
        link.borrow().clone().filter(|link| !link.is_closed())
    }

    pub fn unavailable(&self) -> Error {
        let message = format!("the host {:?} cannot be reached; try again", self.name);
        Error::new(ErrorCode::NodeUnavailable, message)
    }

    pub(crate) async fn link(&self) -> Result<Arc<Link>, Error> {
        if let Way::There(link) = &self.way {
            let is_open =
                |link: &Option<Arc<Link>>| link.as_ref().is_some_and(|it| !it.is_closed());
            drop(tokio::time::timeout(PATIENCE, link.subscribe().wait_for(is_open)).await);
        }
        self.open_link().ok_or_else(|| self.unavailable())
    }
}
