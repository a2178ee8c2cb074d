//! Reads an image from a tar archive.
//!
//! An OCI archive has `index.json`, which leads to a manifest as in a registry, and keeps all else
//! in `blobs/sha256/`. The older `docker save` has `manifest.json`, which names a config and layers
//! by path, some through symlinks. The newer one has both. Either list may come last, so every file
//! is staged under its digest as it streams by. The archive's own names never become paths.

use std::collections::HashMap;
use std::io::{self, BufWriter, Read};
use std::path::PathBuf;

use bytes::Bytes;
use fs_err::File;
use futures_util::{Stream, StreamExt, stream};
use serde::Deserialize;
use tempfile::{NamedTempFile, TempDir};
use tokio::sync::mpsc;
use tokio_util::io::{StreamReader, SyncIoBridge};
use tokio_util::sync::CancellationToken;

use crate::archive::{Archive, EntryKind, Watched, decompress};
use crate::blobs::Blobs;
use crate::digest::{self, Hashing};
use crate::error::{Error, Result, quoted};
use crate::image::Image;
use crate::layer;
use crate::limits::{self, Budget};
use crate::manifest::{self, Step};

const MAX_FILES: usize = 10_000;
/// Leaves room for other platforms' layers beside the largest image.
const MAX_BYTES: u64 = 2 * limits::ROOT_DISK_BYTES;
const MAX_LINK_HOPS: usize = 8;

/// Feeds `archive` to a blocking thread, which gives up soon after this future is dropped.
pub async fn import(
    blobs: Blobs,
    mut archive: impl Stream<Item = io::Result<Bytes>> + Unpin,
) -> Result<Image> {
    let (sender, mut receiver) = mpsc::channel(4);
    let chunks = stream::poll_fn(move |context| receiver.poll_recv(context));
    let input = SyncIoBridge::new(StreamReader::new(chunks));
    let cancelled = CancellationToken::new();
    let _cancel_on_drop = cancelled.clone().drop_guard();
    let worker = tokio::task::spawn_blocking(move || store(&blobs, input, &cancelled));

    let feed = async move {
        while let Some(chunk) = archive.next().await {
            let chunk = chunk.map_err(|error| {
                io::Error::from(Error::invalid(format!("it broke off ({error}); send it again")))
            });
            if sender.send(chunk).await.is_err() {
                break;
            }
        }
        drop(sender);
        std::future::pending().await
    };
    tokio::select! {
        result = worker => result.map_err(io::Error::from)?,
        never = feed => never,
    }
}

fn store(blobs: &Blobs, input: impl Read, cancelled: &CancellationToken) -> Result<Image> {
    let check = |_| match cancelled.is_cancelled() {
        true => Err(Error::host("the import was cancelled")),
        false => Ok(()),
    };
    let dir = TempDir::new_in(&blobs.partial)?;
    let mut staged = Staged { dir, files: HashMap::new(), links: HashMap::new() };
    staged.fill(Watched::new(decompress(input)?, check))?;
    let image = staged.image()?;

    let mut budget = Budget::default();
    for layer in &image.layers {
        let file = File::open(staged.path(&layer.digest)?)?;
        layer::read(layer, Watched::new(&file, check), &mut budget, |_, _| Ok(()))?;
        file.sync_data()?;
    }
    for layer in &image.layers {
        // A link, since an image may list one layer twice and the cache may have it already.
        match fs_err::hard_link(staged.path(&layer.digest)?, blobs.path(layer)?) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            linked => linked?,
        }
    }
    Ok(image)
}

struct Staged {
    dir: TempDir,
    /// The digest of each file, by its name in the archive.
    files: HashMap<Vec<u8>, String>,
    links: HashMap<Vec<u8>, Vec<u8>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct SavedImage {
    config: String,
    #[serde(default, deserialize_with = "manifest::nullable")]
    layers: Vec<String>,
}

impl Staged {
    fn fill(&mut self, input: impl Read) -> Result<()> {
        let mut archive = Archive::new(input);
        let (mut count, mut bytes) = (0, 0u64);
        while let Some(entry) = archive.next_entry()? {
            count += 1;
            bytes = bytes.saturating_add(entry.stored_bytes);
            if count > MAX_FILES || bytes > MAX_BYTES {
                return Err(Error::invalid(format!(
                    "it holds more than {MAX_FILES} files or {} GiB, which is the limit; \
                     save one image, for one platform, with `docker save`",
                    MAX_BYTES >> 30
                )));
            }
            let name = normalize(&entry.path);
            match entry.kind {
                EntryKind::File(_) => {
                    let mut file = NamedTempFile::new_in(self.dir.path())?;
                    let mut content = Hashing::new(&mut archive);
                    let mut writer = BufWriter::with_capacity(1 << 18, &mut file);
                    io::copy(&mut content, &mut writer)?;
                    writer.into_inner().map_err(io::IntoInnerError::into_error)?;
                    let digest = content.finish();
                    file.persist(self.path(&digest)?).map_err(io::Error::from)?;
                    self.files.insert(name, digest);
                }
                EntryKind::Symlink(target) => {
                    let target = normalize(&[&name, &b"/../"[..], &target].concat());
                    self.links.insert(name, target);
                }
                EntryKind::HardLink(target) => drop(self.links.insert(name, normalize(&target))),
                _ => {}
            }
        }
        archive.finish().map(drop)
    }

    fn image(&self) -> Result<Image> {
        let has = |name: &str| self.files.contains_key(name.as_bytes());
        if has("index.json") {
            let index = self.document("index.json")?;
            // Docker 25 writes an index with no list for an image that has no name.
            let parsed: serde_json::Value = manifest::parse("index.json", &index)?;
            if !parsed["manifests"].is_null() || !has("manifest.json") {
                return self.oci_image(index);
            }
        }
        if has("manifest.json") {
            return self.docker_image();
        }
        Err(Error::invalid(
            "it has neither index.json nor manifest.json; make it with `docker save` \
             (not `docker export`), or as an OCI archive",
        ))
    }

    fn oci_image(&self, mut json: Vec<u8>) -> Result<Image> {
        for _ in 0..=manifest::MAX_NESTING {
            match manifest::step(&json)? {
                Step::Follow(digest) => json = self.document(&self.blob(&digest)?)?,
                Step::Found(manifest) => {
                    for layer in &manifest.layers {
                        if self.find(&self.blob(&layer.digest)?)?.1 != layer.size {
                            return Err(Error::invalid(format!(
                                "layer {} is not the size its manifest says; save the image again",
                                layer.digest
                            )));
                        }
                    }
                    let config = self.document(&self.blob(&manifest.config.digest)?)?;
                    return manifest.image(digest::of(&json), &config);
                }
            }
        }
        Err(manifest::too_nested())
    }

    fn docker_image(&self) -> Result<Image> {
        let saved: Vec<SavedImage> =
            manifest::parse("manifest.json", &self.document("manifest.json")?)?;
        let [saved] = &saved[..] else { return Err(manifest::several_images(saved.len())) };
        let config = self.document(&saved.config)?;
        let layers = saved.layers.iter().map(|name| self.find(name)).collect::<Result<_>>()?;
        manifest::image(digest::of(&config), &config, layers)
    }

    /// The name of the blob with this digest, once its content is known to match.
    fn blob(&self, digest: &str) -> Result<String> {
        let name = format!("blobs/sha256/{}", digest::hex(digest)?);
        digest::check("a blob's digest", digest, &self.find(&name)?.0)?;
        Ok(name)
    }

    fn document(&self, name: &str) -> Result<Vec<u8>> {
        let (digest, size) = self.find(name)?;
        if size > limits::MAX_DOCUMENT_BYTES {
            return Err(manifest::too_large());
        }
        Ok(fs_err::read(self.path(&digest)?)?)
    }

    /// The digest and size of the file that `name` leads to.
    fn find(&self, name: &str) -> Result<(String, u64)> {
        let start = normalize(name.as_bytes());
        let digest = std::iter::successors(Some(&start), |name| self.links.get(*name))
            .take(MAX_LINK_HOPS)
            .find_map(|name| self.files.get(name))
            .ok_or_else(|| {
                Error::invalid(format!("{} is missing from it; save it again", quoted(name)))
            })?;
        Ok((digest.clone(), fs_err::metadata(self.path(digest)?)?.len()))
    }

    fn path(&self, digest: &str) -> Result<PathBuf> {
        Ok(self.dir.path().join(digest::hex(digest)?))
    }
}

/// One spelling for each name, for use as a key.
fn normalize(path: &[u8]) -> Vec<u8> {
    let mut parts = Vec::new();
    for part in path.split(|&byte| byte == b'/') {
        match part {
            b"" | b"." => {}
            b".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join(&b'/')
}
