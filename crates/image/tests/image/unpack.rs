//! What layers become on the disk.

use glac_image::ErrorKind;
use tar::EntryType;

use crate::support::images::{Tar, TestImage, gzip, noise, zstd};
use crate::support::mock::Registry;
use crate::support::{Host, assert_fails, sh};

#[tokio::test]
async fn rewriting_one_hard_link_leaves_the_others_with_the_old_bytes() {
    let host = Host::new();
    let lower =
        Tar::new().file("a", "old").hard_link("b", "a").hard_link("c", "./a").file("x", "x");
    let upper = Tar::new().file("b", "new").hard_link("d/y", "/x");
    let disk = host.unpack(&[lower.done(), upper.done()]).await.unwrap();
    let inode = |path| disk.field(&format!("stat {path}"), "Inode");
    assert_eq!((inode("a"), inode("x")), (inode("c"), inode("d/y")));
    assert_eq!(["stat a", "stat b"].map(|stat| disk.field(stat, "Links")), ["2", "1"]);
    assert_eq!(["a", "b", "c"].map(|path| disk.read(path)), [b"old", b"new", b"old"]);
}

#[tokio::test]
async fn a_file_replaces_a_symlink_and_markers_never_reach_the_disk() {
    let host = Host::new();
    let lower = Tar::new()
        .file("bin/busybox", "box")
        .symlink("usr/bin/env", "/bin/busybox")
        .file("d/old", "")
        .file("t/x", "");
    let upper = Tar::new()
        .file("usr/bin/env", "env")
        .file("d/.env", "")
        .file("d/.wh..wh..opq", "")
        .hard_link(".wh.t", "d/.wh..wh..opq")
        .file("t/.wh.x", "");
    let disk = host.unpack(&[lower.done(), upper.done()]).await.unwrap();
    assert_eq!([disk.read("bin/busybox"), disk.read("usr/bin/env")], [b"box", b"env"]);
    assert_eq!([disk.names("/"), disk.names("d")], ["bin d usr", ".env"]);
}

#[tokio::test]
async fn owners_modes_times_devices_and_xattrs_survive() {
    // Capabilities 1 and 3 make the byte 0x0a, which is also what ends a PAX record.
    let capability = [[1, 0, 0, 2], [0x0a, 0x20, 0, 0], [0; 4], [0; 4], [0; 4]].concat();
    let acl_entry = |tag: u8, id: i32| [[tag, 0, 6, 0], id.to_le_bytes()].concat();
    let acl = [(1, -1), (2, 1234), (4, -1), (16, -1), (32, -1)].map(|(tag, id)| acl_entry(tag, id));
    let acl = [vec![2, 0, 0, 0], acl.concat()].concat();
    let device = |kind, major, minor| {
        move |header: &mut tar::Header| {
            header.set_entry_type(kind);
            header.set_device_major(major).unwrap();
            header.set_device_minor(minor).unwrap();
        }
    };
    let long = ["n".repeat(255), "é".repeat(100)].join("/");
    let layer = Tar::new()
        .entry("./", b"", |header| {
            header.set_entry_type(EntryType::Directory);
            header.set_mode(0o1751);
            header.set_uid(5);
        })
        .pax(&[("SCHILY.xattr.security.capability", &capability), ("mtime", b"4102444800.5")])
        .file("implied/ping", "ping")
        .entry("su", b"su", |header| {
            header.set_mode(0o4755);
            header.set_uid(1000);
            header.set_gid(4_000_000);
            header.set_mtime(86_400);
        })
        .pax(&[
            ("SCHILY.xattr.user.large", &[b'x'; 3000]),
            ("SCHILY.xattr.user.empty", b""),
            ("SCHILY.xattr.system.posix_acl_access", &acl),
            ("SCHILY.xattr.trusted.overlay.opaque", b"y"),
            ("SCHILY.xattr.com.apple.provenance", b"y"),
        ])
        .file("attrs", "")
        .entry("small", b"", device(EntryType::Char, 240, 3))
        .entry("wide", b"", device(EntryType::Block, 4000, 70_000))
        .entry("pipe", b"", device(EntryType::Fifo, 0, 0))
        .file(&long, "long")
        .symlink("far", &long)
        .symlink("inline", &"x".repeat(59))
        .symlink("outline", &"x".repeat(60));

    let host = Host::new();
    let disk = host.unpack(&[layer.done()]).await.unwrap();
    disk.assert_says("stat /", &["Mode: 01751", "User: 5 Group: 0"]);
    disk.assert_says("stat implied", &["Mode: 0755", "User: 0 Group: 0"]);
    disk.assert_says(
        "stat su",
        &["Mode: 04755", "User: 1000 Group: 4000000", "Jan 2 00:00:00 1970"],
    );
    disk.assert_says("stat implied/ping", &["mtime: 0xf4865700:77359401", "2100"]);
    disk.assert_says("ea_list implied/ping", &["security.capability (20) = 01 00 00 02 0a 20 00"]);
    disk.assert_says("ea_list attrs", &["user.large (3000)", "user.empty (0)", "posix_acl_access"]);
    disk.assert_says("ea_get -x attrs system.posix_acl_access", &["02 00 06 00 d2 04 00 00"]);
    assert!(!["overlay", "apple"].iter().any(|name| disk.ask("ea_list attrs").contains(name)));
    disk.assert_says("stat small", &["character special", "240:03"]);
    disk.assert_says("stat wide", &["block special", "4000:70000"]);
    disk.assert_says("stat pipe", &["FIFO"]);
    assert_eq!([disk.read(&long), disk.read("far")], [b"long", long.as_bytes()]);
}

#[tokio::test]
async fn sparse_files_stay_sparse_in_each_of_gnu_tars_formats() {
    let host = Host::new();
    sh(
        &host.dir,
        "for i in $(seq 1 40); do echo $i | dd of=holes bs=1 seek=$((i * 50001)) status=none; done
         truncate -s 3M holes; echo end | dd of=huge bs=1 seek=20G status=none",
    );
    for format in ["gnu", "pax --sparse-version=0.0", "pax --sparse-version=0.1", "pax"] {
        let layer = sh(&host.dir, &format!("tar -cS --format={format} holes huge"));
        let disk = host.unpack(&[layer]).await.unwrap();
        assert!(disk.read("holes") == std::fs::read(host.path("holes")).unwrap(), "{format}");
        disk.assert_says("stat huge", &["Size: 21474836484", "Blockcount: 8 ", "(5242880):"]);
    }
}

#[tokio::test]
async fn pieces_that_share_a_block_are_joined() {
    let records = [("GNU.sparse.size", &b"9000"[..]), ("GNU.sparse.map", b"1,1,3,1,4095,2,4099,1")];
    let host = Host::new();
    let disk = host.unpack(&[Tar::new().pax(&records).file("f", "abcde").done()]).await.unwrap();
    let mut expected = vec![0; 9000];
    [1, 3, 4095, 4096, 4099].into_iter().zip(*b"abcde").for_each(|(at, byte)| expected[at] = byte);
    assert!(disk.read("f") == expected);
}

#[tokio::test]
async fn every_member_of_a_compressed_layer_is_read_whatever_its_media_type() {
    let tar = Tar::new().file("first", "1").file("second", "2").done();
    let (head, tail) = tar.split_at(1024);
    let skippable = vec![0x50, 0x2a, 0x4d, 0x18, 2, 0, 0, 0, 9, 9];
    for stored in [
        [gzip(head), gzip(tail)].concat(),
        [zstd(head), zstd(tail)].concat(),
        [skippable.clone(), zstd(head), skippable.clone(), zstd(tail), skippable].concat(),
    ] {
        let image = TestImage::stored_as(std::slice::from_ref(&tar), &[stored]);
        let (host, registry) = (Host::new(), Registry::plain(image).await);
        let image = host.pull(&registry.reference(), None).await.unwrap();
        assert_eq!(host.build(&image).await.unwrap().names("/"), "first second");
    }
}

#[tokio::test]
async fn a_layer_that_differs_from_its_diff_id_makes_no_disk() {
    let image = TestImage::stored_as(&[Tar::new().done()], &[Tar::new().file("a", "").done()]);
    let (host, registry) = (Host::new(), Registry::plain(image).await);
    let image = host.pull(&registry.reference(), None).await.unwrap();
    assert_fails(host.build(&image).await, ErrorKind::Invalid, "diff ID");
    assert!(!host.path("root.ext4").exists());
}

#[tokio::test]
async fn no_entry_reaches_outside_the_root() {
    let host = Host::new();
    sh(&host.dir, "mkdir outside; echo mine > outside/file");
    let outside = host.path("outside").display().to_string();
    for (layer, cause) in [
        (Tar::new().file("../../outside/file", "x"), "leave the image's root"),
        (Tar::new().file("a/../../../outside/.wh.file", ""), "leave the image's root"),
        (Tar::new().hard_link("a", "../../outside/file"), "leave the image's root"),
        (Tar::new().hard_link("a", &format!("{outside}/file")), "no file in the image"),
    ] {
        assert_fails(host.unpack(&[layer.done()]).await, ErrorKind::Invalid, cause);
    }

    let links = Tar::new().symlink("abs", &outside).symlink("rel", "../../outside");
    let upper = Tar::new().file("abs/.wh.file", "").file("abs/a", "").file("rel/file", "theirs");
    let upper = upper.file(&format!("{outside}/b"), "");
    let disk = host.unpack(&[links.done(), upper.done()]).await.unwrap();
    assert_eq!((&*disk.names(&outside), &*disk.read("/outside/file")), ("a b", &b"theirs"[..]));
    assert_eq!(sh(&host.dir, "cat outside/*; ls outside"), b"mine\nfile\n");
}

#[tokio::test]
async fn what_is_over_a_limit_is_refused_by_name() {
    let one = |tar: Tar| vec![tar.done()];
    let claiming = |size| Tar::new().entry("bomb", b"", |header| header.set_size(size));
    let sparse = [("GNU.sparse.size", &b"99999999999999999"[..]), ("GNU.sparse.map", b"0,1")];
    let linked = (0..65_000).fold(Tar::new().file("f", ""), |tar, index| {
        tar.entry(&index.to_string(), b"", |header| {
            header.set_entry_type(EntryType::Link);
            header.set_link_name("f").unwrap();
        })
    });
    for (layers, cause) in [
        (vec![Tar::new().done(); 257], "limit is 256"),
        (one(claiming(9 << 30)), "8 GiB root disk"),
        (vec![Tar::new().file("a", "ab").done(), claiming((8 << 30) - 1).done()], "8 GiB"),
        (vec![vec![0; 17 << 20]], "16 MiB"),
        (one(Tar::new().file(&"n".repeat(256), "")), "255 bytes"),
        (one(Tar::new().file(&"n/".repeat(3000), "")), "4,095 bytes"),
        (one(Tar::new().pax(&[("SCHILY.xattr.user.x", &[1; 5000])]).file("f", "")), "4 KiB"),
        (one(Tar::new().pax(&sparse).file("f", "x")), "16 TiB"),
        (one(linked), "65,000 hard links"),
    ] {
        assert_fails(Host::new().unpack(&layers).await, ErrorKind::Invalid, cause);
    }
}

#[tokio::test]
async fn images_of_no_layers_and_of_256_are_built() {
    let host = Host::new();
    assert_eq!(host.unpack(&[]).await.unwrap().names("/"), "");
    let layers: Vec<_> = (1..=256).map(|n| Tar::new().file("n", n.to_string()).done()).collect();
    assert_eq!(host.unpack(&layers).await.unwrap().read("n"), b"256");
}

#[tokio::test]
async fn the_same_image_gives_the_same_disk() {
    let layers = [Tar::new().file("d/a", noise(5000)).file("b", "b").done()];
    let mut heads = Vec::new();
    for host in [Host::new(), Host::new()] {
        host.unpack(&layers).await.unwrap();
        heads.push(sh(&host.dir, "head -c 128M root.ext4 | cksum"));
    }
    assert_eq!(heads[0], heads[1]);
}
