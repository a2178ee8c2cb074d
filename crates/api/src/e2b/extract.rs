//! Who is calling, which guest they mean, and what they ask.

use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use base64::prelude::{BASE64_STANDARD, Engine};
use glac_control::{Caller, Files};
use glac_types::{ErrorCode, Sandbox, Scope};
use serde::de::DeserializeOwned;

use super::note::Note;
use super::{Answer, E2B_SANDBOX_HEADER, Edge, Refusal};
use crate::extract::{SmallBody, authenticate, bearer};

/// The holder of an API key. It comes first in a handler, so nothing else is read without.
pub struct Member(pub Caller);

/// A sandbox that is not paused, for someone who has its token.
pub struct Guest {
    pub edge: Arc<Edge>,
    pub caller: Caller,
    pub sandbox: Sandbox,
    pub note: Note,
    /// The account to act as.
    pub user: String,
}

/// A JSON body. An empty one is an object with no fields.
pub struct Asked<T>(pub T);

pub struct Query<T>(pub T);

impl FromRequestParts<Arc<Edge>> for Member {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, edge: &Arc<Edge>) -> Answer<Self> {
        let key = text(&parts.headers, "x-api-key").map_or_else(|| bearer(parts), Ok)?;
        let own = key.strip_prefix("e2b_").map(|rest| format!("glac_{rest}"));
        let caller = own.and_then(|own| match authenticate(&edge.control, &own, None) {
            // An operator's own key may begin with anything.
            Err(error) if error.code == ErrorCode::Unauthorized => None,
            found => Some(found),
        });
        Ok(Self(caller.unwrap_or_else(|| authenticate(&edge.control, key, None))?))
    }
}

impl Guest {
    pub async fn named_in(edge: &Arc<Edge>, headers: &HeaderMap, scope: Scope) -> Answer<Self> {
        let name =
            if scope == Scope::Ports { "e2b-traffic-access-token" } else { "x-access-token" };
        let lacks =
            |name| Refusal::new(StatusCode::UNAUTHORIZED, format!("this needs the header {name}"));
        let token = text(headers, name).ok_or_else(|| lacks(name))?;
        let id = text(headers, E2B_SANDBOX_HEADER).ok_or_else(|| lacks(E2B_SANDBOX_HEADER))?;
        Self::open(edge, id, token, scope, account_in(headers)).await
    }

    pub async fn open(
        edge: &Arc<Edge>,
        id: &str,
        token: &str,
        scope: Scope,
        user: Option<String>,
    ) -> Answer<Self> {
        let caller = authenticate(&edge.control, token, Some(scope))?;
        let sandbox = match edge.control.get_sandbox(&caller, id, false).await {
            Err(error) if error.code == ErrorCode::NotFound => {
                return Err(Refusal::not_running("it has been killed, or its time has run out"));
            }
            found => found?,
        };
        // Any other token for its links opens only those.
        if scope == Scope::Ports
            && token != edge.control.lasting_token(&caller, &sandbox.id, &[scope])
        {
            return Err(Refusal::new(
                StatusCode::FORBIDDEN,
                "this needs the sandbox's traffic token",
            ));
        }
        let note = Note::of(&sandbox);
        if note.is_to_resume() {
            edge.resume(&caller, id).await?;
        } else if note.is_paused(&sandbox) {
            return Err(Refusal::not_running("it is paused; connect to it"));
        }
        let user = user.filter(|it| !it.is_empty()).unwrap_or_else(|| note.account.name.clone());
        Ok(Self { edge: edge.clone(), caller, sandbox, note, user })
    }

    pub fn id(&self) -> &str {
        self.sandbox.id.as_str()
    }

    /// As `envd` has them: with root's rights, though what is made is the account's.
    pub async fn files(&self) -> Answer<Files> {
        Ok(self
            .edge
            .control
            .files(&self.caller, self.id(), Some(format!("+{}", self.user)))
            .await?)
    }

    /// A relative path starts at the template's working folder, or else the account's home.
    pub fn path(&self, path: &str) -> String {
        match self.note.account.workdir.as_deref().unwrap_or("~") {
            _ if path.starts_with('/') || path == "~" || path.starts_with("~/") => path.into(),
            start if path.is_empty() => start.into(),
            start => format!("{start}/{path}"),
        }
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Asked<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, _: &S) -> Answer<Self> {
        let SmallBody(body) = SmallBody::read(request).await?;
        parse(if body.is_empty() { b"{}" } else { &body }).map(Self)
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        let query = serde_urlencoded::from_str(parts.uri.query().unwrap_or_default());
        query.map(Self).map_err(|error| Refusal::invalid(format!("the query is wrong: {error}")))
    }
}

pub fn parse<T: DeserializeOwned>(json: &[u8]) -> Answer<T> {
    let wrong = |error| Refusal::invalid(format!("the body is wrong: {:.300}", format!("{error}")));
    serde_json::from_slice(json).map_err(wrong)
}

pub fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// This use of `Authorization` names an account, and is no credential.
fn account_in(headers: &HeaderMap) -> Option<String> {
    let encoded = text(headers, header::AUTHORIZATION.as_str())?.strip_prefix("Basic ")?;
    let pair = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    Some(pair.split(':').next()?.into())
}
