//! Files in a sandbox.

use bytes::Bytes;
use glac_types::{
    Entry, EntryList, FileEvent, FileQuery, MakeDir, MakeSymlink, UpdateFile, WatchLine,
    WatchQuery, WriteFileQuery,
};
use reqwest::{Method, RequestBuilder, Response};

use crate::lines::Lines;
use crate::retry::Repeat;
use crate::transport::{copy, next_chunk};
use crate::{Client, Result, Upload};

/// A file's content, on its way.
#[derive(Debug)]
pub struct Download {
    size: Option<u64>,
    response: Response,
}

impl Download {
    /// How many bytes there are in all.
    pub fn size(&self) -> Option<u64> {
        self.size
    }

    /// The next bytes, or `None` after the last.
    ///
    /// A download that is cut short is an error. It is not resumed, since the file may have been
    /// replaced meanwhile.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        next_chunk(&mut self.response).await
    }
}

/// A folder's changes. It is not resumed, since some could be missed meanwhile.
#[derive(Debug)]
pub struct Watch(Lines);

impl Watch {
    /// `None` once the folder has gone.
    pub async fn next(&mut self) -> Result<Option<FileEvent>> {
        match self.0.next().await? {
            Some(WatchLine::Event(event)) => Ok(Some(event)),
            Some(WatchLine::Error(error)) => Err(error.into()),
            None => Ok(None),
        }
    }
}

impl Client {
    /// Returns once no change will be missed.
    pub async fn watch_files(&self, sandbox: &str, folder: &WatchQuery) -> Result<Watch> {
        let request = self.files(Method::GET, sandbox, Some("watch"))?.query(folder);
        Ok(Watch(Lines::new(self.download(request).await?.response)))
    }

    pub async fn read_file(&self, sandbox: &str, file: &FileQuery) -> Result<Download> {
        self.download(self.files(Method::GET, sandbox, None)?.query(file)).await
    }

    pub async fn write_file(
        &self,
        sandbox: &str,
        file: &WriteFileQuery,
        content: Upload,
    ) -> Result<Entry> {
        self.upload(self.files(Method::PUT, sandbox, None)?.query(file), content).await
    }

    pub async fn update_file(
        &self,
        sandbox: &str,
        file: &FileQuery,
        update: &UpdateFile,
    ) -> Result<Entry> {
        let request = self.files(Method::PATCH, sandbox, None)?.query(file).json(update);
        self.call(Repeat::Harmless, request).await
    }

    /// Describes the path itself, not what a symlink there points to.
    pub async fn stat(&self, sandbox: &str, file: &FileQuery) -> Result<Entry> {
        let request = self.files(Method::GET, sandbox, Some("stat"))?.query(file);
        self.call(Repeat::Harmless, request).await
    }

    pub async fn list_dir(&self, sandbox: &str, folder: &FileQuery) -> Result<Vec<Entry>> {
        let request = self.files(Method::GET, sandbox, Some("list"))?.query(folder);
        self.call(Repeat::Harmless, request).await.map(|list: EntryList| list.entries)
    }

    pub async fn make_dir(&self, sandbox: &str, folder: &MakeDir) -> Result<Entry> {
        let request = self.files(Method::POST, sandbox, Some("mkdir"))?.query(folder);
        self.call(Repeat::Harmless, request).await
    }

    pub async fn make_symlink(
        &self,
        sandbox: &str,
        link: &FileQuery,
        target: &str,
    ) -> Result<Entry> {
        let request = self.files(Method::POST, sandbox, Some("symlink"))?.query(link);
        self.call(Repeat::Harmless, request.json(&MakeSymlink { target: target.into() })).await
    }

    fn files(&self, method: Method, sandbox: &str, action: Option<&str>) -> Result<RequestBuilder> {
        let mut segments = vec!["sandboxes", sandbox, "files"];
        segments.extend(action);
        self.request(method, &segments)
    }

    async fn download(&self, request: RequestBuilder) -> Result<Download> {
        let mut retry = self.retry(Repeat::Harmless);
        loop {
            match self.send(copy(&request)).await {
                Ok(response) => return Ok(Download { size: response.content_length(), response }),
                Err(error) => retry.after(error).await?,
            }
        }
    }
}
