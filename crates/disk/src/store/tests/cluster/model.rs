//! Random histories of two hosts, with a joint sweep that takes its steps among theirs. There are
//! few different chunks, so garbage keeps coming back into use.

use std::collections::BTreeMap;

use proptest::prelude::*;

use super::*;
use crate::store::fence::newest_in;
use crate::store::manifest::References;

type Name = &'static str;

#[derive(Debug, Clone)]
enum Step {
    /// It makes the drive on `host` if there is none.
    Write {
        drive: Name,
        host: usize,
        seed: u8,
        is_whole: bool,
    },
    LetGo {
        drive: Name,
    },
    TakeOver {
        drive: Name,
        host: usize,
    },
    Erase {
        drive: Name,
    },
    /// Into the host's one disk that has no head.
    Copy {
        drive: Name,
        host: usize,
    },
    DropCopy {
        host: usize,
    },
    Restart {
        host: usize,
    },
    Evict {
        host: usize,
    },
    Sweep {
        lead: usize,
        batch: usize,
    },
}

fn step() -> impl Strategy<Value = Step> {
    let (drive, host) = (prop::sample::select(&["a", "b"][..]), 0..2usize);
    let write = (drive.clone(), host.clone(), 0..4u8, prop::bool::weighted(0.9));
    prop_oneof![
        8 => write.prop_map(|(drive, host, seed, is_whole)| {
            Step::Write { drive, host, seed, is_whole }
        }),
        3 => drive.clone().prop_map(|drive| Step::LetGo { drive }),
        3 => (drive.clone(), host.clone()).prop_map(|(drive, host)| Step::TakeOver { drive, host }),
        2 => drive.clone().prop_map(|drive| Step::Erase { drive }),
        3 => (drive, host.clone()).prop_map(|(drive, host)| Step::Copy { drive, host }),
        1 => host.clone().prop_map(|host| Step::DropCopy { host }),
        1 => host.clone().prop_map(|host| Step::Restart { host }),
        1 => host.clone().prop_map(|host| Step::Evict { host }),
        7 => (host, 1..24usize).prop_map(|(lead, batch)| Step::Sweep { lead, batch }),
    ]
}

struct Drive {
    /// None while it changes hands.
    owner: Option<usize>,
    written: Vec<u8>,
    /// As of its last acknowledged flush.
    stored: Option<Vec<u8>>,
}

#[derive(Default)]
struct Sweep {
    lead: usize,
    garbage: Vec<String>,
    batch: Vec<String>,
    calls: usize,
}

struct World {
    hosts: [Fixture; 2],
    region: Region,
    epoch: u64,
    drives: BTreeMap<Name, Drive>,
    copies: [Option<Vec<u8>>; 2],
    sweep: Sweep,
}

impl World {
    fn take(&mut self, step: Step) {
        // Only a sweep that is under way may hold anything up.
        let is_sweeping = self.sweep.calls > 0;
        let is_done = |outcome: Result<()>| match outcome {
            Err(error) if error.is_unavailable() && is_sweeping => false,
            outcome => outcome.map(|()| true).unwrap(),
        };
        match step {
            Step::Write { drive: name, host, seed, is_whole } => {
                let drive = self.drives.entry(name).or_insert_with(|| {
                    self.hosts[host].disk_of(name, &[0; CHUNK_BYTES]);
                    self.hosts[host].store.remove_snapshot("base").unwrap();
                    self.hosts[host].store.replicate(name, Replication::Sync).unwrap();
                    Drive { owner: Some(host), written: vec![0; CHUNK_BYTES], stored: None }
                });
                let Some(owner) = drive.owner else { return };
                let data = noise(seed, if is_whole { CHUNK_BYTES } else { KIB });
                drive.written[..data.len()].copy_from_slice(&data);
                if is_done(self.hosts[owner].write(name, 0, &data)) {
                    drive.stored = Some(drive.written.clone());
                }
            }
            Step::LetGo { drive: name } => {
                let drive = self.drives.get_mut(name).filter(|drive| drive.stored.is_some());
                if let Some(owner) = drive.and_then(|drive| drive.owner.take()) {
                    self.hosts[owner].store.let_go(name).unwrap();
                }
            }
            Step::TakeOver { drive: name, host } => {
                let Some(Drive { owner: owner @ None, written, stored: Some(stored) }) =
                    self.drives.get_mut(name)
                else {
                    return;
                };
                self.epoch += 1;
                self.hosts.iter().for_each(|host| host.grant(self.epoch));
                if is_done(self.hosts[host].store.take_over(name, &[]).map(drop)) {
                    assert!(self.hosts[host].store.recall_disk(name).unwrap());
                    (*owner, *written) = (Some(host), stored.clone());
                }
            }
            Step::Erase { drive } => {
                let owner = self.drives.remove(drive).and_then(|drive| drive.owner);
                self.hosts[owner.unwrap_or(0)].erase(drive).unwrap();
            }
            Step::Copy { drive: name, host } => {
                let drive = self.drives.get(name).filter(|drive| drive.owner != Some(host));
                if let Some(stored) = drive.and_then(|drive| drive.stored.clone())
                    && is_done(self.hosts[host].store.copy(name, "copy"))
                {
                    self.copies[host] = Some(stored);
                }
            }
            Step::DropCopy { host } => {
                self.hosts[host].store.remove_disk("copy").unwrap();
                self.copies[host] = None;
            }
            // That would end a sweep, whose sentences would outlast the test.
            Step::Restart { host } if host == self.sweep.lead => {}
            Step::Restart { host } => self.hosts[host].reopen(),
            Step::Evict { host } => self.evict(host),
            Step::Sweep { lead, batch } => self.advance(lead, batch),
        }
    }

    /// Makes the sweep's next call.
    fn advance(&mut self, next_lead: usize, size: usize) {
        let Sweep { lead, garbage, batch, calls } = &mut self.sweep;
        let [first, second] = [*lead, 1 - *lead].map(|host| &self.hosts[host].store);
        match *calls {
            0 if garbage.is_empty() => {
                (*lead, *garbage) =
                    (next_lead, self.hosts[next_lead].store.list_garbage().unwrap());
                // A folder lists in no fixed order.
                return garbage.sort();
            }
            0 => {
                *batch =
                    second.condemn(&garbage.split_off(garbage.len().saturating_sub(size))).unwrap()
            }
            1 => *batch = first.condemn(batch).unwrap(),
            2 => first.delete_condemned(batch).unwrap(),
            3 => second.pardon().unwrap(),
            _ => first.pardon().unwrap(),
        }
        *calls = (*calls + 1) % 5;
    }

    fn evict(&self, host: usize) {
        files_in(&self.hosts[host].path("cache"))
            .iter()
            .for_each(|it| fs::remove_file(it).unwrap());
    }

    /// Looks at the files, so as to leave the hosts' caches as they are.
    fn check_nothing_reachable_is_gone(&self) {
        let bucket = self.hosts[0].store.bucket().unwrap();
        let is_stored =
            |digest: Digest| self.region.0.path().join("objects").join(digest.path()).exists();
        let below = |digest| {
            let (References::Pages(below) | References::Chunks(below)) =
                References::decode(digest, &bucket.get_object(digest).unwrap()).unwrap();
            below
        };
        for (name, _) in self.drives.iter().filter(|(_, drive)| drive.stored.is_some()) {
            for image in newest_in(&bucket, name).unwrap().unwrap().head.images() {
                let chunks = below(image.manifest).into_iter().flat_map(below);
                assert!(chunks.chain(image.patches.clone()).all(is_stored), "{name} is damaged");
            }
        }
    }

    fn check_contents(&self) {
        for (number, host) in self.hosts.iter().enumerate() {
            self.evict(number);
            assert!(host.content("copy").ok() == self.copies[number]);
            for (name, drive) in &self.drives {
                match drive.owner == Some(number) {
                    true => assert!(host.content(name).unwrap() == drive.written),
                    false => assert!(host.peek(name).ok() == drive.stored),
                }
            }
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(16))]

    #[test]
    fn a_joint_sweep_deletes_nothing_reachable_and_in_the_end_all_else(
        steps in prop::collection::vec(step(), 100..160),
    ) {
        let (region, (drives, copies, sweep)) = (Region::new(), Default::default());
        let hosts = [region.host(), region.host()];
        let mut world = World { hosts, region, epoch: 1, drives, copies, sweep };
        for step in steps {
            world.take(step);
            world.region.settle();
            world.check_nothing_reachable_is_gone();
        }
        let finish_sweep = |world: &mut World| {
            while world.sweep.calls > 0 || !world.sweep.garbage.is_empty() {
                world.advance(0, usize::MAX);
            }
        };
        finish_sweep(&mut world);
        world.check_contents();

        ["a", "b"].into_iter().for_each(|drive| world.take(Step::Erase { drive }));
        (0..2).for_each(|host| world.take(Step::DropCopy { host }));
        world.advance(0, usize::MAX);
        finish_sweep(&mut world);
        prop_assert_eq!(world.region.objects(), 0);
    }
}
