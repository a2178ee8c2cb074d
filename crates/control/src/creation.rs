//! Creating a sandbox: check it, record it, and hand it to the host.

use std::sync::Arc;

use futures_util::future::try_join_all;
use glac_host::{Backing, ImageSource as Source, Instance, Origin, Reservation};
use glac_types::{
    CreateSandbox, Error, ImageSource, LimitsRequest, Plan, ROOT_DISK_BYTES, Sandbox, SandboxId,
};

use crate::mounts::Claim;
use crate::origins::usable;
use crate::retries::{idempotency, key_raced};
use crate::sandboxes::name_taken;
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
        let idempotency = idempotency(idempotency_key, "create", &request);
        let create = self.clone().create(caller.clone(), request, Life::Kept, idempotency);
        let (row, instance) = to_the_end(create).await?;
        Ok(describe(row, instance.status()))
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
            };
            let origin = usable(self.origin_of(&row).await)?;
            let is_booted = row.settings.init.is_some() && !row.mounts.is_empty();
            let spare = (!is_booted).then(|| self.host.reserve(&origin)).flatten();
            spare.iter().for_each(|spare| row.id = spare.id().clone());
            let admitted = self.admit(vec![row])?;
            self.record_and_launch(caller, admitted, life, idempotency, origin, spare).await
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
        settings.image.get_or_insert_with(|| self.host.default_image(settings.init).into());
        self.secret_values(&caller.project, &settings.secret_env).await?;
        Ok(settings)
    }

    /// `spare` is for the first of them.
    pub(crate) async fn record_and_launch(
        self: &Arc<Self>,
        caller: &Caller,
        (rows, backings): (Vec<SandboxRow>, Vec<Backing>),
        life: Life,
        idempotency: Option<Idempotency>,
        origin: Origin,
        mut spare: Option<Reservation>,
    ) -> Result<Vec<Launched>, Error> {
        let launching = self.launching.read().await;
        match self.store.insert_sandboxes(&rows, life, idempotency.as_ref()).await? {
            None => return Err(self.mount_refusal(&rows[0]).await),
            Some(Inserted::Yes) => {}
            Some(Inserted::NameTaken) => {
                return Err(name_taken("sandbox", rows[0].settings.name.as_deref()));
            }
            Some(Inserted::KeyTaken) => {
                drop((launching, backings));
                return self
                    .created_earlier(caller, idempotency.as_ref())
                    .await?
                    .ok_or_else(key_raced);
            }
        }
        if rows[0].settings.expires_at.is_some() {
            self.expiry_changed.notify_one();
        }
        let mut launched = Vec::new();
        for (row, backing) in rows.into_iter().zip(backings) {
            let instance = self.launch(&row, origin.clone(), spare.take(), backing).await;
            launched.push((row, instance));
        }
        Ok(launched)
    }

    /// Hands a recorded sandbox to the host.
    pub(crate) async fn launch(
        self: &Arc<Self>,
        row: &SandboxRow,
        origin: Origin,
        spare: Option<Reservation>,
        backing: Backing,
    ) -> Instance {
        let may_pull = matches!(&origin, Origin::Template(recipe)
            if matches!(recipe.image, Source::Registry { .. } | Source::Unavailable(_)));
        self.ledger.enter(row);
        let instance = self.host.launch(self.spec(row).await, origin, spare, backing);
        let (project, is_a_cubes) = (row.project.clone(), row.settings.cube.is_some());
        tokio::spawn(self.clone().delete_when_overslept(project, instance.clone(), is_a_cubes));
        if may_pull {
            tokio::spawn(self.clone().note_pull(row.clone(), instance.clone()));
        }
        instance
    }

    /// Adds the image to the project's own if, and when, the instance pulls it.
    async fn note_pull(self: Arc<Self>, row: SandboxRow, instance: Instance) {
        let Some(pulled) = instance.pulled().await else {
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
