//! `glac serve`: the API, the control plane and one host, in one process.

use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use glac_control::{BaseSize, Control};
use glac_gateway::Tls;
use glac_platform::{BASE_IMAGE, Cache};
use glac_vmm::{Accel, Vmm};
use rustix::process::{Resource, Rlimit, WaitOptions, getrlimit, setrlimit, wait};
use tokio::signal::unix::{SignalKind, signal};

use crate::data_dir::{DataDir, STEP_ASIDE};
use crate::settings::{Front, LogFormat, Mode, Settings, Ssh};
use crate::{detach, disk_server, setup};

/// A server that was killed a moment ago may not have let go of the folder yet.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

pub fn run(settings: Settings) -> anyhow::Result<()> {
    glac_net::check_nft()?;
    let cache = Cache::new(&settings.cache_dir);
    let vmm = Vmm::detect(&settings.vmm, cache.firecracker()?.as_deref())?;
    vmm.accel().check()?;
    let kernel = setup::prepare(&cache, &[BASE_IMAGE])?;
    let dir = DataDir::create(&settings.data_dir)?;
    if settings.mode == Mode::Detach {
        return detach::start(&dir);
    }

    start_logging(settings.log, settings.log_format);
    let runtime = tokio::runtime::Runtime::new()?;
    let _entered = runtime.enter();
    // Before the lock, which is how a backup finds whom to signal.
    let mut step_aside = signal(SignalKind::from_raw(STEP_ASIDE.as_raw()))?;
    let (_lock, doors) = move_in(&dir, &settings.front)?;
    let program = std::env::current_exe()?;
    // Each sandbox takes half a dozen descriptors.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;

    tracing::info!(
        "guests run on {} in {}, because {}",
        vmm.accel().name(),
        vmm.name(),
        vmm.because()
    );
    let mut base_size = BaseSize { vcpus: 2, memory_bytes: 1 << 30 };
    if let Accel::Tcg { because } = vmm.accel() {
        tracing::warn!("emulating, because {because}: this is slow, and no security boundary");
        base_size = BaseSize { vcpus: 1, memory_bytes: 512 << 20 };
    }
    let control = glac_control::Config {
        dir: dir.control(),
        operator_key_file: dir.admin_key(),
        base_size: settings.base_size.unwrap_or(base_size),
        site: settings.front.site(doors.http.local_addr()?.port()),
    };
    let host = glac_host::Config {
        dir: dir.host(),
        custom_kernel: settings.kernel,
        pool: settings.pool,
        room: settings.room,
        network: settings.network,
        object_store: settings.object_store,
        disk_server: disk_server()?,
        // By this name it is this very program, even once an upgrade has replaced the file.
        unpacker: glac_image::Launcher {
            program: "/proc/self/exe".into(),
            args: vec!["internal".into(), "unpack".into()],
        },
        vmm,
        cache,
        kernel,
    };

    runtime.block_on(async {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        tokio::select! {
            failed = serve(&dir, doors, control, host) => failed?,
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            _ = step_aside.recv() => {
                // To the folder this is a crash, and to a service manager nothing at all.
                let error = Command::new(program).args(std::env::args_os().skip(1)).exec();
                tracing::error!("starting again for a backup: {error}");
                std::process::exit(1)
            }
        }
        tracing::info!("stopping; sandboxes keep running until `glac host shutdown`");
        // There is one way to stop, and it is the one that a crash takes: nothing is wound down.
        std::process::exit(0)
    })
}

/// Takes the folder and opens the doors. During a backup, callers queue at them until it is over.
fn move_in(dir: &DataDir, front: &Front) -> anyhow::Result<(fs_err::File, Doors)> {
    let backup = dir.backup_lock()?;
    let mut doors = None;
    if backup.file().try_lock_shared().is_err() {
        doors = Some(Doors::open(front)?);
        tracing::info!("waiting for a backup to end");
        backup.file().lock_shared()?;
        // The VMMs that it has ended were this process's children.
        while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
    }
    let lock = dir.lock(LOCK_PATIENCE)?;
    dir.check_whole()?;
    Ok((lock, doors.map_or_else(|| Doors::open(front), Ok)?))
}

/// What the server listens on. It is taken first, so that a mistake shows before anything starts.
struct Doors {
    http: TcpListener,
    tls: Option<Tls>,
    ssh: Option<TcpListener>,
    /// Tells a client on this machine where the server is.
    url: String,
}

impl Doors {
    fn open(front: &Front) -> anyhow::Result<Self> {
        let tls =
            front.tls.clone().map(|(certificate, key)| Tls::load(certificate, key)).transpose()?;
        let http = listen(front.listen, "--listen")?;
        let ssh = match front.ssh {
            Ssh::Off => None,
            Ssh::At(address) => Some(listen(address, "--ssh-listen")?),
            Ssh::IfFree(address) => listen(address, "--ssh-listen")
                .inspect_err(|error| tracing::warn!("there is no SSH gateway: {error:#}"))
                .ok(),
        };
        Ok(Self { url: front.local_url(http.local_addr()?), http, tls, ssh })
    }
}

fn listen(address: SocketAddr, flag: &str) -> anyhow::Result<TcpListener> {
    let listener = TcpListener::bind(address);
    let listener =
        listener.with_context(|| format!("listening on {address}; choose another {flag}"))?;
    // The standard library's backlog of 128 is too short for a crowd at a link.
    rustix::net::listen(&listener, 4096)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

async fn serve(
    dir: &DataDir,
    doors: Doors,
    control: glac_control::Config,
    host: glac_host::Config,
) -> anyhow::Result<()> {
    let control = Control::open(control, host).await?;
    let url = doors.url + "\n";
    if let Some(listener) = doors.ssh {
        open_ssh(dir, listener, control.clone())?;
    }
    if fs_err::read_to_string(dir.url()).ok().as_deref() != Some(&url) {
        fs_err::write(dir.url(), &url)?;
    }
    tracing::info!("listening on {}", url.trim());
    // This line is the sign of readiness, for scripts and for `--detach`.
    let _ = std::io::stdout().write_all(url.as_bytes());

    match glac_gateway::serve(tokio::net::TcpListener::from_std(doors.http)?, doors.tls, control)
        .await {}
}

fn open_ssh(dir: &DataDir, listener: TcpListener, control: Arc<Control>) -> anyhow::Result<()> {
    let gateway = glac_ssh::Gateway::new(control, &glac_control::ssh_host_seed(&dir.control())?);
    tracing::info!("SSH is at {}, with the key {}", listener.local_addr()?, gateway.fingerprint());
    let listener = tokio::net::TcpListener::from_std(listener)?;
    tokio::spawn(async move {
        loop {
            gateway.welcome(glac_gateway::accept(&listener).await.0);
        }
    });
    Ok(())
}

pub fn start_logging(level: tracing::Level, format: LogFormat) {
    let log = tracing_subscriber::fmt().with_max_level(level).with_target(false);
    // A log on a full disk must not take the server with it.
    let log = log.with_writer(std::io::stderr).log_internal_errors(false);
    match format {
        LogFormat::Text => log.init(),
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).init(),
    }
}
