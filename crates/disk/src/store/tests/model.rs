//! Random histories, checked against disks that are plain byte vectors. The object store is a model
//! too: what each disk held when it was last sent.

use std::collections::BTreeMap;

use proptest::prelude::*;

use super::{BLOCK, CHUNK, CHUNK_BYTES, Fixture, Replication, files_in, noise};

/// Ends in the middle of a block.
const SIZE: usize = 3 * CHUNK_BYTES + 5000;
const NAMES: [&str; 2] = ["a", "b"];

type Name = &'static str;

#[derive(Debug, Clone)]
enum Step {
    Write {
        disk: Name,
        start: usize,
        end: usize,
        seed: u8,
    },
    Discard {
        disk: Name,
        start: usize,
        end: usize,
    },
    Read {
        disk: Name,
        start: usize,
        end: usize,
    },
    Flush {
        disk: Name,
    },
    Close {
        disk: Name,
    },
    Capture {
        disk: Name,
        snapshot: Name,
    },
    Create {
        disk: Name,
        snapshot: Name,
    },
    Import {
        snapshot: Name,
        seed: u8,
    },
    RemoveDisk {
        disk: Name,
    },
    RemoveSnapshot {
        snapshot: Name,
    },
    Collect,
    Kill,
    PowerCut,
    Fork {
        from: Name,
        disk: Name,
    },
    /// A guest's flush of a `sync` drive.
    Sync {
        disk: Name,
    },
    /// The same while the object store is down.
    SyncInVain {
        disk: Name,
    },
    EmptyCache,
    LoseHost,
}

fn step() -> impl Strategy<Value = Step> {
    let name = || proptest::sample::select(&NAMES[..]);
    let offset = || {
        prop_oneof![
            0..=SIZE,
            (0..=SIZE / 4096).prop_map(|block| block * BLOCK as usize),
            (0..=3u64, 0..3u64).prop_map(|(n, near)| (n * CHUNK + near).saturating_sub(1) as usize),
            Just(SIZE),
        ]
    };
    let range = || {
        prop_oneof![
            (offset(), offset()).prop_map(|(a, b)| (a.min(b), a.max(b))),
            (offset(), 0..9000usize).prop_map(|(start, length)| (start, SIZE.min(start + length))),
        ]
    };
    prop_oneof![
        8 => (name(), range(), any::<u8>())
            .prop_map(|(disk, (start, end), seed)| Step::Write { disk, start, end, seed }),
        4 => (name(), range()).prop_map(|(disk, (start, end))| Step::Discard { disk, start, end }),
        2 => (name(), range()).prop_map(|(disk, (start, end))| Step::Read { disk, start, end }),
        3 => name().prop_map(|disk| Step::Flush { disk }),
        1 => name().prop_map(|disk| Step::Close { disk }),
        2 => (name(), name()).prop_map(|(disk, snapshot)| Step::Capture { disk, snapshot }),
        2 => (name(), name()).prop_map(|(disk, snapshot)| Step::Create { disk, snapshot }),
        1 => (name(), 0..3u8).prop_map(|(snapshot, seed)| Step::Import { snapshot, seed }),
        1 => name().prop_map(|disk| Step::RemoveDisk { disk }),
        1 => name().prop_map(|snapshot| Step::RemoveSnapshot { snapshot }),
        2 => Just(Step::Collect),
        2 => Just(Step::Kill),
        2 => Just(Step::PowerCut),
        2 => (name(), name()).prop_map(|(from, disk)| Step::Fork { from, disk }),
        5 => name().prop_map(|disk| Step::Sync { disk }),
        1 => name().prop_map(|disk| Step::SyncInVain { disk }),
        2 => Just(Step::EmptyCache),
        1 => Just(Step::LoseHost),
    ]
}

struct ModelDisk {
    now: Vec<u8>,
    /// What it has held since its last flush, besides `now`.
    earlier: Vec<Vec<u8>>,
}

impl ModelDisk {
    fn change(&mut self, start: usize, bytes: &[u8]) {
        self.earlier.push(self.now.clone());
        self.now[start..][..bytes.len()].copy_from_slice(bytes);
    }

    /// After a power cut each block is as it was at the last flush or at some time since.
    fn settle(&mut self, found: Vec<u8>) {
        for (index, block) in found.chunks(BLOCK as usize).enumerate() {
            let mut versions = self.earlier.iter().chain([&self.now]);
            let held = |version: &Vec<u8>| version[index * BLOCK as usize..].starts_with(block);
            assert!(versions.any(held), "block {index} holds what it never did since a flush");
        }
        *self = Self { now: found, earlier: Vec::new() };
    }
}

struct World {
    real: Fixture,
    disks: BTreeMap<Name, ModelDisk>,
    snapshots: BTreeMap<Name, Vec<u8>>,
    sent: BTreeMap<Name, Vec<u8>>,
}

impl World {
    fn add(&mut self, disk: Name, now: Vec<u8>) {
        self.real.store.replicate(disk, Replication::Sync).unwrap();
        self.disks.insert(disk, ModelDisk { now, earlier: vec![] });
    }

    fn apply(&mut self, step: &Step) {
        let store = &self.real.store;
        match *step {
            Step::Write { disk, .. }
            | Step::Discard { disk, .. }
            | Step::Read { disk, .. }
            | Step::Flush { disk }
            | Step::Close { disk }
            | Step::Capture { disk, .. }
            | Step::Fork { from: disk, .. }
            | Step::Sync { disk }
            | Step::SyncInVain { disk }
                if !self.disks.contains_key(disk) =>
            {
                assert!(store.flush(disk).unwrap_err().is_not_found());
            }
            Step::Write { disk, start, end, seed } => {
                let data = noise(seed, end - start);
                store.disk(disk).unwrap().write(start as u64, &data).unwrap();
                self.disks.get_mut(disk).unwrap().change(start, &data);
            }
            Step::Discard { disk, start, end } => {
                store.disk(disk).unwrap().discard(start as u64..end as u64).unwrap();
                self.disks.get_mut(disk).unwrap().change(start, &vec![0; end - start]);
            }
            Step::Read { disk, start, end } => {
                let mut found = vec![0xee; end - start];
                store.disk(disk).unwrap().read(start as u64, &mut found).unwrap();
                assert!(found == self.disks[disk].now[start..end]);
            }
            Step::Flush { disk } => {
                store.flush(disk).unwrap();
                self.disks.get_mut(disk).unwrap().earlier.clear();
            }
            Step::Close { disk } => store.disk(disk).unwrap().close(),
            Step::Capture { disk, snapshot } => {
                store.capture(disk, snapshot, || Ok(())).unwrap();
                self.snapshots.insert(snapshot, self.disks[disk].now.clone());
            }
            Step::Create { disk, snapshot } => match self.snapshots.get(snapshot) {
                Some(content) => {
                    store.create(disk, snapshot).unwrap();
                    self.add(disk, content.clone());
                }
                None => assert!(store.create(disk, snapshot).unwrap_err().is_not_found()),
            },
            Step::Import { snapshot, seed } => {
                let mut content = noise(seed, SIZE);
                content[usize::from(seed) * CHUNK_BYTES..][..CHUNK_BYTES]
                    .copy_from_slice(&super::ZEROS);
                self.real.import(snapshot, &content).unwrap();
                self.snapshots.insert(snapshot, content);
            }
            Step::RemoveDisk { disk } => {
                store.remove_disk(disk).unwrap();
                store.forget(disk).unwrap();
                store.catch_up(disk).unwrap();
                self.disks.remove(disk);
                self.sent.remove(disk);
            }
            Step::RemoveSnapshot { snapshot } => {
                store.remove_snapshot(snapshot).unwrap();
                self.snapshots.remove(snapshot);
            }
            Step::Fork { from, disk } => {
                store.copy(from, disk).unwrap();
                self.add(disk, self.disks[from].now.clone());
            }
            Step::Sync { disk } => {
                store.sync(&store.disk(disk).unwrap()).unwrap();
                if self.real.bucket.is_some() {
                    self.sent.insert(disk, self.disks[disk].now.clone());
                    assert_eq!(store.standing(disk).unwrap().behind, None);
                } else {
                    store.catch_up(disk).unwrap();
                }
            }
            Step::SyncInVain { .. } | Step::EmptyCache | Step::LoseHost
                if self.real.bucket.is_none() => {}
            Step::SyncInVain { disk } => {
                self.real.set_outage(true);
                match store.sync(&store.disk(disk).unwrap()) {
                    Ok(()) => assert!(self.sent[disk] == self.disks[disk].now),
                    Err(error) => assert!(error.is_unavailable(), "{error}"),
                }
                self.real.set_outage(false);
            }
            Step::EmptyCache => {
                let cached = files_in(&self.real.path("cache"));
                cached.iter().for_each(|file| std::fs::remove_file(file).unwrap());
            }
            Step::LoseHost => {
                self.real.lose_host();
                (self.disks, self.snapshots) = Default::default();
                for disk in NAMES {
                    let sent = self.sent.get(disk).cloned();
                    assert_eq!(self.real.store.recall_disk(disk).unwrap(), sent.is_some());
                    sent.into_iter().for_each(|content| self.add(disk, content));
                }
            }
            Step::Collect => store.collect_everywhere().unwrap(),
            Step::Kill => self.real.reopen(),
            Step::PowerCut => {
                self.real.reboot();
                for (name, disk) in &mut self.disks {
                    disk.settle(self.real.content(name).unwrap());
                }
            }
        }
    }

    fn check(&self) {
        let listing = self.real.store.list().unwrap();
        assert!(listing.disks.iter().eq(self.disks.keys()));
        assert!(listing.snapshots.iter().eq(self.snapshots.keys()));
        for (name, disk) in &self.disks {
            assert!(self.real.content(name).unwrap() == disk.now, "disk {name} differs");
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(96))]

    #[test]
    fn disks_behave_as_byte_vectors_and_leave_nothing_when_removed(
        steps in proptest::collection::vec(step(), 1..50),
        has_bucket in prop::bool::weighted(0.7),
    ) {
        let real = if has_bucket { Fixture::with_bucket() } else { Fixture::new() };
        let (disks, snapshots, sent) = Default::default();
        let mut world = World { real, disks, snapshots, sent };
        let opening = [
            Step::Import { snapshot: "a", seed: 1 },
            Step::Create { disk: "a", snapshot: "a" },
            Step::Create { disk: "b", snapshot: "a" },
        ];
        // Reopening empties the cache, which could hide a chunk that was wrongly collected.
        let closing = NAMES.map(|name| Step::Create { disk: name, snapshot: name });
        let closing = [Step::Collect, Step::Kill].into_iter().chain(closing);
        let closing = closing.chain([Step::LoseHost]);
        for step in opening.into_iter().chain(steps).chain(closing) {
            world.apply(&step);
            world.check();
        }
        for name in NAMES {
            world.apply(&Step::RemoveDisk { disk: name });
            world.apply(&Step::RemoveSnapshot { snapshot: name });
        }
        world.apply(&Step::Collect);
        prop_assert_eq!(world.real.objects() + files_in(&world.real.path("cache")).len(), 0);
        for dir in ["objects", "heads"].into_iter().filter(|_| has_bucket) {
            prop_assert_eq!(files_in(&world.real.in_bucket(dir)), Vec::<std::path::PathBuf>::new());
        }
    }
}
