//! Images that a project can start sandboxes from without a pull.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Error, Progress, Query, Request, check, validate_name};

/// An image that the server holds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Image {
    /// What to give as a sandbox's `image`.
    pub name: String,
    /// The digest of its manifest.
    pub digest: String,
    pub source: ImageSource,
    pub size_bytes: u64,
    /// When it came to this server.
    pub created_at: Timestamp,
    #[serde(default)]
    pub config: ImageSettings,
}

/// How an image asks for its programs to be run.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ImageSettings {
    pub env: BTreeMap<String, String>,
    pub workdir: Option<String>,
    pub user: Option<String>,
    pub entrypoint: Vec<String>,
    pub cmd: Vec<String>,
    pub stop_signal: Option<String>,
    /// Such as `80/tcp`. They are a note for people, and open nothing.
    pub exposed_ports: Vec<String>,
    /// What a Dockerfile that builds on it runs lines with.
    pub shell: Vec<String>,
    /// Its `ONBUILD` instructions.
    pub on_build: Vec<String>,
    pub labels: BTreeMap<String, String>,
}

/// Where an image came from: with Glac, from a registry, from an archive, or from a template's steps.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ImageSource {
    Platform,
    Pulled,
    Imported,
    Built,
}

/// One page of images.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ImageList {
    pub images: Vec<Image>,
    /// The `cursor` of the next page, or null on the last.
    pub next_cursor: Option<String>,
}

/// An image to fetch from its registry.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PullImage {
    /// An OCI reference, by tag or digest.
    pub image: String,
    /// The name of a secret that holds `username:password` for the registry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_pull_secret: Option<String>,
}

impl Request for PullImage {
    fn validate(&self) -> Result<(), Error> {
        check::image("image", &self.image)?;
        self.image_pull_secret.iter().try_for_each(|name| validate_name("image_pull_secret", name))
    }
}

/// One line of a pull's answer: any number of `progress`, then `image` or `error`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum PullLine {
    Progress { progress: Progress },
    Image { image: Box<Image> },
    Error { error: Error },
}

/// What to call an imported image.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ImportQuery {
    /// What sandboxes will give as their `image`.
    pub name: String,
}

impl Query for ImportQuery {
    fn validate(&self) -> Result<(), Error> {
        check::image("name", &self.name)
    }
}
