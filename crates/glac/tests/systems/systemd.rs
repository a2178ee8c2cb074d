//! A sandbox whose first process is systemd.

use glac_testkit::user::User;
use glac_testkit::{Sandbox, assert_has, eventually, json};

use crate::support::{assert_healthy, machine, running, shared, system, text};

/// Makes `repository.tar`, with one package, of a service that logs its start and its stop.
const REPOSITORY: &str = r#"mkdir -p package/{DEBIAN,lib/systemd/system} repository; cd package
printf '%s\n' 'Package: greeter' 'Version: 1' 'Architecture: all' 'Maintainer: nobody' \
    'Description: greets' >DEBIAN/control
printf '%s\n' '#!/bin/sh' 'systemctl enable --now greeter' >DEBIAN/postinst; chmod +x DEBIAN/postinst
printf '%s\n' '[Service]' 'Environment=UNIT=2' 'ExecStart=sh -c "echo hello $OWN$UNIT; exec sleep inf"' \
    'ExecStop=echo goodbye' '[Install]' 'WantedBy=multi-user.target' >lib/systemd/system/greeter.service
cd ../repository; dpkg-deb --build ../package greeter.deb
{ cat ../package/DEBIAN/control; echo Filename: greeter.deb; echo Size: $(stat -c %s greeter.deb)
  echo SHA256: $(sha256sum <greeter.deb | cut -c-64); } >Packages"#;

fn machine_ids(machine: &Sandbox) -> Vec<String> {
    let said = machine.sh("cat /etc/machine-id && ls /var/log/journal && dbus-uuidgen --get &&
        busctl call org.freedesktop.systemd1 / org.freedesktop.DBus.Peer GetMachineId");
    assert_eq!(said.lines().count(), 4, "{said}");
    let mut ids =
        Vec::from_iter(said.lines().map(|it| it.trim_start_matches("s ").replace('"', "")));
    ids.dedup();
    ids
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_package_installs_a_service_that_is_stopped_in_order_and_comes_back_with_its_journal() {
    let (machine, user) = (machine(), User::of(shared()));
    assert_has(&machine.get(), json!({"init": "systemd", "image": "glac/debian"}));
    user.ok(&format!("{REPOSITORY}; glac sandboxes cp -r ../repository {}:/srv", machine.id));
    machine.sh("echo 'deb [trusted=yes] file:/srv/repository /' >/etc/apt/sources.list
        apt-get update && apt-get install greeter");
    let story = "journalctl --sync; journalctl -u greeter -o cat | grep -E '^(hello|goodbye)'";
    assert_eq!(machine.sh(&format!("systemctl is-active greeter; {story}")), "active\nhello 2");

    // A unit of the image's own wins over a mask.
    let own = "[Service]\nExecStart=sleep inf\n[Install]\nWantedBy=multi-user.target\n";
    machine.write("/etc/systemd/system/systemd-timesyncd.service", own).expect(200);
    let id = machine.sh("systemctl enable systemd-timesyncd; cat /etc/machine-id");
    machine.patch(json!({"stop": {"grace_ms": 150_000}})).expect(200);
    machine.post("/restart", json!({})).expect(200);
    assert_healthy(&machine);
    assert_eq!(machine.sh(story), "hello 2\ngoodbye\nhello 2");
    assert_eq!(machine.sh("systemctl is-active systemd-timesyncd"), "active");
    assert_eq!(machine_ids(&machine), [id]);

    machine.post("/run", json!({"command": "reboot; sleep 999"})).expect_error(409, "command_lost");
    eventually("it has stopped", || machine.get()["sleep_tier"] == "disk");
}

#[test]
fn systemd_is_the_first_process_and_commands_are_in_the_agents_unit() {
    let machine = machine();
    assert_healthy(&machine);
    let said =
        machine.sh("cat /proc/1/comm; cut -d/ -f2 /proc/self/cgroup; echo $OWN $PWD $(hostname)");
    assert_eq!(said, format!("systemd\nglac-agent.service\n1 /root {}", machine.id));
    let masked = "systemd-networkd NetworkManager systemd-resolved systemd-timesyncd chrony \
        serial-getty@ttyS0 systemd-firstboot apt-daily.timer motd-news.timer fstrim.timer \
        dpkg-db-backup.timer";
    assert_eq!(
        machine.sh(&format!("systemctl show -P LoadState {masked} | grep . | uniq")),
        "masked"
    );
    machine.sh("! systemctl --user status && ! systemctl stop glac-agent");
    assert_eq!(
        machine.sh("ip link add br0 type bridge && bash -c 'cat </dev/tcp/203.0.113.1/80'"),
        "198.51.100.1"
    );
    let sudo = json!({"command": "sudo -n id -u", "user": "user"});
    assert_eq!(machine.run(sudo)["stdout"], "0\n");

    machine
        .post("/run", json!({"command": "poweroff; sleep 999"}))
        .expect_error(409, "command_lost");
    eventually("it has stopped", || machine.get()["sleep_tier"] == "disk");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_forks_journal_lands_under_its_own_machine_id() {
    let source = machine();
    source.sh("logger before; journalctl --sync");
    let theirs = machine_ids(&source);
    let id = text(&source.post("/fork", json!({})).expect(201)["sandboxes"][0]["id"]);
    let fork = Sandbox { server: shared(), id };
    let log = "logger after; journalctl --sync; journalctl -t root -o cat";
    assert_eq!(fork.sh(log), "before\nafter");
    let own = machine_ids(&fork);
    assert_eq!(machine_ids(&source), theirs);
    assert!(own.len() == 1 && theirs.len() == 1 && own != theirs, "{own:?} {theirs:?}");
    assert_eq!(fork.sh(&format!("journalctl -t root -o cat _MACHINE_ID={}", own[0])), "after");
    assert_eq!(fork.get()["init"], "systemd");
    assert_healthy(&fork);
    fork.sh("! journalctl | grep corrupt");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn each_machines_sshd_has_a_key_of_its_own_and_gives_a_user_a_session() {
    let (machines, user) = ([machine(), machine()], User::of(shared()));
    let (host, port) = shared().ssh_address.split_once(':').unwrap();
    user.write(
        "config",
        format!(
            "Host gate\nHostName {host}\nPort {port}\nHost *\nBatchMode yes\nLogLevel ERROR\n\
             IdentityFile key\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n"
        ),
    );
    user.ok("ssh-keygen -q -t ed25519 -N '' -f key; glac ssh-keys add key.pub");
    let keys = machines.each_ref().map(|machine| {
        user.ok(&format!("glac sandboxes cp key.pub {}:/root/.ssh/authorized_keys", machine.id));
        let line = "systemctl --user is-active default.target; cat /etc/ssh/*key.pub";
        let said =
            user.ok(&format!("ssh -F config -J {}@gate root@localhost '{line}'", machine.id));
        assert!(said.starts_with("active\nssh-ed25519 "), "{said}");
        said.split(' ').nth(1).unwrap().to_owned()
    });
    assert_ne!(keys[0], keys[1]);
    assert_eq!(machines[0].sh("sshd -T | grep ^passworda"), "passwordauthentication no");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn it_runs_one_command_and_what_cannot_have_systemd_is_told_why() {
    let (server, mut once) = (shared(), system());
    (once["command"], once["stop"]) = (json!("cat /proc/1/comm"), json!({"grace_ms": 0}));
    assert_eq!(server.post("/v1/run", once).expect(200)["stdout"], "systemd\n");

    let failed = server.sandbox(json!({"init": "systemd", "image": "small"})).settled();
    assert_has(&failed, json!({"status": "failed", "failure_code": "invalid_image"}));
    assert!(text(&failed["failure"]).contains("no systemd"), "{failed}");
    let create = |fields| server.post("/v1/sandboxes", fields);
    create(json!({"init": "systemd", "start": true})).expect_error(400, "invalid_start");
    assert_eq!(
        create(json!({"init": "runit"})).expect_error(400, "invalid_field")["field"],
        "init"
    );
    let unbuilt = create(json!({"image": "glac/ubuntu"})).expect_error(400, "invalid_image");
    assert!(text(&unbuilt["message"]).contains("`glac setup glac/ubuntu`"), "{unbuilt}");
    let plain = running(server, json!({"image": "small"}));
    assert_eq!(plain.get().get("init"), Some(&json!(null)));
    plain.patch(json!({"init": "systemd"})).expect_error(400, "invalid_field");
}
