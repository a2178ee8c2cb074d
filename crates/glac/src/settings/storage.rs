//! The settings of the object store.

use std::path;

use anyhow::{Context, bail, ensure};
use glac_host::Location;

use super::{Options, size};

const DEFAULT_CACHE_BYTES: u64 = 10 << 30;

/// Below this, what is fetched could be dropped again before it is read.
const LEAST_CACHE_BYTES: u64 = 64 << 20;

pub(super) fn object_store(options: &Options) -> anyhow::Result<Option<Location>> {
    let cache = options.object_cache.clone();
    let cache_bytes = size("--object-cache", cache)?.unwrap_or(DEFAULT_CACHE_BYTES);
    ensure!(cache_bytes >= LEAST_CACHE_BYTES, "--object-cache must be at least 64M");
    let Some(text) = options.object_store.as_ref() else {
        return Ok(None);
    };

    let (url, variables) = match text.split_once("://") {
        Some(("s3", rest)) if !rest.starts_with('/') && !rest.is_empty() => {
            let all = std::env::vars_os()
                .filter_map(|(a, b)| a.into_string().ok().zip(b.into_string().ok()));
            let variables =
                all.filter(|(name, value)| name.starts_with("AWS_") && !value.is_empty());
            (text.trim_end_matches('/').to_owned(), variables.collect())
        }
        Some(("file", folder)) => (absolute(folder)?, [].into()),
        None => (absolute(text)?, [].into()),
        Some(_) => bail!(
            "--object-store {text:?} is not s3://BUCKET/PREFIX or a folder; the address of a service \
             other than AWS goes in AWS_ENDPOINT_URL"
        ),
    };
    Ok(Some(Location { url, variables, cache_bytes }))
}

fn absolute(folder: &str) -> anyhow::Result<String> {
    let path = path::absolute(folder).context("--object-store")?;
    let mut plain = path::PathBuf::new();
    for part in path.components() {
        if part == path::Component::ParentDir { _ = plain.pop() } else { plain.push(part) }
    }
    Ok(plain.to_str().context("--object-store needs a path in UTF-8")?.into())
}
