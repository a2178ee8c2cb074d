//! The pulling half of the OCI distribution protocol.
//!
//! `GET /v2/NAME/manifests/TAG-OR-DIGEST` gives an index or a manifest, and
//! `GET /v2/NAME/blobs/DIGEST` gives a config or a layer, often by a redirect to a storage service.
//! Whatever is asked for by digest is checked against it.

pub(crate) mod challenge;
mod download;
mod repository;
mod transport;

use self::repository::Repository;
use crate::credentials::Credentials;
use crate::digest;
use crate::error::{Error, Result};
use crate::image::{Image, Layer};
use crate::manifest::{self, Manifest, Step};
use crate::reference::Reference;

/// An image in a registry, of which only the manifest has been fetched.
#[derive(Debug)]
pub struct Remote {
    pub(crate) reference: Reference,
    repository: Repository,
    digest: String,
    manifest: Box<Manifest>,
}

/// Finds the manifest that `reference` stands for on this machine's platform.
pub async fn resolve(
    reference: &Reference,
    credentials: Option<&Credentials>,
) -> Result<Remote, Error> {
    find(reference, credentials).await.map_err(|e| e.context(format!("cannot pull {reference}")))
}

async fn find(reference: &Reference, credentials: Option<&Credentials>) -> Result<Remote> {
    let repository = Repository::open(reference, credentials).await?;
    let (mut version, mut pinned) = (reference.version().to_owned(), reference.is_pinned());
    for _ in 0..=manifest::MAX_NESTING {
        let json = repository.document(&format!("manifests/{version}")).await?;
        let digest = digest::of(&json);
        if pinned {
            digest::check("the manifest's digest", &version, &digest)?;
        }
        match manifest::step(&json)? {
            Step::Follow(next) => (version, pinned) = (next, true),
            Step::Found(manifest) => {
                return Ok(Remote { reference: reference.clone(), repository, digest, manifest });
            }
        }
    }
    Err(manifest::too_nested())
}

impl Remote {
    /// The digest that [`Image::digest`] will have.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    pub(crate) async fn image(&self) -> Result<Image> {
        let path = format!("blobs/{}", self.manifest.config.digest);
        self.manifest.image(self.digest.clone(), &self.repository.document(&path).await?)
    }

    pub(crate) async fn download(
        &self,
        layer: &Layer,
        file: std::fs::File,
        on_bytes: &(dyn Fn(u64) + Sync),
    ) -> Result<()> {
        download::download(&self.repository, layer, file, on_bytes).await
    }
}
