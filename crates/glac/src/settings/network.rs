//! The settings of what the server listens on, and of its guests' network.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use anyhow::{Context, anyhow, bail, ensure};
use glac_control::Site;
use glac_types::{EgressRule, Target};
use reqwest::Url;

use super::Options;

/// How the server is reached.
#[derive(Debug)]
pub struct Front {
    pub listen: SocketAddr,
    pub ssh: Ssh,
    /// The certificate's file and the key's.
    pub tls: Option<(PathBuf, PathBuf)>,
    domain: String,
    public_url: Option<Url>,
}

#[derive(Debug, Clone, Copy)]
pub enum Ssh {
    Off,
    /// At the usual address, unless another server has it.
    IfFree(SocketAddr),
    At(SocketAddr),
}

impl Front {
    pub(super) fn resolve(options: &Options) -> anyhow::Result<Self> {
        let public_url = options.public_url.as_deref().map(public_url).transpose()?;
        let public_domain = public_url.as_ref().and_then(Url::domain);
        Ok(Self {
            listen: address("listen", options.listen.as_deref().unwrap_or("127.0.0.1:7070"))?,
            ssh: match options.ssh_listen.as_deref() {
                None => Ssh::IfFree(([127, 0, 0, 1], 2222).into()),
                Some("off") => Ssh::Off,
                Some(text) => Ssh::At(address("ssh-listen", text)?),
            },
            tls: match (options.tls_cert.clone(), options.tls_key.clone()) {
                (None, None) => None,
                (Some(certificate), Some(key)) => Some((certificate, key)),
                _ => bail!("--tls-cert and --tls-key go together; give both or neither"),
            },
            domain: domain(options.domain.as_deref().or(public_domain).unwrap_or("localhost"))?,
            public_url,
        })
    }

    /// Where links are, once the server listens on `port`.
    pub fn site(&self, port: u16) -> Site {
        let (is_https, port) = match &self.public_url {
            Some(url) => (url.scheme() == "https", url.port()),
            None => {
                let is_https = self.tls.is_some();
                (is_https, Some(port).filter(|port| *port != if is_https { 443 } else { 80 }))
            }
        };
        Site { is_https, domain: self.domain.clone(), port }
    }

    /// Where a client on this machine finds the server. A certificate is for a name, not an address.
    pub fn local_url(&self, mut address: SocketAddr) -> String {
        if address.ip().is_unspecified() {
            address.set_ip([127, 0, 0, 1].into());
        }
        match (&self.tls, &self.public_url) {
            (None, _) => format!("http://{address}"),
            (Some(_), Some(url)) => url.origin().ascii_serialization(),
            (Some(_), None) => format!("https://{}:{}", self.domain, address.port()),
        }
    }
}

pub(super) fn of_guests(options: &Options) -> anyhow::Result<glac_net::Settings> {
    let prefix = |text: &str| {
        glac_net::parse_prefix(text).map_err(|why| anyhow!("--ipv6-prefix {text:?} {why}"))
    };
    let opening = |text: &str| text.parse().map_err(|why| anyhow!("--allow-private {why}"));
    let resolver = |text: &str| {
        let address = text.parse().or_else(|_| text.parse().map(|host: IpAddr| (host, 53).into()));
        address.with_context(|| format!("--resolver {text:?} is not ADDRESS or ADDRESS:PORT"))
    };
    Ok(glac_net::Settings {
        ipv6_prefix: options.ipv6_prefix.as_deref().map(prefix).transpose()?,
        openings: options
            .allow_private
            .iter()
            .map(|it| opening(it.trim()))
            .collect::<Result<_, _>>()?,
        resolvers: options
            .resolver
            .iter()
            .map(|it| resolver(it.trim()))
            .collect::<Result<_, _>>()?,
        overlay_port: None,
    })
}

fn address(flag: &str, text: &str) -> anyhow::Result<SocketAddr> {
    let found = text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    found.with_context(|| format!("--{flag} {text:?} is not HOST:PORT"))
}

fn domain(text: &str) -> anyhow::Result<String> {
    match text.parse() {
        Ok(EgressRule { target: Target::Domain(domain), port: None }) => Ok(domain),
        _ => bail!("--domain {text:?} is not a domain such as sandboxes.example.com"),
    }
}

fn public_url(text: &str) -> anyhow::Result<Url> {
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let url = url.with_context(|| {
        format!("--public-url {text:?} is not a URL such as https://example.com")
    })?;
    let is_an_origin = url.as_str().trim_end_matches('/') == url.origin().ascii_serialization();
    ensure!(is_an_origin, "--public-url {text:?} may have only a scheme, a host and a port");
    Ok(url)
}
