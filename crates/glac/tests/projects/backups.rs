//! Backing an installation up, and bringing it back.

use glac_testkit::user::User;
use glac_testkit::{Method, Sandbox, Server, Value, json};

use crate::support::{assert_carried_on, call, events, serve, server, small, story};

#[test]
fn a_backup_restored_into_an_empty_folder_has_everything_and_wakes_sandboxes_with_their_memory() {
    let server = server(&[]);
    let other_key = server.add_project();
    call(&server, &server.key(), Method::PUT, "/v1/secrets/s", json!({"value": "hunter2"}))
        .expect(200);
    let sandboxes = [(); 2].map(|()| small(&server, json!({"secret_env": {"S": "s"}})));
    let [saved, running] = &sandboxes;
    let cat = saved.exec(json!({"command": "cat", "open_stdin": true}));
    saved.sh("echo on-disk >/file");
    saved.post("/snapshots", json!({"name": "kept"})).expect(201);
    saved.sleep("saved");
    let told = events(&server, "");

    let (user, pid) = (User::of(&server), server.pid());
    assert!(user.ok("glac host backup all.backup").contains("Wrote all.backup"));
    assert_eq!(user.ok("stat -c %a all.backup; ls -A"), "600\nall.backup");

    // The server is the same process, and has carried on by itself.
    assert_carried_on(running);
    assert_eq!((server.pid(), &saved.get()["sleep_tier"]), (pid, &json!("saved")));
    assert!(server.processes().iter().any(|process| process.pid == pid));
    running.sh("touch /later");

    // Beside the original, as one who tries a backup out would have it.
    let restored = Server::unstarted("restored");
    User::of(&restored).ok(&format!("glac host restore {}/all.backup", user.home.path().display()));
    serve(&restored, &[]);
    assert_eq!(restored.key(), server.key());
    call(&restored, &other_key, Method::GET, "/v1/project", Value::Null).expect(200);
    assert!(events(&restored, "").starts_with(&told));
    let copies = sandboxes.each_ref().map(|it| Sandbox { server: &restored, id: it.id.clone() });
    assert_eq!(copies[0].get()["sleep_tier"], "saved");
    copies.iter().for_each(assert_carried_on);
    assert_eq!(story(&copies[0]).last().unwrap(), "woke saved call");
    assert_eq!(
        copies[0].sh("echo 3 >/proc/sys/vm/drop_caches; cat /file; echo $S"),
        "on-disk\nhunter2"
    );
    copies[1].sh("test ! -e /later");
    let cat = glac_testkit::Exec { sandbox: &copies[0], id: cat.id };
    cat.feed("still here", true).expect(200);
    assert_eq!(cat.output(), b"still here");
    assert_eq!(restored.sandbox(json!({"snapshot": "kept"})).sh("cat /dev/shm/mark"), saved.id);
    assert_carried_on(saved);
}

#[test]
fn a_backup_or_restore_that_cannot_work_says_why_and_changes_nothing() {
    let server = server(&[]);
    let (sandbox, user) = (small(&server, json!({})), User::of(&server));
    let vmm = sandbox.vmm();
    user.fails("glac host backup absent/file", 1, "absent");
    user.fails("glac host backup .", 1, "not a file");
    user.fails("glac host backup $GLAC_DATA_DIR/host/file", 1, "inside");
    user.fails("glac host backup file --data-dir .", 1, "not a Glac data folder");
    assert_eq!(sandbox.vmm(), vmm);

    user.ok("glac host shutdown; glac host backup good");
    assert_eq!(server.processes(), []);
    user.fails("glac host restore good", 1, "holds an installation already");
    user.ok("head -c -9 good >short; echo text >text
        cp good changed; echo damage | dd of=changed bs=1 seek=900000 conv=notrunc");
    for (file, why) in [("short", "cut short"), ("changed", "damaged"), ("text", "not a backup")] {
        user.fails(&format!("glac host restore {file} --data-dir new"), 1, why);
        assert_eq!(user.ok("find new -type f"), "new/lock");
    }

    user.ok("glac host restore good --data-dir new; touch new/restoring");
    user.fails("glac serve --data-dir new", 1, "cut short");
    user.ok("glac host restore good --data-dir new; cmp new/admin.key $GLAC_DATA_DIR/admin.key");
}
