//! Control planes and hosts on machines of their own, with PostgreSQL and an S3 server.
//!
//! ```text
//! the test, the stores, PostgreSQL     198.51.100.1 to .4, on the bridge itself
//! control planes                       from .16
//! hosts                                from .32
//! ```

mod lan;
mod node;

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::thread;
use std::time::Duration;

pub use self::lan::Peer;
use self::lan::{CONTROLS, HOSTS, Lan, PRIMARY, REPLICA, STORE, address};
pub use self::node::Node;
use crate::{Bucket, Method, Postgres, SendRequest, Server, Value, eventually, json};

const REGIONS: [&str; 3] = ["na", "eu", "ap"];

/// Making one moves the test onto its network. Its hosts are the test's to keep, and to drop.
#[derive(Debug)]
pub struct Cluster {
    /// The first control plane, which is in `na`. Its base size is one vCPU and 128 MiB.
    pub control: Node,
    pub database: Postgres,
    pub lease: Duration,
    /// Once there is one, hosts are told of both.
    pub standby: Option<Standby>,
    buckets: [Bucket; 3],
    hosts: AtomicU8,
    lan: Arc<Lan>,
}

/// A second control plane, on a replica of the database.
#[derive(Debug)]
pub struct Standby {
    pub control: Node,
    pub database: Postgres,
}

impl Cluster {
    pub const TOKEN: &str = "a-join-token-for-tests";

    /// Where the test can listen for guests, which are allowed to connect to port 81.
    pub const USERS: Ipv4Addr = lan::USERS;

    /// It has an active control plane, and no host.
    pub fn started(lease_seconds: u32) -> Self {
        let cluster = Self::unstarted(lease_seconds);
        cluster.control.start();
        cluster.control.until_active();
        cluster
    }

    pub fn unstarted(lease_seconds: u32) -> Self {
        let lan = Arc::new(Lan::empty());
        lan.0.enter();
        let (database, buckets) = thread::scope(|scope| {
            let database = scope.spawn(|| Postgres::start_in(&lan.0, &PRIMARY.to_string()));
            let buckets = REGIONS.map(|_| Bucket::at(STORE));
            (database.join().unwrap(), buckets)
        });
        let lease = Duration::from_secs(lease_seconds.into());
        let mut control = Node::unstarted(&lan, "control", address(CONTROLS));
        make_control(&mut control, &database, &buckets[0], lease);
        Self { control, database, lease, standby: None, buckets, hosts: 0.into(), lan }
    }

    /// Starts a replica, and a control plane on that.
    pub fn with_standby(mut self) -> Self {
        let database = self.database.replica_in(&self.lan.0, &REPLICA.to_string());
        let mut control = Node::unstarted(&self.lan, "standby", address(CONTROLS + 1));
        make_control(&mut control, &database, &self.buckets[0], self.lease);
        control.server.use_key_of(&self.control);
        control.start();
        self.standby = Some(Standby { control, database });
        self
    }

    /// Moves this thread onto its network.
    pub fn enter(&self) {
        self.lan.0.enter();
    }

    /// The object store of a region.
    pub fn bucket(&self, region: &str) -> &Bucket {
        &self.buckets[REGIONS.iter().position(|it| *it == region).unwrap()]
    }

    /// A host that has joined.
    pub fn host(&self, name: &str, region: &str) -> Node {
        let host = self.unstarted_host(name, region);
        self.join(&host);
        host
    }

    /// One with its region's store, and no pool.
    pub fn unstarted_host(&self, name: &str, region: &str) -> Node {
        let mut host = self.machine(name);
        self.bucket(region).give_to(&host);
        self.enrol(&mut host, region);
        host
    }

    /// A machine on the network that is no part of the cluster. It has no store, and no pool.
    pub fn machine(&self, name: &str) -> Node {
        let ip = address(HOSTS + self.hosts.fetch_add(1, Ordering::Relaxed));
        let mut machine = Node::unstarted(&self.lan, name, ip);
        machine.set_option("--pool-size", "0");
        machine.set_option("--allow-private", &format!("{}:81", Self::USERS));
        machine
    }

    /// Has a machine start as one of its hosts from now on.
    pub fn enrol(&self, machine: &mut Node, region: &str) {
        let controls = [&self.control].into_iter().chain(self.standby.iter().map(|it| &it.control));
        machine.set_option("--role", "host");
        machine.set_option("--join", &Vec::from_iter(controls.map(|it| it.url())).join(","));
        machine.set_option("--join-token", Self::TOKEN);
        machine.set_option("--region", region);
        machine.set_option("--host-name", &machine.name.clone());
        machine.server.use_key_of(&self.control);
    }

    /// Starts a host, and waits until the first control plane has it ready.
    #[track_caller]
    pub fn join(&self, host: &Node) {
        host.start();
        self.control.until_host(host, "ready");
    }
}

fn make_control(node: &mut Node, database: &Postgres, bucket: &Bucket, lease: Duration) {
    bucket.give_to(node);
    node.set_option("--role", "control");
    node.set_option("--database-url", &database.url());
    node.set_option("--join-token", Cluster::TOKEN);
    node.set_option("--lease-seconds", &lease.as_secs().to_string());
    node.set_option("--base-size", "1,128M");
}

/// What an operator asks of a control plane.
impl Server {
    #[track_caller]
    pub fn until_active(&self) {
        let health = || self.anonymous(Method::GET, "/healthz").reply().status;
        eventually("the control plane is active", || health() == 200);
    }

    /// Null for one that it does not know.
    #[track_caller]
    pub fn host(&self, host: &Node) -> Value {
        let reply = self.get(&format!("/v1/hosts/{}", host.name));
        if reply.status == 404 { Value::Null } else { reply.expect(200) }
    }

    #[track_caller]
    pub fn until_host(&self, host: &Node, status: &str) {
        eventually(&format!("{} is {status}", host.name), || self.host(host)["status"] == status);
    }

    #[track_caller]
    pub fn drain(&self, host: &Node) -> Value {
        self.post(&format!("/v1/hosts/{}/drain", host.name), json!({})).expect(200)
    }

    /// It has to be running, since this waits until it is ready.
    #[track_caller]
    pub fn readmit(&self, host: &Node) {
        self.post(&format!("/v1/hosts/{}/readmit", host.name), json!({})).expect(200);
        self.until_host(host, "ready");
    }
}
