//! Starting a machine's service, and waiting until it is ready.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use glac_image::ImageConfig;
use glac_protocol::message::Probe;
use glac_protocol::{CallError, Client};
use glac_types::{CommandLine, CommandRequest, Error, ExecId, FailureCode, Launch, Ready};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use crate::commands::{Command, CommandSpec, Commands, run_unlisted};
use crate::error::Failure;
use crate::guest::{Guest, PATIENCE};

/// How long a service that has no `ready` must last to count as ready.
const SETTLING: Duration = Duration::from_secs(1);

const ASK_EVERY: Duration = Duration::from_millis(100);
const OUTPUT_IN_FAILURE: usize = 2000;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Service {
    /// Absent: the image's `ENTRYPOINT` and `CMD`, as its `USER`.
    pub command: Option<CommandLine>,
    /// With this, even `command` is run as the image's `USER`.
    pub launch: Option<Launch>,
    pub ready: Option<Ready>,
    /// All but the image's variables, or why they cannot be had.
    pub env: Result<BTreeMap<String, String>, Error>,
}

impl Service {
    /// Returns once it is ready. What is the service's own fault is a [`Failure`].
    pub(crate) async fn start(
        &self,
        guest: &mut Guest,
        commands: &Arc<Commands>,
        image: &ImageConfig,
    ) -> anyhow::Result<()> {
        let (agent, request) = (guest.agent(), self.request(image)?);
        let work = async {
            let (id, client) = (ExecId::random(), agent.client.clone());
            let spec =
                CommandSpec { id, request: request.clone(), request_hash: None, is_service: true };
            let service = commands.start(agent, image, spec).await;
            let service = service
                .map_err(|error| Failure::to_start(format!("the service cannot start: {error}")))?;
            tokio::select! {
                biased;
                failure = exit_of(&service) => Err(failure.into()),
                outcome = self.until_ready(&client, image, &request) => {
                    outcome.map_err(|failure| with_output(failure, &service).into())
                }
            }
        };
        guest.attend(self.ready.as_ref().map_or(SETTLING, Ready::timeout) + PATIENCE, work).await
    }

    pub(crate) fn request(&self, image: &ImageConfig) -> Result<CommandRequest, Failure> {
        let Launch { args, user, workdir: cwd } = self.launch.clone().unwrap_or_default();
        let own = [&image.entrypoint[..], args.as_ref().unwrap_or(&image.cmd)].concat();
        let command = match self.command.clone() {
            Some(CommandLine::Argv(argv)) => {
                CommandLine::Argv([argv, args.unwrap_or_default()].concat())
            }
            Some(line) => line,
            None if own.is_empty() => {
                let field = if self.launch.is_some() { "command" } else { "start_command" };
                let message =
                    format!("the image has no ENTRYPOINT or CMD to start; give `{field}`");
                return Err(Failure { code: FailureCode::InvalidImage, message });
            }
            None => CommandLine::Argv(own),
        };
        let is_roots = self.command.is_some() && self.launch.is_none();
        let user = user.or_else(|| image.user.clone()).filter(|_| !is_roots);
        let env = self.env.clone().map_err(Failure::to_start)?;
        Ok(CommandRequest { command: Some(command), user, cwd, env, ..CommandRequest::default() })
    }

    async fn until_ready(
        &self,
        client: &Client,
        image: &ImageConfig,
        service: &CommandRequest,
    ) -> Result<(), Failure> {
        let Some(ready) = &self.ready else {
            sleep(SETTLING).await;
            return Ok(());
        };
        let mut why_not = "the first check had not ended".to_owned();
        let asking = async {
            while let Some(objection) = objection(client, image, service, ready).await {
                why_not = objection;
                sleep(ASK_EVERY).await;
            }
        };
        timeout(ready.timeout(), asking).await.map_err(|_| {
            why_not.truncate(why_not.floor_char_boundary(OUTPUT_IN_FAILURE));
            let millis = ready.timeout().as_millis();
            let message = format!("the service was not ready after {millis} ms: {why_not}");
            Failure { code: FailureCode::ReadyTimeout, message }
        })
    }
}

/// Waits for a service to end, which it was not meant to.
pub async fn exit_of(service: &Command) -> Failure {
    let how = match service.exited().await.map(|exit| exit.code) {
        Some(0) => "exited with 0 while it was starting, and must stay in the foreground".into(),
        Some(code) => format!("exited with {code} while it was starting"),
        None => "was lost while it was starting".into(),
    };
    with_output(Failure::to_start(format!("the service {how}")), service)
}

/// Why the service is not ready, if it is not.
async fn objection(
    client: &Client,
    image: &ImageConfig,
    service: &CommandRequest,
    ready: &Ready,
) -> Option<String> {
    let asked = async {
        if let Some(port) = ready.port {
            return client.call(Probe { port, path: ready.path.clone() }).await.map(|()| None);
        }
        let check = CommandRequest { command: ready.command.clone(), ..service.clone() };
        let (exit, output) = run_unlisted(client, image, check).await?;
        Ok::<_, CallError>((exit.code != 0).then(|| match output.trim() {
            "" => format!("`ready.command` exits with {}", exit.code),
            output => format!("`ready.command` exits with {} and says {output:?}", exit.code),
        }))
    };
    asked.await.unwrap_or_else(|error| Some(error.to_string()))
}

fn with_output(failure: Failure, service: &Command) -> Failure {
    failure.with_output(&service.last_output(OUTPUT_IN_FAILURE))
}
