//! Cubes outlive their server, and their project's spending cap.

use glac_testkit::{Cube, Server, TestImage, assert_has, eventually, json};

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_killed_server_finishes_its_deploy_and_neither_that_nor_a_cap_loses_anything() {
    let server = Server::unstarted("data");
    let serve = || server.start(&["--pool-size", "0"]);
    serve();
    TestImage::service().import(&server, "service");
    let command = "nc -ll -p 9000 -e cat & exec service";
    let plain =
        Cube::create(&server, json!({"command": command, "scale": {"sleep_after_seconds": 600}}));
    let keyed = Cube::create(&server, json!({"keys": {"path_segment": 1}}));
    let (first, room) = (plain.ask("/").greeting(), keyed.ask("/a").greeting());
    let client = keyed.instance(&room.instance);
    client.sh(&format!("mkfifo /in; nc {} 9000 0<>/in >/out 2>&1 &", plain.name));
    client.sh("echo one >/in");
    client.until("grep -q one /out");
    let stored = "SELECT count(*) FROM originals WHERE log LIKE '%is listening%' AND kind = 'cube'";
    eventually("the logs are stored", || server.sql(stored).trim() == "2");

    server.post(&keyed.path("/versions"), json!({"env": {"VERSION": "2"}})).expect(201);
    server.end_with(libc::SIGKILL);
    serve();

    let again = plain.ask("/").greeting();
    assert_eq!((again.instance, again.count), (first.instance, 2));
    assert_eq!(keyed.ask("/a").greeting().count, 2);
    client.sh("echo two >/in");
    client.until("grep -q two /out");
    assert_eq!(plain.until_logged("is listening", 1).len(), 1);
    assert_has(&keyed.get("?wait=true"), json!({"status": "ready", "version": 2}));
    assert_eq!(keyed.ask("/b").greeting().version, "2");

    server.patch("/v1/project", json!({"spend_cap_usd": 0})).expect(200);
    for cube in [&plain, &keyed] {
        eventually("it is refused", || cube.ask("/c").status != 200);
        cube.ask("/c").expect_error(403, "spend_cap_reached");
    }
    server.patch("/v1/project", json!({"spend_cap_usd": null})).expect(200);
    assert_eq!(keyed.ask("/a").greeting().count, 3);
    eventually("it is served again", || plain.ask("/").status == 200);
}
