//! `glac serve --detach`: the same command again, in a session of its own.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, bail};
use fs_err::os::unix::fs::OpenOptionsExt;

use crate::data_dir::DataDir;

/// Returns once the server is listening, or fails with what it said.
pub fn start(dir: &DataDir) -> anyhow::Result<()> {
    let mut options = fs_err::File::options();
    let mut log = options.read(true).append(true).create(true).mode(0o600).open(dir.log())?;
    let before = log.metadata()?.len();

    let mut command = Command::new(std::env::current_exe()?);
    command.args(std::env::args_os().skip(1)).arg("--detached");
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(log.file().try_clone()?);
    // SAFETY: `setsid` is a bare system call.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    let mut server = command.spawn().context("starting the server")?;

    let mut url = String::new();
    BufReader::new(server.stdout.take().context("the server has no output")?)
        .read_line(&mut url)?;
    if url.is_empty() {
        server.wait()?;
        let mut said = String::new();
        log.seek(SeekFrom::Start(before))?;
        log.read_to_string(&mut said)?;
        bail!("the server did not start:\n{}", said.trim_end());
    }
    eprintln!("The server runs as pid {}, and logs to {}.", server.id(), dir.log().display());
    Ok(io::stdout().write_all(url.as_bytes())?)
}
