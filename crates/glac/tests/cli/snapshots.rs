//! `glac snapshots`, and the `snapshot` and `fork` of `glac sandboxes`.

use glac_testkit::user::{User, id_in};

#[test]
fn a_snapshot_is_taken_shown_carried_on_from_and_deleted_by_its_name() {
    let user = User::new().with_box();
    user.ok("glac sandboxes exec $box 'echo before >/dev/shm/note'");
    let id = user.ok("glac sandboxes snapshot $box --name early");
    assert_eq!(id, id_in(&id, "snp-"));
    user.fails("glac snapshots create $box --name early", 1, "early");
    user.fails("glac sandboxes snapshot $box --name Early", 1, "a-z");
    user.ok("glac sandboxes exec $box 'echo after >/dev/shm/note'");
    assert_eq!(user.ok("glac run --snapshot early cat /dev/shm/note"), "before");

    let table = user.ok("glac snapshots list | tr -s ' '");
    assert!(table.contains(&format!("\n{id} early {} ", user.sandbox().id)), "{table}");
    assert!(user.ok("glac snapshots list -q").lines().any(|line| line == id));
    user.ok("glac snapshots get early >details
        grep -E '^pause_us +[0-9.]+ ms$' details; grep -E '^saved_memory_bytes .*iB$' details");
    let answer = user.server.get("/v1/snapshots/early").expect(200);
    assert_eq!(user.json("glac snapshots get early --json"), answer);

    user.fails("glac snapshots delete absent early", 1, "absent");
    user.fails("glac sandboxes create --snapshot early", 1, "glac snapshots list");
}

#[test]
fn a_fork_prints_copies_in_which_the_commands_carry_on() {
    let user = User::new().with_box();
    let (source, sleep) = (&user.sandbox().id, user.ok("glac sandboxes exec $box -d sleep 9999"));
    let ids = user.ok("glac sandboxes fork $box --count 2");
    assert_eq!(ids.lines().count(), 2);
    for id in ids.lines() {
        let details = user.ok(&format!("glac sandboxes get {id} | tr -s ' '"));
        assert!(details.contains("\nstatus running\n"), "{details}");
        assert!(details.contains(&format!("\nforked_from {source}\n")), "{details}");
        assert!(user.ok(&format!("glac sandboxes list | grep ^{id}")).contains(source));
        user.ok(&format!("glac sandboxes kill {id} {sleep}; glac sandboxes delete {id}"));
    }

    let forks = user.json("glac sandboxes fork $box --no-wait --json");
    let [fork] = &forks["sandboxes"].as_array().unwrap()[..] else { panic!("{forks}") };
    let id = fork["id"].as_str().unwrap();
    user.ok(&format!("glac sandboxes exec {id} pidof sleep; glac sandboxes delete {id}"));

    user.fails("glac sandboxes fork $box --count 0", 1, "1 to 100");
    user.fails("glac sandboxes logs $box service", 1, "no service");
}
