//! The file system itself, as e2fsprogs sees it.

use std::os::unix::fs::MetadataExt;

use glac_image::{ROOT_DISK_BYTES, make_ext4};

use crate::support::disk::Disk;
use crate::support::images::{Tar, noise};
use crate::support::{Host, sh};

fn disk_of(host: &Host, script: &str) -> Disk {
    sh(&host.dir, &format!("mkdir -p tree; cd tree; {script}"));
    make_ext4(&host.path("tree"), &host.path("disk")).unwrap();
    Disk::checked(host.path("disk"))
}

#[test]
fn the_disk_is_sparse_with_fixed_features_and_nothing_left_to_zero() {
    let host = Host::new();
    let disk = disk_of(&host, "echo a > a");
    let file = disk.0.metadata().unwrap();
    assert_eq!(file.len(), ROOT_DISK_BYTES);
    assert!(file.blocks() * 512 < 4 << 20);
    disk.assert_says(
        "stats",
        &[
            "features: has_journal ext_attr resize_inode dir_index filetype extent 64bit flex_bg \
             sparse_super large_file huge_file dir_nlink extra_isize metadata_csum Filesystem",
            "Reserved block count: 0 ",
            "Block size: 4096 ",
            "state: clean",
        ],
    );
    let groups = String::from_utf8(sh(&host.dir, "dumpe2fs disk")).unwrap();
    assert_eq!(groups.matches("ITABLE_ZEROED").count(), 64);
}

#[test]
fn a_folder_is_copied_with_its_links_owners_and_modes() {
    let host = Host::new();
    let script = "mkdir -p d/e; cp /bin/busybox d/box; ln d/box twin; ln -s d/box link; mkfifo pipe
                  : > empty; chown 7:8 . d/box; chmod 4711 d/box; chmod 750 .; touch -d @86400 d";
    std::fs::create_dir(host.path("tree")).unwrap();
    rustix::fs::setxattr(host.path("tree"), "user.note", b"hi", rustix::fs::XattrFlags::empty())
        .unwrap();
    let disk = disk_of(&host, script);
    assert_eq!(disk.names("/"), "d empty link pipe twin");
    assert!(disk.read("twin") == std::fs::read("/bin/busybox").unwrap());
    disk.assert_says("stat /", &["Mode: 0750", "User: 7 Group: 8", "user.note (2) = \"hi\""]);
    disk.assert_says("stat d/box", &["Mode: 04711", "User: 7 Group: 8", "Links: 2"]);
    disk.assert_says("stat link", &["\"d/box\""]);
    disk.assert_says("stat d", &["Jan 2 00:00:00 1970"]);
}

#[test]
fn large_and_fragmented_files_come_back_whole() {
    let host = Host::new();
    std::fs::create_dir(host.path("tree")).unwrap();
    // More extents than the inode and one level of nodes can hold.
    let striped = [noise(4096), vec![0; 4096]].concat().repeat(1500);
    std::fs::write(host.path("tree/striped"), &striped).unwrap();
    // Longer than a group.
    let disk = disk_of(&host, "seq 20000000 > long");
    assert!(disk.read("striped") == striped);
    disk.assert_says("extents striped", &["2/ 2"]);
    assert_eq!(
        sh(&host.dir, "debugfs -R 'cat long' disk | cksum"),
        sh(&host.dir, "cksum < tree/long")
    );
}

#[test]
fn the_disk_can_grow_and_be_recovered_from_a_backup_superblock() {
    let host = Host::new();
    let disk = disk_of(&host, "echo a > a");
    sh(&host.dir, "truncate -s 20G disk; resize2fs disk");
    Disk::checked(disk.0).assert_says("stats", &["Block count: 5242880"]);

    let disk = disk_of(&host, "echo b > a");
    let repair = "dd if=/dev/zero of=disk bs=8k count=1 conv=notrunc
                  e2fsck -y -b 32768 -B 4096 disk || [ $? = 1 ]";
    sh(&host.dir, repair);
    assert_eq!(Disk::checked(disk.0).read("a"), b"b\n");
}

#[tokio::test]
async fn folders_of_every_size_are_indexed_soundly() {
    // 203 of these names fill a folder's first block. Long names need a second level soonest.
    let sizes = [(203, 12), (204, 12), (3000, 40), (8000, 250)];
    let mut layer = Tar::new();
    for (count, width) in sizes {
        for index in 0..count {
            layer = layer.file(&format!("{count}/é{index:0digits$}", digits = width - 2), "");
        }
    }
    for index in 0..65_001 {
        layer = layer.entry(&format!("folders/{index}/"), b"", |header| {
            header.set_entry_type(tar::EntryType::Directory);
        });
    }
    let host = Host::new();
    let disk = host.unpack(&[layer.done()]).await.unwrap();
    for (count, _) in sizes {
        assert_eq!(disk.names(&count.to_string()).split(' ').count(), count);
    }
    disk.assert_says("stat 203", &["Size: 4096 "]);
    disk.assert_says("htree 204", &["Indirect levels: 0"]);
    disk.assert_says("htree 8000", &["Indirect levels: 1"]);
    disk.assert_says("stat folders", &["Links: 1 "]);
}

#[tokio::test]
#[ignore = "scripts/test-long has the time"]
async fn more_files_than_ext4s_usual_inode_count_fit_with_room_to_spare() {
    // One file in sixty has content, or the disk would take gigabytes of the test machine's.
    let content = |index: u32| if index.is_multiple_of(60) { "x" } else { "" };
    let layer = (0..600_000).fold(Tar::new(), |tar, n| tar.file(&format!("d/{n}"), content(n)));
    let host = Host::new();
    let disk = host.unpack(&[layer.done()]).await.unwrap();
    let [all, free] = ["Inode count", "Free inodes"]
        .map(|label| disk.field("stats", label).parse::<u32>().unwrap());
    assert!(all - free > 600_000 && free >= 524_288, "{free} of {all} are free");
    assert_eq!(disk.read("d/599940"), b"x");
}
