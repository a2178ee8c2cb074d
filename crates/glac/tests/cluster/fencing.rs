//! A host whose lease runs out, and is granted again.

use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use glac_testkit::outside::listen;
use glac_testkit::{
    Cluster, Cube, Method, Node, Process, Reply, Sandbox, SendRequest, Server, Standby, eventually,
    json, slowness,
};
use tokio_tungstenite::tungstenite::{Error, Message};

use crate::probe::{Answer, Probe};
use crate::shared::turn;
use crate::support::*;

const HOLD: Duration = Duration::from_secs(3);

#[test]
fn a_host_is_fenced_without_its_control_plane_or_its_server_and_carries_on_with_what_it_has_left() {
    let _turn = turn();
    let cluster = Cluster::started(short_lease()).with_standby();
    let (host, heir) = (cluster.host("h1", "na"), cluster.unstarted_host("h2", "na"));
    import_image(&cluster.control);
    let tenants = Tenants::settle(&cluster.control, &host);
    cluster.join(&heir);

    losing_the_database_fences_all_and_promoting_its_replica_loses_none(&cluster, &tenants, &heir);
    let control = &cluster.standby.as_ref().unwrap().control;
    a_frozen_server_is_fenced_before_another_host_takes_over(control, &tenants, &heir);
}

fn losing_the_database_fences_all_and_promoting_its_replica_loses_none(
    cluster: &Cluster,
    tenants: &Tenants,
    other: &Node,
) {
    let (Standby { control, database }, host) = (cluster.standby.as_ref().unwrap(), tenants.host);
    let before = tenants.all().map(|sandbox| drawn(host, sandbox));
    database.catch_up_with(&cluster.database);
    let request = || link(host, &tenants.plain, "/");
    let answers = Probe::during(request, |probe| {
        cluster.database.kill();
        probe.until(503);
        for plane in [&cluster.control, control] {
            assert_unavailable(&plane.get("/v1/sandboxes"), "standby");
            assert_unavailable(&plane.anonymous(Method::GET, "/healthz").reply(), "standby");
        }
        tenants.assert_fenced();
        database.promote();
        probe.until(200);
    });
    first_after_fence(&answers).greeting();

    let key = std::fs::read_to_string(control.data_dir.join("admin.key")).unwrap();
    assert_eq!(key.trim(), cluster.control.key());
    control.until_host(host, "ready");
    control.until_host(other, "ready");
    assert_eq!(tenants.all().map(|sandbox| drawn(control, sandbox)), before);
    tenants.all().iter().for_each(|sandbox| assert_never_moved(&sandbox.through(control)));
    tenants.beacon.until_heard_from(host);
    assert_unavailable(&cluster.control.get("/v1/sandboxes"), "standby");
}

fn a_frozen_server_is_fenced_before_another_host_takes_over(
    control: &Server,
    tenants: &Tenants,
    heir: &Node,
) {
    let Tenants { host, plain, driven, keyed, rooted, .. } = tenants;
    let before = tenants.all().map(|sandbox| drawn(host, sandbox));
    let movable = [plain, driven, keyed].map(|sandbox| sandbox.through(control));
    for sandbox in &movable {
        until_checkpointed(sandbox);
    }
    let mut stream = socket(host, plain);
    assert_eq!(say(&mut stream, "a"), "a");

    host.freeze();
    let mut readmitted_at = None;
    let request = || link(host, plain, "/");
    let answers = Probe::during(request, |probe| {
        let _thawing = Thawing(host);
        control.until_host(host, "lost");
        tenants.assert_fenced();
        for sandbox in &movable {
            let details = json!({"reason": "host_lost", "with_processes": true});
            until_moved(sandbox, [host, heir], details);
        }
        tenants.beacon.until_heard_from(heir);
        plain.through(control).sh("hostname heir");

        stream.send(Message::text("b")).unwrap();
        host.thaw();
        match stream.read() {
            Err(Error::Io(error)) => assert_ne!(error.kind(), ErrorKind::WouldBlock),
            other => assert!(matches!(other, Err(_) | Ok(Message::Close(_))), "{other:?}"),
        }
        probe.until(503);
        assert_eq!(control.host(host)["status"], "lost");
        readmitted_at = Some(Instant::now());
        control.readmit(host);
        probe.until(200);
    });
    // A slow host lets go so long before it has a lease that this may come between, and be passed on.
    let held = first_after_fence(&answers);
    if slowness() == 1 || held.status != 200 {
        held.expect_error(409, "moved");
    }
    for answer in answers.iter().filter(|it| it.reply.status == 200) {
        assert!(Some(answer.sent + answer.took) >= readmitted_at, "{answers:?}");
        assert_eq!(answer.reply.greeting().instance, "heir");
    }

    assert_eq!(tenants.all().map(|sandbox| drawn(host, sandbox)), before);
    assert_eq!(tenants.cube.through(host).ask("/room").greeting().instance, keyed.id);
    let left = [host.vmm_of(&rooted.id).unwrap()];
    eventually("those that were taken over are ended", || host.vmms() == left);
    assert_never_moved(&rooted.through(control));
}

/// Checks that requests were held and then refused, and gives the reply to the first that was being
/// held when the lease came back.
#[track_caller]
fn first_after_fence(answers: &[Answer]) -> &Reply {
    let last = answers.iter().rposition(|answer| answer.reply.status == 503).unwrap();
    let (refused, held) = (&answers[last], &answers[last + 1]);
    assert_unavailable(&refused.reply, "fenced");
    assert!(refused.took >= HOLD, "{refused:?}");
    assert!(held.sent < refused.sent + refused.took, "{held:?}");
    assert!(held.took > HOLD / 6, "{held:?}");
    &held.reply
}

/// Lets requests to a frozen host end when a test fails.
struct Thawing<'a>(&'a Node);

impl Drop for Thawing<'_> {
    fn drop(&mut self) {
        self.0.thaw();
    }
}

/// One of each kind that fencing tells apart. All run the service.
struct Tenants<'a> {
    host: &'a Node,
    plain: Sandbox<'a>,
    driven: Sandbox<'a>,
    rooted: Sandbox<'a>,
    keyed: Sandbox<'a>,
    cube: Cube<'a>,
    /// Comes from the plain one.
    beacon: Beacon,
    /// The plain one's public port, which its host's machine can reach.
    port: SocketAddr,
}

impl<'a> Tenants<'a> {
    fn settle(control: &'a Server, host: &'a Node) -> Self {
        let checkpoint = often();
        let (keys, scale) = (json!({"path_segment": 1}), json!({"sleep_after_seconds": 3600}));
        let cube =
            Cube::ready(control, json!({"keys": keys, "scale": scale, "checkpoint": checkpoint}));
        let keyed = Sandbox { server: control, id: cube.ask("/room").greeting().instance };
        let plain = serving(control, json!({"checkpoint": checkpoint, "public_ports": [80, 81]}));
        let drives = drive(control, "fenced", "sync");
        let driven = serving(control, json!({"drives": drives, "checkpoint": checkpoint}));
        let rooted = serving(control, json!({"volumes": volume("rooted")}));

        let beacon = Beacon::start(&plain);
        beacon.until_heard_from(host);
        let port = (text(&plain.get()["ipv6_address"]).parse::<IpAddr>().unwrap(), 81).into();
        // The service does not listen on IPv6.
        plain.sh("httpd -p 81 -h /");
        host.run(|| TcpStream::connect(port)).unwrap();
        Self { host, plain, driven, rooted, keyed, cube, beacon, port }
    }

    /// Those that have links.
    fn all(&self) -> [&Sandbox<'a>; 3] {
        [&self.plain, &self.driven, &self.rooted]
    }

    /// It does not wait for anything: by the time that anyone can tell, this has to hold.
    #[track_caller]
    fn assert_fenced(&self) {
        let vmm = |sandbox: &Sandbox| self.host.vmm_of(&sandbox.id).unwrap();
        let stopped = [&self.keyed, &self.driven, &self.rooted].map(vmm).map(Process::is_stopped);
        assert_eq!(stopped, [true; 3]);

        let (plain, heard) = (vmm(&self.plain), self.beacon.heard_from(self.host));
        let ticks = plain.ticks();
        let inward = self.host.run(|| TcpStream::connect_timeout(&self.port, HOLD / 2));
        assert!(inward.is_err(), "a connection got in");
        eventually("a plain one runs on", || plain.ticks() > ticks);
        assert_eq!(self.beacon.heard_from(self.host), heard, "a connection got out");
    }
}

/// A guest that connects to the test again and again, and the hosts that those come from.
struct Beacon(Arc<Mutex<Vec<IpAddr>>>);

impl Beacon {
    fn start(sandbox: &Sandbox) -> Self {
        let sources = Arc::<Mutex<Vec<_>>>::default();
        let beacon = Self(sources.clone());
        listen(81, move |stream| {
            sources.lock().unwrap().push(stream.peer_addr()?.ip().to_canonical());
            Ok(())
        });
        let command = format!("while usleep 300000; do nc -w 1 {} 81; done", Cluster::USERS);
        sandbox.exec(json!({"command": command}));
        beacon
    }

    fn heard_from(&self, host: &Node) -> usize {
        self.0.lock().unwrap().iter().filter(|source| **source == host.ip).count()
    }

    #[track_caller]
    fn until_heard_from(&self, host: &Node) {
        let before = self.heard_from(host);
        eventually("the guest connects", || self.heard_from(host) > before);
    }
}
