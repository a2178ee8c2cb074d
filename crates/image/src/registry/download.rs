//! Downloads one layer, carrying on by `Range` after a broken connection.

use std::io::SeekFrom;
use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::{CONTENT_RANGE, HeaderMap, HeaderValue, RANGE};
use sha2::{Digest, Sha256};
use tokio::fs::File;
use tokio::io::{AsyncSeekExt, AsyncWriteExt, BufWriter};

use super::repository::Repository;
use super::transport::{Failure, unreachable};
use crate::digest;
use crate::error::{Error, ErrorKind, Result};
use crate::image::Layer;

/// The waits between attempts. An attempt that gets further than any before starts them afresh.
const BACKOFF_MS: [u64; 6] = [50, 200, 500, 1000, 2000, 4000];

struct Download<'a> {
    layer: &'a Layer,
    file: BufWriter<File>,
    /// Has seen exactly the `done` bytes in the file, whichever attempts brought them.
    hasher: Sha256,
    done: u64,
    furthest: u64,
    on_bytes: &'a (dyn Fn(u64) + Sync),
}

/// Writes `layer` to the empty `file`, checked and synced. `on_bytes` is told of each advance.
pub async fn download(
    repository: &Repository,
    layer: &Layer,
    file: std::fs::File,
    on_bytes: &(dyn Fn(u64) + Sync),
) -> Result<()> {
    let file = BufWriter::with_capacity(1 << 20, File::from_std(file));
    let mut download =
        Download { layer, file, hasher: Sha256::new(), done: 0, furthest: 0, on_bytes };
    let mut backoff = BACKOFF_MS.into_iter();
    while download.done < layer.size_bytes {
        let before = download.furthest;
        let Err(Failure { error, .. }) = download.attempt(repository).await else { break };
        if download.furthest > before {
            backoff = BACKOFF_MS.into_iter();
        }
        let wait = backoff.next().filter(|_| error.kind() == ErrorKind::Unreachable);
        tracing::debug!(layer = layer.digest, %error, ?wait, "a layer's download broke off");
        tokio::time::sleep(Duration::from_millis(wait.ok_or(error)?)).await;
    }
    digest::check("its digest", &layer.digest, &digest::finish(download.hasher))?;
    download.file.flush().await?;
    Ok(download.file.get_ref().sync_data().await?)
}

impl Download<'_> {
    async fn attempt(&mut self, repository: &Repository) -> Result<(), Failure> {
        let mut headers = HeaderMap::new();
        if self.done > 0 {
            let range = HeaderValue::try_from(format!("bytes={}-", self.done));
            headers.insert(RANGE, range.expect("digits are valid in a header"));
        }
        let mut response = repository.get(&format!("blobs/{}", self.layer.digest), headers).await?;

        let partial = response.status() == StatusCode::PARTIAL_CONTENT;
        if !partial {
            self.restart().await?;
        } else if !(response.headers().get(CONTENT_RANGE)).is_some_and(|range| {
            range.as_bytes().starts_with(format!("bytes {}-", self.done).as_bytes())
        }) {
            self.restart().await?;
            return Err(unreachable("it sent the wrong part of a layer").into());
        }
        let whole_length = response.content_length().filter(|_| !partial);
        if whole_length.is_some_and(|length| length != self.layer.size_bytes) {
            return Err(self.wrong_size().into());
        }

        while let Some(chunk) = response.chunk().await? {
            self.append(&chunk).await?;
        }
        if self.done < self.layer.size_bytes {
            return Err(unreachable("a layer ended early").into());
        }
        Ok(())
    }

    async fn restart(&mut self) -> Result<()> {
        self.file.seek(SeekFrom::Start(0)).await?;
        (self.hasher, self.done) = (Sha256::new(), 0);
        Ok(())
    }

    async fn append(&mut self, chunk: &[u8]) -> Result<()> {
        self.done += chunk.len() as u64;
        if self.done > self.layer.size_bytes {
            return Err(self.wrong_size());
        }
        self.hasher.update(chunk);
        self.file.write_all(chunk).await?;
        if self.done > self.furthest {
            (self.on_bytes)(self.done - self.furthest);
            self.furthest = self.done;
        }
        Ok(())
    }

    fn wrong_size(&self) -> Error {
        let size = self.layer.size_bytes;
        Error::invalid(format!(
            "it is not the {size} bytes its manifest says; push the image again"
        ))
    }
}
