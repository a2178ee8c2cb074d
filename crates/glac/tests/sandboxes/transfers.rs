//! Moving a file's bytes: sizes, ranges, and writes that do not finish.

use std::io::{Cursor, Read, Write};
use std::net::TcpStream;

use glac_testkit::{Method, Sandbox, SendRequest, json};
use reqwest::blocking::Body;

use crate::support::{MIB, assert_has, begin, noise, small};

/// Counts what the agent holds open on the root disk with no name, which is how uploads begin.
const UPLOADS: &str = "$(ls -l /proc/1/fd | grep -c ' /d/.*deleted')";

/// Sends the first 5 MiB of a new `/d/f`, and waits until the guest is writing them.
fn begin_upload(sandbox: &Sandbox, header: &str, chunk_header: &str) -> TcpStream {
    let body = [chunk_header.as_bytes(), &noise(5 * MIB)].concat();
    let upload = begin(&format!("PUT /v1/sandboxes/{}/files?path=/d/f", sandbox.id), header, &body);
    sandbox.until(&format!("test {UPLOADS} = 1"));
    upload
}

fn with_old_file() -> Sandbox<'static> {
    let sandbox = small();
    sandbox.sh("mkdir /d; printf old >/d/f; chown user:user /d/f; chmod 755 /d/f");
    sandbox
}

#[test]
fn a_body_of_unknown_length_is_written_whole() {
    let sandbox = small();
    let content = noise(MIB + 1);
    sandbox.write("/f", Body::new(Cursor::new(content.clone()))).expect(200);
    assert!(sandbox.read("/f") == content);
}

#[test]
fn a_range_gives_that_part_of_the_file() {
    let sandbox = small();
    let content = noise(3_000_000);
    sandbox.write("/f", content.clone()).expect(200);
    let get = |range| sandbox.file(Method::GET, "", "/f").header("Range", range).reply();
    for (range, first, last) in [
        ("bytes=0-0", 0, 0),
        ("bytes=7-2000000", 7, 2_000_000),
        ("bytes=2999990-", 2_999_990, 2_999_999),
        ("bytes=-3", 2_999_997, 2_999_999),
        ("bytes=2999999-4000000", 2_999_999, 2_999_999),
    ] {
        let reply = get(range);
        assert_eq!(reply.status, 206, "{range}");
        assert_eq!(reply.headers["content-range"], format!("bytes {first}-{last}/3000000"));
        assert!(reply.body == content[first..=last], "{range}");
    }
    let beyond = get("bytes=3000000-");
    beyond.expect_error(416, "range_not_satisfiable");
    assert_eq!(beyond.headers["content-range"], "bytes */3000000");
}

#[test]
fn a_write_replaces_the_file_in_one_step_and_keeps_its_mode_and_owner() {
    let sandbox = with_old_file();
    let mut upload = begin_upload(&sandbox, &format!("Content-Length: {}", 5 * MIB + 1), "");
    assert_eq!(sandbox.sh("cat /d/f; echo; ls -A /d"), "old\nf");
    upload.write_all(b"!").unwrap();
    let mut status = [0; 12];
    upload.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 200");
    let expected = format!("755 user user {}\nf", 5 * MIB + 1);
    assert_eq!(sandbox.sh("stat -c '%a %U %G %s' /d/f; ls -A /d"), expected);
}

#[test]
fn a_download_that_has_begun_gives_the_old_content_to_its_end() {
    let sandbox = small();
    // More than the buffers on the way can hold.
    sandbox.sh("truncate -s 16M /f");
    let download = sandbox.file(Method::GET, "", "/f").send().unwrap();
    sandbox.write("/f", "new").expect(200);
    assert!(download.bytes().unwrap() == vec![0; 16 * MIB]);
    assert_eq!(sandbox.read("/f"), b"new");
}

#[test]
fn an_upload_that_is_cut_short_changes_nothing_and_leaves_nothing() {
    let sandbox = with_old_file();
    let announced = format!("Content-Length: {}", 10 * MIB);
    let chunk = format!("{:x}\r\n", 5 * MIB);
    for (header, chunk_header) in [(&*announced, ""), ("Transfer-Encoding: chunked", &*chunk)] {
        drop(begin_upload(&sandbox, header, chunk_header));
        sandbox.until(&format!("test {UPLOADS} = 0"));
        assert_eq!(sandbox.sh("cat /d/f; echo; ls -A /d"), "old\nf", "{header}");
    }
}

#[test]
fn a_full_disk_refuses_a_write_keeps_the_old_file_and_still_runs_commands() {
    let sandbox = with_old_file();
    sandbox.sh("! fallocate -l 9G /filler");
    let refusal = sandbox.write("/d/f", noise(10 * MIB)).expect_error(507, "disk_full");
    assert_has(&refusal, json!({"retryable": false}));
    assert_eq!(sandbox.sh("cat /d/f; echo; ls -A /d"), "old\nf");

    sandbox.sh("! cat /dev/zero >>/filler");
    sandbox.post("/restart", json!({})).expect(200);
    assert_eq!(sandbox.sh("seq 200000 | tail -n 1; hostname"), format!("200000\n{}", sandbox.id));

    sandbox.file(Method::DELETE, "", "/filler").reply().expect(204);
    sandbox.write("/d/f", "new").expect(200);
    assert_eq!(sandbox.read("/d/f"), b"new");
}
