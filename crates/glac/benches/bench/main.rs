//! Measures Glac through its HTTP API and, in the same run, what it is compared with.
//!
//! `scripts/bench` runs this. Arguments choose among the [`PARTS`], each of which has a server of
//! its own. `docs/performance.md` gives the methods.

#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

mod api;
mod bare;
mod calls;
mod clients;
mod cluster;
mod container;
mod copies;
mod cubes;
mod density;
mod disks;
mod e2b;
mod links;
mod memory;
mod placement;
mod records;
mod report;
mod simulated;
mod sleep;
mod soak;
mod starts;
mod storage;
mod systems;

use std::path::PathBuf;

use clap::Parser;
use glac_testkit::Server;
use glac_vmm::{AccelChoice, Choice, Vmm, VmmChoice};

use crate::api::Api;

type Part = fn(&Api, &Vmm);

const POOLS: &[&str] = &[];
const NO_POOLS: &[&str] = &["--pool-size", "0"];

const PARTS: [(&str, Part, &[&str]); 34] = [
    ("command", calls::command, NO_POOLS),
    ("file", calls::file, NO_POOLS),
    ("stop", calls::stop, NO_POOLS),
    ("pool", starts::from_the_pool, POOLS),
    ("restore", starts::with_no_pool, NO_POOLS),
    ("burst", starts::burst, POOLS),
    ("crowd", starts::crowd, NO_POOLS),
    ("link", links::requests, NO_POOLS),
    ("sockets", links::sockets, NO_POOLS),
    ("snapshot", copies::snapshot, NO_POOLS),
    ("fork", copies::fork, NO_POOLS),
    ("wake", sleep::wake, NO_POOLS),
    ("wake-large", sleep::wake_large, NO_POOLS),
    ("timer", sleep::timer, NO_POOLS),
    ("sleepers", sleep::sleepers, NO_POOLS),
    ("watching", sleep::watching, NO_POOLS),
    ("idle", density::idle, NO_POOLS),
    ("service", density::service, NO_POOLS),
    ("systemd", systems::systemd, POOLS),
    ("rebuild", systems::rebuild, NO_POOLS),
    ("disk", disks::against_a_file, NO_POOLS),
    ("attach", storage::attach, NO_POOLS),
    ("checkpoint", storage::checkpoint, NO_POOLS),
    ("cube", cubes::requests, NO_POOLS),
    ("keys", cubes::keys, NO_POOLS),
    ("takeover", cluster::takeover, NO_POOLS),
    ("forwarding", cluster::forwarding, NO_POOLS),
    ("placement", placement::placement, NO_POOLS),
    ("sdks", clients::sdks, NO_POOLS),
    ("e2b", e2b::command, NO_POOLS),
    ("code", clients::code, POOLS),
    ("records", records::records, NO_POOLS),
    ("metering", records::metering, NO_POOLS),
    ("soak", soak::soak, POOLS),
];

#[derive(Parser)]
#[command(name = "scripts/bench", bin_name = "scripts/bench")]
struct Options {
    /// Default: all
    #[arg(value_parser = PARTS.map(|(name, ..)| name))]
    parts: Vec<String>,
    #[arg(long, value_parser = ["qemu", "firecracker"], default_value = "qemu")]
    vmm: String,
    #[arg(long, env = "GLAC_FIRECRACKER", value_name = "FILE")]
    firecracker: Option<PathBuf>,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    let Options { parts, vmm: name, firecracker, .. } = Options::parse();
    let vmm = if name == "qemu" { VmmChoice::Qemu } else { VmmChoice::Firecracker };
    let choice = Choice { vmm, accel: AccelChoice::Auto, firecracker };
    let vmm = Vmm::detect(&choice, bare::cache().firecracker().unwrap().as_deref());
    let vmm = vmm.unwrap_or_else(|error| panic!("{error:#}"));
    let cores = std::thread::available_parallelism().unwrap();
    println!("{}, {cores} cores; guests of 1 vCPU and 512 MiB", vmm.fingerprint());

    // Idle guests touch little of their memory, so a crowd of them fits a small machine.
    let mut common = vec!["--base-size", "1,512M", "--memory-capacity", "1024G", "--vmm", &name];
    if name == "firecracker" {
        common.extend(["--firecracker", vmm.program().to_str().unwrap()]);
    }
    for (name, part, settings) in PARTS {
        if parts.is_empty() || parts.iter().any(|chosen| chosen == name) {
            let server = Server::unstarted("data");
            server.start(&[&common, settings].concat());
            part(&Api::new(&server), &vmm);
        }
    }
}
