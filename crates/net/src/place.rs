//! An instance's place on the network: its addresses, and the rules that hold for it.
//!
//! Its record has the rules that are in force, so that a new server puts all of them back in the
//! same step in which it replaces the table.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, ensure};
use glac_protocol::network::Addresses;
use glac_types::ProjectId;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::Semaphore;

use crate::policy::{Guard, Policy, Sighting};
use crate::{Fabric, Porter, cubes, nft, ranges, record, rules, tap};

/// How many of one guest's questions the resolver works on at once.
const MOST_QUESTIONS: usize = 64;
const MOST_VISITS: usize = 1024;

#[derive(Debug)]
pub struct Place {
    id: String,
    addresses: Addresses,
    fabric: Arc<Fabric>,
    /// With the generation of the wish.
    wanted: Mutex<(u64, Arc<Policy>)>,
    in_force: Mutex<Arc<Guard>>,
    /// Held to change what is in force.
    standing: tokio::sync::Mutex<Standing>,
    pub(crate) questions: Arc<Semaphore>,
    /// For its connections to the router.
    pub(crate) visits: Arc<Semaphore>,
    porter: Porter,
    served_at: Mutex<Option<Instant>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Standing {
    Unrecorded,
    Recorded,
    Vacated,
}

#[derive(Serialize, Deserialize)]
struct Record {
    address: Ipv4Addr,
    guard: Arc<Guard>,
}

impl Place {
    pub(crate) fn new(fabric: &Arc<Fabric>, id: &str, ipv4: Ipv4Addr) -> Self {
        let addresses = Addresses { ipv4, ipv6: fabric.prefix.map(|it| ranges::ipv6_of(it, id)) };
        Self {
            id: id.into(),
            addresses,
            porter: Porter::new(fabric.clone(), addresses),
            fabric: fabric.clone(),
            wanted: Mutex::default(),
            in_force: Mutex::default(),
            standing: Standing::Unrecorded.into(),
            questions: Arc::new(Semaphore::new(MOST_QUESTIONS)),
            visits: Arc::new(Semaphore::new(MOST_VISITS)),
            served_at: Mutex::default(),
        }
    }

    pub(crate) fn load_all(fabric: &Arc<Fabric>) -> anyhow::Result<Vec<Self>> {
        let mut places = Vec::new();
        for entry in fs_err::read_dir(&fabric.records)? {
            let path = entry?.path();
            let id = path.file_name().and_then(|name| name.to_str()).filter(|it| !it.contains('.'));
            let record = if id.is_some() { record::read(&path)? } else { None };
            // The rest are drafts, or torn.
            let Some((id, Record { address, guard })) = id.zip(record) else {
                fs_err::remove_file(&path)?;
                continue;
            };
            places.push(Self {
                wanted: Mutex::new((0, guard.policy.clone().into())),
                in_force: Mutex::new(guard),
                standing: Standing::Recorded.into(),
                ..Self::new(fabric, id, address)
            });
        }
        Ok(places)
    }

    pub fn addresses(&self) -> Addresses {
        self.addresses
    }

    pub fn porter(&self) -> &Porter {
        &self.porter
    }

    /// The latest that has been asked for.
    pub fn policy(&self) -> Arc<Policy> {
        self.wanted.lock().1.clone()
    }

    /// Notes what [`Self::enforce`] is to put in force, unless a later generation has been noted.
    pub fn want(&self, generation: u64, policy: Policy) {
        let mut wanted = self.wanted.lock();
        if generation >= wanted.0 {
            self.porter.set_served(policy.member.as_ref().is_some_and(|it| it.cube.is_some()));
            *wanted = (generation, policy.into());
        }
    }

    /// Returns once the latest wish is in force. If it cannot be, the old rules stay.
    pub async fn enforce(self: &Arc<Self>) -> anyhow::Result<()> {
        let is_recorded = self.standing.try_lock().is_ok_and(|it| *it == Standing::Recorded);
        let (policy, guard) = (self.policy(), self.guard());
        if is_recorded && guard.policy == *policy {
            return Ok(());
        }
        let new =
            policy.spelled_out().filter(|it| guard.policy.spelled_out().all(|old| old != *it));
        let sightings = self.fabric.upstream.sight(new).await;
        self.learn(sightings).await
    }

    /// Puts its rules in force, and makes the device for a new VM. That goes when it is closed.
    pub async fn plug(self: &Arc<Self>) -> anyhow::Result<OwnedFd> {
        self.enforce().await?;
        let place = self.clone();
        let make = move || place.fabric.namespace.enter(|| tap::create(place.addresses));
        let made = tokio::task::spawn_blocking(make).await?;
        let (device, link) = made.context("making a TAP device")?;
        self.porter.plugged(link);
        Ok(device)
    }

    /// While a guest's service is starting, clients are left to try again rather than refused. A new
    /// server ends that too.
    pub async fn set_starting(&self, is_starting: bool) -> anyhow::Result<()> {
        nft::run(Some(&self.fabric.namespace), &rules::starting(self.addresses, is_starting)).await
    }

    /// Connects to a port of its guest, from the gateway's address.
    pub async fn connect(&self, port: u16) -> io::Result<TcpStream> {
        let socket = self.fabric.namespace.enter(TcpSocket::new_v4)?;
        socket.set_nodelay(true)?;
        socket.connect(SocketAddr::new(self.addresses.ipv4.into(), port)).await
    }

    /// When another member last connected to it, or data last passed on such a connection. It must be
    /// asked more often than once a minute.
    pub fn served_at(&self) -> Option<Instant> {
        let mut noted = self.served_at.lock();
        *noted = cubes::served_after(&self.fabric, self.addresses.ipv4, *noted).or(*noted);
        *noted
    }

    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    pub(crate) fn guard(&self) -> Arc<Guard> {
        self.in_force.lock().clone()
    }

    /// Whether the rules in force are not the latest that were asked for.
    pub(crate) fn is_behind(&self) -> bool {
        self.guard().policy != *self.policy()
    }

    /// What a table with no places needs in order to have this one.
    pub(crate) fn rules(&self) -> String {
        rules::change(self.addresses, &Guard::default(), &self.guard())
    }

    pub(crate) fn answers_to(&self, project: &ProjectId, name: &str) -> bool {
        self.wanted.lock().1.member.as_ref().is_some_and(|member| {
            member.project == *project && (self.id == name || member.name.as_deref() == Some(name))
        })
    }

    /// Puts the latest wish in force, with these addresses for its names.
    pub(crate) async fn learn(self: &Arc<Self>, sightings: Vec<Sighting>) -> anyhow::Result<()> {
        let place = self.clone();
        // In a task of its own, since the kernel and this process must not come to differ.
        let change = tokio::spawn(async move {
            let mut standing = place.standing.lock().await;
            ensure!(*standing != Standing::Vacated, "the sandbox has been deleted");
            let (old, policy) = (place.guard(), place.policy());
            let mut guard =
                if old.policy == *policy { (*old).clone() } else { old.under((*policy).clone()) };
            guard.learn(sightings);
            if guard != *old || *standing == Standing::Unrecorded {
                place.replace(guard).await?;
                *standing = Standing::Unrecorded;
                let record = Record { address: place.addresses.ipv4, guard: place.guard() };
                record::write(&place.record(), &record)?;
                *standing = Standing::Recorded;
            }
            Ok(())
        });
        change.await?
    }

    pub(crate) async fn vacate(&self) -> anyhow::Result<()> {
        let mut standing = self.standing.lock().await;
        // By now the record may be that of a new place with this id.
        if *standing != Standing::Vacated {
            self.replace(Guard::default()).await?;
            record::remove(&self.record())?;
            *standing = Standing::Vacated;
        }
        Ok(())
    }

    async fn replace(&self, guard: Guard) -> anyhow::Result<()> {
        let script = rules::change(self.addresses, &self.guard(), &guard);
        if !script.is_empty() {
            nft::run(Some(&self.fabric.namespace), &script).await?;
        }
        *self.in_force.lock() = guard.into();
        Ok(())
    }

    fn record(&self) -> PathBuf {
        self.fabric.records.join(&self.id)
    }
}
