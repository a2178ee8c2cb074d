//! The small JSON files that a network is rebuilt from.

use std::io;
use std::path::Path;

use anyhow::{Context, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

const FORMAT: u32 = 1;

/// What a power cut has left empty or torn counts as absent. That costs an instance only its
/// addresses, and spares every new one a flush.
pub fn read<T: DeserializeOwned>(path: &Path) -> anyhow::Result<Option<T>> {
    let bytes = if_present(fs_err::read(path))?.unwrap_or_default();
    let decode = |record: Value| {
        let format = &record["format"];
        ensure!(format == FORMAT, "it has format {format}, and this build of Glac reads {FORMAT}");
        Ok(serde_json::from_value(record)?)
    };
    let record = serde_json::from_slice(&bytes).ok();
    record.map(decode).transpose().with_context(|| path.display().to_string())
}

/// Replaces one in a single step.
pub fn write(path: &Path, record: &impl Serialize) -> io::Result<()> {
    let (mut record, draft) = (serde_json::to_value(record)?, path.with_extension("draft"));
    record["format"] = FORMAT.into();
    fs_err::write(&draft, record.to_string())?;
    fs_err::rename(draft, path)
}

pub fn remove(path: &Path) -> io::Result<()> {
    if_present(fs_err::remove_file(path.with_extension("draft")))?;
    if_present(fs_err::remove_file(path)).map(drop)
}

/// Turns "no such file" into `None`.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_torn_record_is_absent_and_a_newer_one_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |text: &str| {
            fs_err::write(file.path(), text).unwrap();
            read::<Value>(file.path())
        };
        for torn in ["", "\0\0\0", r#"{"format": 1, "addr"#] {
            assert_eq!(read(torn).unwrap(), None);
        }
        assert!(format!("{:#}", read(r#"{"format": 2}"#).unwrap_err()).contains("has format 2"));
    }
}
