//! A project's own settings.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use glac_types::{Error, Project, ProjectId, UpdateProject};
use tokio::sync::{Mutex, watch};

use crate::{Caller, Control, to_the_end};

/// How long each project lets its sandboxes sleep, as the database has it.
#[derive(Debug, Default)]
pub struct IdleLimits {
    pub current: watch::Sender<HashMap<ProjectId, Duration>>,
    changing: Mutex<()>,
}

impl IdleLimits {
    pub fn note(&self, project: &Project) {
        let limit =
            project.delete_after_idle_days.map(|days| Duration::from_hours(24) * days.into());
        self.current.send_modify(|limits| {
            limits.remove(&project.id);
            limits.extend(limit.map(|limit| (project.id.clone(), limit)));
        });
    }
}

impl Control {
    pub async fn get_project(&self, caller: &Caller) -> Result<Project, Error> {
        Ok(self.store.project(&caller.project).await?)
    }

    pub async fn update_project(
        self: &Arc<Self>,
        caller: &Caller,
        update: UpdateProject,
    ) -> Result<Project, Error> {
        let (control, caller) = (self.clone(), caller.clone());
        to_the_end(async move {
            let _alone = control.idle_limits.changing.lock().await;
            let mut project = control.get_project(&caller).await?;
            update.delete_after_idle_days.apply(&mut project.delete_after_idle_days);
            control.store.update_project(&project).await?;
            control.idle_limits.note(&project);
            Ok(project)
        })
        .await
    }
}
