//! The examples of the manual.

use glac_testkit::manual::examples;
use glac_testkit::user::User;

use crate::support::shared;

#[test]
#[ignore = "scripts/test-long has the time"]
fn the_examples_work() {
    let user = User::of(shared());
    let [systems, builds] =
        ["docs/systems.md", "docs/builds.md"].map(|page| examples(page).concat());
    let shown = user.ok(&systems);
    assert!(shown.contains("report.timer") && shown.contains("1 timers listed"), "{shown}");
    user.ok("glac sandboxes delete server");
    assert!(user.ok(&builds).ends_with("\n42\n42"));
}
