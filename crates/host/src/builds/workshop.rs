//! A guest that carries out a build's tasks, one after another.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::TryStreamExt;
use glac_image::ImageConfig;
use glac_protocol::AGENT_PROGRAM;
use glac_protocol::message::{Prepare, Quiesce};
use glac_types::{CommandLine, CommandRequest, Error, FailureCode, Runtime, Stream, TemplateId};
use parking_lot::Mutex;
use tokio_util::io::ReaderStream;

use super::plan::{Link, Source, Task};
use super::{Blueprint, Entry, Log, cache, uploads};
use crate::commands::{Login, LoginOutput};
use crate::error::{Failure, internal};
use crate::guest::{Guest, PATIENCE};
use crate::identity::Identity;
use crate::layout::Run;
use crate::room::{Booking, Need};
use crate::session::Agent;
use crate::shared::Shared;
use crate::stored;
use crate::templates::BUILDING;

const RUN_TIMEOUT_MS: u64 = 3_600_000;
const PATIENCE_FOR_TASK: Duration = Duration::from_mins(62);
const OUTPUT_IN_FAILURE: usize = 2000;
const PIECE_BYTES: usize = 256 << 10;

pub struct Workshop<'a> {
    blueprint: &'a Blueprint,
    guest: Guest,
    site: Site,
    /// The last one that was copied from, with the name of its disk.
    supplier: Option<(String, Box<Self>)>,
}

/// Dropping it clears away all that a workshop has. That is named as a template's that is being
/// built, so the next start does the same after a crash.
struct Site {
    host: Arc<Shared>,
    name: TemplateId,
    booking: Option<Booking>,
}

impl<'a> Workshop<'a> {
    pub async fn open(
        host: &Arc<Shared>,
        blueprint: &'a Blueprint,
        disk: &str,
    ) -> anyhow::Result<Self> {
        let Blueprint { limits, policy, .. } = blueprint;
        let booking =
            host.room.book(limits.memory_bytes, Need::Everything).map_err(Failure::to_start)?;
        let mut site =
            Site { host: host.clone(), name: TemplateId::random(), booking: Some(booking) };
        let name = site.name.as_str();
        fs_err::create_dir(site.dir())?;
        host.disks.create(name, disk).await?;
        let place = host.network.place(name);
        place.want(0, policy.clone());

        let _turn = host.boots.acquire().await?;
        let mut guest = host.boot(&Run(site.dir().join("run")), name, *limits, None).await?;
        guest.ask(Prepare {}, PATIENCE).await?;
        Identity::new(name, None, Runtime::default()).give(&mut guest, place.addresses()).await?;
        site.booking.iter_mut().for_each(Booking::has_started);
        Ok(Self { blueprint, guest, site, supplier: None })
    }

    /// What is the task's own fault is a [`Failure`].
    pub async fn carry_out(
        &mut self,
        Link { title, task, .. }: &Link,
        env: BTreeMap<String, String>,
        log: Log<'_>,
    ) -> anyhow::Result<()> {
        if let Task::Unpack { source: Source::Disk { name, .. }, .. } = task
            && self.supplier.as_ref().is_none_or(|(disk, _)| disk != name)
        {
            self.supplier = None;
            let supplier = Self::open(&self.site.host, self.blueprint, name).await?;
            self.supplier = Some((name.clone(), supplier.into()));
        }
        let tail = Mutex::new(Vec::new());
        let hear = |output: &[u8]| {
            log(Entry::Output(output));
            let mut tail = tail.lock();
            tail.extend_from_slice(output);
            let excess = tail.len().saturating_sub(OUTPUT_IN_FAILURE);
            tail.drain(..excess);
        };
        let hands = Hands {
            host: &self.site.host,
            blueprint: self.blueprint,
            agent: self.guest.agent(),
            supplier: self.supplier.as_ref().map(|(_, it)| it.guest.agent()),
            hear: &hear,
        };
        let work = async { Ok(hands.work(task, env).await) };
        let failure = |why: String| Failure {
            code: FailureCode::StepFailed,
            message: format!("the step `{title}` {why}"),
        };
        let failure = match self.guest.attend(PATIENCE_FOR_TASK, work).await? {
            Ok(0) => return Ok(()),
            Ok(code) => {
                let hint =
                    if code == 137 { ", killed for lack of memory or after an hour" } else { "" };
                let output = String::from_utf8_lossy(&tail.lock()).into_owned();
                failure(format!("exited with {code}{hint}")).with_output(&output)
            }
            Err(error) => failure(format!("could not be carried out: {}", error.message)),
        };
        Err(failure.into())
    }

    /// Puts its disk in the cache under this name, and gives the bytes in use on it.
    pub async fn keep(&mut self, name: &str) -> anyhow::Result<u64> {
        let size_bytes = self.guest.ask(Quiesce {}, PATIENCE_FOR_TASK).await?;
        cache::add(&self.site.host, self.site.name.as_str(), name, size_bytes).await?;
        Ok(size_bytes)
    }
}

/// What one task is carried out with.
struct Hands<'a> {
    host: &'a Shared,
    blueprint: &'a Blueprint,
    agent: Agent,
    supplier: Option<Agent>,
    hear: &'a (dyn Fn(&[u8]) + Sync),
}

impl Hands<'_> {
    /// Gives its exit code.
    async fn work(&self, task: &Task, mut env: BTreeMap<String, String>) -> Result<i32, Error> {
        match task {
            Task::Run { command, args, workdir, user } => {
                env.extend(args.clone());
                let (command, user, timeout_ms) =
                    (Some(command.clone()), user.clone(), Some(RUN_TIMEOUT_MS));
                let request =
                    CommandRequest { command, env, user, timeout_ms, ..CommandRequest::default() };
                self.follow(&start(&self.agent, workdir, request).await?, None).await
            }
            Task::Unpack { source, to, owner, mode } => {
                let mode = mode.map(|mode| mode.to_string()).unwrap_or_default();
                let args = ["unpack", to, owner.as_deref().unwrap_or_default(), &mode];
                let unpacker = start(&self.agent, "/", helper(args)).await?;
                let feed = async {
                    let code = self.supply(source, &unpacker).await?;
                    unpacker.end_input().await.map(|()| code)
                };
                let (packed, unpacked) = tokio::try_join!(feed, self.follow(&unpacker, None))?;
                Ok(packed.max(unpacked))
            }
        }
    }

    async fn supply(&self, source: &Source, to: &Login) -> Result<i32, Error> {
        match source {
            Source::Nothing => {}
            Source::Content(text) => to.feed(archive_of(text).map_err(internal)?).await?,
            Source::Upload(digest) => {
                let file = uploads::open(self.host, &self.blueprint.project, digest)?.into_file();
                let mut pieces =
                    ReaderStream::with_capacity(tokio::fs::File::from_std(file), PIECE_BYTES);
                while let Some(piece) = pieces.try_next().await.map_err(internal)? {
                    to.feed(piece).await?;
                }
            }
            Source::Disk { paths, .. } => {
                let supplier = self.supplier.as_ref().expect("it has been opened for this task");
                let args = ["pack"].into_iter().chain(paths.iter().map(String::as_str));
                return self.follow(&start(supplier, "/", helper(args)).await?, Some(to)).await;
            }
        }
        Ok(0)
    }

    /// Passes on a command's output, its standard output into `pipe` if there is one.
    async fn follow(&self, command: &Login, pipe: Option<&Login>) -> Result<i32, Error> {
        let (mut output, mut code) = (pin!(command.output()), 0);
        while let Some(next) = output.try_next().await? {
            match next {
                LoginOutput::Exit(exit) => code = exit,
                LoginOutput::Data(pieces) => {
                    for (stream, data) in pieces {
                        match pipe.filter(|_| stream == Stream::Stdout) {
                            Some(pipe) => pipe.feed(data).await?,
                            None => (self.hear)(&data),
                        }
                    }
                }
            }
        }
        Ok(code)
    }
}

async fn start(agent: &Agent, workdir: &str, request: CommandRequest) -> Result<Login, Error> {
    let image = ImageConfig { workdir: Some(workdir.into()), ..ImageConfig::default() };
    Login::spawn(agent.clone(), &image, request, |spawn| spawn).await
}

/// One of the agent's own programs.
fn helper<'a>(args: impl IntoIterator<Item = &'a str>) -> CommandRequest {
    let argv = [AGENT_PROGRAM].into_iter().chain(args).map(Into::into).collect();
    let command = Some(CommandLine::Argv(argv));
    CommandRequest { command, open_stdin: true, ..CommandRequest::default() }
}

fn archive_of(text: &str) -> std::io::Result<Bytes> {
    let (mut archive, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
    header.set_size(text.len() as u64);
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    archive.append_data(&mut header, "content", text.as_bytes())?;
    Ok(archive.into_inner()?.into())
}

impl Site {
    fn dir(&self) -> PathBuf {
        self.host.layout.templates().join(self.name.as_str()).with_extension(BUILDING)
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let (host, name, dir, booking) =
            (self.host.clone(), self.name.clone(), self.dir(), self.booking.take());
        let clear = async move {
            Run(dir.join("run")).destroy().await?;
            drop(booking);
            host.network.release(name.as_str()).await?;
            host.disks.remove_disk(name.as_str()).await?;
            host.garbage.notify_one();
            anyhow::Ok(stored::remove_tree(&dir).await?)
        };
        tokio::spawn(async {
            clear.await.inspect_err(|error| tracing::warn!("clearing away a build: {error:#}"))
        });
    }
}
