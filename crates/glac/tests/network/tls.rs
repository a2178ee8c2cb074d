//! A public set-up: a domain, TLS, and a reverse proxy's URL.

use glac_testkit::json;
use glac_testkit::user::User;

use crate::support::World;

/// Makes `NAME.pem` and `NAME.key`, signed by `ca.pem`.
fn issue(user: &User, name: &str) {
    user.ok(&format!(
        "new='openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256'
        [ -e ca.pem ] || $new -subj /CN=ca -keyout ca.key -out ca.pem
        $new -CA ca.pem -CAkey ca.key -subj /CN={name} -keyout {name}.key -out {name}.pem \
            -addext basicConstraints=CA:FALSE -addext 'subjectAltName=DNS:glac.test,DNS:*.glac.test'"
    ));
}

#[test]
fn the_api_and_links_are_served_over_tls_and_a_renewed_certificate_is_picked_up() {
    let world = World::unstarted();
    let (server, user) = (&world.server, User::of(&world.server));
    world.serve(&[]);
    let sandbox = world.small(json!({}));
    sandbox.sh("echo served >/index.html; httpd -p 80 -h /");
    server.end_with(libc::SIGTERM);

    issue(&user, "first");
    user.ok("cp first.pem cert; cp first.key key");
    let [cert, key] = ["cert", "key"].map(|it| user.home.path().join(it).display().to_string());
    let settings =
        ["--domain", "Glac.test", "--tls-cert", &cert, "--tls-key", &key, "--pool-size", "0"];
    let (url, port) = (server.start_anywhere(&settings), server.address.split_once(':').unwrap().1);
    assert_eq!(url, format!("https://glac.test:{port}"));

    let curl = format!("curl -sf --cacert ca.pem --connect-to ::{}", server.address);
    let (id, key) = (&sandbox.id, server.key());
    let link = user.json(&format!("{curl} --oauth2-bearer {key} {url}/v1/sandboxes/{id}/ports/80"));
    let link = link["url"].as_str().unwrap();
    assert_eq!(link, format!("https://80-{id}.glac.test:{port}"));
    for (option, version) in [("--http1.1", "HTTP/1.1 200"), ("--http2", "HTTP/2 200")] {
        let seen = user.ok(&format!("{curl} -i {option} '{link}/?sandbox_token={key}'"));
        assert!(seen.starts_with(version) && seen.ends_with("served"), "{seen}");
        assert!(seen.contains("; Secure"), "{seen}");
    }

    let subject = || user.ok(&format!("{curl} -v {url}/healthz 2>&1 | grep -o 'subject: CN=.*'"));
    issue(&user, "second");
    user.ok("cp second.pem cert");
    assert_eq!(subject(), "subject: CN=first", "its key has not come yet");
    user.ok("cp second.key key");
    assert_eq!(subject(), "subject: CN=second");

    server.end_with(libc::SIGTERM);
    world.serve(&["--domain", "glac.test", "--public-url", "https://api.glac.test"]);
    let link = user.ok(&format!("glac sandboxes url {id} 80"));
    assert_eq!(link, format!("https://80-{id}.glac.test"));
    let proxied = format!("curl -sf -H 'Host: 80-{id}.glac.test' -H 'Glac-Token: {key}'");
    assert_eq!(user.ok(&format!("{proxied} {}", server.url())), "served");
}
