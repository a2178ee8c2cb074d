//! Request bodies of any length, streamed.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, OnceLock};
use std::{fmt, io};

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Body, RequestBuilder};
use serde::de::DeserializeOwned;

use crate::retry::Repeat;
use crate::transport::{copy, decode};
use crate::{Client, Error, Result};

const CHUNK_BYTES: usize = 256 << 10;

/// Each attempt may send gigabytes, so time alone is no bound on how many to make.
const MAX_BROKEN_ATTEMPTS: u32 = 3;

type Chunks = BoxStream<'static, io::Result<Bytes>>;

/// The content of a file or an image's archive.
pub struct Upload {
    source: Source,
    progress: Arc<dyn Fn(u64) + Send + Sync>,
}

enum Source {
    File(Arc<File>),
    Stream(Option<Chunks>),
}

impl Upload {
    /// A regular file, from its start. It is read again if the connection breaks.
    pub fn file(file: File) -> Self {
        Self::new(Source::File(Arc::new(file)))
    }

    /// Content that can be read only once, so the call is not repeated.
    pub fn stream(chunks: impl Stream<Item = io::Result<Bytes>> + Send + 'static) -> Self {
        Self::new(Source::Stream(Some(chunks.boxed())))
    }

    /// Reports how many bytes have been sent. The count starts again with each attempt.
    pub fn on_progress(self, progress: impl Fn(u64) + Send + Sync + 'static) -> Self {
        Self { progress: Arc::new(progress), ..self }
    }

    fn new(source: Source) -> Self {
        Self { source, progress: Arc::new(drop) }
    }

    /// The body of one attempt. A failure to read is left in `failure`, because the HTTP library
    /// would report it as a broken connection.
    fn body(&mut self, failure: Arc<OnceLock<io::Error>>) -> Body {
        let chunks = match &mut self.source {
            Source::File(file) => read(Arc::clone(file)),
            Source::Stream(chunks) => chunks.take().expect("a stream is sent only once"),
        };
        let (progress, mut sent) = (Arc::clone(&self.progress), 0);
        Body::wrap_stream(chunks.map(move |chunk| match chunk {
            Ok(chunk) => {
                sent += chunk.len() as u64;
                progress(sent);
                Ok(chunk)
            }
            Err(error) => Err(io::Error::from(failure.get_or_init(|| error).kind())),
        }))
    }
}

impl fmt::Debug for Upload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Upload").finish_non_exhaustive()
    }
}

/// Reads by position, so that an attempt that is still winding down cannot disturb the next.
fn read(file: Arc<File>) -> Chunks {
    let chunks = stream::try_unfold((file, 0), |(file, offset)| async move {
        let read = move || {
            let mut chunk = vec![0; CHUNK_BYTES];
            let len = file.read_at(&mut chunk, offset)?;
            chunk.truncate(len);
            Ok((len > 0).then(|| (chunk.into(), (file, offset + len as u64))))
        };
        tokio::task::spawn_blocking(read).await?
    });
    chunks.boxed()
}

impl Client {
    /// Sends a call that has the same effect however often it is carried out.
    pub(crate) async fn upload<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
        mut upload: Upload,
    ) -> Result<T> {
        let request = request.header(CONTENT_TYPE, "application/octet-stream");
        let mut retry = self.retry(Repeat::Harmless);
        let mut broken = 0;
        loop {
            let failure = Arc::new(OnceLock::new());
            let attempt = copy(&request).body(upload.body(Arc::clone(&failure)));
            let error = match self.exchange(attempt).await {
                Ok(body) => return decode(&body),
                Err(error) => error,
            };
            if let Some(failure) = failure.get() {
                return Err(io::Error::new(failure.kind(), failure.to_string()).into());
            }
            broken += u32::from(matches!(error, Error::Broken(_)));
            if matches!(upload.source, Source::Stream(_)) || broken == MAX_BROKEN_ATTEMPTS {
                return Err(error);
            }
            retry.after(error).await?;
        }
    }
}
