//! Finding, starting, upgrading and ending the disk server, and getting a call through to it.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, watch};
use tokio::time::{sleep, timeout};

use super::link::{Link, Supervisor};
use super::{Disks, Shared};
use crate::control::{FileId, Hello, Launcher, Request, VERSION};
use crate::error::{Context, Error, Result};
use crate::waits::Listeners;
use crate::{log, server};

const PATIENCE_FOR_SWEEP: Duration = Duration::from_secs(10);

/// How long a start may take, which includes waiting for a dying server to finish its I/O.
const START_TIMEOUT: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(10);
/// How many workers may die under one call before it fails.
const ATTEMPTS: usize = 5;

impl Disks {
    /// Adopts the server of `dir` or starts one. A server that runs another binary than
    /// `launcher`'s changes over to it, and open disks stay open.
    ///
    /// If the server dies later, the next call starts it again.
    pub async fn open(dir: &Path, launcher: Launcher) -> Result<Self, Error> {
        fs_err::create_dir_all(dir)?;
        let disks = Self(Arc::new(Shared {
            dir: fs_err::canonicalize(dir)?,
            launcher,
            starting: Mutex::new(()),
            waits: Listeners::open(dir)?,
            current: watch::Sender::new(None),
        }));
        disks.adopt().await?;
        Ok(disks)
    }

    /// Resolves when the mount that is current at the call has died, which cuts every open disk.
    ///
    /// It never starts a server. Once a loss has been reported, the next call waits for the loss of
    /// the next mount, so it can be awaited in a loop.
    pub fn lost(&self) -> impl Future<Output = ()> + Send + use<> {
        let current = self.0.current.clone();
        let mut changes = current.subscribe();
        let mut watched = changes.borrow_and_update().clone();
        async move {
            let supervisor = loop {
                if let Some(supervisor) = watched {
                    break supervisor;
                }
                // This cannot fail while `current` lives.
                let _ = changes.changed().await;
                watched = changes.borrow_and_update().clone();
            };
            supervisor.ended().await;
            current.send_if_modified(|now| now.take_if(|s| Arc::ptr_eq(s, &supervisor)).is_some());
        }
    }

    /// Flushes every disk, ends the server of `dir` if one runs, and leaves no mount. A flush that
    /// fails is reported, and the server ends all the same.
    pub async fn shutdown(dir: &Path) -> Result<(), Error> {
        if !fs_err::exists(dir)? {
            return Ok(());
        }
        let mut flushed = Ok(());
        loop {
            if let Some(_lock) = server::try_lock(dir)? {
                return server::clear_remains(dir).and(flushed);
            }
            // The holder of the lock may be a server that is still starting, or already dying.
            if let Some(mut link) = Link::connect(dir).await?
                && let Some(answer) = link.call::<Result<()>>(&Request::Shutdown).await?
            {
                flushed = answer;
                link.supervisor.ended().await;
            } else {
                sleep(RETRY_PAUSE).await;
            }
        }
    }

    async fn adopt(&self) -> Result<()> {
        let mut running: Hello = self.call(Request::Hello).await?;
        let program = fs_err::canonicalize(&self.0.launcher.program)?;
        if running.version <= VERSION && running.executable != FileId::of(&program)? {
            let launcher = Launcher { program, args: self.0.launcher.args.clone() };
            match self.call::<()>(Request::Upgrade(launcher)).await {
                // The old binary will do until the next start.
                Err(error) if error.is_unavailable() => {}
                upgraded => upgraded?,
            }
            running = self.call(Request::Hello).await?;
        }
        if running.version != VERSION {
            return Err(Error::other(format!(
                "the disk server of {} speaks version {} and this binary version {VERSION}; \
                 run `glac host shutdown` first",
                self.0.dir.display(),
                running.version,
            )));
        }
        Ok(())
    }

    pub(super) async fn call<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        let since = tokio::time::Instant::now();
        loop {
            match self.call_once(&request).await {
                Err(error) if error.is_swept() && since.elapsed() < PATIENCE_FOR_SWEEP => {}
                answer => return answer,
            }
            sleep(PATIENCE_FOR_SWEEP / 100).await;
        }
    }

    async fn call_once<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        for _ in 0..ATTEMPTS {
            let mut link = self.connect().await?;
            let answer = link.call(request).await;
            self.remember(link.supervisor);
            if let Some(answer) = answer? {
                return Ok(answer);
            }
        }
        let log = self.0.dir.join(log::FILE);
        Err(Error::other(format!("the disk server keeps failing; see {}", log.display())))
    }

    fn remember(&self, supervisor: Supervisor) {
        // At most one server lives at a time, so a live one that is already known is this one.
        self.0.current.send_if_modified(|current| {
            let is_new = current.as_ref().is_none_or(|s| s.has_ended()) && !supervisor.has_ended();
            if is_new {
                *current = Some(Arc::new(supervisor));
            }
            is_new
        });
    }

    pub(super) async fn connect(&self) -> Result<Link> {
        if let Some(link) = Link::connect(&self.0.dir).await? {
            return Ok(link);
        }
        timeout(START_TIMEOUT, self.start())
            .await
            .unwrap_or_else(|_| Err(Error::other("it did not come up in time")))
            .context(format_args!("cannot start the disk server of {}", self.0.dir.display()))
    }

    async fn start(&self) -> Result<Link> {
        let Shared { dir, launcher, starting, .. } = &*self.0;
        let _alone = starting.lock().await;
        let mut complaint = None;
        loop {
            if let Some(link) = Link::connect(dir).await? {
                return Ok(link);
            }
            match complaint {
                Some(Err(error)) => return Err(error),
                // The last server still holds the lock.
                Some(Ok(())) => sleep(RETRY_PAUSE).await,
                None => {}
            }
            // The server lets go of standard error when it is ready, and writes to it if it fails.
            let output = tokio::process::Command::new(&launcher.program)
                .args(&launcher.args)
                .arg(dir)
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(Stdio::piped())
                .spawn()
                .context(launcher.program.display())?
                .wait_with_output()
                .await?;
            complaint = Some(match String::from_utf8_lossy(&output.stderr).trim() {
                "" if output.status.success() => Ok(()),
                "" => Err(Error::other(output.status.to_string())),
                words => Err(Error::other(words)),
            });
        }
    }
}
