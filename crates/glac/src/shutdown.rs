//! `glac host shutdown`.
//!
//! It ends the server first and then does the saving itself, so that it works alike whether or
//! not a server is running, and no call can wake what it has saved. A host of a cluster is drained before that.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use glac_cluster::Membership;
use indicatif::{ProgressBar, ProgressStyle};
use rustix::process::{Signal, kill_process};

use crate::data_dir::DataDir;
use crate::serve::start_logging;
use crate::settings::LogFormat;

pub async fn run(path: &Path) -> anyhow::Result<()> {
    let dir = DataDir::existing(path)?;
    let mut farewell = None;
    if let Some(membership) = Membership::read(&dir.host())?.filter(|_| dir.user().is_some()) {
        eprintln!("Moving its sandboxes to other hosts");
        let left =
            async { anyhow::Ok(farewell.insert(membership.farewell().await?).leave().await?) };
        if let Err(error) = left.await {
            eprintln!("warning: not all have moved, and the rest are saved here: {error:#}");
        }
    }
    let (_lock, saved) = stop(&dir, Signal::TERM).await?;
    if let Some(farewell) = farewell {
        farewell.release().await;
    }
    let next = match saved {
        0 => String::new(),
        1 => " The next `glac serve` carries on with 1 saved sandbox.".into(),
        n => format!(" The next `glac serve` carries on with {n} saved sandboxes."),
    };
    Ok(writeln!(io::stdout(), "Glac has stopped.{next}")?)
}

/// Sends the folder's server `signal`, and leaves nothing running. It gives the folder's lock, and
/// how many sandboxes it has saved.
pub async fn stop(dir: &DataDir, signal: Signal) -> anyhow::Result<(fs_err::File, usize)> {
    if let Some(server) = dir.user() {
        // It may have ended by itself since.
        let _ = kill_process(server, signal);
    }
    let lock = dir.lock(Duration::from_secs(30))?;
    start_logging(tracing::Level::WARN, LogFormat::Text);

    let style = ProgressStyle::with_template("Saving sandboxes {bar:30} {pos}/{len}")?;
    let bar = ProgressBar::no_length().with_style(style);
    let on_progress = |done, total| {
        bar.set_length(total as u64);
        bar.set_position(done as u64);
    };
    let saved =
        glac_host::shut_down(&dir.host(), crate::internal_command("disk-server")?, on_progress)
            .await;
    bar.finish_and_clear();
    Ok((lock, saved?))
}
