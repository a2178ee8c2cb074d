//! The disk server's file, on the host, against a plain file on the same file system.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use glac_testkit::leaks::{host_path, paths};
use glac_testkit::{Method, json, noise};
use glac_vmm::Vmm;
use rustix::fs::Advice;

use crate::api::Api;
use crate::report::{self, Samples, target_at_least};

const SIZE: u64 = 1 << 30;
const PIECE: usize = 1 << 20;
const OPERATIONS: u64 = 10_000;

#[derive(Clone, Copy)]
enum Work {
    Write,
    Read,
    RandomWrites,
    RandomSyncedWrites,
    RandomReads,
}

/// Each with whether it begins with nothing in the page cache, and its target.
const WORKS: [(&str, Work, bool, f64); 7] = [
    ("Writing 1 GiB, and a flush", Work::Write, true, 0.7),
    ("Reading it", Work::Read, true, 0.7),
    ("Reading it again, from the page cache", Work::Read, false, 0.7),
    ("10,000 random reads of 4 KiB, from the page cache", Work::RandomReads, false, 0.5),
    ("10,000 random reads of 4 KiB", Work::RandomReads, true, 0.5),
    ("10,000 random writes of 4 KiB, and a flush", Work::RandomWrites, true, 0.5),
    ("500 random writes of 4 KiB, each flushed", Work::RandomSyncedWrites, true, 0.5),
];

pub fn against_a_file(api: &Api, _: &Vmm) {
    let sides = ["the disk server", "a plain file", "the disk server, from chunks"];
    let mut samples = WORKS.map(|_| sides.map(Samples::named));
    for round in 0..=5 {
        let id = api.post("/v1/drives", json!({"size_bytes": SIZE}))["id"].take();
        let (id, plain) = (id.as_str().unwrap(), api.server.root.join("plain"));
        File::create(&plain).unwrap().set_len(SIZE).unwrap();
        let drive = host_path(api.server, &format!("disks/mnt/{id}"));
        let measure = |path: &PathBuf, (_, work, is_cold, _), samples: &mut Samples| {
            let file = File::options().read(true).write(true).open(path).unwrap();
            api.until_quiet();
            if is_cold {
                uncache(paths(api.server).iter().chain([&plain]));
            }
            samples.time_if(round > 0, || perform(&file, work));
        };
        for (side, path) in [&drive, &plain].into_iter().enumerate() {
            WORKS
                .into_iter()
                .zip(&mut samples)
                .for_each(|(work, it)| measure(path, work, &mut it[side]));
        }
        // A fork turns its layer into chunks, as copying it to an object store would.
        let fork = api.post(&format!("/v1/drives/{id}/fork"), json!({}))["id"].take();
        WORKS
            .into_iter()
            .zip(&mut samples)
            .skip(1)
            .for_each(|(work, it)| measure(&drive, work, &mut it[2]));
        for id in [id, fork.as_str().unwrap()] {
            api.send(api.request(Method::DELETE, &format!("/v1/drives/{id}")));
        }
    }
    for ((title, work, _, least), [ours, plain, chunked]) in WORKS.into_iter().zip(samples) {
        let speeds = [&ours, &chunked].map(|it| (!it.is_empty()).then(|| plain.ratio_to(it, 50)));
        let mut others = vec![plain];
        others.extend((!matches!(work, Work::Write)).then_some(chunked));
        report::table(title, &ours, &others);
        for (what, speed) in ["speed", "from chunks"].into_iter().zip(speeds) {
            speed.inspect(|speed| target_at_least(what, *speed, least, "×"));
        }
    }
}

fn perform(file: &File, work: Work) {
    let mut piece = noise(PIECE);
    let blocks = SIZE / 4096;
    // An odd step visits each block at most once.
    let scattered = |count| (0..count).map(move |n: u64| n * 104_729 % blocks * 4096);
    match work {
        Work::Write => (0..SIZE).step_by(PIECE).for_each(|at| {
            // No two chunks are alike.
            piece
                .chunks_mut(64 << 10)
                .for_each(|part| part[..8].copy_from_slice(&at.to_le_bytes()));
            file.write_all_at(&piece, at).unwrap();
        }),
        Work::Read => {
            (0..SIZE).step_by(PIECE).for_each(|at| file.read_exact_at(&mut piece, at).unwrap())
        }
        Work::RandomReads => {
            scattered(OPERATIONS)
                .for_each(|at| file.read_exact_at(&mut piece[..4096], at).unwrap());
        }
        Work::RandomWrites => {
            scattered(OPERATIONS).for_each(|at| file.write_all_at(&piece[..4096], at).unwrap());
        }
        Work::RandomSyncedWrites => scattered(500).for_each(|at| {
            file.write_all_at(&piece[..4096], at).and_then(|()| file.sync_data()).unwrap();
        }),
    }
    if matches!(work, Work::Write | Work::RandomWrites) {
        file.sync_data().unwrap();
    }
}

fn uncache<'a>(paths: impl Iterator<Item = &'a PathBuf>) {
    for file in paths.filter(|path| path.is_file()).flat_map(File::open) {
        rustix::fs::fadvise(file, 0, None, Advice::DontNeed).unwrap();
    }
}
