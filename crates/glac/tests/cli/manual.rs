//! The help, the completions and the manual, held against the program.

use std::fs;

use glac_testkit::manual::{blocks, examples, page};
use glac_testkit::user::{User, tiny_image};
use glac_testkit::{Registry, Server, TestImage};

/// Every command below `command` that has none of its own, with the flags that its help shows.
fn commands(user: &User, command: &str) -> Vec<(String, Vec<String>)> {
    let help = user.ok(&format!("{command} -h"));
    let Some((_, list)) = help.split_once("\nCommands:\n") else {
        let options = help.lines().map(str::trim_start).filter(|line| line.starts_with('-'));
        let flags = options.flat_map(|line| flags(line.split("  ").next().unwrap()));
        return vec![(command.into(), flags.filter(|flag| flag != "--help").collect())];
    };
    let lines = list.lines().take_while(|line| !line.is_empty());
    let names = lines.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let names = names.filter(|name| !["", "help"].contains(name));
    names.flat_map(|name| commands(user, &format!("{command} {name}"))).collect()
}

fn flags(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| !c.is_ascii_lowercase() && c != '-');
    words.filter(|word| word.starts_with("--") && !word.ends_with('-')).map(String::from)
}

#[test]
fn the_manual_has_every_command_and_flag_and_no_other_flag() {
    let all = commands(&User::new(), "glac");
    assert!(all.iter().any(|(command, flags)| command == "glac run" && flags.len() > 20));
    let (cli, configuration) = (page("docs/cli.md"), page("docs/configuration.md"));
    let mut missing = Vec::new();
    for (command, its_flags) in &all {
        let is_the_servers = its_flags.contains(&"--config".into());
        let written: Vec<_> = flags(if is_the_servers { &configuration } else { &cli }).collect();
        missing.extend((!cli.contains(command)).then(|| command.clone()));
        let unwritten = its_flags.iter().filter(|flag| !written.contains(flag));
        missing.extend(unwritten.map(|flag| format!("{command} {flag}")));
    }
    assert_eq!(missing, [""; 0]);

    let exists = |flag: &String| flag == "--help" || all.iter().any(|(_, its)| its.contains(flag));
    let invented: Vec<_> = flags(&(cli + &configuration)).filter(|flag| !exists(flag)).collect();
    assert_eq!(invented, [""; 0]);
}

#[test]
fn help_is_a_result_and_a_usage_error_is_not() {
    let user = User::new();
    assert_eq!(user.ok("glac --version"), concat!("glac ", env!("CARGO_PKG_VERSION")));
    assert!(user.ok("glac run --help").contains("Usage: glac run"));
    user.fails("glac", 2, "Usage:");
    user.fails("glac sandboxes craete", 2, "create");
    user.fails("glac sandboxes shell", 125, "<SANDBOX>");
}

#[test]
fn completions_complete() {
    let user = User::new();
    let script = "source <(glac completions bash)
        COMP_WORDS=(glac sandboxes cr) COMP_CWORD=2; _glac glac cr sandboxes; echo ${COMPREPLY[@]}";
    assert_eq!(user.ok(script), "create");
    for shell in ["zsh", "fish"] {
        assert!(user.ok(&format!("glac completions {shell}")).contains("image-pull-secret"));
    }
}

#[test]
fn a_reader_that_has_gone_is_no_error_to_report() {
    let user = User::new();
    for words in ["completions bash", "doctor", "setup", "sandboxes list"] {
        let line = format!("exec 3> >(:); wait $!; glac {words} >&3");
        assert_eq!(user.run(&line).expect(141).stderr, "", "{words}");
    }
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn the_examples_work() {
    let server = Server::started();
    let user = User::of(&server);
    let image = tiny_image();
    fs::copy(image.archive("docker-archive"), user.home.path().join("saved.tar")).unwrap();
    user.ok("mkdir site src; touch site/a site/b src/main.c notes.txt");
    let run = |example: &str| {
        let stand_ins =
            "pg_dump() { echo dump; }; docker() { cp saved.tar $4; }; sudo() { \"$@\"; }";
        let data_dir = server.data_dir.to_str().unwrap();
        let example = example.replace("/var/lib/glac", data_dir);
        // Nothing may be pulled from outside.
        let mut named = example.split("--image ").skip(1);
        assert!(named.all(|rest| rest.starts_with("glac/base") || rest == "app\n"));
        user.ok(&format!("{stand_ins}\n{example}"))
    };

    let [tour, commands, copies] = &examples("docs/cli.md")[..] else { panic!("a new example") };
    let shown = run(tour);
    assert!(shown.starts_with("42\n") && shown.contains("\n2\n"), "{shown}");
    user.ok("glac sandboxes create --name web
        glac sandboxes exec web 'mkdir /srv/out; echo log >/var/log/app.log'
        glac sandboxes exec web 'printf \"#!/bin/sh\\necho served\" >server; chmod +x server'");
    assert!(run(commands).contains("./server"));
    assert_eq!(run(copies), "log");
    user.ok("glac sandboxes delete web");

    assert!(run(&examples("docs/api.md")[0]).contains(r#""stdout":"42\n""#));
    assert!(run(examples("docs/images.md").last().unwrap()).contains("sbx-"));
    user.ok("glac sandboxes delete $(glac sandboxes list -q)");

    let [service, named, copies] = &examples("docs/templates.md")[..] else {
        panic!("a new example")
    };
    assert!(run(service).starts_with("sbx-"));
    assert!(run(named).starts_with("tpl-"));
    // Two copies show as much as ten, which would starve the tests that run meanwhile.
    assert_eq!(run(&copies.replace("--count 10", "--count 2")).matches("sbx-").count(), 3);
    user.ok("for id in $(glac sandboxes list -q); do
            glac sandboxes exec $id 'grep -q :1F40 /proc/net/tcp*'
        done
        glac sandboxes delete $(glac sandboxes list -q); glac templates delete site");

    let shown = run(&examples("README.md")[0]);
    assert!(shown.starts_with("Python 3") && shown.ends_with("4 saved sandboxes."), "{shown}");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn the_networks_examples_work() {
    let server = Server::unstarted("data");
    // The names in the rules are not to be looked up outside.
    server.start(&["--resolver", &server.address]);
    let user = User::of(&server);
    let (host, port) = server.ssh_address.split_once(':').unwrap();
    user.ok("mkdir .ssh; ssh-keygen -q -t ed25519 -N '' -f .ssh/id_ed25519; touch notes.txt");
    let options = format!(
        "-F none -o HostName={host} -i .ssh/id_ed25519 -o UserKnownHostsFile=known \
         -o StrictHostKeyChecking=accept-new"
    );
    let stand_ins = format!(
        r#"curl() {{ command curl -sf --connect-to ::{} "$@"; }}
        ssh() {{ command ssh {options} "$@"; }}; scp() {{ command scp {options} "$@"; }}"#,
        server.address
    );
    let run = |example: &str| user.ok(&format!("{stand_ins}\n{}", example.replace("2222", port)));

    let [links, token, egress, ssh] = &examples("docs/network.md")[..] else {
        panic!("a new example")
    };
    assert_eq!(run(links).matches("<h1>Directory listing").count(), 2);
    assert!(run(token).starts_with("glt1."));
    run(egress);
    assert!(user.ok("glac sandboxes get web").contains("*.example.com:443"));
    assert!(run(ssh).ends_with("\nLinux"));
    user.ok("glac sandboxes exec web test -f /srv/notes.txt");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn the_examples_of_sleep_projects_images_and_backups_work() {
    let server = Server::unstarted("data").stocked();
    server.start(&["--base-size", "1,128M", "--pool-size", "0"]);
    let user = User::of(&server);
    let sleep = examples("docs/sleep.md").concat().replace("--name db", "--name db --image small");
    assert!(user.ok(&sleep).contains("sleep_after_seconds"));
    assert_eq!(user.json("glac sandboxes get db --json")["sleep_tier"], "saved");

    let [tenants, usage, events] = &examples("docs/projects.md")[..] else {
        panic!("a new example")
    };
    assert!(user.ok(&format!("{tenants}{usage}")).contains("glac_"));
    user.start(&format!("exec {}", events.replace("web", "db"))).shows("sandbox.slept");

    let (open, private) = (Registry::open(), Registry::start(Some("me:secret"), ""));
    let image = TestImage::busybox();
    open.push(&image, "python:3.13-slim");
    private.push(&image, "team/app:1.2");
    let pulls = blocks("docs/images.md", "sh")[..2].concat();
    let pulls = pulls.replace("python:", &open.reference("python:"));
    let pulls = pulls.replace("registry.example.com", &private.address);
    let shown = user.ok(&format!("glac secrets set registry me:secret\n{pulls}"));
    assert_eq!(shown.matches("sbx-").count(), 2, "{shown}");

    let [backup] = &examples("docs/operating.md")[..] else { panic!("a new example") };
    let elsewhere = "GLAC_DATA_DIR=other glac host restore";
    user.ok(&backup.replace("/mnt/backups/", "").replace("glac host restore", elsewhere));
    assert_eq!(user.ok("cat other/admin.key"), server.key());
}
