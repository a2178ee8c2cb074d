//! Answering a request that is sent again with what it made the first time.

use glac_types::{Error, ErrorCode};
use serde::Serialize;

use crate::refusals::name_taken;
use crate::store::{Idempotency, Inserted};
use crate::{Caller, Control, Operator};

impl Control {
    /// If the key has been used for this request, gives what `find` makes of the ids it made then.
    pub(crate) async fn made_earlier<T, F: Future<Output = Result<T, Error>>>(
        &self,
        caller: &Caller,
        idempotency: Option<&Idempotency>,
        find: impl FnOnce(Vec<String>) -> F,
    ) -> Result<Option<T>, Error> {
        let Some(Idempotency { key, request_hash }) = idempotency else { return Ok(None) };
        let Some((hash, made)) = self.store.used_key(&caller.project, key).await? else {
            return Ok(None);
        };
        if hash != *request_hash {
            return Err(key_reused());
        }
        find(made).await.map(Some).map_err(|error| match error.code {
            ErrorCode::NotFound => Error::not_found(format!(
                "what an earlier request with this Idempotency-Key made has been deleted: {error}"
            )),
            _ => error,
        })
    }

    /// What an earlier request made, if that is why nothing was inserted now.
    pub(crate) async fn unless_new(
        &self,
        inserted: Inserted,
        Operator(caller): &Operator,
        idempotency: Option<Idempotency>,
        (kind, name): (&str, Option<&str>),
    ) -> Result<Option<String>, Error> {
        match inserted {
            Inserted::Yes => Ok(None),
            Inserted::NameTaken => Err(name_taken(kind, name)),
            Inserted::KeyTaken => {
                let first = async |mut ids: Vec<String>| Ok(ids.swap_remove(0));
                let earlier = self.made_earlier(caller, idempotency.as_ref(), first).await?;
                earlier.ok_or_else(key_raced).map(Some)
            }
        }
    }
}

/// `call` tells apart the routes whose requests look alike.
pub fn idempotency(
    key: Option<String>,
    call: &str,
    request: &impl Serialize,
) -> Option<Idempotency> {
    key.map(|key| Idempotency { key, request_hash: hash_of(&(call, request)) })
}

pub fn hash_of(request: &impl Serialize) -> String {
    let request = serde_json::to_vec(request).expect("requests are plain data");
    blake3::hash(&request).to_hex().to_string()
}

pub fn key_reused() -> Error {
    Error::invalid_field("Idempotency-Key", "was used for a different request; use a new key")
}

/// For a key that was taken a moment ago, and has been forgotten since.
pub fn key_raced() -> Error {
    Error::new(ErrorCode::NoCapacity, "another request is using this Idempotency-Key; try again")
}
