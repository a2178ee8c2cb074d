//! The agent's end: carries out each unrepeatable request once, however often it arrives.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use crate::frame::{Decoder, Frame, Greeting, Kind, to_json};
use crate::message::{Fault, FaultKind, Request};
use crate::{MAX_DATA, VERSION};

/// What carries out requests.
pub trait Handler: Send + Sync + 'static {
    /// Runs in a task of its own. Tasks start in the order that requests arrive, and those of
    /// repeatable requests are dropped when their session ends.
    fn handle(
        self: Arc<Self>,
        request: Request,
        data: Bytes,
    ) -> impl Future<Output = Result<Answer, Fault>> + Send;

    /// Another host process has taken over, and knows nothing of its predecessor's handles.
    fn new_session(&self);
}

/// A request's reply, of the type that [`crate::message::Call`] gives it.
#[derive(Debug, Clone)]
pub struct Answer {
    header: Bytes,
    data: Bytes,
}

impl Answer {
    pub fn new(reply: &impl Serialize) -> Self {
        Self::with_data(reply, Bytes::new())
    }

    pub fn with_data(reply: &impl Serialize, data: Bytes) -> Self {
        Self { header: to_json(reply), data }
    }
}

#[derive(Debug)]
pub struct Server<H> {
    handler: Arc<H>,
    shared: Arc<Shared>,
}

#[derive(Debug, Default)]
struct Shared {
    state: Mutex<State>,
    sendable: Notify,
}

#[derive(Debug, Default)]
struct State {
    session: u64,
    epoch: u64,
    /// Requests being carried out, with the means to cancel the repeatable ones.
    running: HashMap<u64, Option<AbortHandle>>,
    /// Answers to unrepeatable requests that the host may not have seen.
    kept: BTreeMap<u64, Frame>,
    outbox: VecDeque<Frame>,
}

impl<H: Handler> Server<H> {
    pub fn new(handler: Arc<H>) -> Self {
        Self { handler, shared: Arc::default() }
    }

    /// Serves a stream until it ends. One stream may carry many connections in turn.
    pub async fn serve(
        &self,
        reader: impl AsyncRead + Unpin,
        writer: impl AsyncWrite + Unpin,
    ) -> io::Result<()> {
        tokio::select! {
            ended = self.receive(reader) => ended,
            ended = self.send(writer) => ended,
        }
    }

    async fn receive(&self, mut reader: impl AsyncRead + Unpin) -> io::Result<()> {
        let mut decoder = Decoder::default();
        while reader.read_buf(decoder.buffer()).await? > 0 {
            while let Some(next) = decoder.decode().transpose() {
                match next {
                    Ok(frame) if frame.kind == Kind::Hello => self.greet(&frame),
                    Ok(frame) if frame.kind == Kind::Request => self.dispatch(frame),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    async fn send(&self, mut writer: impl AsyncWrite + Unpin) -> io::Result<()> {
        let mut batch = Vec::new();
        loop {
            batch.clear();
            while batch.len() < MAX_DATA {
                let Some(frame) = self.shared.state.lock().outbox.pop_front() else { break };
                frame.encode(&mut batch);
            }
            if batch.is_empty() {
                self.shared.sendable.notified().await;
            } else {
                writer.write_all(&batch).await?;
            }
        }
    }

    fn greet(&self, hello: &Frame) {
        let Ok(Greeting { session, .. }) = serde_json::from_slice(&hello.header) else { return };
        let mut state = self.shared.state.lock();
        if state.epoch == hello.epoch {
            return;
        }
        if state.session != session {
            state.running.values().flatten().for_each(AbortHandle::abort);
            *state = State { session, ..State::default() };
            self.handler.new_session();
        }
        state.epoch = hello.epoch;
        state.outbox.clear();
        let welcome = Greeting { version: VERSION, session };
        self.shared.post(&mut state, Frame::greeting(hello.epoch, Kind::Welcome, welcome));
    }

    fn dispatch(&self, Frame { epoch, id, floor, seen, header, data, .. }: Frame) {
        let mut state = self.shared.state.lock();
        if epoch != state.epoch || state.running.contains_key(&id) {
            return;
        }
        state.kept = state.kept.split_off(&floor);
        state.kept.remove(&seen);
        if let Some(answer) = state.kept.get(&id).cloned() {
            return self.shared.post(&mut state, answer);
        }

        let request = serde_json::from_slice::<Request>(&header).map_err(|error| {
            Fault::new(FaultKind::Other, format!("this guest's agent is too old for it: {error}"))
        });
        let repeatable = request.as_ref().is_ok_and(Request::is_repeatable);
        let (handler, shared, session) = (self.handler.clone(), self.shared.clone(), state.session);
        let task = tokio::spawn(async move {
            let outcome = async { handler.handle(request?, data).await }.await;
            shared.finish(session, id, repeatable, outcome);
        });
        state.running.insert(id, repeatable.then(|| task.abort_handle()));
    }
}

impl Shared {
    fn finish(&self, session: u64, id: u64, repeatable: bool, outcome: Result<Answer, Fault>) {
        let (kind, Answer { header, data }) = match outcome {
            Ok(answer) => (Kind::Reply, answer),
            Err(fault) => (Kind::Fault, Answer::new(&fault)),
        };
        let mut state = self.state.lock();
        if state.session != session {
            return;
        }
        let frame = Frame::new(state.epoch, kind, id, header, data);
        state.running.remove(&id);
        if !repeatable {
            state.kept.insert(id, frame.clone());
        }
        self.post(&mut state, frame);
    }

    fn post(&self, state: &mut State, frame: Frame) {
        state.outbox.push_back(Frame { epoch: state.epoch, ..frame });
        self.sendable.notify_one();
    }
}
