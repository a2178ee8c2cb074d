//! The host as the control plane sees it.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use glac_disk::Disks;
use glac_net::Network;
use glac_platform::{Cache, Kernel};
use glac_types::{AppId, Error, ProjectId, SandboxId, SnapshotId, StopRequest, TemplateId};
use glac_vmm::Vmm;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;

use crate::error::internal;
use crate::images::{Images, RootImage};
use crate::instance::{Backing, Instance, InstanceSpec, Origin};
use crate::kernel::GuestKernel;
use crate::layout::{Layout, ids_in};
use crate::locks::Locks;
use crate::memory::HostMemory;
use crate::pool::{Pool, PoolSettings, Reservation, Spare};
use crate::room::{Booking, Need, Room, RoomSettings};
use crate::shared::Shared;
use crate::snapshots::Snapshots;
use crate::templates::Templates;
use crate::{chores, stored};

#[derive(Debug)]
pub struct Config {
    /// An absolute path. Nothing else may use the folder meanwhile.
    pub dir: PathBuf,
    pub vmm: Vmm,
    pub cache: Cache,
    pub kernel: Kernel,
    /// Boots in place of the prepared kernel.
    pub custom_kernel: Option<PathBuf>,
    pub disk_server: glac_disk::Launcher,
    pub unpacker: glac_image::Launcher,
    pub pool: PoolSettings,
    pub room: RoomSettings,
    pub network: glac_net::Settings,
    pub object_store: Option<glac_disk::Location>,
    /// If so it holds a lease, and shares its object store with other hosts.
    pub is_in_a_cluster: bool,
}

/// What the control plane has on record, and so what a host must keep.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Wanted {
    pub images: Vec<(ProjectId, RootImage)>,
    pub sandboxes: HashSet<SandboxId>,
    pub snapshots: Vec<SnapshotId>,
    /// The named ones that are to stay built.
    pub templates: HashSet<TemplateId>,
    pub cubes: HashSet<AppId>,
    /// The ids of drives and volumes.
    pub drives: HashSet<String>,
    /// Tells this installation from any other that is given the same object store.
    pub installation: String,
}

#[derive(Debug)]
pub struct Host {
    pub(crate) shared: Arc<Shared>,
    pub(crate) instances: Arc<Instances>,
}

pub(crate) type Instances = Mutex<HashMap<SandboxId, Instance>>;

impl Host {
    /// Opens the host's folder, and clears away what a crash left half made and what is not
    /// wanted. Instances stay as they are until they are launched.
    pub async fn open(config: Config, wanted: Wanted) -> anyhow::Result<Self> {
        let layout = Layout::create(&config.dir)?;
        let custom_kernel = config.custom_kernel.as_deref();
        let kernel = GuestKernel::install(&layout.kernel(), &config.kernel, custom_kernel)?;
        let disks = Disks::open(&layout.disks(), config.disk_server).await;
        let disks = disks.context("starting the disk server")?;
        let has_object_store = config.object_store.is_some();
        disks.tie(config.object_store, &wanted.installation).await.context("--object-store")?;
        let network = Network::open(&layout.network(), config.network).await;
        let network = network.context("setting up the network")?;
        let cores = std::thread::available_parallelism()?.get();
        let shared = Arc::new(Shared {
            images: Images::new(&layout, &disks, config.cache, config.unpacker),
            templates: Templates::default(),
            snapshots: Snapshots::default(),
            pool: Pool::new(config.pool),
            room: Room::new(config.room, layout.clone(), cores),
            boots: Semaphore::new(cores),
            copies: Semaphore::new(2 * cores),
            garbage: Arc::default(),
            drives: Locks::default(),
            has_object_store,
            is_in_a_cluster: config.is_in_a_cluster,
            abroad: Mutex::default(),
            cores,
            disks_lost: watch::Sender::new(()),
            recovered: CancellationToken::new(),
            vmm: config.vmm,
            layout,
            kernel,
            disks,
            network,
        });

        stored::remove_tree(&shared.layout.scratch()).await?;
        let kept =
            shared.images.sweep(&wanted.images).await.context("clearing away unused images")?;
        Templates::sweep(&shared, &kept).await.context("clearing away unused templates")?;
        Spare::sweep(&shared, &wanted.sandboxes).await.context("clearing away spares")?;
        for id in ids_in(&shared.layout.instances())? {
            if shared.is_in_a_cluster && !wanted.sandboxes.contains(&id) {
                shared.disown(&id).await.context("clearing away what other hosts have now")?;
            }
        }
        for id in shared.network.ids() {
            let is_a_cubes = id.parse().is_ok_and(|id| wanted.cubes.contains(&id));
            if !is_a_cubes && !id.parse().is_ok_and(|id| wanted.sandboxes.contains(&id)) {
                shared.network.release(&id).await?;
            }
        }
        tokio::spawn(chores::watch_disk_server(shared.clone()));
        tokio::spawn(Pool::tend(shared.clone()));
        tokio::spawn(chores::collect_garbage(shared.clone()));

        let host = Self { shared, instances: Arc::default() };
        tokio::spawn(chores::relieve(host.shared.clone(), host.instances.clone()));
        host.sweep_drives(&wanted.drives).await.context("clearing away unused drives")?;
        for id in wanted.snapshots {
            host.recover_snapshot(id);
        }
        *host.shared.templates.names.lock() = wanted.templates;
        Ok(host)
    }

    /// Lets timers and packets wake sleepers, and begins to remove what nothing refers to. By now
    /// every instance must have been recovered, since one may be all that refers to its snapshot.
    pub fn carry_on(&self) {
        self.shared.recovered.cancel();
    }

    /// Keeps what an origin needs from being removed meanwhile.
    pub fn hold(&self, origin: Origin) -> Origin {
        let Origin::Snapshot(id) = &origin else { return origin };
        match Snapshots::open(&self.shared, id) {
            Ok(Some(snapshot)) => Origin::Held(snapshot),
            Ok(None) if self.shared.shares() => origin,
            Ok(None) => Origin::Missing(Error::not_found(format!(
                "{id} has been deleted, or is on a host that is lost"
            ))),
            Err(error) => Origin::Missing(internal(error)),
        }
    }

    /// Sets aside a spare for an instance of this origin, if there is one.
    pub fn reserve(&self, origin: &Origin) -> Option<Reservation> {
        let Origin::Template(recipe) = origin else { return None };
        Pool::reserve(&self.shared, &recipe.template(&self.shared, &recipe.image.expected()?))
    }

    /// Gives an instance its owner, who picks it up from wherever it was: for a new one, nowhere
    /// or a pool.
    pub fn launch(
        &self,
        spec: InstanceSpec,
        origin: Origin,
        spare: Option<Reservation>,
        backing: Backing,
    ) -> Instance {
        let spare = spare.and_then(Reservation::redeem);
        if spare.is_some() || self.shared.pool.withdraw(&spec.id) {
            // A mark that stays does no harm: the next start sees that the sandbox is wanted.
            let _ = stored::remove_file(&self.shared.layout.spare_mark(&spec.id));
        }
        let origin = self.hold(origin);
        let mut instances = self.instances.lock();
        let entry = instances.entry(spec.id.clone());
        let launch = || Instance::launch(self.shared.clone(), spec, origin, spare, backing);
        entry.or_insert_with(launch).clone()
    }

    pub fn instance(&self, id: &SandboxId) -> Option<Instance> {
        self.instances.lock().get(id).cloned()
    }

    /// Stops a launched instance, whatever it is doing, and removes all that it has.
    pub async fn remove(&self, id: &SandboxId, stop: StopRequest) -> Result<(), Error> {
        if let Some(instance) = self.instance(id) {
            instance.remove(stop).await?;
            self.instances.lock().remove(id);
        }
        Ok(())
    }

    /// How many spares each named template has, if it has any.
    pub fn pooled(&self) -> HashMap<TemplateId, usize> {
        self.shared.pool.counts()
    }

    /// Finds room for a new instance with this much memory.
    pub fn book(&self, memory_bytes: u64) -> Result<Booking, Error> {
        self.shared.room.book(memory_bytes, Need::Everything)
    }

    /// Its figures. The rest is the control plane's to fill in.
    pub fn describe(&self) -> glac_types::Host {
        let Shared { room, layout, vmm, cores, .. } = &*self.shared;
        let (memory, booked) = (HostMemory::read().unwrap_or_default(), room.booked());
        let disk = layout.space().unwrap_or_default();
        glac_types::Host {
            vmm: vmm.fingerprint().into(),
            cores: *cores as u32,
            running_instances: booked.instances,
            memory_total_bytes: memory.total,
            memory_available_bytes: memory.available,
            memory_reserved_bytes: booked.bytes,
            memory_capacity_bytes: room.settings.capacity(memory),
            disk_total_bytes: disk.total,
            disk_available_bytes: disk.available,
            ..Default::default()
        }
    }

    /// How many spares all templates have.
    pub fn spares(&self) -> usize {
        self.shared.pool.total()
    }

    /// Refuses if the host's disk is full.
    pub fn check_room(&self) -> Result<(), Error> {
        self.shared.layout.check_room().map_err(Into::into)
    }
}
