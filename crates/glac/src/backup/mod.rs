//! `glac host backup` and `glac host restore`.
//!
//! A backup is of a folder at rest, so that its database, disks and memory are of one instant. A
//! running server steps aside meanwhile: it starts again, and waits for the backup's lock.

mod archive;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use fs_err::File;
use glac_cluster::Membership;
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};

use crate::data_dir::{DataDir, STEP_ASIDE};
use crate::shutdown;

/// How long a server may take to have its folder again.
const PATIENCE: Duration = Duration::from_secs(30);

pub async fn back_up(path: &Path, file: &Path) -> anyhow::Result<()> {
    let dir = DataDir::existing(path)?;
    dir.check_whole()?;
    let is_alone = Membership::read(&dir.host())?.is_none() && dir.database().exists();
    ensure!(
        is_alone,
        "this is no single-machine installation; a cluster is backed up with its database and object stores"
    );
    let destination = Destination::open(file, &dir)?;
    let backup = dir.backup_lock()?;
    backup.file().lock()?;
    let had_server = dir.user().is_some();

    let copied = async {
        let _lock = shutdown::stop(&dir, STEP_ASIDE).await?;
        glac_host::gather(&dir.host()).await?;
        let left_out = glac_host::layout::OF_THE_MACHINE.map(|name| dir.host().join(name));
        let bar = progress("Copying {bytes}")?;
        archive::pack(dir.path(), &parts(&dir), &left_out, bar.wrap_write(&destination.draft))
    };
    let copied = copied.await;
    drop(backup);
    let size = copied.and_then(|()| destination.finish());
    let size = size.with_context(|| format!("{} was not written", file.display()));

    let is_back = async {
        while had_server && dir.user().is_none() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    if tokio::time::timeout(PATIENCE, is_back).await.is_err() {
        tracing::warn!("the server has not come back; see its log, and run `glac serve`");
    }
    let (file, size) = (file.display(), HumanBytes(size?));
    Ok(writeln!(
        io::stdout(),
        "Wrote {file} ({size}). It holds every key and secret: keep it private."
    )?)
}

pub fn restore(path: &Path, file: &Path) -> anyhow::Result<()> {
    let from = File::open(file)?;
    let dir = DataDir::create(path)?;
    let _lock = dir.lock(Duration::ZERO)?;
    let is_used =
        |part: &PathBuf| part.read_dir().map_or(part.exists(), |mut it| it.next().is_some());
    ensure!(
        dir.restoring().exists() || !parts(&dir).iter().any(is_used),
        "{} holds an installation already; name an empty folder with --data-dir",
        path.display()
    );

    File::create(dir.restoring())?;
    File::open(dir.path())?.sync_all()?;
    clear(&dir)?;
    let bar = progress("Restoring {bar:30} {bytes}/{total_bytes}")?;
    bar.set_length(from.metadata()?.len());
    let unpacked = archive::unpack(bar.wrap_read(from), dir.path());
    if unpacked.is_err() {
        clear(&dir)?;
    }
    rustix::fs::syncfs(File::open(dir.path())?)?;
    fs_err::remove_file(dir.restoring())?;
    unpacked.with_context(|| format!("{} was not restored", file.display()))?;
    drop(bar);
    Ok(writeln!(
        io::stdout(),
        "Restored into {}. `glac serve` carries on from there.",
        path.display()
    )?)
}

/// All that an installation is.
fn parts(dir: &DataDir) -> [PathBuf; 3] {
    [dir.admin_key(), dir.control(), dir.host()]
}

/// Removes what a restore has written.
fn clear(dir: &DataDir) -> anyhow::Result<()> {
    for part in parts(dir).iter().filter(|part| part.exists()) {
        if part.is_dir() { fs_err::remove_dir_all(part) } else { fs_err::remove_file(part) }?;
    }
    DataDir::create(dir.path()).map(drop)
}

fn progress(template: &str) -> anyhow::Result<ProgressBar> {
    let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template(template)?);
    Ok(bar.with_finish(indicatif::ProgressFinish::AndClear))
}

/// A file that takes the place of any earlier one only when it is whole.
struct Destination {
    draft: tempfile::NamedTempFile,
    path: PathBuf,
}

impl Destination {
    /// What is wrong with the name shows here, before anything has been stopped.
    fn open(file: &Path, dir: &DataDir) -> anyhow::Result<Self> {
        let (path, name) = (std::path::absolute(file)?, file.display());
        ensure!(!path.exists() || path.is_file(), "{name} is not a file; name one to write");
        let folder = fs_err::canonicalize(path.parent().unwrap_or(&path))?;
        let is_inside = parts(dir).iter().any(|part| folder.starts_with(part));
        ensure!(!is_inside, "{name} is inside what is to be copied; name a file elsewhere");
        let draft = tempfile::Builder::new().prefix(".glac-backup-").tempfile_in(&folder)?;
        Ok(Self { draft, path })
    }

    /// Gives its size.
    fn finish(self) -> anyhow::Result<u64> {
        self.draft.as_file().sync_all()?;
        let size = self.draft.persist(&self.path)?.metadata()?.len();
        File::open(self.path.with_file_name(""))?.sync_all()?;
        Ok(size)
    }
}
