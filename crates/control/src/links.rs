//! Port links: who may use them.

use std::sync::Arc;

use glac_cluster::{Claim, PortOf, Ports, Site};
use glac_types::{CreateToken, Error, PortLink, SandboxId, Scope, Token};

use crate::refusals::no_such_sandbox;
use crate::sleep::rouse;
use crate::spec::policy;
use crate::tokens::for_another_sandbox;
use crate::{Caller, Control};

/// How long a browser stays let in, after it has been given a project's key.
const VISIT_SECONDS: u32 = 12 * 3600;

impl Control {
    pub fn site(&self) -> &Arc<Site> {
        &self.site
    }

    pub async fn port_link(
        &self,
        caller: &Caller,
        id: &str,
        port: &str,
    ) -> Result<PortLink, Error> {
        let (row, _) = self.find(caller, id).await?;
        let port = port.parse::<u16>().ok().filter(|port| *port > 0);
        let port = port.ok_or_else(|| Error::invalid_field("port", "must be from 1 to 65535"))?;
        let public = policy(&row.project, &row.settings).has_public_link(port);
        Ok(PortLink { url: self.site.url(&format!("{port}-{}", row.id)), public })
    }

    pub fn is_public(&self, PortOf { sandbox, port }: &PortOf) -> Result<bool, Error> {
        let instance =
            self.hosts.instance(sandbox).ok_or_else(|| no_such_sandbox(sandbox.as_str()))?;
        Ok(instance.is_public(*port))
    }

    /// Checks a key or a token for a sandbox's links, and gives a token that does as much. A
    /// browser is given that to keep, and never a key.
    pub async fn admit_to_links(
        &self,
        sandbox: &SandboxId,
        credential: &str,
    ) -> Result<Token, Error> {
        if let Some(claims) = self.read_token(credential)? {
            claims.allow(Some(Scope::Ports))?;
            let token = Token { token: credential.into(), expires_at: claims.expires_at };
            return (claims.sandbox == *sandbox).then_some(token).ok_or_else(for_another_sandbox);
        }
        let request =
            CreateToken { scopes: vec![Scope::Ports], expires_in_seconds: Some(VISIT_SECONDS) };
        self.create_token(&self.identify(credential, None)?, sandbox.as_str(), request).await
    }

    /// A sandbox's ports once it runs, for someone who has been let in.
    pub async fn ports(&self, id: &SandboxId) -> Result<(Ports, Claim), Error> {
        let missing = || no_such_sandbox(id.as_str());
        let instance = self.hosts.instance(id).ok_or_else(missing)?;
        // This is on the path of every request, so the row is read only if a boot may need it.
        if instance.has_memory() {
            return rouse(&instance).await?.ports();
        }
        let row = self.store.sandbox_in_any_project(id).await?.ok_or_else(missing)?;
        self.running(&row, &instance).await?.ports()
    }
}
