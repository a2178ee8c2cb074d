//! Named volumes, which become drives, and a service's other mounts.

use std::collections::BTreeMap;

use glac_types::{AppDrive, AppSettings};

use crate::node::{Keys, Node};
use crate::plain_name;

/// A volume that the project declares.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Volume {
    /// The name of its drive.
    pub drive: String,
    /// The project neither makes nor deletes it.
    pub is_external: bool,
}

/// By their keys in the file.
pub(crate) type Volumes<'a> = BTreeMap<&'a str, Volume>;

#[derive(Debug)]
enum Mount {
    Named { volume: String, is_read_only: bool },
    Anonymous,
    Bind,
    Tmpfs { options: String },
}

pub(crate) fn volumes<'a>(top: &mut Keys<'a>, project: &str) -> Volumes<'a> {
    let volume = |key: &str, node: &Node<'a>| {
        let mut keys = node.keys();
        let mut name = keys.text("name");
        let is_external = match keys.take("external") {
            Some(external) if external.value.is_object() => {
                let mut keys = external.keys();
                name = keys.text("name").or(name);
                keys.finish("");
                true
            }
            external => external.is_some_and(|it| it.is_true()),
        };
        if let Some(driver) = keys.take("driver").filter(|it| it.value != "local") {
            driver.refuse("is not supported: a volume is a drive");
        }
        keys.finish("labels");
        let default = || if is_external { key.into() } else { format!("{project}-{key}") };
        Volume { drive: plain_name(&name.unwrap_or_else(default)), is_external }
    };
    let mut volumes = Volumes::new();
    let mut keys_of_drives = BTreeMap::new();
    for (key, node) in top.take("volumes").iter().flat_map(Node::entries) {
        let read = volume(key, &node);
        if let Some(other) = keys_of_drives.insert(read.drive.clone(), key) {
            node.refuse(format_args!("its drive and that of {other} would both be {}", read.drive));
        }
        volumes.insert(key, read);
    }
    volumes
}

pub(crate) fn mounts(service: &mut Keys, volumes: &Volumes, settings: &mut AppSettings) {
    for text in service.items("tmpfs").iter().filter_map(Node::text) {
        let (path, options) = text.split_once(':').unwrap_or((&text, ""));
        settings.runtime.tmpfs.insert(tidy(path), options.into());
    }
    for node in service.items("volumes") {
        let read = if node.value.is_object() { long(&node) } else { short(&node) };
        let Some((mount, path)) = read else { continue };
        match mount {
            Mount::Tmpfs { options } => _ = settings.runtime.tmpfs.insert(tidy(&path), options),
            Mount::Anonymous => node.warn("has no name, so it lasts only as long as an instance"),
            Mount::Bind => node.refuse(
                "a bind mount is not supported: a cube cannot see this machine's files; copy them \
                 into the image with `build`, or use a named volume",
            ),
            Mount::Named { is_read_only: true, .. } => {
                node.refuse("a read-only volume is not supported: a cube is its drive's one writer");
            }
            Mount::Named { .. } if settings.drive.is_some() => node.refuse(
                "a second named volume is not supported: a cube has one drive; keep both folders in it",
            ),
            Mount::Named { volume, .. } => match volumes.get(volume.as_str()) {
                Some(Volume { drive, .. }) => {
                    let (name, path) = (drive.clone(), tidy(&path));
                    settings.drive = Some(AppDrive { name, path, ..AppDrive::default() });
                }
                None => node.refuse(format_args!("{volume:?} is not among the project's `volumes`")),
            },
        }
    }
}

fn tidy(path: &str) -> String {
    path.strip_suffix('/').filter(|it| !it.is_empty()).unwrap_or(path).into()
}

/// `[SOURCE:]TARGET[:OPTIONS]`.
fn short(node: &Node) -> Option<(Mount, String)> {
    let text = node.text()?;
    let Some((source, rest)) = text.split_once(':') else { return Some((Mount::Anonymous, text)) };
    let (target, options) = rest.split_once(':').unwrap_or((rest, ""));
    let is_on_windows = source.len() == 1 && (rest.starts_with('\\') || options.starts_with('/'));
    if source.starts_with(['.', '/', '~', '\\']) || is_on_windows {
        return Some((Mount::Bind, target.into()));
    }
    let has = |option| options.split(',').any(|it| it == option);
    if has("nocopy") {
        node.warn("`nocopy` is ignored: a new drive starts with what the image has there");
    }
    Some((Mount::Named { volume: source.into(), is_read_only: has("ro") }, target.into()))
}

fn long(node: &Node) -> Option<(Mount, String)> {
    let mut keys = node.keys();
    let (source, target) = (keys.text("source"), keys.text("target"));
    let is_read_only = keys.is_true("read_only");
    let mount = match (keys.text("type").as_deref(), source) {
        (Some("bind"), _) => return Some((Mount::Bind, String::new())),
        (Some("volume"), Some(volume)) => Mount::Named { volume, is_read_only },
        (Some("volume"), None) => Mount::Anonymous,
        (Some("tmpfs"), _) => {
            let mut tmpfs = keys.within("tmpfs");
            let size = tmpfs.take("size").and_then(|it| it.bytes());
            let mode = tmpfs.take("mode").and_then(|it| it.parse::<u32>("a mode such as 0755"));
            tmpfs.finish("");
            let options = [
                size.map(|size| format!("size={size}")),
                mode.map(|mode| format!("mode={mode:o}")),
                is_read_only.then(|| "ro".into()),
            ];
            Mount::Tmpfs { options: Vec::from_iter(options.into_iter().flatten()).join(",") }
        }
        _ => return node.expect(None, "of the `type` volume or tmpfs"),
    };
    keys.within("volume").finish("labels nocopy");
    keys.finish("consistency");
    Some((mount, node.expect(target, "given a `target`")?))
}
