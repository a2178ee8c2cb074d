//! Building an image by steps.
//!
//! [`plan`] works out, with no I/O, the tasks that change a disk and a name for the disk that each
//! leaves. Those disks are the [`cache`], so a build begins after the last one that it finds there.
//! The rest are carried out in a [`workshop`].

mod cache;
mod plan;
mod uploads;
mod workshop;

use std::sync::Arc;

use glac_net::Policy;
use glac_types::{Limits, ProjectId, Step};
use serde::{Deserialize, Serialize};

use self::plan::{Chain, Plan};
use self::workshop::Workshop;
use crate::error::Failure;
use crate::host::Host;
use crate::images::RootImage;
use crate::shared::Shared;

/// All that a built image is made of.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Blueprint {
    pub project: ProjectId,
    /// Of the guests that run its steps.
    pub limits: Limits,
    pub policy: Policy,
    /// Builds share a cache only if they have the same.
    pub salt: String,
    /// The last is the image, and the others are there to be copied from.
    pub sections: Vec<Section>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Section {
    pub name: Option<String>,
    pub base: RootImage,
    pub steps: Vec<Step>,
}

/// Is given a build's headings and its steps' output.
type Log<'a> = &'a (dyn Fn(Entry) + Sync);

#[derive(Debug, Clone, Copy)]
pub enum Entry<'a> {
    Heading(&'a str),
    Output(&'a [u8]),
}

impl Blueprint {
    /// That of the image which it gives.
    pub fn digest(&self) -> String {
        Plan::of(self).image.digest
    }
}

impl Host {
    /// Dropping the future gives the build up. The steps that it has finished stay in the cache.
    pub async fn build_image(&self, it: &Blueprint, log: Log<'_>) -> Result<RootImage, Failure> {
        build(&self.shared, it, log).await.map_err(|error| {
            if !error.is::<Failure>() {
                tracing::warn!(project = %it.project, "a build has failed: {error:#}");
            }
            Failure::of(&error)
        })
    }
}

pub(crate) async fn evict_unused(host: &Shared) -> anyhow::Result<()> {
    uploads::evict_unused(host)?;
    cache::evict_unused(host).await
}

async fn build(host: &Arc<Shared>, it: &Blueprint, log: Log<'_>) -> anyhow::Result<RootImage> {
    let Plan { chains, mut image } = Plan::of(it);
    let mut last = None;
    for chain in &chains {
        last = Some((chain.disk(), build_chain(host, it, chain, log).await?));
    }
    let (disk, size_bytes) = last.expect("a blueprint has a section");
    // Steps that have been run again may have left other files, and an image never changes.
    if !host.disks.has_snapshot(&image.snapshot).await? {
        cache::copy(host, disk, &image.snapshot).await?;
    }
    image.size_bytes = size_bytes;
    Ok(image)
}

/// Gives the bytes in use on its disk.
async fn build_chain(
    host: &Arc<Shared>,
    blueprint: &Blueprint,
    chain @ Chain { base, links, .. }: &Chain,
    log: Log<'_>,
) -> anyhow::Result<u64> {
    let (mut done, mut disk, mut size_bytes) = (0, &base.snapshot, base.size_bytes);
    for (index, link) in links.iter().enumerate() {
        if let Some(size) = cache::find(host, &link.disk).await? {
            (done, disk, size_bytes) = (index + 1, &link.disk, size);
        }
    }
    let (cached, to_do) = links.split_at(done);
    cached.iter().for_each(|link| log(Entry::Heading(&format!("{} (cached)", link.title))));
    let mut workshop = None;
    for link in to_do {
        log(Entry::Heading(&link.title));
        let workshop = match &mut workshop {
            Some(workshop) => workshop,
            None => workshop.insert(Workshop::open(host, blueprint, disk).await?),
        };
        workshop.carry_out(link, chain.env_at(link), log).await?;
        size_bytes = workshop.keep(&link.disk).await?;
    }
    Ok(size_bytes)
}
