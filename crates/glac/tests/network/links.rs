//! Who a port link lets in, and where it leads.

use glac_testkit::user::User;
use glac_testkit::{Method, SendRequest, Site, json};

use crate::support::{World, other_key, sandbox, token};

#[test]
fn a_link_names_its_port_and_sandbox_and_needs_no_dns() {
    let user = User::of(&World::shared().server).with(json!({"public_ports": [8000]}));
    let (sandbox, (host, port)) = (user.sandbox(), user.server.address.split_once(':').unwrap());
    let link = |port| sandbox.request(Method::GET, &format!("/ports/{port}")).reply();
    let url = format!("http://8000-{}.localhost:{port}", sandbox.id);
    assert_eq!(link("8000").expect(200), json!({"url": url, "public": true}));
    assert_eq!(link("8001").expect(200)["public"], false);
    for bad in ["0", "65536", "http"] {
        assert_eq!(link(bad).expect_error(400, "invalid_field")["field"], "port");
    }

    let _site = Site::start(sandbox, "0.0.0.0", 8000);
    // curl takes any name under `localhost` for 127.0.0.1, and this server is beside that.
    let seen = user.ok(&format!("curl -sf --connect-to ::{host}: '{url}/a%20b?c=d+e'"));
    let authority = &url["http://".len()..];
    for line in
        ["GET /a%20b?c=d+e HTTP/1.1", &format!("host: {authority}"), "x-forwarded-proto: http"]
    {
        assert!(seen.lines().any(|seen| seen == line), "{line} in {seen}");
    }
    assert!(seen.contains("x-forwarded-for: 127."), "{seen}");
}

#[test]
fn a_private_port_takes_a_key_or_a_token_and_the_guest_sees_neither() {
    let (sandbox, neighbour) = (sandbox(json!({})), sandbox(json!({})));
    let site = Site::start(&sandbox, "0.0.0.0", 8000);
    let with = |credential: &str| {
        let request = site.anonymous(Method::GET, "/").header("Glac-Token", credential);
        request.bearer_auth("the-apps-own").reply()
    };
    site.anonymous(Method::GET, "/").reply().expect_error(401, "unauthorized");
    with("wrong").expect_error(401, "unauthorized");
    with(other_key()).expect_error(404, "not_found");
    with(&token(&sandbox, &["exec", "files", "tty"])).expect_error(403, "forbidden");
    with(&token(&neighbour, &["ports"])).expect_error(403, "forbidden");
    for credential in [sandbox.server.key(), token(&sandbox, &["ports"])] {
        let seen = with(&credential).text();
        assert!(seen.contains("Bearer the-apps-own") && !seen.contains(&credential), "{seen}");
    }

    sandbox.patch(json!({"public_ports": [8000]})).expect(200);
    assert_eq!(site.anonymous(Method::GET, "/").reply().status, 200);
    assert!(!with("a-secret").text().contains("a-secret"));
    sandbox.patch(json!({"public_ports": null})).expect(200);
    assert_eq!(site.anonymous(Method::GET, "/").reply().status, 401);
}

#[test]
fn a_token_in_the_url_becomes_a_cookie_for_that_host_alone() {
    let user = User::of(&World::shared().server).with(json!({}));
    let sandbox = user.sandbox();
    let (site, other) = (Site::start(sandbox, "::", 8000), Site::start(sandbox, "::", 8001));
    let (url, key) = (&site.url, user.server.key());
    let curl = format!("curl -s --connect-to ::{} -b jar -c jar", user.server.address);

    let browse = format!("{curl} -L -H 'Accept: text/html' -w '\\n%{{url_effective}}'");
    let seen = user.ok(&format!("{browse} '{url}/page?a=1&sandbox_token={key}'"));
    assert!(seen.starts_with("GET /page?a=1 ") && seen.ends_with("/page?a=1"), "{seen}");
    let seen = user.ok(&format!("{curl} -f {url}/cookies; {curl} -f {url}"));
    assert!(seen.contains("cookie: own=1\n") && !seen.contains("glac_token"), "{seen}");
    let jar = user.ok("cat jar");
    assert!(
        jar.contains("#HttpOnly_8000-") && !jar.contains(&key) && !jar.contains("forged"),
        "{jar}"
    );

    assert!(user.ok(&format!("{curl} {}", other.url)).contains("unauthorized"));
    let foreign = url.replace(&sandbox.id, "sbx-00000000000000000000");
    assert!(user.ok(&format!("{curl} -H 'Origin: {foreign}' {url}")).contains("unauthorized"));
    user.ok(&format!("{curl} -f -H 'Origin: {url}' {url}"));
    let form = format!("{curl} -H 'Origin: null' -d a=1 {url} -H 'Sec-Fetch-Site: '");
    assert!(user.ok(&format!("{form}same-origin")).starts_with("POST / "));
    assert!(user.ok(&format!("{form}same-site")).contains("unauthorized"));
}

#[test]
fn a_server_on_loopback_is_reached_as_soon_as_it_listens() {
    let sandbox = sandbox(json!({}));
    for address in ["127.0.0.1", "::1", "127.0.0.1"] {
        let site = Site::start(&sandbox, address, 8000);
        let seen = site.request(Method::POST, "/").body(vec![0; 3 << 20]).reply().text();
        assert!(seen.contains(&format!("length {}\npeer {address} ", 3 << 20)), "{seen}");
        assert_eq!(site.request(Method::GET, "/zeros?3000000").reply().body, vec![0; 3_000_000]);

        site.exec.request(Method::POST, "/kill").json(&json!({})).reply().expect(200);
        site.exec.wait().expect(200);
        let error = site.request(Method::GET, "/").reply().expect_error(502, "port_closed");
        assert!(error["message"].as_str().unwrap().contains("nothing listens on port 8000"));
    }
}

#[test]
fn a_kept_connection_never_leads_to_an_earlier_vm_or_repeats_a_post() {
    let (first, second) = (sandbox(json!({})), sandbox(json!({})));
    let (server, http) = (first.server, reqwest::blocking::Client::builder().no_proxy());
    let http = http.timeout(glac_testkit::patience()).build().unwrap();
    let post = |site: &Site, path: &str| {
        let request = http.post(server.url() + path).header("Host", site.host());
        request.header("Glac-Token", server.key()).body("x").reply()
    };
    let site = Site::start(&first, "::", 8000);
    let seen = post(&site, "/").text();
    assert_eq!(post(&site, "/").text(), seen, "the same connection, by its port");
    post(&site, "/hang-up").expect_error(502, "port_closed");
    assert!(post(&site, "/").text().contains("hang-ups 1\n"));

    first.post("/restart", json!({})).expect(200);
    let site = Site::start(&first, "::", 8000);
    assert!(post(&site, "/").text().contains("hang-ups 0\n"));

    let next = Site::start(&second, "::", 8000);
    first.request(Method::DELETE, "").reply().expect(204);
    post(&site, "/").expect_error(404, "not_found");
    assert!(post(&next, "/").text().ends_with(&second.id));
}
