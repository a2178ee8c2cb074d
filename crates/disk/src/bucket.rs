//! The object store: a bucket, or a folder.
//!
//! ```text
//! glac.json                 the format, and whose store it is
//! objects/ab/ab12…          chunks, patches and manifests, each one zstd frame
//! heads/NAME/EPOCH-NUMBER   heads, of which the highest counts, by epoch and then by number
//! heads/NAME/NUMBER         those of epoch 0, which is that of a host with the store to itself
//! ```
//!
//! It is asked for nothing but put, get, list and delete, with a list that shows what has been put.
//! Calls block, and make one attempt: their callers know whether to wait.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use serde::{Deserialize, Serialize};
use tokio::runtime::Runtime;

use crate::error::{Error, Result};
use crate::location::Location;
use crate::store::Digest;

const MARKER: &str = "glac.json";
const VERSION: u32 = 1;

/// Above any patch, manifest or head.
const MOST_BYTES: usize = 128 << 20;

/// Quick enough to keep up with a disk.
const LEVEL: i32 = 1;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker {
    version: u32,
    pub installation: String,
    /// Tells this store from an empty one in its place, and goes with its content if that is moved.
    pub identity: String,
}

/// Orders the heads of one name. None is used twice, so a late request can overwrite nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    pub epoch: u64,
    /// When it was stored, in microseconds since 1970, unless the clock has gone back.
    pub number: u64,
}

pub struct Bucket {
    pub cache_bytes: u64,
    url: String,
    is_folder: bool,
    store: Arc<dyn ObjectStore>,
    runtime: Runtime,
    identity: String,
    is_checked: AtomicBool,
}

impl Marker {
    pub fn new(installation: &str, identity: String) -> Self {
        Self { version: VERSION, installation: installation.into(), identity }
    }
}

impl Version {
    /// A new one of this epoch, above `last` unless that is of a later.
    pub fn after(last: Option<Self>, epoch: u64) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        let last = last.filter(|last| last.epoch == epoch);
        Self { epoch, number: last.map_or(now, |last| now.max(last.number.saturating_add(1))) }
    }

    fn parse(text: &str) -> Option<Self> {
        let (epoch, number) = text.split_once('-').unwrap_or(("0", text));
        Some(Self { epoch: epoch.parse().ok()?, number: number.parse().ok()? })
    }
}

impl Bucket {
    /// Reaches nothing yet. It will refuse a store that is not the one with this identity.
    pub fn open(location: &Location, identity: &str) -> Result<Self> {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        Ok(Self {
            cache_bytes: location.cache_bytes,
            url: location.url.clone(),
            is_folder: location.is_folder(),
            store: location.client()?,
            runtime: runtime.worker_threads(2).enable_all().build()?,
            identity: identity.into(),
            is_checked: false.into(),
        })
    }

    /// For one whose marker has just been read.
    pub fn known_as(self, identity: String) -> Self {
        Self { identity, is_checked: true.into(), ..self }
    }

    /// How long after it has failed a request is taken to be able to take effect.
    pub fn lateness(&self) -> Duration {
        if self.is_folder { Duration::ZERO } else { Duration::from_mins(1) }
    }

    pub fn marker(&self) -> Result<Option<Marker>> {
        let decode = |bytes: Bytes| {
            let marker = serde_json::from_slice::<Marker>(&bytes).ok();
            let marker = marker.filter(|marker| marker.version == VERSION);
            marker.ok_or_else(|| Error::unreadable(format_args!("{}/{MARKER}", self.url)))
        };
        self.get(&MARKER.into())?.map(decode).transpose()
    }

    pub fn put_marker(&self, marker: &Marker) -> Result<()> {
        self.run(self.store.put(&MARKER.into(), serde_json::to_vec(marker)?.into())).map(drop)
    }

    pub fn check_identity(&self) -> Result<()> {
        let is_ours = self.marker()?.is_some_and(|marker| marker.identity == self.identity);
        self.is_checked.store(is_ours, Ordering::Relaxed);
        is_ours.then_some(()).ok_or_else(|| {
            Error::unavailable(format!("the object store has lost its {MARKER}, or is another one"))
        })
    }

    pub fn put_object(&self, digest: Digest, bytes: &[u8]) -> Result<()> {
        self.put(&object_key(digest), compress(bytes)?)
    }

    pub fn get_object(&self, digest: Digest) -> Result<Vec<u8>> {
        let key = object_key(digest);
        let Some(stored) = self.get_checked(&key)? else {
            return Err(Error::lost(format!("{key} is missing from the object store")));
        };
        decompress(&stored).filter(|bytes| digest.matches(bytes)).ok_or_else(|| {
            Error::corrupt(format!(
                "{key} in the object store is corrupt: it does not match its hash"
            ))
        })
    }

    pub fn list_objects(&self, is_wanted: impl Fn(&Digest) -> bool) -> Result<Vec<Digest>> {
        self.list("objects", |key| Digest::parse(key.filename()?).filter(&is_wanted))
    }

    pub fn delete_objects(&self, digests: &[Digest]) -> Result<()> {
        self.run(delete(self.store.clone(), digests.iter().copied().map(object_key).collect()))
    }

    pub fn put_head(&self, name: &str, version: Version, bytes: Vec<u8>) -> Result<()> {
        self.put(&head_key(name, version), bytes)
    }

    pub fn get_head(&self, name: &str, version: Version) -> Result<Option<Bytes>> {
        self.get_checked(&head_key(name, version))
    }

    /// Those of a name's heads, rising.
    pub fn versions(&self, name: &str) -> Result<Vec<Version>> {
        Ok(self.heads_under(&format!("heads/{name}"))?.remove(name).unwrap_or_default())
    }

    pub fn list_heads(&self) -> Result<BTreeMap<String, Vec<Version>>> {
        self.heads_under("heads")
    }

    pub fn delete_head(&self, name: &str, version: Version) -> Result<()> {
        self.run(delete(self.store.clone(), vec![head_key(name, version)]))
    }

    /// Deletes heads that no longer count, without waiting. Any that stay are met by the next sweep.
    pub fn retire_heads(&self, name: &str, versions: &[Version]) {
        if !versions.is_empty() {
            let keys = versions.iter().map(|version| head_key(name, *version)).collect();
            self.runtime.spawn(delete(self.store.clone(), keys));
        }
    }

    fn heads_under(&self, prefix: &str) -> Result<BTreeMap<String, Vec<Version>>> {
        let parse = |key: &Path| {
            let (name, version) = key.as_ref().strip_prefix("heads/")?.split_once('/')?;
            Some((name.to_owned(), Version::parse(version)?))
        };
        let (mut listed, mut heads) = (self.list(prefix, parse)?, BTreeMap::<_, Vec<_>>::new());
        if listed.is_empty() {
            self.check_identity()?;
        }
        listed.sort();
        listed.into_iter().for_each(|(name, it)| heads.entry(name).or_default().push(it));
        Ok(heads)
    }

    fn list<T>(&self, prefix: &str, pick: impl Fn(&Path) -> Option<T>) -> Result<Vec<T>> {
        self.ensure_checked()?;
        let listing = self.store.list(Some(&prefix.into()));
        self.run(
            listing.try_filter_map(|it| std::future::ready(Ok(pick(&it.location)))).try_collect(),
        )
    }

    fn put(&self, key: &Path, bytes: Vec<u8>) -> Result<()> {
        self.ensure_checked()?;
        self.run(self.store.put(key, bytes.into()))?;
        // If its file system has been unmounted, that has gone to the mount point.
        if self.is_folder { self.check_identity() } else { Ok(()) }
    }

    /// An absence is believed only of a store that is still there itself.
    fn get_checked(&self, key: &Path) -> Result<Option<Bytes>> {
        self.ensure_checked()?;
        self.get(key)?.map_or_else(|| self.check_identity().map(|()| None), |it| Ok(Some(it)))
    }

    fn get(&self, key: &Path) -> Result<Option<Bytes>> {
        self.run(async {
            match self.store.get(key).await {
                Ok(found) if found.meta.size > MOST_BYTES as u64 => Ok(Some(Bytes::new())),
                Ok(found) => found.bytes().await.map(Some),
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                Err(error) => Err(error),
            }
        })
    }

    fn ensure_checked(&self) -> Result<()> {
        if self.is_checked.load(Ordering::Relaxed) { Ok(()) } else { self.check_identity() }
    }

    fn run<T>(&self, call: impl Future<Output = object_store::Result<T>>) -> Result<T> {
        self.runtime.block_on(call).map_err(|error| {
            let causes =
                std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
            let (mut said, cause) = (error.to_string(), causes.last().map(ToString::to_string));
            said.extend(cause.filter(|it| !said.contains(it)).map(|it| format!(": {it}")));
            Error::unavailable(format!("the object store failed: {said:.600}"))
        })
    }
}

async fn delete(store: Arc<dyn ObjectStore>, keys: Vec<Path>) -> object_store::Result<()> {
    let mut outcomes = store.delete_stream(stream::iter(keys).map(Ok).boxed());
    while let Some(outcome) = outcomes.next().await {
        match outcome {
            Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

pub fn compress(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut compressor = zstd::bulk::Compressor::new(LEVEL)?;
    compressor.include_checksum(true)?;
    Ok(compressor.compress(bytes)?)
}

pub fn decompress(bytes: &[u8]) -> Option<Vec<u8>> {
    let size = zstd::zstd_safe::get_frame_content_size(bytes).ok()??;
    zstd::bulk::decompress(bytes, MOST_BYTES.min(size as usize)).ok()
}

fn object_key(digest: Digest) -> Path {
    format!("objects/{}", digest.path()).into()
}

fn head_key(name: &str, Version { epoch, number }: Version) -> Path {
    match epoch {
        0 => format!("heads/{name}/{number:020}").into(),
        _ => format!("heads/{name}/{epoch:020}-{number:020}").into(),
    }
}
