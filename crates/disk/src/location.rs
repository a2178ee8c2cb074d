//! Where the object store is, and which one a folder is tied to.
//!
//! The tie is the file `DIR/store.json`. It has the keys too, since the disk server must go on
//! without whoever started it.

use std::collections::BTreeMap;
use std::fmt;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::limit::LimitStore;
use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;
use object_store::{ClientOptions, ObjectStore, RetryConfig};
use serde::{Deserialize, Serialize};

use crate::bucket::{Bucket, Marker};
use crate::error::{Context, Error, Result};
use crate::store::{if_present, random};

pub(crate) const FILE: &str = "store.json";
const VERSION: u32 = 1;
const MOST_REQUESTS: usize = 64;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    /// `s3://BUCKET/PREFIX`, or the absolute path of a folder.
    pub url: String,
    /// AWS's variables, such as `AWS_ACCESS_KEY_ID` and `AWS_ENDPOINT_URL`.
    pub variables: BTreeMap<String, String>,
    /// The most that this host keeps of what is in the store.
    pub cache_bytes: u64,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Tie {
    version: u32,
    location: Location,
    marker: Marker,
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Location").field("url", &self.url).finish_non_exhaustive()
    }
}

impl Location {
    pub(crate) fn is_folder(&self) -> bool {
        !self.url.starts_with("s3://")
    }

    pub(crate) fn client(&self) -> Result<Arc<dyn ObjectStore>> {
        let refuse = |error: object_store::Error| Error::other(error.to_string());
        let Some(rest) = self.url.strip_prefix("s3://") else {
            let folder = LocalFileSystem::new().with_fsync(true).with_automatic_cleanup(true);
            let path = object_store::path::Path::from_absolute_path(&self.url);
            return Ok(Arc::new(PrefixStore::new(folder, path.map_err(|it| refuse(it.into()))?)));
        };
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let mut builder = self.s3().with_bucket_name(bucket);
        let has = |key| builder.get_config_value(&key).is_some();
        if has(AmazonS3ConfigKey::Endpoint) || has(AmazonS3ConfigKey::S3Endpoint) {
            // Without keys it would ask the cloud's metadata address, and hand over what it got.
            if !has(AmazonS3ConfigKey::AccessKeyId) {
                return Err(Error::other("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"));
            }
            builder = builder.with_allow_http(true);
        }
        let store = PrefixStore::new(builder.build().map_err(refuse)?, prefix);
        Ok(Arc::new(LimitStore::new(store, MOST_REQUESTS)))
    }

    fn s3(&self) -> AmazonS3Builder {
        let options = ClientOptions::new().with_timeout(Duration::from_secs(60));
        let once = RetryConfig { max_retries: 0, ..RetryConfig::default() };
        let builder = AmazonS3Builder::new().with_client_options(options).with_retry(once);
        let known = self
            .variables
            .iter()
            .filter_map(|(name, value)| Some((name.to_ascii_lowercase().parse().ok()?, value)));
        known.fold(builder, |builder, (key, value)| builder.with_config(key, value))
    }

    /// What tells it from any other.
    pub fn address(&self) -> (&str, Vec<&String>) {
        let endpoints = self.variables.iter().filter(|(name, _)| name.contains("ENDPOINT"));
        (&self.url, endpoints.map(|(_, value)| value).collect())
    }
}

impl Tie {
    pub fn read(dir: &Path) -> Result<Option<Self>> {
        let path = dir.join(FILE);
        let decode = |bytes: Vec<u8>| {
            let tie = serde_json::from_slice::<Self>(&bytes).ok();
            tie.filter(|it| it.version == VERSION).ok_or_else(|| Error::unreadable(path.display()))
        };
        if_present(fs_err::read(&path))?.map(decode).transpose()
    }

    /// The tie to `location` of a folder that has this one. It needs the store to answer only if
    /// that is at a new address.
    pub fn make(
        old: Option<Self>,
        location: Option<Location>,
        owner: &str,
        is_shared: bool,
    ) -> Result<Option<Self>> {
        let elsewhere = |old: &Self| {
            Error::other(format!(
                "some of this installation's data is only in the object store {}; keep to that, \
                 or to a copy of it, or move with `glac host backup` and `glac host restore`",
                old.location.url
            ))
        };
        let Some(location) = location else {
            return old.map_or(Ok(None), |it| Err(elsewhere(&it)));
        };
        let marker = match &old {
            Some(old) if old.location.address() == location.address() => Some(old.marker.clone()),
            _ => Self::find_marker(&location).context(&location.url)?,
        };
        let marker = match (marker, old) {
            (found, Some(old)) if found.as_ref() != Some(&old.marker) => {
                return Err(elsewhere(&old));
            }
            (Some(marker), _) => marker,
            (None, _) => {
                // Hosts that come to an empty store together must write the same.
                let of_address =
                    blake3::hash(format!("{:?}", location.address()).as_bytes()).to_hex();
                let identity =
                    if is_shared { of_address[..16].into() } else { format!("{:016x}", random()?) };
                let marker = Marker::new(owner, identity);
                Bucket::open(&location, "")?.put_marker(&marker).context(&location.url)?;
                marker
            }
        };
        if marker.installation != owner {
            return Err(Error::other(format!(
                "{} belongs to another installation, whose data this one would take for garbage; \
                 name another folder or prefix",
                location.url
            )));
        }
        Ok(Some(Self { version: VERSION, location, marker }))
    }

    pub fn bucket(&self) -> Result<Bucket> {
        Bucket::open(&self.location, &self.marker.identity)
    }

    /// Another store of the same installation.
    pub fn neighbour(&self, location: &Location) -> Result<Bucket> {
        let bucket = Bucket::open(location, "")?;
        match bucket.marker()? {
            None => Err(Error::unavailable("no host has used this object store, or it is gone")),
            Some(it) if it.installation != self.marker.installation => {
                Err(Error::other("it belongs to another installation"))
            }
            Some(it) if it.identity == self.marker.identity => {
                Err(Error::other("it is this host's own object store, or a copy of that"))
            }
            Some(it) => Ok(bucket.known_as(it.identity)),
        }
    }

    fn find_marker(location: &Location) -> Result<Option<Marker>> {
        if location.is_folder() {
            std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&location.url)?;
        }
        Bucket::open(location, "")?.marker()
    }
}
