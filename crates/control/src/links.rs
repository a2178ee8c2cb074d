//! Port links: what they are called, and who may use them.

use glac_host::{Claim, Ports};
use glac_types::{CreateToken, Error, PortLink, SandboxId, Scope, Token};

use crate::sandboxes::no_such_sandbox;
use crate::sleep::rouse;
use crate::tokens::for_another_sandbox;
use crate::{Caller, Control};

/// How long a browser stays let in, after it has been given a project's key.
const VISIT_SECONDS: u32 = 12 * 3600;

/// Where links are, as their users see them.
#[derive(Debug, Clone)]
pub struct Site {
    pub is_https: bool,
    /// In lower case.
    pub domain: String,
    /// Absent: the scheme's own.
    pub port: Option<u16>,
}

/// One port of one sandbox.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Link {
    pub sandbox: SandboxId,
    pub port: u16,
}

impl Site {
    /// The link that `HOST` or `HOST:PORT` names, if it names one.
    pub fn link(&self, authority: &str) -> Option<Link> {
        let (port, id) = self.label(authority)?.split_once('-')?;
        let port = port.parse().ok().filter(|_| !port.starts_with(['0', '+']))?;
        Some(Link { sandbox: id.to_ascii_lowercase().parse().ok()?, port })
    }

    pub fn scheme(&self) -> &'static str {
        if self.is_https { "https" } else { "http" }
    }

    /// What `HOST` or `HOST:PORT` has in front of the domain.
    pub(crate) fn label<'a>(&self, authority: &'a str) -> Option<&'a str> {
        let host = authority.split(':').next()?;
        let (label, domain) = host.strip_suffix('.').unwrap_or(host).split_once('.')?;
        domain.eq_ignore_ascii_case(&self.domain).then_some(label)
    }

    pub(crate) fn url(&self, label: &str) -> String {
        let at = self.port.map(|port| format!(":{port}")).unwrap_or_default();
        format!("{}://{label}.{}{at}", self.scheme(), self.domain)
    }
}

impl Control {
    pub fn site(&self) -> &Site {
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
        let public = row.settings.public_ports.iter().flatten().any(|public| *public == port);
        Ok(PortLink { url: self.site.url(&format!("{port}-{}", row.id)), public })
    }

    pub fn is_public(&self, Link { sandbox, port }: &Link) -> Result<bool, Error> {
        let instance =
            self.host.instance(sandbox).ok_or_else(|| no_such_sandbox(sandbox.as_str()))?;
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
        let instance = self.host.instance(id).ok_or_else(missing)?;
        // This is on the path of every request, so the row is read only if a boot may need it.
        if instance.has_memory() {
            return Ok(rouse(&instance).await?.ports());
        }
        let row = self.store.sandbox_in_any_project(id).await?.ok_or_else(missing)?;
        Ok(self.running(&row, &instance).await?.ports())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_is_known_by_its_whole_host_name() {
        let site = Site { is_https: true, domain: "glac.example".into(), port: Some(8443) };
        let link = Link { sandbox: SandboxId::random(), port: 80 };
        let (id, url) = (&link.sandbox, site.url(&format!("80-{}", link.sandbox)));
        assert_eq!(url, format!("https://80-{id}.glac.example:8443"));
        for host in [&url["https://".len()..], &format!("80-{id}.glac.example.").to_uppercase()] {
            assert_eq!(site.link(host).as_ref(), Some(&link));
        }
        for label in
            [format!("0-{id}"), format!("080-{id}"), format!("65536-{id}"), "80-web".into()]
        {
            assert_eq!(site.link(&format!("{label}.glac.example")), None);
        }
        assert_eq!(site.link(&format!("80-{id}.glac.example.org")), None);
    }
}
