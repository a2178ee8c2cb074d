//! Letting a host in, and renewing its lease.

use std::sync::Arc;

use glac_cluster::Link;
use glac_cluster::talk::{Grant, Hello, Renewal, Welcome};
use glac_host::{Location, Tenure, internal};
use glac_types::{Error, ErrorCode, ProjectId, Region, validate_name};

use super::berth::Berth;
use super::{Cluster, Settings};
use crate::Control;
use crate::opening::wanted;
use crate::secrets::Vault;
use crate::store::{HostRow, Standing, now};

impl Cluster {
    pub async fn open(
        settings: Settings,
        region: Region,
        vault: &Vault,
        installation: &ProjectId,
    ) -> anyhow::Result<Arc<Self>> {
        let mut berths = Vec::new();
        for mut row in settings.leadership.store().hosts().await? {
            let sealed = row.sealed_store.as_ref();
            let store = sealed
                .map(|it| vault.unseal(installation, &place_of(&row.name), it))
                .transpose()?;
            row.lease = row.lease.max(settings.lease);
            berths.push(Berth::new(row, store.as_deref().map(serde_json::from_str).transpose()?));
        }
        Ok(Self::new(settings, region, berths).await?.into())
    }

    /// Grants a host its lease by this link, if it may have it. Also says whether it has only now become ready.
    pub(super) fn renew(
        &self,
        berth: &Berth,
        link: &Arc<Link>,
        renewal: Renewal,
    ) -> Result<(Grant, bool), Error> {
        // Read first. Whatever has been taken from it in this epoch, it has been refused its lease for.
        let grant = Grant { epoch: self.epoch(), stores: self.stores.lock().clone() };
        let (mut state, at) = (berth.state.lock(), Tenure::now());
        if !self.settings.leadership.is_held() {
            return Err(Error::new(
                ErrorCode::Standby,
                "this control plane is no longer the active one",
            ));
        }
        let is_current =
            state.link.as_ref().is_some_and(|it| Arc::ptr_eq(it, link) && !it.is_closed());
        if !is_current || !state.promise.renew(at, self.settings.lease) {
            return Err(lost(&berth.node.name));
        }
        state.seen_at = Some((at, now()));
        if let Some(inventory) = renewal.inventory {
            (state.inventory, state.promised_bytes) = (Some(inventory.into()), 0);
        }
        let is_new = renewal.is_ready && !berth.node.is_connected();
        if is_new {
            berth.node.connect_by(link.clone());
        }
        Ok((grant, is_new))
    }

    /// Refuses a host that would not fit in with the others.
    fn check(&self, hello: &Hello, own_store: Option<&str>) -> Result<(), String> {
        let Hello { name, region, store, overlay, .. } = hello;
        if let (Some(store), Some(ours), true) = (store, own_store, *region == self.region)
            && store.url != ours
        {
            return Err(format!(
                "the object store of the region {region} is {ours}, not {}",
                store.url
            ));
        }
        for berth in self.berths().iter().filter(|berth| berth.node.name != *name) {
            let (state, other) = (berth.state.lock(), &berth.node.name);
            if let Some((ours, theirs)) = store.as_ref().zip(state.store.as_ref()) {
                match berth.node.region == *region {
                    true if ours.url != theirs.url => {
                        return Err(format!(
                            "the object store of the region {region} is {}, not {}",
                            theirs.url, ours.url
                        ));
                    }
                    false if ours.address() == theirs.address() => {
                        return Err(format!(
                            "{} is the object store of the region {}; give this one another",
                            ours.url, berth.node.region
                        ));
                    }
                    _ => {}
                }
            }
            let theirs = state.row.overlay;
            if !state.is_vacant && (theirs.port() != overlay.port() || theirs == *overlay) {
                return Err(format!(
                    "{other:?} takes guests' packets at {theirs}, and this host would at {overlay}; hosts need \
                     the same --overlay-port, and each its own --advertise address"
                ));
            }
        }
        Ok(())
    }
}

impl Control {
    pub(super) async fn welcome(
        &self,
        cluster: &Arc<Cluster>,
        link: &Arc<Link>,
        hello: Hello,
    ) -> Result<(Arc<Berth>, Welcome), Error> {
        validate_name("--host-name", &hello.name)?;
        if hello.installation.as_ref().is_some_and(|it| it != self.installation.as_str()) {
            return Err(refuse(
                "its data folder belongs to another installation; give it an empty one",
            ));
        }
        let berth = self.enrol(cluster, &hello).await?;
        let door = berth.door.write().await;
        let (row, is_revoked) = {
            let state = berth.state.lock();
            (state.row.clone(), state.promise.is_revoked())
        };
        let is_stopped = row.standing == Standing::Stopped;
        if is_revoked && !is_stopped {
            return Err(lost(&hello.name));
        }
        if row.identity.is_some_and(|it| it != hello.identity) && !(is_stopped && is_revoked) {
            return Err(refuse("another host has this name; choose another --host-name"));
        }
        if row.region != hello.region {
            return Err(refuse(format!(
                "this host is in the region {}; remove it first, or give it another name",
                row.region
            )));
        }
        cluster.check(&hello, self.object_store.as_deref()).map_err(refuse)?;
        let mut new = self.row_of(cluster, &hello)?;
        let is_being_seen_off = {
            let farewell = &mut berth.state.lock().farewell;
            farewell.take_if(|(_, is_moving)| !*is_moving);
            farewell.is_some()
        };
        if row.standing == Standing::Draining || is_being_seen_off {
            new.standing = row.standing;
        }
        berth
            .rewrite(&self.store, |row| *row = HostRow { lease: row.lease.max(new.lease), ..new })
            .await?;
        if hello.was_alone {
            self.store.bequeath(&hello.name).await?;
        }
        {
            let mut state = berth.state.lock();
            // It may have run out just now, with its loss yet to be written.
            if state.promise.is_revoked() && !is_stopped {
                return Err(lost(&hello.name));
            }
            state.promise.readmit(Tenure::now(), cluster.settings.lease);
            (state.is_vacant, state.store) = (false, hello.store.clone());
        }
        self.note_store(cluster, hello.region, hello.store).await?;

        berth.hang_up();
        let (neighbours, entrances) = {
            let directory = cluster.directory.lock();
            berth.state.lock().link = Some(link.clone());
            let entrances = directory.entrances.values().map(|(entrance, _)| entrance.clone());
            (directory.neighbours.values().cloned().collect(), Vec::from_iter(entrances))
        };
        let mut wanted = wanted(&self.store, &self.installation).await?;
        wanted.templates = self.builds.lock().keys().cloned().collect();
        wanted.sandboxes = self.store.sandboxes_on(&hello.name).await?.into_iter().collect();
        wanted.drives = self.store.disks_on(&hello.name).await?.into_iter().collect();
        let (lease, site) = (cluster.settings.lease, (*self.site).clone());
        drop(door);
        Ok((berth, Welcome { lease, site, wanted, neighbours, entrances }))
    }

    /// The berth of this name, which is made if there is none.
    async fn enrol(&self, cluster: &Cluster, hello: &Hello) -> Result<Arc<Berth>, Error> {
        if let Ok(berth) = cluster.berth(&hello.name) {
            return Ok(berth);
        }
        let _alone = cluster.enrolling.lock().await;
        if cluster.berth(&hello.name).is_err() {
            cluster.check(hello, self.object_store.as_deref()).map_err(refuse)?;
            let row = self.row_of(cluster, hello)?;
            self.store.put_host(&row).await?;
            cluster
                .berths
                .write()
                .insert(hello.name.clone(), Berth::new(row, hello.store.clone()).into());
        }
        cluster.berth(&hello.name)
    }

    fn row_of(&self, cluster: &Cluster, hello: &Hello) -> Result<HostRow, Error> {
        let seal = |store| {
            self.vault.seal(
                &self.installation,
                &place_of(&hello.name),
                &serde_json::to_string(store)?,
            )
        };
        Ok(HostRow {
            name: hello.name.clone(),
            region: hello.region,
            identity: Some(hello.identity.clone()),
            sealed_store: hello.store.as_ref().map(seal).transpose().map_err(internal)?,
            overlay: hello.overlay,
            lease: cluster.settings.lease,
            standing: Standing::Active,
        })
    }

    /// The other regions' hosts hear of it with their next leases, which they are asked to fetch now.
    async fn note_store(
        &self,
        cluster: &Cluster,
        region: Region,
        store: Option<Location>,
    ) -> Result<(), Error> {
        let Some(store) = store else { return Ok(()) };
        if cluster.stores.lock().insert(region, store).is_none() {
            let epoch = cluster.raise_epoch().await?;
            for berth in cluster.berths().into_iter().filter(|berth| berth.node.is_connected()) {
                tokio::spawn(async move { berth.node.enter_epoch(epoch).await });
            }
        }
        Ok(())
    }
}

/// No secret can have this name.
fn place_of(host: &str) -> String {
    format!("host/{host}")
}

fn refuse(why: impl Into<String>) -> Error {
    Error::new(ErrorCode::Forbidden, why)
}

fn lost(name: &str) -> Error {
    refuse(format!(
        "this host has been declared lost; let it back in with `glac hosts readmit {name}`"
    ))
}
