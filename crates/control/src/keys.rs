//! API keys, and who is calling. Only a key's hash is stored.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::ensure;
use glac_types::{
    ApiKey, ApiKeyId, ApiKeyList, CreateApiKey, Error, ErrorCode, PageQuery, ProjectId, SandboxId,
    Scope, random_bytes,
};

use crate::refusals::no_such;
use crate::retries::idempotency;
use crate::store::{KeyRow, Store};
use crate::tenants::FIRST;
use crate::{Control, page};

/// Who is calling. Only a valid key or token gives one.
#[derive(Debug, Clone)]
pub struct Caller {
    pub(crate) project: ProjectId,
    /// The key that was sent, or that made the token. One who came by SSH has none.
    pub(crate) key: Option<ApiKeyId>,
    /// The one sandbox that a token is for.
    pub(crate) only: Option<SandboxId>,
}

/// Only the operator's key gives one.
#[derive(Debug, Clone)]
pub struct Operator(pub(crate) Caller);

impl Caller {
    /// The platform itself, acting for a project.
    pub(crate) fn within(project: &ProjectId) -> Self {
        Self { project: project.clone(), key: None, only: None }
    }

    pub fn project(&self) -> &ProjectId {
        &self.project
    }
}

impl Control {
    /// Counts as a call. `scope` is what a token needs for it. With none, only a key will do.
    pub fn authenticate(&self, key: &str, scope: Option<Scope>) -> Result<Caller, Error> {
        let caller = self.identify(key, scope)?;
        self.tenants.lock().pace(&caller, Instant::now())?;
        Ok(caller)
    }

    /// No rate limits this, or the operator could not undo one.
    pub fn authenticate_operator(&self, key: &str) -> Result<Operator, Error> {
        let caller = self.identify(key, None)?;
        if self.tenants.lock().key_with_hash(&hash(key)).is_some_and(|key| key.is_operator) {
            return Ok(Operator(caller));
        }
        Err(Error::new(ErrorCode::Forbidden, "this needs the operator's key, from admin.key"))
    }

    pub(crate) fn identify(&self, key: &str, scope: Option<Scope>) -> Result<Caller, Error> {
        if let Some(claims) = self.read_token(key)? {
            claims.allow(scope)?;
            let (key, only) = (Some(claims.key), Some(claims.sandbox));
            return Ok(Caller { project: claims.project, key, only });
        }
        let tenants = self.tenants.lock();
        let KeyRow { id, project, .. } = tenants.key_with_hash(&hash(key)).ok_or_else(|| {
            let message = "this key is not known here, or has been revoked; the operator can make \
                           one with `glac keys create`";
            Error::new(ErrorCode::Unauthorized, message)
        })?;
        Ok(Caller { project: project.clone(), key: Some(id.clone()), only: None })
    }

    /// Whether a caller's key has not been revoked since.
    pub(crate) fn still_knows(&self, caller: &Caller) -> bool {
        caller.key.as_ref().is_none_or(|id| self.tenants.lock().key(id).is_some())
    }

    /// A request that is sent again gets the same key's record, without the key.
    pub async fn create_key(
        self: &Arc<Self>,
        operator: Operator,
        project: String,
        request: CreateApiKey,
        idempotency_key: Option<String>,
    ) -> Result<ApiKey, Error> {
        let idempotency = idempotency(idempotency_key, "key", &(&project, &request));
        self.change_tenants(async move |control| {
            let project = control.tenants.lock().project(&project)?.id.clone();
            let key = generate();
            let row = KeyRow::new(project, request.name, hash(&key));
            let inserted =
                control.store.insert_key(&operator.0.project, &row, idempotency.as_ref());
            let what = ("key", row.name.as_deref());
            match control.unless_new(inserted.await?, &operator, idempotency, what).await? {
                Some(earlier) => control.key(&row.project, &earlier).await.map(describe),
                None => {
                    control.tenants.lock().put_key(row.clone());
                    Ok(ApiKey { key: Some(key), ..describe(row) })
                }
            }
        })
        .await
    }

    pub async fn list_keys(
        &self,
        operator: &Operator,
        project: &str,
        page: PageQuery,
    ) -> Result<ApiKeyList, Error> {
        let project = self.member(operator, project)?.project;
        let after = page::position(page.cursor.as_deref(), page::time_and_id)?;
        let mut rows = self.store.keys(&project, &after, page.size() + 1).await?;
        let next_cursor =
            page::cut(&mut rows, page.size(), |it| page::after(it.created_at, &it.id));
        Ok(ApiKeyList { keys: rows.into_iter().map(describe).collect(), next_cursor })
    }

    /// The tokens that it has made go with it.
    pub async fn revoke_key(
        self: &Arc<Self>,
        operator: &Operator,
        project: &str,
        id: String,
    ) -> Result<(), Error> {
        let project = self.member(operator, project)?.project;
        self.change_tenants(async move |control| {
            let row = control.key(&project, &id).await?;
            control.reserve.with(|| control.store.delete_key(&row.id)).await?;
            control.tenants.lock().remove_key(&row);
            Ok(())
        })
        .await
    }

    async fn key(&self, project: &ProjectId, id: &str) -> Result<KeyRow, Error> {
        self.store.key(project, id).await?.ok_or_else(|| no_such("key", id))
    }
}

fn describe(KeyRow { id, name, project, created_at, .. }: KeyRow) -> ApiKey {
    ApiKey { id, name, project, created_at, key: None }
}

/// The file comes first, so a crash never leaves a key that nobody has.
pub async fn install_operator_key(store: &Store, file: &Path) -> anyhow::Result<()> {
    if !file.exists() {
        glac_host::write_private(file, format!("{}\n", generate()).as_bytes())?;
    }
    let key = fs_err::read_to_string(file)?;
    let (key, path) = (key.trim(), file.display());
    ensure!(key.len() >= 16, "{path} is too short to be a key; delete it to have a new one made");
    Ok(store.set_operator_key(&store.ensure_project(FIRST).await?, &hash(key)).await?)
}

fn generate() -> String {
    format!("glac_{}", hex::encode(&random_bytes()[..24]))
}

/// Keys are long and random, so a fast hash is as good as a slow one.
fn hash(key: &str) -> String {
    blake3::hash(key.as_bytes()).to_hex().to_string()
}
