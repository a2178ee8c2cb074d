//! Reading the parts of a request, with every refusal in the API's own error format.

use std::io;

use axum::body::Body;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt};
use glac_control::{Caller, Operator};
use glac_types::{Error, ErrorCode, MAX_JSON_BYTES, Scope, TtyQuery, parse_query, parse_request};
use serde::de::DeserializeOwned;

use crate::Shared;
use crate::answer::{Answer, Failure};

/// The holder of the request's key. It comes first in a handler, so nothing else is read without.
pub struct Auth(pub Caller);

impl FromRequestParts<Shared> for Auth {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, control: &Shared) -> Answer<Self> {
        Ok(Self(authenticate(control, bearer(parts)?, None)?))
    }
}

/// Each is like [`Auth`], and also takes a token that has its scope.
macro_rules! scoped {
    ($($name:ident: $scope:ident,)*) => {$(
        pub struct $name(pub Caller);

        impl FromRequestParts<Shared> for $name {
            type Rejection = Failure;

            async fn from_request_parts(parts: &mut Parts, control: &Shared) -> Answer<Self> {
                Ok(Self(authenticate(control, bearer(parts)?, Some(Scope::$scope))?))
            }
        }
    )*};
}

scoped! {
    ExecAuth: Exec,
    FilesAuth: Files,
    PortsAuth: Ports,
}

/// The same for terminals, whose credential may be in the query: a web page can send no header.
pub struct TtyAuth(pub Caller);

impl FromRequestParts<Shared> for TtyAuth {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, control: &Shared) -> Answer<Self> {
        let query = parse_query::<TtyQuery>(parts.uri.query().unwrap_or_default());
        let token = query.ok().and_then(|query| query.sandbox_token);
        let credential = token.as_deref().map_or_else(|| bearer(parts), Ok)?;
        Ok(Self(authenticate(control, credential, Some(Scope::Tty))?))
    }
}

/// Takes the operator's key, and no other.
pub struct OperatorAuth(pub Operator);

impl FromRequestParts<Shared> for OperatorAuth {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, control: &Shared) -> Answer<Self> {
        Ok(Self(control.authenticate_operator(bearer(parts)?)?))
    }
}

pub fn authenticate(
    control: &Shared,
    credential: &str,
    scope: Option<Scope>,
) -> Result<Caller, Error> {
    let caller = control.authenticate(credential, scope)?;
    tracing::Span::current().record("project", caller.project().as_str());
    Ok(caller)
}

pub fn bearer(parts: &Parts) -> Result<&str, Error> {
    let value = parts.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    match value.and_then(|value| value.split_once(' ')) {
        Some((scheme, key)) if scheme.eq_ignore_ascii_case("bearer") => Ok(key.trim()),
        _ => {
            let message = "this needs a key; send it as `Authorization: Bearer KEY`";
            Err(Error::new(ErrorCode::Unauthorized, message))
        }
    }
}

pub struct Path<T>(pub T);

impl<T: DeserializeOwned + Send> FromRequestParts<Shared> for Path<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, control: &Shared) -> Answer<Self> {
        match axum::extract::Path::from_request_parts(parts, control).await {
            Ok(axum::extract::Path(value)) => Ok(Self(value)),
            Err(rejection) => Err(Error::not_found(rejection.body_text()).into()),
        }
    }
}

pub struct Query<T>(pub T);

impl<T: glac_types::Query> FromRequestParts<Shared> for Query<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &Shared) -> Answer<Self> {
        Ok(Self(parse_query(parts.uri.query().unwrap_or_default())?))
    }
}

/// Refuses any parameter, for a route that takes none.
pub type NoQuery = Query<Nothing>;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

impl glac_types::Query for Nothing {}

impl glac_types::Request for Nothing {
    fn validate(&self) -> Result<(), Error> {
        Ok(())
    }
}

/// The `Idempotency-Key` header.
#[derive(utoipa::IntoParams)]
#[into_params(names("Idempotency-Key"), parameter_in = Header)]
pub struct IdempotencyKey(
    /// Any text of up to 255 characters. A request that is sent again with the same key gets what
    /// the first one made, and makes nothing more.
    pub Option<String>,
);

impl FromRequestParts<Shared> for IdempotencyKey {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &Shared) -> Answer<Self> {
        Ok(Self::of(&parts.headers)?)
    }
}

impl IdempotencyKey {
    pub fn of(headers: &HeaderMap) -> Result<Self, Error> {
        const NAME: &str = "Idempotency-Key";
        match headers.get(NAME).map(|value| value.to_str()) {
            None => Ok(Self(None)),
            Some(Ok(key)) if (1..=255).contains(&key.len()) => Ok(Self(Some(key.into()))),
            Some(_) => Err(Error::invalid_field(NAME, "must be 1 to 255 ASCII characters")),
        }
    }
}

/// A body that is small enough to be JSON, whatever its `Content-Type` says.
pub struct SmallBody(pub Vec<u8>);

impl FromRequest<Shared> for SmallBody {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &Shared) -> Answer<Self> {
        Ok(Self::read(request).await?)
    }
}

impl SmallBody {
    pub async fn read(request: Request) -> Result<Self, Error> {
        let length = request.headers().get(header::CONTENT_LENGTH);
        let announced = length.and_then(|length| length.to_str().ok()?.parse().ok()).unwrap_or(0);
        let (mut pieces, mut body) = (stream(request.into_body()), Vec::new());
        while body.len().max(announced) <= MAX_JSON_BYTES {
            let Some(piece) = pieces.next().await else { return Ok(Self(body)) };
            body.extend_from_slice(&piece.map_err(|error| {
                Error::new(ErrorCode::InvalidJson, format!("the body was cut short: {error}"))
            })?);
        }
        let message = "a JSON body is at most 4 MiB; send large data as a file or to /stdin";
        Err(Error::new(ErrorCode::TooLarge, message))
    }
}

/// A JSON body that has been checked.
pub struct Valid<T>(pub T);

impl<T: glac_types::Request> FromRequest<Shared> for Valid<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, control: &Shared) -> Answer<Self> {
        Ok(Self(parse_request(&SmallBody::from_request(request, control).await?.0)?))
    }
}

/// A body of any length, as it arrives. One that is cut short ends in an error.
pub fn stream(body: Body) -> impl Stream<Item = io::Result<Bytes>> + Send + Unpin {
    body.into_data_stream().map_err(io::Error::other)
}
