//! Makes layers and images, including those that no well-behaved tool would.

use std::collections::BTreeMap;
use std::io::Write;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};

pub const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

pub struct Tar(tar::Builder<Vec<u8>>);

impl Tar {
    pub fn new() -> Self {
        Self(tar::Builder::new(Vec::new()))
    }

    /// Adds an entry whose path is written as it is given.
    pub fn entry(mut self, path: &str, data: &[u8], edit: impl FnOnce(&mut Header)) -> Self {
        let mut header = Header::new_gnu();
        match header.as_old_mut().name.get_mut(..path.len()) {
            Some(name) => name.copy_from_slice(path.as_bytes()),
            None => self = self.pax(&[("path", path.as_bytes())]),
        }
        header.set_mode(0o644);
        header.set_size(data.len() as u64);
        edit(&mut header);
        header.set_cksum();
        self.0.append(&header, data).unwrap();
        self
    }

    pub fn file(self, path: &str, data: impl AsRef<[u8]>) -> Self {
        self.entry(path, data.as_ref(), |_| {})
    }

    pub fn symlink(self, path: &str, target: &str) -> Self {
        self.link(EntryType::Symlink, path, target)
    }

    pub fn hard_link(self, path: &str, target: &str) -> Self {
        self.link(EntryType::Link, path, target)
    }

    /// Adds records for the next entry.
    pub fn pax(mut self, records: &[(&str, &[u8])]) -> Self {
        self.0.append_pax_extensions(records.iter().copied()).unwrap();
        self
    }

    pub fn done(self) -> Vec<u8> {
        self.0.into_inner().unwrap()
    }

    fn link(self, kind: EntryType, path: &str, target: &str) -> Self {
        self.pax(&[("linkpath", target.as_bytes())]).entry(path, b"", |h| h.set_entry_type(kind))
    }
}

pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

/// Bytes with no period that a misplaced block could hide in.
pub fn noise(length: usize) -> Vec<u8> {
    (0u32..).flat_map(|index| Sha256::digest(index.to_le_bytes())).take(length).collect()
}

#[derive(Clone, Default)]
pub struct TestImage {
    /// Every document and layer, by digest.
    pub blobs: BTreeMap<String, Vec<u8>>,
    /// The digest of the manifest or index that the tag stands for.
    pub top: String,
    pub layers: Vec<String>,
}

impl TestImage {
    pub fn new(tars: &[Vec<u8>]) -> Self {
        Self::stored_as(tars, tars)
    }

    /// Whatever `stored` holds, the manifest calls it gzip.
    pub fn stored_as(tars: &[Vec<u8>], stored: &[Vec<u8>]) -> Self {
        let mut image = Self::default();
        let config = image.add("application/vnd.docker.container.image.v1+json", &config(tars));
        let kind = "application/vnd.docker.image.rootfs.diff.tar.gzip";
        let layers: Vec<_> = stored.iter().map(|blob| image.add(kind, blob)).collect();
        image.layers = stored.iter().map(|blob| digest(blob)).collect();
        image.topped(&json!({"schemaVersion": 2, "config": config, "layers": layers}))
    }

    /// Puts an index in front, with an attestation and another platform listed first.
    pub fn indexed(self) -> Self {
        let entry = |os, architecture, digest: &str| json!({"digest": digest, "platform": {"os": os, "architecture": architecture}});
        let manifests = [
            entry("unknown", "unknown", &digest(b"attestation")),
            entry("linux", "s390x", &digest(b"other")),
            entry("linux", ARCHITECTURE, &self.top),
        ];
        self.topped(&json!({"schemaVersion": 2, "manifests": manifests}))
    }

    pub fn oci_archive(&self) -> Tar {
        let blobs = self.blobs.iter().fold(Tar::new(), |tar, (digest, blob)| {
            tar.file(&format!("./blobs/{}", digest.replace(':', "/")), blob)
        });
        blobs.file("index.json", json!({"manifests": [{"digest": self.top}]}).to_string())
    }

    fn add(&mut self, media_type: &str, blob: &[u8]) -> Value {
        let digest = digest(blob);
        self.blobs.insert(digest.clone(), blob.to_vec());
        json!({"mediaType": media_type, "digest": digest, "size": blob.len()})
    }

    fn topped(mut self, document: &Value) -> Self {
        self.top = self.add("", document.to_string().as_bytes())["digest"].as_str().unwrap().into();
        self
    }
}

pub fn config(tars: &[Vec<u8>]) -> Vec<u8> {
    let diff_ids: Vec<_> = tars.iter().map(|tar| digest(tar)).collect();
    let config =
        json!({"os": "linux", "architecture": ARCHITECTURE, "rootfs": {"diff_ids": diff_ids}});
    config.to_string().into_bytes()
}
