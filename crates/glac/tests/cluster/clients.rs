//! The command line, on a cluster.

use glac_testkit::user::User;
use glac_testkit::{assert_has, json};

use crate::shared::shared;
use crate::support::*;

#[test]
#[ignore = "scripts/test-long has the time"]
fn glac_hosts_drains_a_host_says_what_stayed_and_readmits_it() {
    let shared = shared();
    let (control, user) = (shared.control(), User::of(shared.control()));
    let volume = json!({"volumes": [{"name": "rooted", "path": "/v", "size_bytes": 16 << 20}]});
    let [free, rooted] =
        shared.only_on(&shared.na[0], || [json!({}), volume].map(|it| small(control, it)));
    assert_eq!(
        user.ok("glac hosts list | tr -s ' ' | cut -d ' ' -f 1-4"),
        "NAME REGION STATUS SANDBOXES\ne1 eu ready 0\nn1 na ready 2\nn2 na ready 0"
    );

    user.ok("glac hosts drain n2");
    user.fails("glac hosts drain n1", 1, &format!("{} stays, since no other host", free.id));
    assert_has(&user.json("glac hosts readmit n2 --json"), json!({"status": "ready"}));

    let screen = user.start_on_terminal("glac hosts drain n1").end().expect(0).stdout;
    for text in ["Draining n1", "n1 still has 1 sandbox: a sandbox with a volume"] {
        assert!(screen.contains(text), "{screen}");
    }
    let host = user.json("glac hosts get n1 --json");
    assert_has(&host, json!({"status": "draining", "sandboxes": 1}));
    let place = format!("glac sandboxes get {} | tr -s ' ' | grep -E '^(host|region) '", free.id);
    assert_eq!(user.ok(&place), "host n2\nregion na");
    let events = user.ok(&format!("glac events --sandbox {} | tr -s ' '", free.id));
    assert!(events.contains(" sandbox.moved from=n1 to=n2 reason=drain "), "{events}");

    user.fails("glac hosts remove n1", 1, "glac host shutdown");
    assert_eq!(user.ok("glac hosts readmit n1"), "n1");
    assert_eq!(user.json("glac drives create far --region eu --json")["region"], "eu");
    drop(rooted);
    user.ok("glac drives delete far; glac volumes delete rooted");
}
