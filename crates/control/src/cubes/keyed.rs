//! The one instance of each key.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use glac_cluster::Instance;
use glac_types::{CreateSandbox, Error, ErrorCode, Keys, Region, SandboxId};

use super::Cube;
use super::record::{Role, Version};
use crate::store::{SandboxRow, Updated};
use crate::view::limits;
use crate::wake_time::note_wake;
use crate::{Control, to_the_end};

/// Work on a key's instance, which all who want that key wait for.
type Work = Shared<BoxFuture<'static, Result<(), Error>>>;

#[derive(Debug, Default)]
pub struct Keyed {
    homes: HashMap<Box<str>, Home>,
    work: HashMap<String, Work>,
}

#[derive(Debug, Clone)]
pub struct Home {
    pub id: SandboxId,
    pub version: u32,
    pub port: Option<u16>,
}

impl Keyed {
    pub fn add(&mut self, key: &str, row: &SandboxRow) {
        if let Some(of) = &row.settings.cube {
            let home = Home { id: row.id.clone(), version: of.version, port: of.port };
            self.homes.insert(key.into(), home);
        }
    }

    /// Unless the key has another instance by now.
    pub fn remove(&mut self, key: &str, id: &SandboxId) {
        if self.homes.get(key).is_some_and(|home| home.id == *id) {
            self.homes.remove(key);
        }
    }

    pub fn version_of(&self, key: &str) -> Option<u32> {
        Some(self.homes.get(key)?.version)
    }

    pub fn of_version(&self, number: u32) -> Vec<SandboxId> {
        self.homes.values().filter(|it| it.version == number).map(|it| it.id.clone()).collect()
    }

    fn check_room(&self, version: &Version) -> Result<(), Error> {
        let most = version.settings.keys.as_ref().map_or(0, Keys::most);
        let coming = self.work.keys().filter(|key| !self.homes.contains_key(key.as_str())).count();
        let message = || format!("{most} keys have instances; delete some, or raise `keys.max`");
        (self.homes.len() + coming < most)
            .then_some(())
            .ok_or_else(|| Error::new(ErrorCode::NoCapacity, message()))
    }

    pub fn ids(&self) -> impl Iterator<Item = &SandboxId> {
        self.homes.values().map(|home| &home.id)
    }
}

impl Control {
    /// The instance of a key, which is made of `version`, and near `region`, if there is none.
    pub(super) async fn home_of(
        self: &Arc<Self>,
        cube: &Arc<Cube>,
        version: &Arc<Version>,
        key: &str,
        region: Region,
    ) -> Result<Home, Error> {
        let (since, mut has_waited) = (Instant::now(), false);
        loop {
            let work = {
                let keyed = &mut cube.inner.lock().keyed;
                match (keyed.work.get(key), keyed.homes.get(key)) {
                    (Some(work), _) => work.clone(),
                    (None, Some(home)) if has_waited => {
                        note_wake(since.elapsed());
                        return Ok(home.clone());
                    }
                    (None, Some(home)) => return Ok(home.clone()),
                    (None, None) => {
                        keyed.check_room(version)?;
                        let make = self.clone().make_home(
                            cube.clone(),
                            version.clone(),
                            key.into(),
                            region,
                        );
                        begin(cube, keyed, key, make)
                    }
                }
            };
            work.await?;
            has_waited = true;
        }
    }

    /// Boots an instance that has failed, once for all who ask meanwhile.
    pub(super) async fn revive(
        self: &Arc<Self>,
        cube: &Arc<Cube>,
        key: &str,
        id: &SandboxId,
    ) -> Result<(), Error> {
        let (control, id) = (self.clone(), id.clone());
        let work = {
            let keyed = &mut cube.inner.lock().keyed;
            let restart = async move { control.restart_as_it_is(&id).await };
            keyed.work.get(key).cloned().unwrap_or_else(|| begin(cube, keyed, key, restart))
        };
        work.await
    }

    /// Brings a keyed instance up to the serving version, and gives the one that the key has then.
    /// `None` if this is no such instance, or is up to date.
    pub(crate) async fn renew(
        self: &Arc<Self>,
        row: &SandboxRow,
        instance: &Instance,
    ) -> Result<Option<SandboxId>, Error> {
        let (Some(cube), Some(of)) = (self.cubes.of(row), &row.settings.cube) else {
            return Ok(None);
        };
        let serving = cube.inner.lock().row.details.serving().cloned();
        let version = serving.filter(|it| it.number != of.version && it.settings.keys.is_some());
        let (Some(version), Some(key)) = (version, &of.key) else { return Ok(None) };
        loop {
            let (work, is_ours) = {
                let keyed = &mut cube.inner.lock().keyed;
                match keyed.work.get(key) {
                    Some(work) => (work.clone(), false),
                    None => {
                        let of = (cube.clone(), version.clone(), key.clone());
                        let moving = self.clone().move_home(of, row.clone(), instance.clone());
                        (begin(&cube, keyed, key, moving), true)
                    }
                }
            };
            let done = work.await;
            if is_ours {
                done?;
                return Ok(Some(
                    self.home_of(&cube, &version, key, instance.node().region).await?.id,
                ));
            }
        }
    }

    async fn make_home(
        self: Arc<Self>,
        cube: Arc<Cube>,
        version: Arc<Version>,
        key: String,
        region: Region,
    ) -> Result<(), Error> {
        let (mut areas, role) = (version.areas(), Role::Keyed(key));
        areas.sort_by_key(|area| *area != Some(region));
        let mut made = self.make_instance(&cube, &version, &role, areas[0]).await;
        for area in &areas[1..] {
            if made.as_ref().is_err_and(|error| error.code == ErrorCode::NoCapacity) {
                made = self.make_instance(&cube, &version, &role, *area).await;
            }
        }
        let id = made?;
        let started = self.ports(&id).await.map(drop);
        // It has no data yet, and the next request should try whichever version is serving then.
        if started.as_ref().is_err_and(|error| error.code == ErrorCode::SandboxFailed) {
            self.dispose_of(id).await;
        }
        started
    }

    /// It keeps its disk if that is of the same image, and it of the same size.
    async fn move_home(
        self: Arc<Self>,
        (cube, version, key): (Arc<Cube>, Arc<Version>, String),
        mut row: SandboxRow,
        instance: Instance,
    ) -> Result<(), Error> {
        let home = cube.inner.lock().keyed.homes.get(&*key).cloned();
        if home.is_none_or(|home| home.id != row.id || home.version == version.number) {
            return Ok(());
        }
        let settings =
            version.instance(&cube.id, &cube.name, &Role::Keyed(key.clone()), row.settings.region);
        // Until its host has said what it has, it would seem to have no image.
        instance.look().await?;
        let status = instance.wait_for(glac_host::Status::is_recovered).await;
        let digest = status.and_then(|status| status.image).map(|image| image.digest.clone());
        let (has, needs) = (limits(&row.settings), limits(&settings));
        let fits = (has.vcpus, has.memory_bytes) == (needs.vcpus, needs.memory_bytes)
            && has.disk_bytes >= needs.disk_bytes;
        if digest != version.image_digest || !fits {
            self.clone().delete(row).await?;
            return self.make_home(cube, version, key, instance.node().region).await;
        }
        // First, or one that is refused its restart would wake as what it is not.
        let _running = match self.running(&row, &instance).await {
            Err(error) if error.code != ErrorCode::SandboxFailed => return Err(error),
            running => running.ok().map(|running| running.into_claim()),
        };
        loop {
            let CreateSandbox { name, metadata, limits, .. } = row.settings;
            row.settings = CreateSandbox { name, metadata, limits, ..settings.clone() };
            if self.store.update_sandbox(&row).await? == Updated::Yes {
                break;
            }
            row = self.find(&cube.owner(), row.id.as_str()).await?.0;
        }
        self.follow_update(&mut row, &instance).await?;
        cube.change(|inner| inner.keyed.add(&key, &row));
        self.restart(&row, &instance).await
    }
}

/// The work goes on even if all who wait for it hang up.
fn begin(
    cube: &Arc<Cube>,
    keyed: &mut Keyed,
    key: &str,
    work: impl Future<Output = Result<(), Error>> + Send + 'static,
) -> Work {
    let (cube, owned) = (cube.clone(), key.to_owned());
    let work = to_the_end(async move {
        let done = work.await;
        cube.inner.lock().keyed.work.remove(&owned);
        done
    });
    let work = work.boxed().shared();
    tokio::spawn(work.clone());
    keyed.work.insert(key.into(), work.clone());
    work
}
