//! Reading and changing sandboxes.

use std::sync::Arc;
use std::time::Duration;

use glac_cluster::Instance;
use glac_types::{
    Error, Sandbox, SandboxId, SandboxList, SandboxQuery, SandboxStatus, UpdateSandbox,
};
use tokio::time::timeout;

use crate::mounts::{check_checkpoints, is_volume};
use crate::refusals::{name_taken, no_such_sandbox};
use crate::store::{SandboxRow, Updated};
use crate::tokens::for_another_sandbox;
use crate::view::{describe, labels, limits};
use crate::{Caller, Control, page, to_the_end};

const LOOK_EVERY: Duration = Duration::from_secs(5);

impl Control {
    /// With `wait`, answers once it is no longer starting.
    pub async fn get_sandbox(
        &self,
        caller: &Caller,
        id: &str,
        wait: bool,
    ) -> Result<Sandbox, Error> {
        let (row, instance) = self.find(caller, id).await?;
        let mut status = instance.look().await?;
        while wait && status.status == SandboxStatus::Starting {
            // It is asked again now and then, since a host that is lost says nothing.
            let started = instance.wait_for(|now| now.status != SandboxStatus::Starting);
            status = match timeout(LOOK_EVERY, started).await {
                Ok(status) => status.ok_or_else(|| no_such_sandbox(id))?,
                Err(_) => instance.look().await?,
            };
        }
        Ok(describe(row, &instance.node(), status))
    }

    pub async fn list_sandboxes(
        &self,
        caller: &Caller,
        query: SandboxQuery,
    ) -> Result<SandboxList, Error> {
        self.search_sandboxes(caller, query, false, |_| true).await
    }

    /// The same in either order, of those that also pass a filter.
    pub async fn search_sandboxes(
        &self,
        caller: &Caller,
        query: SandboxQuery,
        newest_first: bool,
        is_wanted: impl Fn(&Sandbox) -> bool,
    ) -> Result<SandboxList, Error> {
        let size = query.page().size();
        let mut after = page::position(query.cursor.as_deref(), page::time_and_id)?;
        if newest_first && query.cursor.is_none() {
            after.0 = i64::MAX;
        }
        let mut sandboxes = Vec::new();
        while sandboxes.len() <= size {
            let rows = self
                .store
                .sandboxes(&caller.project, &after, size.max(100) + 1, newest_first)
                .await?;
            let Some(last) = rows.last() else { break };
            after = (last.created_at.as_microsecond(), last.id.to_string());
            let found = rows.into_iter().filter_map(|row| {
                let instance = self.hosts.instance(&row.id)?;
                let status = instance.status();
                query
                    .matches(status.status, &labels(&row.settings))
                    .then(|| describe(row, &instance.node(), status))
            });
            sandboxes.extend(found.filter(&is_wanted));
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
        // So that nothing is recorded that its host could not be told.
        instance.look().await?;
        let wished = update.clone().applied_to(&row.settings)?;
        check_checkpoints(&wished, row.mounts.iter().any(is_volume))?;
        if let (Some(cluster), Some(_)) = (self.hosts.cluster(), update.checkpoint.value()) {
            cluster.check_for_checkpoints(Some(&instance.node()))?;
        }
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
        Ok(describe(row, &instance.node(), instance.status()))
    }

    /// Puts in force the settings of a row that has just been stored.
    pub(crate) async fn follow_update(
        &self,
        row: &mut SandboxRow,
        instance: &Instance,
    ) -> Result<(), Error> {
        self.reaper_bell.notify_one();
        row.generation += 1;
        instance.take_reading();
        self.ledger.relabel(row);
        self.suspensions.follow(row);
        self.refresh_service(row, instance).await?;
        instance.enforce(self.spec(row).await).await?;
        if let Some(cluster) = self.hosts.cluster() {
            row.host.clone_from(&instance.node().name);
            cluster.publish(row).await?;
        }
        Ok(())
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
        Ok(describe(row, &instance.node(), instance.status()))
    }

    pub(crate) async fn restart_as_it_is(&self, id: &SandboxId) -> Result<(), Error> {
        let row = self.store.sandbox_in_any_project(id).await?;
        let (row, instance) =
            row.zip(self.hosts.instance(id)).ok_or_else(|| no_such_sandbox(id.as_str()))?;
        self.restart(&row, &instance).await
    }

    pub(crate) async fn restart(&self, row: &SandboxRow, instance: &Instance) -> Result<(), Error> {
        instance.restart(self.spec(row).await, self.origin_of(row).await).await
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
        if self.hosts.instance(id).is_none() {
            // Its row may be so new that its creator has not launched it yet.
            drop(self.launching.write().await);
        }
        self.hosts.instance(id)
    }
}
