//! The templates that sandboxes get without asking: who shares one, and when it goes.

use std::fs;
use std::time::{Duration, SystemTime};

use glac_testkit::{Method, Registry, SendRequest, Server, eventually, json};

use crate::support::*;

const DAY: Duration = Duration::from_secs(24 * 3600);

fn set_last_use(server: &Server, template: &str, ago: Duration) {
    let about = fs::File::open(host_path(server, &format!("templates/{template}/template.json")));
    about.unwrap().set_modified(SystemTime::now() - ago).unwrap();
}

/// Stands in for another template like `model`, which would cost a boot.
fn imitate(server: &Server, model: &str, number: u32, ago: Duration) -> String {
    let id = format!("tpl-{number:020}");
    let about = |id: &str| host_path(server, &format!("templates/{id}/template.json"));
    fs::create_dir(about(&id).parent().unwrap()).unwrap();
    fs::copy(about(model), about(&id)).unwrap();
    set_last_use(server, &id, ago);
    id
}

#[test]
fn sandboxes_share_one_boot_until_its_template_is_evicted_which_does_not_affect_them() {
    const ARGS: &[&str] = &["--pool-size", "0"];
    let server = own_server(ARGS);
    let [first, second] = [(); 2].map(|()| server.sandbox(small(json!({}))));
    let other_settings = json!({"env": {"A": "b"}, "hostname": "x", "runtime": {"tmpfs": ["/x"]}});
    let third = server.sandbox(small(other_settings));
    assert_eq!([boot_of(&second), boot_of(&third)], [(); 2].map(|()| boot_of(&first)));
    first.sh("echo mine > /file; echo mine > /dev/shm/file");
    second.sh("test ! -e /file -a ! -e /dev/shm/file");
    let templates = held(&server, "templates");
    assert_eq!(templates.len(), 1);
    let template = templates.first().unwrap();

    // Each start of the server looks for what to evict.
    let evicts = |id: &String| {
        server.start(ARGS);
        eventually("it is evicted", || {
            !held(&server, "templates").iter().any(|it| it.starts_with(id))
        });
    };
    set_last_use(&server, template, 8 * DAY);
    drop(running(&server, small(json!({}))));
    server.end_with(libc::SIGKILL);
    let [recent, old] = [6, 8].map(|days| imitate(&server, template, days, days * DAY));
    evicts(&old);
    assert_eq!(held(&server, "templates"), [template.clone(), recent.clone()].into());

    server.end_with(libc::SIGKILL);
    (100..163).for_each(|number| drop(imitate(&server, template, number, DAY)));
    evicts(&recent);
    assert_eq!(held(&server, "templates").len(), 64);

    server.delete("/v1/images/small").expect(204);
    assert_eq!(held(&server, "templates"), [].into());
    let read_all = "echo 3 > /proc/sys/vm/drop_caches; md5sum < /bin/busybox";
    assert_eq!(first.sh(read_all), second.sh(read_all));
    assert_eq!(first.sh("cat /file /dev/shm/file"), "mine\nmine");
}

#[test]
fn projects_share_no_template_and_no_spare_even_of_a_platform_image() {
    let server = own_server(&[]);
    let key = &server.add_project();
    let as_other = |method, path: &str| server.anonymous(method, path).bearer_auth(key);
    let fields = small(json!({"image": "glac/base"}));
    let ours = running(&server, fields.clone());
    eventually("there are spares", || held(&server, "spares").len() == 2);

    let run = with(fields, json!({"command": BOOT}));
    let boot = |request: reqwest::blocking::RequestBuilder| {
        request.json(&run).reply().expect(200)["stdout"].as_str().unwrap().trim_end().to_owned()
    };
    assert_ne!(boot(as_other(Method::POST, "/v1/run")), boot_of(&ours));
    assert_eq!(boot(server.request(Method::POST, "/v1/run")), boot_of(&ours));
    assert_eq!(held(&server, "templates").len(), 2);

    let named = Template::create(&server, json!({"name": "ours", "start": true}));
    for (method, rest) in [(Method::GET, ""), (Method::GET, "/logs"), (Method::DELETE, "")] {
        as_other(method, &named.path(rest)).reply().expect_error(404, "not_found");
    }
    assert_eq!(as_other(Method::GET, "/v1/templates").reply().expect(200)["templates"], json!([]));
    for template in [&named.id, "ours"] {
        let create = as_other(Method::POST, "/v1/sandboxes").json(&json!({"template": template}));
        create.reply().expect_error(404, "not_found");
    }
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn a_moved_tag_gives_a_new_template_but_a_named_one_keeps_its_digest() {
    let (server, registry) = (Server::started(), Registry::open());
    let push = |version: &str| {
        let cmd = format!("--config.cmd=echo {version}; {HTTPD}");
        let options = ["--config.entrypoint=sh", "--config.entrypoint=-c", &cmd];
        registry.push(&image().config(&options), "app:latest")
    };
    let reference = registry.reference("app:latest");
    let fields = small(json!({"image": reference, "start": true, "ready": {"port": 8000}}));
    let old_digest = push("old");
    let named = Template::create(&server, fields.clone());
    let old = running(&server, fields.clone());
    assert_has(&named.settled(), json!({"status": "ready", "image_digest": old_digest}));
    assert!(named.log().ends_with("\nold\n==> Ready\n"), "{}", named.log());
    let is_made = |id: &String| host_path(&server, &format!("instances/{id}/record.json")).exists();
    eventually("both pools are full", || {
        held(&server, "spares").iter().filter(|id| is_made(id)).count() == 4
    });

    // It is given a spare of the old image, of which nothing may show.
    let new_digest = push("new");
    let new = server.sandbox(fields.clone());
    assert_eq!(output(&service(&new)), "new\n");
    assert_has(&new.get(), json!({"status": "running", "image_digest": new_digest}));
    assert_ne!(boot_of(&new), boot_of(&old));
    assert_eq!(boot_of(&running(&server, fields)), boot_of(&new));

    server.delete(&format!("/v1/images/{}", reference.replace('/', "%2F"))).expect(204);
    drop(registry);
    crash_and_serve(&server, &[]);
    let copy = named.copy(json!({}));
    assert_eq!(output(&service(&copy)), "old\n");
    assert_has(&copy.get(), json!({"image": reference, "image_digest": old_digest}));

    named.delete();
    eventually("nothing is left of either image", || {
        held(&server, "templates").is_empty() && held(&server, "spares").is_empty()
    });
    for sandbox in [&old, &new, &copy] {
        sandbox.sh("echo 3 > /proc/sys/vm/drop_caches; md5sum /bin/busybox");
    }
}
