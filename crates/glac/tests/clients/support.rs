//! The server, and running other languages' programs against it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Once, OnceLock};

use glac_testkit::outside::RESOLVER;
use glac_testkit::{Sandbox, Server, Value, World, json};

/// It has no pool, whose spares would only slow the tests down.
pub fn world() -> &'static World {
    static SHARED: OnceLock<World> = OnceLock::new();
    extern "C" fn clean_up() {
        SHARED.get().inspect(|world| world.server.clean_up());
    }
    let world = SHARED.get_or_init(|| {
        // SAFETY: the function lives as long as the program, and takes no arguments.
        unsafe { libc::atexit(clean_up) };
        let world = World::unstarted();
        world.server.start(&["--resolver", RESOLVER, "--pool-size", "0"]);
        world
    });
    world.machine.enter();
    world
}

pub fn server() -> &'static Server {
    &world().server
}

/// For an image whose template can take longer to build than a test waits for one answer.
#[track_caller]
pub fn started(fields: Value) -> Sandbox<'static> {
    started_on(server(), fields)
}

#[track_caller]
pub fn started_on(server: &Server, fields: Value) -> Sandbox<'_> {
    let sandbox = server.sandbox(fields);
    while sandbox.get()["status"] == "starting" {
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    assert_eq!(sandbox.get()["failure"], Value::Null);
    sandbox
}

/// The server, once it has the template of `glac/code`.
pub fn server_with_code() -> &'static Server {
    static BUILT: Once = Once::new();
    BUILT.call_once(|| drop(started(json!({"image": "glac/code"}))));
    server()
}

pub fn repo() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().into()
}

/// Where `scripts/test` has installed the wheel, in `python`, and the tarball, in `node`.
pub fn installed(path: &str) -> PathBuf {
    let folder =
        std::env::var_os("GLAC_TEST_CLIENTS").expect("scripts/test sets GLAC_TEST_CLIENTS");
    Path::new(&folder).join(path)
}

/// A program that is set to find the server.
pub fn client(program: impl AsRef<OsStr>) -> Command {
    client_of(server(), program)
}

pub fn client_of(server: &Server, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env("GLAC_API_URL", server.url()).env("GLAC_API_KEY", server.key());
    let path = format!("{}:{}", server.root.display(), std::env::var("PATH").unwrap());
    command.env("PATH", path).env("GLAC_TEST_REPO", repo()).env("PYTHONDONTWRITEBYTECODE", "1");
    command.current_dir(&server.root).stdin(Stdio::null());
    command
}

pub fn pytest(path: &str) -> Command {
    let mut command = client(installed("python/bin/python"));
    command.args(["-m", "pytest", "-q", "-p", "no:cacheprovider"]).arg(repo().join(path));
    command
}

/// The tests of the TypeScript SDK in that folder.
pub fn node_tests(folder: &str) -> Command {
    let mut command = client("sh");
    let line = format!("exec node --test --test-reporter=spec {folder}/*.test.js");
    command.args(["-c", &line]).current_dir(installed("node"));
    command
}

/// Gives its output.
#[track_caller]
pub fn succeeds(command: &mut Command) -> String {
    let ran = command.output().unwrap();
    let [stdout, stderr] =
        [ran.stdout, ran.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
    assert!(ran.status.success(), "{stdout}\n{stderr}");
    stdout
}

/// A suite must have run tests, and skipped none.
#[track_caller]
pub fn passes(suite: &mut Command) {
    let said = succeeds(suite);
    let by_pytest =
        said.lines().last().is_some_and(|it| it.contains(" passed") && !it.contains("skip"));
    let by_node = said.contains("skipped 0\n") && !said.contains(" pass 0\n");
    assert!(by_pytest || by_node, "{said}");
}
