//! The projects' networks across hosts: who has which address, and where. Every host is told all of it.

use std::collections::{HashMap, HashSet};
use std::net::Ipv4Addr;

use glac_cluster::talk::{self, Order};
use glac_host::{MEMBERS, Neighbour};
use glac_types::{AppId, Error, ErrorCode};
use tokio::sync::watch;

use super::Cluster;
use crate::spec::policy;
use crate::store::SandboxRow;

/// Orders about it are sent while it is locked, so that none is lost between a welcome and its link.
#[derive(Debug, Default)]
pub struct Directory {
    /// With whether that is on record.
    addresses: HashMap<String, (Ipv4Addr, bool)>,
    taken: HashSet<Ipv4Addr>,
    /// They are given out in turn, so that one is not soon used again.
    latest: u32,
    pub neighbours: HashMap<String, Neighbour>,
    /// With whether a connection is waiting at any host.
    pub entrances: HashMap<AppId, (talk::Entrance, watch::Sender<bool>)>,
}

impl Directory {
    pub fn new(recorded: HashMap<String, Ipv4Addr>) -> Self {
        let taken = HashSet::from_iter(recorded.values().copied());
        let latest =
            taken.iter().map(|it| it.to_bits() - MEMBERS.addr().to_bits()).max().unwrap_or(0);
        let addresses = recorded.into_iter().map(|(id, address)| (id, (address, true))).collect();
        Self { addresses, taken, latest, ..Self::default() }
    }

    /// It is given one if it has none.
    pub fn address(&mut self, id: &str) -> Result<Ipv4Addr, Error> {
        if let Some((address, _)) = self.addresses.get(id) {
            return Ok(*address);
        }
        let (first, count) = (MEMBERS.addr().to_bits(), MEMBERS.hostmask().to_bits());
        let mut all = (self.latest + 1..count).chain(1..=self.latest);
        let full = || {
            let message = "every address for members of projects' networks is in use; delete some";
            Error::new(ErrorCode::NoCapacity, message)
        };
        self.latest = all.find(|it| self.taken.insert((first + it).into())).ok_or_else(full)?;
        let address = (first + self.latest).into();
        self.addresses.insert(id.into(), (address, false));
        Ok(address)
    }
}

impl Cluster {
    /// Tells every host where a member is, and what it is called. Gives its address, which is then on record.
    pub async fn publish(&self, row: &SandboxRow) -> Result<Option<Ipv4Addr>, Error> {
        if !row.settings.is_on_project_network() {
            return Ok(None);
        }
        let address = self.record_address(row.id.as_str()).await?;
        if self.list(row)? {
            self.catch_up().await;
        }
        Ok(Some(address))
    }

    /// Says whether that was news.
    pub(super) fn list(&self, row: &SandboxRow) -> Result<bool, Error> {
        let (Some(member), Ok(berth)) =
            (policy(&row.project, &row.settings).member, self.berth(&row.host))
        else {
            return Ok(false);
        };
        let (id, host) = (row.id.to_string(), berth.state.lock().row.overlay);
        let mut directory = self.directory.lock();
        let neighbour =
            Neighbour { address: directory.address(&id)?, id: id.clone(), member, host };
        let is_news =
            directory.neighbours.insert(id, neighbour.clone()).as_ref() != Some(&neighbour);
        if is_news {
            self.order(&Order::PutNeighbour(neighbour));
        }
        Ok(is_news)
    }

    /// Of a member or a cube that has been deleted.
    pub(super) async fn unlist(&self, id: &str) {
        let address = {
            let mut directory = self.directory.lock();
            if directory.neighbours.remove(id).is_some() {
                self.order(&Order::RemoveNeighbour(id.into()));
            }
            directory.addresses.remove(id)
        };
        // One that stays on record is not used again before the next control plane has removed it.
        if let Some((address, _)) = address
            && self.store.delete_address(id).await.is_ok()
        {
            self.directory.lock().taken.remove(&address);
        }
    }

    pub(super) async fn record_address(&self, id: &str) -> Result<Ipv4Addr, Error> {
        let (address, is_recorded) = {
            let mut directory = self.directory.lock();
            (directory.address(id)?, directory.addresses[id].1)
        };
        if !is_recorded {
            self.store.put_address(id, address).await?;
            self.directory.lock().addresses.get_mut(id).into_iter().for_each(|it| it.1 = true);
        }
        Ok(address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_given_in_turn_around_those_on_record_until_there_are_none() {
        let last = Ipv4Addr::from_bits(MEMBERS.broadcast().to_bits() - 1);
        let mut directory = Directory::new([("old".into(), last)].into());
        assert_eq!(directory.address("old").unwrap(), last);
        assert_eq!(directory.address("new").unwrap().to_string(), "10.186.0.1");
        let given = (0..).map_while(|number: u32| directory.address(&number.to_string()).ok());
        let given = HashSet::<_>::from_iter(given);
        assert_eq!(given.len(), (1 << 17) - 4);
        assert!(given.iter().all(|it| MEMBERS.contains(it) && *it != last));
    }
}
