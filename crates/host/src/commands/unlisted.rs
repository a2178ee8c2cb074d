//! Commands of the platform's own, of which the host keeps no record.

use bytes::Bytes;
use glac_image::ImageConfig;
use glac_protocol::message::{Exit, Forget, HangUp, Watch};
use glac_protocol::{CallError, Client};
use glac_types::{CommandRequest, ExecId};

use super::to_spawn;

const KEPT_BYTES: usize = 200;

/// Dropping it has the guest let go of the command, which nobody else would ever ask after.
struct Unfinished<'a> {
    client: &'a Client,
    id: Option<String>,
}

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        drop(self.id.take().map(|id| self.client.send(HangUp { id }, Bytes::new())));
    }
}

/// Runs one to its end, and gives that with the last of its output.
pub async fn run_unlisted(
    client: &Client,
    image: &ImageConfig,
    request: CommandRequest,
) -> Result<(Exit, String), CallError> {
    let spawn = to_spawn(&ExecId::random(), image, request, false);
    let (id, mut from, mut output) = (spawn.id.clone(), 0, Vec::new());
    let watch = |from| client.send(Watch { id: id.clone(), from }, Bytes::new());
    let (spawned, mut next) = (client.send(spawn, Bytes::new()), watch(from));
    let mut unfinished = Unfinished { client, id: Some(id.clone()) };
    spawned.await?;
    loop {
        let (progress, data) = next.await?;
        output.extend_from_slice(&data);
        output.drain(..output.len().saturating_sub(KEPT_BYTES));
        if let Some(exit) = progress.exit {
            unfinished.id = None;
            client.call(Forget { id }).await?;
            return Ok((exit, String::from_utf8_lossy(&output).into_owned()));
        }
        from = progress.offset.saturating_add(data.len() as u64);
        next = watch(from);
    }
}
