//! `glac sandboxes cp`.
//!
//! As with `cp`, a source goes into the destination if that is a folder, and otherwise becomes it.
//! A source that ends in `/.` stands for what the folder holds.

mod download;
mod folder;
mod upload;

use std::convert::Infallible;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use glac_client::Client;
use glac_types::{Entry, EntryKind, FileQuery};
use indicatif::ProgressBar;

use crate::signals::{self, Signals};

/// How many files of one folder are on their way at once, to hide each call's latency.
const FILES_AT_ONCE: usize = 8;

/// As in Linux.
const MAX_SYMLINK_HOPS: usize = 40;

#[derive(Debug, clap::Args)]
pub struct Cp {
    /// SANDBOX:PATH, a local path, or - for standard input
    #[arg(value_parser = place)]
    source: Place,
    /// SANDBOX:PATH, a local path, or - for standard output
    #[arg(value_parser = place)]
    destination: Place,
    #[command(flatten)]
    options: Options,
}

#[derive(Debug, Clone, Default, clap::Args)]
struct Options {
    /// Copy a folder with all that it holds
    #[arg(short, short_alias = 'R', long)]
    recursive: bool,
    /// If SOURCE is a symlink, copy what it points to
    #[arg(short = 'L', long, alias = "follow-link")]
    dereference: bool,
    /// Whose rights to use in the sandbox [default: root]
    #[arg(short, long)]
    user: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Place {
    Stdio,
    Local(PathBuf),
    Guest { sandbox: String, path: String },
}

fn place(text: &str) -> Result<Place, Infallible> {
    Ok(match text.split_once(':') {
        Some((sandbox, path)) if !sandbox.is_empty() && !sandbox.contains(['/', '.']) => {
            let path = if path.is_empty() { "." } else { path };
            Place::Guest { sandbox: sandbox.into(), path: path.into() }
        }
        _ if text == "-" => Place::Stdio,
        _ => Place::Local(text.into()),
    })
}

/// One run of `cp`.
#[derive(Debug)]
struct Transfer<'a> {
    client: &'a Client,
    sandbox: &'a str,
    options: &'a Options,
    /// Hidden until the size of the job is known.
    bar: ProgressBar,
}

impl Cp {
    pub(crate) async fn run(self, client: &Client) -> Result<u8> {
        let mut signals = Signals::catch()?;
        // Dropping the copy removes its unfinished files.
        tokio::select! {
            result = self.copy(client) => result.map(|()| 0),
            signal = signals.next() => Ok(signals::exit_code(signal)),
        }
    }

    async fn copy(&self, client: &Client) -> Result<()> {
        let options = &self.options;
        let with = |sandbox| Transfer { client, sandbox, options, bar: ProgressBar::hidden() };
        match (&self.source, &self.destination) {
            (Place::Guest { sandbox, path }, Place::Local(to)) => {
                with(sandbox).download(path, to).await
            }
            (Place::Guest { sandbox, path }, Place::Stdio) => with(sandbox).print(path).await,
            (Place::Local(from), Place::Guest { sandbox, path }) => {
                with(sandbox).upload(from, path).await
            }
            (Place::Stdio, Place::Guest { sandbox, path }) => {
                with(sandbox).upload_stream(std::io::stdin(), path).await
            }
            _ => bail!(
                "exactly one side must be SANDBOX:PATH; write a local path with a colon as ./PATH"
            ),
        }
    }
}

impl Transfer<'_> {
    fn file(&self, path: &str) -> FileQuery {
        FileQuery { path: path.into(), user: self.options.user.clone() }
    }

    /// Describes what a path in the guest leads to, and gives a path to that.
    async fn follow(&self, path: &str) -> Result<(Entry, String), glac_client::Error> {
        let mut path = path.to_owned();
        for _ in 0..MAX_SYMLINK_HOPS {
            let entry = self.client.stat(self.sandbox, &self.file(&path)).await?;
            path = match (entry.kind, &entry.target) {
                (EntryKind::Symlink, Some(target)) if target.starts_with('/') => target.clone(),
                (EntryKind::Symlink, Some(target)) => {
                    join(entry.path.rsplit_once('/').map_or("", |(parent, _)| parent), target)
                }
                _ => return Ok((entry, path)),
            };
        }
        Err(glac_types::Error::invalid_field("path", "leads into a loop of symlinks").into())
    }

    fn require_recursive(&self, folder: impl std::fmt::Display) -> Result<()> {
        let recursive = self.options.recursive.then_some(());
        recursive.with_context(|| format!("{folder} is a folder; add -r to copy it"))
    }
}

fn join(folder: &str, name: &str) -> String {
    format!("{}/{name}", folder.trim_end_matches('/'))
}

/// The name that a source has inside a destination folder. `/`, `.` and `..` have none.
fn last_name(path: &str) -> Option<&str> {
    path.trim_end_matches('/').rsplit('/').next().filter(|name| !matches!(*name, "" | "." | ".."))
}

#[cfg(test)]
mod tests;
