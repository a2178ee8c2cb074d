//! Templates: an image booted once and captured, for instances to be copied from.
//!
//! An instance holds its own links to a template's memory and disk, so a template can be evicted
//! at any time but the instant that it is being copied.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use glac_protocol::message::Prepare;
use glac_types::{Limits, ProjectId, TemplateId};
use glac_vmm::Purpose;
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedRwLockReadGuard;

use crate::guest::PATIENCE;
use crate::host::Shared;
use crate::images::RootImage;
use crate::layout::{Run, modules_in, names_in};
use crate::locks::Locks;
use crate::stored;

const ABOUT: &str = "template.json";
const BUILDING: &str = "building";

const KEPT_UNUSED_FOR: Duration = Duration::from_secs(7 * 24 * 3600);
const MOST_KEPT: usize = 64;

#[derive(Debug, Default)]
pub struct Templates {
    /// Held for writing to build or evict one, and for reading to copy it.
    locks: Locks,
}

/// A template that stays while this is held.
#[derive(Debug)]
pub struct Template {
    /// Also the name of its disk in the chunk store.
    pub id: TemplateId,
    pub dir: PathBuf,
    _held: OwnedRwLockReadGuard<()>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct About {
    /// The snapshot of the image that it booted.
    pub image: String,
    /// The kernel, agent and VMM that it booted on.
    platform: String,
}

impl Templates {
    /// The template of this configuration, built first if there is none.
    pub async fn get(
        host: &Arc<Shared>,
        project: &ProjectId,
        image: &RootImage,
        limits: Limits,
        on_boot: impl FnOnce(),
    ) -> anyhow::Result<Template> {
        let about = About { image: image.snapshot.clone(), platform: platform(host) };
        let key = serde_json::to_vec(&(project, &about, limits.vcpus, limits.memory_bytes))?;
        let id = TemplateId::from_digest(blake3::hash(&key).as_bytes());
        let dir = host.layout.templates().join(id.as_str());
        let lock = host.templates.locks.get(id.as_str());

        let mut held = None;
        if dir.exists() {
            held = Some(lock.clone().read_owned().await).filter(|_| dir.exists());
        }
        let held = match held {
            Some(held) => held,
            None => {
                on_boot();
                // In a task of its own: it has a VM to clean up even if this caller goes away.
                let (host, id, dir) = (host.clone(), id.clone(), dir.clone());
                let built = tokio::spawn(async move {
                    let alone = lock.write_owned().await;
                    if !dir.exists() {
                        build(&host, &id, &dir, &about, limits).await?;
                    }
                    anyhow::Ok(alone.downgrade())
                });
                built.await??
            }
        };
        fs_err::File::open(dir.join(ABOUT))?.set_modified(SystemTime::now())?;
        Ok(Template { id, dir, _held: held })
    }

    /// Removes what is half made, and the templates that no instance could ask for again.
    pub async fn sweep(host: &Shared, images: &HashSet<String>) -> anyhow::Result<()> {
        let root = host.layout.templates();
        end_builds(&root).await?;
        let listing = host.disks.list().await?;
        let is_template = |name: &&String| name.parse::<TemplateId>().is_ok();
        for disk in listing.disks.iter().filter(is_template) {
            host.disks.remove_disk(disk).await?;
        }
        for snapshot in listing.snapshots.iter().filter(is_template) {
            if !root.join(snapshot).exists() {
                host.disks.remove_snapshot(snapshot).await?;
            }
        }
        let platform = platform(host);
        Self::evict(host, |_, it| it.platform != platform || !images.contains(&it.image)).await
    }

    pub async fn evict_unused(host: &Shared) -> anyhow::Result<()> {
        let is_old = |used: SystemTime| used.elapsed().is_ok_and(|ago| ago > KEPT_UNUSED_FOR);
        Self::evict(host, |usage, _| usage.rank >= MOST_KEPT || is_old(usage.last)).await
    }

    pub async fn evict(
        host: &Shared,
        unwanted: impl Fn(Usage, &About) -> bool,
    ) -> anyhow::Result<()> {
        let root = host.layout.templates();
        let mut templates = Vec::new();
        for name in names_in(&root)?.into_iter().filter(|name| name.parse::<TemplateId>().is_ok()) {
            let path = root.join(&name).join(ABOUT);
            if let (Ok(file), Some(about)) = (path.metadata(), stored::read::<About>(&path)?) {
                templates.push((file.modified()?, name, about));
            }
        }
        templates.sort_by_key(|(last, ..)| std::cmp::Reverse(*last));

        for (rank, (last, name, about)) in templates.into_iter().enumerate() {
            if unwanted(Usage { last, rank }, &about) {
                let _alone = host.templates.locks.get(&name).write_owned().await;
                let (dir, doomed) = (root.join(&name), root.join(&name).with_extension(BUILDING));
                stored::if_present(stored::rename(&dir, &doomed).await)?;
                stored::remove_tree(&doomed).await?;
                host.disks.remove_snapshot(&name).await?;
            }
        }
        Ok(())
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Usage {
    last: SystemTime,
    /// How many templates have been used since.
    rank: usize,
}

/// Ends the builds that a server left unfinished.
pub async fn end_builds(root: &Path) -> anyhow::Result<()> {
    for name in names_in(root)?.iter().filter(|name| name.ends_with(BUILDING)) {
        Run(root.join(name).join("run")).destroy().await?;
        stored::remove_tree(&root.join(name)).await?;
    }
    Ok(())
}

fn platform(host: &Shared) -> String {
    format!("{} {}", host.kernel.id, host.vmm.fingerprint())
}

async fn build(
    host: &Shared,
    id: &TemplateId,
    dir: &Path,
    about: &About,
    limits: Limits,
) -> anyhow::Result<()> {
    let (draft, name) = (dir.with_extension(BUILDING), id.as_str());
    let run = Run(draft.join("run"));
    let captured = async {
        fs_err::create_dir(&draft)?;
        host.disks.create(name, &about.image).await.context("the image is not on this host")?;
        // Only now, since the image could be deleted during the wait, and the disk does not mind.
        let _turn = host.boots.acquire().await?;
        let mut guest = host.boot(&run, name, limits).await?;
        guest.ask(Prepare {}, PATIENCE).await?;
        guest.vm.pause().await?;
        guest.vm.capture(&draft, Purpose::Template).await?;
        host.disks.capture(name, name).await?;
        fs_err::hard_link(modules_in(&run.0), modules_in(&draft))?;
        anyhow::Ok(stored::write(&draft.join(ABOUT), about).await?)
    };
    let captured = captured.await;
    run.destroy().await?;
    host.disks.remove_disk(name).await?;
    if captured.is_err() {
        stored::remove_tree(&draft).await?;
        host.disks.remove_snapshot(name).await?;
        return captured;
    }
    Ok(stored::rename(&draft, dir).await?)
}
