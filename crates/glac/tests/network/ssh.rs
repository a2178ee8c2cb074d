//! The gateway, with OpenSSH's own clients.

use std::io;
use std::net::{Shutdown, TcpStream};

use glac_testkit::outside::listen;
use glac_testkit::user::User;
use glac_testkit::{Method, Site, Value, eventually, json, noise};

use crate::support::{World, as_other};

/// A user whose key has been added, and to whose clients the gateway is `gate`.
fn user_with(fields: Value) -> User<'static> {
    let user = User::of(&World::shared().server).with(fields);
    let (host, port) = user.server.ssh_address.split_once(':').unwrap();
    let home = user.home.path().display();
    // OpenSSH takes a user's folder from the list of accounts, so `-F` has to name the file.
    user.write(
        "config",
        format!(
            "Host gate\nHostName {host}\nPort {port}\nHost *\nBatchMode yes\nLogLevel ERROR\n\
             IdentitiesOnly yes\nIdentityFile {home}/key\nSendEnv SENT\n\
             StrictHostKeyChecking accept-new\nUserKnownHostsFile {home}/known\n"
        ),
    );
    user.ok("ssh-keygen -q -t ed25519 -N '' -f key; glac ssh-keys add key.pub");
    user
}

const SSH: &str = "ssh -F config";

#[test]
fn a_command_has_its_streams_its_exit_code_its_account_and_the_sandboxs_variables() {
    let user = user_with(json!({"name": "worker", "env": {"KEPT": "1"}}));
    let line = r"'cat; echo $KEPT $SENT $USER $PWD; echo complaint >&2; exit 7'";
    let ended = user.run(&format!("echo input | SENT=2 {SSH} worker@gate {line}")).expect(7);
    assert_eq!([ended.stdout, ended.stderr], ["input\n1 2 root /root\n", "complaint\n"]);
    assert_eq!(user.ok(&format!("{SSH} user+$box@gate 'id -un; pwd'")), "user\n/home/user");
    assert_eq!(user.ok(&format!("echo 'echo $((6*7))' | {SSH} -T worker@gate")), "42");
    user.fails(&format!("{SSH} absent@gate true"), 255, "no sandbox \"absent\"");
    user.fails(&format!("{SSH} nobody-at-all+worker@gate true"), 255, "nobody-at-all");

    // More than the server keeps of a command's output, to a reader that starts late.
    let count = format!("{SSH} worker@gate head -c 20000000 /dev/zero | (sleep 2; wc -c)");
    assert_eq!(user.ok(&count), "20000000");
}

#[test]
fn a_shell_has_a_terminal_that_follows_the_clients_and_is_hung_up_on() {
    let user = user_with(json!({}));
    let mut shell = user.start_on_terminal(&format!("exec {SSH} $box@gate"));
    shell.shows("# ");
    shell.types("echo $TERM $(stty size) $0\n");
    shell.shows("xterm 43 132 -bash");
    shell.resize(100, 30);
    shell.types(
        "until [ \"$(stty size)\" = '30 100' ]; do sleep 0.1; done; echo re''sized; sleep 777\n",
    );
    shell.shows("resized");
    user.sandbox().until("pgrep -x sleep");
    drop(shell);
    user.sandbox().until("! pgrep -x sleep && ! pgrep -x bash");
}

#[test]
fn scp_and_sftp_copy_both_ways_with_the_accounts_rights() {
    let user = user_with(json!({}));
    user.write("data", noise(5 << 20));
    user.ok("mkdir -p tree/sub; cp data 'tree/sub/a b'; chmod 750 tree/sub/*; touch -d @86400 tree/sub/*
        scp -F config -rp tree $box@gate:/srv; scp -F config -rp $box@gate:/srv/tree back
        diff -r tree back");
    assert_eq!(user.ok("stat -c '%a %Y' back/sub/*"), "750 86400");

    user.write(
        "batch",
        "mkdir d\nput data d/x\nrename d/x d/y\nchmod 600 d/y\nsymlink y d/link\nls -l d\n\
         get d/link copy\nrm d/link\npwd\ndf\n",
    );
    let shown = user.ok("sftp -F config -b batch user+$box@gate; cmp data copy");
    assert!(shown.contains("-rw-------") && shown.contains("directory: /home/user"), "{shown}");
    assert_eq!(user.sandbox().sh("stat -c '%n %U' /home/user/d/*"), "/home/user/d/y user");
    user.fails("scp -F config data user+$box@gate:/etc/x", 1, "Permission denied");
    user.fails("scp -F config $box@gate:/absent .", 1, "No such file");
}

#[test]
fn rsync_copies_both_ways() {
    let user = user_with(json!({}));
    user.write("data", noise(1 << 20));
    // The image has no rsync, so it is given this machine's, with its libraries.
    user.ok(&format!(
        r#"mkdir lent tree; cp $(which rsync) $(ldd $(which rsync) | grep -o '/[^ ]*') lent
        scp -F config -r lent $box@gate:/
        theirs='/lent/ld-linux-x86-64.so.2 --library-path /lent /lent/rsync'
        sync() {{ rsync -a --delete -e '{SSH}' --rsync-path "$theirs" "$@"; }}
        cp data tree; ln -s data tree/link; touch tree/stale; sync tree/ $box@gate:/srv
        rm tree/stale; echo more >>tree/data; sync tree/ $box@gate:/srv
        sync $box@gate:/srv/ back; diff -r --no-dereference tree back"#
    ));
}

#[test]
fn forwards_start_in_the_sandbox_and_are_under_its_rules() {
    let user = user_with(json!({"egress": {"deny": ["two.test"]}}));
    let _site = Site::start(user.sandbox(), "127.0.0.1", 8000);
    let _tunnel = user.start(&format!("exec {SSH} -N -L $PWD/near:localhost:8000 $box@gate"));
    eventually("it listens", || user.home.path().join("near").exists());
    let seen = user.ok("curl -sf --unix-socket near http://site/");
    assert!(seen.ends_with(&user.sandbox().id), "{seen}");

    assert_eq!(user.ok(&format!("echo hi | {SSH} -W one.test:7 $box@gate")), "hi");
    for closed in ["localhost:9", "two.test:7", "203.0.113.2:7", "10.9.9.9:7", "198.51.100.1:80"] {
        user.fails(&format!("{SSH} -W {closed} $box@gate"), 255, "forwarding failed");
    }
}

#[test]
fn a_login_ends_with_its_sandbox() {
    let user = user_with(json!({}));
    let login = user.start(&format!("{SSH} $box@gate 'trap \"\" TERM HUP; sleep 999'"));
    user.sandbox().until("pgrep -x sleep");
    user.ok("glac sandboxes update $box --stop-grace-ms 0; glac sandboxes delete $box");
    // The guest may or may not have time to say that it killed the command.
    let ended = login.end();
    assert!([137, 255].contains(&ended.code), "{ended:#?}");
}

#[test]
fn a_sandbox_serves_as_a_jump_host() {
    let (world, user) = (World::shared(), user_with(json!({})));
    // The far SSH server is the gateway again, by way of the outside.
    world.outside.namespace.run(|| {
        listen(22, move |near| {
            let far = world.machine.run(|| TcpStream::connect(&world.server.ssh_address))?;
            let pass = |mut from: &TcpStream, mut to: &TcpStream| {
                io::copy(&mut from, &mut to).and(to.shutdown(Shutdown::Write))
            };
            std::thread::scope(|scope| {
                scope.spawn(|| pass(&near, &far));
                pass(&far, &near)
            })
        });
    });
    assert_eq!(user.ok(&format!("{SSH} -J $box@gate user+$box@one.test id -un")), "user");
}

#[test]
fn only_a_key_that_the_sandboxs_project_has_gets_in() {
    let user = user_with(json!({}));
    for kind in ["rsa", "ecdsa"] {
        user.ok(&format!("rm key*; ssh-keygen -q -t {kind} -N '' -f key"));
        user.fails(&format!("{SSH} $box@gate true"), 255, "Permission denied (publickey)");
        // As an editor on Windows saves it.
        let add = r"(printf '\xef\xbb\xbf'; sed 's/$/\r/' key.pub) | glac ssh-keys add - --json";
        let added = user.json(&format!("{add} --name {kind}"));
        assert!(user.ok("ssh-keygen -lf key").contains(added["fingerprint"].as_str().unwrap()));
        assert!(user.ok("glac ssh-keys list").contains(added["id"].as_str().unwrap()));
        user.ok(&format!("{SSH} $box@gate true"));
        user.fails("glac ssh-keys add key.pub", 1, "added already");
        as_other(Method::DELETE, &format!("/v1/ssh-keys/{kind}"), None)
            .expect_error(404, "not_found");
        user.ok(&format!("glac ssh-keys delete {kind}"));
        user.fails(&format!("{SSH} $box@gate true"), 255, "Permission denied (publickey)");
    }
    let key = json!({"public_key": user.ok("cat key.pub")});
    as_other(Method::POST, "/v1/ssh-keys", Some(key)).expect(201);
    user.fails(&format!("{SSH} $box@gate true"), 255, "no sandbox");
    user.ok(&format!("glac ssh-keys add key.pub; {SSH} $box@gate true"));
    user.ok("glac sandboxes update $box --name contested");
    user.fails(&format!("{SSH} contested@gate true"), 255, "log in with the sandbox's id");

    user.fails("glac ssh-keys add key", 1, "is a private key");
    user.fails("glac ssh-keys add config", 1, "several lines");
    user.fails("echo ssh-ed25519 AAAA | glac ssh-keys add -", 1, "is not a public key");
    user.fails(
        "ssh-keygen -q -t rsa -b 1024 -N '' -f weak; glac ssh-keys add weak.pub",
        1,
        "too weak",
    );
}
