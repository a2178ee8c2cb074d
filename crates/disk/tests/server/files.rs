//! Disks as files.

use std::fs::{self, File};
use std::io::{ErrorKind, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::thread;

use rustix::fs::{FallocateFlags, Uid};
use rustix::io::Errno;
use tempfile::NamedTempFile;

use crate::fixture::{MIB, Mount, Server, noise, read, run, status, wait_until};

const PUNCH: FallocateFlags = FallocateFlags::PUNCH_HOLE.union(FallocateFlags::KEEP_SIZE);

pub async fn disks_from_one_snapshot_are_independent_and_outlive_it() {
    let server = Server::start().await;
    let disks = &server.disks;
    let base = noise(1, 3 * MIB + 512);
    let mut a = server.first_disk(&base, base.len()).await;
    disks.create("b", "base").await.unwrap();
    disks.remove_snapshot("base").await.unwrap();
    assert_eq!(disks.collect().await.unwrap(), 0);
    assert!(disks.create("c", "base").await.unwrap_err().is_not_found());

    let mut changed = base.clone();
    changed[700..][..2 * MIB].copy_from_slice(&noise(2, 2 * MIB));
    a.write_all_at(&changed[700..][..2 * MIB], 700).unwrap();
    changed[100..9000].fill(0);
    rustix::fs::fallocate(&a, FallocateFlags::ZERO_RANGE, 100, 8900).unwrap();
    let size = a.seek(SeekFrom::End(0)).unwrap();
    assert_eq!(a.write_all_at(b"xy", size - 1).unwrap_err().kind(), ErrorKind::FileTooLarge);
    assert!(a.set_len(0).is_err());
    disks.capture("a", "later").await.unwrap().take().await.unwrap().store().await.unwrap();
    disks.create("c", "later").await.unwrap();
    a.write_all_at(b"after", 0).unwrap();

    assert!(read(&a, 0, base.len()) == [b"after", &changed[5..]].concat());
    assert!(fs::read(disks.path("b")).unwrap() == base);
    assert!(fs::read(disks.path("c")).unwrap() == changed);
    assert_eq!(disks.list().await.unwrap().disks, ["a", "b", "c"]);
    assert!(disks.has_snapshot("later").await.unwrap() && disks.has_disk("c").await.unwrap());
}

pub async fn a_removed_or_replaced_disk_is_cut_off_from_its_old_user() {
    let server = Server::start().await;
    let replaced = server.first_disk(b"base", 8 * MIB).await;
    server.disks.create("a", "base").await.unwrap();
    let removed = server.open("a");
    assert!(replaced.write_all_at(b"late", 0).is_err());
    assert_eq!(read(&removed, 0, 4), b"base");

    let free = server.host.free_bytes();
    removed.write_all_at(&noise(1, 8 * MIB), 0).unwrap();
    for _ in 0..2 {
        server.disks.remove_disk("a").await.unwrap();
    }
    assert!(server.host.free_bytes() >= free);
    assert!(removed.sync_data().is_err());
    assert!(server.disks.flush("a").await.unwrap_err().is_not_found());
    assert_eq!(File::open(server.disks.path("a")).unwrap_err().kind(), ErrorKind::NotFound);
}

pub async fn another_user_can_use_an_open_disk_but_not_open_one() {
    let server = Server::start().await;
    let disk = server.first_disk(b"base", MIB).await;
    assert!(server.disks.path("a").exists());
    let as_nobody = || {
        rustix::thread::set_thread_uid(Uid::from_raw(65534)).unwrap();
        disk.write_all_at(b"mine", 8192).unwrap();
        rustix::fs::fallocate(&disk, PUNCH, 0, 4096).unwrap();
        disk.sync_data().unwrap();
        assert_eq!(disk.metadata().unwrap().len(), MIB as u64);
        assert_eq!([read(&disk, 0, 4), read(&disk, 8192, 4)], [b"\0\0\0\0", b"mine"]);
        for path in [server.disks.path("a"), server.dir.join("layers/a")] {
            assert_eq!(File::open(path).unwrap_err().kind(), ErrorKind::PermissionDenied);
        }
    };
    thread::scope(|scope| scope.spawn(as_nobody).join().unwrap());
}

pub async fn a_corrupt_chunk_is_an_io_error() {
    let server = Server::start().await;
    let chunk = noise(1, MIB / 4);
    let disk = server.first_disk(&chunk, MIB).await;
    let hash = blake3::hash(&chunk).to_string();
    fs::write(server.dir.join("objects").join(&hash[..2]).join(&hash), noise(2, MIB / 4)).unwrap();

    assert_eq!(rustix::io::pread(&disk, &mut [0; 512], 0), Err(Errno::IO));
    assert!(fs::read_to_string(server.dir.join("server.log")).unwrap().contains(&hash));
}

pub async fn ext4_stays_clean_through_a_capture_and_gives_back_what_it_trims() {
    let server = Server::start().await;
    let disks = &server.disks;
    let image = NamedTempFile::new().unwrap();
    image.as_file().set_len(256 * MIB as u64).unwrap();
    run("mkfs.ext4 -q -b 4096", &[&image.path()]);
    disks.import("base", image.path()).await.unwrap();
    disks.create("a", "base").await.unwrap();

    let guest = Mount::new("-o loop", disks.path("a"));
    for file in 0..200 {
        fs::write(guest.path().join(file.to_string()), noise(file, file * 301)).unwrap();
    }
    let (big, root) = (guest.path().join("big"), File::open(guest.path()).unwrap());
    fs::write(&big, noise(0, 32 * MIB)).unwrap();
    rustix::fs::syncfs(&root).unwrap();
    let free = server.host.free_bytes();
    fs::remove_file(big).unwrap();
    rustix::fs::syncfs(root).unwrap();
    wait_until(|| {
        run("fstrim", &[&guest.path()]);
        server.host.free_bytes() > free + 30 * MIB
    });
    drop(guest);

    disks.capture("a", "used").await.unwrap().take().await.unwrap().store().await.unwrap();
    disks.create("b", "used").await.unwrap();
    for disk in ["a", "b"] {
        run("e2fsck -fn", &[&disks.path(disk)]);
    }
    let copy = Mount::new("-o loop", disks.path("b"));
    for file in 0..200 {
        assert!(fs::read(copy.path().join(file.to_string())).unwrap() == noise(file, file * 301));
    }
}

pub async fn memory_and_descriptors_stay_bounded() {
    let server = Server::start().await;
    let base = noise(1, 64 * MIB);
    let a = server.first_disk(&base, 8192 * MIB).await;
    let worker = server.worker();
    let descriptors = || fs::read_dir(format!("/proc/{worker}/fd")).unwrap().count();
    let (memory_before, descriptors_before) = (status(worker, "VmRSS").unwrap(), descriptors());

    let mut open = Vec::new();
    for disk in (0..300).map(|number| format!("disk-{number}")) {
        server.disks.create(&disk, "base").await.unwrap();
        open.push(server.open(&disk));
        server.open(&disk).write_all_at(disk.as_bytes(), 4096 * MIB as u64).unwrap();
    }
    assert!(read(&a, 0, base.len()) == base);
    for part in 0..4 {
        a.write_all_at(&base, (part * base.len()) as u64).unwrap();
    }
    assert_eq!(read(&open[299], 4096 * MIB, 8), b"disk-299");
    assert_eq!(fs::read_dir(server.dir.join("mnt")).unwrap().count(), 301);
    assert!(status(worker, "VmRSS").unwrap() < memory_before + 24 * 1024);
    wait_until(|| descriptors() <= descriptors_before + open.len());
    drop(open);
    wait_until(|| descriptors() <= descriptors_before);
}
