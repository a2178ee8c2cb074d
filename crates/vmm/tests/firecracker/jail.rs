//! The jail, as the process in it finds things.

use std::fs;
use std::path::Path;

use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, EACCES, ENOENT, EPERM, EROFS};

use crate::fixture::{Guest, Host};
use crate::stand_in::guest::{Deed, Order};

/// One that was booted, and one that was restored.
async fn both_kinds(host: &Host) -> [Guest; 2] {
    let source = host.boot().await;
    let copy = host.restore(&host.template(&source).await).await;
    [Guest::of(source.vm).await, copy]
}

async fn assert_gives(guest: &mut Guest, deed: Deed, errno: i32) {
    let what = format!("{deed:?}");
    assert_eq!(guest.ask(Order::Try(deed)).await, errno, "{what}");
}

/// The words after `name`, on its line of a file in `/proc`.
fn field(file: &Path, name: &str) -> Vec<String> {
    let text = fs::read_to_string(file).unwrap();
    let line = text.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    line.split_whitespace().map(Into::into).collect()
}

pub async fn each_vmm_is_a_user_of_its_own_with_no_capabilities() {
    let (host, mut users) = (Host::new(), vec!["0".to_owned()]);
    for mut guest in both_kinds(&host).await {
        let process = guest.process().await;
        let status = |name| field(&process.join("status"), name);
        let user = status("Uid:").remove(0);
        assert!(!users.contains(&user));
        assert_eq!([status("Uid:"), status("Gid:")].concat(), [&*user; 8]);
        assert!(status("Groups:").is_empty());
        for set in ["CapPrm:", "CapEff:", "CapAmb:"] {
            assert_eq!(status(set), ["0000000000000000"]);
        }
        assert_eq!([status("NoNewPrivs:"), status("Seccomp:")].concat(), ["1", "2"]);
        assert_eq!(field(&process.join("limits"), "Max open files")[..2], ["2048"; 2]);
        users.push(user);
    }
}

pub async fn a_vmm_cannot_fork_or_have_any_but_unix_sockets() {
    let host = Host::new();
    let mut guest = host.boot().await;
    assert_gives(&mut guest, Deed::Fork, EPERM).await;
    for (family, errno) in [(AF_UNIX, 0), (AF_INET, EPERM), (AF_INET6, EPERM), (AF_NETLINK, EPERM)]
    {
        assert_gives(&mut guest, Deed::Socket(family as _), errno).await;
        assert_gives(&mut guest, Deed::SocketPair(family as _), errno).await;
    }
}

pub async fn a_vmm_can_write_only_to_its_own_disks() {
    let host = Host::new();
    let [mut booted, mut restored] = both_kinds(&host).await;
    // Its mount must protect it, whatever its mode.
    let base = host.dir.path().join("template/base");
    fs::set_permissions(base, fs::metadata(host.file("open")).unwrap().permissions()).unwrap();
    assert_gives(&mut restored, Deed::OpenToWrite("/memory".into()), EROFS).await;
    assert_gives(&mut booted, Deed::OpenToWrite("/kernel".into()), EROFS).await;

    let other = host.file("other").display().to_string();
    for guest in [&mut booted, &mut restored] {
        for (path, errno) in [("/disks/0", 0), ("/disks/1", EROFS), (&other, ENOENT)] {
            assert_gives(guest, Deed::OpenToWrite(path.into()), errno).await;
        }
        for path in ["/new", "/dev/new", "/disks/new", "/run/new", "/run/devices", "/run/diff"] {
            assert_gives(guest, Deed::Create(path.into()), EACCES).await;
        }
    }
}

pub async fn an_inserted_disk_is_mounted_like_the_others() {
    let host = Host::new();
    let mut guest = host.boot().await;
    guest.vm.insert_disk(2, &host.file("extra")).await.unwrap();
    let mounts = fs::read_to_string(guest.process().await.join("mountinfo")).unwrap();
    let [first, inserted] = [" /disks/0 ", " /disks/2 "]
        .map(|path| mounts.lines().find_map(|line| line.split_once(path)).unwrap().1);
    assert!(first.contains("nosuid,nodev,noexec") && !first.contains("shared:"), "{first}");
    assert_eq!(inserted, first);
}

pub async fn a_vmm_is_handed_its_tap_and_has_no_tun_driver() {
    let host = Host::new();
    for mut guest in both_kinds(&host).await {
        assert_eq!(guest.ask(Order::Tap).await, "the tap");
        assert!(guest.process().await.join("root/dev/net/tun").is_file());
    }
}
