//! Many conversations on one byte stream.
//!
//! A frame is a kind (1 byte), a channel's number (8), a length (4) and that many bytes. Either side
//! may open a channel, and each way of one has a window, so a slow reader holds up nobody else. A
//! notice belongs to no channel. It is acted on before any later frame is read, so the answer to a
//! call never overtakes the news of what that call did.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use glac_types::{Error, ErrorCode};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

use super::channel::{Channel, encode};

/// The most that one way of a channel has on its way.
pub const WINDOW: usize = 512 << 10;
const LARGEST_FRAME: usize = 64 << 20;
const BUFFER: usize = 64 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Notice,
    /// With what the channel is for.
    Open,
    /// A part of a message.
    Part,
    LastPart,
    /// No more messages follow. With an error, if that is why.
    End,
    /// Its reader has taken this many bytes.
    Credit,
    /// Nobody is listening any more.
    Reset,
}

const KINDS: [Kind; 7] =
    [Kind::Notice, Kind::Open, Kind::Part, Kind::LastPart, Kind::End, Kind::Credit, Kind::Reset];

/// Each numbers its channels in twos from its value, so that the two never clash.
#[derive(Debug, Clone, Copy)]
pub enum Side {
    Control = 1,
    Host = 2,
}

#[derive(Debug)]
pub enum Incoming {
    Notice(Bytes),
    Channel(Bytes, Channel),
}

#[derive(Debug)]
pub struct Link {
    outbox: mpsc::UnboundedSender<(Kind, u64, Bytes)>,
    slots: Mutex<HashMap<u64, Slot>>,
    next: AtomicU64,
    closed: CancellationToken,
}

/// The link's end of a channel. Dropping it breaks the channel, but for what has arrived.
#[derive(Debug)]
struct Slot {
    inbox: mpsc::UnboundedSender<(Kind, Bytes)>,
    credit: Arc<Semaphore>,
    reset: CancellationToken,
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.credit.close();
        self.reset.cancel();
    }
}

pub fn broken() -> Error {
    Error::new(ErrorCode::NodeUnavailable, "the connection to the host has ended; try again")
}

impl Link {
    /// `on_incoming` must not wait. The link lasts until its stream fails or it is [closed](Self::close).
    pub fn start(
        stream: impl AsyncRead + AsyncWrite + Send + 'static,
        side: Side,
        on_incoming: impl FnMut(&Arc<Self>, Incoming) + Send + 'static,
    ) -> Arc<Self> {
        let (outbox, queued) = mpsc::unbounded_channel();
        let (slots, closed) = Default::default();
        let link = Arc::new(Self { outbox, slots, next: (side as u64).into(), closed });
        let driven = link.clone();
        tokio::spawn(async move {
            let (reader, writer) = tokio::io::split(stream);
            let ended = tokio::select! {
                biased;
                () = driven.closed() => Ok(()),
                ended = write(writer, queued) => ended,
                ended = driven.read(reader, on_incoming) => ended,
            };
            ended.unwrap_or_else(|error| tracing::debug!("a cluster link has ended: {error}"));
            driven.close();
        });
        link
    }

    pub fn notify(&self, notice: &impl Serialize) {
        self.send(Kind::Notice, 0, encode(notice));
    }

    pub fn open(self: &Arc<Self>, purpose: &impl Serialize) -> Channel {
        let number = self.next.fetch_add(2, Ordering::Relaxed);
        let channel = self.attach(number);
        self.send(Kind::Open, number, encode(purpose));
        channel
    }

    pub fn close(&self) {
        self.closed.cancel();
        self.slots.lock().clear();
    }

    pub async fn closed(&self) {
        self.closed.cancelled().await;
    }

    pub fn is_closed(&self) -> bool {
        self.closed.is_cancelled()
    }

    pub(super) fn send(&self, kind: Kind, number: u64, payload: Bytes) {
        // If this fails the link has closed, which has broken every channel.
        let _ = self.outbox.send((kind, number, payload));
    }

    pub(super) fn reset(&self, number: u64) {
        if self.slots.lock().remove(&number).is_some() {
            self.send(Kind::Reset, number, Bytes::new());
        }
    }

    fn attach(self: &Arc<Self>, number: u64) -> Channel {
        let (inbox, arrived) = mpsc::unbounded_channel();
        let (credit, reset) = (Arc::new(Semaphore::new(WINDOW)), CancellationToken::new());
        let slot = Slot { inbox, credit: credit.clone(), reset: reset.clone() };
        let mut slots = self.slots.lock();
        if !self.is_closed() {
            slots.insert(number, slot);
        }
        Channel::new(self.clone(), number, arrived, credit, reset)
    }

    async fn read(
        self: &Arc<Self>,
        reader: impl AsyncRead + Unpin,
        mut on_incoming: impl FnMut(&Arc<Self>, Incoming),
    ) -> io::Result<()> {
        let malformed = || io::Error::other("a frame is malformed");
        let mut reader = BufReader::with_capacity(BUFFER, reader);
        loop {
            let kind = *KINDS.get(usize::from(reader.read_u8().await?)).ok_or_else(malformed)?;
            let (number, length) = (reader.read_u64().await?, reader.read_u32().await? as usize);
            if length > LARGEST_FRAME {
                return Err(malformed());
            }
            let mut payload = vec![0; length];
            reader.read_exact(&mut payload).await?;
            let payload = Bytes::from(payload);
            match kind {
                Kind::Notice => on_incoming(self, Incoming::Notice(payload)),
                Kind::Open => on_incoming(self, Incoming::Channel(payload, self.attach(number))),
                Kind::Reset => drop(self.slots.lock().remove(&number)),
                Kind::Credit => {
                    let bytes =
                        u32::from_be_bytes(payload[..].try_into().map_err(|_| malformed())?);
                    if let Some(slot) = self.slots.lock().get(&number) {
                        slot.credit.add_permits(WINDOW.min(bytes as usize));
                    }
                }
                Kind::Part | Kind::LastPart | Kind::End => {
                    if let Some(slot) = self.slots.lock().get(&number) {
                        let _ = slot.inbox.send((kind, payload));
                    }
                }
            }
        }
    }
}

async fn write(
    writer: impl AsyncWrite + Unpin,
    mut queued: mpsc::UnboundedReceiver<(Kind, u64, Bytes)>,
) -> io::Result<()> {
    let mut writer = BufWriter::with_capacity(BUFFER, writer);
    while let Some((kind, number, payload)) = queued.recv().await {
        writer.write_u8(kind as u8).await?;
        writer.write_u64(number).await?;
        writer.write_u32(payload.len() as u32).await?;
        writer.write_all(&payload).await?;
        if queued.is_empty() {
            writer.flush().await?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use proptest::prelude::*;

    use super::*;

    fn pair() -> (Arc<Link>, Arc<Link>, mpsc::UnboundedReceiver<Incoming>) {
        let ((near, far), (sender, incoming)) =
            (tokio::io::duplex(1000), mpsc::unbounded_channel());
        let far = Link::start(far, Side::Host, move |_, it| sender.send(it).unwrap());
        (Link::start(near, Side::Control, |_, _| {}), far, incoming)
    }

    async fn accept(incoming: &mut mpsc::UnboundedReceiver<Incoming>) -> Channel {
        let Some(Incoming::Channel(_, channel)) = incoming.recv().await else { panic!() };
        channel
    }

    #[tokio::test]
    async fn a_reader_that_stalls_holds_up_its_own_writer_and_nobody_else() {
        let (near, _far, mut incoming) = pair();
        let (stalled, lively) = (near.open(&()), near.open(&()));
        let (mut slow, mut quick) = (accept(&mut incoming).await, accept(&mut incoming).await);
        let mut flood = Box::pin(stalled.sender.send(vec![7; 3 * WINDOW].into()));
        assert!((&mut flood).now_or_never().is_none());

        lively.sender.send("hello".into()).await.unwrap();
        assert_eq!(quick.receiver.next().await.unwrap().unwrap(), "hello");
        assert!((&mut flood).now_or_never().is_none());
        let (sent, received) = tokio::join!(flood, slow.receiver.next());
        assert_eq!((sent, received.unwrap().unwrap().len()), (Ok(()), 3 * WINDOW));
    }

    #[tokio::test]
    async fn an_end_is_told_from_a_break_and_nothing_is_left_of_either() {
        let (near, far, mut incoming) = pair();
        let [mut ended, mut failed, mut dropped] = [(); 3].map(|()| near.open(&()));
        accept(&mut incoming).await.sender.end(Ok(()));
        accept(&mut incoming).await.sender.end(Err(Error::not_found("no")));
        drop(accept(&mut incoming).await);
        assert_eq!(ended.receiver.next().await, Ok(None));
        assert_eq!(failed.receiver.next().await, Err(Error::not_found("no")));
        assert_eq!(dropped.receiver.next().await, Err(broken()));
        assert!(near.slots.lock().is_empty() && far.slots.lock().is_empty());

        let mut open = near.open(&());
        far.close();
        assert_eq!(open.receiver.next().await, Err(broken()));
        assert_eq!(near.open(&()).receiver.next().await, Err(broken()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 16, ..crate::seeded() })]

        #[test]
        fn messages_of_any_size_arrive_whole_and_in_order(
            sizes in prop::collection::vec(prop_oneof![0..3usize, 65_530..65_540usize, 0..300_000usize], 0..12),
        ) {
            tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
                let (near, _far, mut incoming) = pair();
                let messages = Vec::from_iter((0..).zip(sizes).map(|(n, size)| Bytes::from(vec![n; size])));
                let channel = near.open(&());
                let send = async {
                    for message in &messages {
                        channel.sender.send(message.clone()).await.unwrap();
                    }
                };
                let receive = async {
                    let mut channel = accept(&mut incoming).await;
                    for message in &messages {
                        assert!(channel.receiver.next().await.unwrap().unwrap() == message);
                    }
                };
                tokio::join!(send, receive);
            });
        }

        #[test]
        fn any_bytes_end_a_link_at_worst(bytes in prop::collection::vec(prop_oneof![Just(0), 0..8u8, any::<u8>()], 0..200)) {
            tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
                let stream = tokio::io::join(io::Cursor::new(bytes), tokio::io::sink());
                let link = Link::start(stream, Side::Host, |_, _| {});
                link.closed().await;
                assert!(link.slots.lock().is_empty());
            });
        }
    }
}
