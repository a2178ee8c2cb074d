//! How the control plane and a host speak of an image: where it comes from, and what it became.

use futures_util::future::{BoxFuture, Shared};
use glac_image::{Credentials, ImageConfig, Reference};
use glac_platform::PlatformImage;
use glac_types::{Error, ImageSettings, ProjectId, TemplateId};
use serde::{Deserialize, Serialize};

pub(super) const SNAPSHOT_PREFIX: &str = "img-";

/// An image that has been made into a disk.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RootImage {
    pub digest: String,
    pub config: ImageConfig,
    pub size_bytes: u64,
    /// The disk's name in the chunk store.
    pub(crate) snapshot: String,
    /// The layers that a later pull may have use for.
    pub(super) layers: Vec<String>,
}

impl RootImage {
    /// One of a project's own, whose disk has yet to be given its name.
    pub(crate) fn built(project: &ProjectId, digest: String, config: ImageConfig) -> Self {
        let snapshot = snapshot_name(Some(project), &digest);
        Self { digest, config, size_bytes: 0, snapshot, layers: Vec::new() }
    }
}

pub fn describe_config(config: &ImageConfig) -> ImageSettings {
    let config = config.clone();
    ImageSettings {
        env: config.env,
        workdir: config.workdir,
        user: config.user,
        entrypoint: config.entrypoint,
        cmd: config.cmd,
        stop_signal: config.stop_signal,
        exposed_ports: Vec::from_iter(config.exposed_ports),
        shell: config.shell,
        on_build: config.on_build,
        labels: config.labels,
    }
}

/// Where an instance's image comes from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum ImageSource {
    Platform(PlatformImage),
    /// One that this host has made before.
    Local(RootImage),
    Registry {
        reference: Reference,
        credentials: Option<Credentials>,
        /// What the reference last meant to this project, for when the registry cannot be reached.
        cached: Option<RootImage>,
    },
    /// An empty disk.
    Scratch,
    /// That of a template whose steps are still being run. Another host must ask for it by the id.
    Pending(
        TemplateId,
        #[serde(skip)] Option<Shared<BoxFuture<'static, Result<RootImage, Error>>>>,
    ),
    /// Nowhere, for this reason. An instance that has its disk already does not mind.
    Unavailable(Error),
}

impl ImageSource {
    /// Whether fetching it will give this image, unless its tag has moved.
    pub fn gives(&self, image: &RootImage) -> bool {
        self.expected().as_ref() == Some(&image.snapshot)
    }

    /// The snapshot that fetching it will give, unless its tag has moved.
    pub fn expected(&self) -> Option<String> {
        match self {
            Self::Platform(image) => Some(snapshot_name(None, &image.digest)),
            Self::Local(image) => Some(image.snapshot.clone()),
            Self::Registry { cached, .. } => Some(cached.as_ref()?.snapshot.clone()),
            Self::Scratch | Self::Pending(..) | Self::Unavailable(_) => None,
        }
    }
}

pub(super) fn snapshot_name(project: Option<&ProjectId>, digest: &str) -> String {
    let owner = project.map_or("platform", ProjectId::as_str);
    let hash = blake3::hash(format!("{owner} {digest}").as_bytes());
    format!("{SNAPSHOT_PREFIX}{}", &hash.to_hex()[..32])
}
