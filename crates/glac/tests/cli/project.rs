//! `images`, `secrets` and `login`.

use glac_testkit::Registry;

use glac_testkit::user::{User, tiny_image};

#[test]
fn an_archive_is_imported_listed_and_deleted() {
    let user = User::new();
    let image = tiny_image();
    let (oci, docker) = (image.archive("oci-archive"), image.archive("docker-archive"));
    let imported = user.json(&format!("glac images import {} --name a/b:1 --json", oci.display()));
    let piped = user.ok(&format!("gzip <{} | glac images import - --name piped", docker.display()));
    assert!(piped.starts_with("piped sha256:"), "{piped}");

    assert!(user.json("glac images list --json")["images"].as_array().unwrap().contains(&imported));
    let names =
        || user.ok("glac images list | cut -d ' ' -f 1 | grep -E 'a/b|piped|glac/base' | sort");
    assert_eq!(names(), "a/b:1\nglac/base\npiped");
    user.fails("glac images delete a/b:1 absent piped", 1, "absent");
    assert_eq!(names(), "glac/base");
}

#[test]
fn an_image_that_cannot_be_had_is_refused_with_the_reason() {
    let user = User::new();
    user.ok("head -c 20M /dev/zero | tr '\\0' x >junk");
    user.fails("glac images import junk --name junk", 1, "archive");
    user.fails("glac images import junk --name 'No Name'", 1, "No Name");
    user.fails("glac images import . --name junk", 1, "folder");
    user.fails("glac images import absent.tar --name junk", 1, "absent.tar");
    user.fails("glac images pull 'No Image'", 1, "No Image");
}

#[test]
fn a_private_image_is_pulled_with_a_secret() {
    let user = User::new();
    let registry = Registry::start(Some("me:hunter2"), "");
    let digest = registry.push(&tiny_image(), "app:1");
    let image = registry.reference("app:1");
    user.fails(&format!("glac images pull {image}"), 1, "image_pull_secret");
    user.fails(&format!("glac run --image {image} true"), 125, "image_pull_failed");

    user.ok("echo me:hunter2 | glac secrets set registry");
    let pulled = user.run(&format!("glac images pull {image} --image-pull-secret registry"));
    assert_eq!((pulled.stdout, &*pulled.stderr), (format!("{image} {digest}\n"), ""));
}

#[test]
fn a_secret_reaches_commands_and_no_listing() {
    let user = User::new().with_box();
    user.ok("glac secrets set token first; glac sandboxes update $box --secret-env TOKEN=token");
    let value = || user.ok("glac sandboxes exec $box 'echo \"[$TOKEN]\"'");
    assert_eq!(value(), "[first]");
    for (line, expected) in [
        ("printf 'a\\nb\\n' | glac secrets set token -", "[a\nb\n]"),
        ("glac secrets set token --value -x", "[-x]"),
        ("echo hunter2 | glac secrets set token", "[hunter2]"),
    ] {
        user.ok(line);
        assert_eq!(value(), expected);
    }
    let shown = user.ok("glac secrets list; glac secrets list --json; glac sandboxes get $box");
    assert!(shown.contains("token") && !shown.contains("hunter2"), "{shown}");

    user.fails("glac secrets set token", 1, "empty");
    user.fails("glac secrets set token </dev/zero", 1, "64 KiB");
    user.fails("glac secrets set token=x", 1, "two arguments");
    user.ok("glac sandboxes update $box --unset-secret-env TOKEN; glac secrets delete token");
    user.fails("glac secrets delete token", 1, "token");
}

#[test]
fn a_login_is_checked_kept_private_and_outranked_by_variables() {
    let user = User::new();
    let (url, key) = (user.server.url(), user.server.key());
    let remote = |line: &str| format!("export GLAC_DATA_DIR=$PWD/none; {line}");
    user.fails(&remote("glac secrets list"), 1, "glac login");
    user.fails(&remote(&format!("GLAC_API_URL={url} glac secrets list")), 1, "GLAC_API_KEY");
    user.ok(&remote(&format!("GLAC_API_URL={url} GLAC_API_KEY={key} glac secrets list")));

    user.fails(&format!("glac login {url} --key wrong"), 1, "not logged in");
    user.fails("glac login not-a-url --key x", 1, "not a server's URL");
    assert_eq!(user.ok("ls -A"), "");

    user.ok(&format!("echo {key} | glac login {url}/"));
    assert_eq!(user.ok("stat -c %a .config/glac/client.toml"), "600");
    user.ok(&remote("glac secrets list"));
    user.fails(&remote("GLAC_API_KEY=wrong glac secrets list"), 1, "key");
    user.fails(&remote("XDG_CONFIG_HOME=$PWD/other glac secrets list"), 1, "glac login");
}
