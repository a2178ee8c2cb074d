//! What `scripts/fuzz` runs: both ends of the protocol, each given any bytes by the other.

/// The input is a stream, in which [`EPOCH`] stands for the connection's.
pub mod frames {
    use std::sync::Arc;

    use bytes::{BufMut, Bytes};
    use serde_json::json;
    use tokio::io::{self, AsyncReadExt, AsyncWriteExt};

    use crate::frame::{Decoder, Frame, Kind, to_json};
    use crate::idleness::{Look, Report};
    use crate::message::{Fault, FaultKind, Handle, Read, Request, Watch};
    use crate::{Answer, Client, Handler, Link, Server};

    const EPOCH: [u8; 8] = [0xee; 8];

    pub fn run(stream: &[u8]) {
        let whole = decode(stream, usize::MAX);
        for frame in &whole {
            let mut bytes = Vec::new();
            frame.encode(&mut bytes);
            assert!(stream.windows(bytes.len()).any(|it| it == bytes), "{frame:?} was never sent");
        }
        assert_eq!(decode(stream, 7), whole, "it matters how the stream was split");

        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
        runtime.expect("a runtime needs only memory").block_on(async {
            give_to_a_host(stream).await;
            let _ = Server::new(Arc::new(Echo)).serve(stream, io::sink()).await;
        });
    }

    pub fn seeds() -> Vec<Vec<u8>> {
        let greeting = to_json(&json!({"version": 1, "session": 5}));
        let read = Request::Read(Read { handle: Handle(1), offset: 0, len: 4 });
        let of_an_agent = [
            (Kind::Welcome, 0, greeting.clone()),
            (Kind::Reply, 1, to_json(&Report::default())),
            (Kind::Fault, 2, to_json(&Fault::new(FaultKind::Other, "no"))),
            (Kind::Reply, 3, to_json(&())),
        ];
        let of_a_host = [(Kind::Hello, 0, greeting), (Kind::Request, 1, to_json(&read))];
        let encode = |frames: &[(Kind, u64, Bytes)]| {
            let (epoch, mut stream) = (u64::from_le_bytes(EPOCH), Vec::new());
            for (kind, id, header) in frames.iter().cloned() {
                Frame::new(epoch, kind, id, header, "data".into()).encode(&mut stream);
            }
            stream
        };
        vec![encode(&of_an_agent), encode(&of_a_host)]
    }

    pub(crate) fn decode(stream: &[u8], step: usize) -> Vec<Frame> {
        let (mut decoder, mut frames) = (Decoder::default(), Vec::new());
        for piece in stream.chunks(step) {
            decoder.buffer().put_slice(piece);
            while let Some(next) = decoder.decode().transpose() {
                frames.extend(next);
            }
        }
        frames
    }

    /// Whatever the agent says before it hangs up, the link ends and every call gets an outcome.
    async fn give_to_a_host(stream: &[u8]) {
        let client = Client::default();
        let look = client.send(Look::default(), Bytes::new());
        let watch = client.send(Watch { id: "exe".into(), from: 0 }, Bytes::new());
        let read = client.send(Read { handle: Handle(1), offset: 0, len: 4 }, Bytes::new());

        let (near, mut far) = io::duplex(1 << 20);
        let agent = async {
            let (mut opening, mut stream) = ([0; 12], stream.to_vec());
            far.read_exact(&mut opening).await?;
            while let Some(at) = stream.windows(8).position(|it| it == EPOCH) {
                stream[at..at + 8].copy_from_slice(&opening[4..]);
            }
            far.write_all(&stream).await?;
            far.shutdown().await
        };
        let host = async { Some(Link::open(&client, near).await.ok()?.run().await) };
        let _ = tokio::join!(host, agent);
        client.close();
        let _ = tokio::join!(look, watch, read);
    }

    struct Echo;

    impl Handler for Echo {
        async fn handle(self: Arc<Self>, request: Request, data: Bytes) -> Result<Answer, Fault> {
            Ok(Answer::with_data(&request, data))
        }

        fn new_session(&self) {}
    }

    #[test]
    fn each_seed_is_whole_frames_and_passes() {
        seeds().iter().for_each(|seed| run(seed));
        assert!(seeds().iter().map(|seed| decode(seed, 1).len()).eq([4, 2]));
    }
}
