//! One sandbox, through the control plane, its own host, a neighbour and a host in another region.

use glac_testkit::user::User;
use glac_testkit::{Exec, Method, SendRequest, Terminal, assert_has, json, noise};

use crate::shared::shared;
use crate::support::*;

#[test]
fn calls_files_output_and_terminals_work_at_every_entry_point() {
    let shared = shared();
    let (made, file) = (small(&shared.eu, json!({"name": "anywhere"})), noise(300_000));
    let stranger = shared.control().add_project();
    for entry in shared.entries() {
        let sandbox = made.through(entry);
        assert_eq!(entry.get("/v1/sandboxes/anywhere").expect(200)["id"], made.id);
        let ran = sandbox.run(json!({"command": "hostname; echo aside >&2; exit 7"}));
        let stdout = format!("{}\n", made.id);
        assert_has(&ran, json!({"stdout": stdout, "stderr": "aside\n", "exit_code": 7}));

        let path = format!("/by-{}", entry.name);
        sandbox.write(&path, file.clone()).expect(200);
        assert!(sandbox.read(&path) == file && made.read(&path) == file, "{}", entry.name);
        sandbox.file(Method::GET, "", "/absent").reply().expect_error(404, "not_found");

        let command = "echo first; read word; echo $word";
        let exec = sandbox.exec(json!({"command": command, "open_stdin": true}));
        let mut lines = exec.lines(0, true);
        assert_eq!(Exec::data(&lines.next().unwrap()), b"first\n");
        exec.feed("second\n", true).expect(200);
        assert_eq!(Vec::from_iter(lines.flat_map(|line| Exec::data(&line))), b"second\n");

        let command = "read word; echo got $word $(stty size); exit 5";
        let exec = sandbox.exec(json!({"command": command, "tty": {"cols": 132, "rows": 43}}));
        let mut terminal = Terminal::join(&exec, 0);
        terminal.press("keys\r");
        terminal.until("got keys 43 132");
        assert_eq!(terminal.end()["exit"]["exit_code"], 5);

        let look = || entry.anonymous(Method::GET, &format!("/v1/sandboxes/{}", made.id));
        look().bearer_auth("wrong").reply().expect_error(401, "unauthorized");
        look().bearer_auth(&stranger).reply().expect_error(404, "not_found");
    }
}

#[test]
fn links_and_their_websockets_work_at_every_entry_point_and_private_ones_need_a_key() {
    let shared = shared();
    let (sandbox, mut said) = (serving(shared.control(), json!({})), String::new());
    for (entry, count) in shared.entries().into_iter().zip(1..) {
        let greeting = link(entry, &sandbox, "/").reply().greeting();
        assert_eq!((&greeting.instance, greeting.count), (&sandbox.id, count));
        said += &entry.name;
        assert_eq!(say(&mut socket(entry, &sandbox), &entry.name), said);
    }

    sandbox.patch(json!({"public_ports": []})).expect(200);
    for entry in shared.entries() {
        link(entry, &sandbox, "/").reply().expect_error(401, "unauthorized");
        sandbox.sleep("paused");
        link(entry, &sandbox, "/").header("Glac-Token", entry.key()).reply().greeting();
    }
    let silent = small(shared.control(), json!({}));
    for entry in shared.entries() {
        link(entry, &silent, "/").reply().expect_error(502, "port_closed");
    }
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn ssh_works_at_every_entry_point_with_one_host_key() {
    let shared = shared();
    let user = User::of(shared.control()).with(of_small(json!({})));
    user.ok("ssh-keygen -q -t ed25519 -N '' -f key; ssh-keygen -q -t ed25519 -N '' -f unknown");
    let key = json!({"name": "traveller", "public_key": user.ok("cat key.pub")});
    shared.control().post("/v1/ssh-keys", key).expect(201);
    let ssh = "ssh -F none -p 2222 -o BatchMode=yes -o IdentitiesOnly=yes -o HostKeyAlias=cluster \
        -o StrictHostKeyChecking=accept-new -o UserKnownHostsFile=known";
    for ip in shared.entries().map(|entry| entry.ip) {
        let ended =
            user.run(&format!("echo input | {ssh} -i key $box@{ip} 'cat; hostname; exit 7'"));
        assert_eq!(ended.expect(7).stdout, format!("input\n{}\n", user.sandbox().id));
        user.fails(&format!("{ssh} -i unknown $box@{ip} true"), 255, "Permission denied");
    }
}
