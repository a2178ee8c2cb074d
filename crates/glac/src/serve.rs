//! `glac serve`: the API, the control plane and one host, in one process.

use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::time::Duration;

use anyhow::Context;
use axum::serve::ListenerExt;
use glac_control::{BaseSize, Control};
use glac_platform::{BASE_IMAGE, Cache};
use glac_vmm::{Accel, Vmm};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::data_dir::DataDir;
use crate::settings::{Mode, Settings};
use crate::{detach, disk_server, setup};

/// A server that was killed a moment ago may not have let go of the folder yet.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

pub fn run(settings: Settings) -> anyhow::Result<()> {
    let cache = Cache::new(&settings.cache_dir);
    let vmm = Vmm::detect(&settings.vmm, cache.firecracker()?.as_deref())?;
    let kernel = setup::prepare(&cache, &[BASE_IMAGE])?;
    let dir = DataDir::create(&settings.data_dir)?;
    if settings.mode == Mode::Detach {
        return detach::start(&dir);
    }

    let _lock = dir.lock(LOCK_PATIENCE)?;
    let listener = TcpListener::bind(settings.listen)
        .with_context(|| format!("listening on {}; choose another --listen", settings.listen))?;
    start_logging(settings.log);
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
    };
    let host = glac_host::Config {
        dir: dir.host(),
        custom_kernel: settings.kernel,
        pool: settings.pool,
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

    let runtime = tokio::runtime::Runtime::new()?;
    runtime.block_on(async {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        tokio::select! {
            failed = serve(&dir, listener, control, host) => failed?,
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping; sandboxes keep running until `glac host shutdown`");
        // There is one way to stop, and it is the one that a crash takes: nothing is wound down.
        std::process::exit(0)
    })
}

async fn serve(
    dir: &DataDir,
    listener: TcpListener,
    control: glac_control::Config,
    host: glac_host::Config,
) -> anyhow::Result<()> {
    let control = Control::open(control, host).await?;
    let url = local_url(listener.local_addr()?);
    if fs_err::read_to_string(dir.url()).ok().as_deref() != Some(&url) {
        fs_err::write(dir.url(), &url)?;
    }
    tracing::info!("listening on {}", url.trim());
    // This line is the sign of readiness, for scripts and for `--detach`.
    let _ = std::io::stdout().write_all(url.as_bytes());

    listener.set_nonblocking(true)?;
    let listener = tokio::net::TcpListener::from_std(listener)?.tap_io(|connection| {
        let _ = connection.set_nodelay(true);
    });
    Ok(axum::serve(listener, glac_api::router(control)).await?)
}

/// The line that tells a client on this machine where the server is.
fn local_url(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    format!("http://{address}\n")
}

pub fn start_logging(level: tracing::Level) {
    let log = tracing_subscriber::fmt().with_max_level(level).with_target(false);
    // A log on a full disk must not take the server with it.
    log.with_writer(std::io::stderr).log_internal_errors(false).init();
}
