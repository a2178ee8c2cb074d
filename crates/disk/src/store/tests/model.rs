//! Random histories, checked against disks that are plain byte vectors.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{BLOCK, CHUNK, CHUNK_BYTES, Fixture, noise};

/// Ends in the middle of a block.
const SIZE: usize = 3 * CHUNK_BYTES + 5000;
const NAMES: [&str; 2] = ["a", "b"];

type Name = &'static str;

#[derive(Debug, Clone)]
enum Step {
    Write { disk: Name, start: usize, end: usize, seed: u8 },
    Discard { disk: Name, start: usize, end: usize },
    Read { disk: Name, start: usize, end: usize },
    Flush { disk: Name },
    Close { disk: Name },
    Capture { disk: Name, snapshot: Name },
    Create { disk: Name, snapshot: Name },
    Import { snapshot: Name, seed: u8 },
    RemoveDisk { disk: Name },
    RemoveSnapshot { snapshot: Name },
    Collect,
    Kill,
    PowerCut,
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
}

impl World {
    fn apply(&mut self, step: &Step) {
        let store = &self.real.store;
        match *step {
            Step::Write { disk, .. }
            | Step::Discard { disk, .. }
            | Step::Read { disk, .. }
            | Step::Flush { disk }
            | Step::Close { disk }
            | Step::Capture { disk, .. }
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
                    self.disks.insert(disk, ModelDisk { now: content.clone(), earlier: vec![] });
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
                self.disks.remove(disk);
            }
            Step::RemoveSnapshot { snapshot } => {
                store.remove_snapshot(snapshot).unwrap();
                self.snapshots.remove(snapshot);
            }
            Step::Collect => drop(store.collect().unwrap()),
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
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn disks_behave_as_byte_vectors_and_leave_nothing_when_removed(
        steps in proptest::collection::vec(step(), 1..50),
    ) {
        let mut world =
            World { real: Fixture::new(), disks: BTreeMap::new(), snapshots: BTreeMap::new() };
        let opening = [
            Step::Import { snapshot: "a", seed: 1 },
            Step::Create { disk: "a", snapshot: "a" },
            Step::Create { disk: "b", snapshot: "a" },
        ];
        // Reopening empties the cache, which could hide a chunk that was wrongly collected.
        let closing = NAMES.map(|name| Step::Create { disk: name, snapshot: name });
        let closing = [Step::Collect, Step::Kill].into_iter().chain(closing);
        for step in opening.into_iter().chain(steps).chain(closing) {
            world.apply(&step);
            world.check();
        }
        for name in NAMES {
            world.apply(&Step::RemoveDisk { disk: name });
            world.apply(&Step::RemoveSnapshot { snapshot: name });
        }
        world.apply(&Step::Collect);
        prop_assert_eq!(world.real.objects(), 0);
    }
}
