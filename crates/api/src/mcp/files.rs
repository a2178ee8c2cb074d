//! Tools for files.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures_util::{TryStreamExt, stream};
use glac_control::Files;
use glac_types::{Entry, EntryKind, Error, FileQuery, Query};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::ContentBlock;
use rmcp::schemars::{self, JsonSchema};
use rmcp::{tool, tool_router};
use serde::Deserialize;

use super::excerpt::{MOST_BYTES, MOST_IMAGE_BYTES, as_text, lines_that_fit, whole_characters};
use super::{Outcome, Tools};

/// How the images that models can see begin.
const IMAGES: [(&[u8], &str); 2] = [(b"\x89PNG", "image/png"), (b"\xff\xd8\xff", "image/jpeg")];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Read {
    /// The sandbox's id or name.
    sandbox: String,
    path: String,
    /// Where an earlier answer was cut.
    #[serde(default)]
    offset: u64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Write {
    /// The sandbox's id or name.
    sandbox: String,
    path: String,
    content: String,
    /// Whether `content` is in base64.
    #[serde(default)]
    base64: bool,
}

#[tool_router(router = file_tools, vis = "pub")]
impl Tools {
    /// Read a text file, a page at a time, or look at a PNG or JPEG image.
    #[tool(annotations(read_only_hint = true))]
    async fn sandbox_read_file(
        &self,
        Parameters(given): Parameters<Read>,
    ) -> Outcome<ContentBlock> {
        let Read { sandbox, path, offset } = given;
        let files = self.files(&sandbox, &path).await?;
        let (bytes, size) = read(&files, &path, offset, MOST_BYTES).await?;
        if let Some((_, kind)) =
            IMAGES.iter().find(|(start, _)| offset == 0 && bytes.starts_with(start))
        {
            let most = MOST_IMAGE_BYTES / 4 * 3;
            if size > most as u64 {
                let message = format!("is an image of {size} bytes; scale it down to {most}");
                return Err(Error::invalid_field("path", message).into());
            }
            let (image, _) = read(&files, &path, 0, most).await?;
            return Ok(ContentBlock::image(BASE64_STANDARD.encode(image), *kind));
        }
        if bytes.contains(&0) {
            let message = format!("is a binary file of {size} bytes; examine it with a command");
            return Err(Error::invalid_field("path", message).into());
        }
        if offset.saturating_add(bytes.len() as u64) >= size {
            return Ok(ContentBlock::text(as_text(&bytes)));
        }
        let page = whole_characters(&bytes);
        let (text, next) = (as_text(page), offset + page.len() as u64);
        let rest = size - next;
        Ok(ContentBlock::text(format!(
            "{text}\n[The file was cut; {rest} more bytes are at offset {next}]"
        )))
    }

    /// Write a whole file, making the folders above it.
    #[tool(annotations(idempotent_hint = true))]
    async fn sandbox_write_file(&self, Parameters(given): Parameters<Write>) -> Outcome {
        let content = match given.base64 {
            true => BASE64_STANDARD.decode(given.content).map_err(|error| {
                Error::invalid_field("content", format!("is not base64: {error}"))
            })?,
            false => given.content.into(),
        };
        let files = self.files(&given.sandbox, &given.path).await?;
        let body = stream::iter([Ok(Bytes::from(content))]);
        let Entry { path, size_bytes, .. } = files.write(&given.path, None, None, body).await?;
        Ok(format!("Wrote {size_bytes} bytes to {path}"))
    }

    /// List a folder, with each entry's size in bytes.
    #[tool(annotations(read_only_hint = true))]
    async fn sandbox_list_files(&self, Parameters(given): Parameters<Read>) -> Outcome {
        let entries = self.files(&given.sandbox, &given.path).await?.list(&given.path).await?;
        let entries = entries.get(given.offset as usize..).unwrap_or_default();
        let (text, shown) = lines_that_fit(entries.iter().map(|entry| match entry {
            Entry { name, kind: EntryKind::Directory, .. } => format!("{name}/"),
            Entry { name, target: Some(target), .. } => format!("{name} -> {target}"),
            Entry { name, size_bytes, .. } => format!("{name}\t{size_bytes}"),
        }));
        let next = given.offset + shown as u64;
        Ok(match entries.len() - shown {
            0 if shown == 0 => "It is empty.".into(),
            0 => text,
            rest => format!("{text}[The list was cut; {rest} more entries are at offset {next}]"),
        })
    }

    async fn files(&self, sandbox: &str, path: &str) -> Result<Files, Error> {
        FileQuery { path: path.into(), user: None }.validate()?;
        self.control.files(&self.caller, sandbox, None).await
    }
}

/// Gives the file's size too.
async fn read(files: &Files, path: &str, from: u64, most: usize) -> Result<(Vec<u8>, u64), Error> {
    let file = files.open(path).await?;
    let size = file.size();
    let range = from.min(size)..from.saturating_add(most as u64).min(size);
    Ok((file.read(range).map_ok(Vec::from).try_concat().await?, size))
}
