//! Servers with and without an object store, and their drives.

use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, Once};

use glac_testkit::leaks::host_path;
use glac_testkit::{Bucket, Sandbox, Server, TestImage, Value, eventually, json};

pub const MIB: u64 = 1 << 20;

/// The server of the tests that do it no harm. It has a pool, and no object store. In its image,
/// `/seeded` is a folder of someone else's with all kinds of files.
pub fn shared() -> &'static Server {
    static IMPORTED: Once = Once::new();
    let seed = "mkdir -p seeded/inner; cd seeded; echo seed >inner/file; ln inner/file twin
        ln -s inner/file link; chmod 4750 twin; chown -hR 70:71 .; chmod 4750 twin; chmod 710 .";
    IMPORTED.call_once(|| {
        let image = TestImage::busybox().layer(|root| {
            glac_testkit::output_of(Command::new("sh").args(["-ec", seed]).current_dir(root));
        });
        image.import(Server::shared(), "small");
    });
    Server::shared()
}

/// A server of a test's own, with no pool.
pub fn server(bucket: Option<&Bucket>) -> Server {
    let server = Server::unstarted("data").stocked();
    bucket.inspect(|bucket| bucket.give_to(&server));
    serve(&server);
    server
}

pub fn serve(server: &Server) {
    server.start(&["--base-size", "1,128M", "--pool-size", "0"]);
}

/// Carries on with a host that has nothing but the image and its template.
pub fn replace_host(server: &Server) {
    server.lose_host();
    server.restock_host();
    serve(server);
}

/// What a request for a sandbox of the image `small` needs.
pub fn of_small(mut fields: Value) -> Value {
    static LIMITS: LazyLock<Value> =
        LazyLock::new(|| json!({"vcpus": 1, "memory_bytes": 128 * MIB}));
    (fields["image"], fields["limits"]) = (json!("small"), LIMITS.clone());
    fields
}

#[track_caller]
pub fn small(server: &Server, fields: Value) -> Sandbox<'_> {
    running(server.sandbox(of_small(fields)))
}

#[track_caller]
pub fn running(sandbox: Sandbox<'_>) -> Sandbox<'_> {
    assert_eq!(sandbox.settled()["status"], "running", "{}", sandbox.get());
    sandbox
}

/// A name that no other test has.
pub fn name() -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    format!("data-{}", COUNT.fetch_add(1, Ordering::Relaxed))
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text")).into()
}

pub fn events(sandbox: &Sandbox, kind: &str) -> Vec<Value> {
    let mut page =
        sandbox.server.get(&format!("/v1/events?sandbox={}&limit=1000", sandbox.id)).expect(200);
    let all = page["events"].as_array_mut().unwrap().iter_mut();
    all.filter(|event| event["type"] == kind).map(|event| event["data"].take()).collect()
}

/// A shell line that writes this many MiB that do not compress, and prints their checksum.
pub fn write_noise(path: &str, mib: u64) -> String {
    format!(
        "dd if=/dev/urandom bs=1M count={mib} iflag=fullblock status=none | tee {path} | md5sum"
    )
}

pub struct Drive<'a> {
    server: &'a Server,
    pub id: String,
}

impl<'a> Drive<'a> {
    #[track_caller]
    pub fn new(server: &'a Server, durability: &str) -> Self {
        let fields = json!({"name": name(), "size_bytes": 512 * MIB, "durability": durability});
        Self { server, id: text(&server.post("/v1/drives", fields).expect(201)["id"]) }
    }

    pub fn path(&self) -> String {
        format!("/v1/drives/{}", self.id)
    }

    #[track_caller]
    pub fn get(&self) -> Value {
        self.server.get(&self.path()).expect(200)
    }

    pub fn at(&self, path: &str) -> Value {
        json!({"name": self.id, "path": path})
    }

    /// A running sandbox that has it at `/data`.
    #[track_caller]
    pub fn mounted(&self) -> Sandbox<'a> {
        small(self.server, json!({"drives": [self.at("/data")]}))
    }

    #[track_caller]
    pub fn fork(&self) -> Self {
        let fork = self.server.post(&(self.path() + "/fork"), json!({})).expect(201);
        Self { server: self.server, id: text(&fork["id"]) }
    }

    #[track_caller]
    pub fn delete(self) {
        self.server.delete(&self.path()).expect(204);
    }

    #[track_caller]
    pub fn until(&self, what: &str, holds: impl Fn(&Value) -> bool) {
        eventually(what, || holds(&self.get()));
    }

    #[track_caller]
    pub fn catch_up(&self) {
        self.until("the drive has caught up", |now| now["behind_seconds"] == 0.0);
    }

    /// Runs `e2fsck`, which must find nothing, on its file. No sandbox may have it.
    #[track_caller]
    pub fn fsck(&self, options: &str) -> String {
        let file = host_path(self.server, &format!("disks/mnt/{}", self.id));
        let output = Command::new("e2fsck").args(options.split(' ')).arg(file).output().unwrap();
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success(), "{said}");
        said
    }

    /// The same for one that may be in use, or have been when its host died.
    #[track_caller]
    pub fn fsck_a_fork(&self) {
        let fork = self.fork();
        fork.fsck("-p -E journal_only");
        fork.fsck("-fn");
        fork.delete();
    }
}

/// Waits until the object store has all that a running sandbox has flushed, and all of its drive.
pub fn until_copied(bucket: &Bucket, sandbox: &Sandbox, drive: &Drive) {
    drive.catch_up();
    let head = format!("/heads/{}/", sandbox.id);
    // The second upload from now is of an instant after this one.
    for _ in 0..2 {
        let before = bucket.requests("PUT", &head).len();
        sandbox.sh("date +%s%N >>/stirred; sync /stirred");
        eventually("its root disk is copied", || bucket.requests("PUT", &head).len() > before);
    }
    until_sent(sandbox.server);
}

/// Waits until no head is waiting to be sent.
pub fn until_sent(server: &Server) {
    let outbox = host_path(server, "disks/outbox");
    eventually("every head is sent", || outbox.read_dir().unwrap().next().is_none());
}

/// The same, once the head with its memory or its record has been sent anew.
pub fn until_state_sent(bucket: &Bucket, sandbox: &Sandbox, meanwhile: impl FnOnce()) {
    let sent = || bucket.requests("PUT", &format!("/heads/{}-state/", sandbox.id)).len();
    let before = sent();
    meanwhile();
    eventually("its state is sent", || sent() > before);
    until_sent(sandbox.server);
}
