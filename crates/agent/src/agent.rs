//! Hands each request to the part that carries it out.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use glac_protocol::idleness::Look;
use glac_protocol::message::{Adopt, Fault, Request, Runtime, Shutdown};
use glac_protocol::{Answer, Handler};
use parking_lot::Mutex;
use rustix::process::Signal;

use crate::commands::Commands;
use crate::fault::Context;
use crate::files::Files;
use crate::idleness::Idleness;
use crate::machine::identity::Identity;
use crate::machine::network::Addressing;
use crate::machine::systemd::Init;
use crate::machine::{clock, disk, mounts, power, settings, warm};
use crate::pool::Pool;
use crate::port::Presence;
use crate::probe::probe;
use crate::reaper::{Reaper, signal_numbered};
use crate::relay::relay;

/// How long processes get to end when the guest itself asks to stop.
const POWER_OFF_GRACE: Duration = Duration::from_secs(2);

pub struct Agent {
    init: Init,
    /// Held while the guest is stopped, so that a second wish to stop it does not cut that short.
    stopping: tokio::sync::Mutex<()>,
    identity: Identity,
    addressing: Addressing,
    /// The settings that have been applied. Mounting a tmpfs twice would hide its content.
    runtime: Mutex<Runtime>,
    commands: Arc<Commands>,
    files: Arc<Files>,
    pool: Pool,
    idleness: Idleness,
    reaper: Arc<Reaper>,
}

impl Agent {
    pub fn new(init: Init, reaper: Arc<Reaper>, host: Presence) -> Result<Self, Fault> {
        let idleness = Idleness::default();
        idleness.holds.offer();
        let pool = Pool::new().context("cannot start the threads for file calls")?;
        Ok(Self {
            init,
            stopping: Default::default(),
            identity: Identity::new()?,
            addressing: Addressing::default(),
            runtime: Mutex::default(),
            commands: Arc::new(Commands::new(reaper.clone(), host)?),
            files: Arc::new(Files::new(pool.clone())),
            pool,
            idleness,
            reaper,
        })
    }

    /// Stops the guest at the wish of one of its own programs.
    pub async fn power_off(self: Arc<Self>) {
        let _alone = self.stopping.lock().await;
        // Callers learn that their commands went with the machine, not that a signal ended them.
        self.commands.abandon();
        self.stop(Signal::TERM, POWER_OFF_GRACE).await;
        if let Init::Systemd(_) = self.init {
            std::process::exit(0);
        }
        if let Err(fault) = power::flush() {
            crate::log(&fault);
        }
        power::end_vm();
    }

    async fn stop(&self, signal: Signal, grace: Duration) {
        self.commands.stop();
        power::stop_processes(&self.reaper, signal, grace).await;
    }

    async fn shut_down(&self, Shutdown { signal, grace_ms, flush }: Shutdown) -> Result<(), Fault> {
        let (signal, grace) = (signal_numbered(signal)?, Duration::from_millis(grace_ms));
        if let Init::Systemd(systemd) = &self.init {
            let (deadline, alone) = (tokio::time::sleep(grace), self.stopping.lock().await);
            systemd.begin_shutdown();
            self.stop(signal, grace).await;
            drop(alone);
            deadline.await;
            // The units have had their time, and from here on the host ends the machine.
            std::mem::forget(self.stopping.lock().await);
            power::signal_everything(Signal::KILL);
        } else {
            self.stop(signal, grace).await;
        }
        if flush { power::flush() } else { Ok(()) }
    }

    async fn quiesce(&self) -> Result<u64, Fault> {
        power::stop_processes(&self.reaper, Signal::KILL, POWER_OFF_GRACE).await;
        self.pool.run_infallible(rustix::fs::sync).await?;
        disk::used_bytes()
    }

    async fn adopt(&self, call: Adopt) -> Result<(), Fault> {
        let machine_id = call.machine_id.clone();
        self.take_on(call)?;
        match &self.init {
            Init::Agent => Ok(()),
            Init::Systemd(systemd) => systemd.adopt(&machine_id, &self.commands).await,
            Init::Failed(fault) => Err(fault.clone()),
        }
    }

    fn take_on(&self, call: Adopt) -> Result<(), Fault> {
        self.identity.resume(&call.resume)?;
        self.addressing.set(call.addresses);
        let limits = settings::Limits::parse(&call.runtime.ulimits)?;
        let mut applied = self.runtime.lock();
        let is_new = *applied != call.runtime;
        if is_new {
            settings::apply(&call.runtime)?;
            self.idleness.holds.offer();
        }
        self.identity.adopt(
            &call.hostname,
            &call.machine_id,
            if is_new { &call.runtime.dns } else { &[] },
        )?;
        *applied = call.runtime;
        self.commands.configure(call.hostname, limits);
        Ok(())
    }

    async fn prepare(&self) -> Result<(), Fault> {
        warm::read_common_files();
        warm::rehearse(&self.commands).await?;
        self.idleness.look(Look::default(), &self.commands).await;
        self.identity.prepare();
        Ok(())
    }
}

impl Handler for Agent {
    async fn handle(self: Arc<Self>, request: Request, data: Bytes) -> Result<Answer, Fault> {
        let Self { identity, commands, files, pool, idleness, .. } = &*self;
        Ok(match request {
            Request::Prepare(_) => Answer::new(&self.prepare().await?),
            Request::Adopt(call) => Answer::new(&self.adopt(call).await?),
            Request::Resume(call) => {
                idleness.holds.rouse();
                Answer::new(&identity.resume(&call)?)
            }
            Request::Addresses(call) => {
                self.addressing.set(call);
                Answer::new(&())
            }
            Request::Flush(_) => Answer::new(&pool.run_infallible(rustix::fs::sync).await?),
            Request::Grow(call) => {
                Answer::new(&pool.run(move || disk::grow_root(call.bytes)).await?)
            }
            Request::Mount(call) => Answer::new(&pool.run(move || mounts::mount(&call)).await?),
            Request::CatchUp(call) => Answer::new(&clock::catch_up(call.unix_nanos)?),
            Request::Quiesce(_) => Answer::new(&self.quiesce().await?),
            Request::Probe(call) => Answer::new(&probe(call).await?),
            Request::Relay(call) => Answer::new(&relay(call).await?),
            Request::Shutdown(call) => Answer::new(&self.shut_down(call).await?),

            Request::Look(call) => Answer::new(&idleness.look(call, commands).await),
            Request::Notice(call) => {
                idleness.holds.announce(call);
                Answer::new(&())
            }
            Request::Awake(_) => {
                idleness.holds.rouse();
                Answer::new(&())
            }

            Request::Spawn(call) => Answer::new(&commands.spawn(call).await?),
            Request::Watch(call) => {
                let (progress, output) = commands.get(&call.id)?.watch(call.from).await?;
                Answer::with_data(&progress, output)
            }
            Request::Feed(call) => Answer::new(
                &commands.get(&call.id)?.input.feed(call.position, data, call.close).await,
            ),
            Request::Resize(call) => Answer::new(&commands.get(&call.id)?.resize(call.size)?),
            Request::Signal(call) => {
                commands.get(&call.id)?.signal(signal_numbered(call.signal)?);
                Answer::new(&())
            }
            Request::Forget(call) => {
                identity.release();
                Answer::new(&commands.forget(&call.id)?)
            }
            Request::HangUp(call) => {
                commands.hang_up(|id, _| id == call.id);
                Answer::new(&())
            }

            Request::OpenRead(call) => Answer::new(&files.open_read(call).await?),
            Request::Read(call) => Answer::with_data(&(), files.read(call).await?),
            Request::OpenWrite(call) => Answer::new(&files.open_write(call).await?),
            Request::Write(call) => Answer::new(&files.write(call, data).await?),
            Request::Commit(call) => Answer::new(&files.commit(call).await?),
            Request::Close(call) => Answer::new(&files.close(call).await?),
            Request::Stat(call) => Answer::new(&files.stat(call).await?),
            Request::OpenDir(call) => Answer::new(&files.open_dir(call).await?),
            Request::ReadDir(call) => Answer::new(&files.read_dir(call).await?),
            Request::SetAttributes(call) => Answer::new(&files.set_attributes(call).await?),
            Request::MakeDir(call) => Answer::new(&files.make_dir(call).await?),
            Request::MakeSymlink(call) => Answer::new(&files.make_symlink(call).await?),
            Request::Move(call) => Answer::new(&files.rename(call).await?),
            Request::Remove(call) => Answer::new(&files.remove(call).await?),
        })
    }

    fn new_session(&self) {
        self.idleness.holds.rouse();
        self.files.close_all();
        self.commands.hang_up(|_, is_login| is_login);
    }
}
