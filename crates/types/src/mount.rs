//! The drives and volumes of a sandbox.

use std::path::Path;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::check::{self, excerpt, require};
use crate::drive::check_size;
use crate::parse::{is_default, or_default};
use crate::{CreateSandbox, DriveId, Error, VolumeId, validate_name};

/// The most drives and volumes, together, that a sandbox may have.
pub const MAX_MOUNTS: usize = 8;

const KERNELS: [&str; 3] = ["/dev", "/proc", "/sys"];

/// A drive for a sandbox to mount.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DriveMount {
    /// The drive's name or id.
    pub name: String,
    /// An absolute path, which is made if it is missing.
    pub path: String,
    /// The sandbox sees the drive as it was when the sandbox last booted. Any number may, beside its
    /// one writer.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub read_only: bool,
}

/// A volume for a sandbox to mount. It is made if the project has none of this name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct VolumeMount {
    pub name: String,
    /// An absolute path, which is made if it is missing.
    pub path: String,
    /// A new one starts with what the image has at `path`.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub copy: bool,
    /// From 16 MiB to 1 TiB. Default: 10 GiB. A volume that is smaller grows to this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_bytes: Option<u64>,
}

/// A drive that a sandbox has.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct MountedDrive {
    /// Null if it is a copy that came with a fork or a snapshot, and goes with the sandbox.
    pub id: Option<DriveId>,
    pub name: String,
    pub path: String,
    pub read_only: bool,
}

/// A volume that a sandbox has.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct MountedVolume {
    /// Null if it is a copy that came with a fork or a snapshot, and goes with the sandbox.
    pub id: Option<VolumeId>,
    pub name: String,
    pub path: String,
    pub copy: bool,
    pub size_bytes: u64,
}

impl CreateSandbox {
    /// `taken` are the paths of the mounts that it inherits.
    pub fn check_mounts<'a>(&'a self, mut taken: Vec<&'a Path>) -> Result<(), Error> {
        let field = if self.drives.is_empty() { "volumes" } else { "drives" };
        require(taken.len() + self.volumes.len() + self.drives.len() <= MAX_MOUNTS, field, || {
            format!("a sandbox has at most {MAX_MOUNTS} drives and volumes in all")
        })?;
        let volumes = self.volumes.iter().map(|it| (&it.name, &it.path)).collect::<Vec<_>>();
        let drives = self.drives.iter().map(|it| (&it.name, &it.path)).collect::<Vec<_>>();
        for (list, mounts) in [("volumes", volumes), ("drives", drives)] {
            for (index, (name, path)) in mounts.iter().enumerate() {
                let field = |name: &str| format!("{list}[{index}].{name}");
                if name.parse::<DriveId>().is_err() && name.parse::<VolumeId>().is_err() {
                    validate_name(&field("name"), name)?;
                }
                let is_first = mounts[..index].iter().all(|(other, _)| other != name);
                require(is_first, &field("name"), || format!("{} is given twice", excerpt(name)))?;
                self.check_mount_point(&field("path"), path, &taken)?;
                taken.push(Path::new(*path));
            }
        }
        let mut sizes = self.volumes.iter().map(|volume| volume.size_bytes).enumerate();
        sizes
            .try_for_each(|(index, size)| check_size(&format!("volumes[{index}].size_bytes"), size))
    }

    fn check_mount_point(&self, field: &str, text: &str, taken: &[&Path]) -> Result<(), Error> {
        check::mount_point(field, text)?;
        let (path, quoted) = (Path::new(text), excerpt(text));
        require(!taken.contains(&path), field, || format!("{quoted} has another mount already"))?;
        let mut covers = self.runtime.tmpfs.keys().map(String::as_str).chain(KERNELS);
        match covers.find(|cover| path.starts_with(cover)) {
            Some(cover) => Err(Error::invalid_field(
                field,
                format!("{quoted} is in {}, which is a file system of its own", excerpt(cover)),
            )),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::{CreateSandbox, parse_request};

    #[test]
    fn a_mount_that_cannot_work_is_refused_by_its_place_in_the_list() {
        let at = |path: &str| json!({"name": "b", "path": path});
        let refused = |second: Value| {
            let body = json!({
                "drives": [{"name": "a", "path": "/data/"}, second],
                "volumes": [{"name": "a", "path": "/volume"}],
                "runtime": {"tmpfs": {"/scratch": ""}},
            });
            parse_request::<CreateSandbox>(body.to_string().as_bytes()).err()?.field
        };
        assert_eq!(refused(at("/data/inner")), None);
        for path in
            ["", "data", "/", "/./", "/a/../b", "//data", "/volume", "/proc/x", "/scratch/x"]
        {
            assert_eq!(refused(at(path)).as_deref(), Some("drives[1].path"), "{path}");
        }
        for name in ["a", "Upper"] {
            assert_eq!(refused(json!({"name": name, "path": "/b"})).unwrap(), "drives[1].name");
        }
        let nine = (0..9).map(|n| json!({"name": format!("v{n}"), "path": format!("/{n}")}));
        let body = json!({"volumes": Vec::from_iter(nine)}).to_string();
        assert!(parse_request::<CreateSandbox>(body.as_bytes()).unwrap_err().message.contains('8'));
    }
}
