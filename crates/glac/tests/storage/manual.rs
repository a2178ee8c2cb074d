//! The manual's page, as a user would follow it.

use glac_testkit::manual::examples;
use glac_testkit::user::User;

use crate::support::*;

#[test]
#[ignore = "scripts/test-long has the time"]
fn the_examples_work() {
    let user = User::of(shared());
    let [volumes, drives, checkpoints] = &examples("docs/storage.md")[..] else {
        panic!("a new example")
    };
    assert!(user.ok(volumes).contains("hello\n"));
    let shown = user.ok(drives);
    assert!(shown.contains("first\n") && shown.contains("20 GiB"), "{shown}");
    assert!(user.ok(checkpoints).contains("every_seconds"));
}
