//! Which VMM is chosen, and how `setup` comes by Firecracker. No guest is booted.

use std::fs;

use glac_testkit::{Releases, Server};

use glac_testkit::user::{Ended, User};

/// Gives them a PATH with no Firecracker, and a cache that borrows the machine's kernel and image.
const MOVE_IN: &str = r#"mkdir -p bin cache/v1
ln -s $(which glac ldd qemu-system-x86_64) bin
ln -s "${GLAC_CACHE_DIR:-/var/cache/glac}"/v1/{kernel,glac-base} cache/v1"#;

/// The operator of a host with KVM.
struct Operator<'a> {
    user: User<'a>,
    releases: Releases,
}

impl<'a> Operator<'a> {
    fn of(server: &'a Server) -> Self {
        let user = User::of(server);
        user.ok(MOVE_IN);
        Self { user, releases: Releases::of(&program("Firecracker v1.17.0")) }
    }

    fn install(&self, path: &str, banner: &str) {
        self.user.write(path, program(banner));
        self.user.ok(&format!("chmod 755 {path}"));
    }

    #[track_caller]
    fn run(&self, line: &str) -> Ended {
        let url = &self.releases.url;
        self.user.run(&format!(
            "unset GLAC_VMM GLAC_FIRECRACKER GLAC_FIRECRACKER_SHA256
            export PATH=$PWD/bin GLAC_CACHE_DIR=cache GLAC_ACCEL=kvm GLAC_FIRECRACKER_URL={url}
            {line}"
        ))
    }

    /// Checks what `doctor` makes of the VMM.
    #[track_caller]
    fn finds(&self, flags: &str, mark: &str, words: &[&str]) {
        let report = self.run(&format!("glac doctor {flags}")).stdout;
        let line = report.lines().next().unwrap();
        assert!(line.starts_with(mark) && words.iter().all(|it| line.contains(it)), "{line}");
    }
}

fn program(banner: &str) -> String {
    format!("#!/bin/sh\nif [ $1 = --version ]; then echo '{banner}'; else echo v11.0.0; fi\n")
}

#[test]
fn a_firecracker_that_will_not_do_is_refused_by_name() {
    let server = Server::unstarted("data");
    let operator = Operator::of(&server);
    for (banner, reason) in [
        ("Firecracker v1.16.0", "after a pause"),
        ("Firecracker v1.16.1", "after a pause"),
        ("Firecracker v1.9.1", "too old"),
        ("Sparkler 2.0", "is not Firecracker"),
    ] {
        operator.install("bin/firecracker", banner);
        operator.finds("", "note", &["QEMU", banner, reason]);
        operator.finds("--vmm firecracker", "FAIL", &[banner, reason]);
        operator.finds("--firecracker bin/firecracker", "FAIL", &[banner, reason]);
    }
    operator.finds("--firecracker absent", "FAIL", &["absent"]);
    operator.install("private", "Firecracker v1.17.0");
    operator.user.ok("chmod 700 private");
    operator.finds("--firecracker private", "FAIL", &["chmod a+x"]);
}

#[test]
fn the_setting_outranks_the_path_which_outranks_the_download() {
    let server = Server::unstarted("data");
    let operator = Operator::of(&server);
    operator.finds("", "note", &["QEMU", "there is no Firecracker", "glac setup"]);
    operator.finds("--vmm firecracker", "FAIL", &["there is no Firecracker"]);

    operator.install("bin/firecracker", "Firecracker v1.16.1");
    operator.run("glac setup").expect(0);
    operator.finds("", "ok", &["Firecracker v1.17.0", "downloaded it"]);
    operator.install("bin/firecracker", "Firecracker v1.17.0-dev");
    operator.finds("", "ok", &["Firecracker v1.17.0-dev", "on the PATH"]);
    operator.install("own", "Firecracker v1.18.2");
    operator.finds("--firecracker own", "ok", &["Firecracker v1.18.2", "the settings"]);

    operator.finds("--vmm qemu", "ok", &["QEMU", "it was asked for"]);
    operator.finds("--accel tcg", "ok", &["QEMU", "without KVM"]);
}

#[test]
fn setup_downloads_firecracker_only_if_it_is_needed() {
    let server = Server::unstarted("data");
    let operator = Operator::of(&server);
    let requests_of = |line: &str| {
        operator.run(line).expect(0);
        operator.releases.take_requests().len()
    };
    operator.install("bin/firecracker", "Firecracker v1.17.0");
    assert_eq!(requests_of("glac setup"), 0);
    operator.user.ok("mv bin/firecracker own");
    for flags in ["--vmm qemu", "--accel tcg", "--firecracker own"] {
        assert_eq!(requests_of(&format!("glac setup {flags}")), 0, "{flags}");
    }
    assert_eq!([requests_of("glac setup"), requests_of("glac setup")], [2, 0]);
}

#[test]
fn a_failed_download_leaves_qemu_to_serve_unless_firecracker_was_asked_for() {
    let server = Server::unstarted("data");
    let operator = Operator::of(&server);
    let said = operator.run("GLAC_FIRECRACKER_SHA256=abc glac setup").expect(0).stderr;
    assert!(said.contains("should have abc") && said.contains("QEMU will serve"), "{said}");
    let published = fs::read(&operator.releases.checksum).unwrap();
    fs::remove_file(&operator.releases.checksum).unwrap();
    let said = operator.run("glac setup --vmm firecracker").expect(1).stderr;
    assert!(said.contains("cannot download Firecracker") && said.contains("404"), "{said}");
    operator.finds("", "note", &["QEMU", "there is no Firecracker"]);

    fs::write(&operator.releases.checksum, published).unwrap();
    operator.run("glac setup --vmm firecracker").expect(0);
    operator.finds("--vmm firecracker", "ok", &["downloaded it"]);
}
