//! `/run/sbx/awake`.

use glac_testkit::{Exec, Method, Sandbox, SendRequest, json};

use crate::support::*;

/// Passes its input to the socket, and what it reads to its output. It takes a hold at the first
/// notice if it has an argument.
const PROGRAM: &str = "import _socket, os, select, sys
s = _socket.socket(_socket.AF_UNIX)
s.connect('/run/sbx/awake')
while True:
    if 0 in select.select([0, s], [], [])[0]:
        s.send(os.read(0, 99))
    else:
        line = s.recv(99)
        if line.startswith(b'sleep') and sys.argv[1:]:
            s.send(sys.argv.pop().encode())
        os.write(1, line)";

fn holder<'a>(sandbox: &'a Sandbox, arguments: &[&str]) -> Exec<'a> {
    let command = [&["python3", "-S", "-c", PROGRAM], arguments].concat();
    let exec = sandbox.exec(json!({"command": command, "user": "user", "open_stdin": true}));
    tell(&exec, "?", "held 0");
    exec
}

#[track_caller]
fn tell(holder: &Exec, bytes: &str, answer: &str) {
    holder.feed(bytes.to_owned(), false).expect(200);
    until_said(holder, answer);
}

#[test]
fn a_hold_keeps_it_awake_until_its_program_goes_and_outlasts_a_sleep() {
    let sandbox = full(json!({"sleep_hold_max_ms": 900_000, "runtime": {"tmpfs": {"/run": ""}}}));
    let (first, second) = (holder(&sandbox, &[]), holder(&sandbox, &[]));
    tell(&first, "+ +\n", "held 2 2\n");
    tell(&second, "+", "held 1 3\n");
    leave(&sandbox);
    assert_kept_awake(&sandbox, "its guest holds it awake (3 holds)");

    sandbox.sleep("saved");
    tell(&second, "--", "held 0 2\nheld 0 2\n");
    until_awake_because(&sandbox, "its guest holds it awake (2 holds)");
    first.request(Method::POST, "/kill").json(&json!({"signal": "KILL"})).reply().expect(200);
    until_asleep(&sandbox);
}

#[test]
fn a_hold_cancels_a_notice_until_the_allowance_is_used_up() {
    let notice = 1000 * glac_testkit::slowness();
    let sandbox = full(json!({"sleep_hold_max_ms": 3 * notice, "sleep_notice_ms": notice}));
    let program = holder(&sandbox, &["+"]);
    leave(&sandbox);
    until_awake_because(&sandbox, "its guest holds it awake (1 hold)");
    until_asleep(&sandbox);
    assert_eq!(said(&program), format!("held 0 0\nsleep {notice}\nheld 1 1\nsleep {notice} cap\n"));

    sandbox.patch(json!({"sleep_hold_max_ms": 0, "sleep_notice_ms": null})).expect(200);
    tell(&program, "+", "held 2 2\n");
    until_asleep(&sandbox);
    assert!(said(&program).ends_with("held 2 2\n"));
}
