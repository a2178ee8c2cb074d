//! One connection from the host to an agent: the handshake, then moving a [`Client`]'s frames.

use std::time::Duration;

use tokio::io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::sync::watch;

use crate::client::{Client, random_id};
use crate::frame::{Decoder, Frame, Garbage, Greeting, Kind};
use crate::{MAX_DATA, OLDEST_VERSION, VERSION};

/// How long a greeting may go unanswered before the agent is taken to be inside a torn frame.
const GREETING_PATIENCE: Duration = Duration::from_millis(250);

static FILLER: [u8; MAX_DATA + 4096] = [0; _];

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("the connection to the guest's agent was cut")]
    Cut(#[from] io::Error),
    #[error("the guest's agent sent bytes that are not its protocol")]
    Garbage,
    #[error("the guest's agent speaks protocol {0}, and this build {OLDEST_VERSION} to {VERSION}")]
    Version(u32),
}

impl From<Garbage> for LinkError {
    fn from(_: Garbage) -> Self {
        Self::Garbage
    }
}

#[derive(Debug)]
pub struct Link<S> {
    client: Client,
    incoming: Incoming<S>,
    writer: WriteHalf<S>,
}

impl<S: AsyncRead + AsyncWrite> Link<S> {
    /// Greets the agent until it answers. The caller sets the deadline.
    pub async fn open(client: &Client, stream: S) -> Result<Self, LinkError> {
        let (reader, mut writer) = io::split(stream);
        let epoch = random_id();
        let mut incoming = Incoming { reader, decoder: Decoder::default(), epoch };
        let greeting = Greeting { version: VERSION, session: client.shared.session };

        let (welcomed, waiting) = watch::channel(false);
        let listen = async {
            let welcome = incoming.welcome().await?;
            welcomed.send_replace(true);
            Ok(welcome)
        };
        let hello = Frame::greeting(epoch, Kind::Hello, greeting);
        let (Greeting { version, .. }, ()) =
            tokio::try_join!(listen, greet(&mut writer, &hello, waiting))?;
        if !(OLDEST_VERSION..=VERSION).contains(&version) {
            return Err(LinkError::Version(version));
        }
        Ok(Self { client: client.clone(), incoming, writer })
    }

    /// Carries the client's requests, those unanswered so far first, until the connection fails.
    pub async fn run(self) -> LinkError {
        let Self { client: Client { shared }, mut incoming, mut writer } = self;
        let epoch = incoming.epoch;
        shared.table.lock().rewind();

        let receive = async {
            loop {
                let frame = incoming.next().await?;
                let is_answer = matches!(frame.kind, Kind::Reply | Kind::Fault);
                if !is_answer || !shared.table.lock().answer(frame) {
                    return Err(LinkError::Garbage);
                }
                shared.sendable.notify_one();
            }
        };
        let send = async {
            loop {
                let mut batch = Vec::new();
                while batch.len() < MAX_DATA {
                    let Some(frame) = shared.table.lock().next_frame(epoch) else { break };
                    frame.encode(&mut batch);
                }
                if batch.is_empty() {
                    shared.sendable.notified().await;
                } else {
                    writer.write_all(&batch).await?;
                }
            }
        };
        let Err::<std::convert::Infallible, LinkError>(error) = tokio::select! {
            ended = receive => ended,
            ended = send => ended,
        };
        error
    }
}

/// Sends the greeting, then filler and the greeting again, never stopping inside a frame.
async fn greet(
    writer: &mut (impl AsyncWrite + Unpin),
    hello: &Frame,
    mut welcomed: watch::Receiver<bool>,
) -> Result<(), LinkError> {
    let mut bytes = Vec::new();
    hello.encode(&mut bytes);
    loop {
        writer.write_all(&bytes).await?;
        let pad = async {
            tokio::time::sleep(GREETING_PATIENCE).await;
            writer.write_all(&FILLER).await
        };
        tokio::select! {
            _ = welcomed.changed() => return Ok(()),
            padded = pad => padded?,
        }
    }
}

#[derive(Debug)]
struct Incoming<S> {
    reader: ReadHalf<S>,
    decoder: Decoder,
    epoch: u64,
}

impl<S: AsyncRead> Incoming<S> {
    async fn welcome(&mut self) -> Result<Greeting, LinkError> {
        while !self.decoder.seek(self.epoch) {
            self.fill().await?;
        }
        let frame = self.next().await?;
        let greeting = serde_json::from_slice(&frame.header).ok();
        greeting.filter(|_| frame.kind == Kind::Welcome).ok_or(LinkError::Garbage)
    }

    async fn next(&mut self) -> Result<Frame, LinkError> {
        while self.decoder.is_at(self.epoch) {
            match self.decoder.decode()? {
                Some(frame) => return Ok(frame),
                None => self.fill().await?,
            }
        }
        Err(LinkError::Garbage)
    }

    async fn fill(&mut self) -> io::Result<()> {
        match self.reader.read_buf(self.decoder.buffer()).await? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }
}
