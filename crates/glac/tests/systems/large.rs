//! What takes too long to build for every run. `scripts/test-images` runs these.

use std::fs::File;

use glac_testkit::{Method, SendRequest, json};

use crate::support::{log_of, running, shared};

#[test]
#[ignore = "scripts/test-images builds its image"]
fn each_toolchain_of_the_default_image_builds_and_runs_a_program() {
    let sandbox = running(shared(), json!({"limits": {"memory_bytes": 2u64 << 30}}));
    assert_eq!(sandbox.get()["image"], "glac/default");
    assert_eq!(sandbox.sh("ss -Hltun; echo $PWD; su user -c 'sudo -n id -u'"), "/root\n0");
    for (line, expected) in [
        ("node -p 'process.version.slice(0, 4) + 6 * 7'", "v24.42"),
        ("npm init -y >/dev/null && npm pkg get version", "\"1.0.0\""),
        ("python -m venv --without-pip a && a/bin/python -V | cut -c-11", "Python 3.11"),
        ("pip list 2>/dev/null | grep -c '^pip '", "1"),
        ("uv venv -q b && b/bin/python -c 'print(6 * 7)'", "42"),
        ("echo 'package main; func main() { println(6 * 7) }' >m.go && go run m.go 2>&1", "42"),
        ("cargo new -q --vcs none c && cd c && cargo run -q --offline", "Hello, world!"),
        (
            "echo 'void main() { IO.println(Runtime.version().feature()); }' >M.java && java M.java",
            "25",
        ),
        ("mvn -v | grep -c 'Java version: 25'", "1"),
        (
            "echo 'select 6 * 7' | sqlite3 | jq . | rg 42 && rsync -V >/dev/null && dig +short one.test",
            "42\n203.0.113.1",
        ),
    ] {
        let ran = sandbox.exec(json!({"command": line}));
        glac_testkit::eventually(line, || ran.get()["status"] != "running");
        assert_eq!(String::from_utf8(ran.output()).unwrap().trim(), expected, "{line}");
    }
}

#[test]
#[ignore = "scripts/test-images downloads its packages"]
fn docker_builds_and_runs_a_container_under_systemd() {
    let server = shared();
    let packages = File::open(glac_testkit::installed("docker-packages.tar")).unwrap();
    let upload = server.request(Method::POST, "/v1/uploads").body(packages).reply().expect(201);
    let install =
        "cd archives; for deb in *.deb; do dpkg -s ${deb%%_*} >/dev/null 2>&1 && rm $deb; done
        dpkg --force-unsafe-io -i *.deb";
    let fields = json!({
        "init": "systemd", "limits": {"memory_bytes": 1 << 30},
        "steps": [{"workdir": "/debs"}, {"copy": {"upload": upload["digest"], "to": "."}}, {"run": install}],
    });
    let template = server.post("/v1/templates", fields).expect(201);
    let path = format!("/v1/templates/{}", template["id"].as_str().unwrap());
    while server.get(&path).expect(200)["status"] == "building" {
        std::thread::sleep(std::time::Duration::from_secs(1));
    }
    assert_eq!(server.get(&path).expect(200)["status"], "ready", "{}", log_of(server, &template));

    let machine = running(server, json!({"template": template["id"]}));
    let dockerfile = "FROM scratch\nCOPY lib /lib\nCOPY lib64 /lib64\nCOPY busybox /bin/sh\nCOPY busybox /bin/\nRUN echo built >/said\n";
    machine.write("/app/Dockerfile", dockerfile).expect(200);
    machine.sh("cd /app; cp /bin/busybox .; cp --parents $(ldd busybox | grep -o '/lib[^ ]*') .
        docker build -t app .");
    let said =
        machine.sh("docker run --rm app sh -c 'busybox cat /said; busybox nc 203.0.113.1 80'");
    assert_eq!(said, "built\n198.51.100.1");
}
