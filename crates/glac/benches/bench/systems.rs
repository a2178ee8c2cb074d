//! Sandboxes with systemd, and builds.

use std::fs;

use glac_testkit::{json, output_of};
use glac_vmm::Vmm;

use crate::api::Api;
use crate::report::{self, Samples, target};

const DOCKERFILE: &str = "FROM glac/base
WORKDIR /app
COPY . .
RUN python3 -m compileall -q .
RUN git init -q && git add . && tar czf /srv/app.tar.gz .
";

pub fn systemd(api: &Api, _: &Vmm) {
    let mut samples = ["with systemd", "without"].map(Samples::named);
    for round in 0..=20 {
        for (samples, init) in samples.iter_mut().zip([Some("systemd"), None]) {
            let fields = json!({"image": "glac/debian", "init": init, "stop": {"grace_ms": 0}});
            drop(samples.time_if(round > 0, || api.started(fields)));
            api.until_filled();
        }
    }
    report::table(
        "A new glac/debian and its first command, from the pool",
        &samples[0],
        &samples[1..],
    );
    target("p50 against a plain one", samples[0].ratio_to(&samples[1], 50), 2.0, "×");
}

pub fn rebuild(api: &Api, _: &Vmm) {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("Dockerfile"), DOCKERFILE).unwrap();
    for module in 0..200 {
        let code = format!("def f(x):\n    return x + {module}\n").repeat(20);
        fs::write(dir.path().join(format!("m{module}.py")), code).unwrap();
    }
    drop(api.started(json!({})));
    let build = |flags: &[&str]| {
        output_of(
            api.server.glac(&["templates", "build", "--name", "app"]).args(flags).arg(dir.path()),
        )
    };
    let (mut again, mut first) =
        (Samples::named("with nothing changed"), [Samples::named("with no cache")]);
    for _ in 0..3 {
        let id = first[0].time_if(true, || build(&["--no-cache"]));
        (0..5).for_each(|_| assert_eq!(again.time_if(true, || build(&[])), id));
    }
    report::table("`glac templates build` of 200 files and two RUNs", &again, &first);
    target("p50 against the first build", 100.0 * again.ratio_to(&first[0], 50), 5.0, "%");
}
