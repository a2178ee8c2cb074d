//! The host's end: remembers each request until it is answered, across any number of connections.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use bytes::Bytes;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, oneshot};

use crate::MAX_DATA;
use crate::frame::{Frame, Kind, MAX_HEADER, to_json};
use crate::message::{Call, Fault, Request};

/// The most data in flight at once, over all streams. It bounds the agent's memory, and how long a
/// small request can wait behind transfers.
const DATA_IN_FLIGHT: usize = 8 * MAX_DATA;

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error("the guest has stopped")]
    Closed,
    #[error("the request is larger than the {} MiB that a guest accepts", MAX_HEADER >> 20)]
    TooLarge,
    #[error("the guest's agent gave an answer that makes no sense")]
    Garbage,
}

/// One session with an agent. Requests wait while no [`crate::Link`] is carrying them.
#[derive(Debug, Clone)]
pub struct Client {
    pub(crate) shared: Arc<Shared>,
}

#[derive(Debug)]
pub(crate) struct Shared {
    pub session: u64,
    pub table: Mutex<Table>,
    pub sendable: Notify,
    used: Notify,
}

/// The requests that [are uses](Request::is_use) of the guest.
#[derive(Debug, Clone, Copy, Default)]
pub struct Uses {
    pub unanswered: usize,
    pub last_answered: Option<Instant>,
}

impl Default for Client {
    fn default() -> Self {
        let (table, sendable, used) = Default::default();
        Self { shared: Arc::new(Shared { session: random_id(), table, sendable, used }) }
    }
}

impl Client {
    /// Sends a request and waits for its reply.
    pub async fn call<C: Call>(&self, call: C) -> Result<C::Reply, CallError> {
        Ok(self.send(call, Bytes::new()).await?.0)
    }

    /// Queues a request at once. It is carried out even if nobody waits for the answer.
    pub fn send<C: Call>(&self, call: C, data: Bytes) -> Pending<C::Reply> {
        let request: Request = call.into();
        let header = to_json(&request);
        let (answer, receiver) = oneshot::channel();
        if header.len() > MAX_HEADER || data.len() > MAX_DATA {
            let _ = answer.send(Err(CallError::TooLarge));
        } else {
            let weight = match &request {
                Request::Read(read) => read.len as usize,
                // It must not overtake input that an earlier caller has left in the queue.
                Request::Feed(feed) if feed.position.is_none() => 1,
                _ => data.len(),
            };
            let is_use = request.is_use(&data);
            let entry = Entry { header, data, weight, is_use, in_flight: false, answer };
            self.shared.table.lock().insert(entry, request.is_repeatable());
            self.shared.sendable.notify_one();
            if is_use {
                self.shared.used.notify_waiters();
            }
        }
        Pending { receiver, reply: PhantomData }
    }

    pub fn uses(&self) -> Uses {
        self.shared.table.lock().uses
    }

    /// Resolves when a use of the guest is waiting for its answer.
    pub async fn in_use(&self) {
        let used = self.shared.used.notified();
        if self.uses().unanswered == 0 {
            used.await;
        }
    }

    /// Fails every request, now and from now on, with [`CallError::Closed`].
    pub fn close(&self) {
        *self.shared.table.lock() = Table { closed: true, ..Table::default() };
    }
}

/// The reply to a request, and its data.
#[derive(Debug)]
pub struct Pending<R> {
    receiver: oneshot::Receiver<Result<Frame, CallError>>,
    reply: PhantomData<fn() -> R>,
}

impl<R: DeserializeOwned> Future for Pending<R> {
    type Output = Result<(R, Bytes), CallError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let answer = ready!(Pin::new(&mut self.receiver).poll(context));
        let frame = answer.map_err(|_| CallError::Closed)??;
        Poll::Ready(match frame.kind {
            Kind::Reply => Ok((parse(&frame.header)?, frame.data)),
            _ => Err(CallError::Fault(parse(&frame.header)?)),
        })
    }
}

fn parse<T: DeserializeOwned>(header: &[u8]) -> Result<T, CallError> {
    serde_json::from_slice(header).map_err(|_| CallError::Garbage)
}

#[derive(Debug)]
struct Entry {
    header: Bytes,
    data: Bytes,
    /// How much data it moves, in either direction.
    weight: usize,
    is_use: bool,
    in_flight: bool,
    answer: oneshot::Sender<Result<Frame, CallError>>,
}

/// The requests that have no answer yet.
#[derive(Debug, Default)]
pub(crate) struct Table {
    closed: bool,
    last_id: u64,
    entries: BTreeMap<u64, Entry>,
    unrepeatable: BTreeSet<u64>,
    /// Unrepeatable requests whose answers have come. Each later request tells the agent of one.
    seen: Vec<u64>,
    /// Not yet sent on this connection. Requests without data overtake those with.
    light: VecDeque<u64>,
    heavy: VecDeque<u64>,
    weight_in_flight: usize,
    uses: Uses,
}

impl Table {
    fn insert(&mut self, entry: Entry, repeatable: bool) {
        if self.closed {
            return;
        }
        self.last_id += 1;
        self.uses.unanswered += usize::from(entry.is_use);
        if !repeatable {
            self.unrepeatable.insert(self.last_id);
        }
        if entry.weight == 0 { &mut self.light } else { &mut self.heavy }.push_back(self.last_id);
        self.entries.insert(self.last_id, entry);
    }

    /// Queues everything again, for a new connection.
    pub fn rewind(&mut self) {
        self.weight_in_flight = 0;
        self.entries.values_mut().for_each(|entry| entry.in_flight = false);
        (self.light, self.heavy) = self.entries.keys().partition(|id| self.entries[id].weight == 0);
    }

    /// The next request that may be sent.
    pub fn next_frame(&mut self, epoch: u64) -> Option<Frame> {
        loop {
            let has_room = self.weight_in_flight < DATA_IN_FLIGHT;
            let id = self.light.pop_front().or_else(|| self.heavy.pop_front_if(|_| has_room))?;
            // Its answer may have come first, from an earlier connection's attempt.
            let Some(entry) = self.entries.get_mut(&id) else { continue };
            entry.in_flight = true;
            self.weight_in_flight += entry.weight;
            let floor = self.unrepeatable.first().copied().unwrap_or(self.last_id);
            let seen = self.seen.pop().unwrap_or_default();
            let (header, data) = (entry.header.clone(), entry.data.clone());
            return Some(Frame { epoch, kind: Kind::Request, id, floor, seen, header, data });
        }
    }

    /// Delivers an answer, or drops a second copy of one. False if no such request was ever made.
    pub fn answer(&mut self, frame: Frame) -> bool {
        let asked = self.closed || (1..=self.last_id).contains(&frame.id);
        if let Some(entry) = self.entries.remove(&frame.id) {
            self.seen.extend(self.unrepeatable.take(&frame.id));
            if entry.in_flight {
                self.weight_in_flight -= entry.weight;
            }
            if entry.is_use {
                self.uses.unanswered -= 1;
                self.uses.last_answered = Some(Instant::now());
            }
            let _ = entry.answer.send(Ok(frame));
        }
        asked
    }
}

/// A number that no earlier connection or session has used.
pub(crate) fn random_id() -> u64 {
    let mut bytes = [0; 8];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())
        .expect("the kernel always fills a short request");
    // No byte is zero, so filler can never pass for the end of a torn frame.
    u64::from_le_bytes(bytes.map(|byte| byte.max(1)))
}
