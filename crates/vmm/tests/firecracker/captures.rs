//! Templates, changes and clocks.

use std::fs;
use std::os::unix::fs::MetadataExt;

use glac_vmm::{Interval, Purpose};

use crate::fixture::{Guest, Host, assert_says};
use crate::stand_in::Build;
use crate::stand_in::guest::Order;

const PAGE: u64 = 4096;
const GAP: u64 = 3 << 30;

async fn write(guest: &mut Guest, bytes: &[(u64, u8)]) {
    for (at, byte) in bytes {
        guest.ask(Order::Write(*at, *byte)).await;
    }
}

async fn assert_loaded_with(guest: &mut Guest, bytes: &[(u64, u8)]) {
    for (at, byte) in bytes {
        assert_eq!(guest.ask(Order::FirstRead(*at)).await, *byte, "at {at:#x}");
    }
}

pub async fn copies_map_the_templates_own_file_and_never_change_it() {
    let host = Host::new();
    let mut source = host.boot().await;
    write(&mut source, &[(PAGE, 1)]).await;
    let template = host.template(&source).await;
    let inode = fs::metadata(host.dir.path().join("template/base")).unwrap().ino().to_string();

    for _ in 0..2 {
        let mut copy = host.restore(&template).await;
        assert_loaded_with(&mut copy, &[(PAGE, 1)]).await;
        write(&mut copy, &[(PAGE, 2)]).await;
        let maps = fs::read_to_string(copy.process().await.join("maps")).unwrap();
        let memory = maps.lines().find(|line| line.ends_with("/memory")).unwrap();
        assert_eq!(memory.split(' ').nth(4), Some(&*inode));
        let load = copy.bodies("PUT /snapshot/load").await.remove(0);
        assert!(load["track_dirty_pages"] == true && load["resume_vm"] == false, "{load}");
    }
}

pub async fn changes_are_in_memory_before_it_is_first_read() {
    let mut host = Host::new();
    host.machine.memory_bytes = 4 << 30;
    let last = host.machine.memory_bytes - 1;
    let mut source = host.boot().await;
    let kept = [(0, 1), (GAP + 9 * PAGE, 2)];
    write(&mut source, &[kept, [(PAGE, 3), (last, 4)]].concat()).await;
    let mut copy = host.restore(&host.template(&source).await).await;

    // Two pages become all zeros, and two are on either side of the gap.
    let changed = [(PAGE, 0), (last, 0), (GAP - 1, 5), (GAP, 6)];
    write(&mut copy, &changed).await;
    let first = host.changes(&copy, "first").await;
    assert_eq!(first.changed_bytes(), 4 * PAGE);
    let mut woken = host.restore(&first).await;
    assert_loaded_with(&mut woken, &[&kept[..], &changed].concat()).await;

    // The next capture needs neither of those before it.
    write(&mut woken, &[(2 * PAGE, 7)]).await;
    let second = host.changes(&woken, "second").await;
    for name in ["template", "first"] {
        fs::remove_dir_all(host.dir.path().join(name)).unwrap();
    }
    let all = [&kept[..], &changed, &[(2 * PAGE, 7)]].concat();
    assert_loaded_with(&mut host.restore(&second).await, &all).await;
}

pub async fn a_vm_with_no_template_is_restored_from_its_changes_alone() {
    let host = Host::new();
    let mut source = host.boot().await;
    write(&mut source, &[(0, 1), (PAGE, 2)]).await;
    let mut woken = host.restore(&host.changes(&source, "first").await).await;
    assert_loaded_with(&mut woken, &[(0, 1), (PAGE, 2)]).await;

    write(&mut woken, &[(PAGE, 0)]).await;
    let second = host.changes(&woken, "second").await;
    assert_eq!(second.changed_bytes(), PAGE);
    assert_loaded_with(&mut host.restore(&second).await, &[(0, 1), (PAGE, 0)]).await;
}

pub async fn time_asleep_is_counted_if_asked_for_and_the_host_can() {
    for (lacks_clock_stamp, interval, is_counted) in [
        (false, Interval::Counted, true),
        (false, Interval::Skipped, false),
        (true, Interval::Counted, false),
    ] {
        let host = Host::of(Build { lacks_clock_stamp, ..Build::default() });
        let mut source = host.boot().await;
        write(&mut source, &[(0, 1)]).await;
        let capture = host.changes(&source, "saved").await;
        let mut woken = Guest::of(host.try_restore(&capture, interval).await.unwrap()).await;
        assert_eq!(woken.bodies("PUT /snapshot/load").await[0]["clock_realtime"], is_counted);
        assert_loaded_with(&mut woken, &[(0, 1)]).await;
    }
}

pub async fn a_development_build_and_its_release_do_not_share_captures() {
    let (dev, release) = (Host::of(Build { is_dev: true, ..Build::default() }), Host::new());
    let template = dev.template(&dev.boot().await).await;
    let restored = release.try_restore(&template, Interval::Skipped).await;
    assert_says(restored, &["saved by Firecracker 1.17-dev", "has Firecracker 1.17 "]);
}

pub async fn a_capture_that_does_not_load_says_why() {
    let mut host = Host::new();
    let mut source = host.boot().await;
    write(&mut source, &[(0, 1)]).await;
    let capture = host.changes(&source, "saved").await;

    let disk = host.machine.disks.pop().unwrap();
    assert_says(host.try_restore(&capture, Interval::Skipped).await, &["opening /disks/2"]);
    host.machine.disks.push(disk);
    host.machine.memory_bytes *= 2;
    assert_says(host.try_restore(&capture, Interval::Skipped).await, &["too little memory"]);
    host.machine.memory_bytes /= 2;
    for (file, words) in [("changes", "KVM took no memory"), ("devices", "snapshot is damaged")] {
        fs::write(host.dir.path().join("saved").join(file), "").unwrap();
        assert_says(host.try_restore(&capture, Interval::Skipped).await, &[words]);
    }
}

pub async fn a_vm_carries_on_after_a_refused_capture() {
    let host = Host::of(Build { refuses: Some("/snapshot/create".into()), ..Build::default() });
    let mut guest = host.boot().await;
    write(&mut guest, &[(0, 1)]).await;
    assert_says(host.try_capture(&guest.vm, "saved", Purpose::Changes).await, &["not today"]);
    assert_eq!(Guest::of(guest.vm).await.ask(Order::Read(0)).await, 1);
}

pub async fn a_vmm_that_dies_during_a_capture_gives_none() {
    // The second is asked for once memory has been read.
    for route in ["/snapshot/create", "/version"] {
        let host = Host::of(Build { crashes_at: Some(route.into()), ..Build::default() });
        let guest = host.boot().await;
        let captured = host.try_capture(&guest.vm, "saved", Purpose::Changes).await;
        assert_says(captured.map_err(|error| guest.vm.explain(error)), &["exited", "a gasket"]);
        guest.stopped().await;
    }
}
