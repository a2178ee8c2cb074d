//! A delete wins against whatever else a sandbox is doing.

use std::thread;

use glac_testkit::leaks::{Baseline, Traces, delete_wholly};
use glac_testkit::{Sandbox, eventually, json};

use crate::support::*;

fn has_a_vmm(sandbox: &Sandbox) -> bool {
    sandbox.server.vmms().iter().any(|vmm| vmm.holds(&sandbox.id))
}

#[test]
fn a_delete_during_the_first_boot_spares_the_others_who_wait_for_it() {
    let server = empty_server();
    let baseline = Baseline::of(&server);
    import_small(&server);
    let first = server.sandbox(json!({"image": "small"}));
    eventually("the template boots", || !server.vmms().is_empty());
    let second = server.sandbox(json!({"image": "small"}));

    delete_wholly(first);
    assert_eq!(second.sh("echo ok"), "ok");

    delete_wholly(second);
    server.delete("/v1/images/small").expect(204);
    baseline.assert_returns();
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_delete_during_a_create_a_restart_or_a_boot_is_final() {
    let server = server();
    let baseline = Baseline::of(&server);

    for step in ["", "run", "run/vm/process", "record.json"] {
        let sandbox = server.sandbox(json!({"image": "small"}));
        let made = host_path(&server, "instances").join(&sandbox.id).join(step);
        eventually("the create reaches that step", || step.is_empty() || made.exists());
        delete_wholly(sandbox);
    }

    for (call, body) in [("/restart", json!({})), ("/run", json!({"command": "sleep 1000"}))] {
        let sandbox = small(&server);
        let (traces, first) = (Traces::of(&sandbox), sandbox.vmm());
        if call == "/run" {
            first.kill();
            eventually("it counts as stopped", || sandbox.get()["status"] == "sleeping");
        }
        thread::scope(|scope| {
            let caller = scope.spawn(|| sandbox.post(call, body));
            eventually("it boots", || !first.is_alive() && has_a_vmm(&sandbox));
            // Held still, it cannot finish booting first.
            sandbox.vmm().signal(libc::SIGSTOP);
            traces.delete();
            caller.join().unwrap().expect_error(404, "not_found");
        });
    }

    crash_and_serve(&server);
    assert_eq!(list(&server, "sandboxes").len(), 0);
    baseline.assert_returns();
}
