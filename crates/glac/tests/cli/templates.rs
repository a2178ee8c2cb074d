//! Services, and `glac templates`.

use glac_testkit::eventually;

use glac_testkit::user::{User, id_in};

#[test]
fn a_template_is_built_with_its_log_shown_and_is_copied_by_its_name() {
    let user = User::new();
    let create = "glac templates create $small --name shop -e WORD=up --ready-port 8000 \
        --ready-path /page --start-command 'echo $WORD | tee /page; exec httpd -f -p 8000 -h /'";
    let created = user.run(create).expect(0);
    let id = id_in(&created.stdout, "tpl-");
    assert_eq!(created.stdout, format!("{id}\n"));
    assert!(created.stderr.ends_with("==> Starting the service\nup\n==> Ready\n"), "{created:#?}");
    for flags in ["", "--follow"] {
        assert_eq!(user.ok(&format!("glac templates logs shop {flags}")) + "\n", created.stderr);
    }
    user.fails(create, 1, "shop");

    let table = user.ok("glac templates list | tr -s ' '");
    assert!(table.contains(&format!("\n{id} shop ready ")), "{table}");
    assert!(user.ok("glac templates list -q").lines().any(|line| line == id));
    assert!(user.ok("glac templates get shop | tr -s ' '").contains("\nready.path /page\n"));
    assert_eq!(user.json("glac templates get shop --json")["ready"]["port"], 8000);
    assert_eq!(user.ok("glac run --template shop wget -qO- 127.0.0.1:8000/page"), "up");
    user.fails("glac sandboxes create --template shop -m 256M", 1, "fixed by the template");

    user.ok("glac sandboxes create --template shop --name branch -l test=branch");
    assert!(user.ok("glac sandboxes list -l test=branch").contains(id));
    user.ok("glac templates delete shop");
    user.fails("glac run --template shop true", 125, "glac templates list");

    assert!(user.ok("glac sandboxes execs branch").contains("(service) "));
    assert_eq!(user.ok("glac sandboxes logs branch service"), "up");
    user.ok("glac sandboxes kill branch service --signal KILL");
    let end = user.json("glac sandboxes logs branch service --follow --json | tail -1");
    assert_eq!(end["exit"]["exit_code"], 137);
    user.ok("glac sandboxes delete branch");
}

#[test]
fn the_log_is_shown_while_the_build_is_under_way_and_a_deletion_ends_the_wait() {
    let user = User::new();
    let mut create = user.start(
        "glac templates create $small --name slow --ready-command false --ready-timeout-ms 3600000 \
         --start-command 'printf warming; exec sleep 9999' 2>&1",
    );
    create.shows("warming");
    assert_eq!(user.json("glac templates get slow --json")["status"], "building");
    user.ok("glac templates delete slow");
    let said = create.end().expect(1).stdout;
    assert!(said.contains("\nwarming\nglac: ") && said.contains("deleted"), "{said}");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_service_that_fails_is_shown_with_all_its_last_lines() {
    let user = User::new();
    let flags = r"$small --ready-port 80 --start-command 'printf one\\n\\ttwo\\33\\n; exit 3'";
    let (failure, output) = ("exited with 3", "one\n\ttwo\\u{1b}");
    for kind in ["templates", "sandboxes"] {
        let said = user.run(&format!("glac {kind} create --name crashing {flags}")).expect(1);
        assert!(said.stdout.is_empty() && said.stderr.contains("start_failed"), "{said:#?}");
        assert!(said.stderr.contains(failure), "{said:#?}");
        assert!(said.stderr.trim_end().ends_with(output), "{said:#?}");
        let details = user.ok(&format!("glac {kind} get crashing"));
        assert!(details.contains(failure) && details.ends_with(output), "{details}");
    }
    user.fails("glac sandboxes logs crashing service", 1, output);
    assert!(user.ok("glac templates logs crashing").contains(failure));
    assert!(user.run("glac templates logs crashing -f").expect(1).stderr.contains(failure));
    user.fails("glac sandboxes create --template crashing", 1, failure);
    user.ok("glac templates delete crashing; glac sandboxes delete crashing");
}

#[test]
fn a_build_that_is_not_waited_for_goes_on() {
    let user = User::new();
    let id = user.ok("glac templates create $small --no-wait");
    eventually("it was ready", || {
        user.json(&format!("glac templates get {id} --json"))["status"] == "ready"
    });
    user.fails(&format!("glac templates delete absent {id}"), 1, "absent");
    user.fails(&format!("glac templates get {id}"), 1, &id);
}

#[test]
fn flags_that_do_not_go_together_are_refused_with_the_reason() {
    let user = User::new();
    for (words, code, reason) in [
        ("sandboxes create --template a --snapshot b", 1, "keep one"),
        ("sandboxes create --template a --image busybox", 1, "keep one"),
        ("sandboxes create --start --start-command x", 1, "keep one"),
        ("sandboxes create --ready-port 80", 1, "needs a service"),
        ("sandboxes create --start --ready-path /up", 1, "ready.port"),
        ("sandboxes create --start --ready-port 70000", 2, "65535"),
        ("run --start --ready-port 80 --ready-command true true", 125, "exactly one"),
        ("templates create --snapshot a", 1, "built from an image"),
        ("templates create --expires-at 1h", 1, "until it is deleted"),
        ("sandboxes logs web server", 2, "`service`"),
    ] {
        user.fails(&format!("glac {words}"), code, reason);
    }
}
