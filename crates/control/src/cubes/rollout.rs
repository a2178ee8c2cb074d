//! Carrying out a deployment: each cube is staged once those that it depends on are, and then one
//! transaction commits them all. Until then the stored versions are the old ones, so undoing it is
//! only forgetting what was staged.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, select_all, try_join_all};
use glac_host::Failure;
use glac_types::{AppDrive, CreateDrive, DriveId, Error};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::Cube;
use super::record::{DeploymentRow, Step, Version};
use crate::Control;
use crate::drives::DriveDetails;
use crate::store::Batch;
use crate::templates::TemplateRow;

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
        cubes
            .iter()
            .for_each(|(_, cube)| cube.change(|inner| inner.pending.push_back(row.id.clone())));
        self.cubes.under_way.lock().insert(row.id.clone());
        let (staged, drives) = Default::default();
        tokio::spawn(Rollout { control: self.clone(), row, cubes, staged, drives }.run());
    }
}

impl Rollout {
    async fn run(self) {
        let is_first =
            |inner: &super::Inner| (inner.pending.front() == Some(&self.row.id)).then_some(());
        join_all(self.cubes.iter().map(|(_, cube)| cube.until(is_first))).await;
        let mut outcome = tokio::select! {
            biased;
            deleted = self.any_deleted() => Err(deleted),
            staged = try_join_all(self.cubes.iter().map(|(step, cube)| self.stage(step, cube))) => {
                staged.map(drop)
            }
        };
        let (gone, templates) = loop {
            match self.conclude(&mut outcome).await {
                Ok(remains) => break remains,
                Err(error) => tracing::warn!("concluding {}: {error}", self.row.id),
            }
            tokio::time::sleep(RETRY_AFTER).await;
        };

        let control = &self.control;
        join_all(gone.iter().map(|cube| control.clear_away(cube))).await;
        // What these two leave has been logged, and is in nobody's way.
        let _ = control.release_templates(templates).await;
        let drives = std::mem::take(&mut *self.drives.lock());
        if let (Err(_), Some((_, cube))) = (outcome, self.cubes.first()) {
            join_all(drives.iter().map(|drive| self.unmake(cube, drive))).await;
        }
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
            self.provide(cube, drive).await.map_err(Failure::to_start)?;
        }
        cube.change(|inner| inner.fleet.stage(version.clone(), template.details.starts_anew));
        let outcome = cube.until(|inner| inner.fleet.staged.as_ref()?.outcome.clone());
        outcome.await.map_err(Failure::to_start)?
    }

    async fn provide(&self, cube: &Cube, drive: &AppDrive) -> Result<(), Error> {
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
        };
        let made = self.control.create_drive(&cube.owner(), request, None).await?;
        self.drives.lock().push(made.id);
        Ok(())
    }

    /// A drive that a failed start has half set up would spoil the next.
    async fn unmake(&self, any: &Cube, drive: &DriveId) {
        let control = &self.control;
        if let Ok(Some(writer)) = control.writer_of(drive.as_str()).await {
            let row = control.store.sandbox_in_any_project(&writer.id()).await;
            let is_ours = |of: &glac_types::OfCube| {
                self.cubes
                    .iter()
                    .any(|(step, _)| (&step.app.id, step.app.version) == (&of.app, of.version))
            };
            if row.is_ok_and(|row| {
                row.is_some_and(|it| it.settings.cube.as_ref().is_some_and(is_ours))
            }) {
                control.clone().dispose_of(writer.id()).await;
            }
        }
        let _ = control.delete_drive(&any.owner(), drive.as_str()).await;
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

fn outcome_for(cube: &Cube, outcome: &Outcome) -> Result<(), Failure> {
    outcome.clone().map_err(|(name, failure)| match name == cube.name {
        true => failure,
        false => Failure::to_start(format!("it was deployed together with {name:?}, which failed")),
    })
}
