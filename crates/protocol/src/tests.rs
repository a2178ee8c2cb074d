//! A client and a server together, over streams that misbehave.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use parking_lot::Mutex;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokio::io::{self, AsyncReadExt, AsyncWriteExt, DuplexStream};

use crate::frame::{Decoder, Frame, Greeting, Kind};
use crate::message::{Fault, Forget, Handle, HangUp, Read, Request, Watch, Write};
use crate::{Answer, CallError, Client, Handler, Link, LinkError, MAX_DATA, Server, VERSION};

pub fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

/// Notes each write and echoes its data. A watch or a hang-up never ends.
#[derive(Default)]
struct Recorder {
    writes: Mutex<Vec<u64>>,
    sessions: AtomicUsize,
    /// The data of the answers to writes.
    echoes: Mutex<Vec<Bytes>>,
}

impl Handler for Recorder {
    async fn handle(self: Arc<Self>, request: Request, mut data: Bytes) -> Result<Answer, Fault> {
        match request {
            Request::Write(write) => {
                self.writes.lock().push(write.offset);
                let echo = Bytes::copy_from_slice(&data);
                self.echoes.lock().push(echo.clone());
                data = echo;
            }
            Request::Watch(_) | Request::HangUp(_) => std::future::pending().await,
            _ => {}
        }
        tokio::task::yield_now().await;
        Ok(Answer::with_data(&(), data))
    }

    fn new_session(&self) {
        self.sessions.fetch_add(1, Ordering::Relaxed);
    }
}

/// An agent behind one endless stream, like a serial port.
fn agent() -> (Arc<Recorder>, DuplexStream) {
    let recorder = Arc::new(Recorder::default());
    let server = Server::new(recorder.clone());
    let (host, guest) = io::duplex(4096);
    let (reader, writer) = io::split(guest);
    tokio::spawn(async move { server.serve(reader, writer).await });
    (recorder, host)
}

/// One connection through the port, cut after so many bytes either way.
async fn connect(client: &Client, port: &mut DuplexStream, (up, down): (u64, u64)) {
    let (near, far) = io::duplex(4096);
    let (from_host, mut to_host) = io::split(far);
    let (from_guest, mut to_guest) = io::split(port);
    let (mut from_host, mut from_guest) = (from_host.take(up), from_guest.take(down));
    tokio::select! {
        biased;
        _ = async { Link::open(client, near).await.unwrap().run().await } => panic!("link failed"),
        _ = io::copy(&mut from_host, &mut to_guest) => {}
        _ = io::copy(&mut from_guest, &mut to_host) => {}
    }
}

const UNCUT: (u64, u64) = (u64::MAX, u64::MAX);

async fn connected<T>(
    client: &Client,
    port: &mut DuplexStream,
    work: impl Future<Output = T>,
) -> T {
    tokio::select! {
        () = connect(client, port, UNCUT) => panic!("the connection ended"),
        result = work => result,
    }
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn each_request_runs_once_and_is_answered_wherever_the_stream_is_cut(
        sizes in vec(0..3000usize, 1..20),
        cuts in vec((0..9000u64, 0..9000u64), 0..6),
    ) {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_time().start_paused(true).build().unwrap().block_on(async {
            let (recorder, mut port) = agent();
            let client = Client::default();
            let calls = (0..).zip(&sizes).map(|(offset, size)| {
                let data = Bytes::from(vec![offset as u8; *size]);
                (client.send(Write { handle: Handle(1), offset }, data.clone()), data)
            });
            let calls: Vec<_> = calls.collect();
            for cut in cuts {
                let limit = std::time::Duration::from_secs(5);
                let _ = tokio::time::timeout(limit, connect(&client, &mut port, cut)).await;
            }
            connected(&client, &mut port, async {
                for (pending, data) in calls {
                    assert_eq!(pending.await.unwrap().1, data);
                }
            })
            .await;
            let mut writes = recorder.writes.lock().clone();
            writes.sort_unstable();
            assert_eq!(writes, (0..sizes.len() as u64).collect::<Vec<_>>());
            assert_eq!(recorder.sessions.load(Ordering::Relaxed), 1);
        });
    }
}

#[tokio::test]
async fn a_small_request_overtakes_transfers_and_is_not_held_up_by_a_waiting_one() {
    let (recorder, mut port) = agent();
    let client = Client::default();
    let _watch = client.send(Watch { id: "quiet".into(), from: 0 }, Bytes::new());
    for offset in 0..32 {
        drop(client.send(Write { handle: Handle(1), offset }, vec![0; MAX_DATA].into()));
    }
    connected(&client, &mut port, client.call(Forget { id: "x".into() })).await.unwrap();
    assert!(recorder.writes.lock().len() <= 8);
}

#[tokio::test]
async fn an_answer_that_has_arrived_is_not_kept_behind_a_request_that_hangs() {
    let (recorder, mut port) = agent();
    let (client, handle) = (Client::default(), Handle(1));
    let _hung = client.send(HangUp { id: "stuck".into() }, Bytes::new());
    let calls = async {
        for offset in 0..10 {
            client.send(Write { handle, offset }, vec![0; 100].into()).await.unwrap();
        }
        client.call(Read { handle, offset: 0, len: 0 }).await.unwrap();
    };
    connected(&client, &mut port, calls).await;
    assert_eq!(recorder.echoes.lock().iter().filter(|echo| echo.is_unique()).count(), 10);
}

#[tokio::test]
async fn a_new_session_may_use_the_ids_of_the_last() {
    let (recorder, mut port) = agent();
    for offset in [1, 2] {
        let client = Client::default();
        let call = client.call(Write { handle: Handle(1), offset });
        connected(&client, &mut port, call).await.unwrap();
    }
    assert_eq!(*recorder.writes.lock(), [1, 2]);
    assert_eq!(recorder.sessions.load(Ordering::Relaxed), 2);
}

#[tokio::test]
async fn closing_fails_waiting_and_later_calls() {
    let client = Client::default();
    let waiting = client.send(Forget { id: "a".into() }, Bytes::new());
    client.close();
    assert!(matches!(waiting.await, Err(CallError::Closed)));
    assert!(matches!(client.call(Forget { id: "b".into() }).await, Err(CallError::Closed)));
}

/// Runs a link against an agent that welcomes it with `version` and then sends `after`.
async fn against(client: &Client, version: u32, after: fn(u64) -> Vec<u8>) -> LinkError {
    let (near, mut far) = io::duplex(1 << 20);
    let fake = async {
        let mut decoder = Decoder::default();
        far.read_buf(decoder.buffer()).await.unwrap();
        let epoch = decoder.decode().unwrap().unwrap().epoch;
        let mut bytes = Vec::new();
        Frame::greeting(epoch, Kind::Welcome, Greeting { version, session: 0 }).encode(&mut bytes);
        far.write_all(&[bytes, after(epoch)].concat()).await.unwrap();
    };
    let link = async {
        match Link::open(client, near).await {
            Ok(link) => link.run().await,
            Err(error) => error,
        }
    };
    tokio::join!(link, fake).0
}

fn reply(epoch: u64, id: u64, header: &'static str) -> Vec<u8> {
    let mut bytes = Vec::new();
    Frame::new(epoch, Kind::Reply, id, header.into(), Bytes::new()).encode(&mut bytes);
    bytes
}

#[tokio::test]
async fn an_agent_of_an_unknown_version_is_refused() {
    let error = against(&Client::default(), VERSION + 1, |_| Vec::new()).await;
    assert!(matches!(error, LinkError::Version(version) if version == VERSION + 1));
}

#[tokio::test]
async fn garbage_and_unasked_answers_end_the_link() {
    let client = Client::default();
    assert!(matches!(against(&client, VERSION, |_| vec![0xa5; 100]).await, LinkError::Garbage));
    let unasked = against(&client, VERSION, |epoch| reply(epoch, 9, "null")).await;
    assert!(matches!(unasked, LinkError::Garbage));
}

#[tokio::test]
async fn an_answer_of_the_wrong_shape_fails_only_its_call() {
    let client = Client::default();
    let wrong = client.send(Forget { id: "a".into() }, Bytes::new());
    let right = client.send(Forget { id: "b".into() }, Bytes::new());
    let answers = |epoch| [reply(epoch, 1, "[1,"), reply(epoch, 2, "null"), vec![1; 99]].concat();
    against(&client, VERSION, answers).await;
    assert!(matches!(wrong.await, Err(CallError::Garbage)));
    assert!(right.await.is_ok());
}
