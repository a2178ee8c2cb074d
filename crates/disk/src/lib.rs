//! Copy-on-write disks on a content-addressed chunk store.
//!
//! A *snapshot* is an immutable, named list of chunks. A *disk* is such a list plus a local layer
//! of the blocks written since. One disk server per folder shows each disk as a file through FUSE,
//! for a VMM to open. It outlives the process that starts it, and the next one adopts it.
//!
//! ```text
//! Disks ── control socket ──┐            VMM ── DIR/mnt/NAME ── kernel
//!                           │                                     │
//!        supervisor ── worker: control requests, FUSE requests ───┘
//!                           │
//!                         store: snapshots, layers, chunks
//! ```
//!
//! | What ends | What a guest sees |
//! |---|---|
//! | The process that holds [`Disks`] | Nothing |
//! | The server's binary, replaced by another | A short wait |
//! | The worker, on Linux 6.9 or later | A short wait |
//! | The supervisor, or the worker on an older kernel | Its disk is cut ([`Disks::lost`]), and keeps every completed write |
//! | The host | Its disk keeps every flushed write |
//!
//! With an object store, the server also copies *replicated* disks and *checkpoints* there, each
//! under a *head*. A host that has only the head reads the rest on demand. While the store is down,
//! a guest waits if it needs it, and nothing fails.
//!
//! Several hosts can share one object store, each under a [`Tenure`]. A name then has one owner at a
//! time ([`Disks::take_over`]), unless it is of something that never changes ([`Disks::share`]), and
//! the store is swept by all of them together ([`Disks::list_garbage`]).

mod bucket;
mod client;
mod control;
mod error;
mod fuse;
mod location;
mod log;
mod server;
mod store;
mod tenure;
mod waits;

pub use client::{Capture, Disks, TakenCapture};
pub use control::Launcher;
pub use error::Error;
pub use location::Location;
pub use server::server_main;
#[cfg(fuzzing)]
pub use store::fuzz;
pub use store::{Contents, Listing, NOTE, Replication, Standing};
pub use tenure::Tenure;

/// Fetches all that a folder has in its object store alone, so that a copy of the folder is whole.
/// Its server must not be running.
pub fn gather(dir: &std::path::Path) -> Result<(), Error> {
    if !dir.join(location::FILE).exists() {
        return Ok(());
    }
    let _alone =
        server::try_lock(dir)?.ok_or_else(|| Error::other("the disk server is running"))?;
    store::Store::open(dir, store::Epoch::current(dir)?)?.gather()
}

/// Property tests run the same cases every time and write no files.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
