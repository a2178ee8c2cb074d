//! What a server listens on. It is taken first, so that a mistake shows before anything starts.

use std::io::{self, Write};
use std::net::{SocketAddr, TcpListener};
use std::os::unix::net::UnixDatagram;
use std::sync::Arc;

use anyhow::Context;
use glac_gateway::{Listener, Tls};
use tokio::net::TcpStream;

use crate::data_dir::DataDir;
use crate::settings::{Front, Ssh};

/// They outlast any runtime.
pub struct Doors {
    http: TcpListener,
    tls: Option<Arc<Tls>>,
    ssh: Option<TcpListener>,
    /// Tells a client on this machine where the server is.
    url: String,
}

impl Doors {
    pub fn open(front: &Front) -> anyhow::Result<Self> {
        let tls =
            front.tls.clone().map(|(certificate, key)| Tls::load(certificate, key)).transpose()?;
        let http = listen(front.listen, "--listen")?;
        let ssh = match front.ssh {
            Ssh::Off => None,
            Ssh::At(address) => Some(listen(address, "--ssh-listen")?),
            Ssh::IfFree(address) => listen(address, "--ssh-listen")
                .inspect_err(|error| tracing::warn!("there is no SSH gateway: {error:#}"))
                .ok(),
        };
        Ok(Self { url: front.local_url(http.local_addr()?), http, tls: tls.map(Arc::new), ssh })
    }

    pub fn port(&self) -> io::Result<u16> {
        Ok(self.http.local_addr()?.port())
    }

    pub fn http(&self) -> io::Result<Listener> {
        Ok(Listener {
            socket: tokio::net::TcpListener::from_std(self.http.try_clone()?)?,
            tls: self.tls.clone(),
        })
    }

    /// Gives each SSH connection to `welcome`, for as long as this runtime lasts. Says where they come in.
    pub fn take_ssh(
        &self,
        welcome: impl Fn(TcpStream, SocketAddr) + Send + 'static,
    ) -> io::Result<Option<SocketAddr>> {
        let Some(listener) = &self.ssh else { return Ok(None) };
        let socket = tokio::net::TcpListener::from_std(listener.try_clone()?)?;
        tokio::spawn(async move {
            loop {
                let (stream, from) = glac_gateway::accept(&socket).await;
                welcome(stream, from);
            }
        });
        listener.local_addr().map(Some)
    }

    pub fn announce(&self, dir: &DataDir) -> io::Result<()> {
        let url = format!("{}\n", self.url);
        if fs_err::read_to_string(dir.url()).ok().as_deref() != Some(&url) {
            fs_err::write(dir.url(), &url)?;
        }
        tracing::info!("listening on {}", self.url);
        // This line is the sign of readiness, for scripts and for `--detach`.
        let _ = io::stdout().write_all(url.as_bytes());
        // And this for systemd, so that `systemctl start` and `apt install` wait for it.
        if let Some(manager) = std::env::var_os("NOTIFY_SOCKET")
            && let Err(error) = UnixDatagram::unbound()?.send_to(b"READY=1", manager)
        {
            tracing::warn!("telling systemd that the server is ready: {error}");
        }
        Ok(())
    }
}

fn listen(address: SocketAddr, flag: &str) -> anyhow::Result<TcpListener> {
    let listener = TcpListener::bind(address);
    let listener =
        listener.with_context(|| format!("listening on {address}; choose another {flag}"))?;
    // The standard library's backlog of 128 is too short for a crowd at a link.
    rustix::net::listen(&listener, 4096)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}
