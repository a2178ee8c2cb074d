//! `shell` and `--tty`, and all else that differs on a terminal.

use glac_testkit::user::{User, id_in, tiny_image};

#[test]
fn a_shell_has_this_terminals_size_and_keys_and_gives_its_modes_back() {
    let user = User::new().with_box();
    let mut shell = user.start_on_terminal(
        "stty -g >before; glac sandboxes shell $box || code=$?; stty -g >after; exit $code",
    );
    shell.shows("# ");
    shell.types("stty size\r");
    shell.shows("43 132");
    shell.resize(100, 30);
    shell.types("until stty size | grep '30 10.'; do sleep 0.1; done\r");
    shell.shows("30 100");

    shell.types("sh -c 'echo $((6*7)); exec sleep 1000'\r");
    shell.shows("42\r\n");
    shell.types("\x03");
    user.sandbox().until("! pidof sleep");
    shell.types("exit 7\r");
    shell.end().expect(7);
    assert_eq!(user.ok("cat after"), user.ok("cat before"));
}

#[test]
fn a_shell_that_was_left_is_joined_with_its_past_and_its_state() {
    let user = User::new().with_box();
    let mut shell = user.start_on_terminal("glac sandboxes shell $box");
    shell.shows("# ");
    shell.types("kept=$((6*7)); echo past-$kept\r");
    shell.shows("past-42");
    shell.types("~.");
    let screen = shell.end().expect(0).stdout;
    let join = screen.split('`').nth(1).unwrap();
    assert!(join.ends_with(&format!("--join {}", id_in(&screen, "exe-"))), "{screen}");

    let mut joined = user.start_on_terminal(&format!("stty cols 90 rows 20; {join}"));
    joined.shows("past-42");
    joined.types("echo now-$kept $(stty size)\r");
    joined.shows("now-42 20 90");
    joined.types("exit 3\r");
    joined.end().expect(3);
}

#[test]
fn a_tilde_that_does_not_leave_is_typed() {
    let user = User::new().with_box();
    let mut shell = user.start_on_terminal("glac sandboxes shell $box 'echo up; cat >/typed'");
    shell.shows("up");
    shell.types("~~.\ra~.\r~b\r\x04");
    shell.end().expect(0);
    assert_eq!(user.sandbox().read("/typed"), b"~.\na~.\n~b\n");
}

#[test]
fn a_piped_shell_runs_its_last_line_and_ends() {
    let user = User::new().with_box();
    let ended = user.run("printf 'echo $((6*7)); (exit 6)' | glac sandboxes shell $box").expect(6);
    assert!(ended.stdout.contains("42\r\n"), "{ended:?}");
    assert_eq!(user.ok("glac sandboxes shell $box stty size | head -n 1"), "24 80");
}

#[test]
fn a_command_is_on_a_terminal_only_if_asked_and_then_of_the_size_given() {
    let user = User::new().with_box();
    let plain = user.start_on_terminal("glac sandboxes exec $box test -t 1");
    plain.end().expect(1);
    let sized = user.start_on_terminal("glac run $small --tty=50x10 stty size");
    assert!(sized.end().expect(0).stdout.contains("10 50\r\n"));
}

#[test]
fn only_a_terminal_can_be_joined() {
    let user = User::new().with_box();
    let script = "glac sandboxes shell $box --join $(glac sandboxes exec $box -d sleep 1000)";
    user.fails(script, 125, "glac sandboxes logs");
    user.fails("glac sandboxes shell absent", 125, "absent");
}

#[test]
fn a_background_job_is_not_stopped_for_reading_its_terminal() {
    let user = User::new().with_box();
    let job = user.start_on_terminal("set -m; glac sandboxes exec $box 'cat; echo hi' & wait $!");
    assert!(job.end().expect(0).stdout.contains("hi"));
}

#[test]
fn a_secret_is_typed_unseen() {
    let user = User::new();
    let mut set = user.start_on_terminal("exec glac secrets set typed");
    set.shows("Value: ");
    set.types("half\x03");
    set.end().expect(130);

    let mut set = user.start_on_terminal("glac secrets set typed");
    set.shows("Value: ");
    set.types("hunter2\r");
    assert!(!set.end().expect(0).stdout.contains("hunter2"));
    assert_eq!(user.ok("glac run $small --secret-env S=typed 'echo [$S]'"), "[hunter2]");
}

#[test]
fn progress_shows_on_a_terminal_and_nowhere_else() {
    let user = User::new().with_box();
    let image = tiny_image();
    let archive = image.archive("oci-archive");
    let import = format!("glac images import - --name shown < <(hold; cat {})", archive.display());
    let copy = "glac sandboxes cp - $box:/file < <(hold; echo content)";
    // The input is held back until the bar has been seen.
    user.ok("mkfifo go");
    for (line, bar) in [(&*import, "Importing shown"), (copy, "/file")] {
        let mut shown = user.start_on_terminal(&format!("hold() {{ read <go; }}; {line} >result"));
        shown.shows(bar);
        user.ok("echo >go");
        shown.end().expect(0);

        let quiet = user.run(&format!("hold() {{ :; }}; {line}")).expect(0);
        assert_eq!((quiet.stdout.trim_end(), &*quiet.stderr), (&*user.ok("cat result"), ""));
    }

    // No other test has this size, so it has to boot.
    let create = "glac sandboxes create --image busybox --memory 130M --name slow >result";
    let screen = user.start_on_terminal(create).end().expect(0).stdout;
    assert!(screen.contains("Booting busybox"), "{screen}");
    assert_eq!(user.ok("glac sandboxes delete $(cat result)"), "");
}
