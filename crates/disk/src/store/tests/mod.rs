//! The store on its own, on a small tmpfs that each test mounts.

mod cluster;
mod model;
mod replication;

use std::ffi::CString;
use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use rustix::mount::{MountFlags, UnmountFlags};
use tempfile::TempDir;

use super::folder::RESERVE;
use super::*;

const KIB: usize = 1024;
const CHUNK_BYTES: usize = CHUNK as usize;

struct Fixture {
    store: Store,
    boots: u8,
    dir: TempDir,
    /// The folder that is its object store, if it has one.
    bucket: Option<TempDir>,
}

impl Fixture {
    /// A store with 16 MiB of room above its reserve.
    fn new() -> Self {
        let dir = TempDir::new().unwrap();
        let size = CString::new(format!("size={}", RESERVE + (16 << 20))).unwrap();
        rustix::mount::mount("tmpfs", dir.path(), "tmpfs", MountFlags::empty(), &*size).unwrap();
        Store::prepare(dir.path()).unwrap();
        Self {
            store: Store::open(dir.path(), Epoch([1; 32])).unwrap(),
            boots: 1,
            dir,
            bucket: None,
        }
    }

    fn with_bucket() -> Self {
        let mut fixture = Self::new();
        fixture.bucket = Some(TempDir::new_in("/dev/shm").unwrap());
        fixture.tie(1 << 30);
        fixture
    }

    fn location(&self, cache_bytes: u64) -> Option<Location> {
        let url = self.bucket.as_ref()?.path().join("store").to_str()?.into();
        Some(Location { url, variables: [].into(), cache_bytes })
    }

    fn tie(&self, cache_bytes: u64) {
        self.store.tie(self.location(cache_bytes), "us").unwrap();
    }

    /// As on another host, with nothing but the object store.
    fn lose_host(&mut self) {
        for entry in fs::read_dir(self.dir.path()).unwrap() {
            let path = entry.unwrap().path();
            fs::remove_dir_all(&path).or_else(|_| fs::remove_file(&path)).unwrap();
        }
        Store::prepare(self.dir.path()).unwrap();
        self.reboot();
        self.tie(1 << 30);
    }

    fn in_bucket(&self, path: &str) -> PathBuf {
        self.bucket.as_ref().unwrap().path().join("store").join(path)
    }

    /// Makes every request to the object store fail, or work again.
    fn set_outage(&self, is: bool) {
        let store = self.bucket.as_ref().unwrap().path().join("store");
        let aside = store.with_file_name("aside");
        if is && !aside.exists() {
            fs::rename(&store, aside).unwrap();
            fs::write(store, "").unwrap();
        } else if !is && aside.exists() {
            fs::remove_file(&store).unwrap();
            fs::rename(aside, store).unwrap();
        }
    }

    /// As after the process was killed.
    fn reopen(&mut self) {
        self.store = Store::open(self.dir.path(), Epoch([self.boots; 32])).unwrap();
    }

    /// As after a power cut that happened to lose no data.
    fn reboot(&mut self) {
        self.boots += 1;
        self.reopen();
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn import(&self, snapshot: &str, content: &[u8]) -> Result<()> {
        let image = tempfile::NamedTempFile::new().unwrap();
        fs::write(&image, content).unwrap();
        self.store.import(snapshot, image.path())
    }

    fn disk_of(&self, name: &str, content: &[u8]) -> Arc<Disk> {
        self.import("base", content).unwrap();
        self.store.create(name, "base").unwrap();
        self.store.disk(name).unwrap()
    }

    fn content(&self, disk: &str) -> Result<Vec<u8>> {
        let disk = self.store.disk(disk)?;
        let mut content = vec![0xee; disk.size() as usize];
        disk.read(0, &mut content).map(|()| content)
    }

    fn object(&self, content: &[u8]) -> PathBuf {
        self.store.commons.objects.path(Digest::of(content))
    }

    fn objects(&self) -> usize {
        files_in(&self.path("objects")).len()
    }

    /// Takes every free byte, the reserve included.
    fn fill(&self) {
        let space = rustix::fs::statvfs(self.dir.path()).unwrap();
        let filler = fs::File::create(self.path("filler")).unwrap();
        let flags = rustix::fs::FallocateFlags::empty();
        rustix::fs::fallocate(filler, flags, 0, space.f_bavail * space.f_frsize).unwrap();
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        rustix::mount::unmount(self.dir.path(), UnmountFlags::DETACH).unwrap();
    }
}

/// Those that are two levels down, as objects and heads are.
fn files_in(dir: &Path) -> Vec<PathBuf> {
    let entries = |dir: &Path| fs::read_dir(dir).into_iter().flatten().map(|it| it.unwrap().path());
    entries(dir).flat_map(|group| entries(&group)).collect()
}

fn noise(seed: u8, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().update(&[seed]).finalize_xof().fill(&mut bytes);
    bytes
}

fn overwrite(path: &Path, offset: u64, bytes: &[u8]) {
    fs::OpenOptions::new().write(true).open(path).unwrap().write_all_at(bytes, offset).unwrap();
}

#[test]
fn equal_chunks_are_stored_once_and_zeros_not_at_all() {
    let fixture = Fixture::new();
    let chunk = noise(1, CHUNK_BYTES);
    let content = [&chunk[..], &ZEROS, &chunk].concat();
    fixture.disk_of("a", &content);
    assert_eq!(fixture.objects(), 3, "one chunk, and a manifest of a root and a page");
    assert!(fixture.content("a").unwrap() == content);
}

#[test]
fn a_terabyte_of_holes_costs_nothing() {
    let fixture = Fixture::new();
    let image = fs::File::create(fixture.path("image")).unwrap();
    image.write_all_at(b"end", (1 << 40) - 3).unwrap();
    fixture.store.import("huge", &fixture.path("image")).unwrap();
    fixture.store.create("a", "huge").unwrap();
    let disk = fixture.store.disk("a").unwrap();
    disk.discard(0..(1 << 40) - BLOCK).unwrap();
    disk.flush().unwrap();
    let mut end = [1; 4];
    disk.read((1 << 40) - 4, &mut end).unwrap();
    assert_eq!(&end, b"\0end");
    assert!(fs::metadata(fixture.path("layers/a")).unwrap().blocks() * 512 <= 3 * BLOCK);
}

#[test]
fn a_capture_reads_and_stores_only_what_changed_since_the_last() {
    let fixture = Fixture::new();
    let content = noise(1, 8 * CHUNK_BYTES);
    let disk = fixture.disk_of("a", &content);
    fs::remove_file(fixture.object(&content[..CHUNK_BYTES])).unwrap();
    let changed = noise(2, CHUNK_BYTES);
    disk.write(CHUNK, &changed).unwrap();
    let before = fixture.objects();
    fixture.store.capture("a", "first", || Ok(())).unwrap();
    assert_eq!(fixture.objects(), before + 3);

    fs::remove_file(fixture.object(&changed)).unwrap();
    disk.write(5 * CHUNK, b"x").unwrap();
    fixture.store.capture("a", "second", || Ok(())).unwrap();
    assert!(!fixture.object(&changed).exists());
}

/// Captures `a`, doing `meanwhile` at the cue with this number.
fn capture_with(fixture: &Fixture, cue: u32, meanwhile: impl Fn() -> Result<()>) -> Result<()> {
    let cues = std::cell::Cell::new(0);
    let at_cue = || if cues.replace(cues.get() + 1) == cue { meanwhile() } else { Ok(()) };
    fixture.store.capture("a", "taken", at_cue)
}

#[test]
fn what_is_written_after_a_captures_instant_reaches_the_disk_and_not_the_snapshot() {
    for cue in [1, 2] {
        let fixture = Fixture::new();
        let mut content = noise(1, 4 * CHUNK_BYTES);
        let disk = fixture.disk_of("a", &content);
        content[CHUNK_BYTES..].copy_from_slice(&noise(2, 3 * CHUNK_BYTES));
        disk.write(CHUNK, &content[CHUNK_BYTES..]).unwrap();
        let change = || disk.write(CHUNK - 2, b"late").and(disk.discard(3 * CHUNK..4 * CHUNK));
        capture_with(&fixture, cue, change).unwrap();

        fixture.store.create("b", "taken").unwrap();
        assert!(fixture.content("b").unwrap() == content);
        content[CHUNK_BYTES - 2..][..4].copy_from_slice(b"late");
        content[3 * CHUNK_BYTES..].fill(0);
        assert!(fixture.content("a").unwrap() == content);
    }
}

#[test]
fn a_capture_whose_caller_goes_at_any_cue_makes_no_snapshot() {
    let fixture = Fixture::new();
    let disk = fixture.disk_of("a", &noise(1, CHUNK_BYTES));
    disk.write(0, b"changed").unwrap();
    for cue in 0..3 {
        assert!(capture_with(&fixture, cue, || Err(Error::other("gone"))).is_err());
        assert!(!fixture.store.has_snapshot("taken").unwrap());
    }
}

#[test]
fn a_write_goes_ahead_when_what_it_replaces_cannot_be_stored_and_the_capture_fails() {
    let fixture = Fixture::new();
    let disk = fixture.disk_of("a", &noise(1, CHUNK_BYTES));
    disk.write(0, b"early").unwrap();
    let overwrite = || {
        fixture.fill();
        disk.write(0, b"later").unwrap();
        Ok(fs::remove_file(fixture.path("filler"))?)
    };
    assert!(capture_with(&fixture, 1, overwrite).unwrap_err().is_disk_full());
    assert!(fixture.content("a").unwrap().starts_with(b"later"));
}

#[test]
fn a_corrupt_chunk_is_never_served_and_an_import_mends_it() {
    let fixture = Fixture::new();
    let content = noise(1, 2 * CHUNK_BYTES);
    let disk = fixture.disk_of("a", &content);
    overwrite(&fixture.object(&content[CHUNK_BYTES..]), 9000, b"rot");

    disk.read(0, &mut [0; KIB]).unwrap();
    assert!(disk.read(CHUNK, &mut [0; KIB]).unwrap_err().to_string().contains("corrupt"));
    assert!(disk.write(CHUNK + 1, b"part of a block").is_err());
    fixture.import("again", &content).unwrap();
    assert!(fixture.content("a").unwrap() == content);
}

#[test]
fn a_chunk_that_rots_after_it_was_checked_is_not_served_either() {
    let fixture = Fixture::new();
    let content = noise(1, CHUNK_BYTES);
    let disk = fixture.disk_of("a", &content);
    disk.read(0, &mut [0; KIB]).unwrap();
    overwrite(&fixture.object(&content), 9000, b"rot");

    assert!(disk.read(8999, &mut [0; 2]).unwrap_err().to_string().contains("corrupt"));
    let mut sound = [0; KIB];
    disk.read(100, &mut sound).unwrap();
    assert_eq!(sound, content[100..][..KIB]);
}

#[test]
fn a_damaged_disk_harms_no_other_and_keeps_its_chunks_until_removed() {
    let mut fixture = Fixture::new();
    fixture.disk_of("bad", &noise(1, KIB));
    fixture.disk_of("good", &noise(2, KIB));
    overwrite(&fixture.path("layers/bad"), 20, b"rot");
    fixture.reopen();

    assert!(fixture.content("bad").unwrap_err().to_string().contains("corrupt"));
    assert!(fixture.store.collect().unwrap_err().to_string().contains("disk bad"));
    assert_eq!(fixture.objects(), 6);
    fixture.store.remove_disk("bad").unwrap();
    fixture.store.collect().unwrap();
    assert_eq!(fixture.objects(), 3);
    assert_eq!(fixture.content("good").unwrap(), noise(2, KIB));
}

#[test]
fn a_power_cut_never_maps_a_block_whose_data_it_lost() {
    let mut fixture = Fixture::new();
    let mut content = noise(1, CHUNK_BYTES);
    let disk = fixture.disk_of("a", &content);
    disk.write(0, b"flushed").unwrap();
    content[..7].copy_from_slice(b"flushed");
    disk.flush().unwrap();
    disk.write(BLOCK, &noise(2, 4 * KIB)).unwrap();

    let layer = fixture.path("layers/a");
    overwrite(&layer, header::DATA_START + BLOCK, b"garbage");
    fs::write(fixture.path("layers/never-flushed"), b"").unwrap();
    fs::write(fixture.path("drafts/0123"), b"half made").unwrap();
    fixture.reboot();

    assert!(fixture.content("a").unwrap() == content);
    assert_eq!(fixture.store.list().unwrap().disks, ["a"]);
    assert_eq!(fixture.store.collect().unwrap(), 4096);
}

#[test]
fn a_full_disk_refuses_new_blocks_above_the_reserve_and_takes_them_later() {
    let fixture = Fixture::new();
    let disk = fixture.disk_of("a", &vec![0; 32 << 20]);
    let data = noise(1, CHUNK_BYTES);
    let (offset, error) = (0..128)
        .find_map(|chunk| disk.write(chunk * CHUNK, &data).err().map(|e| (chunk * CHUNK, e)))
        .unwrap();
    assert!(error.is_disk_full());
    let space = rustix::fs::statvfs(fixture.dir.path()).unwrap();
    assert!(space.f_bavail * space.f_frsize >= RESERVE - BLOCK);

    disk.write(0, &data).unwrap();
    disk.flush().unwrap();
    disk.discard(0..2 * CHUNK).unwrap();
    disk.write(offset, &data).unwrap();
    assert!(fixture.content("a").unwrap()[offset as usize..][..CHUNK_BYTES] == data);
}

#[test]
fn a_flush_that_finds_no_space_can_be_tried_again() {
    let mut fixture = Fixture::new();
    let disk = fixture.disk_of("a", &noise(1, KIB));
    disk.write(0, &noise(2, KIB)).unwrap();
    fixture.fill();
    assert!(disk.flush().unwrap_err().is_disk_full());
    fs::remove_file(fixture.path("filler")).unwrap();
    disk.flush().unwrap();
    fixture.reboot();
    assert_eq!(fixture.content("a").unwrap(), noise(2, KIB));
}

#[test]
fn an_import_or_capture_that_does_not_fit_leaves_nothing_behind() {
    let fixture = Fixture::new();
    let disk = fixture.disk_of("a", &vec![0; 10 << 20]);
    let content = noise(1, 10 << 20);
    disk.write(0, &content).unwrap();
    assert!(fixture.store.capture("a", "big", || Ok(())).unwrap_err().is_disk_full());
    assert!(fixture.import("big", &content).unwrap_err().is_disk_full());
    assert!(!fixture.store.has_snapshot("big").unwrap());
    assert_eq!(fixture.objects(), 1);
    assert!(fixture.content("a").unwrap() == content);
}

#[test]
fn bad_names_and_images_are_refused() {
    let fixture = Fixture::new();
    fixture.import(&"a".repeat(128), b"x").unwrap();
    for name in ["", "..", "../layers", "Upper", &"a".repeat(129)] {
        assert!(fixture.import(name, b"x").unwrap_err().to_string().contains("not a name"));
        assert!(fixture.store.remove_disk(name).is_err());
    }
    assert!(fixture.import("empty", b"").is_err());
    assert!(fixture.store.import("folder", fixture.dir.path()).is_err());
    assert!(!fixture.store.import("gone", &fixture.path("gone")).unwrap_err().is_not_found());
}

#[test]
fn collecting_is_safe_while_references_move_between_disks_and_snapshots() {
    let fixture = Fixture::new();
    let mut content = noise(1, 2 * CHUNK_BYTES);
    fixture.disk_of("a", &content);
    let (store, done) = (&fixture.store, AtomicBool::new(false));
    thread::scope(|scope| {
        let mover = scope.spawn(|| {
            for round in 0..100 {
                store.disk("a").unwrap().write(0, &[round]).unwrap();
                content[0] = round;
                store.capture("a", "base", || Ok(())).unwrap();
                store.remove_disk("a").unwrap();
                store.create("a", "base").unwrap();
                store.remove_snapshot("base").unwrap();
                assert!(fixture.content("a").unwrap() == content);
            }
        });
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                store.collect().unwrap();
            }
        });
        let outcome = mover.join();
        done.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
    store.collect().unwrap();
    assert_eq!(fixture.objects(), 4);
}

#[test]
fn a_disk_grows_with_its_content_and_stays_grown_in_copies_and_after_a_power_cut() {
    let mut fixture = Fixture::new();
    let (content, far) = (noise(1, CHUNK_BYTES + 5), 3 << 30);
    let disk = fixture.disk_of("a", &content);
    disk.write(0, b"near").unwrap();
    assert_eq!(fixture.store.grow("a", 4 << 30).unwrap(), 4 << 30);
    assert_eq!(fixture.store.grow("a", 1 << 30).unwrap(), 4 << 30);
    disk.write(far, b"far!").unwrap();
    disk.flush().unwrap();
    fixture.reboot();
    fixture.store.capture("a", "grown", || Ok(())).unwrap();
    fixture.store.create("b", "grown").unwrap();

    for name in ["a", "b"] {
        let disk = fixture.store.disk(name).unwrap();
        assert_eq!(disk.size(), 4 << 30);
        let end = [content[CHUNK_BYTES + 4], 0, 0, 0];
        for (at, expected) in [(0, b"near"), (far, b"far!"), (CHUNK + 4, &end)] {
            let mut found = [0; 4];
            disk.read(at, &mut found).unwrap();
            assert_eq!(&found, expected);
        }
    }
}
