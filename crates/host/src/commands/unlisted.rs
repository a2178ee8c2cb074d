//! Commands of the platform's own, of which the host keeps no record.

use bytes::Bytes;
use glac_image::ImageConfig;
use glac_protocol::message::{Exit, Forget, Watch};
use glac_protocol::{CallError, Client};
use glac_types::{CommandRequest, ExecId};

use super::to_spawn;

const KEPT_BYTES: usize = 200;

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
    spawned.await?;
    loop {
        let (progress, data) = next.await?;
        output.extend_from_slice(&data);
        output.drain(..output.len().saturating_sub(KEPT_BYTES));
        if let Some(exit) = progress.exit {
            client.call(Forget { id }).await?;
            return Ok((exit, String::from_utf8_lossy(&output).into_owned()));
        }
        from = progress.offset.saturating_add(data.len() as u64);
        next = watch(from);
    }
}
