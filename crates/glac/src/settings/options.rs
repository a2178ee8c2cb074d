//! The settings of `glac serve` as they are written, before any is checked or given its default.

use std::net::Ipv4Addr;
use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use clap::{Args, ValueEnum};
use glac_types::Region;
use serde::Deserialize;

use super::role::RoleOption;

/// Each is a flag, a variable and a key in the file.
#[derive(Debug, Default, Args, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Options {
    /// Where sandboxes, images and the database are kept [default: /var/lib/glac]
    #[arg(long, env = "GLAC_DATA_DIR", value_name = "DIR")]
    #[serde(alias = "data-dir")]
    pub data_dir: Option<PathBuf>,
    /// Where the guest kernel and platform images are kept [default: /var/cache/glac]
    #[arg(long, env = "GLAC_CACHE_DIR", value_name = "DIR")]
    #[serde(alias = "cache-dir")]
    pub cache_dir: Option<PathBuf>,
    /// The address of the API and of port links [default: 127.0.0.1:7070]
    #[arg(long, env = "GLAC_LISTEN", value_name = "HOST:PORT")]
    pub listen: Option<String>,
    /// Port links are PORT-ID.DOMAIN [default: localhost]
    #[arg(long, env = "GLAC_DOMAIN")]
    pub domain: Option<String>,
    /// Where users reach the server, if not at --listen; links get its scheme and port
    #[arg(long, env = "GLAC_PUBLIC_URL", value_name = "URL")]
    #[serde(alias = "public-url")]
    pub public_url: Option<String>,
    /// Serve TLS with this certificate chain, in PEM form; a renewed one is picked up
    #[arg(long, env = "GLAC_TLS_CERT", value_name = "FILE")]
    #[serde(alias = "tls-cert")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's private key
    #[arg(long, env = "GLAC_TLS_KEY", value_name = "FILE")]
    #[serde(alias = "tls-key")]
    pub tls_key: Option<PathBuf>,
    /// The SSH gateway's address, or off [default: 127.0.0.1:2222]
    #[arg(long, env = "GLAC_SSH_LISTEN", value_name = "HOST:PORT")]
    #[serde(alias = "ssh-listen")]
    pub ssh_listen: Option<String>,
    /// Where sandboxes' IPv6 addresses come from [default: a unique local prefix]
    #[arg(long, env = "GLAC_IPV6_PREFIX", value_name = "PREFIX")]
    #[serde(alias = "ipv6-prefix")]
    pub ipv6_prefix: Option<String>,
    /// Let sandboxes reach a private range or, with a port, a service on this host
    #[arg(long, env = "GLAC_ALLOW_PRIVATE", value_name = "CIDR[:PORT]", value_delimiter = ',')]
    #[serde(alias = "allow-private")]
    pub allow_private: Vec<String>,
    /// A name server to ask for sandboxes [default: those in /etc/resolv.conf]
    #[arg(long, env = "GLAC_RESOLVER", value_name = "ADDRESS[:PORT]", value_delimiter = ',')]
    pub resolver: Vec<String>,
    // As flags, these three are in `VmmOptions`.
    #[arg(skip)]
    pub vmm: Option<VmmOption>,
    #[arg(skip)]
    pub accel: Option<AccelOption>,
    #[arg(skip)]
    pub firecracker: Option<PathBuf>,
    /// An uncompressed guest kernel to boot in place of the prepared one
    #[arg(long, env = "GLAC_KERNEL", value_name = "FILE")]
    pub kernel: Option<PathBuf>,
    /// The size of a sandbox that asks for none [default: 2,1G; under emulation 1,512M]
    #[arg(long, env = "GLAC_BASE_SIZE", value_name = "VCPUS,MEMORY")]
    #[serde(alias = "base-size")]
    pub base_size: Option<String>,
    /// How many running copies of each template in use are kept ready [default: 2]
    #[arg(long, env = "GLAC_POOL_SIZE", value_name = "COUNT")]
    #[serde(alias = "pool-size")]
    pub pool_size: Option<u16>,
    /// The most memory that all of those may take [default: a tenth of the host's]
    #[arg(long, env = "GLAC_POOL_MEMORY", value_name = "SIZE")]
    #[serde(alias = "pool-memory")]
    pub pool_memory: Option<String>,
    /// How long they are kept after their template was last used [default: 900]
    #[arg(long, env = "GLAC_POOL_IDLE_SECONDS", value_name = "SECONDS")]
    #[serde(alias = "pool-idle-seconds")]
    pub pool_idle_seconds: Option<u32>,
    /// How long a sandbox stays paused before its memory is saved to disk [default: 60]
    #[arg(long, env = "GLAC_SAVE_AFTER_SECONDS", value_name = "SECONDS")]
    #[serde(alias = "save-after-seconds")]
    pub save_after_seconds: Option<u32>,
    /// With less memory available, paused sandboxes are saved at once [default: a tenth of the host's]
    #[arg(long, env = "GLAC_MEMORY_RESERVE", value_name = "SIZE")]
    #[serde(alias = "memory-reserve")]
    pub memory_reserve: Option<String>,
    /// The most that the sizes of running sandboxes may come to [default: four times the host's]
    #[arg(long, env = "GLAC_MEMORY_CAPACITY", value_name = "SIZE")]
    #[serde(alias = "memory-capacity")]
    pub memory_capacity: Option<String>,
    /// With less disk free, no sandbox is made [default: a twentieth of the disk, up to 4G]
    #[arg(long, env = "GLAC_DISK_RESERVE", value_name = "SIZE")]
    #[serde(alias = "disk-reserve")]
    pub disk_reserve: Option<String>,
    /// Copy drives, root disks and sleeping memory here; S3's keys and address come from AWS_* variables
    #[arg(long, env = "GLAC_OBJECT_STORE", value_name = "s3://BUCKET/PREFIX|DIR")]
    #[serde(alias = "object-store")]
    pub object_store: Option<String>,
    /// The most that is kept here of what is in the object store [default: 10G]
    #[arg(long, env = "GLAC_OBJECT_CACHE", value_name = "SIZE")]
    #[serde(alias = "object-cache")]
    pub object_cache: Option<String>,
    /// All of Glac, or one part of a cluster [default: all]
    #[arg(long, env = "GLAC_ROLE")]
    pub role: Option<RoleOption>,
    /// A control plane's PostgreSQL database
    #[arg(long, env = "GLAC_DATABASE_URL", value_name = "postgres://…", hide_env_values = true)]
    #[serde(alias = "database-url")]
    pub database_url: Option<String>,
    /// The control plane that a host joins, and its standbys
    #[arg(long, env = "GLAC_JOIN", value_name = "URL", value_delimiter = ',')]
    pub join: Vec<String>,
    /// The secret by which a cluster's control planes and hosts know each other
    #[arg(long, env = "GLAC_JOIN_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    #[serde(alias = "join-token")]
    pub join_token: Option<String>,
    /// A host's region, or the one that a control plane makes things in [default: na]
    #[arg(long, env = "GLAC_REGION", value_name = "na|eu|ap")]
    pub region: Option<Region>,
    /// A host's name [default: the machine's]
    #[arg(long, env = "GLAC_HOST_NAME", value_name = "NAME")]
    #[serde(alias = "host-name")]
    pub host_name: Option<String>,
    /// How long a control plane lets a host be silent before it is lost [default: 15]
    #[arg(long, env = "GLAC_LEASE_SECONDS", value_name = "SECONDS")]
    #[serde(alias = "lease-seconds")]
    pub lease_seconds: Option<u32>,
    /// The IPv4 address that other hosts reach this one at [default: the one that it joins from]
    #[arg(long, env = "GLAC_ADVERTISE", value_name = "ADDRESS")]
    pub advertise: Option<Ipv4Addr>,
    /// The UDP port of the projects' networks, the same on every host [default: 4790]
    #[arg(long, env = "GLAC_OVERLAY_PORT", value_name = "PORT")]
    #[serde(alias = "overlay-port")]
    pub overlay_port: Option<u16>,
    /// Run in the background, logging to server.log in the data folder
    #[arg(long, env = "GLAC_DETACH", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub detach: Option<bool>,
    /// The least important messages to log [default: info]
    #[arg(long, env = "GLAC_LOG", value_name = "error|warn|info|debug")]
    pub log: Option<String>,
    /// How each line of the log is written [default: text]
    #[arg(long, env = "GLAC_LOG_FORMAT")]
    #[serde(alias = "log-format")]
    pub log_format: Option<LogFormat>,
}

#[derive(Debug, Clone, Copy, Default, ValueEnum, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum VmmOption {
    Auto,
    Firecracker,
    Qemu,
}

#[derive(Debug, Clone, Copy, ValueEnum, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum AccelOption {
    Auto,
    Kvm,
    Tcg,
}

impl Options {
    /// These, with the file's for those that are not given.
    pub fn or(self, file: Self) -> Self {
        let list = |given: Vec<String>, file| if given.is_empty() { file } else { given };
        Self {
            data_dir: self.data_dir.or(file.data_dir),
            cache_dir: self.cache_dir.or(file.cache_dir),
            listen: self.listen.or(file.listen),
            domain: self.domain.or(file.domain),
            public_url: self.public_url.or(file.public_url),
            tls_cert: self.tls_cert.or(file.tls_cert),
            tls_key: self.tls_key.or(file.tls_key),
            ssh_listen: self.ssh_listen.or(file.ssh_listen),
            ipv6_prefix: self.ipv6_prefix.or(file.ipv6_prefix),
            allow_private: list(self.allow_private, file.allow_private),
            resolver: list(self.resolver, file.resolver),
            vmm: self.vmm.or(file.vmm),
            accel: self.accel.or(file.accel),
            firecracker: self.firecracker.or(file.firecracker),
            kernel: self.kernel.or(file.kernel),
            base_size: self.base_size.or(file.base_size),
            pool_size: self.pool_size.or(file.pool_size),
            pool_memory: self.pool_memory.or(file.pool_memory),
            pool_idle_seconds: self.pool_idle_seconds.or(file.pool_idle_seconds),
            save_after_seconds: self.save_after_seconds.or(file.save_after_seconds),
            memory_reserve: self.memory_reserve.or(file.memory_reserve),
            memory_capacity: self.memory_capacity.or(file.memory_capacity),
            disk_reserve: self.disk_reserve.or(file.disk_reserve),
            object_store: self.object_store.or(file.object_store),
            object_cache: self.object_cache.or(file.object_cache),
            role: self.role.or(file.role),
            database_url: self.database_url.or(file.database_url),
            join: list(self.join, file.join),
            join_token: self.join_token.or(file.join_token),
            region: self.region.or(file.region),
            host_name: self.host_name.or(file.host_name),
            lease_seconds: self.lease_seconds.or(file.lease_seconds),
            advertise: self.advertise.or(file.advertise),
            overlay_port: self.overlay_port.or(file.overlay_port),
            detach: self.detach.or(file.detach),
            log: self.log.or(file.log),
            log_format: self.log_format.or(file.log_format),
        }
    }
}
