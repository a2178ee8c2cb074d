//! The server's log: a file behind standard error that starts over when it grows large.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::time::SystemTime;

use crate::error::Result;

pub(crate) const FILE: &str = "server.log";
const LIMIT: i64 = 1 << 20;

/// Points standard error at the log of `dir`.
pub(crate) fn attach(dir: &Path) -> Result<()> {
    let file = fs_err::OpenOptions::new().create(true).append(true).open(dir.join(FILE))?;
    Ok(rustix::stdio::dup2_stderr(&file)?)
}

/// Writes one line. Failures are ignored, because the server must keep working on a full disk.
pub(crate) fn line(message: impl Display) {
    let mut log = io::stderr().lock();
    if rustix::fs::fstat(&log).is_ok_and(|stat| stat.st_size > LIMIT) {
        let _ = rustix::fs::ftruncate(&log, 0);
    }
    let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let _ = log.write_all(format!("{seconds} {message}\n").as_bytes());
}
