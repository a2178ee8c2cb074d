//! `glac templates build`.

use glac_testkit::user::User;
use glac_testkit::{assert_has, json};

use crate::support::{running, shared, text, world};

const DOCKERFILE: &str = r#"ARG BASE=small
FROM $BASE AS tools
RUN mkdir -p /out/bin && cp -a /bin/. /out/bin && echo "app:x:7:7::/:/bin/sh" >/out/passwd

FROM scratch
COPY --from=tools /out/bin /bin
COPY --from=tools /out/pass* /etc/
ARG GREETING=unset
ENV PATH=/app/bin:$PATH GREETING=$GREETING
WORKDIR /app
ADD data.tar.gz unpacked
COPY --chown=app . .
COPY --chmod=755 <<EOF bin/serve
#!/bin/sh
echo $GREETING \$(id -u) \$1 >/app/site/index.html
exec httpd -f -p 8000 -h /app/site
EOF
SHELL ["sh", "-euc"]
USER app
RUN <<EOF
echo compiling $(cat site/version)
cp site/version site/built
EOF
EXPOSE 8000
LABEL team="a b"
STOPSIGNAL SIGINT
ENTRYPOINT ["serve"]
CMD ["argument"]
"#;

const BUILD: &str = "glac templates build --name app --build-arg GREETING=hello --start \
    --ready-port 8000 'my app'";

#[test]
fn a_dockerfile_gives_a_template_and_an_image_and_a_rebuild_does_only_what_has_changed() {
    let (server, user) = (shared(), User::of(shared()));
    user.ok("mkdir -p 'my app/site'; cd 'my app'; echo 1 >site/version; echo x >secret
        tar czf data.tar.gz site; printf 'secret\r\n*.gz\r\n!data.*\r\n' >.dockerignore");
    // As an editor on Windows saves it.
    user.write("my app/Dockerfile", format!("\u{feff}{}", DOCKERFILE.replace('\n', "\r\n")));
    let first = user.run(BUILD).expect(0);
    assert!(first.stderr.contains("==> Dockerfile:20: RUN <<EOF\ncompiling 1\n"), "{first:#?}");
    let sandbox = running(server, json!({"template": "app"}));
    let look = "cat site/index.html site/built unpacked/site/version; ls; stat -c %U site/version";
    let listing = "Dockerfile\nbin\ndata.tar.gz\nsite\nunpacked";
    assert_eq!(sandbox.sh(look), format!("hello 7 argument\n1\n1\n{listing}\napp"));
    assert_eq!(sandbox.get()["stop"]["signal"], "SIGINT");
    let config = server.get("/v1/images/app").expect(200)["config"].take();
    assert_has(&config, json!({"exposed_ports": ["8000/tcp"], "labels": {"team": "a b"}}));

    let again =
        user.run(&format!("touch 'my app'/site/*; echo y >'my app/secret'; {BUILD}")).expect(0);
    assert_eq!([&again.stdout, &again.stderr], [&first.stdout, "Nothing has changed.\n"]);

    let changed = user.run(&format!("echo 2 >'my app/site/version'; {BUILD}")).expect(0);
    let cached = changed.stderr.lines().filter(|line| line.ends_with("(cached)"));
    assert_eq!(cached.count(), 5, "{changed:#?}");
    assert_eq!(text(&server.get("/v1/templates/app").expect(200)["id"]), changed.stdout.trim());
    server.get(&format!("/v1/templates/{}", first.stdout.trim())).expect_error(404, "not_found");
    assert_eq!(sandbox.sh("cat site/built"), "1");
    assert_eq!(user.ok("glac templates delete app; glac run --image app cat site/built"), "2");
}

#[test]
fn a_failed_step_names_its_line_and_shows_its_output_and_the_old_template_stays() {
    let user = User::of(shared());
    user.write("Dockerfile", "FROM small\n");
    let old = user.ok("glac templates build --name kept .");
    user.write("other", "FROM small\n\nRUN echo complaint >&2 && \\\n exit 3\n");
    let failure = "the step `other:3: RUN echo complaint >&2 && exit 3` exited with 3; its last \
        output:\ncomplaint";
    user.fails("glac templates build --name kept -f other .", 1, failure);
    assert_eq!(user.json("glac templates get kept --json")["id"], old);

    user.write("other", "FROM small\nHEALTHCHECK NONE\n");
    user.fails(
        "glac templates build --name kept -f other .",
        1,
        "other:2: the instruction \"HEALTHCHECK\"",
    );
    user.write("other", b"\xff\xfeF\0R\0");
    user.fails("glac templates build --name kept -f other .", 1, "UTF-8");
    user.write("other", "FROM a.test/private\nFROM small\nCOPY --from=0 a b");
    user.fails(
        "glac templates build --name kept -f other --image-pull-secret a .",
        1,
        "one registry",
    );
    user.write("other", "FROM kept\n");
    user.fails("glac templates build --name kept -f other .", 1, "which it is built from");
    user.fails("glac templates build .", 2, "--name");
}

#[test]
#[ignore = "scripts/test-long has the time"]
fn the_log_comes_while_a_step_runs_and_no_cache_runs_it_anew_for_good() {
    let user = User::of(shared());
    user.write("Dockerfile", "FROM small\nRUN echo begun; nc 203.0.113.1 7007\n");
    let gate =
        world().outside.namespace.run(|| std::net::TcpListener::bind("203.0.113.1:7007")).unwrap();
    let build = |flags: &str| {
        let mut build = user.start(&format!("glac templates build --name gated {flags} . 2>&1"));
        build.shows("\nbegun");
        drop(gate.accept().unwrap());
        build.end().expect(0).stdout.lines().last().unwrap().to_owned()
    };
    let (first, second) = (build(""), build("--no-cache"));
    assert_ne!(first, second);
    assert_eq!(user.ok("glac templates build --name gated ."), second);
}
