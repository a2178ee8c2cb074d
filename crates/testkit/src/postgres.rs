//! A real PostgreSQL server, of version 15 or later, in a temporary folder.
//!
//! It is set up as a hosted one would be: Glac's role has a password and is no superuser, and text
//! is sorted as in a dictionary.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, OnceLock};

use crate::{Namespace, eventually, output_of};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

const INITDB: &str = "--pgdata=data --username=postgres --auth=trust --no-sync --wal-segsize=1 \
    --encoding=UTF8 --locale=C --locale-provider=icu --icu-locale=en-u-ka-shifted";

const SETTINGS: &str = "fsync = off\nfull_page_writes = off\nautovacuum = off\njit = off
shared_buffers = 16MB\ndynamic_shared_memory_type = mmap\nwal_keep_size = 256MB
wal_retrieve_retry_interval = 100ms\n";

/// SCRAM is slow in a build that is not optimised, so only TLS connections pay for it.
const ACCESS: &str = "local all all trust\nlocal replication all trust
host replication all all trust\nhostssl all all all scram-sha-256\nhost all all all password\n";

/// It takes orders until its input closes, which even a killed test does, and then clears up.
const KEEP: &str = r#"
end() { while [ "$pid" ] && kill -"$1" "$pid" 2>/dev/null; do sleep 0.01; done; pid=; }
trap '' PIPE
while read -r order; do
    case $order in run) "$@" >>log 2>&1 & pid=$! ;; *) end "$order" ;; esac
    echo
done
end QUIT; rm -rf "$PWD""#;

#[derive(Debug)]
pub struct Postgres {
    dir: PathBuf,
    address: SocketAddr,
    keeper: Mutex<Child>,
}

impl Postgres {
    pub const PASSWORD: &str = "pg-test-password";

    /// On a loopback address of its own.
    pub fn start() -> Self {
        Self::prepare(own_loopback_address()).initialise()
    }

    /// On an address that the namespace has.
    pub fn start_in(namespace: &Namespace, address: &str) -> Self {
        namespace.run(|| Self::prepare(address.parse().unwrap())).initialise()
    }

    /// One for all the tests of this program that need only [a database](Self::fresh_url).
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<Postgres> = OnceLock::new();
        SHARED.get_or_init(Self::start)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Of the database `glac`, which starts empty. A replica's is that of its copy.
    pub fn url(&self) -> String {
        self.url_of("glac")
    }

    /// Of a new, empty database.
    pub fn fresh_url(&self) -> String {
        let name = format!("glac_{}", next_number());
        self.sql(&format!("CREATE DATABASE {name} OWNER glac STRATEGY file_copy"));
        self.url_of(&name)
    }

    /// Runs SQL in the database `glac` as the superuser, whatever the state of the network.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        output_of(self.client("psql").args(["-XAtq", "-d", "glac", "-c", sql])).trim().into()
    }

    /// Ends it as a crash would, with no checkpoint and nothing more sent to a replica.
    pub fn kill(&self) {
        // SIGKILL would leave its workers and its shared memory behind.
        self.order("QUIT");
    }

    /// Shuts it down in good order, which tells its clients so.
    pub fn stop(&self) {
        self.order("INT");
    }

    /// Starts it again, at the same address.
    pub fn restart(&self) {
        self.stop();
        self.order("run");
        eventually("PostgreSQL takes connections", || {
            let log = fs::read_to_string(self.dir.join("log")).unwrap_or_default();
            assert!(!log.contains("could not create any TCP/IP sockets"), "{log}");
            let state = fs::read_to_string(self.dir.join("data/postmaster.pid"));
            state.is_ok_and(|state| state.lines().last().is_some_and(|it| it.trim() == "ready"))
        });
    }

    /// A read-only copy on loopback, which follows this one by streaming.
    pub fn replica(&self) -> Self {
        Self::prepare(own_loopback_address()).follow(self)
    }

    /// The same in a namespace, from which this one's address must be reachable.
    pub fn replica_in(&self, namespace: &Namespace, address: &str) -> Self {
        namespace.run(|| Self::prepare(address.parse().unwrap())).follow(self)
    }

    /// Waits until this replica has all that `primary` has committed.
    #[track_caller]
    pub fn catch_up_with(&self, primary: &Self) {
        let end = primary.sql("SELECT pg_current_wal_lsn()");
        let has_it = format!("SELECT pg_last_wal_replay_lsn() >= '{end}'");
        eventually("the replica catches up", || self.sql(&has_it) == "t");
    }

    /// Makes this replica writable.
    #[track_caller]
    pub fn promote(&self) {
        assert_eq!(self.sql("SELECT pg_promote()"), "t");
    }

    /// Restarts it with TLS on offer, and gives the file of its self-signed certificate.
    pub fn offer_tls(&self) -> PathBuf {
        let request = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=postgres \
             -keyout data/server.key -out data/server.crt -addext basicConstraints=CA:FALSE \
             -addext subjectAltName=IP:{}",
            self.address.ip()
        );
        output_of(command(&self.dir, "openssl".as_ref()).args(request.split_whitespace()));
        self.sql("ALTER SYSTEM SET ssl = on");
        self.restart();
        self.dir.join("data/server.crt")
    }

    /// Makes the folder and its keeper, which stays in this thread's namespace.
    fn prepare(ip: IpAddr) -> Self {
        let address = TcpListener::bind((ip, 0)).unwrap().local_addr().unwrap();
        let dir = tempfile::Builder::new().prefix("glac-postgres-").tempdir().unwrap().keep();
        std::os::unix::fs::chown(&dir, owner(), owner()).unwrap();
        let mut keeper = command(&dir, "sh".as_ref());
        keeper.args(["-c", KEEP, "sh"]).arg(program("postgres")).args(["-D", "data", "-k"]);
        keeper.arg(&dir).args(["-h", &ip.to_string(), "-p", &address.port().to_string()]);
        keeper.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
        Self { keeper: keeper.spawn().unwrap().into(), dir, address }
    }

    fn initialise(self) -> Self {
        output_of(command(&self.dir, &program("initdb")).args(INITDB.split_whitespace()));
        fs::write(self.dir.join("data/postgresql.conf"), SETTINGS).unwrap();
        fs::write(self.dir.join("data/pg_hba.conf"), ACCESS).unwrap();
        self.restart();
        let role = format!("CREATE ROLE glac LOGIN PASSWORD '{}'", Self::PASSWORD);
        let database = "CREATE DATABASE glac OWNER glac STRATEGY file_copy";
        output_of(self.client("psql").args(["-X", "-c", &role, "-c", database]));
        self
    }

    fn follow(self, primary: &Self) -> Self {
        let mut backup = primary.client("pg_basebackup");
        backup.args(["--checkpoint=fast", "--no-sync", "--no-manifest", "--pgdata"]);
        output_of(backup.arg(self.dir.join("data")));
        let (host, port) = (primary.address.ip(), primary.address.port());
        let source = format!("primary_conninfo = 'host={host} port={port} user=postgres'\n");
        fs::write(self.dir.join("data/postgresql.conf"), [SETTINGS, &source].concat()).unwrap();
        output_of(command(&self.dir, "touch".as_ref()).arg("data/standby.signal"));
        self.restart();
        self
    }

    fn url_of(&self, database: &str) -> String {
        format!("postgres://glac:{}@{}/{database}", Self::PASSWORD, self.address)
    }

    /// One of PostgreSQL's programs, pointed at the socket in the folder.
    fn client(&self, name: &str) -> Command {
        let mut client = command(&self.dir, &program(name));
        client.args(["-U", "postgres", "-p", &self.address.port().to_string(), "-h"]);
        client.arg(&self.dir);
        client
    }

    fn order(&self, order: &str) {
        let mut keeper = self.keeper.lock().unwrap();
        writeln!(keeper.stdin.as_mut().unwrap(), "{order}").unwrap();
        BufReader::new(keeper.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // Waiting closes its input.
        let _ = self.keeper.get_mut().map(Child::wait);
    }
}

/// Of the newest version that is installed.
fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let folders = versions.map(|version| version.path().join("bin"));
    let newest = folders.filter(|folder| folder.join("postgres").exists()).max();
    newest.expect("scripts/test installs PostgreSQL").join(name)
}

fn command(dir: &Path, program: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(dir).env_clear().env("PATH", "/usr/bin:/bin");
    if let Some(owner) = owner() {
        command.uid(owner).gid(owner);
    }
    command
}

fn owner() -> Option<u32> {
    rustix::process::geteuid().is_root().then_some(NOBODY)
}

/// Nothing else uses it, so its port stays free while the server is down.
fn own_loopback_address() -> IpAddr {
    let [.., high, low] = std::process::id().to_be_bytes();
    Ipv4Addr::new(127, 3 + (next_number() % 250) as u8, high, low).into()
}

fn next_number() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
