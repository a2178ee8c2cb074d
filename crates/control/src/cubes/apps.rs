//! Reading and deleting cubes, and reading their versions.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use glac_types::{
    App, AppList, AppMetrics, AppSettings, AppVersion, AppVersionList, DeployStatus, Error,
    InstanceCounts, PageQuery, SandboxId, SandboxStatus, Timestamp,
};

use super::record::{self, AppDetails, Version};
use super::{Cube, Inner};
use crate::store::Batch;
use crate::{Caller, Control, page, to_the_end};

/// How many of a deleted cube's instances are stopped at once.
const AT_ONCE: usize = 16;

impl Control {
    /// With `wait`, answers once no deploy of it is under way.
    pub async fn get_app(&self, caller: &Caller, id: &str, wait: bool) -> Result<App, Error> {
        let cube = self.cube(caller, id).await?;
        cube.until(|inner| (!wait || inner.pending.is_empty()).then_some(())).await?;
        Ok(self.describe_app(&cube))
    }

    pub async fn list_apps(&self, caller: &Caller, page: PageQuery) -> Result<AppList, Error> {
        let (rows, next_cursor) = self.originals::<AppDetails>(&caller.project, page).await?;
        let mut apps = Vec::new();
        for row in rows {
            apps.extend(self.cube_of(&row).await.map(|cube| self.describe_app(&cube)));
        }
        Ok(AppList { apps, next_cursor })
    }

    pub async fn app_metrics(&self, caller: &Caller, id: &str) -> Result<AppMetrics, Error> {
        let cube = self.cube(caller, id).await?;
        let instances = self.count_instances(&cube);
        let queued = cube.inner.lock().fleet.queue.len();
        Ok(cube.tally.lock().report(Timestamp::now(), queued as u32, instances))
    }

    /// With `wait`, answers once it is no longer being deployed.
    pub async fn get_version(
        &self,
        caller: &Caller,
        id: &str,
        number: &str,
        wait: bool,
    ) -> Result<AppVersion, Error> {
        let cube = self.cube(caller, id).await?;
        let settled = |inner: &Inner| {
            let version = number.parse().ok().and_then(|it| inner.row.details.version(it)).cloned();
            version.as_ref().is_none_or(|it| !wait || it.outcome.is_some()).then_some(version)
        };
        let version = cube.until(settled).await?.ok_or_else(|| no_such_version(&cube, number))?;
        Ok(self.describe_version(&cube, &version))
    }

    pub async fn list_versions(
        &self,
        caller: &Caller,
        id: &str,
        page: PageQuery,
    ) -> Result<AppVersionList, Error> {
        let cube = self.cube(caller, id).await?;
        let after: u32 = page::position(page.cursor.as_deref(), |cursor| cursor.parse().ok())?;
        let mut versions = cube.inner.lock().row.details.versions.clone();
        versions.retain(|version| version.number > after);
        let next_cursor = page::cut(&mut versions, page.size(), |last| last.number.to_string());
        let versions = versions.iter().map(|it| self.describe_version(&cube, it)).collect();
        Ok(AppVersionList { versions, next_cursor })
    }

    /// Answers once nothing is left of it but its drive.
    pub async fn delete_app(self: &Arc<Self>, caller: &Caller, id: &str) -> Result<(), Error> {
        let (control, cube) = (self.clone(), self.cube(caller, id).await?);
        to_the_end(async move {
            let changing = control.cubes.changing.lock().await;
            cube.check_exists()?;
            let mut batch = Batch::default();
            let templates = control.strike_off(&cube, &mut batch).await?;
            control.reserve.with(|| control.store.apply(&cube.project, &batch, None)).await?;
            control.unregister(&cube).await;
            drop(changing);
            control.clear_away(&cube).await;
            control.release_templates(templates).await
        })
        .await
    }

    /// Adds the deletion of its rows to a batch, and gives the templates among them.
    pub(super) async fn strike_off(
        &self,
        cube: &Cube,
        batch: &mut Batch,
    ) -> Result<Vec<crate::templates::TemplateRow>, Error> {
        batch.delete(&cube.id);
        let templates = Vec::from_iter(cube.inner.lock().row.details.templates().cloned());
        self.strike_templates(&cube.project, templates, batch).await
    }

    /// For whoever holds `changing`, and has deleted its row. Its name is free after this.
    pub(super) async fn unregister(&self, cube: &Cube) {
        self.cubes.by_id.write().remove(&cube.id);
        self.cubes.by_label.write().remove(&cube.label);
        cube.change(|inner| {
            inner.is_deleted = true;
            inner.fleet.refuse_all(&cube.deleted());
        });
        // The cause has been logged, and the next server removes it.
        let _ = cube.entrance.remove().await;
    }

    /// Deletes the instances of one that is no longer registered.
    pub(super) async fn clear_away(self: &Arc<Self>, cube: &Cube) {
        drop(cube.making.write().await);
        let ids = stream::iter(instances_of(cube));
        ids.for_each_concurrent(AT_ONCE, |id| self.clone().dispose_of(id)).await;
        // Some may have been on their way out already.
        let mut changes = cube.state.subscribe();
        while !cube.inner.lock().fleet.members.is_empty() {
            let _ = changes.changed().await;
        }
    }

    pub(super) fn describe_app(&self, cube: &Cube) -> App {
        let instances = self.count_instances(cube);
        let inner = cube.inner.lock();
        let (details, latest) = (&inner.row.details, inner.row.details.latest());
        let (settings, (_, failure)) =
            (shown(details.shown()), record::status(latest.outcome.as_ref()));
        App {
            id: cube.id.clone(),
            name: cube.name.clone(),
            url: settings.public.then(|| self.site.url(&cube.label)),
            created_at: inner.row.created_at,
            status: match details.serving {
                _ if !inner.pending.is_empty() => DeployStatus::Deploying,
                Some(_) => DeployStatus::Ready,
                None => DeployStatus::Failed,
            },
            version: details.serving,
            latest: latest.number,
            failure_code: failure.as_ref().map(|failure| failure.code),
            failure: failure.map(|failure| failure.message),
            deployment: details.deployment.clone(),
            instances,
            settings,
        }
    }

    pub(super) fn describe_version(&self, cube: &Cube, version: &Version) -> AppVersion {
        let (status, failure) = record::status(version.outcome.as_ref());
        let progress = self.progress_of(&version.template);
        AppVersion {
            app: cube.id.clone(),
            number: version.number,
            created_at: version.created_at,
            status,
            serving: cube.inner.lock().row.details.serving == Some(version.number),
            image_digest: version.image_digest.clone(),
            progress: progress.filter(|_| status == DeployStatus::Deploying),
            failure_code: failure.as_ref().map(|failure| failure.code),
            failure: failure.map(|failure| failure.message),
            settings: shown(version),
        }
    }

    fn count_instances(&self, cube: &Cube) -> InstanceCounts {
        let mut counts = InstanceCounts::default();
        for instance in instances_of(cube).iter().filter_map(|id| self.hosts.instance(id)) {
            match instance.status().status {
                SandboxStatus::Starting => counts.starting += 1,
                SandboxStatus::Running => counts.running += 1,
                SandboxStatus::Sleeping => counts.sleeping += 1,
                _ => {}
            }
        }
        counts
    }
}

fn instances_of(cube: &Cube) -> Vec<SandboxId> {
    let inner = cube.inner.lock();
    inner.fleet.members.iter().map(|member| &member.id).chain(inner.keyed.ids()).cloned().collect()
}

fn shown(version: &Version) -> AppSettings {
    let mut settings = version.settings.clone();
    settings.scale.max = Some(settings.most_instances());
    settings
}

pub(super) fn no_such_version(cube: &Cube, number: &str) -> Error {
    let name = &cube.name;
    Error::not_found(format!(
        "{name:?} has no version {number:.20}; see `glac cubes versions {name}`"
    ))
}
