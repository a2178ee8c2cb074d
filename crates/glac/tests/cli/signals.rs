//! Ctrl-C, and the other ways to tell the program to go.

use rustix::process::Signal;

use glac_testkit::user::{User, id_in};

const STUBBORN: &str = r#"'trap "echo caught" INT; echo up; while :; do sleep 0.1; done'"#;

#[test]
fn the_first_ctrl_c_goes_to_the_command() {
    let user = User::new().with_box();
    let mut exec = user.start_on_terminal("exec glac sandboxes exec $box 'echo up; sleep 1000'");
    exec.shows("up");
    exec.types("\x03");
    exec.end().expect(130);
    assert_eq!(user.json("glac sandboxes execs $box --json")["execs"][0]["exit_code"], 130);
}

#[test]
fn the_second_ctrl_c_leaves_the_command_running_and_says_how_to_return() {
    let user = User::new().with_box();
    let mut exec = user.start_on_terminal(&format!("exec glac sandboxes exec $box {STUBBORN}"));
    exec.shows("up");
    exec.types("\x03");
    exec.shows("caught");
    exec.types("\x03");
    let screen = exec.end().expect(130).stdout;

    let listed = user.json("glac sandboxes execs $box --json");
    assert_eq!(listed["execs"][0]["id"], id_in(&screen, "exe-"));
    assert_eq!(listed["execs"][0]["status"], "running");
    user.start(screen.split('`').nth(1).unwrap()).shows("up\ncaught\n");
}

#[test]
fn a_run_takes_its_sandbox_with_it_however_it_is_told_to_go() {
    let user = User::new();
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143), (Signal::HUP, 129)] {
        let mut run = user.start(&format!("exec glac run $small -l test=told {STUBBORN}"));
        run.shows("up");
        if signal == Signal::INT {
            run.signal(signal);
            run.shows("caught");
        }
        run.signal(signal);
        run.end().expect(code);
        assert_eq!(user.ok("glac sandboxes list -q -l test=told"), "");
    }
}

#[test]
fn the_sandbox_of_a_run_that_is_killed_outright_is_due_to_expire() {
    let user = User::new();
    let mut run = user.start("exec glac run $small --name orphan 'echo up; sleep 1000'");
    run.shows("up");
    run.signal(Signal::KILL);
    run.end().expect(-9);
    assert!(user.json("glac sandboxes get orphan --json")["expires_at"].is_string());
    user.ok("glac sandboxes delete orphan");
}

#[test]
fn an_interrupted_copy_leaves_the_old_file() {
    let user = User::new().with_box();
    user.sandbox().write("/srv/file", "old").expect(200);
    // A write that outgrows the pipe returns only once the copy is reading.
    let mut copy = user.start(
        "mkfifo pipe; exec 3<>pipe
        { head -c 1M /dev/zero >&3; echo reading; } &
        exec glac sandboxes cp - $box:/srv/file <pipe",
    );
    copy.shows("reading");
    copy.signal(Signal::INT);
    copy.end().expect(130);
    user.sandbox().until("[ $(ls -A /srv) = file ]");
    assert_eq!(user.sandbox().read("/srv/file"), b"old");
}
