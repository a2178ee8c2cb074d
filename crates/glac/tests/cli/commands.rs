//! `run`, `exec`, `logs` and `kill`: their words, input, output and exit codes.

use glac_testkit::{Method, SendRequest, Value, eventually, json};

use glac_testkit::user::User;

#[test]
fn run_keeps_the_streams_apart_passes_the_code_on_and_leaves_no_sandbox() {
    let user = User::new();
    let line = "echo hi | glac run $small -l test=run -e A=1 'cat; echo $A >&2; exit 3'";
    let ended = user.run(line).expect(3);
    assert_eq!((&*ended.stdout, &*ended.stderr), ("hi\n", "1\n"));
    assert_eq!(user.ok("glac sandboxes list -q -l test=run"), "");
}

#[test]
fn a_run_that_cannot_start_exits_with_125_and_leaves_no_sandbox() {
    let user = User::new();
    user.fails("glac run $small -l test=unrun --user nobody-here true", 125, "nobody-here");
    user.fails("glac run $small -l test=unrun --sysctl no.such=1 true", 125, "no.such");
    user.fails("glac run $small -l test=unrun", 125, "command");
    assert_eq!(user.ok("glac sandboxes list -q -l test=unrun"), "");
}

#[test]
fn one_argument_is_a_shell_line_and_options_end_at_the_commands_first_word() {
    let user = User::new().with_box();
    for (words, output) in [
        ("$box 'echo a | tr a b'", "b"),
        ("$box echo 'a | $B' '' '*'", "a | $B  *"),
        ("$box -- echo --json", "--json"),
        ("$box echo -u x --help -- --detach", "-u x --help -- --detach"),
        ("-w /bin $box --user 7:8 'echo $PWD $(id -u) $(id -g)'", "/bin 7 8"),
    ] {
        assert_eq!(user.ok(&format!("glac sandboxes exec {words}")), output);
    }
}

#[test]
fn exec_exits_with_its_commands_code_and_with_125_for_anything_else() {
    let user = User::new().with_box();
    for (words, code, reason) in [
        ("$box 'exit 2'", 2, ""),
        ("$box 'exit 255'", 255, ""),
        ("$box 'kill -TERM $$'", 143, ""),
        ("$box no-such-program x", 127, "no-such-program"),
        ("$box /dev/null x", 126, "/dev/null"),
        ("$box --timeout-ms 1 sleep 1000", 137, "ran out of time"),
        ("$box --cwd /nowhere true", 125, "/nowhere"),
        ("$box --no-such-flag true", 125, "--no-such-flag"),
        ("$box --env-file absent.env true", 125, "absent.env"),
        ("$box", 125, "command"),
        ("absent true", 125, "absent"),
    ] {
        user.fails(&format!("glac sandboxes exec {words}"), code, reason);
    }
}

#[test]
fn a_command_whose_sandbox_goes_exits_with_125() {
    let user = User::new().with_box();
    let mut exec = user.start("glac sandboxes exec $box 'echo up; sleep 1000'");
    exec.shows("up");
    user.ok("glac sandboxes delete $box");
    assert!(exec.end().expect(125).stderr.starts_with("glac: "));
}

#[test]
fn variables_come_from_json_then_files_then_flags() {
    let user = User::new().with_box();
    user.write("a.json", r#"{"command": "echo $A $B $C $D", "env": {"A": "json", "B": "json"}}"#);
    user.write("a.env", "\u{feff}# Saved on Windows\r\nB=file\r\nexport C='file'\r\n");
    let line = "D=here glac sandboxes exec $box -e C=flag -e D --env-file a.env --from a.json";
    assert_eq!(user.ok(line), "json file flag here");
}

#[test]
fn input_that_never_ends_does_not_hold_up_a_command_that_has() {
    let user = User::new().with_box();
    let line = "mkfifo silent; glac sandboxes exec $box -- echo hi <>silent";
    assert_eq!(user.ok(line), "hi");
    user.fails("glac sandboxes exec $box --timeout-ms 50 cat <>silent", 137, "ran out of time");
    assert_eq!(user.ok("glac sandboxes exec $box head -n 1 < <(yes)"), "y");
}

#[test]
fn a_command_may_close_its_input_and_carry_on() {
    let user = User::new().with_box();
    let line = "'exec <&-; echo closed; until [ -e /go ]; do sleep 0.1; done; echo done'";
    let mut exec = user.start(&format!("glac sandboxes exec $box {line} </dev/zero"));
    exec.shows("closed");
    user.sandbox().sh("touch /go");
    assert_eq!(exec.end().expect(0).stdout, "closed\ndone\n");
}

#[test]
fn no_input_is_an_end_of_file_and_the_flag_comes_before_the_pipe() {
    let user = User::new().with_box();
    for (line, output) in [
        ("glac sandboxes exec $box cat", ""),
        ("glac sandboxes exec $box cat <&-", ""),
        (": | glac sandboxes exec $box cat", ""),
        ("glac sandboxes exec $box --stdin a cat <<<b", "a"),
        ("glac sandboxes exec $box --stdin a --open-stdin cat <<<bc", "abc"),
        ("glac sandboxes exec $box --stdin YQ== --encoding base64 -i cat <<<bc", "abc"),
    ] {
        assert_eq!(user.ok(line), output, "{line}");
    }
}

#[test]
fn far_more_than_is_kept_goes_through_a_filter_unharmed() {
    let user = User::new().with_box();
    let script = "head -c 50M /dev/urandom >big
        glac sandboxes exec $box cat <big | cmp - big && echo same";
    assert_eq!(user.ok(script), "same");
}

#[test]
fn output_with_a_hole_in_it_is_no_success() {
    let user = User::new().with_box();
    user.ok("mkfifo go");
    let exec =
        user.start("glac sandboxes exec $box head -c 33000000 /dev/zero | { read <go; wc; }");
    eventually("the command ended", || {
        user.sandbox().request(Method::GET, "/exec").reply().expect(200)["execs"][0]["status"]
            == "exited"
    });
    user.ok("echo >go");
    assert!(exec.end().expect(125).stderr.contains("of the output is missing"));
}

#[test]
fn a_reader_that_has_had_enough_ends_the_command_quietly() {
    let user = User::new().with_box();
    let ended = user.run("glac sandboxes exec $box yes | head -n 1").expect(141);
    assert_eq!((&*ended.stdout, &*ended.stderr), ("y\n", ""));
    user.sandbox().until("! pidof yes");
}

#[test]
fn json_gives_one_result_and_the_same_exit_code() {
    let user = User::new().with_box();
    let line = r"printf '\377' | glac sandboxes exec $box --json --encoding base64 'cat; exit 4'";
    let result: Value = serde_json::from_str(&user.run(line).expect(4).stdout).unwrap();
    assert_eq!((&result["stdout"], &result["exit_code"]), (&json!("/w=="), &json!(4)));
    assert_eq!(user.json("glac run $small --json 'echo é >&2'")["stderr"], "é\n");
}

#[test]
fn a_detached_command_is_listed_followed_and_signalled_by_its_id() {
    let user = User::new().with_box();
    let line = r#"'trap "echo bye >&2; exit 5" INT; echo up; while :; do sleep 0.1; done'"#;
    let id = user.ok(&format!("glac sandboxes exec $box --detach {line}"));
    let mut follower = user.start(&format!("glac sandboxes logs $box {id} --follow"));
    follower.shows("up");
    assert_eq!(user.ok(&format!("glac sandboxes logs $box {id}")), "up");
    assert!(user.ok("glac sandboxes execs $box").contains(&format!("{id}  running")));

    assert_eq!(user.ok(&format!("glac sandboxes kill $box {id} --signal INT")), "");
    assert_eq!(follower.end().expect(0).stderr, "bye\n");
    assert_eq!(user.ok(&format!("glac sandboxes logs $box {id} --offset 1")), "p");
    let last = user.json(&format!("glac sandboxes logs $box {id} --json | tail -n 1"));
    assert_eq!(last["exit"]["exit_code"], 5);

    user.fails(&format!("glac sandboxes kill $box {id} --signal NOPE"), 2, "NOPE");
    user.fails(&format!("glac sandboxes logs $box exe-{}", "0".repeat(20)), 1, "exe-0000");
}
