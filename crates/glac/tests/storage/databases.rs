//! Real databases write to a drive while its host is lost.
//!
//! `GLAC_TEST_LOSSES` is how often, and `GLAC_TEST_SEED` picks the instants.

use std::io::{BufRead, BufReader};
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use glac_testkit::{Bucket, Exec, Method, Sandbox, Server, TestImage, Weather, eventually, json};

use crate::support::*;

const SET_UP: &str = "echo 'postgres:x:70:70::/:/bin/sh' >>/etc/passwd; chown 70 /data
    su postgres -c '/usr/lib/postgresql/15/bin/initdb -N --no-locale --wal-segsize=1 /data/pg' >/dev/null
    sqlite3 /data/lite 'PRAGMA journal_mode=WAL; CREATE TABLE t (n INTEGER PRIMARY KEY, pad)'; sync";

/// The lock is of a process that is gone. Syncing every file one by one would only take time.
const POSTGRES: &str = "rm -f /data/pg/postmaster.pid /tmp/.s.PGSQL*; exec su postgres -c \
    'exec /usr/lib/postgresql/15/bin/postgres -D /data/pg -h \"\" -k /tmp -B 256 -c max_wal_size=4MB \
     -c min_wal_size=2MB -c recovery_init_sync_method=syncfs -c autovacuum=off'";

const PSQL: &str = "/usr/lib/postgresql/15/bin/psql -qAt -h /tmp -U postgres -v ON_ERROR_STOP=1";
const SQLITE: &str = "sqlite3 -bail -cmd 'PRAGMA synchronous=FULL' /data/lite";

/// A database, and the last transaction that it is known to have acknowledged.
struct Database {
    client: &'static str,
    pad: &'static str,
    acknowledged: AtomicU64,
}

impl Database {
    /// How many rows it has, which must be those from 1 on.
    fn rows(&self, sandbox: &Sandbox) -> u64 {
        let counts = sandbox
            .sh(&format!("echo 'SELECT count(pad), coalesce(max(n), 0) FROM t' | {}", self.client));
        let (count, last) = counts.split_once('|').unwrap();
        assert_eq!(count, last, "{} has a gap", self.client);
        count.parse().unwrap()
    }

    /// Commits row after row, and prints each number once that has returned.
    fn write<'a>(&self, sandbox: &'a Sandbox, after: u64) -> Exec<'a> {
        self.acknowledged.store(after, Ordering::SeqCst);
        let statement = format!("INSERT INTO t VALUES (&, {}); SELECT &;", self.pad);
        let line =
            format!("seq {} 999999 | sed \"s/.*/{statement}/\" | {}", after + 1, self.client);
        sandbox.exec(json!({"command": line}))
    }

    /// Until the server is killed.
    fn listen(&self, writer: &Exec) {
        let output = writer.request(Method::GET, "/output?follow=true").send().unwrap();
        let lines = BufReader::new(output).lines().map_while(Result::ok);
        for line in lines.map_while(|line| serde_json::from_str(&line).ok()) {
            let numbers = Exec::data(&line).iter().filter(|byte| **byte == b'\n').count();
            self.acknowledged.fetch_add(numbers as u64, Ordering::SeqCst);
        }
    }
}

fn setting(name: &str, otherwise: u64) -> u64 {
    std::env::var(name).map_or(otherwise, |value| value.parse().unwrap())
}

fn lose_hosts(durability: &str, losses: u64) {
    let (bucket, server) = (Bucket::empty(), Server::unstarted("data"));
    bucket.give_to(&server);
    serve(&server);
    TestImage::services().import(&server, "services");
    let drive = Drive::new(&server, durability);
    let limits = json!({"memory_bytes": 256 * MIB});
    let fields = json!({"image": "services", "limits": limits, "drives": [drive.at("/data")], "sleep_after_seconds": null});
    let sandbox = running(server.sandbox(fields));
    sandbox.sh(SET_UP);
    let databases = [(PSQL, "repeat(md5(random()::text), 40)"), (SQLITE, "randomblob(1500)")]
        .map(|(client, pad)| Database { client, pad, acknowledged: 0.into() });

    let mut kept = [0; 2];
    for round in 0..=setting("GLAC_TEST_LOSSES", losses) {
        let postgres = sandbox.exec(json!({"command": POSTGRES}));
        eventually("PostgreSQL has recovered", || {
            assert_eq!(
                postgres.get()["status"],
                "running",
                "{}",
                String::from_utf8_lossy(&postgres.output())
            );
            thread::sleep(Duration::from_millis(300));
            // The file alone could be the lost host's, and a client alone would slow the recovery.
            let ready = format!("grep -q ready /data/pg/postmaster.pid && {PSQL} -c ''");
            sandbox.run(json!({"command": ready}))["exit_code"] == 0
        });
        if round == 0 {
            sandbox.sh(&format!("{PSQL} -c 'CREATE TABLE t (n int PRIMARY KEY, pad text)'; sync"));
            until_copied(&bucket, &sandbox, &drive);
        }
        assert_eq!(sandbox.sh(&format!("{SQLITE} 'PRAGMA integrity_check'")), "ok");
        for (database, kept) in databases.iter().zip(&mut kept) {
            let (rows, acknowledged) =
                (database.rows(&sandbox), database.acknowledged.load(Ordering::SeqCst));
            eprintln!("{durability}, loss {round}: {rows} rows of {acknowledged} acknowledged");
            assert!(rows >= if durability == "sync" { acknowledged } else { *kept });
            *kept = rows;
        }
        if round == setting("GLAC_TEST_LOSSES", losses) {
            return assert!(durability == "async" || kept > [0; 2]);
        }

        let seed = blake3::hash(format!("{} {round}", setting("GLAC_TEST_SEED", 1)).as_bytes());
        let [delay, wait, refusals, ..] = seed.as_bytes().map(u64::from);
        let writers = [0, 1].map(|n| databases[n].write(&sandbox, kept[n]));
        thread::scope(|scope| {
            for (database, writer) in databases.iter().zip(&writers) {
                scope.spawn(|| database.listen(writer));
            }
            let has_begun = |n: usize| databases[n].acknowledged.load(Ordering::SeqCst) > kept[n];
            eventually("both have written", || has_begun(0) && has_begun(1));
            let (delay, refusals) = (Duration::from_millis(delay / 16), refusals as u32 % 3);
            bucket.set_weather(Weather { delay, refusals, ..Weather::default() });
            thread::sleep(Duration::from_millis(wait * 8));
            server.lose_host();
        });
        bucket.set_weather(Weather::default());
        serve(&server);
        drive.fsck_a_fork();
    }
}

#[test]
fn a_sync_drive_keeps_every_acknowledged_transaction() {
    lose_hosts("sync", 2);
}

#[test]
fn an_async_drive_comes_back_in_a_consistent_earlier_state() {
    lose_hosts("async", 1);
}
