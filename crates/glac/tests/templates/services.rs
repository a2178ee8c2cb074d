//! A service in the life of its sandbox.

use glac_testkit::{Exec, Method, Sandbox, SendRequest, Value, eventually, json};

use crate::support::*;

/// A service that says who it is, makes a token, and prints what is put in `/tmp/say`.
fn web_fields() -> Value {
    let line = format!(
        "id -u; hostname >&2; head -c 16 /dev/urandom | md5sum >> /tmp/token; mkfifo /tmp/say
         while :; do cat /tmp/say; done & {HTTPD}"
    );
    small(json!({"start_command": line, "ready": {"port": 8000}}))
}

fn web() -> Sandbox<'static> {
    shared().sandbox(web_fields())
}

#[track_caller]
fn commands(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.request(Method::GET, "/exec").reply().expect(200)["execs"].as_array().unwrap().clone()
}

#[test]
fn a_service_is_started_once_and_serves_before_the_first_call_of_every_copy() {
    let fetch = "wget -qO- 127.0.0.1:8000/token";
    let [first, second] = [web(), web()];
    let token = first.sh(fetch);
    assert_eq!(token.lines().count(), 1);
    assert_eq!(second.sh(fetch), token);

    let unrelated = json!({"name": "other-web", "metadata": {"a": "b"}, "stop": {"grace_ms": 0}});
    assert_eq!(shared().sandbox(with(web_fields(), unrelated)).sh(fetch), token);
    let once = shared().post("/v1/run", with(web_fields(), json!({"command": fetch}))).expect(200);
    assert_eq!(once["stdout"], token + "\n");
}

#[test]
fn a_service_runs_as_root_under_a_stand_in_hostname_that_each_copy_replaces() {
    let sandbox = web();
    let said = output(&service(&sandbox));
    let mut lines: Vec<_> = said.lines().collect();
    lines.sort();
    assert!(matches!(lines[..], ["0", name] if name != sandbox.id), "{said}");
    assert_eq!(sandbox.sh("hostname; cat /etc/hostname"), format!("{0}\n{0}", sandbox.id));
}

#[test]
fn a_service_is_listed_and_read_as_a_command_and_each_copy_has_its_own_output() {
    let [sandbox, other] = [web(), web()];
    let listed = commands(&sandbox);
    assert_eq!(listed.len(), 1);
    let command = web_fields()["start_command"].take();
    assert_has(&listed[0], json!({"service": true, "status": "running", "command": command}));
    assert_has(&sandbox.get(), json!({"start_command": command, "ready": {"port": 8000}}));
    assert_eq!(service(&sandbox).get()["id"], listed[0]["id"]);

    let at_first = output(&service(&sandbox));
    let mut followed = service(&sandbox).lines(at_first.len() as u64, true);
    sandbox.sh("echo later > /tmp/say");
    assert_eq!(
        followed.find_map(|it| Some(Exec::data(&it)).filter(|it| !it.is_empty())).unwrap(),
        b"later\n"
    );
    let by_id = Exec { sandbox: &sandbox, id: listed[0]["id"].as_str().unwrap().into() };
    assert_eq!(output(&by_id), format!("{at_first}later\n"));
    assert_eq!(output(&service(&other)), at_first);
    assert_eq!(sandbox.exec(json!({"command": ":"})).get()["service"], false);
}

#[test]
fn a_service_that_ends_later_is_a_command_that_has_ended_and_the_sandbox_runs_on() {
    let sandbox = web();
    let kill = service(&sandbox).request(Method::POST, "/kill").json(&json!({"signal": "KILL"}));
    kill.reply().expect(200);
    assert_has(&service(&sandbox).wait().expect(200), json!({"status": "exited", "signal": 9}));
    sandbox.sh("! wget -qO- 127.0.0.1:8000/token");
    assert_has(&sandbox.get(), json!({"status": "running", "failure": null}));
    web().sh("wget -qO- 127.0.0.1:8000/token");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_service_starts_at_every_boot_from_disk_with_the_variables_and_secrets_of_that_time() {
    set_secret(shared(), "boots", "one");
    let line = format!(
        "echo $PLAIN $SECRET $(hostname) $(ulimit -n) | tee -a /tmp/starts
         test $PLAIN != bad || exit 7; sleep 2; {HTTPD}"
    );
    let sandbox = shared().sandbox(small(json!({
        "start_command": line, "ready": {"port": 8000}, "stop": {"grace_ms": 0},
        "env": {"PLAIN": "a"}, "secret_env": {"SECRET": "boots"},
        "hostname": "web", "runtime": {"ulimits": {"nofile": 999}},
    })));
    let starts = || sandbox.sh("sync; wget -qO- 127.0.0.1:8000/starts");
    let set_plain = |value: &str| {
        let patch = sandbox.request(Method::PATCH, "").json(&json!({"env": {"PLAIN": value}}));
        patch.reply().expect(200);
    };
    assert_eq!(starts(), "a one web 999");

    set_plain("b");
    set_secret(shared(), "boots", "two");
    sandbox.vmm().kill();
    eventually("its loss is seen", || service(&sandbox).get()["status"] == "lost");
    assert_eq!(starts(), "a one web 999\nb two web 999");
    assert_eq!(output(&service(&sandbox)), "b two web 999\n");
    let runs = commands(&sandbox).into_iter().filter(|command| command["service"] == true);
    assert_eq!(runs.map(|run| run["status"].clone()).collect::<Vec<_>>(), ["lost", "running"]);

    set_plain("bad");
    sandbox.post("/restart", json!({})).expect_error(409, "sandbox_failed");
    let failure = failure(&sandbox.get(), "start_failed");
    assert!(failure.contains("exited with 7") && failure.ends_with("bad two web 999"), "{failure}");

    set_plain("c");
    assert_has(&sandbox.post("/restart", json!({})).expect(200), json!({"status": "running"}));
    let starts = starts();
    assert!(starts.starts_with("a one") && starts.ends_with("c two web 999"), "{starts}");
}
