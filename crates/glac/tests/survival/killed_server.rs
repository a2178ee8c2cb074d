//! SIGKILL of the server, in the middle of each kind of work.

use std::io::Write;
use std::thread;

use glac_testkit::leaks::{Baseline, Traces, delete_wholly};
use glac_testkit::{Exec, Method, Sandbox, SendRequest, eventually, json};
use reqwest::blocking::Body;

use crate::support::*;

#[test]
fn a_create_that_is_cut_short_at_any_step_is_finished_by_the_next_server() {
    let server = server();
    let baseline = Baseline::of(&server);
    for step in ["", "run", "run/vm/process", "record.json", "run/ready"] {
        let create = || {
            let request = server.request(Method::POST, "/v1/sandboxes");
            let request = request.header("Idempotency-Key", format!("until-{step}"));
            request.json(&json!({"image": "small"})).reply().expect(201)["id"].take()
        };
        let sandbox = Sandbox { server: &server, id: create().as_str().unwrap().into() };
        let made = host_path(&server, "instances").join(&sandbox.id).join(step);
        eventually("the create reaches that step", || step.is_empty() || made.exists());
        crash(&server);
        let traces = Traces::of(&sandbox);

        serve(&server);
        assert_eq!(create(), sandbox.id, "a retry made a second sandbox");
        assert_eq!(sandbox.sh("hostname"), sandbox.id);
        assert!(sandbox.vmm().is_alive());
        traces.delete();
    }
    baseline.assert_returns();
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_template_that_is_cut_short_is_built_again_and_the_first_attempt_leaves_nothing() {
    let server = empty_server();
    let baseline = Baseline::of(&server);
    import_small(&server);
    let sandbox = server.sandbox(json!({"image": "small"}));
    eventually("the template boots", || !server.vmms().is_empty());
    let (builder, template) = (server.vmms()[0], Traces::named(&server, "tpl-"));
    crash(&server);

    serve(&server);
    assert_eq!(sandbox.sh("echo ok"), "ok");
    assert!(!builder.is_alive());

    delete_wholly(sandbox);
    server.delete("/v1/images/small").expect(204);
    template.assert_go();
    baseline.assert_returns();
}

#[test]
fn a_command_runs_on_and_loses_none_of_its_output() {
    let server = server();
    let baseline = Baseline::of(&server);
    let sandbox = small(&server);
    mark(&sandbox);
    let vmm = sandbox.vmm();
    let count =
        "until [ -e /stop ]; do echo $((i += 1)); usleep 10000; done; echo $i >/last; exit 7";
    let counter = sandbox.exec(json!({"command": count}));
    let reader = sandbox.exec(json!({"command": "cat", "open_stdin": true}));

    for round in 0..3 {
        reader.feed(round.to_string(), false).expect(200);
        let before = counter.get()["output_bytes"].take();
        eventually("it counts on", || counter.get()["output_bytes"] != before);
        crash_and_serve(&server);
        assert_eq!(sandbox.get()["status"], "running");
    }

    sandbox.sh("touch /stop");
    assert_eq!(counter.wait().expect(200)["exit_code"], 7);
    assert_eq!(text_of(&counter), sandbox.sh("seq $(cat /last)") + "\n");
    reader.feed("3", true).expect(200);
    assert_eq!(text_of(&reader), "0123");
    assert_eq!(sandbox.vmm(), vmm);
    assert_carried_on(&sandbox);
    delete_wholly(sandbox);
    baseline.assert_returns();
}

#[test]
fn a_run_whose_answer_was_cut_off_is_joined_by_its_retry_and_not_run_twice() {
    let server = server();
    let sandbox = small(&server);
    let run = || {
        let line = "echo once >> /runs; until [ -e /stop ]; do usleep 50000; done; cat /runs";
        let request = sandbox.request(Method::POST, "/run").header("Idempotency-Key", "key");
        request.json(&json!({"command": line}))
    };
    thread::scope(|scope| {
        let first = scope.spawn(|| run().send());
        sandbox.until("test -s /runs");
        crash(&server);
        assert!(first.join().unwrap().is_err());
    });

    serve(&server);
    sandbox.sh("touch /stop");
    assert_eq!(run().reply().expect(200)["stdout"], "once\n");
}

#[test]
fn an_upload_that_is_cut_short_changes_nothing_and_holds_no_space() {
    const HOLDS_A_DRAFT: &str = "ls -l /proc/1/fd | grep ' /data/'";
    let server = server();
    let baseline = Baseline::of(&server);
    let sandbox = small(&server);
    sandbox.write("/data/file", "old").expect(200);

    thread::scope(|scope| {
        let (body, mut feed) = std::io::pipe().unwrap();
        let request = sandbox.file(Method::PUT, "", "/data/file").body(Body::sized(body, 8 * MIB));
        let upload = scope.spawn(|| request.send());
        feed.write_all(&vec![b'x'; 4 * MIB as usize]).unwrap();
        sandbox.until(HOLDS_A_DRAFT);
        crash(&server);
        drop(feed);
        assert!(upload.join().unwrap().is_err());
    });

    serve(&server);
    assert_eq!(sandbox.sh("ls -A /data; cat /data/file"), "file\nold");
    sandbox.until(&format!("! {HOLDS_A_DRAFT}"));
    sandbox.write("/data/file", "new").expect(200);
    assert_eq!(sandbox.read("/data/file"), b"new");
    delete_wholly(sandbox);
    baseline.assert_returns();
}

#[test]
fn a_delete_that_is_cut_short_is_finished_by_the_next_server() {
    let server = server();
    let baseline = Baseline::of(&server);
    let bystander = small(&server);
    mark(&bystander);
    let doomed = server.sandbox(json!({"image": "small", "stop": {"grace_ms": 600_000}}));
    doomed.sh("true");
    let (traces, vmm) = (Traces::of(&doomed), doomed.vmm());

    // A guest that stands still keeps the delete waiting for as long as the test needs.
    vmm.signal(libc::SIGSTOP);
    thread::scope(|scope| {
        let delete = scope.spawn(|| doomed.request(Method::DELETE, "").send());
        eventually("the delete begins", || doomed.request(Method::GET, "").reply().status == 404);
        crash(&server);
        assert!(delete.join().unwrap().is_err());
    });
    vmm.signal(libc::SIGCONT);
    assert!(!traces.remains().is_empty());

    serve(&server);
    doomed.request(Method::GET, "").reply().expect_error(404, "not_found");
    traces.assert_go();
    assert_carried_on(&bystander);
    delete_wholly(bystander);
    baseline.assert_returns();
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_restart_that_is_cut_short_is_finished_by_the_next_server() {
    let server = server();
    let sandbox = small(&server);
    mark(&sandbox);
    let vmm = sandbox.vmm();
    let stopping = host_path(&server, "instances").join(&sandbox.id).join("run/stopping");

    vmm.signal(libc::SIGSTOP);
    thread::scope(|scope| {
        let restart = scope.spawn(|| sandbox.request(Method::POST, "/restart").send());
        eventually("the restart begins", || stopping.exists());
        crash(&server);
        assert!(restart.join().unwrap().is_err());
    });
    vmm.signal(libc::SIGCONT);

    serve(&server);
    assert_booted_from_its_disk(&sandbox);
    sandbox.write("/mark", "its disk can be written").expect(200);
}

fn text_of(command: &Exec) -> String {
    String::from_utf8(command.output()).unwrap()
}
