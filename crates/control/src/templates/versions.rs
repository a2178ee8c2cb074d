//! The templates of cubes' versions. They have no names, and are not listed.
//!
//! Each keeps its version's image, but only those that are serving or being deployed are kept built.

use std::sync::Arc;

use glac_host::Failure;
use glac_types::{CreateSandbox, Error, Progress, ProjectId, TemplateId};

use super::{TemplateDetails, TemplateRow};
use crate::Control;
use crate::store::Batch;

impl TemplateDetails {
    pub fn of_a_cube(settings: CreateSandbox) -> Self {
        let starts_anew = !settings.drives.is_empty();
        Self { settings, starts_anew, ..Self::default() }
    }
}

impl Control {
    /// Waits until it is built, and keeps it so.
    pub(crate) async fn built(
        self: &Arc<Self>,
        project: &ProjectId,
        id: &TemplateId,
    ) -> Result<TemplateRow, Failure> {
        let read = async || {
            self.original::<TemplateDetails>(project, id.as_str()).await.map_err(Failure::to_start)
        };
        // Nobody may delete it between its row and its build.
        let naming = self.naming_images.lock().await;
        let row = read().await?;
        row.details.failure.clone().map_or(Ok(()), Err)?;
        self.build(row);
        drop(naming);
        let deleted = || Failure::to_start("it was deleted");
        let mut build = self.build_of(id).await.ok_or_else(deleted)?;
        let outcome = build.wait_for(|it| it.outcome.is_some()).await.map(|it| it.outcome.clone());
        outcome.ok().flatten().ok_or_else(deleted)??;
        read().await
    }

    pub(crate) fn progress_of(&self, id: &TemplateId) -> Option<Progress> {
        self.builds.lock().get(id)?.build.borrow().progress
    }

    pub(crate) fn digest_of(&self, id: &TemplateId) -> Option<String> {
        Some(self.builds.lock().get(id)?.build.borrow().image.as_ref()?.digest.clone())
    }

    /// Lets the host evict what it has built.
    pub(crate) fn shelve_template(&self, id: &TemplateId) {
        if self.builds.lock().remove(id).is_some() {
            self.hosts.keep_template(id, false);
        }
    }

    /// Adds their deletion to a batch. Once that is applied, they must be released.
    pub(crate) async fn strike_templates(
        &self,
        project: &ProjectId,
        ids: Vec<TemplateId>,
        batch: &mut Batch,
    ) -> Result<Vec<TemplateRow>, Error> {
        let mut rows = Vec::new();
        for id in ids {
            batch.delete(&id);
            rows.extend(self.store.original(project, id.as_str()).await?);
        }
        Ok(rows)
    }

    pub(crate) async fn release_templates(&self, rows: Vec<TemplateRow>) -> Result<(), Error> {
        let _naming = self.naming_images.lock().await;
        for row in rows {
            self.let_go_of(&row).await?;
        }
        Ok(())
    }
}
