//! A spare: a whole instance, made ahead of the sandbox that it will be.
//!
//! It has that sandbox's id already, so its identity, its disk and its record are all in place.
//! Handing it out is letting it run.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Context;
use glac_net::Policy;
use glac_types::{CommandLine, CommandRequest, SandboxId, TemplateId};
use glac_vmm::Priority;

use crate::commands::run_unlisted;
use crate::guest::{self, Guest, PATIENCE};
use crate::identity::Identity;
use crate::images::RootImage;
use crate::instance::keep_disk;
use crate::layout::ids_in;
use crate::shared::Shared;
use crate::stored;
use crate::templates::{Recipe, Templates};
use crate::warming::{TIME_IN_A_SPARE, has_warming, warm};

const REHEARSAL_TIMEOUT_MS: u64 = 10_000;

/// What the spares of one pool are made from.
#[derive(Debug)]
pub struct Stock {
    pub template: TemplateId,
    pub recipe: Recipe,
    pub image: Arc<RootImage>,
}

#[derive(Debug)]
pub struct Spare {
    pub id: SandboxId,
    pub stock: Arc<Stock>,
    pub identity: Identity,
    /// Paused.
    pub guest: Guest,
}

impl Spare {
    /// On failure the caller erases the instance.
    pub(super) async fn make(
        host: &Shared,
        id: SandboxId,
        stock: Arc<Stock>,
    ) -> anyhow::Result<Self> {
        host.layout.check_room()?;
        fs_err::write(host.layout.spare_mark(&id), "")?;
        stored::sync(&host.layout.spares()).await?;
        let template =
            Templates::open(host, &stock.template).await?.context("its template has gone")?;
        let place = stock.recipe.place(host, id.as_str());
        let mut guest =
            host.copy(&id, &template.original, stock.recipe.limits, Priority::Background).await?;
        drop(template);

        let identity = stock.recipe.identity(id.as_str());
        identity.clone().give(&mut guest, place.addresses()).await?;
        rehearse(&mut guest, &stock.image).await?;
        if has_warming(&mut guest).await? {
            // If that fails, the spare is only as cold as any copy of its template.
            warm(&mut guest, &stock.image.config, TIME_IN_A_SPARE).await?;
        }
        guest.vm.pause().await?;
        if stock.recipe.startup.is_none() {
            // Now that it stands still it can have the usual rules, which saves most sandboxes a wait.
            place.want(0, Policy::default());
            place.enforce().await?;
        }
        guest.spare_cpu = guest.vm.probe().cpu_time().unwrap_or_default();
        guest.vm.set_priority(Priority::Normal)?;
        keep_disk(host, &id, stock.image.clone()).await?;
        Ok(Self { id, stock, identity, guest })
    }

    /// Removes the spares of an earlier server, but for those that it had made `sandboxes` of.
    pub async fn sweep(host: &Shared, sandboxes: &HashSet<SandboxId>) -> anyhow::Result<()> {
        for id in ids_in(&host.layout.spares())? {
            if sandboxes.contains(&id) {
                stored::remove_file(&host.layout.spare_mark(&id))?;
            } else {
                host.erase(&id).await?;
            }
        }
        Ok(())
    }
}

/// Goes through what a first call does, so that its pages are in and, under emulation, its code is
/// translated. An image without these programs has the attempt to show for it.
async fn rehearse(guest: &mut Guest, image: &RootImage) -> anyhow::Result<()> {
    let client = guest.agent().client;
    let rehearsal = async {
        for command in [CommandLine::Line(":".into()), CommandLine::Argv(vec!["true".into()])] {
            client.call(guest::now()).await?;
            let (command, timeout_ms) = (Some(command), Some(REHEARSAL_TIMEOUT_MS));
            let request = CommandRequest { command, timeout_ms, ..CommandRequest::default() };
            run_unlisted(&client, &image.config, request).await?;
        }
        Ok(())
    };
    guest.attend(PATIENCE, rehearsal).await
}
