//! One conversation on a link: messages each way, and for each way an end.

use std::io;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use glac_types::{Error, ErrorCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Semaphore, mpsc};
use tokio_util::io::{ReaderStream, StreamReader};
use tokio_util::sync::CancellationToken;

use super::link::{Kind, Link, WINDOW, broken};

const PART: usize = 64 << 10;

/// Any byte stream.
pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Duplex for T {}

/// It is reset when both halves have been dropped, or a [wanted](Receiver::wanted) receiver has been.
#[derive(Debug)]
pub struct Channel {
    pub sender: Sender,
    pub receiver: Receiver,
}

#[derive(Debug)]
struct Tie {
    link: Arc<Link>,
    number: u64,
}

#[derive(Debug)]
pub struct Sender {
    tie: Arc<Tie>,
    credit: Arc<Semaphore>,
    reset: CancellationToken,
}

#[derive(Debug)]
pub struct Receiver {
    tie: Arc<Tie>,
    arrived: mpsc::UnboundedReceiver<(Kind, Bytes)>,
    /// What it has taken, and not yet given credit for.
    owed: usize,
    resets_when_dropped: bool,
}

pub fn encode(value: &impl Serialize) -> Bytes {
    serde_json::to_vec(value).expect("messages are plain data").into()
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(bytes).map_err(|error| {
        let message = format!("a host and the control plane misunderstand each other: {error}");
        Error::new(ErrorCode::Internal, message)
    })
}

/// Gives a byte stream that reads what `incoming` gives for all that is written to it.
pub async fn pipe<F, S>(
    incoming: impl FnOnce(BoxStream<'static, io::Result<Bytes>>) -> F,
) -> Result<Box<dyn Duplex>, Error>
where
    F: Future<Output = Result<S, Error>>,
    S: Stream<Item = Result<Bytes, Error>> + Send + 'static,
{
    let (writer, written) = tokio::io::duplex(PART);
    let read = incoming(ReaderStream::with_capacity(written, PART).boxed()).await?;
    let reader = StreamReader::new(read.map_err(io::Error::other).fuse().boxed());
    Ok(Box::new(tokio::io::join(reader, writer)))
}

impl Channel {
    pub(super) fn new(
        link: Arc<Link>,
        number: u64,
        arrived: mpsc::UnboundedReceiver<(Kind, Bytes)>,
        credit: Arc<Semaphore>,
        reset: CancellationToken,
    ) -> Self {
        let tie = Arc::new(Tie { link, number });
        let receiver = Receiver { tie: tie.clone(), arrived, owed: 0, resets_when_dropped: false };
        Self { sender: Sender { tie, credit, reset }, receiver }
    }

    /// Reads the one answer to whatever it was opened for.
    pub async fn answer<T: DeserializeOwned>(mut self) -> Result<T, Error> {
        self.receiver.read().await
    }

    /// Gives that answer.
    pub async fn reply(self, answer: Result<impl Serialize, Error>) {
        let sent = async { self.sender.send(encode(&answer?)).await };
        let sent = sent.await;
        self.sender.end(sent);
    }

    pub async fn into_duplex(self) -> Result<Box<dyn Duplex>, Error> {
        let Self { sender, receiver } = self;
        pipe(async |written| {
            tokio::spawn(sender.pour(written));
            Ok(receiver.into_stream())
        })
        .await
    }
}

impl Sender {
    pub async fn send(&self, mut message: Bytes) -> Result<(), Error> {
        loop {
            let part = message.split_to(message.len().min(PART));
            self.credit.acquire_many(part.len() as u32).await.map_err(|_| broken())?.forget();
            let kind = if message.is_empty() { Kind::LastPart } else { Kind::Part };
            self.tie.link.send(kind, self.tie.number, part);
            if message.is_empty() {
                return Ok(());
            }
        }
    }

    pub fn end(self, outcome: Result<(), Error>) {
        let payload = outcome.err().map(|error| encode(&error)).unwrap_or_default();
        self.tie.link.send(Kind::End, self.tie.number, payload);
    }

    /// Sends each piece as a message, and then ends.
    pub async fn pour(self, mut pieces: BoxStream<'static, io::Result<Bytes>>) {
        let poured = async {
            while let Some(piece) = pieces.next().await {
                self.send(piece.map_err(|it| Error::new(ErrorCode::InvalidField, it.to_string()))?)
                    .await?;
            }
            Ok(())
        };
        if let Some(poured) = self.unless_reset(poured).await {
            self.end(poured);
        }
    }

    /// Gives up the work when nobody is listening any more.
    pub async fn unless_reset<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.reset.run_until_cancelled(work).await
    }
}

impl Receiver {
    /// `None` at the end. It must not be dropped half way.
    pub async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        let mut message = BytesMut::new();
        loop {
            let (kind, part) = self.arrived.recv().await.ok_or_else(broken)?;
            if kind == Kind::End {
                self.resets_when_dropped = false;
                return if part.is_empty() { Ok(None) } else { Err(decode(&part)?) };
            }
            self.owed += part.len();
            if self.owed >= WINDOW / 4 {
                let owed = (std::mem::take(&mut self.owed) as u32).to_be_bytes();
                self.tie.link.send(Kind::Credit, self.tie.number, Bytes::copy_from_slice(&owed));
            }
            if kind == Kind::LastPart && message.is_empty() {
                return Ok(Some(part));
            }
            message.extend_from_slice(&part);
            if kind == Kind::LastPart {
                return Ok(Some(message.freeze()));
            }
        }
    }

    pub async fn read<T: DeserializeOwned>(&mut self) -> Result<T, Error> {
        decode(&self.next().await?.ok_or_else(broken)?)
    }

    /// Has the other side give up if this is dropped, even while the sender is still at work.
    pub fn wanted(mut self) -> Self {
        self.resets_when_dropped = true;
        self
    }

    pub fn into_stream(self) -> impl Stream<Item = Result<Bytes, Error>> {
        stream::try_unfold(self, async |mut it| Ok(it.next().await?.map(|message| (message, it))))
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        if self.resets_when_dropped {
            self.tie.link.reset(self.tie.number);
        }
    }
}

impl Drop for Tie {
    fn drop(&mut self) {
        self.link.reset(self.number);
    }
}
