//! SSH keys, and what their holders may do.

use glac_cluster::{Claim, Login, Ports};
use glac_host::LoginSpec;
use glac_types::{
    CreateSshKey, Error, ErrorCode, PageQuery, SandboxId, SshKey, SshKeyId, SshKeyList,
};
use ssh_key::public::KeyData;
use ssh_key::{HashAlg, PublicKey};

use crate::refusals::{name_taken, no_such_sandbox};
use crate::retries::{idempotency, key_raced};
use crate::store::{Inserted, now};
use crate::{Caller, Control, page};

const FEWEST_RSA_BITS: u32 = 2048;

impl Control {
    pub async fn create_ssh_key(
        &self,
        caller: &Caller,
        request: CreateSshKey,
        idempotency_key: Option<String>,
    ) -> Result<SshKey, Error> {
        let idempotency = idempotency(idempotency_key, "ssh key", &request);
        let parsed =
            parse(&request.public_key).map_err(|why| Error::invalid_field("public_key", why))?;
        let key = SshKey {
            id: SshKeyId::random(),
            name: request.name,
            public_key: parsed.to_string(),
            fingerprint: fingerprint(&parsed),
            created_at: now(),
        };
        match self.store.insert_ssh_key(&caller.project, &key, idempotency.as_ref()).await? {
            Inserted::Yes => Ok(key),
            Inserted::KeyTaken => {
                let find = async |ids: Vec<String>| self.get_ssh_key(caller, &ids[0]).await;
                self.made_earlier(caller, idempotency.as_ref(), find).await?.ok_or_else(key_raced)
            }
            Inserted::NameTaken => {
                Err(match self.store.ssh_key(&caller.project, &key.fingerprint).await? {
                    Some(twin) => {
                        let message = format!("this key has been added already, as {}", twin.id);
                        Error::new(ErrorCode::NameTaken, message).with_field("public_key")
                    }
                    None => name_taken("key", key.name.as_deref()),
                })
            }
        }
    }

    pub async fn get_ssh_key(&self, caller: &Caller, id: &str) -> Result<SshKey, Error> {
        self.store.ssh_key(&caller.project, id).await?.ok_or_else(|| {
            Error::not_found(format!("there is no SSH key {id:.80?}; see `glac ssh-keys list`"))
        })
    }

    pub async fn list_ssh_keys(
        &self,
        caller: &Caller,
        page: PageQuery,
    ) -> Result<SshKeyList, Error> {
        let after = page::position(page.cursor.as_deref(), page::time_and_id)?;
        let mut ssh_keys = self.store.ssh_keys(&caller.project, &after, page.size() + 1).await?;
        let next_cursor =
            page::cut(&mut ssh_keys, page.size(), |it| page::after(it.created_at, &it.id));
        Ok(SshKeyList { ssh_keys, next_cursor })
    }

    pub async fn delete_ssh_key(&self, caller: &Caller, id: &str) -> Result<(), Error> {
        Ok(self.store.delete_ssh_key(&self.get_ssh_key(caller, id).await?).await?)
    }

    /// Whether any project has this key.
    pub async fn knows_ssh_key(&self, key: &PublicKey) -> Result<bool, Error> {
        Ok(!self.store.projects_with_ssh_key(&fingerprint(key)).await?.is_empty())
    }

    /// Starts a command for one who has proved to hold `key`.
    pub async fn log_in(
        &self,
        key: &PublicKey,
        sandbox: &str,
        mut spec: LoginSpec,
    ) -> Result<Login, Error> {
        let (row, instance) = self.find(&self.key_owner(key, sandbox).await?, sandbox).await?;
        let running = self.running(&row, &instance).await?;
        let mut env = self.environment(&row.project, &row.settings).await?;
        env.append(&mut spec.env);
        running.log_in(LoginSpec { env, ..spec }).await
    }

    /// A sandbox's ports, for one who has proved to hold `key`.
    pub async fn forward(&self, key: &PublicKey, sandbox: &str) -> Result<(Ports, Claim), Error> {
        let (row, instance) = self.find(&self.key_owner(key, sandbox).await?, sandbox).await?;
        self.running(&row, &instance).await?.ports()
    }

    /// Anyone can add a public key, and name a sandbox as its holder would. Only an id is then sure
    /// to lead where the holder means.
    async fn key_owner(&self, key: &PublicKey, sandbox: &str) -> Result<Caller, Error> {
        let projects = self.store.projects_with_ssh_key(&fingerprint(key)).await?;
        if projects.len() > 1 && sandbox.parse::<SandboxId>().is_err() {
            let message = "several projects have this key; log in with the sandbox's id";
            return Err(Error::new(ErrorCode::Forbidden, message));
        }
        for project in projects {
            if self.store.sandbox(&project, sandbox).await?.is_some() {
                return Ok(Caller { project, key: None, only: None });
            }
        }
        Err(no_such_sandbox(sandbox))
    }
}

fn parse(text: &str) -> Result<PublicKey, String> {
    let mut lines =
        text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim().is_empty());
    let (line, None) = (lines.next().unwrap_or_default(), lines.next()) else {
        return Err("has several lines; give one key, in the form of id_ed25519.pub".into());
    };
    let key = PublicKey::from_openssh(&Vec::from_iter(line.split_whitespace()).join(" "));
    let key =
        key.map_err(|_| "is not a public key; give the line in a file such as id_ed25519.pub")?;
    match key.key_data() {
        KeyData::Rsa(rsa) if rsa.key_size() >= FEWEST_RSA_BITS => Ok(key),
        KeyData::Ed25519(_) | KeyData::Ecdsa(_) => Ok(key),
        KeyData::SkEd25519(_) | KeyData::SkEcdsaSha2NistP256(_) => Ok(key),
        _ => Err("is too weak, or of a kind that is not taken; use `ssh-keygen -t ed25519`".into()),
    }
}

fn fingerprint(key: &PublicKey) -> String {
    key.fingerprint(HashAlg::Sha256).to_string()
}
