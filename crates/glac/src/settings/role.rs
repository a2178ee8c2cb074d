//! What a server is to its cluster, if it is in one.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::ValueEnum;
use glac_cluster::JoinKey;
use glac_cluster::lease::Lease;
use reqwest::Url;
use serde::Deserialize;

use super::Options;

const DEFAULT_LEASE_SECONDS: u32 = 15;
const DEFAULT_OVERLAY_PORT: u16 = 4790;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum RoleOption {
    #[default]
    All,
    Control,
    Host,
}

#[derive(Debug)]
pub enum Role {
    All,
    Control(Leading),
    Host(Joining),
}

pub struct Leading {
    pub database_url: String,
    pub key: JoinKey,
    pub lease: Lease,
}

#[derive(Debug)]
pub struct Joining {
    pub urls: Vec<String>,
    pub key: JoinKey,
    pub overlay_port: u16,
    advertise: Option<Ipv4Addr>,
}

impl Role {
    pub(super) fn resolve(options: &Options) -> anyhow::Result<Self> {
        let role = options.role.unwrap_or_default();
        let database_url = options.database_url.clone();
        let token = options.join_token.as_deref();
        let urls = &options.join;
        // These are refused, since a server that was meant for a cluster would otherwise run alone.
        ensure!(
            database_url.is_none() || role == RoleOption::Control,
            "--database-url goes with `--role control`"
        );
        ensure!(urls.is_empty() || role == RoleOption::Host, "--join goes with `--role host`");
        let key =
            || JoinKey::of(token.context("this role needs --join-token")?).context("--join-token");
        Ok(match role {
            RoleOption::All => Self::All,
            RoleOption::Control => {
                let seconds = options.lease_seconds.unwrap_or(DEFAULT_LEASE_SECONDS);
                let length = Duration::from_secs(seconds.into());
                ensure!(
                    length >= Lease::SHORTEST,
                    "--lease-seconds must be at least {}",
                    Lease::SHORTEST.as_secs()
                );
                let database_url = database_url.context("`--role control` needs --database-url")?;
                Self::Control(Leading { database_url, key: key()?, lease: Lease::new(length) })
            }
            RoleOption::Host => {
                ensure!(
                    !urls.is_empty(),
                    "`--role host` needs --join, with the control plane's URL"
                );
                let overlay_port = options.overlay_port.unwrap_or(DEFAULT_OVERLAY_PORT);
                ensure!(overlay_port > 0, "--overlay-port must be from 1 to 65535");
                Self::Host(Joining {
                    urls: urls.iter().map(|url| origin(url.trim())).collect::<Result<_, _>>()?,
                    key: key()?,
                    advertise: options.advertise,
                    overlay_port,
                })
            }
        })
    }
}

impl Joining {
    /// Unless it is given one, its address is the one that it reaches a control plane from.
    pub fn overlay(&self) -> anyhow::Result<SocketAddr> {
        let towards = |url: &String| {
            let peer = Url::parse(url)
                .ok()?
                .socket_addrs(|| None)
                .ok()?
                .into_iter()
                .find(SocketAddr::is_ipv4)?;
            // This sends nothing.
            let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).ok()?;
            socket.connect(peer).and_then(|()| socket.local_addr()).ok().map(|it| it.ip())
        };
        match self.advertise.map(IpAddr::V4).or_else(|| self.urls.iter().find_map(towards)) {
            Some(address) => Ok((address, self.overlay_port).into()),
            None => bail!(
                "this host has no IPv4 route to --join; give the address that other hosts reach it at with --advertise"
            ),
        }
    }
}

/// Its database's URL may have a password.
impl std::fmt::Debug for Leading {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Leading").field("lease", &self.lease).finish_non_exhaustive()
    }
}

/// By default, the first label of the machine's.
pub(super) fn host_name(options: &Options) -> anyhow::Result<String> {
    if let Some(name) = options.host_name.clone() {
        glac_types::validate_name("--host-name", &name)?;
        return Ok(name);
    }
    let machine = rustix::system::uname().nodename().to_string_lossy().to_lowercase();
    Ok(machine.split('.').next().unwrap_or_default().into())
}

fn origin(text: &str) -> anyhow::Result<String> {
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let url =
        url.with_context(|| format!("--join {text:?} is not a URL such as http://10.0.0.1:7070"))?;
    Ok(url.as_str().trim_end_matches('/').into())
}
