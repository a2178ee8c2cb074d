//! An instance: a handle for everyone, and one task that alone changes it.
//!
//! [`lifecycle`] decides, [`owner`] and [`vigil`] wait, and [`jobs`] does the work, with [`start`],
//! [`pause`], [`sleep`], [`stop`], [`recovery`] and [`recall`]. [`admission`] gets it leave to run,
//! and [`gauge`] measures it.

mod admission;
mod gauge;
mod jobs;
mod lifecycle;
mod owner;
mod pause;
mod recall;
mod recovery;
mod running;
mod sleep;
mod spec;
mod start;
mod status;
mod stop;
mod vigil;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use glac_net::{Network, Place, Policy};
use glac_protocol::idleness::Look;
use glac_protocol::network::GATEWAY;
use glac_types::{
    Cause, Error, ExecId, Limits, Sample, SandboxId, SandboxStatus, SleepRules, SleepTier,
    StopRequest,
};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot, watch};

use self::gauge::Gauge;
pub(crate) use self::jobs::keep_disk;
use self::jobs::{CaptureOrder, Growth, Jobs};
use self::lifecycle::Request;
use self::owner::Waiter;
pub(crate) use self::recovery::adopt;
pub use self::running::Running;
pub(crate) use self::sleep::save_memory;
pub use self::spec::{Backing, InstanceSpec, Origin};
pub use self::status::Status;
use crate::capture::Shot;
use crate::commands::{Command, Commands};
use crate::error::{deleted, internal};
use crate::mounts::{Mount, disks_of};
use crate::pool::Spare;
use crate::replica::{self, Order, Replica, Still};
use crate::session::Agent;
use crate::shared::Shared;
use crate::sleep::{Demand, Idle, Usage, instant_of};

/// However short its limit is, an instance is not found to have overslept this soon after a call.
const WANTED_FOR: Duration = Duration::from_secs(1);

#[derive(Debug, Clone)]
pub struct Instance {
    requests: mpsc::UnboundedSender<(Request, Waiter)>,
    status: watch::Receiver<Status>,
    spec: Arc<Mutex<InstanceSpec>>,
    origin: Arc<Mutex<Option<Origin>>>,
    commands: Arc<Commands>,
    place: Arc<Place>,
    network: Arc<Network>,
    demand: Arc<Demand>,
    gauge: Arc<Gauge>,
    replica: Arc<Replica>,
}

impl Instance {
    pub(crate) fn launch(
        host: Arc<Shared>,
        spec: InstanceSpec,
        origin: Origin,
        spare: Option<Spare>,
        Backing { sponsor, booking, is_to_carry_on, moved }: Backing,
    ) -> Self {
        let (id, dir) = (spec.id.clone(), host.layout.instance(&spec.id));
        let (requests, inbox) = mpsc::unbounded_channel();
        let (network, place) = (host.network.clone(), host.network.place(spec.id.as_str()));
        place.want(spec.generation, spec.policy.clone());
        let is_forced = dir.forced().exists();
        let (publish, status) =
            watch::channel(Status { is_forced, ..Status::unknown(place.addresses()) });
        let demand = Arc::new(Demand::new(spec.generation, spec.sleep.clone()));
        let mounts = spec.mounts.clone();
        disks_of(&id, &mounts).iter().for_each(|disk| host.disks.join_waits(disk, id.as_str()));
        let replica = Arc::new(Replica::new(host.clone(), id.clone(), mounts.clone()));
        replica.set_every(spec.generation, spec.checkpoint_every);
        let gauge = Gauge::new(id.clone(), host.disks.clone(), sponsor.clone(), replica.clone());
        let gauge = Arc::new(gauge);
        // A copy that was cut short is made again, and so may a spare be. A reader of its old
        // commands would wait forever.
        let is_settled = spare.is_none() && dir.record().exists();
        let open = if is_settled { Commands::load } else { Commands::empty };
        let commands = Arc::new(open(dir.commands()));
        let (spec, origin) = (Arc::new(Mutex::new(spec)), Arc::new(Mutex::new(Some(origin))));
        let jobs = Jobs {
            host,
            id,
            dir,
            spec: spec.clone(),
            origin: origin.clone(),
            place: place.clone(),
            commands: commands.clone(),
            status: publish,
            demand: demand.clone(),
            idle: Idle::new(Instant::now()).into(),
            nap: Mutex::default(),
            spare: Mutex::new(spare),
            sponsor,
            booking: booking.into(),
            gauge: gauge.clone(),
            wanted_by: Mutex::default(),
            mounts,
            replica: replica.clone(),
            may_have_replica: is_to_carry_on.into(),
            moved,
        };
        tokio::spawn(owner::own(Arc::new(jobs), inbox));
        let instance = Self {
            requests,
            status,
            spec,
            origin,
            commands,
            place,
            network,
            demand,
            gauge,
            replica,
        };
        instance.keep_replica();
        instance
    }

    pub fn id(&self) -> SandboxId {
        self.spec.lock().id.clone()
    }

    pub fn status(&self) -> Status {
        let status = self.status.borrow().clone();
        self.with_demand(status)
    }

    /// Whether it runs, or would be woken rather than booted.
    pub fn has_memory(&self) -> bool {
        self.status.borrow().has_memory()
    }

    /// Waits until the status is as wanted. `None` if the instance is removed first.
    pub async fn wait_for(&self, wanted: impl FnMut(&Status) -> bool) -> Option<Status> {
        let status = self.status.clone().wait_for(wanted).await.ok()?.clone();
        Some(self.with_demand(status))
    }

    /// Replaces what its next start will go by.
    pub fn revise(&self, spec: InstanceSpec) {
        *self.spec.lock() = spec;
    }

    /// Returns once these rules, or those of a later generation, are in force.
    pub async fn enforce(&self, generation: u64, policy: Policy) -> Result<(), Error> {
        self.place.want(generation, policy);
        self.place.enforce().await.map_err(internal)
    }

    /// Unless those of a later generation have been set.
    pub fn set_sleep_rules(&self, generation: u64, rules: SleepRules) {
        self.demand.set_rules(generation, rules);
    }

    /// Unless a later generation has been heard. Turning them off removes them.
    pub async fn set_checkpoints(
        &self,
        generation: u64,
        every: Option<Duration>,
    ) -> Result<(), Error> {
        if self.replica.set_every(generation, every) && self.status().image.is_some() {
            self.replica.withdraw(true).await.map_err(internal)?;
            self.replica.reconsider();
        }
        self.keep_replica();
        Ok(())
    }

    /// Has it write out what it has cached, if it runs.
    pub async fn flush(&self) {
        if self.status().status == SandboxStatus::Running
            && let Ok(running) = self.running().await
        {
            running.flush().await;
        }
    }

    /// Puts it to sleep, and says how it was then. With any cause but a call, this sleep is one that
    /// it never [oversleeps](Self::overslept), even if it had begun before.
    pub async fn sleep(&self, tier: SleepTier, cause: Cause) -> Result<Status, Error> {
        let status =
            self.ask(Request::Sleep(tier), |answer| Waiter::Sleeper(answer, cause)).await?;
        Ok(self.with_demand(status))
    }

    /// Waits until it has slept for longer than its rules allow or, if they set no limit, than
    /// `otherwise`. `None` if it is removed first.
    pub async fn overslept(&self, otherwise: Option<Duration>) -> Option<()> {
        let mut status = self.status.clone();
        loop {
            let since = Some(status.borrow_and_update())
                .filter(|now| !now.is_forced)
                .and_then(|now| now.sleeping_since);
            let limit = |rules: &SleepRules| {
                let limit = rules.delete_after.or(otherwise)?;
                // A call that waits on it, or that was refused its wake, shows that it is wanted.
                let Usage { calls, last_ended, .. } = self.demand.usage();
                let wanted_at = if calls > 0 { Some(Instant::now()) } else { last_ended };
                Some(instant_of(since? + limit)).max(wanted_at.map(|at| at + limit.max(WANTED_FOR)))
            };
            tokio::select! {
                biased;
                changed = status.changed() => changed.ok()?,
                () = self.demand.until(limit) => return Some(()),
            }
        }
    }

    /// Gives its sponsor a reading, if it has a VM. Its samples are taken from these calls too.
    pub fn take_reading(&self) {
        self.gauge.read();
    }

    pub fn samples(&self) -> Vec<Sample> {
        self.gauge.samples()
    }

    /// The host memory that it alone takes, if it is running.
    pub(crate) fn running_bytes(&self) -> Option<u64> {
        let is_running = self.status.borrow().status == SandboxStatus::Running;
        is_running.then(|| self.gauge.memory_bytes())?
    }

    /// Whether it is awake, and another guest has a connection open to it.
    pub async fn has_visitors(&self) -> bool {
        if self.status.borrow().status != SandboxStatus::Running {
            return false;
        }
        let Ok(Some(agent)) = self.request(Request::Use).await else { return false };
        let look = agent.client.call(Look { connections: true, is_last: false }).await;
        let mut all = look.into_iter().flat_map(|report| report.connections).flatten();
        all.any(|it| it.is_open && it.is_accepted && it.peer.ip() != GATEWAY)
    }

    pub fn is_public(&self, port: u16) -> bool {
        self.place.policy().has_public_link(port)
    }

    /// Stops it in good order if it runs, and boots it from its disk. If it has never had one, it
    /// starts from `origin`.
    pub async fn restart(&self, origin: Origin) -> Result<(), Error> {
        self.origin.lock().iter_mut().for_each(|last| *last = origin.clone());
        self.request(Request::Restart).await.map(drop)
    }

    pub(crate) async fn remove(&self, stop: StopRequest) -> Result<(), Error> {
        self.spec.lock().stop = stop;
        match self.request(Request::Remove).await {
            Err(error) if error != deleted() => Err(error),
            _ => Ok(()),
        }
    }

    pub fn command(&self, id: &ExecId) -> Option<Arc<Command>> {
        self.commands.get(id)
    }

    /// The latest run of its service.
    pub fn service(&self) -> Option<Arc<Command>> {
        self.commands.service()
    }

    /// Its running commands and the ended ones that are kept, oldest first.
    pub fn commands(&self) -> Vec<Arc<Command>> {
        self.commands.all()
    }

    /// Has its guest captured into `dir`, and says how long that kept it still.
    pub(crate) async fn capture(
        &self,
        disks: Vec<glac_disk::Capture>,
        dir: PathBuf,
    ) -> anyhow::Result<(Shot, Duration)> {
        self.ask(Request::Capture, |answer| Waiter::Capture(CaptureOrder { disks, dir, answer }))
            .await
    }

    pub(crate) async fn checkpoint(&self, order: Order) -> anyhow::Result<Still> {
        self.ask(Request::Checkpoint, |answer| Waiter::Checkpoint(order.into(), answer)).await
    }

    pub(crate) fn replica(&self) -> &Replica {
        &self.replica
    }

    /// It changes when the status does, but for what [`Self::status`] adds to it, and ends with the instance.
    pub fn statuses(&self) -> watch::Receiver<Status> {
        self.status.clone()
    }

    pub(crate) fn limits(&self) -> Limits {
        self.spec.lock().limits
    }

    pub(crate) fn mounts(&self) -> Vec<Mount> {
        self.spec.lock().mounts.clone()
    }

    pub(crate) fn command_table(&self) -> &Commands {
        &self.commands
    }

    /// Enlarges its root disk, for which it is woken.
    pub async fn grow_disk(&self, bytes: u64) -> Result<(), Error> {
        self.grow(Growth::RootDisk(bytes)).await
    }

    /// Has it take up the room that its drives have gained. If it has memory, it is woken for that.
    pub async fn refit_drives(&self) -> Result<(), Error> {
        self.wait_for(|now| now.status != SandboxStatus::Starting).await;
        if self.has_memory() { self.grow(Growth::Drives).await } else { Ok(()) }
    }

    fn keep_replica(&self) {
        if self.replica.needs_keeper() {
            tokio::spawn(replica::keep(self.replica.clone(), self.clone()));
        }
    }

    async fn grow(&self, growth: Growth) -> Result<(), Error> {
        let _claim = self.demand.claim();
        self.ask(Request::Capture, |answer| Waiter::Growth(growth, answer)).await
    }

    fn with_demand(&self, status: Status) -> Status {
        let is_running = status.status == SandboxStatus::Running;
        let awake_because = is_running.then(|| self.demand.reason().to_string());
        let (awake_connections, checkpoints) =
            (self.demand.usage().connections, self.replica.report());
        Status { awake_because, awake_connections, checkpoints, ..status }
    }

    async fn request(&self, request: Request) -> Result<Option<Agent>, Error> {
        self.ask(request, Waiter::Caller).await
    }

    /// Puts a request to its owner, who is gone only once the instance has been deleted.
    async fn ask<T, E: From<Error>>(
        &self,
        request: Request,
        waiter: impl FnOnce(oneshot::Sender<Result<T, E>>) -> Waiter,
    ) -> Result<T, E> {
        let (answer, answered) = oneshot::channel();
        self.requests.send((request, waiter(answer))).map_err(|_| deleted())?;
        answered.await.map_err(|_| deleted())?
    }
}
