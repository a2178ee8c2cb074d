//! Measures Glac through its HTTP API and, in the same run, what it is compared with.
//!
//! `scripts/bench` runs this. Arguments choose among the [`PARTS`], each of which has a server of
//! its own. `docs/performance.md` gives the methods.

#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

mod api;
mod bare;
mod calls;
mod container;
mod copies;
mod density;
mod memory;
mod report;
mod starts;

use glac_testkit::Server;
use glac_vmm::{AccelChoice, Choice, Vmm, VmmChoice};

use crate::api::Api;

type Part = fn(&Api, &Vmm);

const POOLS: &[&str] = &[];
const NO_POOLS: &[&str] = &["--pool-size", "0"];

const PARTS: [(&str, Part, &[&str]); 9] = [
    ("command", calls::command, NO_POOLS),
    ("file", calls::file, NO_POOLS),
    ("pool", starts::from_the_pool, POOLS),
    ("restore", starts::with_no_pool, NO_POOLS),
    ("burst", starts::burst, POOLS),
    ("snapshot", copies::snapshot, NO_POOLS),
    ("fork", copies::fork, NO_POOLS),
    ("idle", density::idle, NO_POOLS),
    ("service", density::service, NO_POOLS),
];

fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let names = PARTS.map(|(name, ..)| name);
    for name in &chosen {
        assert!(names.contains(&name.as_str()), "{name:?} is not one of {}", names.join(", "));
    }

    let vmm = Vmm::detect(
        &Choice { vmm: VmmChoice::Qemu, accel: AccelChoice::Auto, firecracker: None },
        None,
    )
    .unwrap();
    let cores = std::thread::available_parallelism().unwrap();
    println!("{}, {cores} cores; guests of 1 vCPU and 512 MiB", vmm.fingerprint());
    for (name, part, settings) in PARTS {
        if chosen.is_empty() || chosen.iter().any(|chosen| chosen == name) {
            let server = Server::unstarted("data");
            server.start(&[&["--base-size", "1,512M"], settings].concat());
            part(&Api::new(&server), &vmm);
        }
    }
}
