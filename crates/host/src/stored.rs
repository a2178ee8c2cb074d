//! Small files that must survive a crash.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, ensure};
use fs_err::os::unix::fs::OpenOptionsExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The version of every JSON file in a host's folder.
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    value: T,
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(&Versioned { format: FORMAT, value }).expect("records are plain data")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> anyhow::Result<T> {
    #[derive(Deserialize)]
    struct Anything {}

    let format = serde_json::from_slice::<Versioned<Anything>>(bytes)?.format;
    ensure!(format == FORMAT, "it has format {format}, and this build of Glac reads {FORMAT}");
    Ok(serde_json::from_slice::<Versioned<T>>(bytes)?.value)
}

pub fn read<T: DeserializeOwned>(path: &Path) -> anyhow::Result<Option<T>> {
    let bytes = if_present(fs_err::read(path))?;
    bytes.map(|bytes| decode(&bytes)).transpose().with_context(|| path.display().to_string())
}

/// Replaces a file in one step, durably.
pub async fn write(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let (path, bytes) = (path.to_owned(), encode(value));
    blocking(move || write_private(&path, &bytes)).await
}

/// Makes a file that only its owner can read, whole or not at all, and durably.
pub fn write_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = path.with_extension("draft");
    let mut options = fs_err::OpenOptions::new();
    let mut file = options.write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    rename_and_sync(&draft, path)
}

/// Renames durably.
pub async fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let (from, to) = (from.to_owned(), to.to_owned());
    blocking(move || rename_and_sync(&from, &to)).await
}

/// Makes a file's content, or the names in a folder, durable.
pub async fn sync(path: &Path) -> io::Result<()> {
    let file = fs_err::File::open(path)?;
    blocking(move || file.sync_all()).await
}

fn rename_and_sync(from: &Path, to: &Path) -> io::Result<()> {
    fs_err::rename(from, to)?;
    let mut parents = vec![from.parent(), to.parent()];
    parents.dedup();
    parents.into_iter().flatten().try_for_each(|dir| fs_err::File::open(dir)?.sync_all())
}

/// Removes a folder that may not exist.
pub async fn remove_tree(path: &Path) -> io::Result<()> {
    if !path.try_exists()? {
        return Ok(());
    }
    let path = path.to_owned();
    blocking(move || fs_err::remove_dir_all(path)).await
}

/// Turns "no such file" into `None`.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Removes a file that may not exist.
pub fn remove_file(path: &Path) -> io::Result<()> {
    if_present(fs_err::remove_file(path)).map(drop)
}

pub async fn blocking(work: impl FnOnce() -> io::Result<()> + Send + 'static) -> io::Result<()> {
    tokio::task::spawn_blocking(work).await?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_of_a_later_format_is_refused_by_its_number() {
        #[derive(Debug, Deserialize)]
        struct Record {
            _needed: u32,
        }
        let error = decode::<Record>(br#"{"format": 2, "renamed": 1}"#).unwrap_err();
        assert!(error.to_string().contains("format 2"), "{error}");
    }
}
