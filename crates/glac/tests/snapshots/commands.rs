//! Commands, terminals and transfers that are under way at the instant, on both sides of it.

use std::io::{Read, Write};
use std::thread;

use glac_testkit::{
    Exec, Method, Sandbox, SendRequest, Terminal, assert_has, eventually, json, noise,
};
use reqwest::blocking::Body;

use crate::support::*;

/// Counts what the agent holds open in `/d` with no name, which is how uploads begin.
const UPLOADS: &str = "$(ls -l /proc/1/fd | grep -c ' /d/.*deleted')";

/// The same command, in a copy.
fn heir<'a>(exec: &Exec, copy: &'a Sandbox<'a>) -> Exec<'a> {
    Exec { sandbox: copy, id: exec.id.clone() }
}

#[track_caller]
fn assert_counts_from_one(output: &[u8]) {
    let lines: Vec<_> = str::from_utf8(output).unwrap().lines().collect();
    let wrong = lines.iter().zip(1..).find(|(line, number)| line.parse() != Ok(*number));
    assert!(!lines.is_empty() && wrong.is_none(), "{wrong:?}");
}

#[test]
fn a_snapshot_disturbs_no_upload_followed_command_or_terminal_and_its_copy_has_the_last_two() {
    let content = noise(8 * MIB as usize);
    let count = "n=0; until [ -e /stop ]; do echo $((n += 1)); usleep 5000; done";
    let add = "stty -echo; echo ready; while read n; do echo sum $((sum += n)).; done";
    for source in of_each_size() {
        source.sh("mkdir /d; printf old > /d/f");
        let counter = source.exec(json!({"command": count}));
        let adder = source.exec(json!({"command": add, "tty": {"cols": 80, "rows": 24}}));
        let mut terminal = Terminal::join(&adder, 0);
        terminal.until("ready");
        terminal.press("1\r");
        terminal.until("sum 1.");

        let snapshot = thread::scope(|scope| {
            let (body, mut sender) = std::io::pipe().unwrap();
            let upload = scope.spawn(|| source.write("/d/f", Body::new(body)));
            let lines = counter.lines(0, true);
            let followed = scope.spawn(|| lines.flat_map(|it| Exec::data(&it)).collect::<Vec<_>>());
            let (first, rest) = content.split_at(content.len() / 2);
            sender.write_all(first).unwrap();
            source.until(&format!("test {UPLOADS} = 1"));

            let snapshot = Snapshot::of(&source);
            sender.write_all(rest).unwrap();
            drop(sender);
            upload.join().unwrap().expect(200);
            source.sh("touch /stop");
            assert_counts_from_one(&followed.join().unwrap());
            snapshot
        });
        assert!(source.read("/d/f") == content);
        assert_eq!(counter.wait().expect(200)["exit_code"], 0);
        terminal.press("10\r");
        terminal.until("sum 11.");

        let copy = snapshot.copy();
        let mut terminal = Terminal::join(&heir(&adder, &copy), 0);
        terminal.press("100\r");
        terminal.until("sum 101.");
        assert_eq!(terminal.text().trim_end(), "ready\r\nsum 1.\r\nsum 101.");
        copy.sh("touch /stop");
        assert_counts_from_one(&heir(&counter, &copy).output());
        copy.until(&format!("test {UPLOADS} = 0"));
        assert_eq!(copy.sh("ls -A /d; cat /d/f"), "f\nold");
    }
}

#[test]
fn forks_that_cut_into_heavy_traffic_lose_no_byte_on_either_side() {
    let content = noise(3 * MIB as usize);
    for source in of_each_size() {
        let count = "n=0; until [ -e /stop ]; do seq $((n + 1)) $((n += 1000)); usleep 50000; done";
        let counter = source.exec(json!({"command": count}));
        let copies = thread::scope(|scope| {
            let forking = scope.spawn(|| [(); 3].map(|()| fork(&source)));
            while !forking.is_finished() {
                source.write("/f", content.clone()).expect(200);
                assert!(source.read("/f") == content);
            }
            forking.join().unwrap()
        });
        for sandbox in copies.iter().chain([&source]) {
            sandbox.sh("touch /stop");
        }
        for sandbox in copies.iter().chain([&source]) {
            assert_counts_from_one(&heir(&counter, sandbox).output());
            let file = sandbox.file(Method::GET, "", "/f").reply();
            assert!(file.status == 404 || file.body == content, "{}", file.status);
        }
    }
}

#[test]
fn a_download_that_is_half_read_carries_on_after_a_snapshot() {
    let (source, content) = (small(), noise(24 * MIB as usize));
    source.write("/f", content.clone()).expect(200);
    let mut download = source.file(Method::GET, "", "/f").send().unwrap();
    let mut received = vec![0; MIB as usize];
    download.read_exact(&mut received).unwrap();

    Snapshot::of(&source);
    download.read_to_end(&mut received).unwrap();
    assert!(received == content);
}

#[test]
fn a_copy_has_the_running_commands_with_their_output_so_far_and_each_side_goes_its_own_way() {
    let source = small();
    source.sh("true");
    let line = "echo out; read a; echo err >&2; read code; echo $a $code; exit $code";
    let exec = source.exec(json!({"command": line, "open_stdin": true}));
    exec.feed("shared\n", false).expect(200);
    eventually("it has spoken twice", || exec.get()["output_bytes"] == 8);

    let copy = fork(&source);
    let inherited = heir(&exec, &copy);
    assert_eq!(
        copy.request(Method::GET, "/exec").reply().expect(200)["execs"],
        json!([exec.get()])
    );
    for (exec, code) in [(&exec, 3), (&inherited, 4)] {
        exec.feed(format!("{code}\n"), true).expect(200);
        assert_has(&exec.wait().expect(200), json!({"status": "exited", "exit_code": code}));
        assert_eq!(exec.output(), format!("out\nerr\nshared {code}\n").as_bytes());
        assert!(exec.lines(4, false).next().is_some_and(|line| line["stream"] == "stderr"));
    }
}

#[test]
fn input_that_a_command_has_yet_to_read_reaches_it_in_the_copy_too() {
    let source = small();
    let line = "until [ -e /go ]; do sleep 0.1; done; wc -c";
    let exec = source.exec(json!({"command": line, "stdin": "x".repeat(1_000_000)}));
    let snapshot = Snapshot::of(&source);
    source.sh("touch /go");
    assert_eq!(exec.output(), b"1000000\n");

    let copy = snapshot.copy();
    copy.sh("touch /go");
    assert_eq!(heir(&exec, &copy).output(), b"1000000\n");
}

#[test]
fn an_inherited_command_can_be_killed_without_touching_the_original() {
    let source = small();
    let exec = source.exec(json!({"command": "sleep 600"}));
    let copy = fork(&source);
    let inherited = heir(&exec, &copy);

    inherited.request(Method::POST, "/kill").json(&json!({})).reply().expect(200);
    assert_eq!(inherited.wait().expect(200)["status"], "exited");
    assert_eq!(exec.get()["status"], "running");
}
