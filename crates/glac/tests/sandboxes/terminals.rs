//! Terminals, over WebSocket.

use glac_testkit::{Method, SendRequest, Terminal, Value, json};
use tokio_tungstenite::tungstenite::Message;

use crate::support::{assert_has, small};

fn on_terminal(mut fields: Value) -> Value {
    fields["tty"] = json!({"cols": 132, "rows": 43});
    fields
}

#[test]
fn a_terminal_has_its_size_and_type_from_the_start_and_its_exit_comes_last() {
    let sandbox = small();
    let command = "stty size </dev/tty; echo $TERM >&2; stat -c %U $(tty); exit 5";
    let exec = sandbox.exec(on_terminal(json!({"command": command, "user": "user"})));
    exec.wait().expect(200);
    let mut terminal = Terminal::join(&exec, 0);
    let exit = json!({"exit": {"exit_code": 5, "signal": null, "timed_out": false}});
    assert_eq!(terminal.end(), exit);
    assert_eq!(terminal.text(), "43 132\r\nxterm-256color\r\nuser\r\n");
}

#[test]
fn the_users_shell_takes_keys_a_new_size_and_ctrl_c() {
    let sandbox = small();
    let shell = sandbox.exec(on_terminal(json!({})));
    let mut terminal = Terminal::join(&shell, 0);
    terminal.control(json!({"resize": {"cols": 100, "rows": 30}}));
    terminal.press("stty size; /bin/sleep 600\r");
    terminal.until("30 100");
    sandbox.until("pidof sleep");
    terminal.press("\x03");
    sandbox.until("! pidof sleep");
    terminal.press("exit $?\r");
    assert_has(&terminal.end()["exit"], json!({"exit_code": 130, "signal": null}));
}

#[test]
fn a_terminal_outlives_its_socket_and_a_new_one_carries_on_from_a_position() {
    let sandbox = small();
    let command = "stty -echo; echo ready; read a; echo got $a; read b; echo $a $b; stty size";
    let exec = sandbox.exec(on_terminal(json!({"command": command})));
    let (mut first, mut watcher) = (Terminal::join(&exec, 0), Terminal::join(&exec, 0));
    first.until("ready\r\n");
    first.control(json!({"resize": {"cols": 100, "rows": 30}}));
    first.press("one\r");
    first.until("got one\r\n");
    let position = first.screen.len();
    drop(first);

    let mut second = Terminal::join(&exec, position);
    second.press("two\r");
    assert_eq!(second.end(), watcher.end());
    assert_eq!(second.text(), "one two\r\n30 100\r\n");
    assert_eq!(watcher.text(), "ready\r\ngot one\r\none two\r\n30 100\r\n");
}

#[test]
fn a_quiet_terminal_is_pinged_and_stays_open() {
    let sandbox = small();
    let exec = sandbox.exec(on_terminal(json!({"command": "read code; exit $code"})));
    let mut terminal = Terminal::join(&exec, 0);
    assert!(matches!(terminal.next_frame(), Some(Message::Ping(_))));
    terminal.press("7\r");
    assert_eq!(terminal.end()["exit"]["exit_code"], 7);
}

#[test]
fn a_bad_frame_ends_the_socket_but_not_the_command() {
    let sandbox = small();
    let exec = sandbox.exec(on_terminal(json!({"command": "cat"})));
    let mut terminal = Terminal::join(&exec, 0);
    terminal.control(json!({"resize": {"cols": 0, "rows": 1}}));
    assert_has(&terminal.end()["error"], json!({"code": "invalid_field", "field": "resize.cols"}));

    let mut terminal = Terminal::join(&exec, 0);
    terminal.press("\x04");
    assert_eq!(terminal.end()["exit"]["exit_code"], 0);
}

#[test]
fn a_command_without_a_terminal_has_no_socket() {
    let sandbox = small();
    let exec = sandbox.exec(json!({"command": "true"}));
    let refusal = exec.request(Method::GET, "/tty").reply().expect_error(400, "invalid_field");
    assert_eq!(refusal["field"], "exec");
}

#[test]
fn a_terminal_is_told_when_its_guest_stops() {
    let sandbox = small();
    let shell = sandbox.exec(on_terminal(json!({})));
    let mut terminal = Terminal::join(&shell, 0);
    terminal.press("reboot -f\r");
    assert_eq!(terminal.end()["error"]["code"], "command_lost");
}
