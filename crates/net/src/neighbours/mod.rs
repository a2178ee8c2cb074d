//! The members of projects' networks whose guests are on other hosts.
//!
//! What is in effect follows from two things, in whichever order they came about: the neighbours
//! that have been noted, and the places that are here. A place hides a neighbour that has its id or
//! its address. Each neighbour has a record, and one that is in effect has a route through the
//! [overlay](crate::overlay) and is in the same set as its project's members here.

mod roll;
mod rules;

use std::collections::HashSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use glac_netlink::Netlink;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use self::roll::Change;
pub use self::roll::Roll;
use crate::overlay::Overlay;
use crate::{MEMBERS, Member, Network, Place, Places, nft, record};

/// A member whose guest is on another host.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Neighbour {
    pub id: String,
    pub address: Ipv4Addr,
    pub member: Member,
    /// Where that host's overlay is: at an IPv4 address, and on the same port as this one's.
    pub host: SocketAddr,
}

impl Neighbour {
    fn check(&self, overlay_port: Option<u16>) -> anyhow::Result<()> {
        let Self { id, address, host, .. } = self;
        check_claim(id, *address)?;
        let Some(port) = overlay_port else { bail!("{id} is elsewhere, and there is no overlay") };
        ensure!(host.ip().to_canonical().is_ipv4(), "{id} is at {host}; the overlay needs IPv4");
        ensure!(host.port() == port, "{id} is at {host}; every host's overlay needs port {port}");
        Ok(())
    }
}

fn check_claim(id: &str, address: Ipv4Addr) -> anyhow::Result<()> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    ensure!((1..=128).contains(&id.len()) && id.bytes().all(is_plain), "{id:?} is not an id");
    ensure!(MEMBERS.contains(&address), "the address {address} of {id} is not in {MEMBERS}");
    Ok(())
}

impl Network {
    /// Replaces all the neighbours, as [`Self::change_neighbours`] does some.
    pub async fn set_neighbours(&self, all: Vec<Neighbour>) -> anyhow::Result<()> {
        let checked = {
            let kept: HashSet<_> = all.iter().map(|it| it.id.clone()).collect();
            let mut roll = self.roll.lock();
            let gone = roll.ids().filter(|id| !kept.contains(*id)).cloned().collect();
            self.note(&mut roll, all, gone)
        };
        self.settle().await.and(checked)
    }

    /// Removes some neighbours, and then puts each of the others in place of any with its id or its
    /// address. One that cannot be reached is left out and named in the error, so that one host's
    /// settings do not hold up news of the rest. What the kernel refuses is tried again later.
    pub async fn change_neighbours(
        &self,
        put: Vec<Neighbour>,
        remove: Vec<String>,
    ) -> anyhow::Result<()> {
        let checked = self.note(&mut self.roll.lock(), put, remove);
        self.settle().await.and(checked)
    }

    /// The place of `id`, at an address in [`MEMBERS`]. If it has one at another, its VM must have
    /// ended. A neighbour with this id is hidden while the place lasts, and any other at this
    /// address is forgotten.
    pub async fn place_at(&self, id: &str, address: Ipv4Addr) -> anyhow::Result<Arc<Place>> {
        if let Some(place) = self.at(address.into()).filter(|place| place.id() == id) {
            return Ok(place);
        }
        check_claim(id, address)?;
        let (network, id) = (self.shared(), id.to_owned());
        tokio::spawn(async move { network.claim(&id, address).await }).await?
    }

    /// In a task of its own, since the kernel and this process must not come to differ.
    pub(crate) async fn settle(&self) -> anyhow::Result<()> {
        let network = self.shared();
        let settle = tokio::spawn(async move {
            let _turn = network.settling.lock().await;
            network.catch_up(None).await
        });
        settle.await?
    }

    fn note(&self, roll: &mut Roll, put: Vec<Neighbour>, gone: Vec<String>) -> anyhow::Result<()> {
        gone.iter().for_each(|id| roll.forget(id));
        let mut all_checked = Ok(());
        for neighbour in put {
            let checked = neighbour.check(self.overlay.map(|it| it.port));
            match checked {
                Ok(()) => roll.note(neighbour),
                Err(_) => roll.forget(&neighbour.id),
            }
            all_checked = all_checked.and(checked);
        }
        all_checked.context("leaving out a neighbour")
    }

    /// The neighbour leaves the project's set before anyone can put the place in it.
    async fn claim(&self, id: &str, address: Ipv4Addr) -> anyhow::Result<Arc<Place>> {
        let _turn = self.settling.lock().await;
        if let Some(place) = self.at(address.into()) {
            ensure!(place.id() == id, "{id} cannot have {address}, which {} has here", place.id());
            return Ok(place);
        }
        self.remove_place(id).await?;
        self.roll.lock().evict(address, id);
        self.roll.lock().review(id, address);
        self.catch_up(Some((id, address))).await?;
        let mut places = self.places.lock();
        ensure!(!places.by_id.contains_key(id), "{id} has been given another place meanwhile");
        Ok(places.insert(Place::new(&self.fabric, id, address)))
    }

    /// Does what the roll has to be done. `coming` is a place that is about to be made.
    async fn catch_up(&self, coming: Option<(&str, Ipv4Addr)>) -> anyhow::Result<()> {
        let changes: Arc<[Change]> = {
            let (mut roll, places) = (self.roll.lock(), self.places.lock());
            let is_coming =
                |it: &Neighbour| coming.is_some_and(|(id, at)| id == it.id || at == it.address);
            roll.changes(|it| places.hide(it) || is_coming(it)).into()
        };
        let Some(overlay) = self.overlay.filter(|_| !changes.is_empty()) else { return Ok(()) };
        let done = self.carry_out(overlay, changes.clone()).await;
        done.inspect_err(|_| self.roll.lock().put_off(&changes)).context("changing neighbours")
    }

    /// A route is made last and removed first. So none is without its record, and a guest that
    /// sends meanwhile is not refused.
    async fn carry_out(&self, overlay: Overlay, changes: Arc<[Change]>) -> anyhow::Result<()> {
        let netlink = self.fabric.namespace.enter(Netlink::open)?;
        let (records, all) = (self.neighbours.clone(), changes.clone());
        let prepare = move || prepare(&netlink, &records, &all).map(|()| netlink);
        let netlink = spawn_blocking(prepare).await??;
        let script = rules::change(&changes);
        if !script.is_empty() {
            nft::run(Some(&self.fabric.namespace), &script).await?;
        }
        self.roll.lock().enact(&changes);
        Ok(spawn_blocking(move || route(&netlink, overlay, &changes)).await??)
    }
}

impl Places {
    fn hide(&self, neighbour: &Neighbour) -> bool {
        self.by_id.contains_key(&neighbour.id)
            || self.by_address.contains_key(&neighbour.address.into())
    }
}

/// The recorded neighbours, and what a table with none needs in order to have them. They are yet to
/// be [settled](Network::settle), since their routes may have gone with a reboot.
pub fn load(records: &Path, port: Option<u16>, places: &Places) -> anyhow::Result<(Roll, String)> {
    let mut roll = Roll::default();
    for entry in fs_err::read_dir(records)? {
        let path = entry?.path();
        let is_usable = |it: &Neighbour| it.check(port).is_ok() && path.ends_with(&it.id);
        match record::read(&path)?.filter(is_usable) {
            Some(neighbour) => roll.note(neighbour),
            None => fs_err::remove_file(path)?,
        }
    }
    let changes = roll.changes(|it| places.hide(it));
    roll.enact(&changes);
    roll.put_off(&changes);
    Ok((roll, rules::change(&changes)))
}

fn prepare(netlink: &Netlink, records: &Path, changes: &[Change]) -> io::Result<()> {
    for Change { id, noted, old, new } in changes {
        let [old, new] = [old, new].map(|it| it.as_ref().map(|it| it.address));
        if let Some(address) = old.filter(|_| old != new) {
            netlink.remove_tunnel_route(address)?;
        }
        match noted {
            Some(neighbour) => record::write(&records.join(id), neighbour)?,
            None => record::remove(&records.join(id))?,
        }
    }
    Ok(())
}

fn route(netlink: &Netlink, overlay: Overlay, changes: &[Change]) -> io::Result<()> {
    for neighbour in changes.iter().filter_map(|change| change.new.as_ref()) {
        if let IpAddr::V4(host) = neighbour.host.ip().to_canonical() {
            netlink.tunnel_to(neighbour.address, overlay.link, host)?;
        }
    }
    Ok(())
}
