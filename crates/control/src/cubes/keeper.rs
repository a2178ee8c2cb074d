//! The task that alone starts and dismisses a cube's instances without a key, and leads its address.

use std::future::pending;
use std::sync::Arc;
use std::time::{Duration, Instant};

use glac_types::{Error, SandboxId};
use tokio::time::{sleep, sleep_until};

use super::Cube;
use super::fleet::Step;
use super::record::{Area, Role, Version};
use crate::Control;
use crate::store::Life;

/// How long an outdated instance is kept for its requests. If it is in the way, others wait meanwhile.
const FOR_REQUESTS: Duration = Duration::from_mins(15);
const FOR_REQUESTS_IN_THE_WAY: Duration = Duration::from_secs(60);

/// And for connections on the project network, which may be kept open for ever.
const FOR_CONNECTIONS: Duration = Duration::from_secs(30);

const ASK_EVERY: Duration = Duration::from_millis(25);
const LOOK_EVERY: Duration = Duration::from_millis(500);
const RETRY_AFTER: Duration = Duration::from_secs(5);

impl Control {
    pub(super) async fn keep(self: Arc<Self>, cube: Arc<Cube>) {
        let (mut changes, mut led) = (cube.state.subscribe(), None);
        loop {
            changes.mark_unchanged();
            let is_knocking = cube.entrance.is_wanted();
            let (step, is_news) = {
                let mut inner = cube.inner.lock();
                if inner.is_deleted {
                    return;
                }
                let is_staging =
                    |it: &super::Inner| it.fleet.staged.as_ref().map(|it| it.outcome.is_none());
                let before = is_staging(&inner);
                let step = inner.fleet.next(Instant::now(), led.as_ref(), is_knocking);
                (step, is_staging(&inner) != before)
            };
            if is_news {
                cube.state.send_replace(());
            }
            match step {
                Step::Start(version, role, area) => self.grow(&cube, &version, role, area).await,
                Step::Lead(forward) => match cube.entrance.lead(forward.clone()).await {
                    Ok(()) => led = Some(forward),
                    Err(_) => sleep(Duration::from_secs(1)).await,
                },
                Step::Dismiss(id) => drop(tokio::spawn(self.clone().drain(cube.clone(), id))),
                Step::Wait(until) => {
                    let rested = async {
                        let Some(until) = until else { return pending().await };
                        sleep_until(until.into()).await;
                    };
                    tokio::select! {
                        _ = changes.changed() => {}
                        () = cube.entrance.wanted(), if !is_knocking => {}
                        () = rested => {}
                    }
                }
            }
        }
    }

    /// Makes an instance, which goes on starting meanwhile.
    pub(super) async fn make_instance(
        self: &Arc<Self>,
        cube: &Arc<Cube>,
        version: &Version,
        role: &Role,
        area: Area,
    ) -> Result<SandboxId, Error> {
        let _making = cube.making.read().await;
        cube.check_exists()?;
        let settings = version.instance(&cube.id, &cube.name, role, area);
        let (row, instance) =
            self.create_as_given(&cube.owner(), settings, Life::Kept, None).await?;
        self.enlist(cube, &row, instance, true);
        Ok(row.id)
    }

    /// Deletes an instance, however many tries that takes.
    pub(super) async fn dispose_of(self: Arc<Self>, id: SandboxId) {
        while let Err(error) = self.clone().delete_by_id(id.clone()).await {
            tracing::warn!("deleting {id}, which its cube has no use for: {error}");
            sleep(RETRY_AFTER).await;
        }
    }

    async fn grow(self: &Arc<Self>, cube: &Arc<Cube>, version: &Version, role: Role, area: Area) {
        let Err(error) = self.make_instance(cube, version, &role, area).await else { return };
        let refusal = cube.for_visitors(error.clone());
        cube.entrance.turn_away();
        cube.change(|inner| {
            if inner.fleet.refuse(version.number, area, &error, Instant::now()) {
                inner.fleet.refuse_all(&refusal);
            }
        });
    }

    /// Deletes one that is leaving, once it has finished its work.
    pub(super) async fn drain(self: Arc<Self>, cube: Arc<Cube>, id: SandboxId) {
        let since = Instant::now();
        let is_needed = || {
            let mut inner = cube.inner.lock();
            let member = inner.fleet.member(&id)?;
            let (requests, limit) = match member.is_in_the_way {
                true => (member.load.requests - member.upgraded, FOR_REQUESTS_IN_THE_WAY),
                false => (member.load.requests, FOR_REQUESTS),
            };
            Some((requests > 0 && since.elapsed() < limit, member.is_in_the_way))
        };
        while let Some((true, _)) = is_needed() {
            sleep(ASK_EVERY).await;
        }
        if let Some(instance) = self.hosts.instance(&id) {
            let left_alone = async {
                while matches!(is_needed(), Some((_, false))) && instance.has_visitors().await {
                    sleep(LOOK_EVERY).await;
                }
            };
            let _ = tokio::time::timeout_at((since + FOR_CONNECTIONS).into(), left_alone).await;
        }
        self.dispose_of(id).await;
    }
}
