//! The other tests are worth only as much as the stand-in is strict.

use std::fs::File;
use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use serde_json::{Value, json};

use crate::fixture::Host;
use crate::stand_in::Build;

#[track_caller]
fn assert_refused(host: &Host, route: &str, body: Value, words: &str) {
    let (dir, body) = (File::open(host.run_dir()).unwrap(), body.to_string());
    let socket = format!("/proc/self/fd/{}/control.sock", dir.as_raw_fd());
    let (mut stream, mut answer) = (UnixStream::connect(socket).unwrap(), String::new());
    write!(stream, "{route} HTTP/1.1\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    stream.read_to_string(&mut answer).unwrap();
    let expected = ["HTTP/1.1 400", "fault_message", words];
    assert!(expected.iter().all(|it| answer.contains(it)), "{route}: {answer}");
}

pub async fn the_stand_in_refuses_what_firecracker_would() {
    // It is left configured, and not started.
    let build = Build { is_dev: true, refuses: Some("/actions".into()), ..Build::default() };
    let host = Host::of(build);
    host.try_boot().await.unwrap_err();
    let memory = json!({"backend_type": "File", "backend_path": "/memory"});
    let load = json!({"snapshot_path": "/state", "mem_backend": memory});
    let drive =
        json!({"drive_id": "d", "path_on_host": "/d", "is_root_device": false, "discard": true});
    for (route, body, words) in [
        ("PUT /teapot", json!({}), "there is no"),
        ("PUT /vsock", json!({"cid": 3}), "unknown field"),
        ("PUT /vsock", json!({"guest_cid": 3}), "missing field"),
        ("PUT /vsock", json!({"guest_cid": "3"}), "invalid type"),
        ("PUT /drives/d", drive, "unknown field `discard`"),
        ("PUT /snapshot/load", load, "cannot follow configuration"),
        ("PATCH /vm", json!({"state": "Paused"}), "in the state None"),
    ] {
        assert_refused(&host, route, body, words);
    }

    let host = Host::new();
    host.boot().await;
    let size = json!({"vcpu_count": 1, "mem_size_mib": 128});
    assert_refused(&host, "PUT /machine-config", size, "Resumed");
    let create = json!({"snapshot_path": "/state", "mem_file_path": "/memory"});
    assert_refused(&host, "PUT /snapshot/create", create, "Resumed");
}
