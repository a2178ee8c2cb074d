//! Archives for `copy` steps, known by their hashes. The host never looks inside one.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use glac_types::{Error, ErrorCode, ProjectId, ROOT_DISK_BYTES, Uploaded, upload_hash};
use sha2::{Digest, Sha256};
use tokio::io::AsyncWriteExt;

use super::cache::{by_age, touch};
use crate::error::internal;
use crate::files::cut_short;
use crate::host::Host;
use crate::shared::Shared;
use crate::stored;

const KEPT_UNUSED_FOR: Duration = Duration::from_hours(24);

impl Host {
    pub async fn add_upload(
        &self,
        project: &ProjectId,
        mut body: impl Stream<Item = io::Result<Bytes>> + Unpin,
    ) -> Result<Uploaded, Error> {
        let layout = &self.shared.layout;
        fs_err::create_dir_all(layout.scratch()).map_err(internal)?;
        let draft = tempfile::NamedTempFile::new_in(layout.scratch()).map_err(internal)?;
        let mut file = tokio::fs::File::from_std(draft.reopen().map_err(internal)?);
        let (mut hasher, mut size_bytes) = (Sha256::new(), 0);
        while let Some(piece) = body.next().await {
            let piece = piece.map_err(cut_short)?;
            size_bytes += piece.len() as u64;
            if size_bytes > ROOT_DISK_BYTES {
                let message = "an upload is at most 8 GiB; copy the files in several steps";
                return Err(Error::new(ErrorCode::TooLarge, message));
            }
            layout.check_room()?;
            hasher.update(&piece);
            file.write_all(&piece).await.map_err(internal)?;
        }
        file.flush().await.and(file.sync_all().await).map_err(internal)?;
        let digest = format!("sha256:{}", hex::encode(hasher.finalize()));
        stored::rename(draft.path(), &path_of(&self.shared, project, &digest)?)
            .await
            .map_err(internal)?;
        Ok(Uploaded { digest, size_bytes })
    }

    pub fn upload(&self, project: &ProjectId, digest: &str) -> Result<Uploaded, Error> {
        let size_bytes = open(&self.shared, project, digest)?.metadata().map_err(internal)?.len();
        Ok(Uploaded { digest: digest.into(), size_bytes })
    }
}

/// This counts as a use.
pub fn open(host: &Shared, project: &ProjectId, digest: &str) -> Result<fs_err::File, Error> {
    let path = path_of(host, project, digest)?;
    let file = stored::if_present(touch(&path).and_then(|()| fs_err::File::open(path)));
    file.map_err(internal)?.ok_or_else(|| missing(digest))
}

pub fn evict_unused(host: &Shared) -> io::Result<()> {
    let dir = host.layout.uploads();
    let mut old = by_age(&dir)?.into_iter().filter(|(age, _)| *age > KEPT_UNUSED_FOR);
    old.try_for_each(|(_, name)| stored::remove_file(&dir.join(name)))
}

fn path_of(host: &Shared, project: &ProjectId, digest: &str) -> Result<PathBuf, Error> {
    let hash = upload_hash(digest).ok_or_else(|| missing(digest))?;
    Ok(host.layout.uploads().join(format!("{project}-{hash}")))
}

fn missing(digest: &str) -> Error {
    Error::not_found(format!("there is no upload {digest:.80?}; send it to POST /v1/uploads"))
}
