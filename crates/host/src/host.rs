//! The host as the control plane sees it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use futures_util::Stream;
use glac_disk::Disks;
use glac_net::Network;
use glac_platform::{Cache, Kernel};
use glac_types::{
    AppId, Cause, Error, ProjectId, Region, SandboxId, SleepTier, SnapshotId, StopRequest,
    TemplateId,
};
use glac_vmm::{Vm, Vmm};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::catalogue::Catalogue;
use crate::error::{Failure, internal};
use crate::guest::Guest;
use crate::images::{ImageSource, Images, RootImage};
use crate::instance::{Backing, Instance, InstanceSpec, Origin};
use crate::kernel::GuestKernel;
use crate::layout::{Layout, ids_in};
use crate::locks::Locks;
use crate::memory::HostMemory;
use crate::pool::{Pool, PoolSettings, Reservation, Spare, Stock};
use crate::room::{self, Booking, Need, Room, RoomSettings};
use crate::session::Session;
use crate::snapshots::{Snapshot, Snapshots, Taken};
use crate::templates::{BuildReport, Recipe, Templates};
use crate::{OnProgress, stored};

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

type Instances = Mutex<HashMap<SandboxId, Instance>>;

/// What all of a host's instances draw on.
#[derive(Debug)]
pub(crate) struct Shared {
    pub layout: Layout,
    pub vmm: Vmm,
    pub kernel: GuestKernel,
    pub disks: Disks,
    pub has_object_store: bool,
    pub is_in_a_cluster: bool,
    /// The object stores of the other regions.
    pub abroad: Mutex<BTreeMap<Region, glac_disk::Location>>,
    /// Held for writing to remove a drive.
    pub drives: Locks,
    pub network: Arc<Network>,
    pub images: Images,
    pub templates: Templates,
    pub snapshots: Snapshots,
    pub pool: Pool,
    pub room: Room,
    pub cores: usize,
    /// A boot takes a whole core for seconds. Too many at once would all miss their deadline.
    pub boots: Semaphore,
    /// In a burst the first copies are ready early, rather than all of them late.
    pub copies: Semaphore,
    /// Rung when something has been removed whose chunks may now be free.
    pub garbage: Arc<Notify>,
    pub disks_lost: watch::Sender<()>,
    /// No sleeper wakes by itself before this, or it could take the seat of one that is running.
    pub recovered: CancellationToken,
}

impl Shared {
    pub fn guest(&self, vm: Vm, disk: &str) -> Guest {
        self.guest_in(Session::default(), vm, disk)
    }

    pub fn guest_in(&self, session: Session, vm: Vm, disk: &str) -> Guest {
        Guest::new(session, vm, &self.layout, self.disks.waits(disk), self.disks_lost.subscribe())
    }
}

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
        tokio::spawn(watch_disk_server(shared.clone()));
        tokio::spawn(Pool::tend(shared.clone()));
        tokio::spawn(collect_garbage(shared.clone()));

        let host = Self { shared, instances: Arc::default() };
        tokio::spawn(relieve(host.shared.clone(), host.instances.clone()));
        host.sweep_drives(&wanted.drives).await.context("clearing away unused drives")?;
        for id in wanted.snapshots {
            match Snapshots::open(&host.shared, &id).context("opening a snapshot")? {
                Some(snapshot) => host.keep_snapshot(snapshot),
                None if host.shared.is_in_a_cluster => {}
                None => tracing::error!("the snapshot {id} is missing from the host's folder"),
            }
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

    /// Captures an instance that has run. The snapshot goes with its last holder, unless it is kept.
    pub async fn take_snapshot(&self, instance: &Instance) -> Result<Taken, Error> {
        Snapshots::take(&self.shared, instance).await
    }

    pub fn keep_snapshot(&self, snapshot: Arc<Snapshot>) {
        self.shared.snapshots.kept.lock().insert(snapshot.id.clone(), snapshot);
    }

    pub async fn release_snapshot(&self, id: &SnapshotId) -> Result<(), Error> {
        self.shared.snapshots.kept.lock().remove(id);
        self.shared.unshare(id.as_str()).await.map_err(internal)
    }

    /// Spares a named template from eviction, until it is released.
    pub fn keep_template(&self, name: TemplateId) {
        self.shared.templates.names.lock().insert(name);
    }

    pub fn release_template(&self, name: &TemplateId) {
        self.shared.templates.names.lock().remove(name);
        self.shared.garbage.notify_one();
    }

    /// Builds the template of a recipe whose image has been fetched, unless it is there already,
    /// and gives it a pool. Says whether its service had connections open, which its copies lose.
    pub async fn build_template(
        &self,
        recipe: Recipe,
        image: Arc<RootImage>,
        on_report: impl Fn(&BuildReport),
    ) -> Result<bool, Failure> {
        let template = Templates::get(&self.shared, &recipe, &image, on_report).await;
        let template = template.map_err(|error| Failure::of(&error))?;
        self.shared.share_template(&template).await;
        self.shared.pool.open(Stock { template: template.id.clone(), recipe, image });
        Ok(template.is_tied())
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

    /// The platform images that have been built.
    pub fn catalogue(&self) -> Catalogue {
        Catalogue::Cached(self.shared.images.cache.clone())
    }

    /// Makes an image ready to start instances from.
    pub async fn fetch_image(
        &self,
        project: &ProjectId,
        source: &ImageSource,
        on_progress: &OnProgress,
    ) -> Result<RootImage, Error> {
        self.shared.fetch_image(project, source, on_progress).await
    }

    pub async fn import_image(
        &self,
        project: &ProjectId,
        archive: impl Stream<Item = io::Result<Bytes>> + Send + Unpin,
    ) -> Result<RootImage, Error> {
        self.shared.images.import(project, archive).await
    }

    pub async fn has_image(&self, image: &RootImage) -> Result<bool, Error> {
        self.shared.disks.has_snapshot(&image.snapshot).await.map_err(internal)
    }

    /// Removes an image and its templates, and the project's layers that `remaining` do not use.
    /// Instances that were made from it are not affected.
    pub async fn remove_image(
        &self,
        project: &ProjectId,
        image: &RootImage,
        remaining: &[RootImage],
    ) -> Result<(), Error> {
        let shared = &self.shared;
        shared.images.remove(project, image, remaining).await.map_err(internal)?;
        shared.unshare(&image.snapshot).await.map_err(internal)?;
        let evicted = Templates::evict(shared, |_, about| about.image == image.snapshot).await;
        shared.garbage.notify_one();
        evicted.map_err(internal)
    }

    /// Removes the project's layers that `kept` do not use.
    pub fn trim_layers<'a>(
        &self,
        project: &ProjectId,
        kept: impl Iterator<Item = &'a RootImage>,
    ) -> Result<(), Error> {
        self.shared.images.trim_layers(project, kept).map_err(internal)
    }
}

async fn collect_garbage(shared: Arc<Shared>) {
    shared.recovered.cancelled().await;
    loop {
        let collected = async {
            Snapshots::sweep(&shared).await?;
            Templates::evict_unused(&shared).await?;
            crate::builds::evict_unused(&shared).await?;
            anyhow::Ok(shared.disks.collect().await?)
        };
        if let Err(error) = collected.await {
            tracing::warn!("collecting unused data: {error:#}");
        }
        let _ = tokio::time::timeout(Duration::from_secs(3600), shared.garbage.notified()).await;
        // Many removals in a row share one pass.
        sleep(Duration::from_secs(1)).await;
    }
}

/// Saves running instances, the largest first, for as long as the host is running out of memory.
async fn relieve(shared: Arc<Shared>, instances: Arc<Instances>) {
    loop {
        sleep(room::CHECK_EVERY).await;
        if !shared.room.is_running_out() || shared.layout.check_room().is_err() {
            continue;
        }
        let all = Vec::from_iter(instances.lock().values().cloned());
        let sized = all.into_iter().filter_map(|it| Some((it.running_bytes()?, it)));
        let Some((_, largest)) = sized.max_by_key(|(bytes, _)| *bytes) else { continue };
        tracing::warn!(sandbox = %largest.id(), "saving it, since the host is out of memory");
        // Its owner has logged the cause of a failure.
        let _ = largest.sleep(SleepTier::Saved, Cause::NoCapacity).await;
    }
}

async fn watch_disk_server(shared: Arc<Shared>) {
    loop {
        shared.disks.lost().await;
        tracing::error!("the disk server died; running sandboxes will boot again from their disks");
        shared.disks_lost.send_replace(());
        // Any call starts it again.
        while let Err(error) = shared.disks.list().await {
            tracing::error!("starting the disk server: {:#}", anyhow::Error::from(error));
            sleep(Duration::from_secs(5)).await;
        }
    }
}
