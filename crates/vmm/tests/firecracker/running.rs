//! Booting, pausing, disks, stopping and adoption.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::anyhow;
use glac_vmm::{Condition, Disk, Vm};
use serde_json::json;

use crate::fixture::{Guest, Host, assert_says};
use crate::stand_in::Build;
use crate::stand_in::guest::Order;

pub async fn a_boot_asks_for_its_size_dirty_tracking_and_kvm_clock() {
    let host = Host::new();
    let mut guest = host.boot().await;
    let size = json!({"vcpu_count": 2, "mem_size_mib": 128, "track_dirty_pages": true});
    assert_eq!(guest.bodies("PUT /machine-config").await, [size]);
    let source = guest.bodies("PUT /boot-source").await.remove(0);
    let options: Vec<_> = source["boot_args"].as_str().unwrap().split(' ').collect();
    assert!(options.contains(&"clocksource=kvm-clock") && options.contains(&"panic=-1"));
    assert!(source["initrd_path"].is_string());
}

pub async fn disks_come_in_order_and_their_flushes_are_real() {
    let host = Host::new();
    let mut guest = host.boot().await;
    assert_eq!(guest.ask(Order::Disks).await, json!(["root", "modules", ""]));
    assert_eq!(guest.ask(Order::WriteDisk(0, "b".into())).await, true);
    assert_eq!(guest.ask(Order::WriteDisk(1, "n".into())).await, false);
    assert_eq!(fs::read(host.dir.path().join("root")).unwrap(), b"boot");
    for drive in guest.bodies("PUT /drives").await {
        // A root device would be moved to the front, and named on the kernel's command line.
        assert!(drive["cache_type"] == "Writeback" && drive["is_root_device"] == false, "{drive}");
    }
}

pub async fn newer_fields_go_only_to_a_version_that_has_them() {
    for (is_dev, discard, sync) in [
        (false, json!([true, null, true]), json!(false)),
        (true, json!([null, null, null]), json!(null)),
    ] {
        let host = Host::of(Build { is_dev, ..Build::default() });
        let guest = host.boot().await;
        host.template(&guest).await;
        let mut guest = Guest::of(guest.vm).await;
        let drives = guest.bodies("PUT /drives").await;
        assert_eq!(json!(drives.iter().map(|it| &it["discard"]).collect::<Vec<_>>()), discard);
        assert_eq!(guest.bodies("PUT /snapshot/create").await[0]["sync_snapshot_files"], sync);
    }
}

pub async fn a_disk_put_in_a_slot_is_there_after_a_restore() {
    let mut host = Host::new();
    let (mut guest, extra) = (host.boot().await, host.file("extra"));
    assert_says(guest.vm.insert_disk(2, &extra.with_file_name("absent")).await, &["absent"]);
    guest.vm.insert_disk(2, &extra).await.unwrap();
    assert_eq!(guest.ask(Order::WriteDisk(2, "ul".into())).await, true);
    assert_eq!(fs::read(&extra).unwrap(), b"ultra");

    let capture = host.changes(&guest, "saved").await;
    host.machine.disks[0] = Disk::Writable(host.file("copy"));
    host.machine.disks[2] = Disk::Slot(Some(extra));
    let disks = host.restore(&capture).await.ask(Order::Disks).await;
    assert_eq!(disks, json!(["copy", "modules", "ultra"]));
}

pub async fn a_capture_cuts_the_agent_off_and_a_pause_does_not() {
    let host = Host::new();
    let mut guest = host.boot().await;

    let cut = guest.vm.agent_cut();
    drop(guest.vm.pause().await.unwrap());
    guest.vm.resume().await.unwrap();
    assert!(tokio::time::timeout(Duration::ZERO, cut).await.is_err());
    let states = ["Resumed", "Paused", "Resumed"].map(|state| json!({"state": state}));
    assert_eq!(guest.bodies("PATCH /vm").await, states);

    let cut = guest.vm.agent_cut();
    host.changes(&guest, "saved").await;
    cut.await;
    assert_eq!(Guest::of(guest.vm).await.ask(Order::Read(0)).await, 0);
}

pub async fn a_halt_on_the_console_stops_the_vm() {
    let host = Host::new();
    let mut guest = host.boot().await;
    assert_eq!(*guest.vm.condition().borrow(), Condition::Fine);
    guest.ask(Order::Print("[    2.5] reboot: System halted".into())).await;
    guest.stopped().await;
    assert_says::<()>(Err(guest.vm.explain(anyhow!("it stopped"))), &["System halted"]);
}

pub async fn an_exit_stops_the_vm() {
    let host = Host::new();
    let mut guest = host.boot().await;
    guest.tell(Order::Exit).await;
    guest.stopped().await;
    assert_says(guest.vm.resume().await, &["the VMM has exited"]);
    assert!(guest.vm.connect_agent().await.is_err());
}

pub async fn an_adopted_vm_can_be_captured_and_is_still_watched() {
    let host = Host::new();
    let mut guest = host.boot().await;
    guest.ask(Order::Write(4096, 7)).await;
    drop(guest.vm.pause().await.unwrap());
    drop(guest);

    let mut guest = Guest::of(Vm::adopt(&host.run_dir()).await.unwrap().unwrap()).await;
    let capture = host.changes(&guest, "saved").await;
    assert_eq!(host.restore(&capture).await.ask(Order::Read(4096)).await, 7);
    guest = Guest::of(guest.vm).await;
    guest.ask(Order::Print("reboot: Power down".into())).await;
    guest.stopped().await;
}

pub async fn destroying_leaves_no_process_mount_or_control_group() {
    let host = Host::new();
    let guest = host.boot().await;
    guest.vm.insert_disk(2, &host.file("extra")).await.unwrap();
    destroy_without_trace(&host).await;
    guest.stopped().await;
}

pub async fn a_refusal_or_a_crash_at_boot_gives_the_vmms_words_and_leaves_nothing() {
    let refusing = |route: &str| Build { refuses: Some(route.into()), ..Build::default() };
    let crashing = |route: &str| Build { crashes_at: Some(route.into()), ..Build::default() };
    for (build, words) in [
        (refusing("/vsock"), ["PUT /vsock: not today", "/vsock was turned down"]),
        (refusing("/actions"), ["PUT /actions: not today", "/actions was turned down"]),
        (crashing("start"), ["the VMM has exited", "a gasket blew at start"]),
        (crashing("/actions"), ["the VMM has exited", "a gasket blew at /actions"]),
    ] {
        let host = Host::of(build);
        assert_says(host.try_boot().await, &words);
        destroy_without_trace(&host).await;
    }
}

async fn destroy_without_trace(host: &Host) {
    let dir = host.run_dir();
    let groups: Vec<String> =
        serde_json::from_slice(&fs::read(dir.join("cgroups")).unwrap()).unwrap();
    assert!(!groups.is_empty() && groups.iter().all(|group| Path::new(group).exists()));
    Vm::destroy(&dir).await.unwrap();
    // A group cannot be removed while it has a process.
    assert!(!dir.exists() && !groups.iter().any(|group| Path::new(group).exists()));
    let mounts = fs::read_to_string("/proc/self/mountinfo").unwrap();
    assert!(!mounts.contains(host.dir.path().to_str().unwrap()), "{mounts}");
    assert!(Vm::adopt(&dir).await.unwrap().is_none());
}
