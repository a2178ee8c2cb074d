//! Creating a sandbox: check it, record it, and hand it to the host.

use std::sync::Arc;

use glac_host::{BASE_IMAGE, ImageSource as Source, Instance};
use glac_types::{
    CreateSandbox, Error, ErrorCode, ImageSource, LimitsRequest, ROOT_DISK_BYTES, Sandbox,
    SandboxId,
};

use crate::keys::Plan;
use crate::sandboxes::{name_taken, no_such_sandbox};
use crate::store::{Idempotency, Inserted, Life, SandboxRow, now};
use crate::view::{describe, image, spec};
use crate::{BaseSize, Caller, Control, to_the_end};

impl Control {
    /// Answers as soon as the sandbox is recorded. It goes on starting meanwhile.
    pub async fn create_sandbox(
        self: &Arc<Self>,
        caller: &Caller,
        request: CreateSandbox,
        idempotency_key: Option<String>,
    ) -> Result<Sandbox, Error> {
        let idempotency = idempotency_key.map(|key| idempotency(key, &request));
        let create = self.clone().create(caller.clone(), request, Life::Kept, idempotency);
        let (row, instance) = to_the_end(create).await?;
        Ok(describe(row, instance.status()))
    }

    pub(crate) async fn create(
        self: Arc<Self>,
        caller: Caller,
        mut settings: CreateSandbox,
        life: Life,
        idempotency: Option<Idempotency>,
    ) -> Result<(SandboxRow, Instance), Error> {
        if let Some(earlier) = self.made_earlier(&caller, idempotency.as_ref()).await? {
            return Ok(earlier);
        }
        let project = caller.project.clone();
        settings.limits = fill_in(settings.limits, self.base_size, &caller.plan)?;
        let image = settings.image.get_or_insert_with(|| BASE_IMAGE.into());
        let source =
            self.image_source(&project, image, settings.image_pull_secret.as_deref()).await?;
        self.secret_values(&project, &settings.secret_env).await?;
        self.host.check_room()?;

        let id = SandboxId::random();
        let row = SandboxRow { id, project, generation: 1, settings, created_at: now() };
        let launching = self.launching.read().await;
        match self.store.insert_sandbox(&row, life, idempotency.as_ref()).await? {
            Inserted::Yes => {}
            Inserted::NameTaken => return Err(name_taken(&row.settings)),
            Inserted::KeyTaken => {
                drop(launching);
                let earlier = self.made_earlier(&caller, idempotency.as_ref()).await?;
                return earlier.ok_or_else(|| no_such_sandbox(row.id.as_str()));
            }
        }
        let instance = self.launch_from(&row, source);
        if row.settings.expires_at.is_some() {
            self.expiry_changed.notify_one();
        }
        Ok((row, instance))
    }

    /// Hands a recorded sandbox to the host.
    pub(crate) async fn launch(self: &Arc<Self>, row: &SandboxRow) -> Instance {
        self.launch_from(row, self.source_for(row).await)
    }

    fn launch_from(self: &Arc<Self>, row: &SandboxRow, source: Source) -> Instance {
        let may_pull = matches!(source, Source::Registry { .. } | Source::Unavailable(_));
        let instance = self.host.launch(spec(row, source));
        if may_pull {
            tokio::spawn(self.clone().note_pull(row.clone(), instance.clone()));
        }
        instance
    }

    pub(crate) async fn source_for(
        &self,
        SandboxRow { project, settings, .. }: &SandboxRow,
    ) -> Source {
        let source =
            self.image_source(project, image(settings), settings.image_pull_secret.as_deref());
        source.await.unwrap_or_else(Source::Unavailable)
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

    async fn made_earlier(
        &self,
        caller: &Caller,
        idempotency: Option<&Idempotency>,
    ) -> Result<Option<(SandboxRow, Instance)>, Error> {
        let Some(Idempotency { key, request_hash }) = idempotency else { return Ok(None) };
        let Some((hash, id)) = self.store.used_key(&caller.project, key).await? else {
            return Ok(None);
        };
        if hash != *request_hash {
            return Err(key_reused());
        }
        self.find(caller, &id).await.map(Some).map_err(|error| match error.code {
            ErrorCode::NotFound => Error::not_found(format!(
                "an earlier request with this Idempotency-Key made {id}, which has been deleted"
            )),
            _ => error,
        })
    }
}

pub(crate) fn idempotency(key: String, request: &impl serde::Serialize) -> Idempotency {
    Idempotency { key, request_hash: hash_of(request) }
}

pub(crate) fn hash_of(request: &impl serde::Serialize) -> String {
    let request = serde_json::to_vec(request).expect("requests are plain data");
    blake3::hash(&request).to_hex().to_string()
}

pub(crate) fn key_reused() -> Error {
    Error::invalid_field("Idempotency-Key", "was used for a different request; use a new key")
}

/// Completes a size from the host's base size, within the plan's.
fn fill_in(asked: LimitsRequest, base: BaseSize, plan: &Plan) -> Result<LimitsRequest, Error> {
    let vcpus = asked.vcpus.unwrap_or(base.vcpus.min(plan.max_vcpus));
    let memory = asked.memory_bytes.unwrap_or(base.memory_bytes.min(plan.max_memory_bytes));
    let exceeded = [
        ("limits.vcpus", vcpus > plan.max_vcpus),
        ("limits.memory_bytes", memory > plan.max_memory_bytes),
    ];
    if let Some((field, _)) = exceeded.into_iter().find(|(_, exceeded)| *exceeded) {
        let (name, vcpus, mib) = (&plan.name, plan.max_vcpus, plan.max_memory_bytes >> 20);
        let message =
            format!("the {name} plan allows at most {vcpus} vCPUs and {mib} MiB; ask for less");
        return Err(Error::new(ErrorCode::PlanSizeExceeded, message).with_field(field));
    }
    let disk_bytes = asked.disk_bytes.or(Some(ROOT_DISK_BYTES));
    Ok(LimitsRequest { vcpus: Some(vcpus), memory_bytes: Some(memory), disk_bytes })
}
