//! A command through E2B's API.

use glac_testkit::{Method, Value, json};
use glac_vmm::Vmm;

use crate::api::Api;
use crate::report::{self, Samples, target};

pub fn command(api: &Api, _: &Vmm) {
    let made = api.post("/v2/sandboxes", json!({"templateID": "glac/base", "timeout": 3600}));
    let [id, token] = ["sandboxID", "envdAccessToken"].map(|it| made[it].as_str().unwrap());
    let start =
        json!({"process": {"cmd": "/bin/bash", "args": ["-l", "-c", "true"]}, "stdin": false});
    let start = start.to_string().into_bytes();
    let frame = [&[0], &(start.len() as u32).to_be_bytes()[..], &start].concat();
    let translated = || {
        let request = api.anonymous(Method::POST, "/process.Process/Start").body(frame.clone());
        let request = request.header("E2b-Sandbox-Id", id).header("X-Access-Token", token);
        let answer = api.send(request.header("Connect-Timeout-Ms", "60000")).bytes().unwrap();
        assert!(String::from_utf8_lossy(&answer).contains(r#""exitCode":0"#), "{answer:?}");
    };
    let same = json!({"command": ["/bin/bash", "-l", "-c", "true"], "user": "user", "cwd": "~", "timeout_ms": 60_000});
    let native = || {
        let ran: Value = api.post(&format!("/v1/sandboxes/{id}/run"), same.clone());
        assert_eq!(ran["exit_code"], 0);
    };
    let [mut through, mut direct] = ["through E2B's API", "by Glac's own"].map(Samples::named);
    for round in 0..=200 {
        through.time_if(round > 0, translated);
        direct.time_if(round > 0, native);
    }
    let ratio = through.ratio_to(&direct, 50);
    report::table("`bash -l -c true`", &through, &[direct]);
    target("p50", ratio, 1.2, "×");
}
