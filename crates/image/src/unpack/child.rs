//! The child's side: opens its files, gives up its rights, and only then reads the image.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::process::ExitCode;

use rustix::thread::{self, Gid, Uid};

use super::{JOB_VERSION, Job, Report};
use crate::archive::Watched;
use crate::error::{Error, Result};
use crate::image::Layer;
use crate::{ext4, limits, merge};

const NOBODY: u32 = 65534;
const REPORT_EVERY_BYTES: u64 = 1 << 20;

/// The body of the child that [`Launcher`](super::Launcher) starts. It must be called as root,
/// before the process has a second thread.
pub fn unpack_main() -> ExitCode {
    let result = unpack();
    let code = if result.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    report(&Report::Finished(result)).map_or(ExitCode::FAILURE, |()| code)
}

fn unpack() -> Result<()> {
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    let job = serde_json::from_str(&line).ok().filter(|job: &Job| job.version == JOB_VERSION);
    let job = job.ok_or_else(|| {
        Error::host("the unpacker and the server are different versions; restart the server")
    })?;
    limits::check_layers(job.layers.iter().map(|(layer, _)| layer.size_bytes))?;

    let open = |(layer, path): (Layer, _)| match File::open(path) {
        Ok(file) => Ok((layer, file)),
        Err(error) => Err(Error::host(format!(
            "cannot open the cached layer {} ({error}); pull or import the image again",
            layer.digest
        ))),
    };
    let layers = job.layers.into_iter().map(open).collect::<Result<Vec<_>>>()?;
    let out = File::options().write(true).open(&job.out)?;
    // It has no name, so it is gone when this process is.
    let spool = tempfile::tempfile_in(&job.jail)?;

    confine(&job.jail).map_err(|error| error.context("cannot confine the unpacker"))?;
    std::thread::Builder::new().spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        std::process::exit(1);
    })?;

    let read = Cell::new(0);
    let count = |bytes: usize| {
        let before = read.replace(read.get() + bytes as u64);
        if read.get() / REPORT_EVERY_BYTES > before / REPORT_EVERY_BYTES {
            report(&Report::Read(read.get()))?;
        }
        Ok(())
    };
    let layers = layers.into_iter().map(|(layer, file)| (layer, Watched::new(file, &count)));
    let tree = merge::layers(layers, BufWriter::with_capacity(1 << 20, &spool))?;
    ext4::write(tree, job.image_digest.as_bytes(), &out, |_, buffer, at| {
        spool.read_exact_at(buffer, at)
    })
}

/// Leaves this process in an empty root that it may not write to, with only its open files.
fn confine(jail: &std::ffi::OsStr) -> Result<()> {
    let (uid, gid) = (Uid::from_raw(NOBODY), Gid::from_raw(NOBODY));
    rustix::process::chroot(jail)?;
    rustix::process::chdir("/")?;
    thread::set_no_new_privs(true)?;
    thread::set_thread_groups(&[])?;
    thread::set_thread_res_gid(gid, gid, gid)?;
    Ok(thread::set_thread_res_uid(uid, uid, uid)?)
}

fn report(report: &Report) -> io::Result<()> {
    writeln!(io::stdout(), "{}", serde_json::to_string(report)?)
}
