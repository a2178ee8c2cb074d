//! The SDKs, each measured by a program of its own, and the code interpreter.

use std::path::{Path, PathBuf};
use std::process::Command;

use glac_testkit::{Value, json, output_of};
use glac_vmm::Vmm;

use crate::api::Api;
use crate::report::{self, Samples, target};

pub fn sdks(api: &Api, _: &Vmm) {
    let installed = PathBuf::from(std::env::var_os("GLAC_TEST_CLIENTS").unwrap());
    let python = || {
        let mut python = Command::new(installed.join("python/bin/python"));
        python.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../sdk/python/scripts/bench.py"));
        python
    };
    let (mut asynchronous, mut node) = (python(), Command::new("node"));
    asynchronous.args(["--copy-with", "async"]);
    node.arg(installed.join("node/bench/bench.js"));
    for (name, mut program) in
        [("Python", python()), ("Python, copying with asyncio", asynchronous), ("TypeScript", node)]
    {
        program.env("GLAC_API_URL", api.server.url()).env("GLAC_API_KEY", api.server.key());
        let figures: Value = serde_json::from_str(&output_of(&mut program)).unwrap();
        let [sdk, raw, up, down] = ["sdk_ms", "raw_ms", "upload_peak_mib", "download_peak_mib"]
            .map(|figure| figures[figure].as_f64().unwrap());
        println!("\n{name}: `true` takes {sdk:.2} ms at p50, and {raw:.2} ms by raw HTTP");
        target("added by the SDK", sdk - raw, 2.0, "ms");
        target("the whole client's peak memory, sending 1 GiB", up, 64.0, "MiB");
        target("the same, receiving it", down, 64.0, "MiB");
    }
}

pub fn code(api: &Api, _: &Vmm) {
    let (mut first, mut later) = (Samples::named("the first"), [Samples::named("the next five")]);
    for round in 0..=20 {
        let sandbox = api.create(json!({"image": "glac/code", "stop": {"grace_ms": 0}}));
        let run = || {
            let path = format!("/v1/sandboxes/{}/code", sandbox.id);
            let result = api.post(&path, json!({"code": "1+1"}));
            assert_eq!(result["results"][0]["data"]["text/plain"], "2");
        };
        first.time_if(round > 0, run);
        // Or the filling of the pool would slow the baseline.
        api.until_filled();
        (0..5).for_each(|_| later[0].time_if(round > 0, run));
    }
    report::table("`1+1` in a new glac/code from the pool", &first, &later);
    target("p50 against a later one", first.ratio_to(&later[0], 50), 3.0, "×");
}
