//! What the server offers web pages.

use glac_testkit::{Method, SendRequest};

use crate::support::{client, passes, repo, server};

#[test]
fn the_consoles_suite_passes_in_chromium() {
    passes(client("npm").args(["test", "--workspace", "console"]).current_dir(repo()));
}

#[test]
fn the_console_needs_no_key_runs_only_its_own_script_and_is_sent_once() {
    let get = |path| server().anonymous(Method::GET, path);
    let page = get("/").reply();
    assert!(page.text().contains("/console/console.js"), "{}", page.text());
    assert_eq!(get("/console/sandboxes/a/terminal").reply().body, page.body);
    assert!(
        page.headers["content-security-policy"].to_str().unwrap().contains("script-src 'self';")
    );

    let script = get("/console/console.js").reply();
    assert_eq!(script.body, std::fs::read(repo().join("console/dist/console.js")).unwrap());
    let unless = |tag| get("/console/console.js").header("If-None-Match", tag).reply().status;
    assert_eq!([unless(&script.headers["etag"]), unless(&page.headers["etag"])], [304, 200]);
}

#[test]
fn a_page_of_any_origin_may_call_the_api_and_read_its_errors_but_sends_no_cookie() {
    let from_a_page =
        |method| server().anonymous(method, "/v1/sandboxes").header("Origin", "http://a.test");
    let asked =
        from_a_page(Method::OPTIONS).header("Access-Control-Request-Method", "POST").reply();
    assert_eq!(asked.status, 204);
    assert_eq!(asked.headers["access-control-allow-headers"], "authorization, *");
    let refused = from_a_page(Method::GET).reply();
    refused.expect_error(401, "unauthorized");
    for answer in [asked, refused] {
        assert_eq!(answer.headers["access-control-allow-origin"], "*");
        assert!(!answer.headers.contains_key("access-control-allow-credentials"));
    }
}
