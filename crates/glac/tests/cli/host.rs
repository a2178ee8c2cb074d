//! `doctor`, `setup`, `serve` and `host`, and where their settings come from.

use glac_testkit::Server;

use glac_testkit::user::User;

const AS_NOBODY: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups";

#[test]
fn doctor_names_the_vmm_the_accelerator_and_the_server() {
    let user = User::new();
    let report = user.ok("glac doctor --vmm auto --accel tcg");
    for expected in ["QEMU", "TCG (emulation), because", "Linux", &user.server.url()] {
        assert!(report.contains(expected), "{expected} in {report}");
    }
}

#[test]
fn doctor_says_how_to_mend_what_is_missing_and_changes_nothing() {
    let user = User::new();
    let report = user.ok("glac doctor --data-dir data --cache-dir cache");
    assert!(report.contains("glac setup") && report.contains("not running"), "{report}");
    assert_eq!(user.ok("ls -A"), "");
    let report = user.run("glac doctor --kernel absent").expect(1).stdout;
    assert!(report.contains("FAIL  guest kernel"), "{report}");
}

#[test]
fn setup_is_free_to_repeat_and_refuses_an_unknown_image() {
    let user = User::new();
    let again = user.run("glac setup --vmm qemu glac/base").expect(0);
    assert!(again.stdout.contains("glac/base are ready") && again.stderr.is_empty(), "{again:?}");
    user.fails("glac setup glac/bass", 1, "glac/base");
}

#[test]
fn a_setup_that_fails_says_how_to_mend_it_and_leaves_no_file() {
    let user = User::new();
    let line = "mkdir mirror; GLAC_DEBIAN_MIRROR=file://$PWD/mirror glac setup --cache-dir cache";
    user.fails(line, 1, "GLAC_DEBIAN_MIRROR");
    assert_eq!(user.ok("find cache -type f -size +0"), "");
}

#[test]
fn only_setup_serve_and_host_need_root() {
    let server = Server::started();
    let user = User::of(&server);
    user.ok(&format!("chmod 755 . {}", server.root.display()));
    let serve = format!("serve --listen {}", server.address);
    for command in ["setup", &serve, "host shutdown"] {
        user.fails(&format!("{AS_NOBODY} glac {command}"), 1, "needs root");
    }
    user.fails(&format!("{AS_NOBODY} glac sandboxes list"), 1, "sudo");
    user.ok(&format!("GLAC_API_KEY={} {AS_NOBODY} glac sandboxes list", server.key()));
    assert!(
        user.run(&format!("{AS_NOBODY} glac doctor --vmm auto --accel auto"))
            .stdout
            .contains("QEMU")
    );
    assert_eq!(user.ok("stat -c %a $GLAC_DATA_DIR/admin.key"), "600");
}

#[test]
fn a_flag_outranks_a_variable_which_outranks_the_file() {
    let user = User::new();
    user.ok("mkdir etc; echo 'data_dir = \"file\"' >etc/glac.toml");
    for (line, folder) in [
        ("GLAC_DATA_DIR=variable glac doctor --config etc/glac.toml --data-dir flag", "flag"),
        ("GLAC_DATA_DIR=variable glac doctor --config etc/glac.toml", "variable"),
        ("GLAC_CONFIG=etc/glac.toml glac doctor", "etc/file"),
        ("GLAC_DATA_DIR= GLAC_LOG= glac doctor --config etc/glac.toml", "etc/file"),
        ("GLAC_CONFIG=absent glac doctor --config etc/glac.toml", "etc/file"),
    ] {
        let report = user.ok(&format!("unset GLAC_DATA_DIR; {line}"));
        let expected = format!("free for {}", user.home.path().join(folder).display());
        assert!(report.contains(&expected), "{line}: {report}");
    }
}

#[test]
fn one_file_serves_to_start_use_and_stop_a_detached_server() {
    let server = Server::unstarted("data");
    let user = User::of(&server);
    let (data_dir, listen) = (&server.data_dir, &server.address);
    let settings = format!("data_dir = {data_dir:?}\nlisten = {listen:?}\nbase_size = '3,256M'");
    user.write("glac.toml", settings);
    let glac =
        |words| format!("unset GLAC_DATA_DIR GLAC_BASE_SIZE; GLAC_CONFIG=glac.toml glac {words}");

    assert_eq!(user.ok(&glac("serve --detach")), server.url());
    user.fails(&glac("serve --detach"), 1, "another Glac process");
    assert!(user.ok("cat $GLAC_DATA_DIR/server.log").contains("listening on"));
    // An image that is not to be had, so that nothing boots.
    let create = format!("sandboxes create --no-wait --json --image {listen}/absent");
    let limits = &user.json(&glac(&create))["limits"];
    assert!(limits["vcpus"] == 3 && limits["memory_bytes"] == 256 << 20, "{limits}");

    assert!(user.ok(&glac("host shutdown")).contains("stopped"));
    user.fails(&glac("sandboxes list"), 1, "cannot reach");
}

#[test]
fn a_server_that_cannot_start_says_which_setting_to_change() {
    let server = Server::unstarted("data");
    let user = User::of(&server);
    user.write("typo.toml", "\nlsiten = 'x'");
    let taken = format!("--listen {}", Server::shared().address);
    for (flags, code, reason) in [
        (&*taken, 1, "choose another --listen"),
        ("--listen 7070", 1, "HOST:PORT"),
        ("--base-size 2", 1, "VCPUS,MEMORY"),
        ("--accel fast", 2, "tcg"),
        ("--vmm firecracker --accel tcg", 1, "Firecracker needs KVM"),
        ("--log loud", 1, "debug"),
        ("--kernel absent", 1, "absent"),
        ("--config absent.toml", 1, "absent.toml"),
        ("--config typo.toml", 1, "lsiten"),
    ] {
        user.fails(&format!("GLAC_LISTEN={} glac serve {flags}", server.address), code, reason);
    }
    user.fails("glac host shutdown --data-dir .", 1, "not a Glac data folder");
}

#[test]
fn a_bad_size_is_refused_by_name_from_every_source() {
    let server = Server::unstarted("data");
    let user = User::of(&server);
    let serve = format!("glac serve --listen {}", server.address);
    for line in [
        format!("{serve} --memory-reserve lots"),
        format!("GLAC_MEMORY_RESERVE=lots {serve}"),
        format!("echo 'memory_reserve = \"lots\"' >glac.toml; {serve} --config glac.toml"),
    ] {
        user.fails(&line, 1, "--memory-reserve \"lots\" is not a size");
    }
}

#[test]
fn a_bad_network_setting_is_refused_by_name() {
    let server = Server::unstarted("data");
    let user = User::of(&server);
    for (setting, words) in [
        ("--domain https://example.com", "--domain"),
        ("--public-url example.com", "--public-url"),
        ("--public-url https://example.com/glac", "only a scheme, a host and a port"),
        ("--ssh-listen 22", "--ssh-listen"),
        ("--tls-cert cert.pem", "go together"),
        ("--tls-cert absent.pem --tls-key absent.pem", "absent.pem"),
        ("--tls-cert /dev/null --tls-key /dev/null", "holds no certificate"),
        ("--ipv6-prefix 2001:db8::/112", "too small"),
        ("--allow-private 127.0.0.1:11434", "own loopback"),
        ("--resolver dns.example", "--resolver"),
    ] {
        user.fails(&format!("glac serve --listen {} {setting}", server.address), 1, words);
    }
}
