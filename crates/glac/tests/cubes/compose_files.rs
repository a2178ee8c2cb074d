//! Compose files as people write them, held against Docker's own Compose. No guest is started.

use std::path::PathBuf;
use std::process::Command;

use glac_testkit::{Value, assert_has, json, output_of};
use tempfile::TempDir;

const SHORT: &str = r#"
version: "3.8"
name: My_Shop
services:
  web:
    build: ./web
    entrypoint: node --title "my shop"
    command: server.js '' a\ b
    user: "1000"
    working_dir: /app
    environment: [MODE=live, PRICE=$$5, DEBUG=true, EMPTY=, URL=redis://cache:6379/0?a=b]
    ports: ["53:53/udp", "127.0.0.1:9229:9229", "8080:3000"]
    depends_on: [main_db]
    cpus: 1.5
    mem_limit: 1g
    scale: 2
  main_db:
    image: postgres:17
    ports: ["127.0.0.1:5432:5432"]
    volumes: ["data:/var/lib/data/"]
    healthcheck: {test: pg_isready -q, interval: 1m30s, timeout: 10s, retries: 2}
    ulimits: {nofile: 4096}
    sysctls: [net.core.somaxconn=1024]
    tmpfs: /run/db:size=1048576,mode=700
    dns: 192.0.2.1
    shm_size: 64m
    stop_signal: SIGINT
    stop_grace_period: 1m
  cache: {image: redis}
  mailer: {image: mailer}
volumes:
  data:
"#;

const LONG: &str = r#"
name: my_shop
services:
  web:
    build: {context: web, dockerfile: Dockerfile}
    entrypoint: [node, --title, my shop]
    command: [server.js, "", a b]
    user: "1000"
    working_dir: /app
    environment: {MODE: live, PRICE: $$5, DEBUG: true, EMPTY: "", URL: "redis://cache:6379/0?a=b", ABSENT: }
    ports:
      - {target: 53, published: 53, protocol: udp}
      - {target: 9229, published: "9229", host_ip: "::1"}
      - {target: 3000, published: 8080, host_ip: 0.0.0.0, protocol: tcp, mode: host}
    depends_on:
      main_db: {condition: service_healthy}
    deploy: {replicas: 2, resources: {limits: {cpus: "1.5", memory: 1024M}}}
  main_db:
    image: postgres:17
    expose: [5432/tcp]
    volumes:
      - {type: volume, source: data, target: /var/lib/data}
      - {type: tmpfs, target: /run/db, tmpfs: {size: 1m, mode: 0700}}
    healthcheck: {test: [CMD-SHELL, pg_isready -q], interval: 90s, timeout: 10000ms, retries: 2}
    ulimits: {nofile: {soft: 4096, hard: 4096}}
    sysctls: {net.core.somaxconn: 1024}
    dns: [192.0.2.1]
    shm_size: 67108864
    stop_signal: INT
    stop_grace_period: 60s
  cache: {image: redis, healthcheck: {disable: true}, privileged: false}
  mailer: {image: mailer, healthcheck: {test: [NONE]}}
  debugger: {image: gdb, profiles: [debug], privileged: true}
volumes:
  data: {name: my_shop_data, driver: local}
"#;

/// With anchors, variables, files of variables and a file that overrides.
const INDIRECT: [(&str, &str); 4] = [
    (
        "docker-compose.yml",
        r#"
name: ${PROJECT:?name it}
x-small: &small {image: redis, x-note: anything}
x-environment: &environment {MODE: test, DEBUG: "${NOTHING:+no}${NOTHING-x}${DEBUG+true}"}
services:
  web:
    <<: [{user: "${UID_OF_WEB:-${ABSENT:-1000}}"}, {user: root, working_dir: /app}]
    build: web
    entrypoint: >
      node --title
      "$TITLE"
    command: [replaced]
    env_file: [web.env, {path: absent.env, required: false}]
    environment: {<<: *environment, EMPTY: }
    ports: ["${PORT:-8080}:3000"]
    links: [main_db]
    cpus: ${CPUS}
    mem_limit: 1gb
    deploy: {replicas: "${REPLICAS-2}"}
  main_db:
    image: 'postgres:${VERSION}'
    expose: [5432]
    volumes: ["./replaced:/var/lib/data"]
    healthcheck: {test: [CMD, replaced], interval: 1.5m, timeout: 10s, retries: 2}
    ulimits: {nofile: 4096}
    sysctls: {net.core.somaxconn: 1}
    tmpfs: ["/run/db:size=1048576,mode=700"]
    shm_size: 64MB
    stop_signal: SIGINT
    stop_grace_period: 1m0s
  cache: *small
  mailer: {<<: *small, image: mailer}
"#,
    ),
    (
        "docker-compose.override.yml",
        r#"
services:
  web: {command: [server.js, "", a b], environment: [MODE=live], build: {args: [A=1]}}
  main_db:
    volumes: [{type: volume, source: data, target: /var/lib/data}]
    healthcheck: {test: pg_isready -q}
    sysctls: [net.core.somaxconn=1024]
    dns: 192.0.2.1
volumes: {data: {}}
"#,
    ),
    (
        ".env",
        "# settings\nPROJECT=my_shop\nexport VERSION=17 # newest\nWHOSE='my'\nTITLE=\"$WHOSE shop\"\n\
         NOTHING=\nDEBUG=\nEMPTY=\nCPUS: 1.5\n",
    ),
    ("web.env", "MODE=old\nPRICE='$5'\nURL=redis://${HOST:-cache}:6379/0?a=b\n"),
];

struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, impl AsRef<[u8]>)]) -> Self {
        let folder = tempfile::Builder::new().prefix("project").tempdir().unwrap();
        files
            .iter()
            .for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
        Self(folder)
    }

    fn of(file: &str) -> Self {
        Self::with(&[("compose.yaml", file)])
    }

    fn command(&self, program: impl Into<PathBuf>) -> Command {
        let mut command = Command::new(program.into());
        command.env_clear().env("HOME", self.0.path()).current_dir(&self.0);
        command
    }

    fn config(&self) -> Command {
        let mut glac = self.command(env!("CARGO_BIN_EXE_glac"));
        glac.args(["compose", "config"]);
        glac
    }

    /// What it says, which must end with this code.
    fn said(&self, code: i32) -> String {
        let output = self.config().output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(code), "{said}");
        said
    }

    /// The deployment, which must be the same for Docker's own rewriting of the project.
    #[track_caller]
    fn agreed(&self) -> Value {
        let rewritten = output_of(
            self.command(glac_testkit::installed("compose/bin/docker-compose")).arg("config"),
        );
        let [ours, theirs] = [self, &Self::of(&rewritten)].map(|it| deployment(&mut it.config()));
        assert_eq!(ours, theirs, "{rewritten}");
        ours
    }
}

fn deployment(config: &mut Command) -> Value {
    serde_json::from_str(&output_of(config)).unwrap()
}

#[test]
fn each_key_becomes_its_setting() {
    let deployment = Folder::of(SHORT).agreed();
    assert_eq!(deployment["name"], "my-shop");
    let [cache, mailer, db, web] = &deployment["apps"].as_array().unwrap()[..] else { panic!() };
    assert_has(
        web,
        json!({
            "name": "web", "image": "my-shop-web", "command": ["node", "--title", "my shop"],
            "args": ["server.js", "", "a b"], "user": "1000", "workdir": "/app", "port": 3000,
            "public": true, "depends_on": ["main-db"], "limits": {"vcpus": 2, "memory_bytes": 1 << 30},
            "env": {
                "MODE": "live", "PRICE": "$5", "DEBUG": "true", "EMPTY": "",
                "URL": "redis://cache:6379/0?a=b",
            },
        }),
    );
    assert_has(
        db,
        json!({
            "name": "main-db", "image": "postgres:17", "command": null, "port": 5432, "public": false,
            "drive": {"name": "my-shop-data", "path": "/var/lib/data"},
            "ready": {"command": "pg_isready -q", "timeout_ms": 200_000},
            "stop": {"signal": "SIGINT", "grace_ms": 60_000},
            "runtime": {
                "ulimits": {"nofile": {"soft": 4096, "hard": 4096}},
                "sysctls": {"net.core.somaxconn": "1024"}, "dns": ["192.0.2.1"],
                "tmpfs": {"/run/db": "size=1048576,mode=700"}, "shm_size_bytes": 64 << 20,
            },
        }),
    );
    let scale = [cache, mailer, web].map(|it| [&it["scale"]["min"], &it["scale"]["max"]]);
    assert_eq!(json!(scale), json!([[0, 1], [1, 1], [0, 2]]), "only the mailer is a worker");
}

#[test]
fn every_form_of_a_project_loads_alike() {
    let expected = Folder::of(SHORT).agreed();
    let on_windows = |(name, text): &(&'static str, &str)| {
        (*name, format!("\u{feff}{}", text.replace('\n', "\r\n")))
    };
    for files in [&[("compose.yml", SHORT)][..], &[("docker-compose.yaml", LONG)], &INDIRECT] {
        assert_eq!(Folder::with(files).agreed(), expected);
        assert_eq!(Folder::with(&Vec::from_iter(files.iter().map(on_windows))).agreed(), expected);
    }
}

#[test]
fn odd_words_and_values_mean_what_they_do_to_docker() {
    let file = r#"
services:
  a:
    image: a
    entrypoint: ""
    command: |-
      a "b\"\n" 'c\d' e#f g""h \; $$HOME 2>&1
    env_file: odd.env
    environment:
      {A: 1.10, B: 010, C: yes, D: True, E: 1e3, F: 0x1F, G: 22:22, H: 1_000, I: "$ $1", J: '${X:-{a}}b'}
    ports: ["3000-3001:4000-4001"]
  b: {image: b, command: [], ports: [80]}
"#;
    let odd = "P=1\nQ=${P}x$$y\nR='$P\\'s'\nS=\"\\$P $P\\n\"\nT=a#b #c\nU=\"two\nlines\"\nV = v\n";
    let app = &Folder::with(&[("compose.yaml", file), ("odd.env", odd)]).agreed()["apps"][0];
    assert_eq!(app["command"], json!(["a", "b\"\n", r"c\d", "e#f", "gh", ";", "$HOME"]));
    assert_has(&app["env"], json!({"C": "yes", "Q": "1x$y", "R": "$P's"}));
}

#[test]
fn files_are_chosen_and_merged_as_docker_does() {
    let base = "services: {a: {image: a, ports: ['80:80', '90:90'], volumes: ['old:/d/']}}\n---\n\
                volumes: {old: , new: }";
    let over = "services: {a: {ports: ['80:80'], volumes: ['new:/d'], env_file: [{path: raw.env, format: raw}]}}";
    let files =
        [("compose.yaml", base), ("docker-compose.override.yml", over), ("raw.env", "P='a$b'")];
    let app = &Folder::with(&files).agreed()["apps"][0];
    assert_has(app, json!({"port": 80, "env": {"P": "'a$b'"}}));
    assert!(app["drive"]["name"].as_str().unwrap().ends_with("-new"), "{app}");

    let chosen = [(".env", "COMPOSE_FILE=b.yml"), ("b.yml", "services: {b: {image: b}}")];
    assert_eq!(Folder::with(&[&files[..], &chosen].concat()).agreed()["apps"][0]["name"], "b");
}

#[test]
fn what_may_not_mean_what_its_writer_thinks_is_named_in_a_warning() {
    let file = "services:\n  celery: {image: a, command: celery worker, healthcheck: {retries: 9}}\n  \
                worker: {image: a, command: celery beat, x-glac: {public: }}";
    let folder = Folder::with(&[("compose.yaml", file), (".env", "A=1\nPASSWORD=pa$sword")]);
    let said = folder.said(0);
    for words in [
        "line 2 of",
        "services.celery: has no port and no other service names it",
        "services.celery.healthcheck: has no `test`",
        "services.worker: has no port, but another service names it",
    ] {
        assert!(said.contains(words) && !said.contains("sword"), "{words}: {said}");
    }
}

#[test]
fn flags_the_shell_and_x_glac_override_the_file() {
    let file = "services:\n  a:\n    image: a:$TAG\n    profiles: [p]\n    environment: [K=1, S=2]\n    \
                x-glac: {scale: {min: '${N}'}, env: {L: '3'}, secret_env: {S: s}, port: 80}";
    let folder = Folder::with(&[("other.yml", file), ("other.env", "TAG=file\nN=3")]);
    let flags = "-f other.yml -p Other --env-file other.env --profile p".split(' ');
    let deployment = deployment(folder.config().args(flags).env("TAG", "shell"));
    assert_eq!(deployment["name"], "other");
    let app = &deployment["apps"][0];
    assert_has(app, json!({"image": "a:shell", "port": 80, "public": false}));
    assert_eq!(
        [&app["env"], &app["secret_env"]],
        [&json!({"K": "1", "L": "3"}), &json!({"S": "s"})]
    );
    assert_has(&app["scale"], json!({"min": 3, "max": 3}));
    assert!(folder.said(1).contains("there is no compose.yaml"));
}

#[test]
fn a_key_that_changes_nothing_is_named_in_a_warning() {
    let file = "services: {a: {image: a$TAG, container_name: c, restart: always, labels: [l], \
                networks: [n], volumes: [/v], ports: ['80:80']}}\nnetworks: {n: }";
    let said = Folder::of(file).said(0);
    for key in "image container_name restart labels networks volumes[0] ports[0]".split(' ') {
        assert!(said.contains(&format!("warning: services.a.{key}: ")), "{key}: {said}");
    }
}

#[test]
fn a_key_that_cannot_be_honoured_is_refused_by_its_path() {
    for (keys, words) in [
        ("volumes: ['./src:/src']", ".volumes[0]: a bind mount"),
        (r"volumes: ['C:\src:/src']", ".volumes[0]: a bind mount"),
        ("volumes: [{type: bind, source: ., target: /s}]", ".volumes[0]: a bind mount"),
        ("volumes: ['v:/v', 'w:/w']", ".volumes[1]: a second named volume"),
        ("volumes: ['v:/v:ro']", ".volumes[0]: a read-only"),
        ("volumes: ['other:/o']", ".volumes[0]: \"other\" is not"),
        ("volumes: ['taken:/t']", " has that volume too"),
        ("volumes: ['v:/v'], scale: 2", ": cannot have both replicas"),
        ("privileged: true, network_mode: host", ".network_mode: is not supported"),
        ("privileged: true, network_mode: host", ".privileged: is not supported"),
        ("secrets: [s]", ".secrets: is not supported"),
        ("extends: b", ".extends: is not supported"),
        ("networks: {default: {aliases: [c]}}", ".networks.default.aliases: is not supported"),
        ("enviroment: [A=1]", ".enviroment: is misspelt"),
        ("environment: {A: [1]}", ".environment.A: must be a string"),
        ("env_file: absent.env", ".env_file: failed to open"),
        ("ports: ['127.0.0.1:80']", ".ports[0]: must be"),
        ("ports: [53/udp]", ".ports[0]: only TCP"),
        ("depends_on: [c]", ".depends_on[0]: \"c\" is not a service"),
        ("depends_on: {b: {condition: service_completed_successfully}}", ".depends_on.b.condition"),
        ("command: sh -c 'a", ".command: its ' is never closed"),
        ("user: '${WHO:?say who}'", ".user: the variable WHO needs a value: say who"),
        ("stop_grace_period: soon", ".stop_grace_period: must be a duration"),
        ("stop_grace_period: 1h", ": `stop_grace_period`"),
        ("x-glac: {scale: {mni: 1}}", ".x-glac: `scale.mni`"),
    ] {
        let file = format!(
            "services: {{a: {{image: a, {keys}}}, b: {{image: b, volumes: ['taken:/t']}}}}\n\
             volumes: {{v: , w: , taken: }}"
        );
        let said = Folder::of(&file).said(1);
        assert!(said.contains(&format!("services.a{words}")), "{keys}: {said}");
    }
    for (file, words) in [
        ("", "must be a mapping"),
        ("services:\n  a: [\n", "line "),
        ("services: {a: {image: a, ports: !reset []}}", "reset"),
        ("services: {a: {image: a, environment: {SHA: 123e456}}}", "in quotes"),
        ("services: {a: {image: a}}\nvolumes: {a_b: , a-b: }", "its drive and that of"),
        ("services: {a: }", "services.a: needs `image` or `build`"),
        ("services: {a_b: {image: a}, a-b: {image: a}}", "would both be a-b"),
        ("services: {a: {image: a, links: [b]}, b: {image: b, links: [a]}}", "in a circle"),
    ] {
        let said = Folder::of(file).said(1);
        assert!(said.contains(words), "{file}: {said}");
    }
}
