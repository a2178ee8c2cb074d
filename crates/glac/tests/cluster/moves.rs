//! Leaving a host in good order.

use glac_testkit::{Method, assert_has, eventually, json};

use crate::probe::Probe;
use crate::shared::shared;
use crate::support::*;

#[test]
fn a_drain_keeps_processes_and_fails_no_call() {
    let shared = shared();
    let (control, [from, to]) = (shared.control(), &shared.na);
    let (busy, sleeper, rooted) = shared.only_on(from, || {
        let drives = drive(control, "drained", "async");
        let busy = serving(control, json!({"drives": drives}));
        (busy, small(control, json!({})), small(control, json!({"volumes": volume("rooted")})))
    });
    sleeper.sh(MARK);
    sleeper.sleep("saved");
    let waiter = busy.exec(json!({"command": "echo before; cat", "open_stdin": true}));

    let append = json!({"command": "echo >>/data/calls"});
    let call = || busy.request(Method::POST, "/run").json(&append);
    let mut requests = Vec::new();
    let calls = Probe::during(call, |calls| {
        let request = || link(from, &busy, "/");
        requests = Probe::during(request, |requests| {
            [calls, requests].iter().for_each(|probe| probe.until(200));
            assert_has(&control.drain(from), json!({"status": "draining", "sandboxes": 1}));
            [calls, requests].iter().for_each(|probe| probe.until(200));
        });
    });

    // Each has had its effect, and only once.
    calls.iter().for_each(|call| assert_eq!(call.reply.expect(200)["exit_code"], 0));
    assert_eq!(busy.sh("wc -l </data/calls"), calls.len().to_string());
    let mut counts = Vec::from_iter(requests.iter().map(|it| it.reply.greeting().count as usize));
    counts.sort();
    assert_eq!(counts, Vec::from_iter(1..=requests.len()));
    waiter.feed("after\n", true).expect(200);
    assert_eq!(waiter.output(), b"before\nafter\n");

    for sandbox in [&busy, &sleeper] {
        until_moved(sandbox, [from, to], json!({"reason": "drain", "with_processes": true}));
        eventually("its old VMM has gone", || from.vmm_of(&sandbox.id).is_none());
    }
    assert_eq!(sleeper.get()["status"], "sleeping");
    assert_eq!(sleeper.sh(MARKS), "memory disk");
    assert_has(&rooted.get(), json!({"host": from.name, "status": "running"}));
    assert_eq!(small(control, json!({})).get()["host"], to.name);
    control.readmit(from);
}

#[test]
fn a_host_that_shuts_down_gives_up_its_lease_loses_nothing_and_needs_no_readmission() {
    let shared = shared();
    let (control, [from, to]) = (shared.control(), &shared.na);
    let sandbox = shared.only_on(from, || serving(control, json!({})));
    let service = drawn(control, &sandbox);
    sandbox.sh("echo unflushed >/file");

    from.glac_host(&["shutdown"]);
    assert_eq!(control.host(from)["status"], "stopped");
    until_moved(&sandbox, [from, to], json!({"reason": "host_stopped", "with_processes": true}));
    assert_eq!((drawn(control, &sandbox), sandbox.sh("cat /file")), (service, "unflushed".into()));

    shared.cluster.join(from);
    assert_eq!(drawn(from, &sandbox), service);
    assert_eq!((sandbox.get()["host"].take(), from.vmm_of(&sandbox.id)), (json!(to.name), None));
}
