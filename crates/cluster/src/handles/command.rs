//! A command. Whoever waits for it or reads its output follows it to another host.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use glac_types::{
    Encoding, Error, ErrorCode, Exec, ExecId, OutputLine, RunResult, Signal, TtySize,
};
use parking_lot::Mutex;

use super::Instance;
use super::instance::Reached;
use crate::calls::{Flow, Found, Hold};
use crate::node::Node;

#[derive(Debug)]
pub struct Command {
    instance: Instance,
    found: Found,
    grip: Mutex<Arc<Grip>>,
}

/// Keeps it readable on one host.
#[derive(Debug)]
struct Grip {
    at: Reached,
    hold: Hold,
    _held: Flow<(), ()>,
}

impl Command {
    pub(super) fn new(
        instance: Instance,
        at: Reached,
        found: Found,
        held: impl Send + 'static,
    ) -> Self {
        let grip = Grip { at, hold: found.hold, _held: Flow::holding((), held) };
        Self { instance, found, grip: Mutex::new(grip.into()) }
    }

    pub(super) async fn find(
        instance: &Instance,
        id: Option<&ExecId>,
    ) -> Result<Option<Self>, Error> {
        loop {
            let at = instance.reach().await?;
            match at.node.find_command(instance.id(), id.cloned()).await {
                Err(_) if instance.has_left(&at) => {}
                answer => {
                    let held = answer?;
                    return Ok(held
                        .first
                        .clone()
                        .map(|found| Self::new(instance.clone(), at, found, held)));
                }
            }
        }
    }

    /// The error for one that was started after all that has come back of its sandbox.
    pub fn lost(id: &ExecId) -> Error {
        let message =
            format!("the sandbox has come back from the loss of its host, and {id} has not");
        Error::new(ErrorCode::CommandLost, message)
    }

    /// How it was when it was found or started.
    pub fn as_found(&self) -> &Exec {
        &self.found.exec
    }

    pub fn request_hash(&self) -> Option<&str> {
        self.found.request_hash.as_deref()
    }

    pub async fn describe(&self) -> Result<Exec, Error> {
        self.again(false, async |node, hold| node.describe_command(hold).await).await
    }

    /// Whether it is withdrawn, because an earlier server recorded it and died before sending it.
    pub async fn was_never_sent(&self) -> Result<bool, Error> {
        self.again(true, async |node, hold| node.was_never_sent(hold).await).await
    }

    /// Waits for its end. Fails if it is lost, or held up by a full host disk.
    pub async fn wait(&self) -> Result<(), Error> {
        self.again(true, async |node, hold| node.wait(hold).await).await
    }

    /// Waits for its end, and gives all of its output that is kept.
    pub async fn result(&self, encoding: Encoding) -> Result<RunResult, Error> {
        self.again(true, async |node, hold| node.result(hold, encoding).await).await
    }

    /// Its output from `offset` on, and last its end, if it has ended. With `follow`, waits for that.
    pub fn output(self: Arc<Self>, offset: u64, follow: bool) -> impl Stream<Item = OutputLine> {
        stream::unfold(
            Some(Reader { command: self, offset, follow, lines: None }),
            async |reader| {
                let mut reader = reader?;
                let line = reader
                    .next()
                    .await
                    .unwrap_or_else(|error| Some(OutputLine::Error { error }))?;
                let is_last = matches!(line, OutputLine::Exit { .. } | OutputLine::Error { .. });
                Some((line, (!is_last).then_some(reader)))
            },
        )
    }

    /// Feeds it `body`, as fast as it reads. `offset` places that in its input, which ends with `close`.
    pub async fn feed(
        &self,
        offset: Option<u64>,
        body: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
        close: bool,
    ) -> Result<(), Error> {
        self.once(async |node, hold| node.feed(hold, offset, close, body.boxed()).await).await
    }

    /// Signals its process group. One that has ended needs no signal, so that is no error.
    pub async fn kill(&self, signal: Signal) -> Result<(), Error> {
        self.once(async |node, hold| node.kill(hold, signal).await).await
    }

    pub async fn resize(&self, size: TtySize) -> Result<(), Error> {
        self.once(async |node, hold| node.resize(hold, size).await).await
    }

    async fn grip(&self) -> Result<Arc<Grip>, Error> {
        let (grip, id) = (self.grip.lock().clone(), &self.found.exec.id);
        if !self.instance.has_left(&grip.at) {
            return Ok(grip);
        }
        let anew =
            Box::pin(Self::find(&self.instance, Some(id))).await?.ok_or_else(|| Self::lost(id))?;
        let grip = anew.grip.into_inner();
        self.grip.lock().clone_from(&grip);
        Ok(grip)
    }

    async fn once<T, F>(&self, call: impl FnOnce(Arc<Node>, Hold) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let (_pass, grip) = (self.instance.pass().await, self.grip().await?);
        call(grip.at.node.clone(), grip.hold).await
    }

    /// If it `needs_guest`, its caller's claim on that is made anew wherever the instance goes.
    async fn again<T, F>(
        &self,
        needs_guest: bool,
        call: impl Fn(Arc<Node>, Hold) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let (mut grip, mut _claim) = (self.grip.lock().clone(), None);
        loop {
            if self.instance.has_left(&grip.at) {
                grip = self.grip().await?;
                if needs_guest {
                    _claim = Some(Box::pin(self.instance.running()).await?.into_claim());
                }
            }
            match call(grip.at.node.clone(), grip.hold).await {
                Err(_) if self.instance.has_left(&grip.at) => {}
                answer => return answer,
            }
        }
    }
}

struct Reader {
    command: Arc<Command>,
    offset: u64,
    follow: bool,
    lines: Option<(Arc<Grip>, Flow<(), OutputLine>)>,
}

impl Reader {
    async fn next(&mut self) -> Result<Option<OutputLine>, Error> {
        loop {
            let (grip, lines) = match &mut self.lines {
                Some(reading) => reading,
                None => {
                    let grip = self.command.grip().await?;
                    let lines = grip.at.node.output(grip.hold, self.offset, self.follow).await;
                    let failed = |error| Flow::new((), stream::iter([Err(error)]));
                    self.lines.insert((grip, lines.unwrap_or_else(failed)))
                }
            };
            let line = lines.next().await.transpose();
            match &line {
                Ok(Some(OutputLine::Data { offset, data, .. })) => {
                    self.offset = offset + data.len() as u64
                }
                Ok(Some(OutputLine::Dropped { offset, dropped })) => self.offset = offset + dropped,
                Ok(Some(OutputLine::Error { .. })) | Err(_)
                    if self.command.instance.has_left(&grip.at) =>
                {
                    self.lines = None;
                    continue;
                }
                _ => {}
            }
            return line;
        }
    }
}
