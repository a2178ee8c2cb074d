//! The file calls, and whose rights they use.

use glac_testkit::{Method, Reply, Sandbox, SendRequest, Value, json};

use crate::support::{assert_has, small};

#[track_caller]
fn stat(sandbox: &Sandbox, path: &str) -> Reply {
    sandbox.file(Method::GET, "/stat", path).reply()
}

#[track_caller]
fn each(sandbox: &Sandbox, folder: &str, field: &str) -> Vec<Value> {
    let listing = sandbox.file(Method::GET, "/list", folder).reply().expect(200);
    listing["entries"].as_array().unwrap().iter().map(|entry| entry[field].clone()).collect()
}

#[test]
fn a_write_makes_the_folders_above_and_takes_a_mode_or_an_offset() {
    let sandbox = small();
    let put = |query: (&str, &str), body: &'static str| {
        sandbox.file(Method::PUT, "", "/a/b/f").query(&[query]).body(body).reply().expect(200)
    };
    assert_has(&sandbox.write("/a/b/f", "old").expect(200), json!({"mode": "0644"}));
    assert_has(&put(("mode", "750"), "echo one"), json!({"mode": "0750", "size_bytes": 8}));
    assert_has(&put(("offset", "5"), "On"), json!({"mode": "0750", "size_bytes": 8}));
    assert_eq!(sandbox.sh("/a/b/f"), "One");
    put(("offset", "10"), "!");
    assert_eq!(sandbox.read("/a/b/f"), b"echo One\0\0!");
}

#[test]
fn an_entry_describes_each_kind_of_thing() {
    let sandbox = small();
    sandbox.sh("mkdir -p /d/dir; cd /d; echo hi >file; ln -s file link; mkfifo pipe
        chown user:77 file; chmod 4750 file; touch -d @86400 file");
    let file = json!({
        "name": "file", "path": "/d/file", "type": "file", "size_bytes": 3, "mode": "4750",
        "owner": "user", "group": "77", "modified_at": "1970-01-02T00:00:00Z", "target": null,
    });
    assert_eq!(stat(&sandbox, "/d/file").expect(200), file);
    assert_has(
        &stat(&sandbox, "/d/link").expect(200),
        json!({"type": "symlink", "target": "file"}),
    );
    assert_eq!(each(&sandbox, "/d", "name"), ["dir", "file", "link", "pipe"]);
    assert_eq!(each(&sandbox, "/d", "type"), ["directory", "file", "symlink", "other"]);
}

#[test]
fn a_long_listing_is_whole() {
    let sandbox = small();
    sandbox.sh("mkdir /d; cd /d; seq 1000 3999 | xargs touch");
    let names: Vec<_> = (1000..4000).map(|number| number.to_string()).collect();
    assert_eq!(each(&sandbox, "/d", "name"), names);
}

#[test]
fn a_patch_sets_the_mode_the_size_and_the_time() {
    let sandbox = small();
    sandbox.write("/f", "abcdef").expect(200);
    let change = json!({"mode": "0600", "size_bytes": 2, "modified_at": "2001-09-09T01:46:40Z"});
    assert_has(&sandbox.file(Method::PATCH, "", "/f").json(&change).reply().expect(200), change);
    assert_eq!(sandbox.sh("stat -c '%a %Y' /f; cat /f"), "600 1000000000\nab");
}

#[test]
fn folders_are_made_moved_and_removed_but_full_ones_only_on_request() {
    let sandbox = small();
    let made = sandbox.file(Method::POST, "/mkdir", "/a/b").reply().expect(200);
    assert_has(&made, json!({"type": "directory", "mode": "0755"}));
    sandbox.write("/a/b/f", "x").expect(200);
    // The second move crosses to another file system.
    for (from, to) in [("/a", "/c"), ("/c", "/dev/shm/d")] {
        let moved = sandbox.post("/files/move", json!({"from": from, "to": to})).expect(200);
        assert_eq!(moved["path"], to);
        stat(&sandbox, from).expect_error(404, "not_found");
    }
    assert_eq!(sandbox.read("/dev/shm/d/b/f"), b"x");

    let delete = || sandbox.file(Method::DELETE, "", "/dev/shm/d");
    delete().reply().expect_error(400, "invalid_field");
    delete().query(&[("recursive", true)]).reply().expect(204);
    delete().reply().expect_error(404, "not_found");
}

#[test]
fn reads_and_writes_follow_a_symlink_and_deletion_does_not() {
    let sandbox = small();
    let link = sandbox.file(Method::POST, "/symlink", "/link").json(&json!({"target": "real"}));
    link.reply().expect(200);
    sandbox.write("/link", "x").expect(200);
    assert_eq!(sandbox.read("/link"), b"x");
    sandbox.file(Method::DELETE, "", "/link").reply().expect(204);
    assert_eq!(sandbox.sh("test ! -L /link && cat /real"), "x");
}

#[test]
fn what_is_no_plain_file_is_refused_at_once() {
    let sandbox = small();
    sandbox.sh("mkfifo /pipe");
    let read = |path| sandbox.file(Method::GET, "", path).reply();
    for path in ["/etc", "/pipe"] {
        read(path).expect_error(400, "invalid_field");
        sandbox.write(path, "x").expect_error(400, "invalid_field");
    }
    read("/dev/zero").expect_error(400, "invalid_field");
    let absent = read("/absent").expect_error(404, "not_found");
    assert!(absent["message"].as_str().unwrap().contains("/absent"), "{absent}");
}

#[test]
fn the_kernels_own_files_can_be_read_and_written() {
    let sandbox = small();
    sandbox.write("/proc/sys/net/core/somaxconn", "77").expect(200);
    assert_eq!(sandbox.read("/proc/sys/net/core/somaxconn"), b"77\n");
}

#[test]
fn an_odd_name_arrives_as_it_is_and_fails_no_listing() {
    let sandbox = small();
    for name in ["日本語 a+b%20#?.txt", "-rf $(x) 'a\"\n&b=\\"] {
        let (path, moved) = (format!("/odd/{name}"), format!("/moved/{name}"));
        sandbox.write(&path, name).expect(200);
        assert_eq!(sandbox.run(json!({"command": ["cat", path]}))["stdout"], name);
        assert_eq!(each(&sandbox, "/odd", "name"), [name]);
        sandbox.post("/files/move", json!({"from": path, "to": moved})).expect(200);
        assert_eq!(sandbox.read(&moved), name.as_bytes());
    }
    sandbox.sh(r"touch /odd/a $(printf '/odd/b\377')");
    assert_eq!(each(&sandbox, "/odd", "name"), ["a", "b\u{fffd}"]);
}

#[test]
fn every_call_has_only_the_rights_of_its_user() {
    let sandbox = small();
    sandbox.sh("chown user /home/user; mkdir -m 700 /private; echo root >/private/f");
    let as_user = |method, rest, path| sandbox.file(method, rest, path).query(&[("user", "user")]);
    let mine = as_user(Method::PUT, "", "notes/f").body("x").reply().expect(200);
    assert_has(&mine, json!({"path": "/home/user/notes/f", "owner": "user", "group": "user"}));
    assert_eq!(stat(&sandbox, "/home/user/notes").expect(200)["owner"], "user");

    sandbox.sh("ln -s /private/f /home/user/link");
    let away = json!({"from": "/etc/passwd", "to": "/home/user/passwd"});
    for request in [
        as_user(Method::GET, "", "/private/f"),
        as_user(Method::GET, "", "link"),
        as_user(Method::GET, "/stat", "/private/f"),
        as_user(Method::GET, "/list", "/private"),
        as_user(Method::PUT, "", "/etc/passwd"),
        as_user(Method::PUT, "", "/etc/new"),
        as_user(Method::PATCH, "", "/etc/passwd").json(&json!({"mode": "666"})),
        as_user(Method::DELETE, "", "/etc/passwd"),
        as_user(Method::POST, "/mkdir", "/etc/new"),
        as_user(Method::POST, "/symlink", "/etc/new").json(&json!({"target": "x"})),
        sandbox.request(Method::POST, "/files/move?user=user").json(&away),
    ] {
        request.reply().expect_error(403, "permission_denied");
    }
    assert_eq!(sandbox.read("/private/f"), b"root\n");

    let nobody = sandbox.file(Method::GET, "/stat", "/").query(&[("user", "absent")]).reply();
    assert_eq!(nobody.expect_error(400, "invalid_field")["field"], "user");
}
