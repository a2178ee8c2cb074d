//! A server with a data folder of its own.

use std::io::{BufRead, BufReader};
use std::net::Ipv4Addr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, OnceLock};

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};

use crate::http::{Reply, SendRequest};
use crate::{Sandbox, patience};

/// Waits for its input to close, which even a killed test does, and then leaves nothing behind.
const CLEAN_UP: &str = r#"read -r _
[ -d "$2/host" ] && "$1/glac" host shutdown --data-dir "$2" >/dev/null
mountpoint -q "$2" && umount "$2"
rm -rf --one-file-system "$1""#;

/// The same for one on a machine of its own, whose end takes all but its control groups and files.
const CLEAN_UP_ELSEWHERE: &str = r#"read -r _
flock "$1/power" sh -c "$3" sh "$2"
rm -rf --one-file-system "$1""#;

/// Each VMM's folder has a list of them, in JSON.
const REMOVE_CGROUPS: &str = r#"find "$1" -name cgroups -type f -exec grep -ho '/sys/[^"]*' {} + |
while read -r group; do [ ! -d "$group" ] || rmdir "$group"; done"#;

/// Dropping it ends all that it started and removes its folder.
#[derive(Debug)]
pub struct Server {
    /// Holds the program, the log and the data folder.
    pub root: PathBuf,
    pub data_dir: PathBuf,
    /// `HOST:PORT`, the same after a restart.
    pub address: String,
    /// The same, for SSH.
    pub ssh_address: String,
    key_file: PathBuf,
    http: Client,
    variables: Mutex<Vec<(String, String)>>,
    /// Those of its last start.
    args: Mutex<Vec<String>>,
    process: Mutex<Option<Child>>,
    cleaner: Mutex<Child>,
}

impl Server {
    /// The server of all the tests in this program that do it no harm.
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<Server> = OnceLock::new();
        extern "C" fn clean_up() {
            SHARED.get().inspect(|server| server.clean_up());
        }
        SHARED.get_or_init(|| {
            // SAFETY: the function lives as long as the program, and takes no arguments.
            unsafe { libc::atexit(clean_up) };
            Self::started()
        })
    }

    pub fn started() -> Self {
        let server = Self::unstarted("data");
        server.start(&[]);
        server
    }

    /// Makes an empty data folder of this name. A test may mount a file system there.
    pub fn unstarted(data_dir: &str) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        // An address of its own on loopback, so that no other socket can take its port meanwhile.
        let [_, _, a, b] = std::process::id().to_be_bytes();
        let count = COUNT.fetch_add(1, Ordering::Relaxed);
        let [address, ssh_address] =
            [7100, 8100].map(|first| format!("{}:{}", Ipv4Addr::new(127, 1, a, b), first + count));
        Self::prepare(data_dir, [address, ssh_address], CLEAN_UP)
    }

    /// One for a machine with this address. Its client stays in this thread's network.
    pub(crate) fn elsewhere(data_dir: &str, ip: Ipv4Addr) -> Self {
        Self::prepare(data_dir, [7070, 2222].map(|port| format!("{ip}:{port}")), CLEAN_UP_ELSEWHERE)
    }

    fn prepare(data_dir: &str, [address, ssh_address]: [String; 2], clean_up: &str) -> Self {
        let root = tempfile::Builder::new().prefix("glac-test-").tempdir().unwrap().keep();
        let data_dir = root.join(data_dir);
        std::fs::create_dir_all(&data_dir).unwrap();
        // A name of its own, which a test may replace and a rebuild cannot. On another file system
        // `cp` copies it, because a descriptor open for writing here could leak to another test's
        // child and block running it.
        let built = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("glac");
        if std::fs::hard_link(&built, root.join("glac")).is_err() {
            crate::output_of(Command::new("cp").arg(built).arg(&root));
        }
        let mut cleaner = Command::new("sh");
        cleaner.args(["-c", clean_up, "sh"]).arg(&root).arg(&data_dir).arg(REMOVE_CGROUPS);
        let cleaner = Mutex::new(cleaner.process_group(0).stdin(Stdio::piped()).spawn().unwrap());

        // Without kept connections, none is ever a killed server's.
        let http = Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0);
        let http = http.timeout(patience()).build().unwrap();
        let (variables, args, process) = Default::default();
        let key_file = data_dir.join("admin.key");
        Self {
            root,
            data_dir,
            address,
            ssh_address,
            key_file,
            http,
            variables,
            args,
            process,
            cleaner,
        }
    }

    /// Runs `glac serve` with these further arguments, and waits until it listens.
    pub fn start(&self, args: &[&str]) {
        assert_eq!(self.start_anywhere(args), self.url(), "{}", self.log());
    }

    /// The same, for arguments that change the URL which it prints. It gives that.
    pub fn start_anywhere(&self, args: &[&str]) -> String {
        *self.args.lock().unwrap() = Vec::from_iter(args.iter().map(|arg| arg.to_string()));
        let log = std::fs::File::options().append(true).create(true).open(self.log_path()).unwrap();
        let mut command =
            self.glac(&["serve", "--listen", &self.address, "--ssh-listen", &self.ssh_address]);
        let mut child = command.args(args).stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let mut url = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut url).unwrap();
        if let Some(mut ended) = self.process.lock().unwrap().replace(child) {
            ended.wait().unwrap();
        }
        url.trim().into()
    }

    /// Signals the server's process, and waits for its end.
    pub fn end_with(&self, signal: i32) {
        let mut child = self.process.lock().unwrap().take().unwrap();
        // SAFETY: no memory is involved, and a child that has not been waited for keeps its pid.
        assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
        child.wait().unwrap();
    }

    /// With the arguments that it had.
    pub fn kill_and_restart(&self) {
        let args = self.args.lock().unwrap().clone();
        self.end_with(libc::SIGKILL);
        self.start(&Vec::from_iter(args.iter().map(String::as_str)));
    }

    pub fn pid(&self) -> u32 {
        self.process.lock().unwrap().as_ref().unwrap().id()
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn key(&self) -> String {
        std::fs::read_to_string(&self.key_file).unwrap().trim().into()
    }

    pub(crate) fn use_key_of(&mut self, other: &Self) {
        self.key_file.clone_from(&other.key_file);
    }

    /// Makes a project, with a name of its own, and gives a key to it.
    pub fn add_project(&self) -> String {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("other-{}", COUNT.fetch_add(1, Ordering::Relaxed));
        self.post("/v1/projects", json!({"name": name})).expect(201);
        let made = self.post(&format!("/v1/projects/{name}/keys"), json!({})).expect(201);
        made["key"].as_str().unwrap().into()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log_path()).unwrap_or_default()
    }

    /// Runs SQL in its SQLite database.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        let mut sqlite = Command::new("sqlite3");
        sqlite.args(["-cmd", ".timeout 9000"]).arg(self.data_dir.join("control/glac.db"));
        crate::output_of(sqlite.arg(sql))
    }

    pub fn program(&self) -> PathBuf {
        self.root.join("glac")
    }

    /// For every later run of its program.
    pub fn set_variable(&self, name: &str, value: &str) {
        self.variables.lock().unwrap().push((name.into(), value.into()));
    }

    /// The `glac` program, set to find this server and none of the machine's own settings.
    pub fn glac(&self, args: &[&str]) -> Command {
        let mut command = Command::new(self.program());
        let kept = [
            "PATH",
            "TMPDIR",
            "GLAC_CACHE_DIR",
            "GLAC_VMM",
            "GLAC_ACCEL",
            "GLAC_FIRECRACKER",
            "GLAC_BASE_SIZE",
        ];
        let kept = kept.map(|name| Some((name, std::env::var_os(name)?)));
        command.args(args).env_clear().envs(kept.into_iter().flatten()).stdin(Stdio::null());
        command.env("HOME", &self.root).env("GLAC_DATA_DIR", &self.data_dir);
        command.envs(self.variables.lock().unwrap().clone());
        command.env("GLAC_CONFIG", Path::new("/dev/null"));
        command
    }

    /// A request without the key.
    pub fn anonymous(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, self.url() + path)
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.anonymous(method, path).bearer_auth(self.key())
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.request(Method::GET, path).reply()
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Reply {
        self.request(Method::POST, path).json(&body).reply()
    }

    #[track_caller]
    pub fn patch(&self, path: &str, body: Value) -> Reply {
        self.request(Method::PATCH, path).json(&body).reply()
    }

    #[track_caller]
    pub fn delete(&self, path: &str) -> Reply {
        self.request(Method::DELETE, path).reply()
    }

    /// Creates a sandbox, without waiting for it to run.
    #[track_caller]
    pub fn sandbox(&self, fields: Value) -> Sandbox<'_> {
        let created = self.post("/v1/sandboxes", fields).expect(201);
        Sandbox { server: self, id: created["id"].as_str().unwrap().into() }
    }

    fn log_path(&self) -> PathBuf {
        self.root.join("log")
    }

    /// For its machine to hold while anything runs there.
    pub(crate) fn power_lock(&self) -> PathBuf {
        self.root.join("power")
    }

    /// Those of VMMs that have been killed.
    pub(crate) fn remove_cgroups(&self) {
        crate::output_of(Command::new("sh").args(["-c", REMOVE_CGROUPS, "sh"]).arg(&self.data_dir));
    }

    /// Kills the server's process, if it has one, and waits for it.
    pub(crate) fn reap(&self) {
        if let Some(mut child) = self.process.lock().ok().and_then(|mut child| child.take()) {
            let _ = (child.kill(), child.wait());
        }
    }

    /// What dropping it does, for one that is never dropped.
    pub fn clean_up(&self) {
        self.reap();
        // Waiting closes its input.
        let _ = self.cleaner.lock().map(|mut cleaner| cleaner.wait());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines = Vec::from_iter(log.lines().filter(|line| !line.contains("status=200")));
            eprintln!(
                "The log of the server in {}:\n{}",
                self.data_dir.display(),
                lines.join("\n")
            );
        }
        self.clean_up();
    }
}
