//! Reading and changing sandboxes.

use std::sync::Arc;

use glac_host::Instance;
use glac_types::{
    CheckpointRequest, Error, ErrorCode, Sandbox, SandboxId, SandboxList, SandboxQuery,
    SandboxStatus, UpdateSandbox,
};

use crate::mounts::{check_checkpoints, is_volume};
use crate::origins::policy;
use crate::store::{SandboxRow, Updated};
use crate::tokens::for_another_sandbox;
use crate::view::{describe, labels, limits};
use crate::{Caller, Control, page, to_the_end};

impl Control {
    /// With `wait`, answers once it is no longer starting.
    pub async fn get_sandbox(
        &self,
        caller: &Caller,
        id: &str,
        wait: bool,
    ) -> Result<Sandbox, Error> {
        let (row, instance) = self.find(caller, id).await?;
        let status = instance.wait_for(|now| !wait || now.status != SandboxStatus::Starting).await;
        Ok(describe(row, status.ok_or_else(|| no_such_sandbox(id))?))
    }

    pub async fn list_sandboxes(
        &self,
        caller: &Caller,
        query: SandboxQuery,
    ) -> Result<SandboxList, Error> {
        let size = query.page().size();
        let mut after = page::position(query.cursor.as_deref(), page::time_and_id)?;
        let mut sandboxes = Vec::new();
        while sandboxes.len() <= size {
            let rows = self.store.sandboxes(&caller.project, &after, size.max(100) + 1).await?;
            let Some(last) = rows.last() else { break };
            after = (last.created_at.as_microsecond(), last.id.to_string());
            let found = rows.into_iter().filter_map(|row| {
                let status = self.host.instance(&row.id)?.status();
                query.matches(status.status, &labels(&row.settings)).then(|| describe(row, status))
            });
            sandboxes.extend(found);
        }
        let cursor = |last: &Sandbox| page::after(last.created_at, &last.id);
        let next_cursor = page::cut(&mut sandboxes, size, cursor);
        Ok(SandboxList { sandboxes, next_cursor })
    }

    pub async fn update_sandbox(
        self: &Arc<Self>,
        caller: &Caller,
        id: &str,
        update: UpdateSandbox,
    ) -> Result<Sandbox, Error> {
        let (control, caller, id) = (self.clone(), caller.clone(), id.to_owned());
        to_the_end(async move { control.update(&caller, &id, update).await }).await
    }

    async fn update(
        &self,
        caller: &Caller,
        id: &str,
        update: UpdateSandbox,
    ) -> Result<Sandbox, Error> {
        if let Some(secret_env) = update.secret_env.value() {
            self.secret_values(&caller.project, secret_env).await?;
        }
        let (mut row, instance) = self.find(caller, id).await?;
        let wished = update.clone().applied_to(&row.settings)?;
        check_checkpoints(&wished, row.mounts.iter().any(is_volume))?;
        // First, so that no sandbox is ever said to have room that it lacks.
        let disk_bytes = limits(&wished).disk_bytes;
        if disk_bytes > limits(&row.settings).disk_bytes {
            self.running(&row, &instance).await?;
            instance.grow_disk(disk_bytes).await?;
        }
        loop {
            row.settings = update.clone().applied_to(&row.settings)?;
            match self.store.update_sandbox(&row).await? {
                Updated::Yes => break,
                Updated::NameTaken => {
                    return Err(name_taken("sandbox", row.settings.name.as_deref()));
                }
                Updated::Stale => row = self.find(caller, row.id.as_str()).await?.0,
            }
        }
        self.follow_update(&mut row, &instance).await?;
        Ok(describe(row, instance.status()))
    }

    /// Puts in force the settings of a row that has just been stored.
    pub(crate) async fn follow_update(
        &self,
        row: &mut SandboxRow,
        instance: &Instance,
    ) -> Result<(), Error> {
        self.expiry_changed.notify_one();
        row.generation += 1;
        instance.take_reading();
        self.ledger.relabel(row);
        self.refresh_service(row, instance).await;
        instance.set_sleep_rules(row.generation as u64, row.settings.sleep_rules());
        let every = row.settings.checkpoint.value().map(CheckpointRequest::every);
        instance.set_checkpoints(row.generation as u64, every).await?;
        instance.enforce(row.generation as u64, policy(&row.project, &row.settings)).await
    }

    /// Answers once it has booted again. A cube's keyed instance does so in the serving version.
    pub async fn restart_sandbox(
        self: &Arc<Self>,
        caller: &Caller,
        id: &str,
    ) -> Result<Sandbox, Error> {
        let (row, instance) = self.find(caller, id).await?;
        if let Some(id) = self.renew(&row, &instance).await? {
            return self.get_sandbox(caller, id.as_str(), false).await;
        }
        self.restart(&row, &instance).await?;
        Ok(describe(row, instance.status()))
    }

    pub(crate) async fn restart_as_it_is(&self, id: &SandboxId) -> Result<(), Error> {
        let row = self.store.sandbox_in_any_project(id).await?;
        let (row, instance) =
            row.zip(self.host.instance(id)).ok_or_else(|| no_such_sandbox(id.as_str()))?;
        self.restart(&row, &instance).await
    }

    pub(crate) async fn restart(&self, row: &SandboxRow, instance: &Instance) -> Result<(), Error> {
        instance.revise(self.spec(row).await);
        instance.restart(self.origin_of(row).await).await
    }

    pub(crate) async fn find(
        &self,
        caller: &Caller,
        id: &str,
    ) -> Result<(SandboxRow, Instance), Error> {
        let row = self.store.sandbox(&caller.project, id).await?;
        // A token is not even told which other sandboxes exist.
        let found = row.as_ref().map_or(id, |row| row.id.as_str());
        if caller.only.as_ref().is_some_and(|only| only.as_str() != found) {
            return Err(for_another_sandbox());
        }
        let row = row.ok_or_else(|| no_such_sandbox(id))?;
        let instance = self.instance(&row.id).await.ok_or_else(|| no_such_sandbox(id))?;
        Ok((row, instance))
    }

    /// The instance of a sandbox whose row has been read. `None` if it has been removed since.
    pub(crate) async fn instance(&self, id: &SandboxId) -> Option<Instance> {
        if self.host.instance(id).is_none() {
            // Its row may be so new that its creator has not launched it yet.
            drop(self.launching.write().await);
        }
        self.host.instance(id)
    }
}

pub(crate) fn no_such_sandbox(id: &str) -> Error {
    Error::not_found(format!("there is no sandbox {id:?}; see `glac sandboxes list`"))
}

pub(crate) fn name_taken(kind: &str, name: Option<&str>) -> Error {
    let name = name.unwrap_or_default();
    let message = format!("the {kind} {name:?} exists already; choose another name, or delete it");
    Error::new(ErrorCode::NameTaken, message).with_field("name")
}
