//! The server's settings. A flag comes first, then its `GLAC_*` variable, then the TOML file.

mod network;
mod options;
mod role;
mod storage;

use std::path::{self, Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use anyhow::Context;
use clap::Args;
use glac_control::BaseSize;
use glac_host::{PoolSettings, RoomSettings};
use glac_types::{MIN_MEMORY_BYTES, Region};
use glac_vmm::{AccelChoice, Choice, VmmChoice};

pub use self::network::{Front, Ssh};
pub use self::options::LogFormat;
use self::options::{AccelOption, Options, VmmOption};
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
    /// Whether this process is only to start the server, in the background.
    pub detaches: bool,
    pub log: tracing::Level,
    pub log_format: LogFormat,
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
        let options = self.options.or(self.file.read()?);
        let vmm = self.vmm.resolve(&options);
        let (front, network) = (Front::resolve(&options)?, network::of_guests(&options)?);
        let object_store = storage::object_store(&options)?;
        let (role, host_name) = (Role::resolve(&options)?, role::host_name(&options)?);
        let log = options.log.unwrap_or_else(|| "info".into());
        Ok(Settings {
            data_dir: data_dir(options.data_dir)?,
            cache_dir: cache_dir(options.cache_dir)?,
            region: options.region.unwrap_or_default(),
            role,
            host_name,
            front,
            network,
            vmm,
            object_store,
            kernel: options.kernel,
            base_size: options.base_size.as_deref().map(base_size).transpose()?,
            pool: PoolSettings {
                size: options.pool_size.unwrap_or(2).into(),
                memory_bytes: size("--pool-memory", options.pool_memory)?,
                idle: Duration::from_secs(options.pool_idle_seconds.unwrap_or(900).into()),
            },
            room: RoomSettings {
                save_after: Duration::from_secs(options.save_after_seconds.unwrap_or(60).into()),
                memory_reserve: size("--memory-reserve", options.memory_reserve)?,
                memory_capacity: size("--memory-capacity", options.memory_capacity)?,
                disk_reserve: size("--disk-reserve", options.disk_reserve)?,
            },
            detaches: options.detach == Some(true) && !self.detached,
            log: tracing::Level::from_str(&log).with_context(|| format!("--log {log:?}"))?,
            log_format: options.log_format.unwrap_or_default(),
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
