//! Terminals, over WebSocket.

use std::net::TcpStream;
use std::time::Instant;

use glac_testkit::{Exec, Method, PATIENCE, SendRequest, Value, json};
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{self, Message, WebSocket};

use crate::support::{assert_has, small};

struct Terminal {
    socket: WebSocket<TcpStream>,
    screen: Vec<u8>,
}

impl Terminal {
    fn join(exec: &Exec, offset: usize) -> Self {
        let (sandbox, server) = (&exec.sandbox.id, exec.sandbox.server);
        let path = format!("/v1/sandboxes/{sandbox}/exec/{}/tty?offset={offset}", exec.id);
        let mut request = format!("ws://{}{path}", server.address).into_client_request().unwrap();
        let key = format!("Bearer {}", server.key()).parse().unwrap();
        request.headers_mut().insert("Authorization", key);
        let stream = TcpStream::connect(&server.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self { socket: tungstenite::client(request, stream).unwrap().0, screen: Vec::new() }
    }

    fn press(&mut self, keys: &str) {
        self.socket.send(Message::binary(keys.to_owned())).unwrap();
    }

    fn control(&mut self, frame: Value) {
        self.socket.send(Message::text(frame.to_string())).unwrap();
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.screen).into_owned()
    }

    /// Reads one frame, and gives it unless it is output.
    #[track_caller]
    fn next(&mut self) -> Option<Message> {
        match self.socket.read() {
            Ok(Message::Binary(output)) => self.screen.extend_from_slice(&output),
            Ok(other) => return Some(other),
            Err(error) => panic!("{error}, after {:?}", self.text()),
        }
        None
    }

    #[track_caller]
    fn until(&mut self, text: &str) {
        // Pings keep a read from ever timing out.
        let deadline = Instant::now() + PATIENCE;
        while !self.text().contains(text) {
            assert!(Instant::now() < deadline, "no {text:?} in {:?}", self.text());
            self.next();
        }
    }

    /// The last text frame, after which the server closes.
    #[track_caller]
    fn end(&mut self) -> Value {
        loop {
            if let Some(Message::Text(last)) = self.next() {
                assert!(matches!(self.next(), Some(Message::Close(_))));
                return serde_json::from_str(&last).unwrap();
            }
        }
    }
}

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
    assert!(matches!(terminal.next(), Some(Message::Ping(_))));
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
