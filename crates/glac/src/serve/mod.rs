//! `glac serve`: what all of its [`roles`] have in common.

mod doors;
mod machine;
mod roles;

use std::convert::Infallible;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use anyhow::ensure;
use glac_cluster::Membership;
use rustix::process::{Resource, Rlimit, WaitOptions, getrlimit, setrlimit, wait};
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};

use self::doors::Doors;
use self::machine::Machine;
use self::roles::Server;
use crate::data_dir::{DataDir, STEP_ASIDE};
use crate::detach;
use crate::settings::{Front, LogFormat, Role, Settings};

/// A server that was killed a moment ago may not have let go of the folder yet.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

pub fn run(settings: Settings) -> anyhow::Result<()> {
    let machine = match settings.role {
        Role::Control(_) => None,
        Role::All | Role::Host(_) => Some(Machine::prepare(&settings)?),
    };
    let dir = DataDir::create(&settings.data_dir)?;
    check_role(&dir, &settings.role)?;
    if settings.detaches {
        return detach::start(&dir);
    }

    start_logging(settings.log, settings.log_format);
    crate::heap::keep_trimmed()?;
    let runtime = Runtime::new()?;
    let _entered = runtime.enter();
    // Before the lock, which is how a backup finds whom to signal.
    let mut step_aside = signal(SignalKind::from_raw(STEP_ASIDE.as_raw()))?;
    let (_lock, doors) = move_in(&dir, &settings.front)?;
    let program = std::env::current_exe()?;
    // Each sandbox takes half a dozen descriptors.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;

    let server = Server { settings, dir, doors };
    runtime.block_on(async {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        tokio::select! {
            failed = server.run(machine) => {
                let Err::<Infallible, _>(error) = failed;
                return Err(error);
            }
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

/// A folder in the wrong role would take its sandboxes for garbage, or run those of other hosts.
fn check_role(dir: &DataDir, role: &Role) -> anyhow::Result<()> {
    let (path, is_a_members) = (dir.path().display(), Membership::read(&dir.host())?.is_some());
    match role {
        Role::All => {
            ensure!(!is_a_members, "{path} belongs to a cluster; start it with `--role host`")
        }
        Role::Control(_) | Role::Host(_) => ensure!(
            is_a_members || !dir.database().exists(),
            "{path} holds a single-machine installation; run `glac host migrate` first, or name another --data-dir"
        ),
    }
    Ok(())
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

pub fn start_logging(level: tracing::Level, format: LogFormat) {
    let log = tracing_subscriber::fmt().with_max_level(level).with_target(false);
    // A log on a full disk must not take the server with it.
    let log = log.with_writer(std::io::stderr).log_internal_errors(false);
    match format {
        LogFormat::Text => log.init(),
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).init(),
    }
}
