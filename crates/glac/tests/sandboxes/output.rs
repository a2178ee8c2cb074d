//! Reading output by position, and how much of it is kept.

use glac_testkit::{Exec, Method, SendRequest, json};

use crate::support::{MIB, assert_has, noise, small};

#[test]
fn positions_count_across_both_streams_and_the_end_comes_last() {
    let sandbox = small();
    let command = "printf abc; read _; printf de >&2; exit 4";
    let exec = sandbox.exec(json!({"command": command, "open_stdin": true}));
    let first = json!({"offset": 0, "stream": "stdout", "data": "YWJj"});
    let mut followed = exec.lines(0, true);
    assert_eq!(followed.next().unwrap(), first);
    assert_eq!(exec.lines(0, false).collect::<Vec<_>>(), [first]);
    assert_has(&exec.get(), json!({"status": "running", "exit_code": null}));

    exec.feed("\n", true).expect(200);
    let exit = json!({"exit": {"exit_code": 4, "signal": null, "timed_out": false}});
    let rest = [json!({"offset": 3, "stream": "stderr", "data": "ZGU="}), exit.clone()];
    assert_eq!(followed.collect::<Vec<_>>(), rest);
    let from_four = [json!({"offset": 4, "stream": "stderr", "data": "ZQ=="}), exit];
    assert_eq!(exec.lines(4, false).collect::<Vec<_>>(), from_four);
}

#[test]
fn a_stalled_reader_slows_nothing_and_the_last_16_mib_are_kept() {
    let sandbox = small();
    let input = noise(50 * MIB);
    let cat = sandbox.exec(json!({"command": ["cat"], "open_stdin": true}));
    let _stalled = cat.lines(0, true);
    cat.feed(input.clone(), true).expect(200);
    assert_has(&cat.wait().expect(200), json!({"exit_code": 0, "output_bytes": 50 * MIB}));
    let mut lines = cat.lines(5, false);
    assert_eq!(lines.next().unwrap(), json!({"offset": 5, "dropped": 34 * MIB - 5}));
    assert!(lines.flat_map(|line| Exec::data(&line)).eq(input[34 * MIB..].iter().copied()));
}

#[test]
fn a_result_says_when_its_start_is_missing() {
    let sandbox = small();
    let call = json!({"command": "dd if=/dev/zero bs=1M count=17 2>&-", "encoding": "base64"});
    let result = sandbox.run(call);
    assert_eq!(result["truncated"], true);
    assert_eq!(result["stdout"].as_str().unwrap().len(), (16 * MIB).div_ceil(3) * 4);
    let output = format!("/exec/{}/output", result["id"].as_str().unwrap());
    let kept = sandbox.request(Method::GET, &output).send().unwrap();
    assert_eq!(kept.headers()["content-type"], "application/x-ndjson");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn ended_commands_keep_256_mib_in_all_and_the_oldest_go_first() {
    let sandbox = small();
    let chatty = || {
        let exec = sandbox.exec(json!({"command": "dd if=/dev/zero bs=1M count=16 2>&-"}));
        exec.wait().expect(200);
        exec
    };
    let execs: Vec<_> = (0..17).map(|_| chatty()).collect();
    execs[0].request(Method::GET, "").reply().expect_error(404, "not_found");
    assert_has(&execs[1].lines(0, false).next().unwrap(), json!({"offset": 0, "stream": "stdout"}));
}

#[test]
fn output_outlives_a_crash_and_reading_it_boots_nothing() {
    let sandbox = small();
    let command = "echo last words; read _; reboot -f";
    let exec = sandbox.exec(json!({"command": command, "open_stdin": true}));
    let mut followed = exec.lines(0, true);
    let words = followed.next().unwrap();
    // Its own answer races with the crash.
    exec.feed("\n", false);
    let end = followed.next().unwrap();
    assert_eq!(end["error"]["code"], "command_lost");
    assert_eq!(exec.lines(0, false).collect::<Vec<_>>(), [words, end]);
    assert_eq!(sandbox.get()["status"], "sleeping");
}
