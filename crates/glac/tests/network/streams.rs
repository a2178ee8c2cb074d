//! The protocols that pass through a link.

use std::io::{BufRead, BufReader, Cursor};
use std::time::Duration;

use glac_testkit::user::User;
use glac_testkit::{Method, SendRequest, Site, json};
use reqwest::blocking::Body;
use tokio_tungstenite::tungstenite::Message;

use crate::support::{World, sandbox};

#[test]
#[ignore = "scripts/test-long has the time"]
fn events_and_frames_pass_as_they_come_and_outlast_a_long_silence() {
    let sandbox = sandbox(json!({}));
    let site = Site::start(&sandbox, "::", 8000);
    let mut events = BufReader::new(site.request(Method::GET, "/events").send().unwrap()).lines();
    assert_eq!(events.next().unwrap().unwrap(), "data: 1");
    let mut socket = site.socket();

    // The silence is the input here: proxies often end a stream after a minute of it.
    std::thread::sleep(Duration::from_secs(90));
    site.request(Method::GET, "/go").reply().expect(200);
    assert_eq!(Vec::from_iter(events.map(Result::unwrap)), ["", "data: 2", ""]);
    socket.send(Message::text("still there")).unwrap();
    assert_eq!(socket.read().unwrap(), Message::text("still there"));
}

#[test]
fn a_body_of_unknown_length_passes_and_streams_end_with_their_sandbox() {
    let sandbox = sandbox(json!({}));
    let site = Site::start(&sandbox, "127.0.0.1", 8000);
    let seen =
        site.request(Method::PUT, "/").body(Body::new(Cursor::new(vec![7; 1 << 20]))).reply();
    assert!(seen.text().contains("length 1048576\n"), "{}", seen.text());

    let (mut socket, events) =
        (site.socket(), site.request(Method::GET, "/events").send().unwrap());
    socket.send(Message::binary(vec![0, 255])).unwrap();
    assert_eq!(socket.read().unwrap(), Message::binary(vec![0, 255]));
    sandbox.request(Method::DELETE, "").reply().expect(204);
    assert!(socket.read().unwrap_err().to_string().contains("reset"));
    assert!(!events.text().unwrap_err().is_timeout());
}

#[test]
fn http2_passes_with_its_trailers_and_is_translated_for_a_server_that_lacks_it() {
    let user = User::of(&World::shared().server).with(json!({"public_ports": [8000, 8001]}));
    let site = Site::start(user.sandbox(), "::", 8000);
    let curl = format!("curl -sfi --http2-prior-knowledge --connect-to ::{}", user.server.address);
    let seen = user.ok(&format!("{curl} -d x {}", site.url));
    assert!(seen.starts_with("HTTP/2 200") && seen.ends_with("over h2grpc-status: 0"), "{seen}");

    user.sandbox().sh("echo over h1 >index.html; busybox httpd -p 8001");
    let seen = user.ok(&format!("{curl} {}", site.url.replace("8000-", "8001-")));
    assert!(seen.starts_with("HTTP/2 200") && seen.ends_with("over h1"), "{seen}");
}
