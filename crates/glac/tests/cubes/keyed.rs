//! One instance for each key.

use std::collections::BTreeSet;
use std::net::TcpStream;
use std::sync::Barrier;
use std::thread;

use glac_testkit::{Cube, Method, SendRequest, eventually, json, patience};
use tokio_tungstenite::tungstenite::{self, Message, WebSocket};

use crate::support::*;

#[test]
fn a_hundred_first_requests_for_a_key_make_one_instance_and_a_bad_key_makes_none() {
    let keys = json!({"header": "X-Room", "delete_after_idle_ms": 1000, "max": 2});
    let scale = json!({"concurrency": 1, "sleep_after_seconds": 3600});
    let cube = Cube::ready(shared(), json!({"keys": keys, "scale": scale}));
    let ask = |key: &str, path| cube.request(Method::POST, path).header("x-room", key).reply();

    let missing = cube.ask("/").expect_error(400, "invalid_field");
    assert!(text(&missing["message"]).contains("X-Room"), "{missing}");
    let oversized = ask(&"k".repeat(257), "/").expect_error(400, "invalid_field");
    assert!(text(&oversized["message"]).contains("limit is 256"), "{oversized}");
    assert!(cube.instances().is_empty());

    let together = Barrier::new(100);
    let counts = thread::scope(|scope| {
        let ask = || {
            together.wait();
            ask("a", "/").greeting().count
        };
        let asking = Vec::from_iter((0..100).map(|_| scope.spawn(ask)));
        BTreeSet::from_iter(asking.into_iter().map(|it| it.join().unwrap()))
    });
    assert_eq!(counts, BTreeSet::from_iter(1..=100));
    let [only] = &cube.instances()[..] else { panic!("{:?}", cube.instances()) };
    assert_eq!(only["metadata"]["app_key"], "a");
    let other = ask("b", "/").greeting();
    assert_eq!(other.count, 1);
    ask("c", "/").expect_error(503, "no_capacity");

    let inside = member(cube.server).sh(&format!("wget -qO- --header 'X-Room: b' {}", cube.name));
    assert!(inside.contains(&other.instance), "{inside}");

    let first = cube.instance(&text(&only["id"]));
    first.sh("echo kept >/file");
    ask("a", "/exit").expect_error(502, "port_closed");
    let after_a_crash = ask("a", "/").greeting();
    assert_eq!((&after_a_crash.instance, after_a_crash.count), (&first.id, 1));
    assert_eq!(first.sh("cat /file"), "kept");

    first.sleep("paused");
    eventually("it is deleted", || first.request(Method::GET, "").reply().status == 404);
    assert_ne!(ask("a", "/").greeting().instance, first.id);
}

fn join(cube: &Cube, room: &str) -> WebSocket<TcpStream> {
    let stream = TcpStream::connect(&cube.server.address).unwrap();
    stream.set_read_timeout(Some(patience())).unwrap();
    tungstenite::client(format!("ws://{}/rooms/{room}", cube.host()), stream).unwrap().0
}

#[track_caller]
fn say(socket: &mut WebSocket<TcpStream>, words: &str) -> String {
    socket.send(Message::text(words)).unwrap();
    socket.read().unwrap().to_text().unwrap().into()
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_websocket_room_keeps_its_state_through_sleep_and_its_version_until_a_restart() {
    let keys = json!({"path_segment": 2});
    let fields = json!({"keys": keys, "scale": {"sleep_after_seconds": 1}, "checkpoint": {"every_seconds": 600}});
    let cube = Cube::ready(shared(), fields);
    let (mut one, mut two) = (join(&cube, "red"), join(&cube, "r%65d"));
    assert_eq!(say(&mut one, "a"), "a");
    assert_eq!(two.read().unwrap(), Message::text("a"));

    cube.until_instances(0, 1);
    assert_eq!(say(&mut two, "b"), "ab");
    assert_eq!(one.read().unwrap(), Message::text("ab"));
    let red = cube.instance(&text(&cube.instances()[0]["id"]));
    assert_eq!(red.get()["checkpoint"]["every_seconds"], 600);
    red.sleep("saved");
    assert_eq!(say(&mut one, "c"), "abc");

    assert_eq!(
        cube.deploy(json!({"env": {"VERSION": "2"}, "checkpoint": null}))["status"],
        "ready"
    );
    assert_eq!(say(&mut one, "d"), "abcd");
    assert_eq!(cube.ask("/rooms/red").greeting().version, "1");
    assert_eq!(cube.ask("/rooms/blue").greeting().version, "2");

    red.sh("echo kept >/file");
    let restarted = red.post("/restart", json!({})).expect(200);
    assert_eq!(
        (text(&restarted["id"]), text(&restarted["metadata"]["app_version"])),
        (red.id.clone(), "2".into())
    );
    assert_eq!(
        (cube.ask("/rooms/red").greeting().version, red.sh("cat /file")),
        ("2".into(), "kept".into())
    );

    cube.deploy(json!({"env": {"VERSION": "3"}, "limits": {"memory_bytes": 130 << 20}}));
    let restart = || red.post("/restart", json!({}));
    let both =
        thread::scope(|scope| [(); 2].map(|()| scope.spawn(restart)).map(|it| it.join().unwrap()));
    let replaced = both.iter().min_by_key(|it| it.status).unwrap().expect(200);
    assert_eq!(cube.instances().len(), 2);
    let greeting = cube.ask("/rooms/red").greeting();
    assert_eq!((&*greeting.version, &greeting.instance), ("3", &text(&replaced["id"])));
    red.request(Method::GET, "").reply().expect(404);
}
