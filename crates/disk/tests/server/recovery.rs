//! Starts, deaths, upgrades and a full host.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use glac_disk::{Disks, Launcher};
use rustix::fs::FallocateFlags;
use tempfile::{NamedTempFile, TempDir};

use crate::fixture::{
    MIB, Mount, Server, is_running, kill, launcher, noise, read, run, wait_until,
};

/// Writes without flushing and checks what it wrote before, until it is stopped or fails.
struct Guest {
    rounds: Arc<AtomicUsize>,
    stop: Arc<AtomicBool>,
    thread: JoinHandle<()>,
}

impl Guest {
    const PART: usize = 20_000;
    const SIZE: usize = 4096 * Self::PART;

    fn start(disk: File) -> Self {
        let (rounds, stop) = (Arc::<AtomicUsize>::default(), Arc::<AtomicBool>::default());
        let (count, stopped) = (rounds.clone(), stop.clone());
        let thread = thread::spawn(move || {
            let offset = |round: usize| round * Self::PART % Self::SIZE;
            while !stopped.load(SeqCst) {
                let round = count.load(SeqCst);
                disk.write_all_at(&noise(round, Self::PART), offset(round) as u64).unwrap();
                let earlier = round.saturating_sub(7);
                assert!(read(&disk, offset(earlier), Self::PART) == noise(earlier, Self::PART));
                count.fetch_add(1, SeqCst);
            }
        });
        Self { rounds, stop, thread }
    }

    fn wait_for_progress(&self) {
        let goal = self.rounds.load(SeqCst) + 20;
        wait_until(|| self.rounds.load(SeqCst) >= goal || self.thread.is_finished());
    }

    fn finish(self) {
        self.wait_for_progress();
        self.stop.store(true, SeqCst);
        self.thread.join().unwrap();
    }
}

async fn is_ready(future: impl Future) -> bool {
    tokio::time::timeout(Duration::ZERO, future).await.is_ok()
}

/// Linux 6.9 can resend a dead worker's requests. Before that, the server cuts its disks.
fn kernel_can_resend() -> bool {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let mut numbers = release.split(['.', '-']).map(|number| number.parse::<u32>().unwrap());
    (numbers.next(), numbers.next()) >= (Some(6), Some(9))
}

pub async fn a_killed_worker_goes_unnoticed() {
    let server = Server::start().await;
    let disk = server.first_disk(&noise(1, MIB), Guest::SIZE).await;
    let lost = server.disks.lost();
    if !kernel_can_resend() {
        kill(server.worker());
        lost.await;
        assert!(disk.sync_data().is_err());
        return;
    }
    let guest = Guest::start(disk);
    for _ in 0..10 {
        guest.wait_for_progress();
        kill(server.worker());
        assert!(server.disks.has_disk("a").await.unwrap());
    }
    guest.finish();
    assert!(!is_ready(lost).await);
}

pub async fn another_binary_takes_over_without_cutting_disks() {
    let server = Server::start().await;
    let bin = TempDir::new().unwrap();
    let newer = Launcher { program: bin.path().join("newer"), ..launcher() };
    fs::copy(launcher().program, &newer.program).unwrap();
    let guest = Guest::start(server.first_disk(&noise(1, MIB), Guest::SIZE).await);
    let lost = server.disks.lost();

    for next in [newer.clone(), launcher(), newer] {
        guest.wait_for_progress();
        Disks::open(&server.dir, next.clone()).await.unwrap();
        assert_eq!(fs::read_link(format!("/proc/{}/exe", server.worker())).unwrap(), next.program);
    }
    guest.finish();
    assert!(!is_ready(lost).await);
}

pub async fn a_killed_server_is_reported_and_loses_nothing() {
    let server = Server::start().await;
    let mut disk = server.first_disk(&noise(1, MIB), MIB).await;
    for round in 2..4 {
        disk.write_all_at(&noise(round, 5000), 0).unwrap();
        disk.sync_data().unwrap();
        disk.write_all_at(&noise(round, 5000), round as u64 * 100_000).unwrap();
        let (lost, worker) = (server.disks.lost(), server.worker());
        kill(server.supervisor());
        lost.await;
        wait_until(|| !is_running(worker));
        assert!(disk.sync_data().is_err());

        let mut next_loss = pin!(server.disks.lost());
        assert!(!is_ready(&mut next_loss).await);
        assert!(server.disks.has_disk("a").await.unwrap());
        disk = server.open("a");
        assert_eq!(read(&disk, 0, 5000), noise(round, 5000));
        assert_eq!(read(&disk, round * 100_000, 5000), noise(round, 5000));
        assert!(!is_ready(next_loss).await);
    }
    kill(server.supervisor());
    assert!(server.is_mounted());
    Disks::shutdown(&server.dir).await.unwrap();
    assert!(!server.is_mounted());
}

/// A copy of a loop device's backing file holds what the device was sent, and none of what the
/// file system above it still has in memory.
pub async fn a_power_cut_keeps_what_was_flushed() {
    let (device, survivor) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
    device.as_file().set_len(96 * MIB as u64).unwrap();
    run("mkfs.ext4 -q -b 4096 -E lazy_itable_init=0", &[&device.path()]);
    let server = Server::on(Mount::new("-o loop,commit=600", device.path())).await;
    let base = noise(1, 2 * MIB);
    let disk = server.first_disk(&base, base.len()).await;
    disk.write_all_at(b"captured", 0).unwrap();
    server.disks.capture("a", "kept").await.unwrap().take().await.unwrap().store().await.unwrap();
    server.disks.create("b", "base").await.unwrap();
    let disk = server.open("b");
    disk.write_all_at(&noise(2, MIB), 0).unwrap();
    disk.sync_data().unwrap();
    disk.write_all_at(&noise(3, MIB), MIB as u64).unwrap();
    // The worst order: the live map reaches the device, and the data it describes does not.
    let layer = File::open(server.dir.join("layers/b")).unwrap();
    let flags = libc::SYNC_FILE_RANGE_WRITE | libc::SYNC_FILE_RANGE_WAIT_AFTER;
    // SAFETY: the call takes only numbers, and the descriptor is open.
    assert_eq!(unsafe { libc::sync_file_range(layer.as_raw_fd(), 0, 8192, flags) }, 0);
    fs::copy(&device, &survivor).unwrap();

    let after = Server::on(Mount::new("-o loop", survivor.path())).await;
    assert!(fs::read(after.disks.path("b")).unwrap() == [&noise(2, MIB), &base[MIB..]].concat());
    after.disks.create("c", "kept").await.unwrap();
    assert!(fs::read(after.disks.path("c")).unwrap() == [b"captured", &base[8..]].concat());
}

pub async fn a_full_host_disk_is_enospc_and_removal_still_works() {
    let server = Server::on(Mount::tmpfs(40)).await;
    let disk = server.first_disk(&noise(1, MIB), 64 * MIB).await;
    let (data, filler) = (noise(2, 4 * MIB), server.host.path().join("filler"));
    let fill = || {
        let free = server.host.free_bytes() as u64;
        rustix::fs::fallocate(File::create(&filler).unwrap(), FallocateFlags::empty(), 0, free)
    };
    fill().unwrap();
    assert_eq!(disk.write_all_at(&data, 0).unwrap_err().kind(), ErrorKind::StorageFull);
    assert!(server.disks.create("b", "base").await.unwrap_err().is_disk_full());
    fs::remove_file(&filler).unwrap();
    disk.write_all_at(&data, 0).unwrap();
    disk.sync_data().unwrap();
    assert!(read(&disk, 0, data.len()) == data);

    fill().unwrap();
    kill(server.supervisor());
    server.disks.remove_snapshot("base").await.unwrap();
    assert_eq!(server.host.free_bytes(), 4096);
    server.disks.remove_disk("a").await.unwrap();
    assert!(server.disks.collect().await.unwrap() > MIB as u64);
    assert!(server.host.free_bytes() > 5 * MIB);
}

pub async fn another_users_write_waits_for_room_and_says_so() {
    let server = Server::on(Mount::tmpfs(40)).await;
    let disk = server.first_disk(b"base", 64 * MIB).await;
    let (data, filler) = (noise(2, 4 * MIB), server.host.path().join("filler"));
    fs::write(&filler, vec![0; server.host.free_bytes()]).unwrap();
    let mut waits = server.disks.waits("a");

    let (way_in, written) = (format!("/proc/self/fd/{}", disk.as_raw_fd()), data.clone());
    let writer = thread::spawn(move || {
        rustix::thread::set_thread_uid(rustix::fs::Uid::from_raw(65534)).unwrap();
        File::options().write(true).open(way_in)?.write_all_at(&written, 0)
    });
    for _ in 0..3 {
        waits.changed().await.unwrap();
    }
    assert!(!writer.is_finished());

    fs::remove_file(&filler).unwrap();
    writer.join().unwrap().unwrap();
    assert!(read(&disk, 0, data.len()) == data);
}

pub async fn concurrent_opens_share_one_server_and_shutdown_leaves_nothing() {
    let server = Server::start().await;
    let disk = server.first_disk(b"base", MIB).await;
    disk.write_all_at(b"kept", 0).unwrap();
    let processes = [server.supervisor(), server.worker()];
    drop(Disks::open(&server.dir, launcher()).await.unwrap());
    assert_eq!([server.supervisor(), server.worker()], processes);

    let lost = server.disks.lost();
    for dir in [&server.dir, &server.dir, &server.dir.join("absent")] {
        Disks::shutdown(dir).await.unwrap();
    }
    lost.await;
    assert!(!server.is_mounted() && !processes.into_iter().any(is_running));

    let open = || Disks::open(&server.dir, launcher());
    tokio::try_join!(open(), open(), open()).unwrap();
    let mounts = fs::read_to_string("/proc/self/mounts").unwrap();
    assert_eq!(mounts.matches(server.dir.to_str().unwrap()).count(), 1);
    assert_eq!(read(&server.open("a"), 0, 4), b"kept");
}

pub async fn a_server_that_cannot_start_says_why() {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("objects"), "in the way").unwrap();
    let error = Disks::open(dir.path(), launcher()).await.unwrap_err();
    assert!(error.to_string().contains("objects"), "{error}");

    let missing = Launcher { program: dir.path().join("no-such-program"), args: Vec::new() };
    let error = Disks::open(dir.path(), missing).await.unwrap_err();
    assert!(error.to_string().contains("no-such-program"), "{error}");
}

pub async fn an_unmount_from_outside_is_reported_and_mended() {
    let server = Server::start().await;
    drop(server.first_disk(b"base", MIB).await);
    let lost = server.disks.lost();
    run("umount --force --lazy", &[&server.dir.join("mnt")]);
    lost.await;
    server.disks.flush("a").await.unwrap();
    assert_eq!(read(&server.open("a"), 0, 4), b"base");
}
