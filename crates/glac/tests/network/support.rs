//! A machine of its own for a server, and asking a guest what it can reach.

use std::sync::OnceLock;

use glac_testkit::{Method, Namespace, Sandbox, SendRequest, Server, TestImage, Value, json};

use crate::outside::{MACHINE, Outside, RESOLVER, greet, listen};

/// Making or getting one moves the test onto its machine, where ports 80 and 81 greet too.
#[derive(Debug)]
pub struct World {
    pub server: Server,
    pub machine: Namespace,
    pub outside: Outside,
}

impl World {
    /// The one for all tests that do it no harm. Its sandboxes come from a pool.
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<World> = OnceLock::new();
        extern "C" fn clean_up() {
            SHARED.get().inspect(|world| world.server.clean_up());
        }
        let world = SHARED.get_or_init(|| {
            // SAFETY: the function lives as long as the program, and takes no arguments.
            unsafe { libc::atexit(clean_up) };
            let world = Self::unstarted();
            let opened = format!("192.168.7.1,192.168.8.0/24:81,{MACHINE}:81");
            world.server.start(&["--resolver", RESOLVER, "--allow-private", &opened]);
            world
        });
        world.machine.enter();
        world
    }

    pub fn unstarted() -> Self {
        let machine = Namespace::empty();
        machine.enter();
        listen(80, greet);
        listen(81, greet);
        let server = Server::unstarted("data");
        Self { outside: Outside::beside(&machine, &server.root), server, machine }
    }

    /// Starts a server that has no pool.
    pub fn serve(&self, args: &[&str]) {
        let usual = ["--resolver", RESOLVER, "--base-size", "1,128M", "--pool-size", "0"];
        self.server.start(&[&usual, args].concat());
    }

    /// A busybox, which boots sooner than the default image does.
    pub fn small(&self, mut fields: Value) -> Sandbox<'_> {
        if self.server.get("/v1/images/small").status == 404 {
            TestImage::busybox().import(&self.server, "small");
        }
        fields["image"] = json!("small");
        self.server.sandbox(fields)
    }
}

/// One of the shared world's, with the default image.
pub fn sandbox(fields: Value) -> Sandbox<'static> {
    World::shared().server.sandbox(fields)
}

pub fn text(sandbox: &Sandbox, field: &str) -> String {
    sandbox.get()[field].as_str().unwrap().into()
}

/// A shell line that prints the greeting at `HOST:PORT`, and fails if it is refused.
pub fn fetch(target: &str) -> String {
    let (host, port) = target.rsplit_once(':').unwrap();
    format!("busybox nc {} {port} -e sh -c 'head -n 1 >&3' 3>&1", host.trim_matches(['[', ']']))
}

/// Each is a list of `HOST:PORT`. A target that neither answers nor refuses fails the test.
#[track_caller]
pub fn assert_reaches(sandbox: &Sandbox, open: &str, closed: &str) {
    let targets = open.split_whitespace().chain(closed.split_whitespace());
    let script: String =
        targets.map(|it| format!("({}) >/dev/null 2>&1 && echo '{it}';", fetch(it))).collect();
    let reached = sandbox.sh(&(script + "true"));
    assert_eq!(Vec::from_iter(reached.lines()), Vec::from_iter(open.split_whitespace()));
}

/// Has it greet with its host name, at port 80 of all its addresses.
#[track_caller]
pub fn greet_from(sandbox: &Sandbox) {
    sandbox.exec(json!({"command": "busybox nc -ll -p 80 -e hostname"}));
    sandbox.until("grep -q ':0050 0*:0000 0A' /proc/net/tcp6");
}

#[track_caller]
pub fn token(sandbox: &Sandbox, scopes: &[&str]) -> String {
    sandbox.post("/tokens", json!({"scopes": scopes})).expect(201)["token"].as_str().unwrap().into()
}

/// The key of a second project on the shared server.
pub fn other_key() -> &'static str {
    static KEY: OnceLock<&str> = OnceLock::new();
    KEY.get_or_init(|| World::shared().server.add_project())
}

/// A call by that project.
#[track_caller]
pub fn as_other(method: Method, path: &str, body: Option<Value>) -> glac_testkit::Reply {
    let request = World::shared().server.anonymous(method, path).bearer_auth(other_key());
    body.iter().fold(request, |request, body| request.json(body)).reply()
}
