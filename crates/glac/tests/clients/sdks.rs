//! The SDKs' own suites, on the wheel and the tarball.

use std::process::Command;

use glac_testkit::{Registry, TestImage};

use crate::support::{node_tests, passes, pytest, server_with_code};

fn passes_with_an_image(mut suite: Command) {
    server_with_code();
    let (registry, image) = (Registry::open(), TestImage::busybox());
    registry.push(&image, "busybox:latest");
    suite.env("GLAC_TEST_ARCHIVE", image.archive("docker-archive"));
    passes(suite.env("GLAC_TEST_PULLABLE", registry.reference("busybox:latest")));
}

#[test]
fn the_python_suite_passes() {
    passes_with_an_image(pytest("sdk/python/tests"));
}

#[test]
fn the_typescript_suite_passes() {
    passes_with_an_image(node_tests("tests"));
}
