//! The values of `--volume`, `--drive` and `--checkpoint`.

use glac_types::{AppDrive, CheckpointRequest, DriveMount, Durability, VolumeMount};

use crate::values::parse_size;

/// `None` is off.
#[derive(Debug, Clone, Copy, serde::Serialize)]
pub(super) struct Checkpoints(Option<CheckpointRequest>);

pub(super) fn checkpoints(text: &str) -> Result<Checkpoints, &'static str> {
    let every_seconds = match text {
        "off" => return Ok(Checkpoints(None)),
        "on" => None,
        _ => Some(text.parse().map_err(|_| "give a number of seconds, on or off")?),
    };
    Ok(Checkpoints(Some(CheckpointRequest { every_seconds })))
}

pub(super) fn drive(text: &str) -> Result<DriveMount, String> {
    let (name, path, mut options) = split(text)?;
    options.try_fold(DriveMount { name, path, read_only: false }, |mount, option| match option {
        "ro" | "read_only" | "read-only" => Ok(DriveMount { read_only: true, ..mount }),
        "rw" => Ok(DriveMount { read_only: false, ..mount }),
        _ => Err(format!("{option:?} is not an option of a drive; there are ro and rw")),
    })
}

pub(super) fn cube_drive(text: &str) -> Result<AppDrive, String> {
    let (name, path, mut options) = split(text)?;
    let plain = AppDrive { name, path, ..AppDrive::default() };
    options.try_fold(plain, |drive, option| match (option, option.strip_prefix("size=")) {
        ("sync", _) => Ok(AppDrive { durability: Some(Durability::Sync), ..drive }),
        ("async", _) => Ok(AppDrive { durability: Some(Durability::Async), ..drive }),
        (_, Some(size)) => Ok(AppDrive { size_bytes: Some(parse_size(size)?), ..drive }),
        _ => Err(format!("{option:?} is not an option here; there are size=SIZE, sync and async")),
    })
}

pub(super) fn volume(text: &str) -> Result<VolumeMount, String> {
    let (name, path, mut options) = split(text)?;
    let plain = VolumeMount { name, path, ..VolumeMount::default() };
    options.try_fold(plain, |mount, option| match (option, option.strip_prefix("size=")) {
        ("copy", _) => Ok(VolumeMount { copy: true, ..mount }),
        ("nocopy", _) => Ok(VolumeMount { copy: false, ..mount }),
        ("rw", _) => Ok(mount),
        (_, Some(size)) => Ok(VolumeMount { size_bytes: Some(parse_size(size)?), ..mount }),
        _ => Err(format!("{option:?} is not an option of a volume; there are copy and size=SIZE")),
    })
}

fn split(text: &str) -> Result<(String, String, impl Iterator<Item = &str>), String> {
    let (name, rest) = text.split_once(':').ok_or("give NAME:PATH, such as data:/data")?;
    if name.starts_with(['/', '.', '~']) {
        return Err(
            "a sandbox cannot mount a folder of this machine; give a name, and fill it with \
                    `glac sandboxes cp`"
                .into(),
        );
    }
    let (path, options) = rest.split_once(':').unwrap_or((rest, ""));
    Ok((name.into(), path.into(), options.split([',', ':']).filter(|it| !it.is_empty())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_that_docker_would_take_another_way_is_refused_with_the_reason() {
        assert!(volume("./src:/src").unwrap_err().contains("folder of this machine"));
        assert!(volume("/data").unwrap_err().contains("NAME:PATH"));
        assert!(volume("data:/data:ro").unwrap_err().contains("\"ro\""));
        assert!(drive("data:/data:copy").unwrap_err().contains("\"copy\""));
    }
}
