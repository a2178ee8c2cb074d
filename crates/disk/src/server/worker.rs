//! The worker: serves the mount and the control socket, with a thread for each call.

use std::convert::Infallible;
use std::io::{BufRead, BufReader, PipeWriter, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;
use std::{process, thread};

use rustix::process::{Pid, Signal};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::control::{CUE, Envelope, FileId, Hello, Launcher, Request, VERSION};
use crate::error::{Context, Error, Result};
use crate::fuse::{Device, Pool, Stranded};
use crate::log;
use crate::store::{Epoch, Store};
use crate::waits::Waiting;

/// Room for a batch of half a million objects to condemn.
const MAX_REQUEST: u64 = 64 << 20;

/// What a worker that ends on purpose tells its supervisor. It leaves no request unanswered.
#[derive(Serialize, Deserialize)]
pub(super) enum Farewell {
    Stop,
    Upgrade(Launcher),
}

pub(super) fn run(
    dir: &Path,
    listener: &UnixListener,
    device: &Device,
    supervisor: Pid,
    pipe: PipeWriter,
) -> ! {
    // A thread that unwinds would leave its request unanswered; a new worker is sent it again.
    std::panic::set_hook(Box::new(|panic| {
        log::line(panic);
        process::abort();
    }));
    let Err(error) = serve(dir, listener, device, supervisor, pipe);
    log::line(error);
    process::exit(1)
}

fn serve(
    dir: &Path,
    listener: &UnixListener,
    device: &Device,
    supervisor: Pid,
    pipe: PipeWriter,
) -> Result<Infallible> {
    // Clients take the supervisor's end for the mount's, so the worker must not outlive it.
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    if rustix::process::getppid() != Some(supervisor) {
        return Err(Error::other("the supervisor has died"));
    }
    let store = Store::open(dir, Epoch::current(dir)?)?;
    let pool = Pool::new(device, &store, Waiting::new(dir))?;
    let worker = &Worker { pool, store: &store, pipe };
    thread::scope(|scope| {
        scope.spawn(|| {
            worker.pool.serve(scope);
            log::line("the mount is gone");
            worker.leave(&Farewell::Stop)
        });
        store.do_chores(scope);
        loop {
            let started = listener.accept().and_then(|(stream, _)| {
                thread::Builder::new().spawn_scoped(scope, move || worker.converse(&stream))
            });
            if let Err(error) = started {
                log::line(format_args!("cannot take a call: {error}"));
                thread::sleep(Duration::from_millis(100));
            }
        }
    })
}

struct Worker<'a> {
    store: &'a Store,
    pool: Pool<'a>,
    pipe: PipeWriter,
}

impl Worker<'_> {
    fn converse(&self, stream: &UnixStream) {
        let answer = receive(stream).and_then(|request| self.perform(request, stream));
        send(stream, &answer);
    }

    fn perform(&self, request: Request, stream: &UnixStream) -> Result<Value> {
        let store = self.store;
        Ok(match request {
            Request::Hello => {
                let executable = FileId::of(Path::new("/proc/self/exe"))?;
                json!(Hello { version: VERSION, executable })
            }
            // These two close their connection by exiting, so the client's next call cannot
            // reach this worker.
            Request::Upgrade(launcher) => {
                self.pool.drain(Stranded::Stay)?;
                send(stream, &Ok(Value::Null));
                self.leave(&Farewell::Upgrade(launcher))
            }
            Request::Shutdown => {
                self.pool.drain(Stranded::Fail)?;
                let flushed = store.flush_all();
                // What is not sent now is sent by the next server.
                store.catch_up_with_all().unwrap_or_else(log::line);
                send(stream, &Ok(json!(flushed)));
                self.leave(&Farewell::Stop)
            }
            Request::Import { snapshot, file } => json!(store.import(&snapshot, file.as_ref())?),
            Request::Create { disk, snapshot } => json!(store.create(&disk, &snapshot)?),
            Request::Flush { disk } => json!(store.flush(&disk)?),
            Request::Grow { disk, size } => json!(store.grow(&disk, size)?),
            Request::Capture { disk, snapshot } => {
                json!(store.capture(&disk, &snapshot, || cue(stream))?)
            }
            Request::RemoveDisk { disk } => json!(store.remove_disk(&disk)?),
            Request::RemoveSnapshot { snapshot } => json!(store.remove_snapshot(&snapshot)?),
            Request::HasDisk { disk } => json!(store.has_disk(&disk)?),
            Request::HasSnapshot { snapshot } => json!(store.has_snapshot(&snapshot)?),
            Request::List => json!(store.list()?),
            Request::Collect => {
                store.sweep_soon();
                let collected = store.collect()?;
                // SAFETY: it takes the allocator's own locks, and touches only what is free. The
                // maps of disks that have gone would otherwise stay in memory between what is in use.
                unsafe { libc::malloc_trim(0) };
                json!(collected)
            }
            Request::CreateFromFile { disk, file } => {
                json!(store.create_from_file(&disk, file.as_ref())?)
            }
            Request::Copy { from, to } => json!(store.copy(&from, &to)?),
            Request::Tie { location, owner } => json!(store.tie(location, &owner)?),
            Request::Replicate { disk, replication } => json!(store.replicate(&disk, replication)?),
            Request::CatchUp { name } => json!(store.catch_up(&name)?),
            Request::Standing { name } => json!(store.standing(&name)?),
            Request::Checkpoint { head, contents } => {
                json!(store.checkpoint(&head, &contents, || cue(stream))?)
            }
            Request::Supersede { head, folder } => json!(store.supersede(&head, folder.as_ref())?),
            Request::RecallFiles { head, folder } => {
                json!(store.recall_files(&head, folder.as_ref())?)
            }
            Request::RollBack { head } => json!(store.roll_back(&head)?),
            Request::RecallDisk { disk } => json!(store.recall_disk(&disk)?),
            Request::Forget { head } => json!(store.forget(&head)?),
            Request::TakeOver { name, elsewhere } => json!(store.take_over(&name, &elsewhere)?),
            Request::LetGo { name } => json!(store.let_go(&name)?),
            Request::ForgetElsewhere { name, elsewhere } => {
                json!(store.forget_elsewhere(&name, &elsewhere)?)
            }
            Request::Share { head, snapshots, folder } => {
                json!(store.share(&head, &snapshots, folder.as_ref().map(Path::new))?)
            }
            Request::RecallShared { head, folder, elsewhere } => {
                json!(store.recall_shared(&head, folder.as_ref().map(Path::new), &elsewhere)?)
            }
            Request::ListGarbage => json!(store.list_garbage()?),
            Request::Condemn { digests } => json!(store.condemn(&digests)?),
            Request::DeleteCondemned { digests } => json!(store.delete_condemned(&digests)?),
            Request::Pardon => json!(store.pardon()?),
        })
    }

    fn leave(&self, farewell: &Farewell) -> ! {
        // If this fails the supervisor sees a crash, and recovers from that.
        let _ = (&self.pipe).write_all(json!(farewell).to_string().as_bytes());
        process::exit(0)
    }
}

fn receive(stream: impl Read) -> Result<Request> {
    let mut line = Vec::new();
    BufReader::new(stream.take(MAX_REQUEST)).read_until(b'\n', &mut line)?;
    let Envelope::<Value> { version, request } =
        serde_json::from_slice(&line).context("malformed request")?;
    match serde_json::from_value(request) {
        Ok(request @ (Request::Hello | Request::Upgrade(_) | Request::Shutdown)) => Ok(request),
        request if version == VERSION => request.context("malformed request"),
        _ => Err(Error::other(format!(
            "the disk server speaks version {VERSION}, not {version}; restart `glac serve`"
        ))),
    }
}

fn cue(mut stream: &UnixStream) -> Result<()> {
    stream
        .write_all(&[CUE])
        .and_then(|()| stream.read_exact(&mut [0]))
        .context("the caller has gone")
}

fn send(mut stream: &UnixStream, answer: &Result<Value>) {
    // A client that has gone needs no answer.
    let _ = stream.write_all(json!(answer).to_string().as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(version: u32, request: &str) -> Result<Request> {
        receive(format!("{{\"version\":{version},\"request\":{request}}}\n").as_bytes())
    }

    #[test]
    fn any_version_can_greet_upgrade_and_shut_down() {
        let upgrade = r#"{"upgrade":{"program":"/glac","args":[{"Unix":[120]}]}}"#;
        assert!(matches!(parse(99, r#""hello""#), Ok(Request::Hello)));
        assert!(matches!(parse(99, upgrade), Ok(Request::Upgrade(_))));
        assert!(matches!(parse(99, r#""shutdown""#), Ok(Request::Shutdown)));
    }

    #[test]
    fn other_requests_need_the_same_version() {
        assert!(matches!(parse(VERSION, r#""list""#), Ok(Request::List)));
        for request in [r#""list""#, r#""unheard_of""#] {
            assert!(parse(99, request).unwrap_err().to_string().contains("not 99"));
        }
    }
}
