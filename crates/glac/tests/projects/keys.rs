//! Accounts, projects and keys.

use glac_testkit::user::tiny_image;
use glac_testkit::{Method, SendRequest, Value, assert_has, json};

use crate::support::{call, restart, server, small, text};

#[test]
fn a_key_is_shown_once_stored_as_a_hash_and_opens_its_own_project() {
    let server = server(&[]);
    let account = server.post("/v1/accounts", json!({"name": "acme"})).expect(201);
    assert_eq!(account, json!({"name": "acme", "plan": "free", "running_instances": 0}));
    let project =
        server.post("/v1/projects", json!({"name": "web", "account": "acme"})).expect(201);
    assert_has(&project, json!({"account": "acme", "plan": "free", "spent_usd": 0.0}));
    let usual = server.post("/v1/projects", json!({"name": "ours"})).expect(201);
    assert_has(&usual, json!({"account": "default", "plan": "paid"}));

    let create = || {
        let request = server.request(Method::POST, "/v1/projects/web/keys");
        request.header("Idempotency-Key", "k").json(&json!({"name": "ci"})).reply().expect(201)
    };
    let mut made = create();
    let key = text(&made.as_object_mut().unwrap().remove("key").unwrap());
    assert_eq!(create(), made);
    assert_eq!(server.get("/v1/projects/web/keys").expect(200)["keys"], json!([made]));

    restart(&server, &[]);
    assert_eq!(call(&server, &key, Method::GET, "/v1/project", Value::Null).expect(200), project);
    let stored = server.sql(".dump");
    assert!(stored.contains(&text(&made["id"])) && !(stored + &server.log()).contains(&key[5..]));
}

#[test]
fn revoking_a_key_ends_its_tokens_and_its_event_streams_and_no_others() {
    let server = server(&[]);
    let sandbox = small(&server, json!({}));
    let [doomed, spared] = ["doomed", "spared"].map(|name| {
        let made = server.post("/v1/projects/default/keys", json!({"name": name})).expect(201);
        let (key, path) = (text(&made["key"]), format!("/v1/sandboxes/{}/tokens", sandbox.id));
        let token = call(&server, &key, Method::POST, &path, json!({"scopes": ["exec", "ports"]}));
        [key, text(&token.expect(201)["token"])]
    });
    let follow = server.anonymous(Method::GET, "/v1/events?follow=true");
    let follower = follow.bearer_auth(&doomed[0]).send().unwrap();

    server.delete("/v1/projects/default/keys/doomed").expect(204);
    assert!(follower.text().unwrap().contains("sandbox.created"));
    server.delete("/v1/projects/default/keys/doomed").expect_error(404, "not_found");
    for _ in 0..2 {
        for (credentials, at_api, at_link) in [(&doomed, 401, 401), (&spared, 200, 502)] {
            for credential in credentials {
                let path = format!("/v1/sandboxes/{}/exec", sandbox.id);
                call(&server, credential, Method::GET, &path, Value::Null).expect(at_api);
                let visit = server.anonymous(Method::GET, "/").header("Glac-Token", credential);
                visit.header("Host", format!("9-{}.localhost", sandbox.id)).reply().expect(at_link);
            }
        }
        restart(&server, &[]);
    }
}

#[test]
fn what_is_in_use_cannot_be_deleted_and_the_rest_goes_wholly() {
    let server = server(&[]);
    let plan = json!({"name": "tiny", "max_vcpus": 1, "max_memory_bytes": 128 << 20});
    server.post("/v1/plans", plan).expect(201);
    server.post("/v1/accounts", json!({"name": "acme", "plan": "tiny"})).expect(201);
    server.post("/v1/projects", json!({"name": "web", "account": "acme"})).expect(201);
    let key = text(&server.post("/v1/projects/web/keys", json!({})).expect(201)["key"]);
    call(&server, &key, Method::PUT, "/v1/secrets/a", json!({"value": "x"})).expect(200);
    let archive = std::fs::read(tiny_image().archive("oci-archive")).unwrap();
    let import = server.anonymous(Method::POST, "/v1/images?name=a").bearer_auth(&key);
    import.body(archive).reply().expect(201);

    let paths = ["/v1/projects/web", "/v1/accounts/acme", "/v1/plans/tiny"];
    for path in paths.into_iter().chain(["/v1/projects/default"]) {
        server.delete(path).expect_error(409, "in_use");
    }
    call(&server, &key, Method::DELETE, "/v1/images/a", Value::Null).expect(204);
    paths.into_iter().for_each(|path| drop(server.delete(path).expect(204)));
    for _ in 0..2 {
        paths.into_iter().for_each(|path| drop(server.get(path).expect_error(404, "not_found")));
        call(&server, &key, Method::GET, "/v1/secrets", Value::Null)
            .expect_error(401, "unauthorized");
        restart(&server, &[]);
    }
}

#[test]
fn a_mistake_is_refused_by_its_field_and_lists_come_in_pages() {
    let server = server(&[]);
    let plan = |vcpus, memory| json!({"name": "a", "max_vcpus": vcpus, "max_memory_bytes": memory});
    for (method, path, body, status, field) in [
        (Method::POST, "/v1/projects", json!({"name": "default"}), 409, "name"),
        (Method::POST, "/v1/projects", json!({"name": "A"}), 400, "name"),
        (Method::POST, "/v1/projects", json!({"name": "a", "account": "b"}), 404, "account"),
        (Method::POST, "/v1/accounts", json!({"name": "a", "plan": "b"}), 404, "plan"),
        (Method::PATCH, "/v1/accounts/default", json!({"plan": null}), 400, "plan"),
        (Method::POST, "/v1/plans", plan(0, 128 << 20), 400, "max_vcpus"),
        (Method::POST, "/v1/plans", plan(1, 129 << 20), 400, "max_memory_bytes"),
        (Method::PATCH, "/v1/plans/free", json!({"max_vcpus": null}), 400, "max_vcpus"),
        (Method::PATCH, "/v1/prices", json!({"cpu_hour_usd": -1}), 400, "cpu_hour_usd"),
        (Method::PATCH, "/v1/project", json!({"spend_cap_usd": "5"}), 400, "spend_cap_usd"),
    ] {
        let refusal = call(&server, &server.key(), method, path, body).expect(status);
        assert_eq!(refusal["error"]["field"], field, "{refusal}");
    }
    let first = server.get("/v1/plans?limit=1").expect(200);
    let last = server.get(&format!("/v1/plans?cursor={}", text(&first["next_cursor"]))).expect(200);
    assert_has(
        &first["plans"][0],
        json!({"name": "free", "max_vcpus": 2, "max_memory_bytes": 4u64 << 30}),
    );
    let paid = json!({
        "name": "paid", "max_vcpus": 8, "max_memory_bytes": 16u64 << 30,
        "max_running_instances": null, "max_requests_per_second": null,
    });
    assert_eq!(last, json!({"plans": [paid], "next_cursor": null}));
}
