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

pub const TIME_IN_A_TEMPLATE: Duration = Duration::from_secs(600);
/// Every project's pools wait meanwhile.
pub const TIME_IN_A_SPARE: Duration = Duration::from_secs(10);

pub async fn has_warming(guest: &mut Guest) -> anyhow::Result<bool> {
    let client = guest.agent().client;
    let place = Place { path: PROGRAM.into(), user: None, workdir: None };
    let look = async {
        match client.call(Stat { place }).await {
            Err(CallError::Fault(_)) => Ok(false),
            found => Ok(found.map(|_| true)?),
        }
    };
    guest.attend(PATIENCE, look).await
}

/// Gives the program's own failure, if it has one.
pub async fn warm(
    guest: &mut Guest,
    image: &ImageConfig,
    time: Duration,
) -> anyhow::Result<Option<Failure>> {
    let client = guest.agent().client;
    let command = Some(CommandLine::Argv(vec![PROGRAM.into()]));
    let timeout_ms = Some(time.as_millis() as u64);
    let request = CommandRequest { command, timeout_ms, ..CommandRequest::default() };
    let run = async { Ok(run_unlisted(&client, image, request).await?) };
    let (exit, output) = guest.attend(time + PATIENCE, run).await?;
    let how = match exit.code {
        0 => return Ok(None),
        _ if exit.timed_out => format!("had not ended after {} s", time.as_secs()),
        code => format!("exited with {code}"),
    };
    Ok(Some(Failure::to_start(format!("the image's {PROGRAM} {how}")).with_output(&output)))
}
