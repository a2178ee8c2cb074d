//! The operator's commands, and a project's own.

use glac_testkit::user::User;
use glac_testkit::{assert_has, json};

use crate::support::{restart, server, small};

#[test]
fn the_operator_takes_a_tenant_on_and_lets_it_go() {
    let server = server(&[]);
    let user = User::of(&server);
    user.ok("glac plans create team --max-vcpus 4 --max-memory 8G --max-running-instances 20
        glac accounts create acme --plan team
        glac projects create web --account acme
        glac keys create web --name ci >key");
    let tenant = |line: &str| format!("export GLAC_DATA_DIR=$PWD/none; {line}");
    user.ok(&tenant(&format!("glac login {} <key", server.url())));
    let project = user.json(&tenant("glac project --spend-cap-usd 12.5 --json"));
    assert_has(&project, json!({"name": "web", "plan": "team", "spend_cap_usd": 12.5}));
    user.fails(&tenant("glac projects list"), 1, "operator's key");
    user.fails(&tenant("glac project --spend-cap-usd nan"), 2, "a number");
    user.ok("rm -r .config");

    assert!(user.ok("glac projects list").contains("web      acme     team  $0.00"));
    assert!(user.json("glac project web --spend-cap-usd never --json")["spend_cap_usd"].is_null());
    let plan = user.json("glac plans update team --max-running-instances none --json");
    assert_has(&plan, json!({"max_vcpus": 4, "max_running_instances": null}));
    assert!(user.ok("glac plans list").contains("team  4      8 GiB"));
    assert!(
        user.ok("glac accounts update acme --plan free; glac accounts list")
            .contains("acme     free")
    );
    assert_eq!(
        user.ok("glac prices --cpu-hour-usd 0.035 | sed -n 1p"),
        "cpu_hour_usd         $0.035"
    );
    assert_eq!(user.ok("glac usage web --json | tr -d ' \n'"), r#"{"usage":[]}"#);
    assert_eq!(user.ok("glac hosts list | wc -l; glac keys list web | grep -c ci"), "2\n1");

    user.ok("glac keys delete web ci");
    user.fails("GLAC_API_KEY=$(cat key) glac project", 1, "revoked");
    user.ok("glac projects delete web; glac accounts delete acme; glac plans delete team");
}

#[test]
fn usage_and_events_are_shown_and_a_follower_outlasts_the_server() {
    let server = server(&[]);
    let (sandbox, user) =
        (small(&server, json!({"name": "web", "metadata": {"team": "a"}})), User::of(&server));
    assert!(user.ok("glac usage --group-by label:team --from 2020-01-01").contains("\na  "));
    user.fails("glac usage --from yesterday", 2, "2030-01-31");
    assert!(user.ok("glac sandboxes metrics web").contains("MiB"));
    assert!(user.ok("glac events --sandbox web").contains("sandbox.created  image=small name=web"));

    let mut follower = user.start("exec glac events --follow --json --sandbox web");
    follower.shows("sandbox.started");
    restart(&server, &[]);
    drop(sandbox);
    follower.shows("sandbox.deleted");
    follower.signal(rustix::process::Signal::TERM);
    assert_eq!(follower.end().stdout.lines().count(), 3);
}
