//! The task that follows one instance of a cube: how it is, what it writes, and whether it crashes.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use glac_cluster::{Command, Instance};
use glac_host::{Failure, Status};
use glac_types::{ErrorCode, ExecId, Exit, OutputLine, SandboxId, SandboxStatus, SleepTier};
use tokio::time::sleep;

use super::Cube;
use super::failures::Failures;
use super::fleet::Member;
use super::journal::Lines;
use super::scaler::Phase;
use crate::Control;
use crate::store::SandboxRow;

/// One that is never to sleep is woken this long after something has made it.
const WAKE_AFTER: Duration = Duration::from_secs(5);
const ASK_EVERY: Duration = Duration::from_secs(1);

struct Watcher {
    control: Arc<Control>,
    cube: Arc<Cube>,
    instance: Instance,
    version: u32,
    key: Option<Box<str>>,
    /// It has data, so a crash restarts it. Any other is replaced.
    is_kept: bool,
    is_pinned: bool,
    failures: Failures,
    /// The run of its service that is being read, and how far.
    read: Option<(ExecId, u64)>,
    /// An earlier server has logged what its service has written so far.
    is_logged: bool,
}

impl Control {
    /// Makes an instance that has been launched one of its cube's. Unless it `is_new`, an earlier
    /// server has logged its output so far.
    pub(super) fn enlist(
        self: &Arc<Self>,
        cube: &Arc<Cube>,
        row: &SandboxRow,
        instance: Instance,
        is_new: bool,
    ) {
        let Some(of) = &row.settings.cube else { return };
        let (has_drive, is_pinned) =
            (!row.mounts.is_empty(), row.settings.sleep_rules().after.is_none());
        cube.change(|inner| match &of.key {
            Some(key) => inner.keyed.add(key, row),
            None => {
                let address = instance.status().addresses.ipv4;
                let member =
                    Member::starting(row.id.clone(), of.version, address, is_pinned, has_drive);
                inner.fleet.members.push(Member {
                    port: of.port,
                    area: row.settings.region,
                    ..member
                });
            }
        });
        let watcher = Watcher {
            control: self.clone(),
            cube: cube.clone(),
            instance,
            version: of.version,
            key: of.key.as_deref().map(Into::into),
            is_kept: has_drive || of.key.is_some(),
            is_pinned: is_pinned && of.key.is_none(),
            failures: Failures::default(),
            read: None,
            is_logged: !is_new,
        };
        tokio::spawn(watcher.watch());
    }

    /// Sends no more requests to a sandbox that is being deleted.
    pub(crate) fn discharge(&self, row: &SandboxRow) {
        let (Some(cube), Some(of)) = (self.cubes.of(row), &row.settings.cube) else { return };
        cube.change(|inner| {
            of.key.iter().for_each(|key| inner.keyed.remove(key, &row.id));
            inner.fleet.member(&row.id).into_iter().for_each(|member| member.is_leaving = true);
        });
    }
}

impl Watcher {
    async fn watch(mut self) {
        if self.is_logged {
            let service = Box::pin(self.service()).await;
            self.read = service.map(|it| (it.as_found().id.clone(), it.as_found().output_bytes));
        }
        loop {
            // On the heap, since a cube may have a great many sleepers.
            let seen = Box::pin(self.attend()).await;
            if self.instance.wait_for(|now| stage(now) != seen).await.is_none() {
                break;
            }
        }
        let id = self.instance.id();
        self.cube.change(|inner| {
            self.key.iter().for_each(|key| inner.keyed.remove(key, &id));
            inner.fleet.members.retain(|member| member.id != id);
        });
    }

    /// Does all that the instance's status calls for, and gives the last that it has seen.
    async fn attend(&mut self) -> Stage {
        loop {
            let status = self.instance.status();
            let has_lost_memory = status.sleep_tier == Some(SleepTier::Disk);
            match status.status {
                SandboxStatus::Running => {
                    self.set_phase(Phase::Awake);
                    if let Some(exit) = self.read_output().await {
                        let how = format!("its service exited with {}", exit.exit_code);
                        if self.crashed(Failure::to_start(how)).await {
                            continue;
                        }
                    } else if self.instance.status().status != SandboxStatus::Running {
                        continue;
                    }
                }
                SandboxStatus::Sleeping if has_lost_memory && !self.is_kept => {
                    self.crashed(Failure::to_start("its guest has stopped")).await;
                }
                SandboxStatus::Sleeping => {
                    self.set_phase(Phase::Asleep);
                    if self.is_pinned && self.wake_again().await {
                        continue;
                    }
                }
                SandboxStatus::Failed => {
                    let failure = status.failure.clone();
                    self.give_up(
                        failure.unwrap_or_else(|| Failure::to_start("it has failed")),
                        true,
                    );
                }
                _ => self.set_phase(Phase::Starting),
            }
            return stage(&status);
        }
    }

    fn set_phase(&self, phase: Phase) {
        if self.key.is_some() {
            return;
        }
        let id = self.instance.id();
        self.cube.change(|inner| {
            let before =
                inner.fleet.member(&id).map(|it| std::mem::replace(&mut it.load.phase, phase));
            inner.fleet.dispatch((before == Some(Phase::Starting)).then_some(&id));
        });
    }

    /// The latest run of its service, once its host can be reached.
    async fn service(&self) -> Option<Command> {
        loop {
            match self.instance.command(None).await {
                Err(error) if error.retryable => sleep(ASK_EVERY).await,
                found => return found.ok()?,
            }
        }
    }

    /// Logs what its service writes for as long as both run, and gives the service's exit if that is first.
    async fn read_output(&mut self) -> Option<Exit> {
        let (service, id) = (Arc::new(self.service().await?), self.instance.id());
        let run = &service.as_found().id;
        self.read.take_if(|(known, _)| known != run);
        let (_, position) = self.read.get_or_insert((run.clone(), 0));
        if let Some(key) = &self.key {
            self.version = self.cube.inner.lock().keyed.version_of(key).unwrap_or(self.version);
        }
        let mut lines = Lines::new(&self.cube.journal, self.version, &id);
        let mut output = pin!(service.clone().output(*position, true));
        let mut stopped = pin!(self.instance.wait_for(|now| now.status != SandboxStatus::Running));
        loop {
            let line = tokio::select! {
                biased;
                line = output.next() => line?,
                _ = &mut stopped => return None,
            };
            match line {
                OutputLine::Data { offset, stream, data } => {
                    *position = offset + data.len() as u64;
                    lines.add(stream, &data);
                }
                OutputLine::Dropped { offset, dropped } => *position = offset + dropped,
                OutputLine::Exit { exit } => return Some(exit),
                OutputLine::Error { error } if error.retryable => {
                    output.set(service.clone().output(*position, true));
                    sleep(ASK_EVERY).await;
                }
                // Its guest is being stopped, or has died. Its status will say which.
                OutputLine::Error { .. } => {
                    stopped.await;
                    return None;
                }
            }
            // The lines of a chatty service are always ready.
            tokio::task::yield_now().await;
        }
    }

    /// Says whether it is still there to be watched anew.
    async fn crashed(&mut self, failure: Failure) -> bool {
        if !self.is_kept {
            self.give_up(failure, false);
            return false;
        }
        let id = self.instance.id();
        self.tell(&id, &format!("{failure}; restarting the instance"));
        self.set_phase(Phase::Starting);
        sleep(self.failures.add(Instant::now())).await;
        let restarted = self.control.restart_as_it_is(&id).await;
        !restarted.is_err_and(|error| error.code == ErrorCode::NotFound)
    }

    /// One with a key keeps its disk, and is tried again by its next request.
    fn give_up(&self, failure: Failure, was_starting: bool) {
        let (id, cube) = (self.instance.id(), &self.cube);
        if self.key.is_some() {
            return self.tell(&id, &failure.message);
        }
        let refusal = cube.not_ready(self.version, failure.code);
        let was_wanted = cube.change(|inner| {
            let was_leaving = std::mem::replace(&mut inner.fleet.member(&id)?.is_leaving, true);
            (!was_leaving).then_some(())?;
            if inner.fleet.fail(&id, failure.clone(), Instant::now()) && was_starting {
                inner.fleet.refuse_all(&refusal);
                cube.entrance.turn_away();
            }
            Some(())
        });
        if was_wanted.is_some() {
            self.tell(&id, &format!("the instance is replaced, since {}", failure.message));
            tokio::spawn(self.control.clone().dispose_of(id));
        }
    }

    /// Says whether it is still there.
    async fn wake_again(&self) -> bool {
        let woken = self.instance.wait_for(|now| now.status != SandboxStatus::Sleeping);
        match tokio::time::timeout(WAKE_AFTER, woken).await {
            Ok(status) => status.is_some(),
            Err(_) => {
                // If it is refused, it is tried again.
                let _ = self.control.ports(&self.instance.id()).await;
                true
            }
        }
    }

    fn tell(&self, id: &SandboxId, text: &str) {
        self.cube.journal.tell(Some(self.version), Some(id), text);
    }
}

/// As much of a status as a watcher acts on.
type Stage = (SandboxStatus, bool);

fn stage(status: &Status) -> Stage {
    (status.status, status.sleep_tier == Some(SleepTier::Disk))
}
