//! The host memory that many sandboxes take.

use std::time::Duration;

use glac_testkit::{Sandbox, json};
use glac_vmm::Vmm;

use crate::api::Api;
use crate::bare;
use crate::memory::{self, MIB};
use crate::report::target;

const SETTLE: Duration = Duration::from_secs(10);

pub fn idle(api: &Api, vmm: &Vmm) {
    const COUNT: usize = 50;
    let sandboxes: Vec<_> = (0..COUNT).map(|_| api.started(json!({}))).collect();
    let bare = bare::prepare(vmm);
    let copies: Vec<_> = (0..5).map(|_| bare.started()).collect();
    std::thread::sleep(SETTLE);

    let servers = [&[api.server.pid()][..], &api.server.disk_server().map(|it| it.pid)].concat();
    let vmm = total(&vmms(&sandboxes), memory::private) / COUNT as f64;
    let share = total(&servers, memory::private) / COUNT as f64;
    let copies: Vec<_> = copies.iter().map(bare::Copy::pid).collect();
    let floor = total(&copies, memory::private) / copies.len() as f64;
    println!("\nPrivate host memory of an idle sandbox, with {COUNT} running");
    println!("  {:<36}{vmm:>7.1} MiB", "its VMM");
    println!("  {:<36}{share:>7.1} MiB", "its share of the two servers");
    println!("  {:<36}{floor:>7.1} MiB {:>6.2} ×", "bare VMM", (vmm + share) / floor);
    target("in all", vmm + share, 40.0, "MiB");
}

pub fn service(api: &Api, _: &Vmm) {
    const COUNT: usize = 100;
    let service = json!({"start_command": "python3 -m http.server 8000", "ready": {"port": 8000}});
    let served = |_| {
        let sandbox = api.create(service.clone());
        sandbox.sh("curl -sf http://localhost:8000/");
        sandbox
    };
    let sandboxes: Vec<_> = (0..COUNT).map(served).collect();
    std::thread::sleep(SETTLE);

    let vmms = vmms(&sandboxes);
    let (private, all) = (total(&vmms, memory::private), total(&vmms, memory::proportional));
    let of_guests = total(&vmms, memory::private_to_guest);
    // The same service with nothing to share: booted from its disk.
    sandboxes[0].post("/restart", json!({})).expect(200);
    sandboxes[0].sh("curl -sf http://localhost:8000/");
    let alone = total(&[sandboxes[0].vmm().pid], memory::private);

    let each = |total| total / COUNT as f64;
    println!("\nHost memory of {COUNT} copies of a Python web server that have served one request");
    println!("  {:<36}{:>7.1} MiB", "shared by all", all - private);
    println!("  {:<36}{:>7.1} MiB", "private to each", each(private));
    println!("  {:<36}{:>7.1} MiB", "  of which the guest's own pages", each(of_guests));
    println!("  {:<36}{alone:>7.1} MiB {:>6.2} ×", "one that was booted", each(all) / alone);
}

fn vmms(sandboxes: &[Sandbox]) -> Vec<u32> {
    sandboxes.iter().map(|sandbox| sandbox.vmm().pid).collect()
}

/// In MiB.
fn total(pids: &[u32], bytes: fn(u32) -> u64) -> f64 {
    pids.iter().copied().map(bytes).sum::<u64>() as f64 / MIB
}
