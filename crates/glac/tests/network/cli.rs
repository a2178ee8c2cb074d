//! The commands and flags for ports, tokens and rules.

use glac_testkit::user::User;
use glac_testkit::{Site, assert_has, json};

use crate::support::World;

#[test]
fn flags_add_to_and_take_from_the_lists() {
    let user = User::of(&World::shared().server);
    let made = user.json(
        "glac sandboxes create --name flagged --json --project-network --public-port 80,81 \
         --egress-default deny --egress-allow One.test:443 --egress-deny 203.0.113.0/24",
    );
    let egress = json!({"default": "deny", "allow": ["one.test:443"], "deny": ["203.0.113.0/24"]});
    assert_has(&made, json!({"public_ports": [80, 81], "egress": egress, "project_network": true}));

    let changed = user.json(
        "glac sandboxes update flagged --json --unset-public-port 80 --public-port 82 \
         --egress-allow two.test --unset-egress 203.0.113.0/24",
    );
    let egress = json!({"default": "deny", "allow": ["one.test:443", "two.test"], "deny": []});
    assert_has(&changed, json!({"public_ports": [81, 82], "egress": egress}));
    assert!(user.ok("glac sandboxes get flagged").contains("two.test"));
    user.fails("glac sandboxes update flagged --egress-deny https://a.test/", 2, "is a URL");
    user.fails("glac sandboxes update flagged --public-port 0", 1, "public_ports");
    user.ok("glac sandboxes delete flagged");
}

#[test]
fn a_url_can_carry_its_token_and_a_token_serves_as_a_key() {
    let user = User::of(&World::shared().server).with(json!({}));
    let site = Site::start(user.sandbox(), "::", 8000);
    assert_eq!(user.ok("glac sandboxes url $box 8000"), site.url);
    let curl = format!("curl -sf --connect-to ::{}", user.server.address);
    let seen = user.ok(&format!("{curl} $(glac sandboxes url $box 8000 --with-token)"));
    assert!(seen.starts_with("GET / "), "{seen}");

    let lent = format!(
        "GLAC_API_KEY=$(glac sandboxes token $box --scope exec) GLAC_API_URL={} glac sandboxes",
        user.server.url()
    );
    assert_eq!(user.ok(&format!("{lent} exec $box echo hi")), "hi");
    user.fails(&format!("{lent} cp $box:/etc/hostname -"), 1, "lacks the scope files");
}
