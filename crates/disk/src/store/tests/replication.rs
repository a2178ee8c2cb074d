//! Disks and checkpoints in an object store, which here is a folder.

use super::*;

fn drive(fixture: &Fixture, name: &str, content: &[u8]) -> Arc<Disk> {
    let disk = fixture.disk_of(name, &vec![0; content.len()]);
    fixture.store.replicate(name, Replication::Sync).unwrap();
    disk.write(0, content).unwrap();
    fixture.store.sync(&disk).unwrap();
    disk
}

fn bytes_in(dir: &Path) -> u64 {
    files_in(dir).iter().map(|file| file.metadata().unwrap().len()).sum()
}

fn stored(fixture: &Fixture, content: &[u8]) -> PathBuf {
    fixture.in_bucket("objects").join(Digest::of(content).path())
}

#[test]
fn a_small_write_is_a_small_upload_and_a_large_one_is_compressed() {
    let fixture = Fixture::with_bucket();
    let text =
        Vec::from_iter((0..).flat_map(|n: u32| format!("line {n}\n").into_bytes()).take(4 << 20));
    let disk = drive(&fixture, "a", &text);
    let before = bytes_in(&fixture.in_bucket("objects"));
    assert!(before < 1 << 20, "{before}");
    assert_eq!(fixture.store.standing("a").unwrap().bytes, 4 << 20);

    disk.write(CHUNK, &noise(1, 4 * KIB)).unwrap();
    assert!(fixture.store.standing("a").unwrap().behind.is_some());
    fixture.store.sync(&disk).unwrap();
    assert!(bytes_in(&fixture.in_bucket("objects")) - before < 5000);
    assert!(Store::usage(fixture.dir.path(), "a").unwrap().all < (4 << 20) + 64 * KIB as u64);
}

#[test]
fn a_recalled_disk_fetches_only_what_is_read_and_its_cache_keeps_to_the_limit() {
    let mut fixture = Fixture::with_bucket();
    let content = noise(1, 24 * CHUNK_BYTES);
    drive(&fixture, "a", &content);
    fixture.lose_host();
    assert!(fixture.store.recall_disk("a").unwrap() && !fixture.store.recall_disk("b").unwrap());
    fixture.store.disk("a").unwrap().read(9 * CHUNK, &mut [0; KIB]).unwrap();
    assert!(bytes_in(&fixture.path("cache")) < 2 * CHUNK);

    fixture.tie(5 * CHUNK);
    for _ in 0..2 {
        assert!(fixture.content("a").unwrap() == content);
        fixture.store.trim_cache().unwrap();
        assert!((3 * CHUNK..=5 * CHUNK).contains(&bytes_in(&fixture.path("cache"))));
        fixture.reopen();
    }
}

#[test]
fn a_snapshots_chunks_stay_here_and_keep_their_place_in_the_store() {
    let fixture = Fixture::with_bucket();
    let content = noise(1, 2 * CHUNK_BYTES);
    drive(&fixture, "a", &content);
    fixture.store.capture("a", "kept", || Ok(())).unwrap();
    fixture.store.remove_disk("a").unwrap();
    fixture.store.forget("a").unwrap();
    fixture.store.catch_up("a").unwrap();
    fixture.store.collect_everywhere().unwrap();
    assert!(stored(&fixture, &content[..CHUNK_BYTES]).exists());

    fixture.tie(0);
    fixture.store.trim_cache().unwrap();
    fixture.set_outage(true);
    fixture.store.create("b", "kept").unwrap();
    assert!(fixture.content("b").unwrap() == content);
}

#[test]
fn a_bad_chunk_is_fetched_again_if_it_is_here_and_named_if_it_is_in_the_store() {
    let mut fixture = Fixture::with_bucket();
    let content = noise(1, 3 * CHUNK_BYTES);
    let [cached, changed, removed] = [0, 1, 2].map(|n| &content[n * CHUNK_BYTES..][..CHUNK_BYTES]);
    drive(&fixture, "a", &content);
    overwrite(&fixture.path("cache").join(Digest::of(cached).path()), 9, b"rot");
    assert!(fixture.content("a").unwrap() == content);

    // A sound frame, of something else.
    fs::copy(stored(&fixture, cached), stored(&fixture, changed)).unwrap();
    fs::remove_file(stored(&fixture, removed)).unwrap();
    fixture.lose_host();
    fixture.store.recall_disk("a").unwrap();
    for (number, chunk, fault) in [(1, changed, "corrupt"), (2, removed, "missing")] {
        let error = fixture.store.disk("a").unwrap().read(number * CHUNK, &mut [0]).unwrap_err();
        let (said, name) = (error.to_string(), Digest::of(chunk).to_string());
        assert!(!error.is_unavailable() && said.contains(fault) && said.contains(&name), "{said}");
    }

    let disk = fixture.store.disk("a").unwrap();
    disk.write(CHUNK, &noise(2, CHUNK_BYTES - 4 * KIB)).unwrap();
    let sync = || fixture.store.sync(&disk);
    assert!(sync().unwrap_err().is_unavailable() && sync().is_ok(), "the rest is still copied");
}

#[test]
fn a_torn_second_copy_does_not_hide_the_stores() {
    let mut fixture = Fixture::with_bucket();
    let content = noise(1, CHUNK_BYTES);
    drive(&fixture, "a", &content);
    fs::remove_file(fixture.path("cache").join(Digest::of(&content).path())).unwrap();
    fs::write(fixture.object(&content), "").unwrap();
    fixture.reboot();
    assert!(fixture.content("a").unwrap() == content);
}

#[test]
fn a_flush_is_not_acknowledged_by_the_mount_point_of_a_store_that_has_gone() {
    let fixture = Fixture::with_bucket();
    let disk = drive(&fixture, "a", b"before");
    fs::rename(fixture.in_bucket(""), fixture.in_bucket("").with_file_name("unmounted")).unwrap();
    disk.write(0, b"after").unwrap();
    assert!(fixture.store.sync(&disk).unwrap_err().is_unavailable());
}

#[test]
fn a_layer_that_is_larger_than_the_free_space_is_copied_all_the_same() {
    let mut fixture = Fixture::with_bucket();
    let content = noise(1, 12 << 20);
    fixture.disk_of("a", &vec![0; content.len()]).write(0, &content).unwrap();
    fixture.store.replicate("a", Replication::Async).unwrap();
    fixture.store.catch_up("a").unwrap();
    fixture.lose_host();
    assert!(fixture.store.recall_disk("a").unwrap() && fixture.content("a").unwrap() == content);
}

#[test]
fn a_full_disk_in_the_middle_of_a_checkpoint_does_not_wait_for_that() {
    let fixture = Fixture::new();
    fixture.disk_of("a", b"x");
    fixture.disk_of("memory", b"x");
    let import = || assert!(fixture.import("big", &noise(1, 17 << 20)).unwrap_err().is_disk_full());
    assert!(checkpoint(&fixture, import).unwrap_err().is_disk_full());
    checkpoint(&fixture, || ()).unwrap();
}

#[test]
fn discarded_chunks_are_given_back_with_or_without_a_store() {
    for fixture in [Fixture::new(), Fixture::with_bucket()] {
        let disk = drive(&fixture, "a", &noise(1, 8 * CHUNK_BYTES));
        fixture.store.copy("a", "b").unwrap();
        fixture.store.remove_disk("b").unwrap();
        disk.discard(CHUNK..8 * CHUNK).unwrap();
        fixture.store.catch_up("a").unwrap();
        let mut places = vec![fixture.path("objects"), fixture.path("cache")];
        if fixture.bucket.is_some() {
            // The head that it replaces is deleted aside.
            while files_in(&fixture.in_bucket("heads")).len() > 1 {
                thread::yield_now();
            }
            places.push(fixture.in_bucket("objects"));
        }
        fixture.store.collect_everywhere().unwrap();
        assert!(places.iter().all(|dir| bytes_in(dir) < 2 * CHUNK));
        assert!(fixture.store.standing("a").unwrap().bytes < 2 * CHUNK);
    }
}

#[test]
fn sweeping_the_store_is_safe_beside_uploads_and_forks_that_bring_garbage_back() {
    let mut fixture = Fixture::with_bucket();
    drive(&fixture, "a", &noise(0, 2 * CHUNK_BYTES));
    let (store, done) = (&fixture.store, AtomicBool::new(false));
    thread::scope(|scope| {
        let mover = scope.spawn(|| {
            for round in 0..120 {
                let [from, to] = if round % 2 == 0 { ["a", "b"] } else { ["b", "a"] };
                let chunk = noise(round % 3, CHUNK_BYTES);
                store.disk(from).unwrap().write(0, &chunk).unwrap();
                store.copy(from, to).unwrap();
                store.remove_disk(from).unwrap();
                store.forget(from).unwrap();
                store.replicate(to, Replication::Async).unwrap();
                [from, to].iter().for_each(|name| store.catch_up(name).unwrap());
                assert!(stored(&fixture, &chunk).exists(), "in round {round}");
            }
        });
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                // A folder fails a list if a name goes meanwhile.
                assert!(store.collect_everywhere().err().is_none_or(|it| it.is_unavailable()));
            }
        });
        let outcome = mover.join();
        done.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
    let content = fixture.content("a").unwrap();
    fixture.lose_host();
    assert!(fixture.store.recall_disk("a").unwrap() && fixture.content("a").unwrap() == content);
}

/// Of the disk `a`, the disk `memory` as a file, and a folder with a small file and a large one.
fn checkpoint(fixture: &Fixture, meanwhile: impl Fn()) -> Result<()> {
    let dir = TempDir::new().unwrap();
    fs::create_dir(dir.path().join("inner")).unwrap();
    fs::write(dir.path().join(NOTE), "noted").unwrap();
    fs::write(dir.path().join("inner/large"), noise(3, 300 * KIB)).unwrap();
    let disks_as_files = [("base".into(), "memory".into())].into();
    let contents = Contents { disks: vec!["a".into()], folder: dir.path().into(), disks_as_files };
    let cues = std::cell::Cell::new(0);
    fixture.store.checkpoint("state", &contents, || {
        (cues.replace(cues.get() + 1) == 1).then(&meanwhile);
        Ok(())
    })
}

#[test]
fn a_checkpoint_brings_back_its_files_and_its_disks_as_they_were_at_its_instant() {
    for mut fixture in [Fixture::new(), Fixture::with_bucket()] {
        let (content, mut memory) = (noise(1, 2 * CHUNK_BYTES), noise(2, CHUNK_BYTES + 9000));
        let disk = drive(&fixture, "a", &content);
        fixture.disk_of("memory", &memory).write(CHUNK + 8990, b"page").unwrap();
        memory[CHUNK_BYTES + 8990..][..4].copy_from_slice(b"page");
        disk.write(0, &content[..KIB]).unwrap();
        checkpoint(&fixture, || disk.write(0, b"later").unwrap()).unwrap();
        fixture.store.catch_up_with_all().unwrap();
        fixture.store.collect_everywhere().unwrap();
        if fixture.bucket.is_some() {
            fixture.lose_host()
        } else {
            fixture.reboot()
        }

        assert_eq!(fixture.store.standing("state").unwrap().stored_note.unwrap(), "noted");
        let dir = TempDir::new().unwrap();
        assert!(fixture.store.recall_files("state", dir.path()).unwrap());
        fixture.store.roll_back("state").unwrap();
        assert!(fixture.content("a").unwrap() == content);
        assert!(fs::read(dir.path().join("base")).unwrap() == memory);
        assert!(fs::read(dir.path().join("inner/large")).unwrap() == noise(3, 300 * KIB));
    }
}

#[test]
fn a_superseded_checkpoint_leaves_the_store_before_a_later_write_arrives_and_stays_away() {
    let mut fixture = Fixture::with_bucket();
    let disk = drive(&fixture, "a", &noise(1, KIB));
    fixture.disk_of("memory", b"x");
    checkpoint(&fixture, || ()).unwrap();
    fixture.store.catch_up("state").unwrap();

    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("record"), "awake").unwrap();
    let supersede = || fixture.store.supersede("state", dir.path()).unwrap();
    assert!(checkpoint(&fixture, supersede).unwrap_err().is_overtaken());
    drop(disk);
    fixture.reopen();
    let disk = fixture.store.disk("a").unwrap();
    disk.write(0, b"acknowledged").unwrap();
    fixture.store.sync(&disk).unwrap();
    fixture.lose_host();
    assert_eq!(fixture.store.standing("state").unwrap().note, None);
}

#[test]
fn a_store_is_one_installations_and_a_folder_keeps_to_it_wherever_it_moves() {
    let (fixture, other) = (Fixture::with_bucket(), Fixture::new());
    let refusal = |it: &Fixture, to, owner| it.store.tie(to, owner).unwrap_err().to_string();
    let at = |name| {
        let url = fixture.bucket.as_ref().unwrap().path().join::<&str>(name).to_str()?.into();
        Some(Location { url, ..fixture.location(0)? })
    };
    assert!(refusal(&other, at("store"), "them").contains("another installation"));
    assert!(refusal(&fixture, None, "us").contains("only in the object store"));
    assert!(refusal(&fixture, at("empty"), "us").contains("only in the object store"));
    fixture.set_outage(true);
    fixture.tie(7);
    fixture.store.tie(at("aside"), "us").unwrap();
    drive(&fixture, "a", b"content");
}

#[test]
fn a_gathered_folder_needs_its_store_no_more() {
    let mut fixture = Fixture::with_bucket();
    let content = noise(1, 2 * CHUNK_BYTES + KIB);
    drive(&fixture, "a", &content);
    fixture.lose_host();
    fixture.store.gather().unwrap();
    fs::remove_file(fixture.path(location::FILE)).unwrap();
    fixture.bucket = Some(TempDir::new().unwrap());
    fixture.reopen();

    fixture.tie(1 << 30);
    fixture.store.catch_up_with_all().unwrap();
    fixture.lose_host();
    assert!(fixture.store.recall_disk("a").unwrap() && fixture.content("a").unwrap() == content);
}
