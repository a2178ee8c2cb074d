//! Calls that carry connections into a guest.

use futures_util::{StreamExt, TryStreamExt};
use glac_host::{Ports, Running};
use glac_types::{Error, ErrorCode, SandboxId};
use tokio::io::AsyncWriteExt;
use tokio_util::io::{ReaderStream, StreamReader};

use super::Station;
use crate::calls::{Body, Flow, Hold, Raw};

const PIECE: usize = 64 << 10;

impl Station {
    pub(crate) async fn connect(
        &self,
        id: SandboxId,
        to: Option<String>,
        port: u16,
        body: Body,
    ) -> Result<Flow<(), Raw>, Error> {
        let closed = |error: std::io::Error| Error::new(ErrorCode::PortClosed, error.to_string());
        let running = self.attend(&id).await?.running().await?;
        let ports = running.ports().clone();
        let stream = match to {
            Some(to) => ports.connect_from_within(&to, port).await.map_err(closed)?,
            None => ports.connect(port).await?,
        };
        let ((reader, mut writer), watched) = (stream.into_split(), ports.clone());
        // Either way may end before the other.
        tokio::spawn(async move {
            let mut body = StreamReader::new(body);
            tokio::select! {
                _ = tokio::io::copy_buf(&mut body, &mut writer) => drop(writer.shutdown().await),
                () = watched.gone() => {}
            }
        });
        let pieces = ReaderStream::with_capacity(reader, PIECE).map_ok(Raw).map_err(closed);
        Ok(Flow::new((), pieces.take_until(async move { ports.gone().await })))
    }

    pub(crate) async fn tunnel(
        &self,
        id: SandboxId,
        port: u16,
        mut body: Body,
    ) -> Result<(), Error> {
        let tunnel = self.attend(&id).await?.running().await?.ports().tunnel(port);
        let carry = async {
            while let Some(Ok(_)) = body.next().await {
                tunnel.carried();
            }
        };
        tokio::select! {
            () = carry => {}
            () = tunnel.expired() => {}
        }
        Ok(())
    }

    /// Those of an instance that is held running, for a caller in this process.
    pub(crate) fn ports_of(&self, running: Hold) -> Result<Ports, Error> {
        Ok(self.held::<Running>(running)?.ports().clone())
    }
}
