//! Secrets, encrypted at rest.
//!
//! A stored value is [sealed](crate::sealing) under `secrets.key`. Its project and name are
//! authenticated with it, so it cannot be moved to another row.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use glac_host::internal;
use glac_types::{Error, PageQuery, ProjectId, Secret, SecretList, validate_name};

use crate::key_files::read_or_make_key;
use crate::sealing::Sealer;
use crate::{Caller, Control, page, to_the_end};

impl Control {
    pub async fn put_secret(
        self: &Arc<Self>,
        caller: &Caller,
        name: &str,
        value: &str,
    ) -> Result<Secret, Error> {
        validate_name("name", name)?;
        let sealed = self.vault.seal(&caller.project, name, value).map_err(internal)?;
        let (control, project, name) = (self.clone(), caller.project.clone(), name.to_owned());
        to_the_end(async move {
            let secret = control.store.put_secret(&project, &name, &sealed).await?;
            control.build_again_with(&project, &name);
            Ok(secret)
        })
        .await
    }

    pub async fn list_secrets(
        &self,
        caller: &Caller,
        page: PageQuery,
    ) -> Result<SecretList, Error> {
        let after = page.cursor.as_deref().unwrap_or_default();
        let mut secrets = self.store.secrets(&caller.project, after, page.size() + 1).await?;
        let next_cursor = page::cut(&mut secrets, page.size(), |secret| secret.name.clone());
        Ok(SecretList { secrets, next_cursor })
    }

    pub async fn delete_secret(&self, caller: &Caller, name: &str) -> Result<(), Error> {
        let found = self.store.delete_secret(&caller.project, name).await?;
        found.then_some(()).ok_or_else(|| Error::not_found(format!("there is no secret {name:?}")))
    }

    /// Each variable with the current value of the secret that it names.
    pub(crate) async fn secret_values(
        &self,
        project: &ProjectId,
        secret_env: &BTreeMap<String, String>,
    ) -> Result<BTreeMap<String, String>, Error> {
        let mut values = BTreeMap::new();
        for (variable, name) in secret_env {
            let value = self.secret(project, &format!("secret_env.{variable}"), name).await?;
            values.insert(variable.clone(), value);
        }
        Ok(values)
    }

    /// The current value of the secret that a request's `field` names.
    pub(crate) async fn secret(
        &self,
        project: &ProjectId,
        field: &str,
        name: &str,
    ) -> Result<String, Error> {
        let sealed = self.store.sealed_secret(project, name).await?.ok_or_else(|| {
            let message = format!("there is no secret {name:?}; make it with `glac secrets set`");
            Error::invalid_field(field, message)
        })?;
        self.vault.unseal(project, name, &sealed).map_err(internal)
    }
}

#[derive(Debug)]
pub struct Vault(Sealer);

impl Vault {
    /// Makes a key if there is none, unless there are secrets that needed the old one.
    pub fn open(file: &Path, has_secrets: bool) -> anyhow::Result<Self> {
        ensure!(
            file.exists() || !has_secrets,
            "{} is missing, and the stored secrets need it; put it back",
            file.display()
        );
        Ok(Self(Sealer::new(&read_or_make_key(file)?)))
    }

    pub fn seal(&self, project: &ProjectId, name: &str, value: &str) -> anyhow::Result<String> {
        self.0.seal(&place(project, name), value.into())
    }

    pub fn unseal(&self, project: &ProjectId, name: &str, sealed: &str) -> anyhow::Result<String> {
        let value = self.0.unseal(&place(project, name), sealed);
        value
            .and_then(|bytes| String::from_utf8(bytes).ok())
            .with_context(|| format!("the secret {name} of {project} does not fit secrets.key"))
    }
}

fn place(project: &ProjectId, name: &str) -> String {
    format!("{project}/{name}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sealed_value_opens_only_in_its_own_place_and_with_its_own_key() {
        let dir = tempfile::tempdir().unwrap();
        let vault = |name| Vault::open(&dir.path().join(name), false).unwrap();
        let project = ProjectId::random();
        let sealed = vault("key").seal(&project, "token", "hunter2").unwrap();
        assert!(!sealed.contains(&hex::encode("hunter2")));
        assert_eq!(vault("key").unseal(&project, "token", &sealed).unwrap(), "hunter2");
        assert!(vault("key").unseal(&project, "other", &sealed).is_err());
        assert!(vault("key").unseal(&ProjectId::random(), "token", &sealed).is_err());
        assert!(vault("new").unseal(&project, "token", &sealed).is_err());
    }

    #[test]
    fn a_lost_key_is_not_quietly_replaced_while_secrets_need_it() {
        let dir = tempfile::tempdir().unwrap();
        assert!(Vault::open(&dir.path().join("key"), true).is_err());
        assert!(!dir.path().join("key").exists());
    }
}
