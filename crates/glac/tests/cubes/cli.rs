//! `glac cubes`, and a Compose project that builds its image.

use glac_testkit::user::User;
use glac_testkit::{Cube, assert_has, json};

#[test]
fn a_cube_is_deployed_changed_rolled_back_and_deleted() {
    let user = User::new();
    let cube = Cube { server: user.server, name: "walk".into() };
    user.fails("glac cubes deploy walk $small", 1, "`port`: is required");
    user.write("serve", r"printf 'up \033[2J\n'; echo $A $B >/index.html; exec httpd -f -h /");
    let url = user
        .ok(r#"glac cubes deploy walk $small --port 80 -e A=1 -e B=2 --command "$(cat serve)""#);
    assert_eq!(url, cube.get("")["url"]);
    assert_eq!(cube.ask("/").text(), "1 2\n");

    let app = user.json("glac cubes deploy walk --env B=3 --scale-max 2 --json");
    assert_has(&app, json!({"version": 2, "port": 80, "env": {"A": "1", "B": "3"}}));
    assert_eq!(cube.ask("/").text(), "1 3\n");
    user.fails("glac cubes deploy walk --command 'echo no $((6*7)); exit 3'", 1, "no 42");
    let statuses = user.ok("glac cubes versions walk | awk 'NR > 1 {print $1, $2}' | sort");
    assert_eq!(statuses, "1 ready\n2 serving\n3 failed");

    let mut follower = user.start("exec glac cubes logs walk --follow");
    assert_eq!(user.ok("glac cubes rollback walk"), url);
    assert_eq!(cube.ask("/index.html").text(), "1 2\n");
    follower.shows("GET /index.html");
    follower.shows(r"up \u{1b}[2J");
    assert_eq!(user.ok("glac cubes logs walk --tail 1").lines().count(), 1);
    assert_eq!(user.ok("glac cubes metrics walk | awk '/^requests/ {print $2}'"), "3");
    assert!(user.ok("glac cubes list | grep ^walk").ends_with(&url));

    user.ok("glac cubes delete walk");
    follower.end().expect(0);
    user.fails("glac cubes get walk", 1, "walk");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn compose_builds_an_image_and_leaves_alone_what_has_not_changed() {
    let user = User::new();
    let site = Cube { server: user.server, name: "built-site".into() };
    user.ok("mkdir site");
    user.write(
        "site/Containerfile",
        "FROM busybox AS page\nARG WORD\nENV WORD=$WORD\n\
         CMD echo $WORD >/index.html; exec httpd -f -h /\nFROM page\nRUN false\n",
    );
    let file = |extra: &str| {
        let build = "{context: site, dockerfile: Containerfile, target: page, args: [WORD=made]}";
        format!(
            "name: built\nservices:\n  Built_Site: {{build: {build}, ports: [80], mem_limit: 128m}}\n{extra}"
        )
    };
    let worker = "  built-worker: {image: busybox, command: sleep 9999, mem_limit: 128m";
    user.write(
        "compose.yaml",
        file(&format!("{worker}, volumes: [gone:/g]}}\nvolumes: {{gone: {{external: true}}}}")),
    );
    user.fails("glac compose up", 1, "glac drives create gone");

    user.write("compose.yaml", file(&format!("{worker}}}")));
    assert!(user.ok("glac compose up -d").contains(site.get("")["url"].as_str().unwrap()));
    assert_eq!(site.ask("/").text(), "made\n");
    assert_has(&site.get(""), json!({"image": "built-built-site", "deployment": "built"}));

    user.write("compose.yaml", file(""));
    let again = user.run("glac compose up").expect(0).stderr;
    assert!(again.contains("built-site has not changed"), "{again}");
    assert!(again.contains("no longer has the cube built-worker"), "{again}");
    user.ok("glac compose up --remove-orphans");
    assert_eq!(user.ok("glac compose ps -q"), site.get("")["id"]);

    user.ok("rm compose.yaml; glac compose -p built down; glac templates delete built-built-site");
    assert_eq!(user.ok("glac compose ps -p built -q"), "");
}
