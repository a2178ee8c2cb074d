//! A sandbox's life once it is made: its timeout, pausing, connecting, forking and killing.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{delete, post, put};
use futures_util::future::join_all;
use glac_control::Caller;
use glac_types::{
    Error, Fork, Patch, Request, Sandbox, Scope, SleepRequest, SleepTier, Timestamp, UpdateSandbox,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::sync::OwnedRwLockWriteGuard;

use super::extract::{Asked, Member};
use super::network::Rules;
use super::note::{Account, Note, USUAL_TIMEOUT};
use super::refusal::refuse_others;
use super::{Answer, Edge, Refusal, Routes, listing};

pub fn routes() -> Routes {
    Routes::new()
        .route("/sandboxes/{id}", delete(kill))
        .route("/sandboxes/{id}/timeout", post(set_timeout))
        .route("/sandboxes/{id}/paused-retention", put(set_retention))
        .route("/sandboxes/{id}/network", put(set_network))
        .route("/sandboxes/{id}/pause", post(pause))
        .route("/sandboxes/{id}/connect", post(connect))
        .route("/sandboxes/{id}/resume", post(connect))
        .route("/v2/sandboxes/{id}/connect", post(connect))
        .route("/sandboxes/{id}/fork", post(fork))
}

/// The body of any call but the one about the network.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Terms {
    timeout: Option<u32>,
    memory: Option<bool>,
    count: Option<u32>,
    paused_retention_seconds: Option<u32>,
    /// No pause succeeds without.
    #[serde(rename = "requireHealthyGuest")]
    _healthy: Option<bool>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

async fn kill(
    Member(caller): Member,
    State(edge): State<Arc<Edge>>,
    Path(id): Path<String>,
) -> Answer<StatusCode> {
    edge.control.delete_sandbox(&caller, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn set_timeout(
    Member(caller): Member,
    State(edge): State<Arc<Edge>>,
    Path(id): Path<String>,
    Asked(terms): Asked<Terms>,
) -> Answer<StatusCode> {
    let (sandbox, mut note, _alone) = edge.adopt(&caller, &id, &terms.others).await?;
    if note.is_paused(&sandbox) {
        return Err(Error::not_found(format!("{id} is paused; connect to it")).into());
    }
    note.run_for(terms.timeout.ok_or_else(|| Refusal::invalid("`timeout` is required"))?);
    edge.revise(&caller, &sandbox, note.update()).await.map(|_| StatusCode::NO_CONTENT)
}

async fn set_retention(
    Member(caller): Member,
    State(edge): State<Arc<Edge>>,
    Path(id): Path<String>,
    Asked(terms): Asked<Terms>,
) -> Answer<StatusCode> {
    let (sandbox, note, _alone) = edge.adopt(&caller, &id, &terms.others).await?;
    let note = Note { retention: terms.paused_retention_seconds, ..note };
    edge.revise(&caller, &sandbox, note.update()).await.map(|_| StatusCode::NO_CONTENT)
}

async fn set_network(
    Member(caller): Member,
    State(edge): State<Arc<Edge>>,
    Path(id): Path<String>,
    Asked(Rules { known, others }): Asked<Rules>,
) -> Answer<StatusCode> {
    let (sandbox, note, _alone) = edge.adopt(&caller, &id, &others).await?;
    let egress = UpdateSandbox { egress: Patch::Value(known.egress()?), ..Default::default() };
    egress.validate()?;
    let note = Patch::Value(Note { network: known, ..note }.write());
    edge.revise(&caller, &sandbox, UpdateSandbox { note, ..egress })
        .await
        .map(|_| StatusCode::NO_CONTENT)
}

async fn pause(
    Member(caller): Member,
    State(edge): State<Arc<Edge>>,
    Path(id): Path<String>,
    Asked(terms): Asked<Terms>,
) -> Answer<StatusCode> {
    let (sandbox, before, _alone) = edge.adopt(&caller, &id, &terms.others).await?;
    if before.is_paused(&sandbox) {
        return Err(Refusal::new(StatusCode::CONFLICT, format!("{id} is paused already")));
    }
    let reboots = [before.reboots[0], terms.memory == Some(false)];
    let note = Note { paused_at: Some(Timestamp::now()), reboots, ..before.clone() };
    edge.revise(&caller, &sandbox, note.update()).await?;
    let saved = SleepRequest { tier: Some(SleepTier::Saved) };
    if let Err(error) = edge.control.sleep_sandbox(&caller, &id, saved).await {
        edge.revise(&caller, &sandbox, before.update()).await?;
        return Err(error.into());
    }
    Ok(StatusCode::NO_CONTENT)
}

async fn connect(
    Member(caller): Member,
    State(edge): State<Arc<Edge>>,
    Path(id): Path<String>,
    Asked(terms): Asked<Terms>,
) -> Answer<(StatusCode, Json<Value>)> {
    let (sandbox, before, _alone) = edge.adopt(&caller, &id, &terms.others).await?;
    let (was_paused, mut note) = (before.is_paused(&sandbox), before.clone());
    note.run_for(terms.timeout.unwrap_or(USUAL_TIMEOUT));
    if !was_paused {
        // This only ever lengthens its life.
        note.ends_at = before.ends_at.and(before.ends_at.max(note.ends_at));
    }
    let revised = edge.revise(&caller, &sandbox, note.update()).await?;
    if !was_paused {
        return Ok((StatusCode::OK, Json(edge.introduce(&caller, &revised))));
    }
    let woken = match before.loses_memory() || terms.memory == Some(false) {
        true => edge.control.restart_sandbox(&caller, &id).await.map(drop),
        false => edge.control.files(&caller, &id, None).await.map(drop),
    };
    if let Err(error) = woken {
        // Or its new timeout would delete it.
        edge.revise(&caller, &sandbox, before.update()).await?;
        return Err(error.into());
    }
    Ok((StatusCode::CREATED, Json(edge.introduce(&caller, &revised))))
}

async fn fork(
    Member(caller): Member,
    State(edge): State<Arc<Edge>>,
    Path(id): Path<String>,
    Asked(terms): Asked<Terms>,
) -> Answer<(StatusCode, Json<Vec<Value>>)> {
    let ((source, note, _), request) =
        (edge.adopt(&caller, &id, &terms.others).await?, Fork { count: terms.count });
    request.validate()?;
    if note.is_paused(&source) && !note.resumes {
        return Err(Refusal::new(StatusCode::CONFLICT, format!("{id} is paused; connect to it")));
    }
    let settle = async |fork: Sandbox| {
        let mut note = note.clone();
        note.run_for(terms.timeout.unwrap_or(USUAL_TIMEOUT));
        let settled = async {
            edge.until_started(&caller, edge.revise(&caller, &fork, note.update()).await?).await
        };
        match settled.await {
            Ok(fork) => json!({"sandbox": edge.introduce(&caller, &fork)}),
            Err(Refusal { status, message }) => {
                json!({"error": {"code": status.as_u16(), "message": message}})
            }
        }
    };
    let forks = edge.control.fork_sandbox(&caller, &id, request, None).await?.sandboxes;
    Ok((StatusCode::CREATED, Json(join_all(forks.into_iter().map(settle)).await)))
}

impl Edge {
    /// Gives one that resumes by itself a new timeout, if its pause is over with this use.
    pub(super) async fn resume(&self, caller: &Caller, id: &str) -> Answer<()> {
        let (sandbox, mut note, _alone) = self.adopt(caller, id, &Map::new()).await?;
        if note.is_to_resume() {
            note.run_for(USUAL_TIMEOUT);
            self.revise(caller, &sandbox, note.update()).await?;
        }
        Ok(())
    }

    /// Finds a sandbox for a call that has these unknown fields. It may have been made by Glac's own API.
    async fn adopt(
        &self,
        caller: &Caller,
        id: &str,
        others: &Map<String, Value>,
    ) -> Answer<(Sandbox, Note, OwnedRwLockWriteGuard<()>)> {
        refuse_others(others)?;
        let id = self.control.get_sandbox(caller, id, true).await?.id;
        let alone = self.notes.get(id.as_str()).write_owned().await;
        let sandbox = self.control.get_sandbox(caller, id.as_str(), false).await?;
        let mut note = Note::of(&sandbox);
        if sandbox.note.is_none() && !note.is_paused(&sandbox) {
            note.account = self.find_account(caller, &sandbox).await?;
        }
        Ok((sandbox, note, alone))
    }

    /// E2B's, if the image has that, or else root.
    pub(super) async fn find_account(&self, caller: &Caller, sandbox: &Sandbox) -> Answer<Account> {
        let usual = Account::default();
        let files =
            self.control.files(caller, sandbox.id.as_str(), Some(usual.name.clone())).await?;
        Ok(if files.stat("/").await.is_ok() {
            usual
        } else {
            Account { name: "root".into(), ..usual }
        })
    }

    pub(super) async fn revise(
        &self,
        caller: &Caller,
        sandbox: &Sandbox,
        update: UpdateSandbox,
    ) -> Answer<Sandbox> {
        Ok(self.control.update_sandbox(caller, sandbox.id.as_str(), update).await?)
    }

    /// One that fails to is deleted.
    pub(super) async fn until_started(&self, caller: &Caller, sandbox: Sandbox) -> Answer<Sandbox> {
        let sandbox = self.control.get_sandbox(caller, sandbox.id.as_str(), true).await?;
        let Some(failure) = sandbox.failure else { return Ok(sandbox) };
        self.control.delete_sandbox(caller, sandbox.id.as_str()).await?;
        Err(Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, format!("it did not start: {failure}")))
    }

    /// Describes it, with the tokens for its guest and for its links.
    pub(super) fn introduce(&self, caller: &Caller, sandbox: &Sandbox) -> Value {
        let mut described = listing::describe(self, sandbox);
        described["envdAccessToken"] =
            self.signers.issue(&self.control, caller, &sandbox.id).into();
        // Even if its links are public, since the calls about contexts send no other.
        let traffic = self.control.lasting_token(caller, &sandbox.id, &[Scope::Ports]);
        described["trafficAccessToken"] = traffic.into();
        described
    }
}
