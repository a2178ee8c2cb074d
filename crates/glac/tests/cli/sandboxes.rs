//! `create`, `list`, `get`, `update`, `restart` and `delete`.

use glac_testkit::json;

use glac_testkit::user::{User, id_in};

#[test]
fn a_sandbox_is_created_shown_restarted_and_deleted_by_its_name() {
    let user = User::new();
    let created = user.run("glac sandboxes create $small --name life -l test=life").expect(0);
    let id = id_in(&created.stdout, "sbx-");
    assert_eq!((&*created.stdout, &*created.stderr), (&*format!("{id}\n"), ""));
    user.fails("glac sandboxes create $small --name life", 1, "life");

    let table = user.ok("glac sandboxes list --status running -l test=life | tr -s ' '");
    let start = format!("ID NAME STATUS VCPUS MEMORY CREATED FROM IMAGE\n{id} life running ");
    assert!(table.starts_with(&start) && table.ends_with(" busybox"), "{table}");
    assert_eq!(user.ok("glac sandboxes list -q --status failed -l test=life"), "");
    let details = user.ok("glac sandboxes get life | tr -s ' '");
    assert!(details.contains("\nlimits.memory_bytes 128 MiB\n"), "{details}");

    user.ok("glac sandboxes exec life 'echo kept >/file; touch /dev/shm/gone'");
    assert_eq!(user.ok("glac sandboxes restart life"), id);
    assert_eq!(user.ok("glac sandboxes exec life 'cat /file; ls /dev/shm'"), "kept");

    assert_eq!(user.ok("glac sandboxes delete life"), "");
    user.fails("glac sandboxes get life", 1, "life");
}

#[test]
fn json_is_what_the_api_answers() {
    let user = User::new();
    let created = user.json("glac sandboxes create $small --name twin -l test=twin --json");
    assert_eq!(created, user.server.get("/v1/sandboxes/twin").expect(200));
    assert_eq!(user.json("glac sandboxes get twin --json"), created);
    let listed = user.server.get("/v1/sandboxes?label=test=twin").expect(200);
    assert_eq!(user.json("glac sandboxes list -l test=twin --json"), listed);
    user.ok("glac sandboxes delete twin");
}

#[test]
fn dockers_flags_reach_the_guest() {
    let user = User::new();
    let script = "glac run $small --hostname inner --ulimit nofile=100:200 --dns 192.0.2.53 \
        --sysctl net.core.somaxconn=77 --tmpfs /scratch:size=1m --shm-size 2M '
        hostname; ulimit -n; ulimit -Hn; cat /proc/sys/net/core/somaxconn; grep names /etc/resolv.conf
        grep -E \" (/scratch|/dev/shm) \" /proc/mounts | grep -o size=[0-9]* | sort'";
    assert_eq!(user.ok(script), "inner\n100\n200\n77\nnameserver 192.0.2.53\nsize=1024\nsize=2048");
}

#[test]
fn flags_override_the_fields_of_a_file() {
    let user = User::new();
    let fields = json!({"name": "unused", "image": "busybox", "metadata": {"a": "1", "b": "1"}});
    user.write("fields.json", fields.to_string());
    let flags = "-m 128M --name filed -l b=2 --no-wait --json";
    let created = user.json(&format!("glac sandboxes create --from - {flags} <fields.json"));
    assert_eq!(created["metadata"], json!({"a": "1", "b": "2", "product": "sandbox"}));
    user.ok("glac sandboxes exec filed true; glac sandboxes delete filed");

    for (content, reason) in [("{\"nmae\": 1}", "nmae"), ("{\n,", "line 2"), ("[]", "object")] {
        user.write("bad.json", content);
        user.fails("glac sandboxes create $small --from bad.json", 1, reason);
    }
}

#[test]
fn an_update_changes_what_it_names_and_keeps_the_rest() {
    let user = User::new().with_box();
    user.ok("glac sandboxes update $box --name new -e A=1 -e B=2 -l a=1 -l b=2 --expires-at 2d");
    assert!(user.sandbox().get()["expires_at"].is_string());
    let updated = user.json(
        "glac sandboxes update new -e C=3 --unset-env A --unset-label a --unset-name \
         --expires-at never --stop-signal INT --stop-timeout 1 --json",
    );
    assert_eq!(updated["metadata"], json!({"b": "2", "product": "sandbox"}));
    assert_eq!(updated["stop"], json!({"signal": "SIGINT", "grace_ms": 1000}));
    assert!(updated["name"].is_null() && updated["expires_at"].is_null());
    assert_eq!(user.ok("glac sandboxes exec $box 'echo $A-$B-$C'"), "-2-3");

    user.fails("glac sandboxes update $box", 1, "nothing to change");
    user.fails("glac sandboxes update $box --memory 1G", 2, "--memory");
}

#[test]
fn a_sandbox_that_fails_to_start_says_why_and_stays() {
    let user = User::new();
    user.fails("glac sandboxes create $small --name broken --sysctl no.such=1", 1, "no.such");
    assert_eq!(user.json("glac sandboxes get broken --json")["status"], "failed");
    user.fails("glac sandboxes exec broken true", 125, "no.such");
    user.ok("glac sandboxes delete broken");
}

#[test]
fn a_deletion_goes_on_past_a_name_that_is_wrong() {
    let user = User::new().with_box();
    user.fails("glac sandboxes delete absent $box", 1, "absent");
    user.fails("glac sandboxes get $box", 1, &user.sandbox().id);
}

#[test]
fn a_bad_value_is_refused_with_its_name() {
    let user = User::new();
    for (flags, code, reason) in [
        ("--memory lots", 2, "512M"),
        ("--memory 512", 1, "128 MiB"),
        ("--region north", 2, "`na`, `eu`, `ap`"),
        ("--vcpus 0", 1, "vcpus"),
        ("--name Web", 1, "a-z"),
        ("--label product=x", 1, "product"),
        ("--expires-at soon", 2, "90m"),
        ("--secret-env A=absent", 1, "absent"),
        ("--env NOT_SET_HERE", 2, "NOT_SET_HERE"),
    ] {
        user.fails(&format!("glac sandboxes create --image busybox {flags}"), code, reason);
    }
}

#[test]
fn a_single_machine_is_the_one_host_of_its_region_and_cannot_be_drained() {
    let user = User::new();
    let host = user.ok("glac hosts list | awk '$2 == \"na\" && $3 == \"ready\" { print $1 }'");
    let created = user.json("glac sandboxes create $small --name placed --region na --json");
    assert_eq!([&created["host"], &created["region"]], [&*host, "na"]);
    user.ok("glac sandboxes delete placed");
    for action in ["drain", "readmit", "remove"] {
        user.fails(&format!("glac hosts {action} {host}"), 1, "the only host");
        user.fails(&format!("glac hosts {action} absent"), 1, "absent");
    }
}

#[test]
fn watch_prints_a_folders_changes_until_it_has_gone() {
    let user = User::new();
    user.ok("glac sandboxes create $small --name watched --public-links --suspend-at 1h");
    let told = user.ok("glac sandboxes exec watched 'mkdir /in'
        glac sandboxes watch watched /in 2>begun &
        until test -s begun; do sleep 0.1; done
        glac sandboxes exec watched 'mkdir /in/new; rm -r /in'; wait");
    assert_eq!(told, "created /in/new\ndeleted /in/new\ndeleted /in");
    let shown = user.json("glac sandboxes get watched --json");
    assert!(shown["public_links"] == true && shown["suspend_at"].is_string(), "{shown}");
    user.ok("glac sandboxes delete watched");
}
