//! Finding a running instance for a request to a cube.

use std::sync::Arc;
use std::time::{Duration, Instant};

use glac_cluster::{Claim, Ports};
use glac_host::Visit;
use glac_types::{AppId, Error, ErrorCode, LoggedRequest, Region, SandboxId};
use tokio::sync::oneshot;

use super::Cube;
use super::fleet::{Grant, Hearing};
use super::key::key_of;
use super::keyed::Home;
use super::scaler::Phase;
use crate::Control;
use crate::wake_time::{note_wake, wake_so_far};

/// How long a request waits for others to finish. One that waits for a start has `ready`'s time.
const PATIENCE: Duration = Duration::from_secs(60);

const DEAF_AFTER: Duration = Duration::from_secs(1);

/// How many instances may be deleted from under one request.
const MOST_TRIES: usize = 8;

/// A request's hold on the instance that is to answer it.
#[derive(Debug)]
pub struct Lease {
    pub ports: Ports,
    /// That of the instance's version.
    pub port: Option<u16>,
    claim: Option<Claim>,
    share: Share,
}

/// Counts a request against its instance.
#[derive(Debug)]
struct Share {
    cube: Arc<Cube>,
    id: SandboxId,
    version: u32,
    is_upgraded: bool,
}

/// A request whose answer has begun.
#[derive(Debug)]
pub struct Answered<'a> {
    pub method: &'a str,
    pub path: &'a str,
    pub status: u16,
    pub took: Duration,
    /// The instance that was asked last, and its version.
    pub by: Option<(SandboxId, u32)>,
}

/// A place in the queue.
struct Ticket<'a> {
    cube: &'a Cube,
    answer: oneshot::Receiver<Result<Grant, Error>>,
}

impl Control {
    /// The public cube that `HOST` or `HOST:PORT` names. `None` if it could name none.
    pub fn cube_at(&self, authority: &str) -> Option<Result<Arc<Cube>, Error>> {
        let label = self.site.label(authority)?.to_ascii_lowercase();
        let cube = self.cubes.by_label.read().get(&label).cloned();
        match cube.filter(|cube| cube.inner.lock().row.details.shown().settings.public) {
            Some(cube) => Some(Ok(cube)),
            None => label.contains("--").then(|| Err(Error::not_found("no cube has this address"))),
        }
    }

    /// For a connection that one of its project's guests has made.
    pub fn cube_with(&self, id: &AppId) -> Option<Arc<Cube>> {
        self.cubes.get(id)
    }

    /// The next connection that a guest on this machine makes to a keyed cube of its project.
    pub async fn next_visit(&self) -> (Arc<Cube>, Visit) {
        let Some(host) = self.hosts.here() else { return std::future::pending().await };
        loop {
            let visit = host.next_visit().await;
            if let Some(cube) = visit.cube.parse().ok().and_then(|id| self.cubes.get(&id)) {
                return (cube, visit);
            }
        }
    }

    /// Waits until an instance runs and has room. `header` gives the values of a request's header.
    pub async fn lease<'a>(
        self: &Arc<Self>,
        cube: &Arc<Cube>,
        (region, is_from_within): (Region, bool),
        path: &str,
        header: impl Fn(&str) -> Vec<&'a [u8]>,
    ) -> Result<Lease, Error> {
        let (since, mut tries) = (Instant::now(), 0);
        loop {
            let (Home { id, version, port }, key) = match cube.admit(region, is_from_within).await?
            {
                Grant::Member { id, version, port, is_fresh } => {
                    is_fresh.then(|| note_wake(since.elapsed()));
                    (Home { id, version, port }, None)
                }
                Grant::Keyed(version) => {
                    let keys = version.settings.keys.as_ref().expect("it is keyed");
                    let key = key_of(
                        keys,
                        path,
                        &keys.header.as_deref().map(&header).unwrap_or_default(),
                    )?;
                    let home = self.home_of(cube, &version, &key, region).await;
                    (home.map_err(|error| cube.for_visitors(error))?, Some(key))
                }
            };
            cube.tally.lock().in_flight += 1;
            let share = Share { cube: cube.clone(), id, version, is_upgraded: false };
            let error = match self.ports(&share.id).await {
                Ok((ports, claim)) => return Ok(Lease { ports, port, claim: Some(claim), share }),
                Err(error) => error,
            };
            tries += 1;
            let may_go_on = match (error.code, &key) {
                (ErrorCode::NotFound, _) | (ErrorCode::SandboxFailed, None) => true,
                (ErrorCode::SandboxFailed, Some(key)) => {
                    tries == 1 && self.revive(cube, key, &share.id).await.is_ok()
                }
                (_, Some(_)) => false,
                (_, None) => self.do_without(cube, &share.id),
            };
            if !may_go_on || tries == MOST_TRIES {
                return Err(cube.for_visitors(error));
            }
            // Its watcher may not have heard yet.
            tokio::time::sleep(Duration::from_millis(10) * tries as u32).await;
        }
    }

    /// For a request that its instance has not taken. A stateless one that has stopped listening is replaced.
    pub fn refused(self: &Arc<Self>, Lease { share, .. }: Lease) {
        let Share { cube, id, version, .. } = &share;
        let is_deaf = cube.change(|inner| {
            let member = inner.fleet.member(id).filter(|it| !it.has_drive && !it.is_leaving)?;
            match member.hearing {
                Hearing::Good => member.hearing = Hearing::LostAt(Instant::now()),
                Hearing::LostAt(at) => member.is_leaving = at.elapsed() > DEAF_AFTER,
                Hearing::Unknown => {}
            }
            member.is_leaving.then_some(())
        });
        if is_deaf.is_some() {
            let why = "the instance is replaced, since its service has stopped listening";
            cube.journal.tell(Some(*version), Some(id), why);
            tokio::spawn(self.clone().drain(cube.clone(), id.clone()));
        }
    }

    /// Gives up a sleeper that cannot be woken, if another instance will do.
    fn do_without(self: &Arc<Self>, cube: &Cube, id: &SandboxId) -> bool {
        let has_another = cube.change(|inner| {
            let mut others = inner.fleet.members.iter().filter(|it| it.id != *id && !it.is_leaving);
            let has_another = others.any(|it| it.load.phase == Phase::Awake);
            let sleeper = inner.fleet.member(id).filter(|it| has_another && !it.has_drive);
            sleeper.map(|member| member.is_leaving = true).is_some()
        });
        has_another.then(|| tokio::spawn(self.clone().dispose_of(id.clone()))).is_some()
    }
}

impl Cube {
    /// Logs and counts a request. It must be called in that request's task.
    pub fn note(&self, Answered { method, path, status, took, by }: Answered<'_>) {
        let millis = |time: Duration| time.as_micros() as f64 / 1e3;
        let request = LoggedRequest {
            method: method[..method.floor_char_boundary(32)].into(),
            path: path[..path.floor_char_boundary(512)].into(),
            status,
            duration_ms: millis(took),
            wake_ms: wake_so_far().map(millis),
        };
        self.tally.lock().count(&request, glac_types::Timestamp::now());
        self.journal.add_request(by, request);
    }

    async fn admit(&self, region: Region, is_from_within: bool) -> Result<Grant, Error> {
        let mut ticket = {
            let mut inner = self.inner.lock();
            if inner.is_deleted {
                return Err(self.deleted());
            }
            if is_from_within && let Some(grant) = inner.fleet.keyed_within() {
                return Ok(grant);
            }
            if inner.fleet.queue.iter().all(|(other, _)| *other != region)
                && let Some(grant) = inner.fleet.grant(region)
            {
                return Ok(grant);
            }
            if let Some(refusal) = self.without_a_version(&inner) {
                return Err(refusal);
            }
            let most = inner.row.details.shown().settings.scale.queue;
            if inner.fleet.queue.len() >= most as usize {
                return Err(self.too_busy(&format!("its queue of {most} requests is full")));
            }
            let (waiter, answer) = oneshot::channel();
            inner.fleet.queue.push_back((region, waiter));
            Ticket { cube: self, answer }
        };
        self.state.send_replace(());
        loop {
            match tokio::time::timeout(PATIENCE, &mut ticket.answer).await {
                Ok(answer) => return answer.unwrap_or_else(|_| Err(self.deleted())),
                Err(_) if self.inner.lock().fleet.is_saturated() => {
                    return Err(self.too_busy("none of its instances had room for a minute"));
                }
                Err(_) => {}
            }
        }
    }
}

impl Lease {
    pub fn instance(&self) -> (SandboxId, u32) {
        (self.share.id.clone(), self.share.version)
    }

    /// A connection that has become another protocol keeps the instance awake only while it carries data.
    pub fn answered(&mut self, is_upgraded: bool) {
        self.claim.take_if(|_| is_upgraded);
        self.share.is_upgraded = is_upgraded;
        if let Some(member) = self.share.cube.inner.lock().fleet.member(&self.share.id) {
            member.upgraded += usize::from(is_upgraded);
            member.hearing = Hearing::Good;
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.cube.tally.lock().in_flight -= 1;
        let fleet = &mut self.cube.inner.lock().fleet;
        fleet.release(&self.id, self.is_upgraded);
        fleet.dispatch(None);
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        use oneshot::error::TryRecvError;
        let fleet = &mut self.cube.inner.lock().fleet;
        match self.answer.try_recv() {
            Ok(Ok(Grant::Member { id, .. })) => {
                fleet.release(&id, false);
                fleet.dispatch(None);
            }
            Err(TryRecvError::Empty) => {
                self.answer.close();
                fleet.queue.retain(|(_, waiter)| !waiter.is_closed());
            }
            Ok(_) | Err(TryRecvError::Closed) => {}
        }
    }
}
