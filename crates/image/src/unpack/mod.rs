//! Runs the child process that turns layers into a root disk.
//!
//! The work is a process of its own so that it has no rights, can be killed at any point, and gives
//! its memory back. The parent writes a [`Job`] as one line of JSON and then keeps the child's
//! input open: when that closes, because the parent has died in whatever way, the child exits. The
//! child answers with one [`Report`] a line.

mod child;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde::{Deserialize, Serialize};
use tempfile::{NamedTempFile, TempDir};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;

pub use self::child::unpack_main;
use crate::blobs::Blobs;
use crate::error::{Error, Result};
use crate::image::{Image, Layer, OnProgress};

/// An upgrade can put a newer program behind a running server's [`Launcher`].
const JOB_VERSION: u32 = 1;

/// How to start a process that calls [`unpack_main`].
#[derive(Clone, Debug)]
pub struct Launcher {
    pub program: PathBuf,
    pub args: Vec<OsString>,
}

/// Paths are `OsString`s, which JSON carries whether or not they are UTF-8.
#[derive(Serialize, Deserialize)]
struct Job {
    version: u32,
    image_digest: String,
    layers: Vec<(Layer, OsString)>,
    /// An empty folder, which becomes the child's root.
    jail: OsString,
    /// An empty file.
    out: OsString,
}

#[derive(Serialize, Deserialize)]
enum Report {
    /// How many stored bytes of the layers have been read.
    Read(u64),
    Finished(Result<()>),
}

pub async fn run(
    blobs: &Blobs,
    image: &Image,
    out: &Path,
    scratch: &Path,
    launcher: &Launcher,
    on_progress: OnProgress,
) -> Result<()> {
    fs_err::create_dir_all(scratch)?;
    let jail = TempDir::new_in(scratch)?;
    let disk = NamedTempFile::new_in(scratch)?;
    let job = Job {
        version: JOB_VERSION,
        image_digest: image.digest.clone(),
        layers: (image.layers.iter())
            .map(|layer| Ok((layer.clone(), blobs.path(layer)?.into())))
            .collect::<Result<_>>()?,
        jail: jail.path().into(),
        out: disk.path().into(),
    };
    let mut line = serde_json::to_vec(&job).map_err(io::Error::from)?;
    line.push(b'\n');

    let mut child = Command::new(&launcher.program)
        .args(&launcher.args)
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .map_err(|e| {
            Error::from(e).context(format!("cannot run {}", launcher.program.display()))
        })?;
    let mut lifeline = child.stdin.take().expect("it is piped");
    let mut reports = BufReader::new(child.stdout.take().expect("it is piped")).lines();
    // A child that is gone already is better described by its exit status, below.
    let _ = lifeline.write_all(&line).await;

    on_progress(0, image.size_bytes);
    let mut outcome = None;
    while let Some(line) = reports.next_line().await? {
        match serde_json::from_str(&line).map_err(io::Error::from)? {
            Report::Read(done) => on_progress(done, image.size_bytes),
            Report::Finished(result) => outcome = Some(result),
        }
    }
    let status = child.wait().await?;
    outcome.ok_or_else(|| {
        Error::host(format!("the unpacker ended early ({status}); check the host's free memory"))
    })??;

    fs_err::rename(disk.path(), out)?;
    on_progress(image.size_bytes, image.size_bytes);
    Ok(())
}
