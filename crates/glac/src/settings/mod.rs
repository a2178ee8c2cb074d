//! The server's settings. A flag comes first, then its `GLAC_*` variable, then the TOML file.

mod network;
mod role;
mod storage;

use std::net::Ipv4Addr;
use std::path::{self, Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use anyhow::Context;
use clap::builder::BoolishValueParser;
use clap::{Args, ValueEnum};
use glac_control::BaseSize;
use glac_host::{PoolSettings, RoomSettings};
use glac_types::{MIN_MEMORY_BYTES, Region};
use glac_vmm::{AccelChoice, Choice, VmmChoice};
use serde::Deserialize;

pub use self::network::{Front, Ssh};
use self::role::RoleOption;
pub use self::role::{Joining, Leading, Role};

const DEFAULT_FILE: &str = "/etc/glac/glac.toml";

#[derive(Debug, Args)]
struct FileOption {
    /// A TOML file of settings [default: /etc/glac/glac.toml, if it exists]
    #[arg(long, env = "GLAC_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(Debug, Args)]
struct VmmOptions {
    /// The VMM that runs guests [default: auto]
    #[arg(long, env = "GLAC_VMM")]
    vmm: Option<VmmOption>,
    /// Hardware virtualisation or emulation [default: auto]
    #[arg(long, env = "GLAC_ACCEL")]
    accel: Option<AccelOption>,
    /// The Firecracker to use [default: the one on the PATH, else the one that setup downloads]
    #[arg(long, env = "GLAC_FIRECRACKER", value_name = "FILE")]
    firecracker: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct SetupOptions {
    #[command(flatten)]
    file: FileOption,
    #[command(flatten)]
    vmm: VmmOptions,
    /// Where the guest kernel and platform images are kept [default: /var/cache/glac]
    #[arg(long, env = "GLAC_CACHE_DIR", value_name = "DIR")]
    cache_dir: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct DataOptions {
    #[command(flatten)]
    file: FileOption,
    /// The server's data folder [default: /var/lib/glac]
    #[arg(long, env = "GLAC_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct ServeOptions {
    #[command(flatten)]
    file: FileOption,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    vmm: VmmOptions,
    /// This is the server that `--detach` started.
    #[arg(long, hide = true)]
    detached: bool,
}

/// Each is a flag, a variable and a key in the file.
#[derive(Debug, Default, Args, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
    /// Where sandboxes, images and the database are kept [default: /var/lib/glac]
    #[arg(long, env = "GLAC_DATA_DIR", value_name = "DIR")]
    #[serde(alias = "data-dir")]
    data_dir: Option<PathBuf>,
    /// Where the guest kernel and platform images are kept [default: /var/cache/glac]
    #[arg(long, env = "GLAC_CACHE_DIR", value_name = "DIR")]
    #[serde(alias = "cache-dir")]
    cache_dir: Option<PathBuf>,
    /// The address of the API and of port links [default: 127.0.0.1:7070]
    #[arg(long, env = "GLAC_LISTEN", value_name = "HOST:PORT")]
    listen: Option<String>,
    /// Port links are PORT-ID.DOMAIN [default: localhost]
    #[arg(long, env = "GLAC_DOMAIN")]
    domain: Option<String>,
    /// Where users reach the server, if not at --listen; links get its scheme and port
    #[arg(long, env = "GLAC_PUBLIC_URL", value_name = "URL")]
    #[serde(alias = "public-url")]
    public_url: Option<String>,
    /// Serve TLS with this certificate chain, in PEM form; a renewed one is picked up
    #[arg(long, env = "GLAC_TLS_CERT", value_name = "FILE")]
    #[serde(alias = "tls-cert")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key
    #[arg(long, env = "GLAC_TLS_KEY", value_name = "FILE")]
    #[serde(alias = "tls-key")]
    tls_key: Option<PathBuf>,
    /// The SSH gateway's address, or off [default: 127.0.0.1:2222]
    #[arg(long, env = "GLAC_SSH_LISTEN", value_name = "HOST:PORT")]
    #[serde(alias = "ssh-listen")]
    ssh_listen: Option<String>,
    /// Where sandboxes' IPv6 addresses come from [default: a unique local prefix]
    #[arg(long, env = "GLAC_IPV6_PREFIX", value_name = "PREFIX")]
    #[serde(alias = "ipv6-prefix")]
    ipv6_prefix: Option<String>,
    /// Let sandboxes reach a private range or, with a port, a service on this host
    #[arg(long, env = "GLAC_ALLOW_PRIVATE", value_name = "CIDR[:PORT]", value_delimiter = ',')]
    #[serde(alias = "allow-private")]
    allow_private: Vec<String>,
    /// A name server to ask for sandboxes [default: those in /etc/resolv.conf]
    #[arg(long, env = "GLAC_RESOLVER", value_name = "ADDRESS[:PORT]", value_delimiter = ',')]
    resolver: Vec<String>,
    // As flags, these three are in `VmmOptions`.
    #[arg(skip)]
    vmm: Option<VmmOption>,
    #[arg(skip)]
    accel: Option<AccelOption>,
    #[arg(skip)]
    firecracker: Option<PathBuf>,
    /// An uncompressed guest kernel to boot in place of the prepared one
    #[arg(long, env = "GLAC_KERNEL", value_name = "FILE")]
    kernel: Option<PathBuf>,
    /// The size of a sandbox that asks for none [default: 2,1G; under emulation 1,512M]
    #[arg(long, env = "GLAC_BASE_SIZE", value_name = "VCPUS,MEMORY")]
    #[serde(alias = "base-size")]
    base_size: Option<String>,
    /// How many running copies of each template in use are kept ready [default: 2]
    #[arg(long, env = "GLAC_POOL_SIZE", value_name = "COUNT")]
    #[serde(alias = "pool-size")]
    pool_size: Option<u16>,
    /// The most memory that all of those may take [default: a tenth of the host's]
    #[arg(long, env = "GLAC_POOL_MEMORY", value_name = "SIZE")]
    #[serde(alias = "pool-memory")]
    pool_memory: Option<String>,
    /// How long they are kept after their template was last used [default: 900]
    #[arg(long, env = "GLAC_POOL_IDLE_SECONDS", value_name = "SECONDS")]
    #[serde(alias = "pool-idle-seconds")]
    pool_idle_seconds: Option<u32>,
    /// How long a sandbox stays paused before its memory is saved to disk [default: 60]
    #[arg(long, env = "GLAC_SAVE_AFTER_SECONDS", value_name = "SECONDS")]
    #[serde(alias = "save-after-seconds")]
    save_after_seconds: Option<u32>,
    /// With less memory available, paused sandboxes are saved at once [default: a tenth of the host's]
    #[arg(long, env = "GLAC_MEMORY_RESERVE", value_name = "SIZE")]
    #[serde(alias = "memory-reserve")]
    memory_reserve: Option<String>,
    /// The most that the sizes of running sandboxes may come to [default: four times the host's]
    #[arg(long, env = "GLAC_MEMORY_CAPACITY", value_name = "SIZE")]
    #[serde(alias = "memory-capacity")]
    memory_capacity: Option<String>,
    /// With less disk free, no sandbox is made [default: a twentieth of the disk, up to 4G]
    #[arg(long, env = "GLAC_DISK_RESERVE", value_name = "SIZE")]
    #[serde(alias = "disk-reserve")]
    disk_reserve: Option<String>,
    /// Copy drives, root disks and sleeping memory here; S3's keys and address come from AWS_* variables
    #[arg(long, env = "GLAC_OBJECT_STORE", value_name = "s3://BUCKET/PREFIX|DIR")]
    #[serde(alias = "object-store")]
    object_store: Option<String>,
    /// The most that is kept here of what is in the object store [default: 10G]
    #[arg(long, env = "GLAC_OBJECT_CACHE", value_name = "SIZE")]
    #[serde(alias = "object-cache")]
    object_cache: Option<String>,
    /// All of Glac, or one part of a cluster [default: all]
    #[arg(long, env = "GLAC_ROLE")]
    role: Option<RoleOption>,
    /// A control plane's PostgreSQL database
    #[arg(long, env = "GLAC_DATABASE_URL", value_name = "postgres://…", hide_env_values = true)]
    #[serde(alias = "database-url")]
    database_url: Option<String>,
    /// The control plane that a host joins, and its standbys
    #[arg(long, env = "GLAC_JOIN", value_name = "URL", value_delimiter = ',')]
    join: Vec<String>,
    /// The secret by which a cluster's control planes and hosts know each other
    #[arg(long, env = "GLAC_JOIN_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    #[serde(alias = "join-token")]
    join_token: Option<String>,
    /// A host's region, or the one that a control plane makes things in [default: na]
    #[arg(long, env = "GLAC_REGION", value_name = "na|eu|ap")]
    region: Option<Region>,
    /// A host's name [default: the machine's]
    #[arg(long, env = "GLAC_HOST_NAME", value_name = "NAME")]
    #[serde(alias = "host-name")]
    host_name: Option<String>,
    /// How long a control plane lets a host be silent before it is lost [default: 15]
    #[arg(long, env = "GLAC_LEASE_SECONDS", value_name = "SECONDS")]
    #[serde(alias = "lease-seconds")]
    lease_seconds: Option<u32>,
    /// The IPv4 address that other hosts reach this one at [default: the one that it joins from]
    #[arg(long, env = "GLAC_ADVERTISE", value_name = "ADDRESS")]
    advertise: Option<Ipv4Addr>,
    /// The UDP port of the projects' networks, the same on every host [default: 4790]
    #[arg(long, env = "GLAC_OVERLAY_PORT", value_name = "PORT")]
    #[serde(alias = "overlay-port")]
    overlay_port: Option<u16>,
    /// Run in the background, logging to server.log in the data folder
    #[arg(long, env = "GLAC_DETACH", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    detach: Option<bool>,
    /// The least important messages to log [default: info]
    #[arg(long, env = "GLAC_LOG", value_name = "error|warn|info|debug")]
    log: Option<String>,
    /// How each line of the log is written [default: text]
    #[arg(long, env = "GLAC_LOG_FORMAT")]
    #[serde(alias = "log-format")]
    log_format: Option<LogFormat>,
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
enum VmmOption {
    Auto,
    Firecracker,
    Qemu,
}

#[derive(Debug, Clone, Copy, ValueEnum, Deserialize)]
#[serde(rename_all = "snake_case")]
enum AccelOption {
    Auto,
    Kvm,
    Tcg,
}

#[derive(Debug)]
pub struct Settings {
    pub data_dir: PathBuf,
    pub cache_dir: PathBuf,
    pub role: Role,
    pub region: Region,
    pub host_name: String,
    pub front: Front,
    pub network: glac_net::Settings,
    pub vmm: Choice,
    pub object_store: Option<glac_host::Location>,
    pub kernel: Option<PathBuf>,
    pub base_size: Option<BaseSize>,
    pub pool: PoolSettings,
    pub room: RoomSettings,
    pub mode: Mode,
    pub log: tracing::Level,
    pub log_format: LogFormat,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Foreground,
    Detach,
    Detached,
}

impl FileOption {
    fn read(&self) -> anyhow::Result<Options> {
        let default = Some(Path::new(DEFAULT_FILE)).filter(|path| path.exists());
        let Some(path) = self.config.as_deref().or(default) else { return Ok(Options::default()) };
        let options = toml::from_str(&fs_err::read_to_string(path)?);
        let mut options: Options =
            options.with_context(|| format!("reading {}", path.display()))?;
        // A file means the same from whichever folder Glac is run.
        let paths = [
            &mut options.data_dir,
            &mut options.cache_dir,
            &mut options.kernel,
            &mut options.firecracker,
            &mut options.tls_cert,
            &mut options.tls_key,
        ];
        for relative in paths.into_iter().flatten() {
            *relative = path.with_file_name("").join(&relative);
        }
        if let Some(folder) = options.object_store.as_mut().filter(|it| !it.contains("://")) {
            *folder = path.with_file_name("").join(&folder).to_string_lossy().into_owned();
        }
        Ok(options)
    }
}

impl VmmOptions {
    fn resolve(self, file: &Options) -> Choice {
        Choice {
            vmm: match self.vmm.or(file.vmm) {
                None | Some(VmmOption::Auto) => VmmChoice::Auto,
                Some(VmmOption::Firecracker) => VmmChoice::Firecracker,
                Some(VmmOption::Qemu) => VmmChoice::Qemu,
            },
            accel: match self.accel.or(file.accel) {
                None | Some(AccelOption::Auto) => AccelChoice::Auto,
                Some(AccelOption::Kvm) => AccelChoice::Kvm,
                Some(AccelOption::Tcg) => AccelChoice::Tcg,
            },
            firecracker: self.firecracker.or(file.firecracker.clone()),
        }
    }
}

impl SetupOptions {
    /// The cache's folder, and the VMM that it is for.
    pub fn resolve(self) -> anyhow::Result<(PathBuf, Choice)> {
        let file = self.file.read()?;
        let vmm = self.vmm.resolve(&file);
        Ok((cache_dir(self.cache_dir.or(file.cache_dir))?, vmm))
    }
}

impl DataOptions {
    /// For the client commands, which have no flags for these.
    pub fn from_variables() -> Self {
        let path = |name| std::env::var_os(name).map(PathBuf::from);
        Self { file: FileOption { config: path("GLAC_CONFIG") }, data_dir: path("GLAC_DATA_DIR") }
    }

    pub fn resolve(self) -> anyhow::Result<PathBuf> {
        data_dir(if self.data_dir.is_some() { self.data_dir } else { self.file.read()?.data_dir })
    }
}

impl ServeOptions {
    pub fn resolve(self) -> anyhow::Result<Settings> {
        let (given, file) = (self.options, self.file.read()?);
        let vmm = self.vmm.resolve(&file);
        let (front, network) = (Front::resolve(&given, &file)?, network::of_guests(&given, &file)?);
        let object_store = storage::object_store(&given, &file)?;
        let (role, host_name) = (Role::resolve(&given, &file)?, role::host_name(&given, &file)?);
        let log = given.log.or(file.log).unwrap_or_else(|| "info".into());
        Ok(Settings {
            data_dir: data_dir(given.data_dir.or(file.data_dir))?,
            cache_dir: cache_dir(given.cache_dir.or(file.cache_dir))?,
            region: given.region.or(file.region).unwrap_or_default(),
            role,
            host_name,
            front,
            network,
            vmm,
            object_store,
            kernel: given.kernel.or(file.kernel),
            base_size: given.base_size.or(file.base_size).as_deref().map(base_size).transpose()?,
            pool: PoolSettings {
                size: given.pool_size.or(file.pool_size).unwrap_or(2).into(),
                memory_bytes: size("--pool-memory", given.pool_memory.or(file.pool_memory))?,
                idle: Duration::from_secs(
                    given.pool_idle_seconds.or(file.pool_idle_seconds).unwrap_or(900).into(),
                ),
            },
            room: RoomSettings {
                save_after: Duration::from_secs(
                    given.save_after_seconds.or(file.save_after_seconds).unwrap_or(60).into(),
                ),
                memory_reserve: size(
                    "--memory-reserve",
                    given.memory_reserve.or(file.memory_reserve),
                )?,
                memory_capacity: size(
                    "--memory-capacity",
                    given.memory_capacity.or(file.memory_capacity),
                )?,
                disk_reserve: size("--disk-reserve", given.disk_reserve.or(file.disk_reserve))?,
            },
            mode: match (self.detached, given.detach.or(file.detach)) {
                (true, _) => Mode::Detached,
                (false, Some(true)) => Mode::Detach,
                (false, _) => Mode::Foreground,
            },
            log: tracing::Level::from_str(&log).with_context(|| format!("--log {log:?}"))?,
            log_format: given.log_format.or(file.log_format).unwrap_or_default(),
        })
    }
}

fn data_dir(given: Option<PathBuf>) -> anyhow::Result<PathBuf> {
    path::absolute(given.unwrap_or_else(|| "/var/lib/glac".into())).context("--data-dir")
}

fn cache_dir(given: Option<PathBuf>) -> anyhow::Result<PathBuf> {
    path::absolute(given.unwrap_or_else(|| "/var/cache/glac".into())).context("--cache-dir")
}

fn size(flag: &str, text: Option<String>) -> anyhow::Result<Option<u64>> {
    let parse = |text: String| {
        let size = glac_cli::parse_size(text.trim()).ok();
        size.with_context(|| format!("{flag} {text:?} is not a size such as 512M or 4G"))
    };
    text.map(parse).transpose()
}

fn base_size(text: &str) -> anyhow::Result<BaseSize> {
    let parse = || {
        let (vcpus, memory) = text.split_once([',', 'x', ':'])?;
        let vcpus = vcpus.trim().parse().ok().filter(|vcpus| *vcpus > 0)?;
        let memory_bytes = glac_cli::parse_size(memory.trim()).ok()?;
        let fits = memory_bytes >= MIN_MEMORY_BYTES && memory_bytes.is_multiple_of(2 << 20);
        fits.then_some(BaseSize { vcpus, memory_bytes })
    };
    parse().with_context(|| {
        format!(
            "--base-size {text:?} is not VCPUS,MEMORY such as 2,1G, with memory a multiple of 2 MiB \
             and at least 128 MiB"
        )
    })
}
