//! Joins a host's guests to the outside and to one another, and keeps them from the rest.
//!
//! ```text
//!  guest ─────── TAP ─┐   the fabric: a network namespace of this host's own
//!  guest ─────── TAP ─┼── routes, rules, the resolver ── uplink ══ glacN ── the machine's network
//!  server ─ sleepers ─┤
//!  other hosts ═ overlay
//! ```
//!
//! The kernel forwards every packet, so traffic does not depend on the server. Each instance has a
//! [`Place`], which outlasts its VMs. A VM has a TAP, which goes when its VMM does. While a guest
//! is asleep, the server stands in for it ([`sleep`]). A cube has a place too, whose address stays
//! while its instances come and go.
//!
//! In a cluster, the members that are on other hosts are [`neighbours`], which the [`overlay`] leads
//! to, and packets pass only while the host has been granted [`passage`].
//!
//! ```text
//! DIR/network.json    what [`uplink`] records
//! DIR/namespace       keeps the fabric alive, as a mount
//! DIR/places/ID       what [`place`] records
//! DIR/neighbours/ID   a [`Neighbour`]
//! ```

mod cubes;
mod dns;
mod firewall;
mod forwarding;
mod namespace;
mod neighbours;
mod nft;
mod overlay;
mod passage;
mod place;
mod policy;
mod ranges;
mod record;
mod rules;
mod sleep;
mod tap;
#[cfg(test)]
mod tests;
mod uplink;

use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context, ensure};
use glac_netlink::Sets;
pub use glac_protocol::network::Addresses;
use glac_types::ProjectId;
use ipnet::Ipv6Net;
use parking_lot::Mutex;
use tokio::io::unix::AsyncFd;
use tokio::net::TcpListener;

pub use crate::cubes::Visit;
use crate::dns::Upstream;
use crate::firewall::Firewall;
use crate::namespace::Namespace;
pub use crate::neighbours::Neighbour;
use crate::neighbours::Roll;
pub use crate::nft::check_nft;
use crate::overlay::Overlay;
pub use crate::passage::grant_passage;
pub use crate::place::Place;
pub use crate::policy::{Forward, Member, Policy};
pub use crate::ranges::{MEMBERS, Opening, is_inside, parse_prefix};
use crate::sleep::Wire;
#[cfg(fuzzing)]
pub use crate::sleep::fuzz;
pub use crate::sleep::{Flow, Porter};
use crate::uplink::Uplink;

const TEND_EVERY: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Default)]
pub struct Settings {
    /// Absent: a unique local one, which is drawn once.
    pub ipv6_prefix: Option<Ipv6Net>,
    pub openings: Vec<Opening>,
    /// Empty: those of `/etc/resolv.conf`.
    pub resolvers: Vec<SocketAddr>,
    /// The UDP port of the tunnel to other hosts. With one, no packet passes until [`grant_passage`].
    pub overlay_port: Option<u16>,
}

/// What all places draw on.
#[derive(Debug)]
struct Fabric {
    namespace: Namespace,
    /// Absent if the kernel has no IPv6.
    prefix: Option<Ipv6Net>,
    records: PathBuf,
    upstream: Upstream,
    sleepers: AsyncFd<OwnedFd>,
    wire: Wire,
    sets: Mutex<Sets>,
}

#[derive(Debug)]
pub struct Network {
    fabric: Arc<Fabric>,
    places: Mutex<Places>,
    router: TcpListener,
    overlay: Option<Overlay>,
    /// The folder of their records.
    neighbours: PathBuf,
    /// Whoever needs both locks this before `places`.
    roll: Mutex<Roll>,
    /// Held to change which neighbours are in effect.
    settling: tokio::sync::Mutex<()>,
    this: Weak<Self>,
}

#[derive(Debug, Default)]
struct Places {
    by_id: HashMap<String, Arc<Place>>,
    by_address: BTreeMap<IpAddr, Arc<Place>>,
    /// Addresses are given out in turn, so that one is not soon used again.
    latest: Option<Ipv4Addr>,
}

impl Network {
    /// Makes the network of the folder `dir`, or takes over the one that is there, and tends it.
    pub async fn open(dir: &Path, settings: Settings) -> anyhow::Result<Arc<Self>> {
        let Settings { overlay_port, .. } = settings;
        ensure!(overlay_port != Some(0), "the overlay's port cannot be 0");
        let [records, neighbours] = ["places", "neighbours"].map(|name| dir.join(name));
        [&records, &neighbours].into_iter().try_for_each(fs_err::create_dir_all)?;
        let namespace = Namespace::open_or_create(dir).context("making a network namespace")?;
        let uplink = Uplink::connect(dir, &namespace, settings.ipv6_prefix)?;
        let upstream = Upstream(settings.resolvers.clone());
        let prefix = uplink.prefix();
        let ranges = [ranges::GUESTS.into()].into_iter().chain(prefix.map(Into::into));
        let stand_in = namespace.enter(|| Ok((sleep::open(ranges)?, Wire::open()?)));
        let (sleepers, wire) = stand_in.context("making the device for sleeping guests")?;
        let (sets, router) = namespace.enter(|| Ok((Sets::open()?.into(), cubes::listen()?)))?;
        let fabric =
            Arc::new(Fabric { namespace, prefix, records, upstream, sleepers, wire, sets });

        let mut places = Places::default();
        let mut script = rules::table(&settings.openings) + &rules::machine(&own_addresses()?);
        for place in Place::load_all(&fabric)? {
            script += &place.rules();
            places.insert(place);
        }
        let (roll, of_neighbours) = neighbours::load(&neighbours, overlay_port, &places)?;
        if let Some(port) = overlay_port {
            script.extend([overlay::rules(port), of_neighbours, passage::table()]);
        }
        // A tunnel is never without its rules.
        Overlay::disconnect(&fabric.namespace, overlay_port)?;
        nft::run(Some(&fabric.namespace), &script).await?;
        Firewall::new(&uplink, &settings)?.start().await?;
        let overlay = overlay_port.map(|it| Overlay::connect(&fabric.namespace, it)).transpose()?;

        let addresses = places.by_id.values().map(|place| place.addresses().ipv4);
        places.latest = addresses.filter(|it| !MEMBERS.contains(it)).max();
        let network = Arc::new_cyclic(|this| Self {
            fabric,
            places: places.into(),
            router,
            overlay,
            neighbours,
            roll: roll.into(),
            settling: ().into(),
            this: this.clone(),
        });
        network.settle().await?;
        dns::start(&network).context("starting the resolver")?;
        tokio::spawn(network.clone().tend());
        tokio::spawn(sleep::serve(network.clone()));
        Ok(network)
    }

    /// Takes the network of the folder `dir` off the machine. Its places are kept for next time.
    pub async fn close(dir: &Path) -> anyhow::Result<()> {
        let Some(uplink) = Uplink::recorded(dir)? else { return Namespace::remove(dir) };
        let fabric = Namespace::open(dir)?;
        fabric.iter().try_for_each(|fabric| Overlay::disconnect(fabric, None))?;
        uplink.disconnect(fabric.as_ref())?;
        Firewall::new(&uplink, &Settings::default())?.remove().await?;
        Namespace::remove(dir)
    }

    /// The place of the instance with this id, which is given one if it has none.
    pub fn place(&self, id: &str) -> Arc<Place> {
        let mut places = self.places.lock();
        if let Some(place) = places.by_id.get(id) {
            return place.clone();
        }
        let mut free = ranges::guests_after(places.latest);
        let address = free.find(|address| !places.by_address.contains_key(&(*address).into()));
        places.latest = address;
        let address = address.expect("a host has far more addresses than it can have instances");
        let place = places.insert(Place::new(&self.fabric, id, address));
        drop(places);
        if self.roll.lock().review(id, address) {
            let network = self.shared();
            // What fails is tried again when the network is tended.
            tokio::spawn(async move { network.settle().await });
        }
        place
    }

    /// Removes a place, if there is one. Its VM must have ended. A neighbour that it hid takes effect.
    pub async fn release(&self, id: &str) -> anyhow::Result<()> {
        if self.remove_place(id).await? { self.settle().await } else { Ok(()) }
    }

    /// The ids that have places.
    pub fn ids(&self) -> Vec<String> {
        self.places.lock().by_id.keys().cloned().collect()
    }

    /// The addresses that a program in this place would be given for a name.
    pub async fn look_up(&self, place: &Arc<Place>, name: &str) -> Vec<IpAddr> {
        dns::look_up(self, place, name).await
    }

    /// Follows the addresses of the machine and of denied names, and retries changes that failed.
    async fn tend(self: Arc<Self>) {
        let warn = |error: anyhow::Error| tracing::warn!("tending the network: {error:#}");
        loop {
            tokio::time::sleep(TEND_EVERY).await;
            let follow = async {
                nft::run(Some(&self.fabric.namespace), &rules::machine(&own_addresses()?)).await
            };
            follow.await.unwrap_or_else(warn);
            self.settle().await.unwrap_or_else(warn);
            let places = Vec::from_iter(self.places.lock().by_id.values().cloned());
            for place in places {
                if place.is_behind() {
                    place.enforce().await.unwrap_or_else(warn);
                }
                dns::refresh(&self, &place).await;
            }
        }
    }

    /// Says whether it hid a neighbour.
    async fn remove_place(&self, id: &str) -> anyhow::Result<bool> {
        let Some(place) = self.places.lock().by_id.get(id).cloned() else { return Ok(false) };
        place.vacate().await?;
        self.places.lock().remove(&place);
        Ok(self.roll.lock().review(id, place.addresses().ipv4))
    }

    fn shared(&self) -> Arc<Self> {
        self.this.upgrade().expect("a network is only ever in an Arc")
    }

    fn at(&self, address: IpAddr) -> Option<Arc<Place>> {
        self.places.lock().by_address.get(&address).cloned()
    }

    /// The member with this name or id. A cube comes before a sandbox.
    fn member(&self, project: &ProjectId, name: &str) -> Option<Arc<Place>> {
        let places = self.places.lock();
        let named = places.by_id.values().filter(|place| place.answers_to(project, name));
        named.max_by_key(|place| place.policy().forward.is_some()).cloned()
    }
}

fn own_addresses() -> anyhow::Result<Vec<IpAddr>> {
    let all = if_addrs::get_if_addrs().context("listing the machine's addresses")?;
    Ok(all.iter().map(if_addrs::Interface::ip).collect())
}

impl Places {
    fn insert(&mut self, place: Place) -> Arc<Place> {
        let place = Arc::new(place);
        self.by_id.insert(place.id().into(), place.clone());
        self.by_address.extend(place.addresses().iter().map(|address| (address, place.clone())));
        place
    }

    /// Unless another has taken its id since.
    fn remove(&mut self, place: &Arc<Place>) {
        if self.by_id.get(place.id()).is_some_and(|it| Arc::ptr_eq(it, place)) {
            self.by_id.remove(place.id());
            for address in place.addresses().iter() {
                self.by_address.remove(&address);
            }
        }
    }
}
