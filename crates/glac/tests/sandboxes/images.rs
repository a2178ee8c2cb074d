//! What a sandbox needs of its image, and what it shares with other copies.

use std::fs;

use glac_testkit::{Method, SendRequest, Server, TestImage, json};

use crate::support::{MIB, assert_has, noise, small};

#[test]
fn an_image_with_no_files_at_all_takes_files_and_runs_a_static_program() {
    let server = Server::shared();
    TestImage::empty().import(server, "empty");
    let sandbox = server.sandbox(json!({"image": "empty", "limits": {"memory_bytes": 128 * MIB}}));
    assert_eq!(sandbox.run(json!({"command": "true"}))["exit_code"], 127);

    let program = sandbox.file(Method::PUT, "", "/bin/busybox").query(&[("mode", "755")]);
    program.body(fs::read("/bin/busybox").unwrap()).reply().expect(200);
    let result = sandbox.run(json!({"command": ["busybox", "id", "-u"]}));
    assert_has(&result, json!({"exit_code": 0, "stdout": "0\n"}));

    for size in [0, 130 << 10, 33 * MIB] {
        let content = noise(size);
        assert_eq!(sandbox.write("/data", content.clone()).expect(200)["size_bytes"], size);
        let download = sandbox.file(Method::GET, "", "/data").reply();
        assert_eq!(download.headers["content-length"], size.to_string());
        assert!(download.body == content, "{size}");
    }
}

#[test]
fn later_sandboxes_are_copies_of_one_boot_and_keep_their_writes_to_themselves() {
    let first = small();
    first.sh("echo mine | tee /etc/group >/dev/shm/f; sync");
    let second = small();
    assert_eq!(second.sh("head -n 1 /etc/group; ls /dev/shm"), "root:x:0:");

    // Each boot draws this address anew.
    let stack = "grep -F '[stack]' /proc/1/maps";
    assert_eq!(first.sh(stack), second.sh(stack));
    drop(first);
    assert_eq!(second.sh("tool"), "image image image");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_name_that_has_moved_gives_a_new_template_and_old_copies_carry_on() {
    let server = Server::shared();
    let create = |version: &str| {
        let image = TestImage::empty().layer(|root| fs::write(root.join("v"), version).unwrap());
        let digest = image.import(server, "moving")["digest"].take();
        let fields = json!({"image": "moving", "limits": {"memory_bytes": 128 * MIB}});
        let sandbox = server.sandbox(fields);
        assert_eq!(sandbox.read("/v"), version.as_bytes());
        assert_has(&sandbox.get(), json!({"status": "running", "image_digest": digest}));
        sandbox
    };
    let (old, new) = (create("1"), create("2"));
    server.delete("/v1/images/moving").expect(204);
    assert_eq!([old.read("/v"), new.read("/v")], [b"1", b"2"]);
}

#[test]
fn a_broken_archive_is_an_invalid_image() {
    let server = Server::shared();
    let import = server.request(Method::POST, "/v1/images?name=broken").body(noise(4096));
    import.reply().expect_error(400, "invalid_image");
    server.get("/v1/images/broken").expect_error(404, "not_found");
}
