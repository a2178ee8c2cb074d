//! The disks that steps have left. Each has a note, which is made before it and removed after it.

use std::cmp::Reverse;
use std::path::Path;
use std::time::{Duration, SystemTime};

use glac_types::TemplateId;
use serde::{Deserialize, Serialize};

use crate::layout::names_in;
use crate::shared::Shared;
use crate::stored;

const KEPT_UNUSED_FOR: Duration = Duration::from_hours(7 * 24);
const MOST_KEPT: usize = 4096;

#[derive(Serialize, Deserialize)]
struct Note {
    size_bytes: u64,
}

/// The bytes in use on it, if it is there. This counts as a use.
pub async fn find(host: &Shared, name: &str) -> anyhow::Result<Option<u64>> {
    let path = host.layout.steps().join(name);
    // One that cannot be read is made anew.
    let Ok(Some(Note { size_bytes })) = stored::read(&path) else { return Ok(None) };
    touch(&path)?;
    Ok(host.disks.has_snapshot(name).await?.then_some(size_bytes))
}

/// Stores a disk that nothing is writing to.
pub async fn add(host: &Shared, disk: &str, name: &str, size_bytes: u64) -> anyhow::Result<()> {
    // Two builds can come to the same step together.
    let _alone = host.templates.locks.get(name).write_owned().await;
    stored::write(&host.layout.steps().join(name), &Note { size_bytes }).await?;
    Ok(host.disks.capture(disk, name).await?.take().await?.store().await?)
}

/// Gives a stored disk a second name.
pub async fn copy(host: &Shared, from: &str, to: &str) -> anyhow::Result<()> {
    // Named as a template's, so that the next start clears it away after a crash.
    let (disks, disk) = (&host.disks, TemplateId::random());
    disks.create(disk.as_str(), from).await?;
    let stored = async { disks.capture(disk.as_str(), to).await?.take().await?.store().await };
    Ok(stored.await.and(disks.remove_disk(disk.as_str()).await)?)
}

pub async fn evict_unused(host: &Shared) -> anyhow::Result<()> {
    let dir = host.layout.steps();
    for (rank, (age, name)) in by_age(&dir)?.into_iter().enumerate() {
        if rank >= MOST_KEPT || age > KEPT_UNUSED_FOR {
            host.disks.remove_snapshot(name.trim_end_matches(".draft")).await?;
            stored::remove_file(&dir.join(name))?;
        }
    }
    Ok(())
}

pub fn touch(path: &Path) -> std::io::Result<()> {
    fs_err::File::open(path)?.set_modified(SystemTime::now())
}

/// The names in a folder, with how long ago each was last used, the latest first.
pub fn by_age(dir: &Path) -> std::io::Result<Vec<(Duration, String)>> {
    let dated = |name: String| Some((dir.join(&name).metadata().ok()?.modified().ok()?, name));
    let mut all = Vec::from_iter(names_in(dir)?.into_iter().filter_map(dated));
    all.sort_by_key(|(used, _)| Reverse(*used));
    Ok(all.into_iter().map(|(used, name)| (used.elapsed().unwrap_or_default(), name)).collect())
}
