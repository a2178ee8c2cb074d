//! A network between the store and PostgreSQL, which can fail.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use glac_testkit::Postgres;
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

pub struct Relay {
    pub url: String,
    /// While this is set, all that is sent is held up, and no connection is closed.
    pub is_silent: watch::Sender<bool>,
    /// Set this to have the next commit arrive, and its connection break before the answer.
    pub cuts_commit: AtomicBool,
    /// Set this to have silence fall on the next commit, before it arrives.
    pub holds_commit: AtomicBool,
    /// How many times a client has sent something.
    pub requests: AtomicUsize,
}

impl Relay {
    /// To a new database of the shared server.
    pub async fn new() -> (Arc<Self>, String) {
        let (direct, server) = (Postgres::shared().fresh_url(), Postgres::shared().address());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = direct.replace(&server.to_string(), &listener.local_addr().unwrap().to_string());
        let (is_silent, cuts_commit, holds_commit, requests) = Default::default();
        let relay = Arc::new(Self { url, is_silent, cuts_commit, holds_commit, requests });
        let serving = relay.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(serving.clone().carry(client, server));
            }
        });
        (relay, direct)
    }

    async fn carry(self: Arc<Self>, mut client: TcpStream, server: SocketAddr) -> io::Result<()> {
        let mut server = TcpStream::connect(server).await?;
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        loop {
            let (mut up, mut down) = (Vec::with_capacity(1 << 16), Vec::with_capacity(1 << 16));
            let read = tokio::select! {
                read = client.read_buf(&mut up) => read,
                read = server.read_buf(&mut down) => read,
            };
            let is_commit = up.ends_with(b"COMMIT\0");
            if is_commit && self.holds_commit.swap(false, SeqCst) {
                self.is_silent.send_replace(true);
            }
            let _ = self.is_silent.subscribe().wait_for(|is_silent| !is_silent).await;
            if read? == 0 {
                return Ok(());
            }
            self.requests.fetch_add(usize::from(!up.is_empty()), SeqCst);
            server.write_all(&up).await?;
            if is_commit && self.cuts_commit.swap(false, SeqCst) {
                return server.read_u8().await.map(drop);
            }
            client.write_all(&down).await?;
        }
    }
}
