//! The way out, and the rules on it.

use std::process::Command;

use glac_testkit::outside::{Daemon, MACHINE, MACHINE_V6, RESOLVER};
use glac_testkit::{Exec, eventually, json, output_of};

use crate::support::{World, assert_reaches, fetch, sandbox};

#[test]
fn a_guest_reaches_the_outside_as_its_machine_by_name_and_in_both_families() {
    let sandbox = sandbox(json!({}));
    assert_eq!(sandbox.get()["egress"], json!({"default": "allow", "allow": [], "deny": []}));
    assert_eq!(sandbox.sh(&fetch("203.0.113.1:80")), MACHINE);
    assert_eq!(sandbox.sh(&fetch("[2001:db8::1]:80")), MACHINE_V6);
    assert_reaches(&sandbox, "one.test:80 alias.test:81", "absent.test:80");
    assert!(sandbox.sh("getent ahostsv6 two.test").contains("2001:db8::2"));
    sandbox.sh("busybox ping -c 1 203.0.113.1");
    // This option has it ask over TCP.
    assert!(sandbox.sh("RES_OPTIONS=use-vc getent ahostsv4 one.test").contains("203.0.113.1"));
}

#[test]
fn under_default_deny_only_what_is_allowed_is_reached_or_looked_up() {
    let allow = ["one.test:80", "*.three.test", "203.0.113.2:81", "private.test"];
    let sandbox = sandbox(json!({"egress": {"default": "deny", "allow": allow}}));
    assert_reaches(
        &sandbox,
        "one.test:80 www.three.test:81 203.0.113.2:81",
        "one.test:81 two.test:81 203.0.113.2:80 [2001:db8::2]:81 private.test:80",
    );
    sandbox.sh("! getent hosts a-secret.two.test && ! busybox ping -c 1 -W 1 203.0.113.2");
    sandbox.sh("! getent hosts a-marker.three.test");
    let questions = || World::shared().outside.questions();
    eventually("the later question is logged", || questions().contains("a-marker"));
    assert!(!questions().contains("a-secret"));
}

#[test]
fn deny_wins() {
    let deny = ["203.0.113.1:80", "2001:db8::/126:80", "www.three.test"];
    let allow = ["0.0.0.0/0", "::/0", "*.three.test"];
    let sandbox = sandbox(json!({"egress": {"default": "deny", "allow": allow, "deny": deny}}));
    assert_reaches(
        &sandbox,
        "203.0.113.1:81 203.0.113.2:80 [2001:db8::1]:81",
        "203.0.113.1:80 [2001:db8::2]:80 www.three.test:81",
    );
}

#[test]
fn root_cannot_get_round_a_denied_name_by_address_alias_resolver_or_ip_version() {
    let sandbox = sandbox(json!({"egress": {"deny": ["two.test", "*.three.test"]}}));
    let closed =
        "203.0.113.2:80 [2001:db8::2]:80 [::ffff:203.0.113.2]:80 two.test:80 alias.test:80";
    assert_reaches(&sandbox, "one.test:80", closed);

    sandbox.sh(&format!("echo nameserver {RESOLVER} >/etc/resolv.conf"));
    assert_reaches(&sandbox, "one.test:80", "two.test:80 www.three.test:80");
    // Only a lookup can show which addresses are below a domain.
    assert_reaches(&sandbox, "", "203.0.113.3:80 [2001:db8::3]:80");
    sandbox.sh("echo nameserver 2001:db8::1 >/etc/resolv.conf; ! getent hosts one.test");
}

#[test]
fn denying_all_of_ipv4_leaves_no_way_out_by_ipv6() {
    let sandbox = sandbox(json!({"egress": {"deny": ["0.0.0.0/0"]}}));
    assert_reaches(&sandbox, "", "203.0.113.1:80 [2001:db8::1]:80");
}

#[test]
fn a_change_is_in_force_at_once_and_for_open_connections() {
    let sandbox = sandbox(json!({}));
    let open = sandbox.exec(json!({"command": "busybox nc 203.0.113.1 7", "open_stdin": true}));
    open.feed("before\n", false).expect(200);
    assert_eq!(Exec::data(&open.lines(0, true).next().unwrap()), b"before\n");

    // The guest has never asked for this name.
    sandbox.patch(json!({"egress": {"default": "deny", "allow": ["one.test"]}})).expect(200);
    open.feed("still\n", false).expect(200);
    assert_eq!(Exec::data(&open.lines(7, true).next().unwrap()), b"still\n");

    sandbox.patch(json!({"egress": {"default": "deny", "allow": ["two.test"]}})).expect(200);
    open.feed("after\n", false);
    assert!(!String::from_utf8(open.output()).unwrap().contains("after"));
    assert_reaches(&sandbox, "203.0.113.2:80", "203.0.113.1:80");

    sandbox.patch(json!({"egress": null})).expect(200);
    assert_reaches(&sandbox, "203.0.113.1:80", "");
}

#[test]
fn a_bad_rule_is_refused_by_name_and_leaves_the_old_rules() {
    let egress = json!({"default": "deny", "allow": ["203.0.113.1"], "deny": []});
    let sandbox = sandbox(json!({"egress": egress}));
    let many = Vec::from_iter((1..=257).map(|port| format!("one.test:{port}")));
    for (bad, field, words) in [
        (
            json!({"deny": ["one.test", "a.test }; flush ruleset"]}),
            "egress.deny[1]",
            "flush ruleset",
        ),
        (json!({"default": "deny", "allow": ["10.0.0.0/33"]}), "egress.allow[0]", "10.0.0.0/33"),
        (json!({"default": "block"}), "egress.default", "block"),
        (json!({"allow": ["one.test"]}), "egress.default", "is needed"),
        (json!({"deny": many}), "egress", "the limit is 256"),
    ] {
        let error = sandbox.patch(json!({"egress": bad})).expect_error(400, "invalid_field");
        assert_eq!(error["field"], field);
        assert!(error["message"].as_str().unwrap().contains(words), "{error}");
    }
    assert_eq!(sandbox.get()["egress"], egress);
    assert_reaches(&sandbox, "203.0.113.1:80", "203.0.113.2:80");

    sandbox.patch(json!({"egress": {"deny": many[..256]}})).expect(200);
    assert_reaches(&sandbox, "203.0.113.2:80", "203.0.113.1:80");
}

#[test]
fn a_service_is_under_the_rules_while_its_template_is_built() {
    let start = format!(
        "for to in 1 2; do ({}) >/dev/null && echo $to; done >/reached; touch /done; sleep 999",
        fetch("203.0.113.$to:80")
    );
    let sandbox = World::shared().small(json!({
        "start_command": start,
        "ready": {"command": "test -e /done"},
        "egress": {"deny": ["203.0.113.2"]},
    }));
    assert_eq!(sandbox.sh("cat /reached"), "1");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn pip_installs_from_an_index_that_is_allowed() {
    let world = World::shared();
    let index = world.server.root.join("index");
    let make = r#"mkdir -p "$0/greeting" && cd "$0/greeting"
        cp /usr/share/python-wheels/pip-*.whl ../pip.whl
        info=greeting-1.dist-info; mkdir $info; touch $info/RECORD
        printf 'Metadata-Version: 2.1\nName: greeting\nVersion: 1\n' >$info/METADATA
        printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n' >$info/WHEEL
        echo 'print("installed")' >greeting.py
        python3 -m zipfile --create greeting-1-py3-none-any.whl greeting.py $info"#;
    output_of(Command::new("sh").args(["-ec", make]).arg(&index));
    let serve =
        format!("python3 -m http.server --bind :: -d {} 8080 >/dev/null 2>&1", index.display());
    let _index = world.outside.namespace.run(|| Daemon::start(&serve));

    let sandbox = sandbox(json!({"egress": {"default": "deny", "allow": ["one.test:8080"]}}));
    sandbox.until("curl -sfO http://one.test:8080/pip.whl");
    sandbox.sh("python3 pip.whl/pip install --target . --no-compile --disable-pip-version-check \
        --index-url http://one.test:8080 --trusted-host one.test greeting");
    assert_eq!(sandbox.sh("python3 -c 'import greeting'"), "installed");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn what_an_image_runs_in_a_spare_has_no_way_out_and_its_sandbox_has() {
    let world = World::shared();
    let image = glac_testkit::TestImage::busybox().layer(|root| {
        use std::os::unix::fs::PermissionsExt;
        let program = root.join("etc/glac/warm");
        std::fs::create_dir_all(root.join("etc/glac")).unwrap();
        std::fs::write(&program, "#!/bin/sh\nnc -w 5 203.0.113.1 80; echo $? >>/tried\n").unwrap();
        std::fs::set_permissions(program, PermissionsExt::from_mode(0o755)).unwrap();
    });
    image.import(&world.server, "warm");
    let fields = json!({"name": "warm", "image": "warm", "limits": {"memory_bytes": 128 << 20}});
    world.server.post("/v1/templates", fields).expect(201);
    let pooled = || world.server.get("/v1/templates/warm").expect(200)["pooled"] == 2;
    eventually("its pool is full", pooled);
    let sandbox = world.server.sandbox(json!({"template": "warm"}));
    assert_eq!(sandbox.sh("cat /tried; nc 203.0.113.1 80"), "1\n1\n198.51.100.1");
    assert_eq!(world.server.delete("/v1/templates/warm").status, 204);
}
