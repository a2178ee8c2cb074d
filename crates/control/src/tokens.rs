//! Tokens: credentials for some uses of one sandbox.
//!
//! A token says what it is for, and is signed. So none is stored, and a link checks one without
//! the database. It names the key that made it, and is revoked with that. The scopes are a bit each,
//! and the expiry is in seconds since the Unix epoch.
//!
//! ```text
//! glt1.PROJECT.KEY.SANDBOX.SCOPES.EXPIRY.SIGNATURE
//! ```

use glac_types::{
    ApiKeyId, CreateToken, Error, ErrorCode, ProjectId, SandboxId, Scope, Timestamp, Token,
};

use crate::{Caller, Control};

const FORMAT: &str = "glt1";
const NEVER: i64 = 100_000_000_000;

impl Control {
    pub async fn create_token(
        &self,
        caller: &Caller,
        sandbox: &str,
        request: CreateToken,
    ) -> Result<Token, Error> {
        let (row, _) = self.find(caller, sandbox).await?;
        let key = caller.key.as_ref().expect("tokens are made only over HTTP");
        Ok(self.mint.issue((&row.project, key), &row.id, &request, Timestamp::now()))
    }

    /// One that lasts as long as its key and its sandbox do, and is the same each time.
    pub fn lasting_token(&self, caller: &Caller, sandbox: &SandboxId, scopes: &[Scope]) -> String {
        let key = caller.key.as_ref().expect("tokens are made only over HTTP");
        self.mint.write((&caller.project, key), sandbox, scopes, NEVER)
    }

    /// All such tokens that there can be for the sandboxes that have a note.
    pub async fn lasting_tokens(
        &self,
        scopes: &[Scope],
    ) -> Result<Vec<(SandboxId, String)>, Error> {
        let all = self.store.noted_sandboxes().await?.into_iter();
        let mint = |(project, key, id)| {
            let token = self.mint.write((&project, &key), &id, scopes, NEVER);
            (id, token)
        };
        Ok(all.map(mint).collect())
    }

    /// `None` if this is not shaped like a token, and so may be a key.
    pub(crate) fn read_token(&self, text: &str) -> Result<Option<Claims>, Error> {
        let claims = self.mint.read(text)?;
        if claims.as_ref().is_some_and(|it| self.tenants.lock().key(&it.key).is_none()) {
            let message = "the key that made this token has been revoked; make a new one";
            return Err(Error::new(ErrorCode::Unauthorized, message));
        }
        Ok(claims)
    }
}

#[derive(Debug, PartialEq)]
pub struct Claims {
    pub project: ProjectId,
    pub key: ApiKeyId,
    pub sandbox: SandboxId,
    scopes: u8,
    pub expires_at: Timestamp,
}

impl Claims {
    pub fn allow(&self, scope: Option<Scope>) -> Result<(), Error> {
        let message = match scope {
            Some(scope) if self.scopes & bit(scope) != 0 => return Ok(()),
            Some(scope) => format!("this token lacks the scope {scope:?}; make one that has it"),
            None => "a sandbox token cannot do this; use the project's key".into(),
        };
        Err(Error::new(ErrorCode::Forbidden, message.to_lowercase()))
    }
}

pub fn for_another_sandbox() -> Error {
    Error::new(ErrorCode::Forbidden, "this token is for another sandbox; make one for this one")
}

/// Holds the key that signs them.
pub struct Mint([u8; 32]);

impl std::fmt::Debug for Mint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Mint")
    }
}

impl Mint {
    pub fn new(secret: &[u8]) -> Self {
        Self(blake3::derive_key("glac sandbox tokens 1", secret))
    }

    fn issue(
        &self,
        maker: (&ProjectId, &ApiKeyId),
        sandbox: &SandboxId,
        request: &CreateToken,
        now: Timestamp,
    ) -> Token {
        // Rounded up, so that it lasts at least as long as was asked.
        let expiry = now.as_second() + 1 + i64::from(request.seconds());
        let token = self.write(maker, sandbox, &request.scopes, expiry);
        Token { token, expires_at: Timestamp::from_second(expiry).expect("it is within a year") }
    }

    fn write(
        &self,
        (project, key): (&ProjectId, &ApiKeyId),
        sandbox: &SandboxId,
        scopes: &[Scope],
        expiry: i64,
    ) -> String {
        let scopes = scopes.iter().fold(0, |all, scope| all | bit(*scope));
        let claims = format!("{FORMAT}.{project}.{key}.{sandbox}.{scopes}.{expiry}");
        format!("{claims}.{}", self.sign(&claims))
    }

    fn read(&self, text: &str) -> Result<Option<Claims>, Error> {
        if text.split('.').next() != Some(FORMAT) {
            return Ok(None);
        }
        let message = match self.verify(text) {
            Some(claims) if claims.expires_at > Timestamp::now() => return Ok(Some(claims)),
            Some(claims) => format!("this token expired at {}; make a new one", claims.expires_at),
            None => "this token is damaged, or another server's; make a new one".into(),
        };
        Err(Error::new(ErrorCode::Unauthorized, message))
    }

    fn verify(&self, text: &str) -> Option<Claims> {
        let (claims, signature) = text.rsplit_once('.')?;
        // Hashes are compared in constant time.
        (blake3::Hash::from_hex(signature).ok()? == self.sign(claims)).then_some(())?;
        let [_, project, key, sandbox, scopes, expiry] =
            Vec::from_iter(claims.split('.')).try_into().ok()?;
        Some(Claims {
            project: project.parse().ok()?,
            key: key.parse().ok()?,
            sandbox: sandbox.parse().ok()?,
            scopes: scopes.parse().ok()?,
            expires_at: Timestamp::from_second(expiry.parse().ok()?).ok()?,
        })
    }

    fn sign(&self, claims: &str) -> blake3::Hash {
        blake3::keyed_hash(&self.0, claims.as_bytes())
    }
}

fn bit(scope: Scope) -> u8 {
    match scope {
        Scope::Exec => 1,
        Scope::Files => 2,
        Scope::Tty => 4,
        Scope::Ports => 8,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn issued(at: Timestamp) -> String {
        let request = CreateToken { scopes: vec![Scope::Files], expires_in_seconds: None };
        Mint::new(b"key")
            .issue((&ProjectId::random(), &ApiKeyId::random()), &SandboxId::random(), &request, at)
            .token
    }

    #[test]
    fn a_token_is_good_only_unchanged_and_under_its_own_key() {
        let (mint, token) = (Mint::new(b"key"), issued(Timestamp::now()));
        let claims = mint.read(&token).unwrap().unwrap();
        assert!(claims.allow(Some(Scope::Files)).is_ok());
        assert!(claims.allow(Some(Scope::Exec)).is_err() && claims.allow(None).is_err());
        assert!(Mint::new(b"other").read(&token).is_err());
        for at in 0..token.len() {
            let other = if &token[at..=at] == "1" { "2" } else { "1" };
            let changed = [&token[..at], other, &token[at + 1..]].concat();
            assert_eq!(mint.read(&changed).ok().flatten(), None, "{changed}");
        }
    }

    #[test]
    fn an_expired_token_says_when() {
        let error = Mint::new(b"key").read(&issued(Timestamp::UNIX_EPOCH)).unwrap_err();
        assert!(error.message.contains("expired at 1970-01-01T01:00:01Z"), "{error}");
    }
}
