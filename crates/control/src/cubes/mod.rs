//! Cubes: a router and a scaler in front of ordinary sandboxes.
//!
//! [`deploy`] records what is asked for, and [`rollout`] carries it out. Each cube has a [`keeper`],
//! which starts and dismisses instances as its [`fleet`] and the [`scaler`] say, and each instance a
//! [`watcher`]. The [`router`] finds an instance for a request, with [`keyed`] if that has a [`key`].
//! What is stored is in [`record`] and the [`journal`].

mod apologies;
mod apps;
mod deploy;
mod failures;
mod fleet;
mod journal;
mod keeper;
mod key;
mod keyed;
mod logs;
mod record;
mod rollout;
mod router;
mod scaler;
mod tally;
mod watcher;

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use glac_cluster::Instance;
use glac_types::{AppId, DeploymentId, Error, ProjectId};
use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;

use self::fleet::{Fleet, Lane};
use self::journal::Journal;
use self::keyed::Keyed;
pub(crate) use self::record::AppRow;
use self::record::{AppDetails, DeploymentRow};
pub use self::router::{Answered, Lease};
use self::tally::Tally;
use crate::cluster::Entrance;
use crate::refusals::no_such;
use crate::store::SandboxRow;
use crate::{Caller, Control};

#[derive(Debug, Default)]
pub(crate) struct Cubes {
    by_id: RwLock<HashMap<AppId, Arc<Cube>>>,
    by_label: RwLock<HashMap<String, Arc<Cube>>>,
    /// Held to change the row of any cube or deployment.
    changing: tokio::sync::Mutex<()>,
    /// The deployments that are not over, or are still clearing up.
    under_way: Mutex<HashSet<DeploymentId>>,
    concluded: watch::Sender<()>,
}

/// A cube, as this server runs it.
#[derive(Debug)]
pub struct Cube {
    id: AppId,
    project: ProjectId,
    name: String,
    label: String,
    entrance: Entrance,
    /// Every change to it is published, but for a request that comes and goes without waiting.
    state: watch::Sender<()>,
    inner: Mutex<Inner>,
    journal: Journal,
    tally: Mutex<Tally>,
    /// Shared while an instance is being made, so that deleting the cube misses none.
    making: tokio::sync::RwLock<()>,
}

#[derive(Debug)]
struct Inner {
    row: AppRow,
    /// The deployments that it is part of, in the order in which they are carried out.
    pending: VecDeque<DeploymentId>,
    fleet: Fleet,
    keyed: Keyed,
    is_deleted: bool,
}

impl Cube {
    fn change<T>(&self, change: impl FnOnce(&mut Inner) -> T) -> T {
        let outcome = change(&mut self.inner.lock());
        self.state.send_replace(());
        outcome
    }

    /// Waits until `find` finds something. Fails if the cube is deleted first.
    async fn until<T>(&self, mut find: impl FnMut(&Inner) -> Option<T>) -> Result<T, Error> {
        let mut changes = self.state.subscribe();
        loop {
            {
                let inner = self.inner.lock();
                if inner.is_deleted {
                    return Err(self.deleted());
                }
                if let Some(found) = find(&inner) {
                    return Ok(found);
                }
            }
            changes.changed().await.expect("the sender is ours");
        }
    }

    fn check_exists(&self) -> Result<(), Error> {
        if self.inner.lock().is_deleted { Err(self.deleted()) } else { Ok(()) }
    }

    fn deleted(&self) -> Error {
        Error::not_found(format!("the cube {:?} has been deleted", self.name))
    }

    /// On whose behalf its instances are made.
    fn owner(&self) -> Caller {
        Caller::within(&self.project)
    }
}

impl Cubes {
    fn get(&self, id: &AppId) -> Option<Arc<Cube>> {
        self.by_id.read().get(id).cloned()
    }

    fn of(&self, row: &SandboxRow) -> Option<Arc<Cube>> {
        self.get(&row.settings.cube.as_ref()?.app)
    }
}

impl Control {
    /// Takes up what the last server left, once its instances have been recovered.
    pub(crate) async fn resume_cubes(
        self: &Arc<Self>,
        apps: Vec<AppRow>,
        mut instances: Vec<(SandboxRow, Instance)>,
    ) -> anyhow::Result<()> {
        let mut cubes = Vec::new();
        for row in apps {
            let journal = Journal::decode(&self.store.original_log(row.id.as_str()).await?);
            cubes.push(self.register(row, journal)?);
        }
        instances.sort_by_key(|(row, _)| row.created_at);
        for (row, instance) in instances {
            match self.cubes.of(&row) {
                Some(cube) => self.enlist(&cube, &row, instance, false),
                None => drop(tokio::spawn(self.clone().delete(row))),
            }
        }
        let mut deployments: Vec<DeploymentRow> = self.store.all_originals().await?;
        deployments.sort_by_key(|row| row.created_at);
        for row in deployments.into_iter().filter(|row| row.details.outcome.is_none()) {
            self.begin_rollout(row);
        }
        cubes.into_iter().for_each(|cube| drop(tokio::spawn(self.clone().keep(cube))));
        tokio::spawn(self.clone().keep_journals());
        Ok(())
    }

    /// Makes a recorded cube known. It needs a keeper.
    fn register(&self, row: AppRow, journal: Journal) -> Result<Arc<Cube>, Error> {
        let name = row.name.clone().unwrap_or_default();
        let label = record::label(&name, &self.tenants.lock().project(row.project.as_str())?.name);
        let serving = row.details.serving().cloned().map(Lane::new);
        let cube = Arc::new(Cube {
            entrance: Entrance::open(&self.hosts, &row.id, &row.project, &name)?,
            id: row.id.clone(),
            project: row.project.clone(),
            name,
            label,
            state: watch::Sender::new(()),
            inner: Mutex::new(Inner {
                row,
                pending: VecDeque::new(),
                fleet: Fleet { serving, ..Fleet::default() },
                keyed: Keyed::default(),
                is_deleted: false,
            }),
            journal,
            tally: Tally::new().into(),
            making: Default::default(),
        });
        self.cubes.by_id.write().insert(cube.id.clone(), cube.clone());
        self.cubes.by_label.write().insert(cube.label.clone(), cube.clone());
        Ok(cube)
    }

    async fn cube(&self, caller: &Caller, id: &str) -> Result<Arc<Cube>, Error> {
        let row = self.original::<AppDetails>(&caller.project, id).await?;
        self.cube_of(&row).await.ok_or_else(|| no_such("cube", id))
    }

    /// `None` if it has been deleted since its row was read.
    async fn cube_of(&self, row: &AppRow) -> Option<Arc<Cube>> {
        if self.cubes.get(&row.id).is_none() {
            // Its row may be so new that it has not been registered yet.
            drop(self.cubes.changing.lock().await);
        }
        self.cubes.get(&row.id)
    }
}
