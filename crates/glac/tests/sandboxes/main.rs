//! What a sandbox does for its user, through the HTTP API, on real guests.

#![allow(clippy::unwrap_used, reason = "helpers of tests fail by panicking")]

use glac_testkit::{Server, TestImage, json};

#[test]
fn the_default_image_and_an_imported_one_run_commands() {
    let server = Server::shared();
    assert_eq!(server.sandbox(json!({})).sh("python3 -c 'print(6*7)'"), "42");
    TestImage::busybox().config(&["--config.env=A=b"]).import(server, "tiny");
    assert_eq!(server.sandbox(json!({"image": "tiny"})).sh("echo $A"), "b");
}
