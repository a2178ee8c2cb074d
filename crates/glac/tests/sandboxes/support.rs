//! The images and sizes that the tests share, since each new one costs a boot.

use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::Once;

use glac_testkit::{Sandbox, Server, TestImage, Value, json};
pub use glac_testkit::{all_pages, assert_has, noise};

pub const MIB: usize = 1 << 20;

/// Adds the smallest size, and a busybox with two users and a `tool` on a PATH of its own.
pub fn small_fields(mut fields: Value) -> Value {
    static IMPORTED: Once = Once::new();
    IMPORTED.call_once(|| {
        let image = TestImage::busybox().layer(|root| {
            for dir in ["etc", "root", "home/user", "opt/x/bin"] {
                fs::create_dir_all(root.join(dir)).unwrap();
            }
            let passwd = "root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::/home/user:/bin/sh\n";
            fs::write(root.join("etc/passwd"), passwd).unwrap();
            fs::write(root.join("etc/group"), "root:x:0:\nuser:x:1000:\n").unwrap();
            fs::write(root.join("etc/hosts"), "").unwrap();
            symlink("/run/nowhere", root.join("etc/resolv.conf")).unwrap();
            let tool = root.join("opt/x/bin/tool");
            fs::write(&tool, "#!/bin/sh\necho $A $B $C\n").unwrap();
            fs::set_permissions(tool, fs::Permissions::from_mode(0o755)).unwrap();
        });
        let env = ["PATH=/opt/x/bin:/usr/bin:/bin", "A=image", "B=image", "C=image"];
        let options = env.map(|variable| format!("--config.env={variable}"));
        image.config(&options.each_ref().map(String::as_str)).import(Server::shared(), "small");
    });
    fields["image"] = json!("small");
    fields["limits"] = json!({"memory_bytes": 128 * MIB});
    fields
}

pub fn small_with(fields: Value) -> Sandbox<'static> {
    Server::shared().sandbox(small_fields(fields))
}

pub fn small() -> Sandbox<'static> {
    small_with(json!({}))
}

/// Sends the start of a request. Dropping the result hangs up.
pub fn begin(method_and_path: &str, header: &str, body: &[u8]) -> TcpStream {
    let server = Server::shared();
    let mut socket = TcpStream::connect(&server.address).unwrap();
    let key = server.key();
    let head = format!(
        "{method_and_path} HTTP/1.1\r\nHost: glac\r\nAuthorization: Bearer {key}\r\n{header}\r\n\r\n"
    );
    socket.write_all(&[head.as_bytes(), body].concat()).unwrap();
    socket
}

pub fn begin_post(path: &str, body: Value) -> TcpStream {
    let body = body.to_string();
    begin(&format!("POST {path}"), &format!("Content-Length: {}", body.len()), body.as_bytes())
}

/// Calls `job` with each number below `count`, on this many threads.
pub fn in_parallel(count: usize, threads: usize, job: impl Fn(usize) + Sync) {
    std::thread::scope(|scope| {
        for first in 0..threads {
            let job = &job;
            scope.spawn(move || (first..count).step_by(threads).for_each(job));
        }
    });
}
