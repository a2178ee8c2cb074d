//! Removing the templates that are not wanted.

use std::collections::HashSet;
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use glac_types::TemplateId;

use super::{ABOUT, About, BUILDING, Templates, platform};
use crate::layout::{Run, ids_in, names_in};
use crate::shared::Shared;
use crate::stored;

const KEPT_UNUSED_FOR: Duration = Duration::from_secs(7 * 24 * 3600);
const MOST_KEPT: usize = 64;

impl Templates {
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

    /// Keeps the latest template of each wanted name, and the nameless ones that were used lately.
    pub async fn evict_unused(host: &Shared) -> anyhow::Result<()> {
        let (mut names, mut nameless) = (HashSet::new(), 0);
        let unwanted = |used: SystemTime, about: &About| match &about.name {
            Some(name) => {
                !host.templates.names.lock().contains(name) || !names.insert(name.clone())
            }
            None => {
                nameless += 1;
                nameless > MOST_KEPT || used.elapsed().is_ok_and(|ago| ago > KEPT_UNUSED_FOR)
            }
        };
        Self::evict(host, unwanted).await
    }

    /// Asks about each in turn, with when it was last used, the latest first. A damaged one goes
    /// unasked, since it can be built again.
    pub async fn evict(
        host: &Shared,
        mut unwanted: impl FnMut(SystemTime, &About) -> bool,
    ) -> anyhow::Result<()> {
        let root = host.layout.templates();
        let mut templates = Vec::new();
        for id in ids_in::<TemplateId>(&root)? {
            let path = root.join(id.as_str()).join(ABOUT);
            let about = match stored::read::<About>(&path) {
                Ok(None) => continue,
                Err(error) if error.is::<io::Error>() => return Err(error),
                read => read
                    .inspect_err(|error| tracing::warn!("evicting a damaged template: {error:#}"))
                    .ok()
                    .flatten(),
            };
            if let Ok(file) = path.metadata() {
                templates.push((file.modified()?, id, about));
            }
        }
        templates.sort_by_key(|(used, ..)| std::cmp::Reverse(*used));

        for (used, id, about) in templates {
            if about.is_none_or(|about| unwanted(used, &about)) {
                let _alone = host.templates.locks.get(id.as_str()).write_owned().await;
                let dir = root.join(id.as_str());
                let doomed = dir.with_extension(BUILDING);
                stored::if_present(stored::rename(&dir, &doomed).await)?;
                host.pool.close(&id);
                stored::remove_tree(&doomed).await?;
                host.disks.remove_snapshot(id.as_str()).await?;
                host.unshare(id.as_str()).await?;
            }
        }
        Ok(())
    }
}

/// Ends the builds that a server left unfinished.
pub async fn end_builds(root: &Path) -> anyhow::Result<()> {
    for name in names_in(root)?.iter().filter(|name| name.ends_with(BUILDING)) {
        Run(root.join(name).join("run")).destroy().await?;
        stored::remove_tree(&root.join(name)).await?;
    }
    Ok(())
}
