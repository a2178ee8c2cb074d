//! Hosts that share an object store, which here is a folder.

mod handover;
mod model;
mod sweep;

use std::time::Duration;

use super::*;
use crate::Tenure;
use crate::bucket::Version;

/// One object store, in memory.
struct Region(TempDir);

impl Region {
    fn new() -> Self {
        Self(TempDir::new_in("/dev/shm").unwrap())
    }

    fn location(&self) -> Location {
        let url = self.0.path().to_str().unwrap().into();
        Location { url, variables: [].into(), cache_bytes: 1 << 30 }
    }

    /// A new one, with a tenure of epoch 1.
    fn host(&self) -> Fixture {
        let host = Fixture::new();
        host.grant(1);
        host.store.tie(Some(self.location()), "us").unwrap();
        host
    }

    fn has(&self, content: &[u8]) -> bool {
        self.0.path().join("objects").join(Digest::of(content).path()).exists()
    }

    fn objects(&self) -> usize {
        files_in(&self.0.path().join("objects")).len()
    }

    /// Waits for the heads that are being retired, since a folder fails a list if a name goes.
    fn settle(&self) {
        let count = |dir: fs::DirEntry| fs::read_dir(dir.path()).map_or(0, Iterator::count);
        let names = || fs::read_dir(self.0.path().join("heads")).into_iter().flatten().flatten();
        let began = std::time::Instant::now();
        while names().any(|name| count(name) > 1) {
            assert!(began.elapsed() < Duration::from_mins(1), "a superseded head stays");
            thread::yield_now();
        }
    }
}

impl Fixture {
    fn grant(&self, epoch: u64) {
        let until = Tenure::now() + Duration::from_hours(1);
        Tenure { epoch, until }.write(self.dir.path()).unwrap();
    }

    fn run_out(&self) {
        Tenure { epoch: 1, until: Tenure::now() }.write(self.dir.path()).unwrap();
    }

    /// A `sync` drive whose content is in the object store, and in no snapshot.
    fn drive(&self, name: &str, content: &[u8]) {
        self.disk_of(name, &vec![0; content.len()]);
        self.store.remove_snapshot("base").unwrap();
        self.store.replicate(name, Replication::Sync).unwrap();
        self.write(name, 0, content).unwrap();
    }

    /// Writes and flushes, as a guest does.
    fn write(&self, name: &str, offset: u64, data: &[u8]) -> Result<()> {
        let disk = self.store.disk(name)?;
        disk.write(offset, data)?;
        self.store.sync(&disk)
    }

    fn erase(&self, name: &str) -> Result<()> {
        self.store.remove_disk(name)?;
        self.store.forget(name)?;
        self.store.catch_up(name)
    }

    /// A disk's content, as the object store has it.
    fn peek(&self, name: &str) -> Result<Vec<u8>> {
        self.store.copy(name, "peek")?;
        let content = self.content("peek");
        self.store.remove_disk("peek").and(content)
    }

    fn versions(&self, name: &str) -> Vec<Version> {
        self.store.bucket().unwrap().versions(name).unwrap()
    }

    fn has_trace_of(&self, name: &str) -> bool {
        let is_in = |dir| self.path(dir).join(name).exists();
        ["layers", "outbox", "sending", "heads"].into_iter().any(is_in)
            || self.store.commons.backlog.names().contains(&name.into())
    }
}
