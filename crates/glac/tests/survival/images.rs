//! Archives and layers, as their guests see them.

use std::fs;

use glac_testkit::leaks::{Baseline, delete_wholly};
use glac_testkit::{Registry, TestImage, json};
use tar::EntryType::{self, Directory, Link, Regular, Symlink};

use crate::support::*;

/// A layer whose names are written as they are given, which no well-behaved tool would do.
struct Layer(tar::Builder<Vec<u8>>);

impl Layer {
    fn new() -> Self {
        Self(tar::Builder::new(Vec::new()))
    }

    /// `content` is a file's bytes, or a link's target.
    fn add(self, kind: EntryType, path: &str, content: &str) -> Self {
        self.add_with(kind, path, content.as_bytes(), 0o755, 0)
    }

    fn add_with(
        mut self,
        kind: EntryType,
        path: &str,
        content: &[u8],
        mode: u32,
        owner: u64,
    ) -> Self {
        let (data, target) = if kind == Regular { (content, &[][..]) } else { (&[][..], content) };
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_link_name_literal(target).unwrap();
        header.set_entry_type(kind);
        header.set_size(data.len() as u64);
        header.set_mode(mode);
        header.set_uid(owner);
        header.set_gid(owner);
        header.set_cksum();
        self.0.append(&header, data).unwrap();
        self
    }

    fn over(self, image: TestImage) -> TestImage {
        image.raw_layer(&self.0.into_inner().unwrap())
    }
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn both_kinds_of_archive_give_a_working_sandbox_with_the_images_settings() {
    let server = empty_server();
    let image = TestImage::busybox().config(&["--config.env=A=b", "--config.workingdir=/bin"]);
    for format in ["oci-archive", "docker-archive"] {
        let imported =
            import(&server, format, fs::read(image.archive(format)).unwrap()).expect(201);
        assert_eq!([&imported["name"], &imported["source"]], [format, "imported"]);
        assert!(list(&server, "images").contains(&imported));

        let sandbox = server.sandbox(json!({"image": format}));
        assert_eq!(sandbox.sh("echo $A $PWD"), "b /bin");
        assert_eq!(sandbox.get()["image_digest"], imported["digest"]);
    }
}

#[test]
fn a_broken_archive_is_refused_leaves_nothing_and_spares_the_image_of_its_name() {
    let server = empty_server();
    let kept = TestImage::empty().import(&server, "app");
    let baseline = Baseline::of(&server);
    let image = TestImage::busybox();

    for format in ["oci-archive", "docker-archive"] {
        let whole = fs::read(image.archive(format)).unwrap();
        let middle = whole.len() / 2;
        let mut flipped = whole.clone();
        flipped[middle] ^= 1;
        for broken in [Vec::new(), b"not an archive".into(), whole[..middle].into(), flipped] {
            import(&server, "app", broken).expect_error(400, "invalid_image");
        }
    }
    assert_eq!(server.get("/v1/images/app").expect(200), kept);
    baseline.assert_returns();
}

#[test]
fn no_entry_of_an_image_leaves_its_root() {
    let (server, registry) = (empty_server(), Registry::open());
    let baseline = Baseline::of(&server);
    let outside = server.root.join("outside");
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("file"), "the host's").unwrap();
    let absolute = outside.to_str().unwrap();
    let climbing = "../".repeat(12) + &absolute[1..];

    for layer in [
        Layer::new().add(Regular, &format!("{climbing}/file"), "the image's"),
        Layer::new().add(Regular, &format!("{climbing}/.wh.file"), ""),
        Layer::new().add(Link, "stolen", &format!("{climbing}/file")),
        Layer::new().add(Link, "stolen", &format!("{absolute}/file")),
    ] {
        let image = layer.over(TestImage::empty());
        let archive = fs::read(image.archive("oci-archive")).unwrap();
        import(&server, "hostile", archive).expect_error(400, "invalid_image");

        registry.push(&image, "hostile");
        let sandbox = server.sandbox(json!({"image": registry.reference("hostile")}));
        assert_fails(&sandbox, "invalid_image", "image");
        delete_wholly(sandbox);
    }
    baseline.assert_returns();

    let links = Layer::new().add(Symlink, "abs", absolute).add(Symlink, "rel", &climbing);
    let through = Layer::new().add(Regular, "abs/file", "the image's").add(Regular, "rel/new", "");
    through.over(links.over(TestImage::busybox())).import(&server, "links");
    let sandbox = server.sandbox(json!({"image": "links"}));
    assert_eq!(sandbox.sh(&format!("cd {absolute}; ls; cat file")), "file\nnew\nthe image's");

    assert_eq!(outside.read_dir().unwrap().count(), 1);
    assert_eq!(fs::read(outside.join("file")).unwrap(), b"the host's");
}

#[test]
fn links_replaced_paths_owners_and_privileges_are_right_in_the_guest() {
    const KINDS: [(&str, EntryType, &str); 4] = [
        ("file", Regular, "text"),
        ("dir", Directory, ""),
        ("symlink", Symlink, "/bin/busybox"),
        ("link", Link, "linked"),
    ];
    /// Version 2 with the effective bit, permitting `CAP_NET_RAW`.
    const NET_RAW: [[u8; 4]; 5] = [[1, 0, 0, 2], [0, 0x20, 0, 0], [0; 4], [0; 4], [0; 4]];
    let busybox = fs::read("/bin/busybox").unwrap();

    let mut lower = Layer::new().add(Regular, "linked", "linked");
    lower = lower.add(Regular, "a", "old").add(Link, "b", "a").add(Link, "c", "a");
    let mut upper = Layer::new().add(Regular, "b", "new");
    for (below, kind, content) in KINDS {
        for (above, upper_kind, upper_content) in KINDS {
            let path = format!("{above}-over/{below}");
            lower = lower.add(kind, &path, content);
            if kind == Directory {
                lower = lower.add(Regular, &format!("{path}/child"), "");
            }
            upper = upper.add(upper_kind, &path, upper_content);
        }
    }
    upper = upper.add_with(Regular, "owned", b"", 0o640, 1000);
    upper = upper.add_with(Regular, "setuid/su", &busybox, 0o4755, 0);
    let capability = [("SCHILY.xattr.security.capability", NET_RAW.as_flattened())];
    upper.0.append_pax_extensions(capability).unwrap();
    upper = upper.add_with(Regular, "capable/grep", &busybox, 0o755, 0);

    let server = empty_server();
    upper.over(lower.over(TestImage::busybox())).import(&server, "app");
    let sandbox = server.sandbox(json!({"image": "app"}));
    let words = |line| sandbox.sh(line).replace('\n', " ");

    assert_eq!(words("cd /; cat a b c; echo; stat -c %h a b c"), "oldnewold 2 1 2");
    assert_eq!(words("stat -c %i /a"), words("stat -c %i /c"));

    assert_eq!(words("cat /file-over/*"), "text".repeat(4));
    assert_eq!(
        words("cd /dir-over; find * -type d; find * -type f"),
        "dir file link symlink dir/child"
    );
    assert_eq!(
        words("for it in /symlink-over/*; do readlink $it; done"),
        ["/bin/busybox"; 4].join(" ")
    );
    assert_eq!(words("stat -c %h /linked /link-over/*"), "5 5 5 5 5");
    assert!(sandbox.read("/bin/busybox") == busybox);

    assert_eq!(words("stat -c '%a %u:%g' /owned /setuid/su"), "640 1000:1000 4755 0:0");
    let grep = json!({"command": ["/capable/grep", "CapEff", "/proc/self/status"], "user": "1000"});
    assert_eq!(sandbox.run(grep)["stdout"], "CapEff:\t0000000000002000\n");
}

#[test]
fn a_setting_that_the_guest_refuses_and_a_kernel_that_cannot_boot_each_have_their_code() {
    let server = server();
    let runtime = json!({"sysctls": {"net.no.such.thing": "1"}});
    let unsettable = server.sandbox(json!({"image": "small", "runtime": runtime}));
    assert_fails(&unsettable, "start_failed", "net.no.such.thing");
    delete_wholly(unsettable);

    crash(&server);
    let kernel = server.root.join("not-a-kernel");
    fs::write(&kernel, "not a kernel").unwrap();
    serve_with(&server, &["--kernel", kernel.to_str().unwrap()]);
    let sandbox = server.sandbox(json!({"image": "small"}));
    assert_fails(&sandbox, "boot_failed", "kernel");

    crash_and_serve(&server);
    sandbox.post("/restart", json!({})).expect(200);
    assert_eq!(sandbox.sh("echo ok"), "ok");
}
