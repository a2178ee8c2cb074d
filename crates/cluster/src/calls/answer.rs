//! What a call can give, and how that crosses a link. In one process nothing is encoded.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::{fmt, io};

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use glac_types::Error;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::wire::{Receiver, Sender, decode, encode};

/// The bytes that go with a call.
pub type Body = BoxStream<'static, io::Result<Bytes>>;

/// A first answer, and a stream of more.
pub struct Flow<First, Item> {
    pub first: First,
    /// The lock is only so that it can be shared while it is not being read.
    rest: Mutex<BoxStream<'static, Result<Item, Error>>>,
}

/// Bytes that cross as they are.
#[derive(Debug)]
pub struct Raw(pub Bytes);

pub trait Answer: Sized {
    async fn send(self, sender: &Sender) -> Result<(), Error>;
    async fn receive(receiver: Receiver) -> Result<Self, Error>;
}

pub trait Piece: Sized + Send + 'static {
    fn encode(self) -> Bytes;
    fn decode(bytes: Bytes) -> Result<Self, Error>;
}

impl<First, Item: 'static> Flow<First, Item> {
    pub fn new(
        first: First,
        rest: impl Stream<Item = Result<Item, Error>> + Send + 'static,
    ) -> Self {
        Self { first, rest: rest.boxed().into() }
    }

    /// One with no more to say, which keeps `held` until it is dropped.
    pub fn holding(first: First, held: impl Send + 'static) -> Self {
        Self::new(first, stream::poll_fn(move |_| (_ = &held, Poll::Pending).1))
    }
}

impl<First: Unpin, Item> Stream for Flow<First, Item> {
    type Item = Result<Item, Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Self::Item>> {
        self.rest.get_mut().poll_next_unpin(context)
    }
}

impl<First: fmt::Debug, Item> fmt::Debug for Flow<First, Item> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Flow").field("first", &self.first).finish_non_exhaustive()
    }
}

impl<T: Serialize + DeserializeOwned> Answer for T {
    async fn send(self, sender: &Sender) -> Result<(), Error> {
        sender.send(encode(&self)).await
    }

    async fn receive(mut receiver: Receiver) -> Result<Self, Error> {
        receiver.read().await
    }
}

impl<First: Serialize + DeserializeOwned, Item: Piece> Answer for Flow<First, Item> {
    async fn send(self, sender: &Sender) -> Result<(), Error> {
        let mut rest = self.rest.into_inner();
        self.first.send(sender).await?;
        while let Some(item) = rest.try_next().await? {
            sender.send(item.encode()).await?;
        }
        Ok(())
    }

    async fn receive(mut receiver: Receiver) -> Result<Self, Error> {
        let first = receiver.read().await?;
        Ok(Self::new(first, receiver.into_stream().map(|bytes| Item::decode(bytes?))))
    }
}

impl<T: Serialize + DeserializeOwned + Send + 'static> Piece for T {
    fn encode(self) -> Bytes {
        encode(&self)
    }

    fn decode(bytes: Bytes) -> Result<Self, Error> {
        decode(&bytes)
    }
}

impl Piece for Raw {
    fn encode(self) -> Bytes {
        self.0
    }

    fn decode(bytes: Bytes) -> Result<Self, Error> {
        Ok(Self(bytes))
    }
}
