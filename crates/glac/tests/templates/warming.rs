//! An image's own `/etc/glac/warm`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use glac_testkit::{Server, json};

use crate::support::*;

fn import_with_warming(server: &Server, name: &str, script: &str) {
    let image = image().layer(|root| {
        let program = root.join("etc/glac/warm");
        fs::create_dir_all(root.join("etc/glac")).unwrap();
        fs::write(&program, format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
    });
    image.import(server, name);
}

#[test]
fn it_runs_in_the_template_and_again_in_a_spare_and_what_it_starts_stays() {
    import_with_warming(shared(), "warm", "echo ran$A >>/tmp/warmed; sleep 99999 &");
    let template = Template::built(shared(), json!({"image": "warm", "env": {"A": "a"}}));
    template.until_pooled(2);
    let sandbox = template.copy(json!({}));
    assert_eq!(sandbox.sh("cat /tmp/warmed; pidof sleep | wc -w"), "ran\nran\n2");
    template.delete();
}

#[test]
fn one_that_fails_is_named_with_its_output() {
    import_with_warming(shared(), "cold", "echo no fuel >&2; exit 3");
    let sandbox = shared().sandbox(small(json!({"image": "cold"})));
    let failure = failure(&sandbox.settled(), "start_failed");
    assert!(failure.contains("/etc/glac/warm exited with 3") && failure.ends_with("no fuel"));
}
