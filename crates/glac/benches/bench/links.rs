//! Requests and WebSockets through port links.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};

use glac_testkit::leaks::host_path;
use glac_testkit::{Method, Namespace, Site, json};
use glac_vmm::Vmm;
use reqwest::blocking::{Client, RequestBuilder};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::api::Api;
use crate::memory;
use crate::report::{self, Samples, target, target_at_least};

const LARGE: u64 = 32 << 20;

/// Makes the request for a path.
type Way<'a> = &'a dyn Fn(&str) -> RequestBuilder;

pub fn requests(api: &Api, _: &Vmm) {
    let sandbox = api.started(json!({"project_network": true}));
    let (site, local) =
        (Site::start(&sandbox, "0.0.0.0", 8000), Site::start(&sandbox, "127.0.0.1", 8001));
    let address = sandbox.get()["project_address"].as_str().unwrap().to_owned();
    let token =
        api.post(&format!("/v1/sandboxes/{}/tokens", sandbox.id), json!({"scopes": ["ports"]}));
    // From where the server's own connections start, so that the link is the only difference.
    let fabric = Namespace::at(&host_path(api.server, "network/namespace"));
    let direct = fabric.run(|| Client::builder().no_proxy().timeout(None).build().unwrap());
    let linked = |site: &Site, path: &str| {
        let request = api.anonymous(Method::GET, path).header("Host", site.host());
        request.header("Glac-Token", token["token"].as_str().unwrap())
    };
    let relay = relay(fabric.run(|| TcpStream::connect((address.as_str(), 8000)).unwrap()));
    let relayed = Client::builder().no_proxy().timeout(None).build().unwrap();
    let straight = |path: &str| direct.get(format!("http://{address}:8000{path}"));
    // An emulated server takes some microseconds over each header that a link adds.
    let as_linked = |request: RequestBuilder| {
        let request = request.header("Host", site.host()).header("X-Forwarded-Host", site.host());
        request.header("X-Forwarded-For", "127.0.0.1").header("X-Forwarded-Proto", "http")
    };
    let ways: [(&str, Way); 5] = [
        ("through a private link", &|path| linked(&site, path)),
        ("straight to the guest", &|path| as_linked(straight(path))),
        ("the same, less the link's headers", &straight),
        ("through a bare TCP relay", &|path| {
            as_linked(relayed.get(format!("http://{relay}{path}")))
        }),
        ("through a link, to loopback", &|path| linked(&local, path)),
    ];
    let measure = |bytes: u64, rounds, in_a_row| {
        let mut all = ways.map(|(name, _)| Samples::named(name));
        for round in 0..=rounds {
            for ((_, request), samples) in ways.iter().zip(&mut all) {
                for _ in 0..in_a_row {
                    let request = request(&format!("/zeros?{bytes}"));
                    let read = || io::copy(&mut api.send(request), &mut io::sink()).unwrap();
                    assert_eq!(samples.time_if(round > 0, read), bytes);
                }
            }
        }
        all
    };

    let [link, others @ ..] = measure(100, 40, 50);
    report::table("A small request, on a kept connection", &link, &others);
    target("latency against the guest's address", link.ratio_to(&others[0], 50), 1.2, "×");
    let [link, others @ ..] = measure(LARGE, 15, 1);
    report::table("A download of 32 MiB", &link, &others);
    target_at_least("throughput against it", others[0].ratio_to(&link, 50), 0.8, "×");
}

/// The least that any proxy can do: it copies one client's bytes to `guest`, and back.
fn relay(guest: TcpStream) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        let (client, _) = listener.accept().unwrap();
        let copy = |mut from: &TcpStream, mut to: &TcpStream| {
            to.set_nodelay(true).and_then(|()| io::copy(&mut from, &mut to))
        };
        std::thread::scope(|scope| {
            scope.spawn(|| copy(&client, &guest));
            scope.spawn(|| copy(&guest, &client));
        });
    });
    address
}

pub fn sockets(api: &Api, _: &Vmm) {
    const COUNT: usize = 1000;
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    let ulimits = json!({"nofile": {"soft": 4096, "hard": 4096}});
    let sandbox = api.started(json!({"runtime": {"ulimits": ulimits}}));
    let site = Site::start(&sandbox, "0.0.0.0", 8000);
    drop(site.socket());
    api.until_quiet();

    let before = memory::anonymous(api.server.pid());
    let _sockets: Vec<_> = (0..COUNT).map(|_| site.socket()).collect();
    api.until_quiet();
    let growth = memory::anonymous(api.server.pid()).saturating_sub(before) as f64 / 1024.0;
    println!("\n{COUNT} idle WebSockets through a link");
    target("the server's memory for each", growth / COUNT as f64, 64.0, "KiB");
}
