//! Signed URLs. One names no sandbox, so it is held against the token of each in turn.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use glac_control::{Caller, Control};
use glac_types::{SandboxId, Scope, Timestamp};
use sha2::{Digest, Sha256};

use super::{Answer, Refusal};

const SCOPES: &[Scope] = &[Scope::Exec, Scope::Files];

/// For how long the tokens that were made from the database are used.
const FRESH_FOR: Duration = Duration::from_secs(60);

type Signer = (SandboxId, String);

#[derive(Debug, Default)]
pub struct Signers {
    /// Held for a search too, so that strangers can keep only one core busy.
    recorded: tokio::sync::Mutex<Option<(Instant, Vec<Signer>)>>,
    /// Those that may be newer.
    issued: parking_lot::Mutex<VecDeque<(Instant, Signer)>>,
}

pub struct Signed<'a> {
    pub path: &'a str,
    /// `read` or `write`.
    pub operation: &'a str,
    pub user: &'a str,
    pub expires_at: Option<i64>,
    pub signature: &'a str,
}

impl Signers {
    /// The token for a sandbox's guest.
    pub fn issue(&self, control: &Control, caller: &Caller, id: &SandboxId) -> String {
        let (token, mut issued) = (control.lasting_token(caller, id, SCOPES), self.issued.lock());
        while issued.pop_front_if(|(at, _)| at.elapsed() > 2 * FRESH_FOR).is_some() {}
        issued.push_back((Instant::now(), (id.clone(), token.clone())));
        token
    }

    pub async fn find(&self, control: &Control, url: &Signed<'_>) -> Answer<Signer> {
        let refuse = |why| Refusal::new(StatusCode::UNAUTHORIZED, why);
        if url.expires_at.is_some_and(|at| at < Timestamp::now().as_second()) {
            return Err(refuse("signature is already expired"));
        }
        let wrong = || refuse("invalid signature");
        let digest =
            url.signature.strip_prefix("v1_").and_then(|it| BASE64_STANDARD_NO_PAD.decode(it).ok());
        // As hashes they are compared in constant time.
        let digest = blake3::Hash::from_slice(&digest.ok_or_else(wrong)?).map_err(|_| wrong())?;
        let start =
            Sha256::new_with_prefix(format!("{}:{}:{}:", url.path, url.operation, url.user));
        let end = url.expires_at.map(|at| format!(":{at}")).unwrap_or_default();
        let has_signed = |(_, token): &&Signer| {
            digest
                == <[u8; 32]>::from(start.clone().chain_update(token).chain_update(&end).finalize())
        };

        let mut recorded = self.recorded.lock().await;
        if let Some(signer) = self.issued.lock().iter().map(|(_, it)| it).rfind(has_signed) {
            return Ok(signer.clone());
        }
        recorded.take_if(|(at, _)| at.elapsed() > FRESH_FOR);
        let (_, all) = match &mut *recorded {
            Some(fresh) => fresh,
            stale => stale.insert((Instant::now(), control.lasting_tokens(SCOPES).await?)),
        };
        for some in all.chunks(1000) {
            if let Some(signer) = some.iter().find(has_signed) {
                return Ok(signer.clone());
            }
            tokio::task::yield_now().await;
        }
        Err(wrong())
    }
}
