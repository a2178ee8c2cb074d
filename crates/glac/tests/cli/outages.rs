//! Staying with a command while the server is killed and started again.

use glac_testkit::{Method, SendRequest, Server, json};

use glac_testkit::user::User;

#[test]
fn input_output_and_terminals_carry_on_across_restarts_with_each_byte_once() {
    let server = Server::unstarted("data").stocked();
    server.start(&[]);
    let user =
        User::of(&server).with(json!({"image": "small", "limits": {"memory_bytes": 128 << 20}}));
    let mut shell = user.start_on_terminal("glac sandboxes shell $box");
    shell.shows("# ");

    // Each pause falls in the middle of a call, of which the command has had only a part.
    let pausing = "for n in 1 2 3; do
        dd bs=100000 count=7 iflag=fullblock 2>/dev/null; touch /paused-$n
        until [ -e /go-$n ]; do sleep 0.1; done
    done; cat";
    let exec = user.start(&format!(
        "seq 600000 >input
        glac sandboxes exec $box --stdin first -i '{pausing}' <input >output"
    ));
    for n in 1..=3 {
        user.sandbox().until(&format!("[ -e /paused-{n} ]"));
        server.kill_and_restart();
        user.sandbox().sh(&format!("touch /go-{n}"));
    }
    assert_eq!(exec.end().expect(0).stderr, "");
    user.ok("{ printf first; cat input; } | cmp - output");

    // A key that is typed before the shell has been joined again could be lost.
    user.sandbox().sh("echo back >/dev/pts/0");
    shell.shows("back");
    shell.types("exit 9\r");
    assert_eq!(shell.end().expect(9).stdout.matches("back").count(), 1);
}

#[test]
fn input_at_an_offset_arrives_once_and_leaves_no_gap() {
    let user = User::new().with_box();
    let request = json!({"command": "cat; sleep 1000", "stdin": "ab", "open_stdin": true});
    let cat = user.sandbox().exec(request);
    let feed = |query: &str, body: &'static str| {
        cat.request(Method::POST, &format!("/stdin?{query}")).body(body).reply()
    };
    for (query, body) in [("offset=2", "cd"), ("offset=2", "cd"), ("offset=3", "de"), ("", "f")] {
        feed(query, body).expect(200);
    }
    assert_eq!(feed("offset=7", "h").expect_error(400, "invalid_field")["field"], "offset");
    feed("offset=7&close=true", "").expect_error(400, "invalid_field");
    for _ in 0..2 {
        feed("offset=6&close=true", "g").expect(200);
    }
    feed("offset=7", "h").expect_error(409, "command_ended");

    user.sandbox().until("! pidof cat");
    user.ok(&format!("glac sandboxes kill $box {}", cat.id));
    assert_eq!(cat.output(), b"abcdefg");
}

#[test]
fn a_server_that_is_not_there_is_reported_with_the_remedy() {
    let server = Server::unstarted("data");
    let user = User::of(&server);
    user.fails("glac sandboxes list", 1, "glac serve");
    server.start(&[]);
    server.end_with(libc::SIGTERM);
    user.fails("glac sandboxes list", 1, &format!("cannot reach the server at {}", server.url()));
    user.fails("glac run true", 125, "glac serve");
}
