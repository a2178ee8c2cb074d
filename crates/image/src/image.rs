//! What is known about an image once its layers are in the cache.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Told the bytes done so far and the bytes in all.
pub type OnProgress = Arc<dyn Fn(u64, u64) + Send + Sync>;

/// An image for this machine's platform.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    /// The digest of the platform's manifest, or of the config if the archive had no manifest.
    pub digest: String,
    pub config: ImageConfig,
    /// Lowest first.
    pub layers: Vec<Layer>,
    /// The size of the layers as they are stored.
    pub size_bytes: u64,
}

/// One tar archive of changes, compressed or not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layer {
    /// The digest of the stored bytes, which is the layer's name in the cache.
    pub digest: String,
    /// The digest of the tar archive after decompression.
    pub diff_id: String,
    pub size_bytes: u64,
}

/// How the image asks for its programs to be run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ImageConfig {
    pub env: BTreeMap<String, String>,
    pub workdir: Option<String>,
    pub user: Option<String>,
    pub entrypoint: Vec<String>,
    pub cmd: Vec<String>,
    pub stop_signal: Option<String>,
    pub exposed_ports: BTreeSet<String>,
    pub shell: Vec<String>,
    pub on_build: Vec<String>,
    pub labels: BTreeMap<String, String>,
}
