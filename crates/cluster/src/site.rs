//! What links are called.

use glac_types::SandboxId;
use serde::{Deserialize, Serialize};

/// Where links are, as their users see them.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Site {
    pub is_https: bool,
    /// In lower case.
    pub domain: String,
    /// Absent: the scheme's own.
    pub port: Option<u16>,
}

/// One port of one sandbox.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PortOf {
    pub sandbox: SandboxId,
    pub port: u16,
}

impl Site {
    /// The link that `HOST` or `HOST:PORT` names, if it names one.
    pub fn link(&self, authority: &str) -> Option<PortOf> {
        let (port, id) = self.label(authority)?.split_once('-')?;
        let port = port.parse().ok().filter(|_| !port.starts_with(['0', '+']))?;
        Some(PortOf { sandbox: id.to_ascii_lowercase().parse().ok()?, port })
    }

    pub fn scheme(&self) -> &'static str {
        if self.is_https { "https" } else { "http" }
    }

    /// What `HOST` or `HOST:PORT` has in front of the domain.
    pub fn label<'a>(&self, authority: &'a str) -> Option<&'a str> {
        let host = authority.split(':').next()?;
        let (label, domain) = host.strip_suffix('.').unwrap_or(host).split_once('.')?;
        domain.eq_ignore_ascii_case(&self.domain).then_some(label)
    }

    pub fn url(&self, label: &str) -> String {
        let at = self.port.map(|port| format!(":{port}")).unwrap_or_default();
        format!("{}://{label}.{}{at}", self.scheme(), self.domain)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_is_known_by_its_whole_host_name() {
        let site = Site { is_https: true, domain: "glac.example".into(), port: Some(8443) };
        let link = PortOf { sandbox: SandboxId::random(), port: 80 };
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
