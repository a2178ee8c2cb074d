//! Drives a real Glac server from tests, as a user would: by its program and by plain HTTP.
//!
//! It uses none of Glac's own types, so that a change to the API cannot go unnoticed by changing
//! both ends at once. Tests run as root, after `glac setup`.

#![allow(clippy::unwrap_used, reason = "test support fails by panicking")]

mod bucket;
mod cluster;
pub mod cramped;
mod cube;
mod http;
mod image;
pub mod leaks;
mod loss;
mod machine;
pub mod manual;
mod namespace;
pub mod outside;
mod postgres;
mod process;
mod registry;
mod releases;
mod s3;
mod sandbox;
mod server;
mod site;
mod stock;
mod stopwatch;
mod terminal;
pub mod user;
mod world;

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

pub use bucket::{Bucket, Weather};
pub use cluster::{Cluster, Node, Peer, Standby};
pub use cube::{Cube, Greeting};
pub use http::{Reply, SendRequest, all_pages, assert_has};
pub use image::TestImage;
pub use namespace::Namespace;
pub use postgres::Postgres;
pub use process::Process;
pub use registry::Registry;
pub use releases::Releases;
pub use reqwest::Method;
pub use sandbox::{Exec, Sandbox};
pub use serde_json::{Value, json};
pub use server::Server;
pub use site::Site;
pub use stopwatch::Stopwatch;
pub use terminal::Terminal;
pub use world::World;

/// Only a failing test waits this long.
pub fn patience() -> Duration {
    Duration::from_secs(160) + slowness() * Duration::from_secs(20)
}

/// How many times slower than usual this machine is said to be. Allowances for time grow by it.
pub fn slowness() -> u32 {
    std::env::var("GLAC_TEST_SLOWNESS").map_or(1, |factor| factor.parse().unwrap())
}

/// Waits for a condition.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + patience();
    while !holds() {
        assert!(Instant::now() < deadline, "it never happened that {what}");
        // Asking must not take the time that a slow machine needs for the work.
        std::thread::sleep(Duration::from_millis(20) * slowness());
    }
}

/// Runs a program on the host, which must succeed, and gives its output.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Something that `scripts/test` puts in Cargo's target folder.
pub fn installed(path: &str) -> PathBuf {
    std::env::current_exe().unwrap().ancestors().nth(3).unwrap().join(path)
}

/// Bytes that never repeat, the same each time.
pub fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    blake3::Hasher::new().finalize_xof().fill(&mut bytes);
    bytes
}
