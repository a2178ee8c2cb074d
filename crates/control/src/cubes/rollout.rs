//! Carrying out a deployment: each cube is staged once those that it depends on are, and then one
//! transaction commits them all. Until then the stored versions are the old ones, so undoing it is
//! only forgetting what was staged.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, select_all, try_join_all};
use glac_host::Failure;
use glac_types::{AppDrive, CreateDrive, DriveId, Error, Region};
use tokio::sync::{Mutex, watch};

use super::record::{DeploymentRow, Step, Version};
use super::{Cube, Inner};
use crate::drives::DriveDetails;
use crate::store::Batch;
use crate::templates::TemplateRow;
use crate::{Caller, Control};

const RETRY_AFTER: Duration = Duration::from_secs(5);

struct Rollout {
    control: Arc<Control>,
    row: DeploymentRow,
    /// Those of its steps, in order, but for any that have been deleted.
    cubes: Vec<(Step, Arc<Cube>)>,
    /// The names of those that are staged.
    staged: watch::Sender<HashSet<String>>,
    /// The drives that it has made.
    drives: Mutex<Vec<DriveId>>,
}

/// With the name of the cube that is at fault.
type Outcome = Result<(), (String, Failure)>;

impl Control {
    /// Deployments that share a cube are carried out in the order of these calls.
    pub(super) fn begin_rollout(self: &Arc<Self>, row: DeploymentRow) {
        let with_cube = |step: &Step| Some((step.clone(), self.cubes.get(&step.app.id)?));
        let cubes = Vec::from_iter(row.details.steps.iter().filter_map(with_cube));
        for (step, cube) in &cubes {
            cube.change(|inner| {
                inner.pending.push_back(row.id.clone());
                restage(inner, step.app.version);
            });
        }
        self.cubes.under_way.lock().insert(row.id.clone());
        let (staged, drives) = (Default::default(), row.details.drives.clone().into());
        tokio::spawn(Rollout { control: self.clone(), row, cubes, staged, drives }.run());
    }
}

impl Rollout {
    async fn run(self) {
        let is_first = |inner: &Inner| (inner.pending.front() == Some(&self.row.id)).then_some(());
        join_all(self.cubes.iter().map(|(_, cube)| cube.until(is_first))).await;
        let mut outcome = tokio::select! {
            biased;
            deleted = self.any_deleted() => Err(deleted),
            staged = try_join_all(self.cubes.iter().map(|(step, cube)| self.stage(step, cube))) => {
                staged.map(drop)
            }
        };
        if outcome.is_err() {
            self.undo().await;
        }
        let (gone, templates) = loop {
            match self.conclude(&mut outcome).await {
                Ok(remains) => break remains,
                Err(error) => tracing::warn!("concluding {}: {error}", self.row.id),
            }
            tokio::time::sleep(RETRY_AFTER).await;
        };

        let control = &self.control;
        join_all(gone.iter().map(|cube| control.clear_away(cube))).await;
        // What this leaves has been logged, and is in nobody's way.
        let _ = control.release_templates(templates).await;
        control.cubes.under_way.lock().remove(&self.row.id);
        control.cubes.concluded.send_replace(());
    }

    async fn any_deleted(&self) -> (String, Failure) {
        let is_there = |step: &&Step| self.cubes.iter().any(|(it, _)| it.app.id == step.app.id);
        let name = match self.row.details.steps.iter().find(|step| !is_there(step)) {
            Some(step) => &step.app.name,
            None => {
                let ends = self.cubes.iter().map(|(_, cube)| Box::pin(cube.until(|_| None::<()>)));
                &self.cubes[select_all(ends).await.1].1.name
            }
        };
        (name.clone(), Failure::to_start("it was deleted"))
    }

    async fn stage(&self, step: &Step, cube: &Arc<Cube>) -> Outcome {
        let are_staged = |staged: &HashSet<String>| step.after.iter().all(|it| staged.contains(it));
        drop(self.staged.subscribe().wait_for(are_staged).await);
        let details = cube.inner.lock().row.details.clone();
        if details.serving != Some(step.app.version) {
            let forgotten =
                || Failure::to_start(format!("version {} is no longer kept", step.app.version));
            let started = match details.version(step.app.version) {
                Some(version) => self.start(cube, version).await,
                None => Err(forgotten()),
            };
            started.map_err(|failure| (cube.name.clone(), failure))?;
        }
        self.staged.send_modify(|staged| _ = staged.insert(cube.name.clone()));
        Ok(())
    }

    async fn start(&self, cube: &Arc<Cube>, version: &Arc<Version>) -> Result<(), Failure> {
        cube.journal.tell(
            Some(version.number),
            None,
            &format!("deploying version {}", version.number),
        );
        let template = self.control.built(&cube.project, &version.template).await?;
        if let Some(drive) = &version.settings.drive {
            self.provide(cube, drive, version.settings.regions.first().copied())
                .await
                .map_err(Failure::to_start)?;
        }
        cube.change(|inner| inner.fleet.stage(version.clone(), template.details.starts_anew));
        let outcome = cube.until(|inner| inner.fleet.staged.as_ref()?.outcome.clone());
        outcome.await.map_err(Failure::to_start)?
    }

    async fn provide(
        &self,
        cube: &Cube,
        drive: &AppDrive,
        region: Option<Region>,
    ) -> Result<(), Error> {
        if self.control.store.original::<DriveDetails>(&cube.project, &drive.name).await?.is_some()
        {
            return Ok(());
        }
        glac_types::validate_name("drive.name", &drive.name)?;
        let AppDrive { name, size_bytes, durability, .. } = drive.clone();
        let request = CreateDrive {
            name: Some(name),
            size_bytes,
            durability: durability.unwrap_or_default(),
            region,
        };
        let made = self.control.create_drive(&cube.owner(), request, None).await?;
        let (mut drives, mut row) = (self.drives.lock().await, self.row.clone());
        drives.push(made.id);
        row.details.drives.clone_from(&drives);
        Ok(self.control.store.update_original(&row, "").await?)
    }

    /// Deletes the data that it has made: a drive that a failed start has half set up would spoil the next.
    async fn undo(&self) {
        let (control, drives) = (&self.control, self.drives.lock().await);
        for (step, cube) in &self.cubes {
            let number = step.app.version;
            cube.change(|inner| {
                inner.fleet.staged = None;
                inner.fleet.dispatch(None);
            });
            drop(cube.making.write().await);
            let made = {
                let inner = cube.inner.lock();
                let is_new =
                    inner.row.details.version(number).is_some_and(|it| it.outcome.is_none());
                let writers =
                    inner.fleet.members.iter().filter(|it| it.version == number && it.has_drive);
                let writers = writers.map(|it| it.id.clone()).filter(|_| !drives.is_empty());
                Vec::from_iter(writers.chain(inner.keyed.of_version(number)).filter(|_| is_new))
            };
            join_all(made.into_iter().map(|id| control.clone().dispose_of(id))).await;
        }
        let owner = Caller::within(&self.row.project);
        for drive in drives.iter() {
            // One that a sandbox has taken meanwhile stays.
            let _ = control.delete_drive(&owner, drive.as_str()).await;
        }
    }

    /// Stores the outcome and acts on it. Gives the cubes and the templates that this has deleted.
    async fn conclude(
        &self,
        outcome: &mut Outcome,
    ) -> Result<(Vec<Arc<Cube>>, Vec<TemplateRow>), Error> {
        let control = &self.control;
        let _changing = control.cubes.changing.lock().await;
        let (live, deleted): (Vec<_>, Vec<_>) =
            self.cubes.iter().partition(|(_, cube)| !cube.inner.lock().is_deleted);
        if let (Ok(()), Some((_, cube))) = (&outcome, deleted.first()) {
            *outcome = Err((cube.name.clone(), Failure::to_start("it was deleted")));
        }
        let (mut batch, mut templates) = (Batch::default(), Vec::new());
        let (mut gone, mut changed) = (Vec::new(), Vec::new());
        for (step, cube) in live {
            let (mut row, is_last) = {
                let inner = cube.inner.lock();
                (inner.row.clone(), inner.pending.len() == 1)
            };
            if outcome.is_err() && step.is_on_trial && is_last {
                templates.extend(control.strike_off(cube, &mut batch).await?);
                gone.push(cube.clone());
                continue;
            }
            let before = Vec::from_iter(row.details.templates().cloned());
            let digest = row
                .details
                .version(step.app.version)
                .and_then(|it| control.digest_of(&it.template));
            row.details.conclude(step.app.version, outcome_for(cube, outcome), digest);
            if is_last {
                row.details.prune();
            }
            let dropped =
                before.into_iter().filter(|it| row.details.templates().all(|kept| kept != it));
            let dropped = Vec::from_iter(dropped);
            templates.extend(control.strike_templates(&cube.project, dropped, &mut batch).await?);
            batch.put(&row);
            changed.push((step, cube, row));
        }
        let mut row = self.row.clone();
        row.details.outcome = Some(outcome.clone().map_err(|(name, failure)| Failure {
            message: format!("the cube {name:?} was not deployed: {}", failure.message),
            ..failure
        }));
        batch.update(&row);
        control.store.apply(&row.project, &batch, None).await?;

        for cube in &gone {
            control.unregister(cube).await;
        }
        for (step, cube, row) in changed {
            self.settle(step, cube, row, outcome_for(cube, outcome));
        }
        Ok((gone, templates))
    }

    fn settle(&self, step: &Step, cube: &Cube, row: super::AppRow, outcome: Result<(), Failure>) {
        let (number, serving) = (step.app.version, row.details.serving().cloned());
        let is_idle = |it: &&glac_types::TemplateId| {
            serving.as_ref().is_none_or(|serving| serving.template != **it)
        };
        row.details.templates().filter(is_idle).for_each(|it| self.control.shelve_template(it));
        if step.app.changed {
            cube.journal.tell(
                Some(number),
                None,
                &match outcome {
                    Ok(()) => format!("version {number} is serving"),
                    Err(failure) => {
                        format!("version {number} was not deployed: {}", failure.message)
                    }
                },
            );
        }
        cube.change(|inner| {
            inner.row = row;
            inner.pending.pop_front();
            inner.fleet.settle_on(serving);
            inner.fleet.dispatch(None);
            cube.without_a_version(inner).inspect(|refusal| inner.fleet.refuse_all(refusal));
        });
    }
}

/// Takes up a version that the last server had started, before a keeper finds no use for it.
fn restage(inner: &mut Inner, number: u32) {
    let is_started = inner.fleet.members.iter().any(|it| it.version == number && !it.is_leaving);
    let is_next = inner.pending.len() == 1 && inner.row.details.serving != Some(number);
    if let Some(version) = inner.row.details.version(number).filter(|_| is_started && is_next) {
        inner.fleet.stage(version.clone(), true);
    }
}

fn outcome_for(cube: &Cube, outcome: &Outcome) -> Result<(), Failure> {
    outcome.clone().map_err(|(name, failure)| match name == cube.name {
        true => failure,
        false => Failure::to_start(format!("it was deployed together with {name:?}, which failed")),
    })
}
