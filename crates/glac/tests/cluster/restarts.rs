//! Servers that end and come back within a lease.

use glac_testkit::{Cluster, Method, SendRequest, eventually, json, slowness};

use crate::probe::Probe;
use crate::shared::{shared, turn};
use crate::support::*;

#[test]
fn a_restart_of_the_control_plane_loses_and_fences_nothing() {
    let shared = shared();
    let (control, host) = (&shared.cluster.control, &shared.na[0]);
    let sandbox = shared.only_on(host, || serving(control, json!({"volumes": volume("steady")})));
    let waiter = sandbox.exec(json!({"command": "echo before; cat", "open_stdin": true}));
    let request = || link(host, &sandbox, "/");
    let answers = Probe::during(request, |probe| {
        control.kill_server();
        probe.until(200);
        control.start();
        control.until_active();
        shared.entries()[1..].iter().for_each(|host| until_heard_from(control, host));
        probe.until(200);
    });

    answers.iter().for_each(|answer| drop(answer.reply.greeting()));
    shared.entries()[1..].iter().for_each(|host| assert_eq!(control.host(host)["status"], "ready"));
    waiter.feed("after\n", true).expect(200);
    assert_eq!(waiter.output(), b"before\nafter\n");
    assert_never_moved(&sandbox);
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_restart_of_a_hosts_server_makes_its_sandboxes_unavailable_and_no_more() {
    let shared = shared();
    let (control, [host, other]) = (shared.control(), &shared.na);
    let drives = drive(control, "undisturbed", "sync");
    let sandbox = shared.only_on(host, || serving(control, json!({"drives": drives})));
    let (service, vmm) = (drawn(control, &sandbox), host.vmm_of(&sandbox.id).unwrap());

    host.kill_server();
    control.until_host(host, "unreachable");
    let requests = [
        sandbox.request(Method::GET, ""),
        sandbox.through(other).request(Method::POST, "/run").json(&json!({"command": "true"})),
        link(&shared.eu, &sandbox, "/"),
    ];
    std::thread::scope(|scope| {
        for request in requests {
            scope.spawn(|| assert_unavailable(&request.reply(), "node_unavailable"));
        }
    });
    assert!(!vmm.is_stopped());

    shared.cluster.join(host);
    assert_eq!((drawn(control, &sandbox), host.vmm_of(&sandbox.id)), (service, Some(vmm)));
    assert_never_moved(&sandbox);
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn of_two_control_planes_on_one_database_the_second_is_active_only_once_the_first_has_gone() {
    let _turn = turn();
    let mut cluster = Cluster::started(15 * slowness()).with_standby();
    let second = &mut cluster.standby.as_mut().unwrap().control;
    second.kill_server();
    second.set_option("--database-url", &cluster.database.url());
    second.start();
    let (first, second) = (&cluster.control, &cluster.standby.as_ref().unwrap().control);
    let host = cluster.host("h1", "na");
    import_image(first);
    let sandbox = serving(first, json!({}));
    assert_unavailable(&second.get("/v1/hosts"), "standby");

    let request = || link(&host, &sandbox, "/");
    let answers = Probe::during(request, |probe| {
        first.kill();
        second.until_active();
        until_heard_from(second, &host);
        probe.until(200);
    });
    answers.iter().for_each(|answer| drop(answer.reply.greeting()));
    eventually("calls at the host go to the second", || host.get("/v1/hosts").status == 200);

    first.start();
    assert_unavailable(&first.get("/v1/hosts"), "standby");
    assert_never_moved(&sandbox.through(second));
}
