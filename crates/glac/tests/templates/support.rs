//! Servers, images, and ways to see what a host holds.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Once;

use glac_testkit::{
    Exec, Method, Sandbox, SendRequest, Server, TestImage, Value, eventually, json,
};

pub const MIB: u64 = 1 << 20;

/// Serves `/tmp` on port 8000.
pub const HTTPD: &str = "exec httpd -f -p 8000 -h /tmp";

/// Prints the same in two guests only if they come from one boot, whose log has microseconds.
pub const BOOT: &str = "dmesg | sed '/ as init process/q' | md5sum";

/// A busybox that names no program to start. Its `true` leaves a line in `/dev/shm/true`.
pub fn image() -> TestImage {
    TestImage::busybox().layer(|root| {
        for dir in ["etc", "root", "tmp"] {
            fs::create_dir(root.join(dir)).unwrap();
        }
        fs::set_permissions(root.join("tmp"), fs::Permissions::from_mode(0o1777)).unwrap();
        let passwd = "root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::/tmp:/bin/sh\n";
        fs::write(root.join("etc/passwd"), passwd).unwrap();
        let program = root.join("bin/true");
        fs::remove_file(&program).unwrap();
        fs::write(&program, "#!/bin/sh\necho ran >> /dev/shm/true\n").unwrap();
        fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
    })
}

/// The server of the tests that look at nothing but their own objects.
pub fn shared() -> &'static Server {
    static IMPORTED: Once = Once::new();
    IMPORTED.call_once(|| drop(image().import(Server::shared(), "small")));
    Server::shared()
}

pub fn own_server(args: &[&str]) -> Server {
    let server = Server::unstarted("data");
    server.start(args);
    image().import(&server, "small");
    server
}

pub fn crash_and_serve(server: &Server, args: &[&str]) {
    server.end_with(libc::SIGKILL);
    server.start(args);
}

/// Adds the smallest size and the image of [`image`], unless there are others.
pub fn small(fields: Value) -> Value {
    with(json!({"image": "small", "limits": {"memory_bytes": 128 * MIB}}), fields)
}

pub fn with(mut fields: Value, more: Value) -> Value {
    fields.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    fields
}

#[track_caller]
pub fn running(server: &Server, fields: Value) -> Sandbox<'_> {
    let sandbox = server.sandbox(fields);
    assert_has(&sandbox.settled(), json!({"status": "running"}));
    sandbox
}

/// Checks the fields that `expected` names.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(actual.get(name), Some(value), "{name} in {actual}");
    }
}

/// Checks that a sandbox or template has failed with this code, and gives its `failure`.
#[track_caller]
pub fn failure(settled: &Value, code: &str) -> String {
    assert_has(settled, json!({"status": "failed", "failure_code": code}));
    settled["failure"].as_str().unwrap().into()
}

#[track_caller]
pub fn boot_of(sandbox: &Sandbox) -> String {
    sandbox.sh(BOOT)
}

pub fn service<'a>(sandbox: &'a Sandbox) -> Exec<'a> {
    Exec { sandbox, id: "service".into() }
}

/// What a command has written so far.
#[track_caller]
pub fn output(exec: &Exec) -> String {
    String::from_utf8(exec.lines(0, false).flat_map(|line| Exec::data(&line)).collect()).unwrap()
}

#[track_caller]
pub fn set_secret(server: &Server, name: &str, value: &str) {
    let request = server.request(Method::PUT, &format!("/v1/secrets/{name}"));
    request.json(&json!({"value": value})).reply().expect(200);
}

pub fn host_path(server: &Server, path: &str) -> PathBuf {
    server.data_dir.join("host").join(path)
}

/// The names in one of the host's folders.
pub fn held(server: &Server, folder: &str) -> BTreeSet<String> {
    let entries = fs::read_dir(host_path(server, folder)).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

/// A named template.
pub struct Template<'a> {
    server: &'a Server,
    pub id: String,
}

impl<'a> Template<'a> {
    /// Creates one, without waiting for its build.
    #[track_caller]
    pub fn create(server: &'a Server, fields: Value) -> Self {
        let created = server.post("/v1/templates", small(fields)).expect(201);
        Self { server, id: created["id"].as_str().unwrap().into() }
    }

    #[track_caller]
    pub fn built(server: &'a Server, fields: Value) -> Self {
        let template = Self::create(server, fields);
        assert_has(&template.settled(), json!({"status": "ready"}));
        template
    }

    pub fn path(&self, rest: &str) -> String {
        format!("/v1/templates/{}{rest}", self.id)
    }

    #[track_caller]
    pub fn get(&self) -> Value {
        self.server.get(&self.path("")).expect(200)
    }

    #[track_caller]
    pub fn settled(&self) -> Value {
        self.server.get(&self.path("?wait=true")).expect(200)
    }

    #[track_caller]
    pub fn log(&self) -> String {
        let reply = self.server.get(&self.path("/logs"));
        assert_eq!(reply.status, 200, "{}", reply.text());
        reply.text()
    }

    #[track_caller]
    pub fn delete(&self) {
        self.server.delete(&self.path("")).expect(204);
    }

    #[track_caller]
    pub fn pooled(&self) -> u64 {
        self.get()["pooled"].as_u64().unwrap()
    }

    #[track_caller]
    pub fn until_pooled(&self, count: u64) {
        eventually(&format!("the pool holds {count}"), || self.pooled() == count);
    }

    /// A running sandbox made from it.
    #[track_caller]
    pub fn copy(&self, fields: Value) -> Sandbox<'a> {
        running(self.server, with(fields, json!({"template": self.id})))
    }
}
