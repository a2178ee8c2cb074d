//! Creating a sandbox: check it, record it, and hand it to the host.

use std::sync::Arc;

use futures_util::future::try_join_all;
use glac_cluster::{Instance, Launch};
use glac_host::{ImageSource as Source, Origin};
use glac_types::{
    CreateSandbox, Error, ImageSource, LimitsRequest, Plan, ROOT_DISK_BYTES, Sandbox, SandboxId,
    SandboxStatus,
};
use serde::Serialize;

use crate::hosts::Hosts;
use crate::mounts::Claim;
use crate::refusals::name_taken;
use crate::retries::{idempotency, key_raced};
use crate::sponsor::Leave;
use crate::store::{Idempotency, Inserted, Life, SandboxRow, now};
use crate::view::{describe, image, limits};
use crate::{BaseSize, Caller, Control, to_the_end};

pub(crate) type Launched = (SandboxRow, Instance);

impl Control {
    /// Answers as soon as the sandbox is recorded. It goes on starting meanwhile.
    pub async fn create_sandbox(
        self: &Arc<Self>,
        caller: &Caller,
        request: CreateSandbox,
        idempotency_key: Option<String>,
    ) -> Result<Sandbox, Error> {
        self.create_sandbox_for(caller, &request.clone(), request, idempotency_key).await
    }

    /// The same, for a request that has been translated from `asked`. A retry is told by that.
    pub async fn create_sandbox_for(
        self: &Arc<Self>,
        caller: &Caller,
        asked: &impl Serialize,
        request: CreateSandbox,
        idempotency_key: Option<String>,
    ) -> Result<Sandbox, Error> {
        let idempotency = idempotency(idempotency_key, "create", asked);
        let create = self.clone().create(caller.clone(), request, Life::Kept, idempotency);
        let (row, instance) = to_the_end(create).await?;
        Ok(describe(row, &instance.node(), instance.status()))
    }

    pub(crate) async fn create(
        self: Arc<Self>,
        caller: Caller,
        request: CreateSandbox,
        life: Life,
        idempotency: Option<Idempotency>,
    ) -> Result<Launched, Error> {
        if let Some(mut earlier) = self.created_earlier(&caller, idempotency.as_ref()).await? {
            return Ok(earlier.swap_remove(0));
        }
        let settings = self.complete(&caller, request).await?;
        self.create_as_given(&caller, settings, life, idempotency).await
    }

    /// With settings that are [complete](Self::complete).
    pub(crate) async fn create_as_given(
        self: &Arc<Self>,
        caller: &Caller,
        mut settings: CreateSandbox,
        life: Life,
        idempotency: Option<Idempotency>,
    ) -> Result<Launched, Error> {
        let mut claim = Claim::default();
        let launched = async {
            self.claim_mounts(&caller.project, &mut settings, &mut claim).await?;
            let mut row = SandboxRow {
                id: SandboxId::random(),
                project: caller.project.clone(),
                generation: 1,
                settings,
                created_at: now(),
                forked_from: None,
                mounts: claim.mounts.clone(),
                host: String::new(),
                moved: None,
            };
            let origin = self.origin_of(&row).await.usable()?;
            // A plan's refusal comes before a host's, which is the one that may pass.
            let booked = self.book(&mut row, &origin).await;
            let leave = self.admit(&row)?;
            let admitted = vec![(row, Leave { ticket: Some(booked?), ..leave })];
            self.record_and_launch(caller, admitted, life, idempotency, origin).await
        };
        let launched = launched.await;
        self.settle_claim(claim, launched.is_ok()).await;
        Ok(launched?.swap_remove(0))
    }

    /// The settings that a request comes to, with its base and the defaults filled in.
    pub(crate) async fn complete(
        &self,
        caller: &Caller,
        request: CreateSandbox,
    ) -> Result<CreateSandbox, Error> {
        let mut settings = self.on_its_base(&caller.project, request).await?;
        let plan = self.tenants.lock().plan_of(&caller.project)?.clone();
        settings.limits = fill_in(settings.limits, self.base_size, &plan);
        self.tenants.lock().check_size(&caller.project, limits(&settings))?;
        if settings.image.is_none() {
            settings.image = Some(self.hosts.catalogue().await?.default_name(settings.init).into());
        }
        self.secret_values(&caller.project, &settings.secret_env).await?;
        Ok(settings)
    }

    pub(crate) async fn record_and_launch(
        self: &Arc<Self>,
        caller: &Caller,
        admitted: Vec<(SandboxRow, Leave)>,
        life: Life,
        idempotency: Option<Idempotency>,
        origin: Origin,
    ) -> Result<Vec<Launched>, Error> {
        let (rows, leaves): (Vec<_>, Vec<_>) = admitted.into_iter().unzip();
        let launching = self.launching.read().await;
        match self.store.insert_sandboxes(&rows, life, idempotency.as_ref()).await? {
            None => return Err(self.mount_refusal(&rows[0]).await),
            Some(Inserted::Yes) => {}
            Some(Inserted::NameTaken) => {
                return Err(name_taken("sandbox", rows[0].settings.name.as_deref()));
            }
            Some(Inserted::KeyTaken) => {
                drop((launching, leaves));
                return self
                    .created_earlier(caller, idempotency.as_ref())
                    .await?
                    .ok_or_else(key_raced);
            }
        }
        if rows[0].settings.expires_at.is_some() {
            self.reaper_bell.notify_one();
        }
        let mut launched = Vec::new();
        for (row, leave) in rows.into_iter().zip(leaves) {
            let instance = self.launch(&row, Some(origin.clone()), leave).await;
            launched.push((row, instance));
        }
        Ok(launched)
    }

    /// Hands a recorded sandbox to its host. Only a new one comes with its origin.
    pub(crate) async fn launch(
        self: &Arc<Self>,
        row: &SandboxRow,
        mut origin: Option<Origin>,
        leave: Leave,
    ) -> Instance {
        if origin.is_none() && self.hosts.here().is_some() {
            origin = Some(self.origin_of(row).await);
        }
        let may_pull = matches!(&origin, Some(Origin::Template(recipe))
            if matches!(recipe.image, Source::Registry { .. } | Source::Unavailable(_)));
        let is_remembered = origin.is_none();
        self.ledger.enter(row);
        self.suspensions.follow(row);
        let instance = match (&self.hosts, origin) {
            (Hosts::Many(cluster), origin) => self.launch_afar(cluster, row, origin, leave),
            (Hosts::One(node, station), origin) => {
                let launch = Launch {
                    spec: self.spec(row).await,
                    origin: origin.expect("it has just been given one"),
                    ticket: leave.ticket.as_ref().map(|ticket| ticket.first.0),
                    is_to_carry_on: leave.is_to_carry_on,
                    moved: None,
                    address: None,
                };
                Instance::here(node.clone(), station.launch_for(launch, leave.sponsor.clone()))
            }
        };
        let (project, is_a_cubes) = (row.project.clone(), row.settings.cube.is_some());
        tokio::spawn(self.clone().delete_when_overslept(project, instance.clone(), is_a_cubes));
        if may_pull || (is_remembered && instance.status().status == SandboxStatus::Starting) {
            tokio::spawn(self.clone().note_pull(row.clone(), instance.clone()));
        }
        instance
    }

    /// Adds the image to the project's own if, and when, the instance pulls it.
    async fn note_pull(self: Arc<Self>, row: SandboxRow, instance: Instance) {
        let fetched = instance.wait_for(|status| status.image.is_some()).await;
        let Some(pulled) = fetched.and_then(|status| status.pulled()) else {
            return self.trim_layers(&row.project).await;
        };
        let name = image(&row.settings);
        if let Err(error) = self.name_image(&row.project, name, ImageSource::Pulled, pulled).await {
            tracing::warn!("noting the pull of {name}: {error}");
        }
    }

    pub(crate) async fn created_earlier(
        &self,
        caller: &Caller,
        idempotency: Option<&Idempotency>,
    ) -> Result<Option<Vec<Launched>>, Error> {
        let find = |ids: Vec<String>| async move {
            try_join_all(ids.iter().map(|id| self.find(caller, id))).await
        };
        self.made_earlier(caller, idempotency, find).await
    }
}

/// Completes a size from the host's base size, cut down to the plan's.
fn fill_in(asked: LimitsRequest, base: BaseSize, plan: &Plan) -> LimitsRequest {
    LimitsRequest {
        vcpus: asked.vcpus.or(Some(base.vcpus.min(plan.max_vcpus))),
        memory_bytes: asked.memory_bytes.or(Some(base.memory_bytes.min(plan.max_memory_bytes))),
        disk_bytes: asked.disk_bytes.or(Some(ROOT_DISK_BYTES)),
    }
}
