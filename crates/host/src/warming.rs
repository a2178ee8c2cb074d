//! An image's own part in warming: a program that runs in its templates and their spares, so that
//! what it starts is up, and what it touches is in memory, before a sandbox is handed out.

use std::time::Duration;

use glac_image::ImageConfig;
use glac_protocol::CallError;
use glac_protocol::message::{Place, Stat};
use glac_types::{CommandLine, CommandRequest};

use crate::commands::run_unlisted;
use crate::error::Failure;
use crate::guest::{Guest, PATIENCE};

const PROGRAM: &str = "/etc/glac/warm";
const TIMEOUT: Duration = Duration::from_secs(600);

/// Tells whether the image has such a program.
pub async fn warm(guest: &mut Guest, image: &ImageConfig) -> anyhow::Result<bool> {
    let client = guest.agent().client;
    let warming = async {
        let place = Place { path: PROGRAM.into(), user: None, workdir: None };
        match client.call(Stat { place }).await {
            Err(CallError::Fault(_)) => return Ok(false),
            found => found?,
        };
        let command = Some(CommandLine::Argv(vec![PROGRAM.into()]));
        let timeout_ms = Some(TIMEOUT.as_millis() as u64);
        let request = CommandRequest { command, timeout_ms, ..CommandRequest::default() };
        let (exit, output) = run_unlisted(&client, image, request).await?;
        let how = match exit.code {
            0 => return Ok(true),
            _ if exit.timed_out => format!("had not ended after {} s", TIMEOUT.as_secs()),
            code => format!("exited with {code}"),
        };
        Err(Failure::to_start(format!("the image's {PROGRAM} {how}")).with_output(&output).into())
    };
    guest.attend(TIMEOUT + PATIENCE, warming).await
}
